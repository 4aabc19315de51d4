"""The epi-splines of one order on one mesh, in the B-spline basis."""

from collections.abc import Sequence
from functools import cache, cached_property
from math import comb, factorial, perm
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from episplines.inputs import Array, as_count
from episplines.numerics.matrices import DENSE_SIZE, Matrix
from episplines.numerics.quadrature import EPS, gauss
from episplines.numerics.vectors import gaps_of
from episplines.splines.mesh import Mesh

MAX_ORDER = 10


class LocalRows(NamedTuple):
    """Rows of a matrix with `size` columns, each given by its few non-zero entries: (m, width) arrays."""

    columns: Array
    values: Array
    size: int

    def dense(self) -> Array:
        """The rows as an array."""
        matrix = np.zeros((len(self.values), self.size))
        matrix[np.arange(len(matrix))[:, None], self.columns] = self.values
        return matrix

    def matrix(self) -> Matrix:
        """The rows in the format that suits their size."""
        return self.dense() if self.size <= DENSE_SIZE else self.sparse()

    def sparse(self) -> sparse.csr_array:
        """The rows as a sparse matrix."""
        rows, width = self.values.shape
        starts = np.arange(rows + 1) * width
        return sparse.csr_array((self.values.ravel(), self.columns.ravel(), starts), shape=(rows, self.size))


