"""The quadrature on which a program integrates, and the basis evaluated there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from episplines.inputs import Array
from episplines.numerics.matrices import DENSE_SIZE, Matrix, SparseForm, Square, dense


class Design:
    """The (points, size) matrix of a basis at some points, dense or sparse."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def apply(self, coefficients: Array) -> Array:
        """The spline's values at the points."""
        return self.matrix @ coefficients

    def pull(self, weights: Array) -> Array:
        """weights @ matrix, for (points,) or (k, points) weights."""
        return weights @ self.matrix

    def gram(self, weights: Array, other: Design | None = None) -> Square:
        """matrix.T @ diag(weights) @ other.matrix."""
        product = self.matrix.T @ ((other or self).matrix * weights[:, None])
        return (
            dense(product)
            if isinstance(product, np.ndarray) or product.shape[0] <= DENSE_SIZE
            else SparseForm.of(product)
        )


@dataclass(frozen=True)
class Grid:
    """`points` (m, d) in the user's units, whose `weights` integrate over the support.

    `slope(axis)` is the design of the spline's derivative along that axis.
    """

    points: Array
    weights: Array
    design: Design
    slope: Callable[[int], Design]
