"""The quadratic program of one SQP step, and its well-scaled form as a projection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.solvers.cones import Cones


class Move(NamedTuple):
    """A solved step. A row's multiplier is positive at its upper limit and negative at its lower."""

    change: Array
    multipliers: Array
    cone_multipliers: Array = np.empty(0)


@dataclass(frozen=True)
class Step:
    """Minimise gradient @ y + y @ hessian @ y / 2 with lower <= matrix @ y <= upper and y in `cones`.

    The hessian is positive definite. The spline's coefficients become origin + directions @ y.
    """

    hessian: Array
    gradient: Array
    matrix: Array
    lower: Array
    upper: Array
    cones: Cones | None
    origin: Array
    directions: Array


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


def inverse_root(matrix: Array) -> Array | None:
    """U with U.T @ matrix @ U = I, or None unless the matrix is positive definite."""
    factor, failed = lapack.dpotrf(matrix)
    return None if failed else lapack.dtrtri(factor)[0]


def solve_as_projection(step: Step, project: Callable[[Projection], Any]) -> Move | None:
    """Solve `step` with `project`, which returns a `Move` in z, or None if it finds none.

    The projection has unit rows and a target of about unit length, so a solver's tolerances are relative
    to the step, and they tighten as the steps shrink. Rows too distant to matter are left out.
    """
    back = inverse_root(step.hessian)
    if back is None:
        return None
    matrix, target = step.matrix @ back, -step.gradient @ back
    if not np.isfinite(matrix.sum() + target.sum()):
        return None
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)) + 1e-300
    with np.errstate(over="ignore"):
        lower, upper = step.lower / norms, step.upper / norms
    size = max(np.sqrt(target @ target), lower.max(initial=0), -upper.min(initial=0))
    size = size or 1.0
    matrix /= norms[:, None]
    lower, upper = lower / size, upper / size
    reach = 30.0
    while True:
        near_lower, near_upper = (
            np.where(lower > -reach, lower, -np.inf),
            np.where(upper < reach, upper, np.inf),
        )
        near = np.isfinite(near_lower) | np.isfinite(near_upper)
        move = project(
            Projection(target / size, matrix[near], near_lower[near], near_upper[near], back * size)
        )
        if move is None or not np.isfinite(move.change).all():
            return None
        reached = matrix @ move.change
        if not np.any(((reached < lower) & (lower <= -reach)) | ((reached > upper) & (upper >= reach))):
            break
        reach = 10 * np.abs(reached).max()
    multipliers = np.zeros(len(matrix))
    multipliers[near] = move.multipliers * size / norms[near]
    return Move(back @ move.change * size, multipliers)
