"""Penalties on a 2-D fit's departure from its guide, which decide how a fact bends the density."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from episplines.estimation.line.departure import POWER, REACH, Reach
from episplines.estimation.objective import Part
from episplines.estimation.terms import Field
from episplines.inputs import Array
from episplines.numerics.cubature import grid_points
from episplines.splines.grid import Grid
from episplines.splines.links import Link
from episplines.splines.plane import PlaneBasis, kron_sum
from episplines.splines.space import difference_root
from episplines.splines.surface import Surface

_SLIGHT, _FLOOR = 0.01, 1e-8
# A part that the data outweigh as they grow, and a part that they never do.
_STIFF, _LASTING = 0.3, 0.0003
_BODY = 2.0
"""Nats below the peak at which the tails begin."""
_FREE_SHARE = 0.97
"""How much of an affine move escapes the penalty; the rest keeps the Hessian definite."""


@dataclass(frozen=True)
class Form:
    """(x - centre) @ hessian @ (x - centre) / 2."""

    hessian: Array
    centre: Array

    def at(self, field: Field) -> Part:
        gradient = self.hessian @ (field.x - self.centre)
        return Part(gradient @ (field.x - self.centre) / 2, lambda: (gradient, self.hessian, None))

    def in_cvxpy(self, x: Any) -> Any:
        """The same as a CVXPY expression."""
        import cvxpy as cp

        seen = np.flatnonzero(self.hessian.diagonal())
        root = np.linalg.cholesky(self.hessian[np.ix_(seen, seen)] / 2).T
        return cp.sum_squares(root @ (x - self.centre)[seen])


class Departure:
    """Differences between neighbouring coefficients, along coordinates that shorten the tails."""

    def __init__(self, basis: PlaneBasis, link: Link, scale: Array, size: float) -> None:
        self.basis, self.link, self.size = basis, link, size
        (u, rows), (v, columns) = (
            np.unique(line.space.greville.round(12), return_index=True) for line in basis.lines
        )
        self.points = grid_points((u, v))
        self.lift = basis.lift[np.add.outer(rows * basis.shape[1], columns).ravel()]
        self._pull = self.lift.T.tocsr()
        self.units = np.ones(len(self.points)) if link.is_log else self.lift @ scale
        self.at = [np.append(0, np.cumsum(np.maximum(np.diff(np.arcsinh(x)), 1 / len(x)))) for x in (u, v)]

    @cached_property
    def _factors(self) -> list[list[Array]]:
        """For each axis and derivative, the root of the 1-D roughness."""
        return [
            [np.diag(np.sqrt(np.gradient(at) if len(at) > 1 else [1.0]))]
            + [
                difference_root(np.eye(len(at)), at, k, 0 * at) if len(at) > k else np.empty((0, len(at)))
                for k in (1, 2)
            ]
            for at in self.at
        ]

    def _matrix(self, derivative: int, weights: Array) -> Array:
        """The weighted roughness as a quadratic form in the distinct coefficients."""
        table, pairs = weights.reshape(len(self.at[0]), -1), []
        for j in range(derivative + 1):
            first, second = self._factors[0][derivative - j], self._factors[1][j]
            along, across = (abs(root) / abs(root).sum(axis=1, keepdims=True) for root in (first, second))
            local = along @ table @ across.T * (2 if 0 < j < derivative else 1)
            pairs += [
                (np.outer(row, row), second.T * part @ second) for row, part in zip(first, local, strict=True)
            ]
        total = kron_sum(pairs) if pairs else np.zeros((len(weights), len(weights)))
        return total / np.outer(self.units, self.units)

    def _penalty(self, form: Array, centre: Array) -> Form:
        matrix = self._pull @ (self._pull @ form).T
        matrix[np.diag_indices_from(matrix)] *= 1 + 1e-10
        return Form(2 * matrix, centre)

    def for_shapes(self, centre: Array) -> Form:
        """A shape should change the guide only where it is wrong: slight, and fading with the probability."""
        table = self.lift @ centre
        density = np.exp(table.min() - table) if self.link.is_log else np.abs(table) / table.max()
        return self._penalty(self._matrix(2, _SLIGHT / self.size * density / 6 + _FLOOR), centre)

    def for_statistics(self, centre: Array) -> Form:
        """A statistic should shift, stretch, shear or tilt the whole density.

        Any other change is kept smooth relative to the depth below the peak, which a tail gains fast.
        """
        table = self.lift @ centre if self.link.is_log else -np.log(self.units)
        softening = 1 + ((table - table.min()) / _BODY) ** 2
        form = self._matrix(2, (_STIFF / self.size + _LASTING) / softening)
        moves = self._moves(centre)
        pulled = form @ moves
        form -= (
            (1 - (1 - _FREE_SHARE) ** 2) * pulled @ np.linalg.pinv(moves.T @ pulled, 1e-9, True) @ pulled.T
        )
        return self._penalty(form, centre)

    def reach(self, grid: Grid, centre: Array) -> list[Reach]:
        """Under the log link, a price on lifting the density, which rises with the depth below its peak."""
        s = grid.design.apply(centre)
        return [Reach(s, REACH * np.hypot(1, s - s.min()) ** POWER)] if self.link.is_log else []

    def _moves(self, centre: Array) -> Array:
        """To first order, the changes in the coefficients that slide the density within its bounds."""
        spline, u, moves = Surface(self.basis, centre), self.points, []
        level = -1 if self.link.is_log else spline.in_frame(u)
        for axis, line in enumerate(self.basis.lines):
            ends = [line.landmarks[-side] for side, tail in enumerate(line.tails) if not tail]
            slope = spline.in_frame(u, (1 - axis, axis))
            velocities = [np.poly(ends)] if ends else [np.array([0.0, 1.0]), np.array([1.0, 0.0])]
            slides = [
                np.polyval(v, u[:, axis]) * slope + np.polyval(np.polyder(v), u[:, axis]) * level
                for v in velocities
            ]
            moves += [*slides, slides[0] * u[:, 1 - axis]]
        return np.transpose(moves)
