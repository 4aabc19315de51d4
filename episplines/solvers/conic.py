"""Steps that have cones. Hundreds of cones are cheap only while their rows stay sparse."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, qr

from episplines.inputs import Array
from episplines.solvers.cones import without_dust
from episplines.solvers.lazy import BATCH, solve_lazily, worst
from episplines.solvers.step import Move, Projection, Step, inverse_root

_MARGIN = 5e-8
"""How far inside each cone a solver aims, so that its tolerance leaves the block semidefinite."""
_SCALING = 0.3
"""The power of the Hessian's diagonal that rescales the variables: 0.5 suits the cost, and 0 the cones."""


def solve_with_cones(
    step: Step, project: Callable[[Projection], Move | None], has_extras: bool = False
) -> Move | None:
    """Solve `step` with `project`, as `solve_as_projection` does, but in variables that are only rescaled.

    Linear rows join the problem as they turn out to matter: a bound on a density has thousands that do not.
    Unless `project` `has_extras` of its own, it is not called when no constraint is in the way.
    """
    cones, margin = step.cones, _MARGIN
    assert cones
    if not step.gradient.any():
        # A repair is tiny, so any metric serves. Aiming past the boundary lets a rough answer land inside.
        margin += max(cones.misses(step.gradient).max(), 0)
        step = replace(step, hessian=np.eye(len(step.gradient)))
    inside = _solve(replace(step, cones=cones.narrowed(margin)), project, has_extras)
    return inside or _solve(step, project, has_extras)  # some facts leave the cones no inside


def _solve(step: Step, project: Callable[[Projection], Move | None], has_extras: bool) -> Move | None:
    assert step.cones
    whitening = inverse_root(step.hessian)
    if whitening is None or not np.isfinite(step.matrix.sum() + step.gradient.sum()):
        return None
    target = -step.gradient @ whitening
    free = whitening @ target
    if not has_extras and step.cones.misses(free).max() <= 0 and not np.any(step.excess(free) > 0):
        return Move(free, np.zeros(len(step.matrix)), 0 * step.cones.offset)

    back = _sparse_variables(step.directions)
    back /= np.einsum("ij,ij->j", back, step.hessian @ back) ** _SCALING
    matrix = without_dust(step.matrix @ back)
    norms = np.linalg.norm(matrix, axis=1) + 1e-300
    with np.errstate(over="ignore"):
        gaps = step.excess(0 * free) / norms
    broken = np.flatnonzero(gaps > 0)
    distances = (
        gaps[broken] * norms[broken] / (np.linalg.norm(step.matrix[broken] @ whitening, axis=1) + 1e-300)
    )
    size = max(float(np.linalg.norm(target)), step.cones.distance(whitening), distances.max(initial=0)) or 1.0
    root = cholesky(without_dust(back.T @ step.hessian @ back), check_finite=False)

    def solve(chosen: Array) -> Move | None:
        unit = norms[chosen]
        limits = step.lower[chosen] / unit / size, step.upper[chosen] / unit / size
        rows = _shrunk(matrix[chosen] / unit[:, None], *limits)
        move = project(Projection(-step.gradient @ back / size, *rows, back * size, root))
        if move is None or not np.isfinite(move.change).all():
            return None
        multipliers = np.zeros(len(matrix))
        multipliers[chosen] = move.multipliers * size / unit * _shrinkage(*limits)
        return Move(back @ move.change * size, multipliers, move.cone_multipliers * size**2)

    first = ((step.lower == step.upper) | worst(gaps, BATCH)) & np.isfinite(gaps)
    return solve_lazily(solve, lambda move: step.excess(move.change) / norms, first)


def _shrinkage(lower: Array, upper: Array) -> Array:
    """A factor for each row that brings a distant limit near: solvers measure errors by the largest."""
    limits = np.abs([lower, upper])
    return 30 / np.max(limits, axis=0, where=np.isfinite(limits), initial=30)


def _shrunk(matrix: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    factors = _shrinkage(lower, upper)
    return matrix * factors[:, None], lower * factors, upper * factors


def _sparse_variables(directions: Array) -> Array:
    """A change of variables after which each moves only a few coefficients: one, and those tied to it."""
    moving = np.flatnonzero(directions.any(axis=0))
    back = np.eye(directions.shape[1])
    if len(moving) < len(directions):
        leaders = np.sort(qr(directions[:, moving].T, mode="r", pivoting=True)[1][: len(moving)])
        back[np.ix_(moving, moving)] = np.linalg.inv(directions[np.ix_(leaders, moving)])
    return back
