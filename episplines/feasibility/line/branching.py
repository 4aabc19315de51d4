"""Branch and bound over what is not linear, and the refinement of the cells that follows it."""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from episplines.feasibility.line.relaxation import Branch, Relaxation
from episplines.feasibility.line.splits import NEGLIGIBLE, splits
from episplines.feasibility.program import Bases, Solution, Solver
from episplines.inputs import Array
from episplines.numerics.quadrature import subdivide

_MOST_REFINED, _PARTS = 24, 5


class Part(NamedTuple):
    """A branch, its bound, and the `bases` that its program or its parent's ended on."""

    bound: float
    rank: int
    branch: Branch
    bases: Bases
    solution: Solution | None = None


class Leaf(NamedTuple):
    """The branch with the least bound, which holds for all."""

    branch: Branch
    solution: Solution
    partition: list[Part]
    """All the branches. A search for a cost that is nowhere lower can start from them."""


def search(
    relaxation: Relaxation,
    solver: Solver,
    cost: Array | None,
    enough: float,
    most_work: float,
    partition: Sequence[Part] = (),
    negligible: float = NEGLIGIBLE,
) -> Leaf:
    """Bound the `cost`, or without one the miss, until that is `enough` or no split can raise it."""
    ranks, last = count(0, -1), solver.work + most_work
    parts = partition or [Part(-np.inf, 0, relaxation.root, solver.bases)]
    parts = sorted(part._replace(rank=next(ranks), solution=None) for part in parts)
    while True:
        bound, rank, branch, bases, solution = parts[0]
        if solution is None:
            program, solver.bases = relaxation.program(branch), bases
            found = solver.least_miss(*program) if cost is None else solver.minimise(cost, *program)
            heapq.heapreplace(parts, Part(max(found.bound, bound), rank, branch, solver.bases, found))
            continue
        is_over = bound >= enough or solver.work > last or not solution.masses.any()
        with np.errstate(all="ignore"):
            ways = [] if is_over else splits(relaxation, branch, solution)
            breach, children = max(ways, key=lambda split: split[0], default=(0.0, list))
        if breach <= negligible:
            suspects = [suspect for part in parts if part.solution for suspect in part.solution.suspects]
            solver.bases = bases
            return Leaf(branch, solution._replace(bound=bound, suspects=suspects), parts)
        heapq.heappop(parts)
        for child in children():
            heapq.heappush(parts, Part(bound, next(ranks), child, bases))


def refined(relaxation: Relaxation, solution: Solution, is_thorough: bool = False) -> Array:
    """The edges, with the cells cut up whose masses no smooth density explains, or whose rows are loose."""
    cells, masses = relaxation.cells, relaxation.masses
    if not cells.size:
        return cells.edges
    own = solution.masses[: cells.size]
    weighted = (own * solution.sizes[: cells.size]).reshape(len(cells.starts), -1)
    slack = np.minimum((masses.upper - masses.lower)[:, : cells.size].sum(axis=0), 1e30) * own
    score = np.abs(np.diff(own.reshape(weighted.shape), min(cells.degree, 2))).sum(axis=1)
    score *= np.minimum(solution.sizes[: cells.size].reshape(weighted.shape).min(axis=1), 1e30)
    score += 100 * slack.reshape(weighted.shape).sum(axis=1)
    facts = relaxation.facts
    if is_thorough or facts.envelopes or facts.curves or facts.margins:
        score += 1e-2 * weighted.sum(axis=1)
    if (
        facts.derivatives or facts.peaks
    ):  # a shape carries a limit on the density on from the end of its region
        ends = [
            end[0] for envelope in facts.envelopes for end in (envelope.region.lower, envelope.region.upper)
        ]
        score += np.isin(cells.starts, ends) | np.isin(cells.ends, ends)
    is_rough = score > 1e-6
    ranked = np.argsort(
        -score * cells.widths / (relaxation.frame.detail + np.abs(cells.starts - relaxation.frame.centre))
    )
    chosen = np.zeros(len(cells.kept))
    chosen[np.flatnonzero(cells.kept)[ranked[is_rough[ranked]][:_MOST_REFINED]]] = 1
    # A neighbour is cut down to twice the width of the new cells, lest the masses just move there.
    widths, parts = np.diff(cells.edges), _PARTS
    finest = np.pad(np.where(chosen, widths / parts, np.inf), 1, constant_values=np.inf)
    wanted = np.minimum(finest[1:-1], 2 * np.minimum(finest[:-2], finest[2:]))
    counts = np.clip(np.round(widths / wanted), 1, parts).astype(int)
    return relaxation.frame.completed(subdivide(cells.edges, counts))