class SplineSpace:
    """Functions whose derivative of the given `order` is constant on each cell.

    They have order - 1 continuous derivatives, except at the breakpoints in `jumps`, where they have
    none and may be discontinuous. Outside the mesh, the end cells' polynomials go on. `smoothness`, if
    given, says for each inner breakpoint how many derivatives are continuous there, the value included.
    """

    def __init__(
        self, mesh: Mesh, order: int, jumps: Sequence[float] = (), smoothness: Array | None = None
    ) -> None:
        self.mesh = mesh
        self.order = as_count(order, "order", 0, MAX_ORDER)
        self.jumps = np.array(sorted({at for at in jumps if mesh.lower < at < mesh.upper}), float)
        repeats = np.ones(mesh.cells + 1, int)
        if smoothness is not None:
            repeats[1:-1] = np.maximum(self.order + 1 - smoothness, 1)
        repeats[0] = repeats[-1] = repeats[mesh.breakpoints.searchsorted(self.jumps)] = self.order + 1
        self.smoothness = self.order + 1 - repeats
        self.knots = mesh.breakpoints.repeat(repeats)
        self.size = len(self.knots) - self.order - 1
        self.columns = repeats.cumsum()[:-1, None] + np.arange(-self.order - 1, 0)
        """The basis functions that are non-zero on each cell: (cells, order + 1)."""

    @cached_property
    def powers(self) -> Array:
        """Those functions as polynomials in t = (x - cell's start) / width: (power, function, cells)."""
        width, cells = self.order + 1, np.arange(self.mesh.cells)
        # Functions `width` apart never overlap, so `width` splines evaluate them all at once.
        splines = BSpline.construct_fast(self.knots, np.eye(width)[np.arange(self.size) % width], self.order)
        starts, widths = self.mesh.breakpoints[:-1], self.mesh.widths[:, None]
        terms = np.array([splines(starts, j) * (widths**j / factorial(j)) for j in range(width)])
        return np.ascontiguousarray(terms[:, cells, self.columns.T % width])

    @cached_property
    def greville(self) -> Array:
        """Where each basis function is centred; a line's coefficients are its values there."""
        if not self.order:
            return self.mesh.breakpoints[:-1] + self.mesh.widths / 2
        return np.correlate(self.knots[1:-1], np.ones(self.order)) / self.order

    @cached_property
    def masses(self) -> Array:
        """The integral of each basis function."""
        return (self.knots[self.order + 1 :] - self.knots[: self.size]) / (self.order + 1)

    def breaks(self, derivative: int) -> Array:
        """The inner breakpoints at which a derivative may jump."""
        inner = self.mesh.breakpoints[1:-1]
        return inner[self.smoothness[1:-1] <= derivative] if derivative <= self.order else inner[:0]

    def is_symmetric(self, centre: float) -> bool:
        """Whether mirroring about `centre` turns the basis into itself, in reverse."""
        rounding = 1e-9 * self.mesh.widths.min() + 16 * EPS * np.abs(self.knots).max()
        return bool(np.abs(self.knots + self.knots[::-1] - 2 * centre).max() <= rounding)

    def local(self, x: Array, derivative: int = 0, side: str = "left") -> LocalRows:
        """The map from coefficients to a derivative at `x`; at a breakpoint, its limit from `side`."""
        cell, t, widths = self._placed(x, side)
        values = np.zeros((self.order + 1, len(cell)))
        for power in range(self.order, derivative - 1, -1):
            terms = self.powers[power].take(cell, 1)
            values *= t
            values += terms * perm(power, derivative) if derivative else terms
        values = values / widths**derivative if derivative else values
        return LocalRows(self.columns.take(cell, 0), values.T, self.size)

    def taylor(self, x: Array, count: int, side: str = "left") -> tuple[Array, Array]:
        """`local` for the first `count` derivatives: the columns, and (m, count, order + 1) values."""
        cell, t, widths = self._placed(x, side)
        factors, exponents = _differentiation(self.order, count)
        shifts = factors * t[:, None, None] ** exponents / widths[:, None, None] ** np.arange(count)[:, None]
        return self.columns.take(cell, 0), shifts @ self.powers.take(cell, 2).transpose(2, 0, 1)

    def _placed(self, x: Array, side: str) -> tuple[Array, Array, Array]:
        cell = self.mesh.locate(x, side)
        widths = self.mesh.widths[cell]
        return cell, (x - self.mesh.breakpoints[cell]) / widths, widths

    def bernstein(self, edges: Array, derivative: int = 0) -> LocalRows:
        """The map to a derivative's Bernstein coefficients, piece after piece between `edges`.

        No piece may cross a breakpoint. On each piece the derivative lies between the least and the
        greatest of its order - derivative + 1 coefficients, and the first and last are its end values.
        """
        degree = max(self.order - derivative, 0)
        columns, taylor = self.taylor(edges[:-1], derivative + degree + 1, "right")
        stretches = gaps_of(edges)[:, None, None] ** np.arange(degree + 1)
        values = (_taylor_to_bernstein(degree) * stretches) @ taylor[:, derivative:]
        columns = columns.repeat(degree + 1, axis=0)
        return LocalRows(columns, values.reshape(-1, self.order + 1), self.size)

    def integral(self, lower: float, upper: float) -> Array:
        """The row that gives the integral over the part of [lower, upper] within the mesh."""
        nodes, weights = gauss(self.mesh.between(lower, upper), self.order // 2 + 1)
        return weights @ self.local(nodes).sparse()

    def roughness_root(self, derivative: int, dense: bool = False) -> Any:
        """R such that |R @ coefficients|^2 is the integral of the squared derivative.

        Past the order, divided differences between the cells' middles stand in for derivatives.
        Permitted jumps cost nothing.
        """
        exact = min(derivative, self.order)
        nodes, weights = gauss(self.mesh.breakpoints, self.order - exact + 1)
        rows = self.local(nodes, exact).dense() if dense else self.local(nodes, exact).sparse()
        if derivative > exact:
            root = difference_root(rows, nodes, derivative - exact, np.searchsorted(self.jumps, nodes))
        else:
            root = rows * np.sqrt(weights)[:, None]
        return root if dense else sparse.csr_array(root)


def difference_root(rows: Any, at: Array, times: int, stretch: Array) -> Array:
    """Divided differences of `rows`, scaled so that their squares sum to an integral over `at`.

    Differences that span two values of `stretch` are set to zero.
    """
    gaps = np.ones(len(at))
    for _ in range(times):
        gaps = gaps_of(at)
        rows, at = (rows[1:] - rows[:-1]) * (1 / gaps)[:, None], at[1:] - gaps / 2
    return rows * (np.sqrt(gaps) * (stretch[times:] == stretch[: len(at)]))[:, None]


@cache
def _differentiation(order: int, count: int) -> tuple[Array, Array]:
    """For each derivative of each power of t, the factor and the power that are left."""
    factors = np.array([[perm(power, j) for power in range(order + 1)] for j in range(count)], float)
    return factors, np.maximum(np.arange(order + 1.0) - np.arange(count)[:, None], 0)


@cache
def _taylor_to_bernstein(degree: int) -> Array:
    powers = range(degree + 1)
    return np.array([[comb(i, j) / comb(degree, j) / factorial(j) for j in powers] for i in powers])
