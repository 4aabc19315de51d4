"""The Newton systems of a step with a dense Hessian, reduced to the unknowns' size.

A library's solver would factor a system with a row for every cone, and they far outnumber the unknowns.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.solvers.cones import apart, times

_NARROW = 48
"""The most entries of a row that is worth treating as sparse."""


class DenseSystem:
    """See `interior.System`."""

    start, end = 0.1, 1e-14

    def __init__(self, hessian: Array, ties: sparse.csr_array, rows: sparse.csr_array, width: int) -> None:
        self._hessian, self._ties, self._rows, self._columns = hessian, ties.toarray(), rows, rows.T
        narrow = apart(np.diff(rows.indptr), width).max(axis=0) <= _NARROW
        firsts = np.minimum.reduceat(np.append(rows.indices, len(hessian)), rows.indptr[:-1:width]) * narrow
        self._tiles = [_Tiles(rows, some, firsts[some]) for some in (narrow, ~narrow) if some.any()]

    @classmethod
    def probed(cls, hessian: Array, gradient: Array, count: int) -> Array:
        root, failed = lapack.dpotrf(hessian.T, lower=True)
        noise = root @ np.random.default_rng(0).standard_normal((len(root), count))
        return -lapack.dpotrs(root, np.column_stack([gradient, noise]), lower=True)[0] * (
            np.nan if failed else 1
        )

    def factored(self, scaling: Array) -> Callable[..., tuple[Array, Array, Array, Array]] | None:
        system, ties = self._hessian.copy(), self._ties
        for tiles in self._tiles:
            tiles.add_gram(system, scaling.transpose(2, 0, 1))
        system.flat[:: len(system) + 1] *= 1 + 1e-14
        root, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None
        reach = lapack.dpotrs(root, ties.T, lower=True)[0]
        schur = ties @ reach
        schur += np.diag(1e-13 * schur.diagonal() + 1e-100)  # equalities may repeat

        def solve(force: Array, tied: Array, push: Array, missed: Array) -> tuple[Array, Array, Array, Array]:
            force = force + self._columns @ times(scaling, push - times(scaling, missed)).T.ravel()
            move = lapack.dpotrs(root, force, lower=True)[0]
            holds = np.linalg.solve(schur, ties @ move - tied)
            move -= reach @ holds
            slack = apart(self._rows @ move, len(push)) + missed
            return move, holds, slack, push - times(scaling, slack)

        return solve


class _Tiles:
    """The `chosen` cones' rows as small dense blocks: those with one first column share most of the rest."""

    def __init__(self, rows: sparse.csr_array, chosen: Array, firsts: Array) -> None:
        width, size, order = rows.shape[0] // len(chosen), rows.shape[1], np.argsort(firsts, kind="stable")
        rank = np.arange(len(order)) - np.searchsorted(firsts[order], firsts[order])
        slot, tile = np.empty((2, len(order)), int)
        slot[order] = rank % -(-len(order) // np.count_nonzero(rank == 0))
        tile[order] = np.cumsum(slot[order] == 0) - 1
        own = rows if chosen.all() else rows[chosen.repeat(width)]
        counts, used = np.diff(own.indptr), np.zeros((tile.max() + 1, size), bool)
        cells = (tile * size).repeat(width).repeat(counts) + own.indices
        used.ravel()[cells] = True
        places = np.cumsum(used, axis=1, dtype=np.int32) - 1
        shape = len(used), slot.max() + 1, width, places[:, -1].max() + 1
        self.values, self.cones = np.zeros(shape), np.zeros(shape[:2], int)
        starts = np.add.outer((tile * shape[1] + slot) * width, np.arange(width)) * shape[3]
        self.values.ravel()[starts.repeat(counts) + places.ravel()[cells]] = own.data
        self.cones[tile, slot] = np.flatnonzero(chosen)
        columns, (tile, column) = np.zeros((len(used), shape[3]), int), used.nonzero()
        columns[tile, places[used]] = column
        self.places = (columns[:, :, None] * size + columns[:, None]).ravel()

    def add_gram(self, total: Array, scaling: Array) -> None:
        """Add A.T @ A to `total`, where A has each cone's rows times its `scaling`."""
        rows = (scaling[self.cones] @ self.values).reshape(len(self.values), -1, self.values.shape[3])
        np.add.at(total.ravel(), self.places, (rows.transpose(0, 2, 1).copy() @ rows).ravel())
