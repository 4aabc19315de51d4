"""The affine coordinates in which a 2-D spline's mesh is a grid."""

from __future__ import annotations

import numpy as np

from episplines.inputs import Array

Partial = tuple[int, int]
"""How many times to differentiate along each axis."""


class Frame:
    """u = matrix @ (x - centre). The first u depends on one x alone; the second may be sheared by it."""

    def __init__(self, centre: Array, matrix: Array) -> None:
        self.centre, self.matrix = np.array(centre, float), np.array(matrix, float)
        (a, b), (c, d) = self.matrix
        self.area = abs(a * d - b * c)
        """The area in u of a unit area in x."""
        self.inverse = np.array([[d, -b], [-c, a]]) / (a * d - b * c)
        self.is_upright = bool(b == c == 0)
        self.lead = int(a == 0)
        """The axis of x on which the first u depends."""

    @classmethod
    def identity(cls) -> Frame:
        """The frame in which u is x."""
        return cls(np.zeros(2), np.eye(2))

    def to_frame(self, x: Array) -> Array:
        """u for (m, 2) points x. Both ways give whole columns, on which NumPy is several times as quick."""
        return np.matmul(np.subtract(x, self.centre, order="F"), self.matrix.T, order="F")

    def to_user(self, u: Array) -> Array:
        """x for (m, 2) points u."""
        return np.matmul(u, self.inverse.T, order="F") + self.centre

    def box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The least box in u that holds a box in x, whose ends may be infinite."""
        ends = np.array([lower, upper], float)[:, None, :] - self.centre
        terms = np.where(self.matrix == 0, 0.0, ends) * self.matrix
        return terms.min(axis=0).sum(axis=1), terms.max(axis=0).sum(axis=1)

    def lines(self, planes: Array) -> Array:
        """Rows (a, b, c) for the lines a x0 + b x1 = c, as the same kind of rows in u."""
        return np.column_stack([planes[:, :2] @ self.inverse, planes[:, 2] - planes[:, :2] @ self.centre])

    def chain(self, partial: Partial) -> list[tuple[Partial, float]]:
        """A partial derivative in x as a sum of multiples of partial derivatives in u."""
        factors = np.ones(1)
        for axis in np.repeat([0, 1], partial):
            factors = np.convolve(factors, self.matrix[:, axis])
        return [((len(factors) - 1 - j, j), float(factor)) for j, factor in enumerate(factors) if factor]
