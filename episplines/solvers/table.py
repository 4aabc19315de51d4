"""A problem's linear and smooth constraints as one table of rows."""

import numpy as np
from scipy import sparse

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, SparseForm, Square, dense, kernel, row_sizes, scaled, stack
from episplines.numerics.quadrature import EPS
from episplines.solvers.problem import Point, Program, Region

ROUNDING = 16 * EPS
_FEW = 100


class Table:
    """The linear rows, then the smooth constraints. Rows that give way together share a `group`."""

    def __init__(
        self, problem: Program, region: Region, is_sparse: bool = False, runs: Array | None = None
    ) -> None:
        blocks, self.is_sparse = region.rows, is_sparse
        convert = sparse.csr_array if is_sparse or region.sparse_rows else dense
        counts = [block.matrix.shape[0] for block in blocks]
        self.splits = np.cumsum(counts, dtype=int)
        self.matrix = convert(stack([np.empty((0, len(problem.scale))), *(block.matrix for block in blocks)]))
        self.linear = self.matrix.shape[0]
        self.lower, self.upper = np.empty((2, self.linear + len(problem.lower)))
        for block, end, count in zip(blocks, self.splits, counts, strict=True):
            self.lower[end - count : end], self.upper[end - count : end] = block.lower, block.upper
        self.lower[self.linear :], self.upper[self.linear :] = problem.lower, problem.upper
        runs = _runs(problem) if runs is None else runs
        firsts = np.cumsum(runs) - runs
        self.softness = np.concatenate([[block.softness for block in blocks], problem.softness[firsts]])
        self.firmness = np.concatenate([np.full(len(blocks), np.inf), problem.firmness[firsts]])
        self.group = np.repeat(np.arange(len(self.softness)), np.append(counts, runs).astype(int))
        self.soft = np.isfinite(self.softness)
        self.elastic = np.isfinite(self.firmness) & ~self.soft
        self.rigid = ~(self.soft | self.elastic)[self.group]
        self.is_rigid = bool(self.rigid.all())
        self._stiffness: Array | float = 100.0
        self.cones = region.cones
        self.scale = problem.scale
        # A rigid row's size means nothing, and one size for all lets one tolerance serve.
        self.sizes = np.ones(len(self.lower))
        lengths = row_sizes(scaled(self.matrix, self.scale))
        self.sizes[: self.linear] = np.where(self.rigid[: self.linear] & (lengths > 0), lengths, 1)
        self.matrix = scaled(self.matrix, 1 / self.sizes[: self.linear, None])
        self._magnitudes = abs(self.matrix)
        self.lower /= self.sizes
        self.upper /= self.sizes
        self._free = None
        if region.ties is not None and region.ties.shape[0]:
            # Cones are cheap only while their rows stay sparse, which a sparse kernel sees to.
            ties = (sparse.csr_array if region.cones else convert)(region.ties * self.scale)
            ties = scaled(ties, 1 / (np.sqrt((ties**2).sum(axis=1)) + 1e-300)[:, None])
            self._free = convert(kernel(ties, 1e-10))
            self.directions = scaled(self._free, self.scale[:, None])
        else:
            self.directions = (
                np.diag(self.scale) if convert is dense else sparse.diags_array(self.scale, format="csr")
            )

    def tied(self, x: Array) -> Array:
        """The nearest point that keeps the ties."""
        return x if self._free is None else self.directions @ (x / self.scale @ self._free)

    def reduce(self, rows: Matrix) -> Matrix:
        """`rows` on x as rows on the step's variables. One that the ties fix becomes exactly zero."""
        rows = scaled(rows, self.scale)
        if self._free is None:
            return rows
        reduced = rows @ self._free
        return scaled(reduced, (row_sizes(reduced) > 1e-11 * row_sizes(rows))[:, None])

    def reduce_square(self, matrix: Square) -> Square:
        """A Hessian in x as one in the step's variables."""
        if self.is_sparse:
            return SparseForm.of(matrix).along(self.directions)
        if self._free is None:
            return dense(matrix) * self.scale * self.scale[:, None]
        return self.directions.T @ dense(matrix) @ self.directions

    def values(self, point: Point) -> Array:
        """Every row's value."""
        return np.concatenate([self.matrix @ point.x, point.values])

    def misses(self, values: Array) -> Array:
        """How far each row lies outside its limits."""
        return np.maximum(np.maximum(self.lower - values, values - self.upper), 0)

    def worst(self, misses: Array) -> Array:
        """Each group's largest miss."""
        worst = np.zeros(len(self.softness))
        np.maximum.at(worst, self.group, misses)
        return worst

    def rounding(self, x: Array) -> Array:
        """The error in each row's value that no step can remove."""
        sizes = self._magnitudes @ (np.abs(x) + 1e-2 * self.scale)
        return np.concatenate([ROUNDING * sizes, np.full(len(self.lower) - self.linear, 1e-11)])

    def leeway(self, near: float) -> Array:
        """`near` for each elastic row, and far less for the firmer ones."""
        return np.where(self.elastic, near / self.firmness**3, 0.0)[self.group]

    def ease_in(self, start: Point) -> None:
        """Slacken each soft group that is far off at the `start`, or it would wreck the first step."""
        if self.soft.any():
            self._stiffness = 100 / (1 + 3 * self.worst(self.misses(self.values(start))))

    def prices(self, level: float) -> tuple[Array, Array]:
        """Each group's cost for a miss t, as the factors on t and on t^2 / 2. Both grow with `level`."""
        linear = np.where(self.elastic, level * self.firmness, 0.0)
        return linear, np.where(self.soft, np.minimum(self.softness, self._stiffness * level), linear)


def _runs(problem: Program) -> Array:
    """One constraint to a run, unless they are so many that their misses would swamp the unknowns."""
    count = len(problem.lower)
    if count <= max(len(problem.scale), _FEW):
        return np.ones(count, int)
    starts = np.isfinite(problem.softness) | (np.arange(count) % (1 + 4 * count // _FEW) == 0)
    starts[1:] |= np.isfinite(problem.softness[:-1]) | (problem.firmness[1:] != problem.firmness[:-1])
    return np.diff(np.flatnonzero(starts), append=count)
