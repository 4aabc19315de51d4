"""The rules by which a branch is split: on the mean behind a variance, on a mode, and on monotone rates.

Each takes masses that break its fact, and gives branches that exclude them but keep, between them, every
distribution that meets the fact.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.feasibility.line.implied import Hump, Range
from episplines.feasibility.line.log_concavity import upper_hull
from episplines.feasibility.line.relaxation import Branch, Relaxation
from episplines.feasibility.program import Solution
from episplines.inputs import Array

NEGLIGIBLE = 1e-5
"""A breach so small, as a probability or a share of the variance, is left alone."""
_MOST_TAIL_CUTS = 6

Split = tuple[float, Callable[[], list[Branch]]]
"""The size of a breach, and the branches that end it."""


def mean_of(relaxation: Relaxation, masses: Array) -> tuple[float, float]:
    """The mean and the variance that some masses stand for."""
    first, second = relaxation.masses.lower[relaxation.powers] @ masses[: relaxation.masses.size]
    return relaxation.frame.centre + relaxation.deviation * first, relaxation.deviation**2 * (
        second - first**2
    )


def splits(relaxation: Relaxation, branch: Branch, solution: Solution) -> Iterator[Split]:
    """Each way in which the masses break a fact that is not linear."""
    if relaxation.spreads and branch.mean[0] < branch.mean[1]:
        yield _split_mean(relaxation, branch, solution.masses)
    for hump in relaxation.humps:
        yield from _split_hump(relaxation, branch, solution, hump)
    for index in range(len(relaxation.hazards)):
        yield from _split_hazard(relaxation, branch, solution, index)


def _split_mean(relaxation: Relaxation, branch: Branch, masses: Array) -> Split:
    (mean, variance), (low, high) = mean_of(relaxation, masses), branch.mean
    breach = max(
        max(1 - variance / s.lower if s.lower > 0 else 0, variance / s.upper - 1) for s in relaxation.spreads
    )
    if np.isfinite(high - low):
        cut = float(np.clip(mean, low + (high - low) / 5, high - (high - low) / 5))
    else:  # step outward, so that a half-line is left behind in a few cuts
        frame = relaxation.frame
        end = low if np.isfinite(low) else high
        step = relaxation.deviation + 2 * abs(end - frame.centre)
        cut = frame.centre if np.isinf(end) else end + (step if end == low else -step)
    is_narrow = high - low < 1e-4 * relaxation.deviation
    halves = sorted([(low, cut), (cut, high)], key=lambda half: half[0] <= mean <= half[1])
    return 0.0 if is_narrow else min(breach, 1.0), lambda: [replace(branch, mean=half) for half in halves]


def _split_hump(relaxation: Relaxation, branch: Branch, solution: Solution, hump: Hump) -> Iterator[Split]:
    """The peak of the heights times exp(rate x) lies on one side or the other of their deepest valley."""
    cells = relaxation.cells
    inside = np.flatnonzero(cells.within(*hump.stretch)[cells.cell_of])
    if len(inside) < 3:
        return
    masses, sizes = solution.masses[inside], np.minimum(solution.sizes[inside], 1e30)
    logs = np.log(np.where(masses * sizes > 1e-8, masses, 0))

    def children(at: int, rate: float) -> list[Branch]:
        steps, links, cell = cells.steps(rate), cells.links(*hump.stretch), cells.cell_of[at]
        is_before = np.arange(len(steps)) < at
        rising = np.where(links & is_before, np.maximum(branch.least_steps, steps), branch.least_steps)
        falling = np.where(links & ~is_before, np.minimum(branch.most_steps, steps), branch.most_steps)
        left = ((cells.starts[cell], rate),) * bool(rate < 0 and np.isinf(hump.stretch[0]))
        right = ((cells.ends[cell], rate),) * bool(rate > 0 and np.isinf(hump.stretch[1]))
        both = [
            replace(branch, least_steps=rising, decays=branch.decays + left),
            replace(branch, most_steps=falling, decays=branch.decays + right),
        ]
        return both[:: 1 if 2 * masses[inside < at].sum() > masses.sum() else -1]

    def valley(rate: float) -> Split:
        base = np.append(0, np.cumsum(np.clip(cells.steps(rate)[inside[:-1]], -50, 50)))
        heights = logs - base
        filled = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        lacking = np.minimum((np.exp(filled + base) - np.exp(logs)) * sizes, 1)
        at = int(inside[_median(lacking)])
        return float(lacking.sum()), lambda: children(at, rate)

    yield (flat := valley(0.0))
    if hump.is_log_concave:
        for side, cut, rate, counted in _open_tails(relaxation, branch, solution, hump.stretch):
            at = int(inside[np.searchsorted(cells.places[inside], cut).clip(1, len(inside) - 2)])
            both = [replace(child, tail_cuts=counted) for child in children(at, rate if side else -rate)]
            yield np.inf, both.copy
        x, heights = cells.places[inside], logs - np.log(cells.areas[inside])
        corners = upper_hull(x, heights)
        if len(corners) > 1 and flat[0] < 0.1:
            roof = np.interp(x, x[corners], heights[corners], -np.inf, -np.inf)
            lacking = (np.exp(roof) * cells.areas[inside] - np.exp(logs)) * sizes
            chord = int(np.argmax(np.add.reduceat(lacking, corners[:-1])))
            rate = float(-np.diff(heights[corners])[chord] / np.diff(x[corners])[chord])
            yield from (valley(rate * factor) for factor in (1, 1.5, 4))  # a long chord understates the rate


def _open_tails(
    relaxation: Relaxation, branch: Branch, solution: Solution, stretch: Range
) -> Iterator[tuple[int, float, float, tuple[int, int]]]:
    """Where the masses use a tail that must be light: a place and a rate to test, further out each time."""
    frame, masses = relaxation.frame, relaxation.masses
    weighted = (solution.masses * solution.sizes)[: masses.size]
    for side, sign in enumerate((-1, 1)):
        is_open = np.isinf(stretch[side]) and not any(sign * rate > 0 for _, rate in branch.decays)
        is_used = weighted[sign * (masses.places - frame.centre) > 100 * frame.reach].sum() > 1e-7
        if is_open and is_used and branch.tail_cuts[side] < _MOST_TAIL_CUTS:
            distance = frame.reach * 4.0 ** branch.tail_cuts[side]
            counted = branch.tail_cuts[0] + 1 - side, branch.tail_cuts[1] + side
            yield side, frame.centre + sign * distance, 0.25 / distance, counted


def _split_hazard(relaxation: Relaxation, branch: Branch, solution: Solution, index: int) -> Iterator[Split]:
    """A rising hazard is below any level up to a place, or above that level from there on."""
    survival, cells, shape = relaxation.survival, relaxation.cells, relaxation.hazards[index]
    least, most = branch.least_hazard, branch.most_hazard
    assert survival and least is not None and most is not None
    columns, *terms = survival.hazard_terms
    failures, exposure = (np.vecdot(values, solution.masses[columns]) for values in terms)
    (start, end), (low, high) = span(shape.region, relaxation.facts), branch.turns[index]
    ends = np.repeat(cells.ends, cells.degree)

    def children(inside: Array, cut: int, level: float, is_last: bool, **changes: Any) -> list[Branch]:
        capped, floored = most.copy(), least.copy()
        capped[inside[: cut + 1]] = np.minimum(most[inside[: cut + 1]], level)
        floored[inside[cut + 1 :]] = np.maximum(least[inside[cut + 1 :]], level)
        decays = branch.decays + ((ends[inside[cut]], level),) * is_last
        return [
            replace(branch, most_hazard=capped, **changes),
            replace(branch, least_hazard=floored, decays=decays, **changes),
        ]

    def disorder(inside: Array) -> tuple[float, int, float]:
        """The mass by which averages that should rise do not, and where and at what level that shows best."""
        ratios = np.sort((failures / exposure)[inside][failures[inside] > 1e-8])
        ratios = ratios[np.isfinite(ratios)]
        if len(inside) < 2 or not len(ratios):
            return 0.0, 0, 0.0
        levels = np.outer(
            ratios[np.linspace(0, len(ratios) - 1, 9).astype(int)], [0.03, 0.3, 0.8, 0.97]
        ).ravel()
        excess = failures[inside] - levels[:, None] * exposure[inside]
        before = np.cumsum(np.maximum(excess, 0), axis=1)[:, :-1]
        after = np.cumsum(np.maximum(-excess, 0)[:, ::-1], axis=1)[:, -2::-1]
        breaches = 1 / (1 / before + 1 / after)
        level, cut = np.unravel_index(np.argmax(breaches), breaches.shape)
        return float(breaches[level, cut]), int(cut), float(levels[level])

    for sign, stretch in zip(shape.signs, [(start, min(low, end)), (max(high, start), end)], strict=False):
        inside = np.flatnonzero(survival.averages_within(*stretch))[::sign]
        is_last = bool(sign > 0 and np.isinf(stretch[1]))
        breach, cut, level = disorder(inside)
        if breach:
            yield breach, children(inside, cut, level, is_last).copy
        if is_last and len(inside) > 1:
            for _, place, rate, counted in _open_tails(relaxation, branch, solution, (0.0, np.inf)):
                cut = int(np.searchsorted(ends[inside], place).clip(0, len(inside) - 2))
                yield np.inf, children(inside, cut, rate, True, tail_cuts=counted).copy
    between = np.flatnonzero(survival.averages_within(low, high))
    edges = cells.edges[(cells.edges > low) & (cells.edges < high)]
    if len(edges):
        turn = edges[len(edges) // 2]
        halves = [
            (*branch.turns[:index], half, *branch.turns[index + 1 :]) for half in ((low, turn), (turn, high))
        ]
        yield (
            0.1 * float(failures[between].sum()) + 2 * NEGLIGIBLE,
            lambda: [replace(branch, turns=turns) for turns in halves],
        )


def _median(weights: Array) -> int:
    return int(np.searchsorted(np.cumsum(weights), weights.sum() / 2).clip(0, len(weights) - 1))
