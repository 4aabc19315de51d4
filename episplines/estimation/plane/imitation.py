"""The spline that looks most like a guide, by least squares: a fit's start, and the centre of its penalty."""

import numpy as np

from episplines.errors import InputError
from episplines.estimation.plane.layout import Layout
from episplines.inputs import Array
from episplines.numerics.matrices import scaled, stack
from episplines.solvers.backends import DefaultBackend
from episplines.solvers.problem import Rows
from episplines.solvers.step import Step
from episplines.splines.product_design import ProductDesign

_DEEPEST = 40.0
"""Nats below its peak past which a guide's fall is softened, so that a fact can still raise it there."""


def imitate(
    layout: Layout, design: ProductDesign, log_density: Array, domain: list[Rows]
) -> tuple[Array, Array]:
    """Parameters within `domain` that imitate a guide, and the size of a notable change in each.

    `log_density` is the guide's at the points of `design`, and minus infinity where it says nothing.
    """
    basis, u = layout.basis, design.rule.points
    ends = np.transpose([line.landmarks[[0, -1]] for line in basis.lines])
    on_mesh = np.all((u >= ends[0]) & (u <= ends[1]), axis=1)
    inside, areas = on_mesh & (log_density > -np.inf), design.rule.weights * basis.frame.area * on_mesh
    peak = log_density.max(where=inside, initial=-1e300)
    depth = np.clip(peak - log_density, 0, 1e6)
    depth = np.minimum(depth, _DEEPEST + 20 * np.log1p(np.maximum(depth - _DEEPEST, 0) / 20))
    masses = areas * np.exp(-depth) * inside
    peak = np.log(basis.frame.area / masses.sum())
    # Across a slanted bound the guide says nothing, and only smoothness carries the spline on.
    weights = masses / masses.sum() + 1e-3 * inside / on_mesh.sum()
    if layout.link.is_log:
        target, scale = depth - peak, np.ones(basis.size)
        smoothness = basis.roughness_matrix(min(basis.lines[0].space.order + 1, 3))
        smoothness *= 1e-6 / max(np.median(np.diag(smoothness)), 1e-6) / basis.size
    else:
        target, shares = np.exp(peak - depth), design.pull(areas)
        scale = (design.pull(areas * target) + 0.02 * basis.frame.area / basis.size) / shares
        weights = (weights + 1e-8 * on_mesh / on_mesh.sum()) / np.maximum(design.apply(scale), 1e-100) ** 2
        smoothness = np.zeros((basis.size, basis.size))
    hessian = (design.gram(weights) + smoothness) * np.outer(scale, scale)
    hessian[np.diag_indices_from(hessian)] *= 1 + 1e-12
    matrix = scaled(stack([np.empty((0, basis.size)), *(rows.matrix for rows in domain)]), scale)
    if layout.link.is_log:
        lower = np.array([rows.lower for rows in domain for _ in rows.matrix])
    else:  # a start strictly inside, where the likelihood has its curvature
        lower = matrix @ (0.2 * design.pull(areas * target) / shares / scale)
    gradient = -design.pull(weights * target) * scale
    step = Step(
        hessian, gradient, matrix, lower, np.full(len(lower), np.inf), None, 0 * scale, np.diag(scale)
    )
    move = DefaultBackend().solve(step)
    if move is None:
        raise InputError("no spline of this order on this mesh has tails of finite mass; use more cells")
    return move.change * scale, scale
