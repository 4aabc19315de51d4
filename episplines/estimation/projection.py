"""Many points projected at once onto a solved problem's constraints."""

from collections.abc import Callable
from dataclasses import replace

import daqp
import numpy as np

from episplines.constraints.records import HazardShape, Peak
from episplines.estimation.problem import Evaluation, Problem
from episplines.estimation.terms import Field, Hessian
from episplines.inputs import Array
from episplines.numerics.matrices import dense, kernel
from episplines.solvers.backends import NEARLY_PARALLEL
from episplines.splines.grid import Design

_ROUNDS, _PATIENCE = 60, 6
_ASTRAY = 1.25
"""No projection is longer than the way to the solution. This leaves room for a first-order one's error."""
_TRUSTED = 100.0
"""The most by which the constraints may curve along one move."""
_TOLERANCE = 1e-7
_LINEAR_SIZE = 1e3
"""The length given to linear rows, which then hold that much more closely than the tolerance."""
_ENTRIES = 1 << 18

Measured = tuple[Array, Callable[[Array], Array]]
"""The constraints' values, in a row for each point; and on demand the Jacobians at some of the points."""
Measure = Callable[[Array], Measured]


def in_batches(function: Callable[[Array], Array], points: Array, width: int) -> Array:
    """`function(points)`, as many rows at a time as memory allows if each needs arrays of this `width`."""
    batches = np.array_split(points, min(1 + len(points) * width // _ENTRIES, len(points)))
    return np.concatenate([function(batch) for batch in batches])


def smooth_values(problem: Problem, field: Field) -> Measured:
    """The problem's smooth constraints at many points."""
    found, (count, size) = [term.at(field) for term in problem.integrals.terms], field.x.shape
    values = np.hstack([np.empty((count, 0)), *(local.values.reshape(count, -1) for local in found)])
    return values, lambda some: np.hstack([one.expand()[0].reshape(count, -1, size)[some] for one in found])


class Projector:
    """Meets a problem's linear rows and smooth constraints, in coordinates z whose origin is its solution.

    Near there the coefficients change by `back` @ z, and the constraints curve along each axis by about
    `bends`. Distance is Euclidean in z. A soft fact may give, by one more coordinate.
    """

    def __init__(self, problem: Problem, back: Array, bends: Array) -> None:
        blocks, smooth, self.bends = problem.whole_region.rows, len(problem.lower), bends
        counts = [rows.matrix.shape[0] for rows in blocks]
        self.owners = [rows.owner for rows in blocks] + problem.owners
        self.group = np.repeat(np.arange(len(self.owners)), counts + [1] * smooth)
        matrix = np.vstack([np.empty((0, len(back))), *(dense(rows.matrix) for rows in blocks)])
        lengths = np.linalg.norm(matrix @ back, axis=1)
        is_tied = ~(lengths > 1e-12 * np.linalg.norm(abs(matrix) @ abs(back), axis=1))
        factors = np.append(_LINEAR_SIZE / (lengths + is_tied), np.ones(smooth))
        self.matrix = matrix * factors[: len(matrix), None]
        ends = [
            np.broadcast_arrays(*rows[1:3], np.empty(n))[:2] for rows, n in zip(blocks, counts, strict=True)
        ]
        limits = np.hstack([*ends, [problem.lower, problem.upper]]) * factors
        # An equality is a thin slab, so that facts which repeat each other do not clash.
        room = np.where(np.pad(is_tied, (0, smooth)), np.inf, (limits[0] == limits[1]) * _TOLERANCE / 10)
        self.limits = limits + np.array([-room, room])
        softness = np.append([rows.softness for rows in blocks], problem.softness)
        soft = np.flatnonzero(np.isfinite(softness))
        self.give = (self.group[:, None] == soft) * factors[:, None] / np.sqrt(softness[soft])

    def _with_own_turns(self, targets: Array, measure: Measure) -> Array:
        """(lower, upper) for each target, with an unknown mode or turn where it would undo the least."""
        limits = np.repeat(self.limits[:, None], len(targets), axis=1)
        for fact in dict.fromkeys(self.owners):
            signs = fact.signs if isinstance(fact, HazardShape) and fact.turn is None else ()
            signs = (1, -1) if isinstance(fact, Peak) and fact.mode is None else signs
            if len(signs) == 2:
                rows = np.flatnonzero(np.array([owner is fact for owner in self.owners])[self.group])
                errors = np.linalg.norm(measure(0 * targets[:1])[1](np.array([0]))[0, rows], axis=1) + 1e-100
                slopes = signs[0] * np.nan_to_num(measure(targets)[0][:, rows]) / errors
                splits = np.cumsum(np.pad(slopes * np.abs(slopes), ((0, 0), (1, 0))), axis=1).argmax(axis=1)
                rising = (np.arange(len(rows)) < splits[:, None]) == (signs[0] > 0)
                slack = np.abs(self.limits[:, rows]).min(axis=0)
                limits[:, :, rows] = np.where(rising, -slack, -np.inf), np.where(rising, np.inf, slack)
        return limits

    def project(self, targets: Array, measure: Measure) -> Array:
        """For each row of `targets`, a nearby z at which the facts hold; NaN if none is found.

        Each correction is the shortest, which leaves the projection right to first order. A point that is
        stuck, or has strayed further from its target than the solution lies, starts again: with the
        solution's own turns, and after that from halfway to the solution.
        """
        limits, size, going = self._with_own_turns(targets, measure), len(self.bends), np.arange(len(targets))
        starts = np.pad(targets, ((0, 0), (0, self.give.shape[1])))
        z, last, (least, stalls) = starts.copy(), 0 * starts, np.full((2, len(starts)), [[np.inf], [0]])
        for _ in range(_ROUNDS):
            values, jacobians = measure(z[going, :size])
            given = z[going, size:] @ self.give.T
            room = limits[:, going] - np.array([values + given, values - given])
            misses = np.nan_to_num(np.maximum(room[0], -room[1]).max(axis=1, initial=0), nan=np.inf)
            unmet, is_better = misses > _TOLERANCE, misses < least[going]
            stalls[going] += ~(misses < least[going] / 2)
            some = np.flatnonzero(unmet & is_better)
            better, worse, going = going[some], going[unmet & ~is_better], going[unmet]
            if not len(going):
                break
            z[worse], least[worse] = last[worse] + 0.3 * (z[worse] - last[worse]), 2 * least[worse]
            last[better], least[better] = z[better], misses[some]
            if len(better):
                z[better] += self._moves(jacobians(some), room[:, some], stalls[better])
            lengths = np.linalg.norm([z[going, :size] - targets[going], targets[going]], axis=2)
            strayed, stuck = ~(lengths[0] <= _ASTRAY * lengths[1]), stalls[going] > _PATIENCE
            starts[going[stuck & ~strayed]] = z[going[stuck & ~strayed]]
            again = going[stuck | strayed]
            starts[again[np.all(limits[:, again] == self.limits[:, None], axis=(0, 2))]] /= 2
            z[again], limits[:, again] = starts[again], self.limits[:, None]
            last[again], least[again], stalls[again] = 0, np.inf, np.minimum(stalls[again], _PATIENCE // 2)
        z[going] = np.nan
        return z[:, :size]

    def _moves(self, jacobians: Array, room: Array, stalls: Array) -> Array:
        """Each round that failed to halve the miss makes curved directions dearer: Levenberg's method."""
        bends = self.bends * (len(self.group) > len(self.matrix))
        ease = 1 / np.sqrt(1 + np.where(stalls, 1e-4 * 10**stalls, 0)[:, None] * bends)
        moves = _shortest(jacobians * ease[:, None], room[0], room[1], self.give)
        moves[:, : len(bends)] *= ease
        return moves / np.sqrt(np.maximum(moves[:, : len(bends)] ** 2 @ bends / _TRUSTED, 1))[:, None]


def _shortest(matrices: Array, floors: Array, ceilings: Array, give: Array) -> Array:
    """For each matrix, the shortest move that brings its rows within their limits, or else part of the way.

    It is NaN if there is none.
    """
    if give.shape[1]:  # a soft row gives downward at its floor, and upward at its ceiling
        soft = give.any(axis=1)
        gives = np.tile(np.vstack([give, -give[soft]]), (len(matrices), 1, 1))
        matrices = np.dstack([np.hstack([matrices, matrices[:, soft]]), gives])
        floors = np.hstack([floors, np.full_like(floors[:, soft], -np.inf)])
        ceilings = np.hstack([np.where(soft, np.inf, ceilings), ceilings[:, soft]])
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", matrices, matrices)) + 1e-300
    sizes = np.max(np.maximum(floors, -ceilings) / lengths, axis=1, keepdims=True)
    floors, ceilings = np.clip(np.array([floors, ceilings]) / lengths / sizes, -1e30, 1e30)
    matrices = np.ascontiguousarray(matrices / lengths[..., None])
    moves, identity = np.full(matrices.shape[::2], np.nan), np.eye(matrices.shape[2])
    origin, floors, ceilings = 0 * identity[0], floors.copy(), ceilings.copy()
    for at in np.flatnonzero(np.isfinite(lengths.sum(axis=1) + sizes[:, 0])):
        lower, upper = floors[at], ceilings[at]
        for _ in range(3):
            move, _, outcome, _ = daqp.solve(
                identity, origin, matrices[at], upper, lower, primal_tol=1e-11, **NEARLY_PARALLEL
            )
            if outcome > 0:
                moves[at] = move
                break
            lower, upper = np.array([lower, upper]) - 0.75 * np.clip(0, lower, upper)
    return moves * sizes


@np.errstate(all="ignore")
def projected(problem: Problem, estimate: Array, targets: Array) -> Array:
    """The rows of `targets` brought to meet the facts, in the objective's metric at `estimate`; or NaN."""
    back, forth, bends = _axes(problem, problem.at(estimate))
    grid = replace(problem.grid, design=Design(dense(problem.grid.design.matrix)))
    projector = Projector(problem, back, bends)
    rates, at_estimate = projector.matrix @ back, projector.matrix @ estimate

    def field(z: Array) -> Field:
        return Field(grid, problem.link, estimate + z @ back.T, problem.constant)

    def measure(z: Array) -> Measured:
        values, jacobians = smooth_values(problem, field(z)) if len(problem.lower) else (z[:, :0], None)

        def whole(some: Array) -> Array:
            linear = np.tile(rates, (len(some), 1, 1))
            return np.hstack([linear, jacobians(some) @ back]) if jacobians else linear

        return np.hstack([at_estimate + z @ rates.T, values]), whole

    width = max(len(grid.weights), len(projector.group) * len(back) // 4)
    return in_batches(lambda z: field(projector.project(z, measure)).x, (targets - estimate) @ forth.T, width)


def _axes(problem: Problem, point: Evaluation) -> tuple[Array, Array, Array]:
    """Maps from and to coordinates in which the objective's Hessian is the identity; and the `bends`."""
    ties, free = problem.region.ties, np.diag(problem.scale)
    if ties is not None:
        free = free @ kernel(dense(ties) @ free, 1e-9)
    convex, remainder = point.hessians(0 * point.values)
    # What censoring hid is in the remainder. A little is kept back, so that the sum stays definite.
    hessian = dense(convex) + (0 if remainder is None else 0.999 * dense(remainder))
    values, axes = np.linalg.eigh(free.T @ hessian @ free)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-12 * values[-1]))
    back, curving = free @ axes / roots, 0.1 * np.diag(roots**-2.0)  # the link bends along every coefficient
    for term in problem.integrals.terms:
        term.at(point.field).expand()[1](np.ones(len(term.facts)) / len(term.facts), bend := Hessian())
        if (total := bend.total(problem.grid)) is not None:
            values, turn = np.linalg.eigh(back.T @ dense(total) @ back)
            curving += turn * np.abs(values) @ turn.T
    bends, turn = np.linalg.eigh(curving)
    return back @ turn, (axes * roots @ turn).T @ np.linalg.pinv(free), np.abs(bends)
