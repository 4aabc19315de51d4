"""Steps that have cones, for a named solver. Hundreds of cones are cheap only while their rows are sparse."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky

from episplines.inputs import Array
from episplines.numerics.matrices import dense, scaled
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
        return Move(free, np.zeros(len(step.lower)), 0 * step.cones.offset)

    hessian = dense(step.hessian)
    units = hessian.diagonal() ** -_SCALING
    matrix = scaled(step.matrix, units)
    norms = np.sqrt((matrix**2).sum(axis=1)) + 1e-300
    with np.errstate(over="ignore"):
        gaps = step.excess(0 * free) / norms
    broken = np.flatnonzero(gaps > 0)
    distances = (
        gaps[broken] * norms[broken] / (np.linalg.norm(step.matrix[broken] @ whitening, axis=1) + 1e-300)
    )
    size = max(float(np.linalg.norm(target)), step.cones.distance(whitening), distances.max(initial=0)) or 1.0
    root = cholesky(_without_dust(hessian * np.outer(units, units)), check_finite=False)

    def solve(chosen: Array) -> Move | None:
        unit = norms[chosen]
        limits = step.lower[chosen] / unit / size, step.upper[chosen] / unit / size
        rows = _shrunk(_without_dust(dense(matrix[chosen])) / unit[:, None], *limits)
        move = project(Projection(-step.gradient * units / size, *rows, np.diag(units * size), root))
        if move is None or not np.isfinite(move.change).all():
            return None
        multipliers = np.zeros(len(norms))
        multipliers[chosen] = move.multipliers * size / unit * _shrinkage(*limits)
        return Move(units * move.change * size, multipliers, move.cone_multipliers * size**2)

    first = ((step.lower == step.upper) | worst(gaps, BATCH)) & np.isfinite(gaps)
    return solve_lazily(solve, lambda move: step.excess(move.change) / norms, first)


def _without_dust(matrix: Array) -> Array:
    """A matrix with exact zeros in place of what rounding left of them."""
    return matrix * (np.abs(matrix) > 1e-14 * np.abs(matrix).max(axis=1, keepdims=True, initial=0))


def _shrinkage(lower: Array, upper: Array) -> Array:
    """A factor for each row that brings a distant limit near: solvers measure errors by the largest."""
    limits = np.abs([lower, upper])
    return 30 / np.max(limits, axis=0, where=np.isfinite(limits), initial=30)


def _shrunk(matrix: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    factors = _shrinkage(lower, upper)
    return matrix * factors[:, None], lower * factors, upper * factors
