"""The search for a unimodal fit's mode.

The rows that certify a slope's sign lie in order along the line. A density has one peak if they are
non-negative up to some split and non-positive after it, so the search is over splits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from episplines.inputs import Array
from episplines.solvers.problem import Region, Rows, Solution

Solve = Callable[[Region, Array | None], Solution]
_MOST_STARTS = 3


def solve_with_peaks(
    solve: Solve, region: Region, peaks: Sequence[Rows], masses: Sequence[Array]
) -> tuple[Region, Solution]:
    """The best solution with one peak along each of `peaks`, and the region that gave it.

    `masses` is, for each row, about how much probability lies where it sits.
    """
    solution = solve(region, None)
    for rises, mass in zip(peaks, masses, strict=True):
        if solution.is_feasible:
            region, solution = _search(solve, region, solution, rises, mass)
    return region, solution


def _search(
    solve: Solve, region: Region, free: Solution, rises: Rows, mass: Array
) -> tuple[Region, Solution]:
    count, place = rises.matrix.shape[0], len(region.rows)

    def split_at(split: int) -> Region:
        before = np.arange(count) < split
        rows = rises._replace(lower=np.where(before, 0, -np.inf), upper=np.where(before, np.inf, 0))
        return replace(region, rows=[*region.rows, rows])

    # How much of the free fit each split would have to undo: its rows, weighted by their probability.
    slopes = rises.matrix @ free.point.x
    slopes[np.abs(slopes) <= 2e-14 * (abs(rises.matrix) @ np.abs(free.point.x))] = 0
    against = np.sign(slopes) * (np.abs(slopes) / abs(rises.matrix).sum(axis=1) * mass + 1e-300)
    split, solution = best_split(
        lambda split, start: solve(split_at(split), start),
        lambda solution: solution.row_multipliers[place],
        free.point.x,
        against,
        mass,
    )
    pulls = [*free.row_multipliers[:place], np.zeros(count), *free.row_multipliers[place:]]
    return split_at(split), solution or free._replace(row_multipliers=pulls)


def best_split(
    solve: Callable[[int, Array], Solution],
    pulls_of: Callable[[Solution], Array],
    free: Array,
    against: Array,
    mass: Array,
) -> tuple[int, Solution | None]:
    """Where rows in order should turn from positive to negative, and the solution unless `free` is that.

    `against` has each row's sign at `free`, and about the cost of undoing it.
    """
    tried: dict[int, Solution] = {}

    def cost(split: int, start: Array) -> float:
        if split not in tried:
            tried[split] = solve(split, start)
        return tried[split].cost if tried[split].is_feasible else np.inf

    def descend(split: int) -> None:
        """Move the split while a row beside it presses for that."""
        while np.isfinite(best := cost(split, free)):
            solution = tried[split]
            pulls = np.pad(pulls_of(solution), 1)
            moves = [split + move for move, pull in ((-1, pulls[split]), (1, pulls[split + 1])) if pull]
            better = next((move for move in moves if cost(move, solution.point.x) < best - 1e-9), None)
            if better is None:
                return
            split = better

    undone = np.append(0, np.cumsum(np.maximum(-against, 0))) + np.append(
        np.cumsum(np.maximum(against, 0)[::-1])[::-1], 0
    )
    if undone.min() == 0:
        return int(undone.argmin()), None
    padded = np.pad(undone, 1, constant_values=np.inf)
    tops = np.flatnonzero((undone < padded[:-2]) & (undone <= padded[2:]) & (undone <= 4 * undone.min()))
    for split in tops[np.argsort(undone[tops])][:_MOST_STARTS]:
        descend(int(split))
    if not any(solution.is_feasible for solution in tried.values()):
        spread = np.searchsorted(np.cumsum(mass) / mass.sum(), np.linspace(0, 1, 9)).clip(0, len(mass))
        descend(min(map(int, np.unique(spread)), key=lambda split: cost(split, free)))
    return min(tried.items(), key=lambda pair: _rank(pair[1]))


def _rank(solution: Solution) -> tuple[bool, float]:
    """Of failures the nearest miss comes first, since that tells the driver whether finer cells help."""
    if solution.is_feasible:
        return False, solution.cost
    return True, solution.miss if solution.steps else np.inf
