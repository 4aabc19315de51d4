"""The spline layer: a push along one direction, shaped by that direction and one across it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import optimize, sparse
from scipy.linalg import blas

from episplines.inputs import Array
from flowmaps.maps.base import Map, solve_increasing

REACH = 5.0  # coefficients sit evenly on [-REACH, REACH]; beyond, the end ones repeat
_TABLE_SIZE, _FINER = 1 << 12, 2  # of the table that starts an inverse, and its rows for each cell across

# Row p holds the coefficients of t^p in the four uniform cubic B-splines that cover a cell.
_POWERS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


@dataclass(frozen=True, eq=False)
class SplineLayer(Map):
    """y + along * D(u, v), with u = y @ along, v = y @ across, and D a tensor cubic B-spline.

    The directions are orthonormal, so the Jacobian is 1 + dD/du, which `floored` keeps
    positive. D is bounded, so a layer leaves the kind of the tails alone. With one column of coefficients
    D depends on u only.
    """

    along: Array
    across: Array
    coefficients: Array

    @classmethod
    def floored(
        cls, along: Array, across: Array, coefficients: Array, least_slope: float, mass: Array
    ) -> Self:
        """The nearest layer whose Jacobian is at least `least_slope` everywhere.

        Nearness is weighted by the `mass` at each coefficient, so that repairs fall where there is little.
        """
        ramp = (1 - least_slope) * np.linspace(-REACH, REACH, len(coefficients))
        columns = coefficients.T.copy()
        for column, weights in zip(columns, np.broadcast_to(mass, coefficients.shape).T, strict=True):
            if np.diff(column + ramp).min() < 0:
                column[:] = optimize.isotonic_regression(column + ramp, weights=weights).x - ramp
        return cls(along, across, columns.T.copy())

    @cached_property
    def rough(self) -> Self:
        return replace(self, coefficients=self.coefficients.astype(np.float32))

    def push(self, u: Array, v: Array) -> tuple[Array, Array]:
        """D and dD/du."""
        return self._push(u, *_locate(v, self.coefficients.shape[1]))[:2]

    def forward(self, x: Array) -> tuple[Array, Array]:
        push, slope = self.push(x @ self.along, x @ self.across)
        return self._moved(x, push), np.log1p(slope)

    def inverse(self, y: Array) -> Array:
        target, across = (np.array([self.along, self.across]) @ y.T).astype(self.coefficients.dtype)
        column, s = _locate(across, self.coefficients.shape[1])

        def pushed(u: Array, rows: Array) -> tuple[Array, Array, Array]:
            push, slope, bend = self._push(u, column[rows], s[rows])
            return u + push, 1 + slope, bend

        lower, upper = target - self.coefficients.max(), target - self.coefficients.min()
        start = target - self._tabled_push(target, column.astype(s.dtype) + s)
        u = solve_increasing(pushed, target, start, lower, upper)
        return self._moved(y, u - target)

    def _moved(self, points: Array, pushes: Array) -> Array:
        return blas.dger(1.0, pushes, self.along, a=points) if len(points) else points

    def _tabled_push(self, target: Array, across: Array) -> Array:
        """Nearly the push that ends at each target, interpolated linearly. `across` counts cells."""
        first, step, table = self._pushes_by_target
        row, t = _split((target - first) / step, table.shape[1] - 2)
        if len(table) > 1:
            column, s = _split(across * _FINER, len(table) - 2)
            row += column * table.shape[1]
        low, high = table.take(row), table.take(row + 1)
        if len(table) > 1:
            low += s * (table.take(row + table.shape[1]) - low)
            high += s * (table.take(row + table.shape[1] + 1) - high)
        return low + t * (high - low)

    @cached_property
    def _pushes_by_target(self) -> tuple[float, float, Array]:
        """The first of some even targets, their step, and the pushes that end there: (across, target)."""
        rows, columns = self.coefficients.shape
        across = np.arange((columns + 1) * _FINER + 1 if columns > 1 else 1) / _FINER
        u = np.linspace(-1, 1, max(_TABLE_SIZE // len(across), rows)) * (REACH + 2 * spacing(rows))
        pushes = self._push(np.tile(u, len(across)), *_split(np.repeat(across, len(u)), columns))[0]
        pushes = pushes.reshape(len(across), -1)
        ends = u[0] + pushes[:, 0].min(), u[-1] + pushes[:, -1].max()
        targets, step = np.linspace(*ends, len(u), retstep=True)
        table = np.array([np.interp(targets, u + own, own) for own in pushes], self.coefficients.dtype)
        return float(targets[0]), float(step), table

    @cached_property
    def _polynomials(self) -> Array:
        """D on each cell, indexed by the power of v, the power of u, and the cell."""
        cells = sliding_window_view(np.pad(self.coefficients, 2, mode="edge"), (4, 4))
        table = (_POWERS @ cells @ _POWERS.T).reshape(-1, 4, 4).T.astype(self.coefficients.dtype, order="C")
        return table if self.coefficients.shape[1] > 1 else table[:1]

    def _push(self, u: Array, column: Array, s: Array) -> tuple[Array, Array, Array]:
        rows, columns = self.coefficients.shape
        row, t = _locate(u, rows)
        cell = row * (columns + 1) + column
        c = self._polynomials[-1].take(cell, axis=1, mode="clip")
        for lower_power in self._polynomials[-2::-1]:
            c *= s
            c += lower_power.take(cell, axis=1, mode="clip")
        # Horner's scheme, repeated for the derivatives.
        cubic = t * c[3]
        square = c[2] + cubic
        linear = c[1] + t * square
        square += cubic
        slope, bend = (linear + t * square) / spacing(rows), (square + cubic) * (2 / spacing(rows) ** 2)
        return c[0] + t * linear, slope, bend


def spacing(count: int) -> float:
    """The distance between neighbours among `count` coefficients."""
    return 2 * REACH / max(count - 1, 1)


def _local_basis(u: Array, count: int) -> tuple[Array, Array, Array]:
    """The indices, values and slopes of the four B-splines that are non-zero at each u; each is (m, 4)."""
    cell, t = _locate(u, count)
    powers = np.stack([np.ones_like(t), t, t * t, t * t * t], axis=1)
    slopes = powers[:, :3] @ (_POWERS[1:] * [[1], [2], [3]]) / spacing(count)
    return np.clip(cell[:, None] + np.arange(-2, 2), 0, count - 1), powers @ _POWERS, slopes


def score_matrix(u: Array, v: Array, shape: tuple[int, int]) -> sparse.csc_array:
    """For a layer at the identity, the slope of the log density at each point in each coefficient: (k, m)."""
    indices, values, slopes = _local_basis(u, shape[0])
    terms = slopes - u[:, None] * values
    if shape[1] > 1:
        column, across, _ = _local_basis(v, shape[1])
        indices, terms = indices[:, :, None] * shape[1] + column[:, None], terms[:, :, None] * across[:, None]
    starts = np.arange(0, terms.size + 1, terms[0].size)
    return sparse.csc_array((terms.ravel(), indices.ravel(), starts), (shape[0] * shape[1], len(u)))


def evaluate(u: Array, coefficients: Array) -> tuple[Array, Array]:
    """The values and slopes at u of the splines whose coefficients are the columns given."""
    indices, *weights = _local_basis(u, len(coefficients))
    starts, shape = np.arange(0, indices.size + 1, 4), (len(u), len(coefficients))
    values, slopes = (
        sparse.csr_array((w.ravel(), indices.ravel(), starts), shape) @ coefficients for w in weights
    )
    return values, slopes


def normal_grams(count: int) -> tuple[Array, Array]:
    """E[B B'] and E[psi psi'] under the standard normal, for the basis B and its scores psi = B' - u B."""
    u, step = np.linspace(-REACH - 3, REACH + 3, 16 * count + 200, retstep=True)
    weights = step * np.exp(-u * u / 2)[:, None] / np.sqrt(2 * np.pi)
    values, slopes = evaluate(u, np.eye(count))
    scores = slopes - u[:, None] * values
    return values.T @ (weights * values), scores.T @ (weights * scores)


def _locate(u: Array, count: int) -> tuple[Array, Array]:
    """The cell of each u, from 0 to `count`, and how far through it u lies."""
    return _split(u / spacing(count) + (REACH / spacing(count) + 1), count)


def _split(position: Array, last: int) -> tuple[Array, Array]:
    position = np.fmin(np.fmax(position, 0), last + 1)
    cell = np.minimum(np.floor(position), last)
    return cell.astype(np.intp), position - cell
