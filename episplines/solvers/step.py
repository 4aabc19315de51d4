"""The quadratic program of one SQP step, and its well-scaled form as a projection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isfinite
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, Square, dense, row_sizes
from episplines.solvers.cones import Cones
from episplines.solvers.lazy import BATCH, solve_lazily, worst

_REACH = 30.0
"""How many times the step's length away a limit must be to count as distant."""


class Move(NamedTuple):
    """A solved step. A row's multiplier is positive at its upper limit and negative at its lower."""

    change: Array
    multipliers: Array
    cone_multipliers: Array = np.empty(0)


@dataclass(frozen=True)
class Step:
    """Minimise gradient @ y + y @ hessian @ y / 2 with lower <= matrix @ y <= upper and y in `cones`.

    The hessian is positive definite. The spline's coefficients become origin + directions @ y.
    `guess` holds the multipliers of a similar step. One that the next will correct `may_be_rough`.
    One that the driver can do without, or can damp and pose again, `may_fail`.
    """

    hessian: Square
    gradient: Array
    matrix: Matrix
    lower: Array
    upper: Array
    cones: Cones | None
    origin: Array
    directions: Array
    guess: Array | None = None
    may_be_rough: bool = False
    may_fail: bool = False

    def excess(self, change: Array) -> Array:
        """How far each row lies outside its limits after `change`; negative where there is room."""
        values = self.matrix @ change
        return np.maximum(self.lower - values, values - self.upper)


class Projection(NamedTuple):
    """Find the z nearest to `target` with lower <= matrix @ z <= upper. The step is y = back @ z.

    With a `root` R, a step with cones minimises |R @ z|^2 / 2 - target @ z instead.
    """

    target: Array
    matrix: Array
    lower: Array
    upper: Array
    back: Array
    root: Array | None = None
    guess: Array | None = None


def inverse_root(matrix: Square) -> Array | None:
    """U with U.T @ matrix @ U = I, or None unless the matrix is positive definite."""
    factor, failed = lapack.dpotrf(dense(matrix))
    return None if failed else lapack.dtrtri(factor)[0]


def screened(step: Step, solve: Callable[[Step], Move | None]) -> Move | None:
    """No more rows can bind than there are unknowns. Of far more, rows join as they are broken."""
    count, plenty = len(step.lower), len(step.gradient) + BATCH
    if count <= 3 * plenty:
        return solve(step)

    guess = np.zeros(count) if step.guess is None else step.guess.copy()

    def solve_part(chosen: Array) -> Move | None:
        part = replace(step, matrix=step.matrix[chosen], lower=step.lower[chosen], upper=step.upper[chosen])
        if (move := solve(replace(part, guess=guess[chosen]))) is None:
            return None
        guess[chosen] = move.multipliers
        return move._replace(multipliers=guess)

    sizes = row_sizes(step.matrix) + 1e-300
    if not np.isfinite(sizes.sum()):
        return None
    with np.errstate(over="ignore"):
        first = (
            (step.lower == step.upper) | (guess != 0) | worst(step.excess(0 * step.gradient) / sizes, plenty)
        )
        return solve_lazily(solve_part, lambda move: step.excess(move.change) / sizes, first)


def solve_as_projection(step: Step, project: Callable[[Projection], Move | None]) -> Move | None:
    """Solve `step` with `project`, which returns a `Move` in z, or None if it finds none."""
    back = inverse_root(step.hessian)
    return None if back is None else screened(step, lambda part: _project(part, back, project))


def _project(step: Step, back: Array, project: Callable[[Projection], Move | None]) -> Move | None:
    """The projection has unit rows and a target of about unit length, so a solver's tolerances are relative
    to the step, and they tighten as the steps shrink. A distant limit, which would blunt them, is left out.
    """
    matrix, target = step.matrix @ back, -step.gradient @ back
    if not isfinite(matrix.sum() + target.sum()):
        return None
    norms = np.sqrt(np.vecdot(matrix, matrix)) + 1e-300
    with np.errstate(over="ignore"):
        room = np.array([-step.lower, step.upper]) / norms
        size = max(np.sqrt(target @ target), -room.min(initial=0)) or 1.0
        room /= size
    matrix /= norms[:, None]

    def solve(chosen: Array) -> Move | None:
        near = chosen[0] | chosen[1]
        below, above = np.where(chosen, room, np.inf)[:, near]
        guess = None if step.guess is None else step.guess[near]
        move = project(Projection(target / size, matrix[near], -below, above, back * size, None, guess))
        if move is None or not isfinite(move.change.sum()):
            return None
        multipliers = np.zeros(len(matrix))
        multipliers[near] = move.multipliers * size / norms[near]
        return Move(move.change, multipliers)

    def excess(move: Move) -> Array:
        reached = matrix @ move.change
        beyond = np.array([-reached, reached]) - room
        return np.where(room < _REACH * np.abs(reached).max(), beyond, -np.inf)

    move = solve_lazily(solve, excess, room < _REACH)
    return move and Move(back @ move.change * size, move.multipliers)
