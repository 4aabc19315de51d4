"""The Newton systems of a large sparse step, in time linear in its size.

The libraries for such steps factor their systems without pivoting, which amounts to forming a penalty's
product (see `SparseForm`). Here the system keeps the penalty's root as rows, and a banded LU pivots.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from episplines.inputs import Array
from episplines.numerics.matrices import SparseForm, scaled

_LOCAL = 24
"""The most entries of a row that stays in the band: twice those of a value at the highest order."""
_HELD = 1e-13
"""The give in each equality, since they may repeat each other."""


class BandedSystem:
    """See `interior.System`. It has no cones. Dense rows and columns are kept apart from the band."""

    start, end = 1e6, 1e-11

    def __init__(self, hessian: SparseForm, ties: sparse.csr_array, rows: sparse.csr_array, _: int) -> None:
        self.size, self._splits = rows.shape[1], np.cumsum([rows.shape[1], ties.shape[0], rows.shape[0]])
        self._held = np.full(ties.shape[0], _HELD)
        used = hessian.weights != 0
        self._signs = np.sign(hessian.weights[used])
        root = scaled(hessian.root[used], np.sqrt(np.abs(hessian.weights[used]))[:, None])
        below = sparse.vstack([ties, -rows, root])
        self._matrix = matrix = sparse.block_array([[hessian.base, below.T], [below, None]], format="csr")
        counts = np.diff(matrix.indptr)
        wide = counts > np.where(np.arange(len(counts)) < self.size, 3 * np.sqrt(len(counts)), _LOCAL)
        self._wide, narrow = np.flatnonzero(wide), np.flatnonzero(~wide)
        self._narrow = narrow[_banded_order(matrix[narrow][:, narrow], np.sum(narrow < self.size))]
        core, border = matrix[self._narrow][:, self._narrow].tocoo(), matrix[self._wide].toarray()
        self._border, self._corner = border[:, self._narrow], border[:, self._wide]
        self._width = width = int(np.max(core.row - core.col, initial=0))
        self._band = np.zeros((3 * width + 1, len(narrow)), order="F")  # with room for the pivots' fill
        self._band[2 * width + core.row - core.col, core.col] = core.data

    @classmethod
    def probed(cls, hessian: SparseForm, gradient: Array, count: int) -> Array:
        rng, (terms, size) = np.random.default_rng(0), hessian.root.shape
        noise = np.sqrt(abs(hessian.base.diagonal())) * rng.standard_normal((count, size))
        noise += np.sqrt(abs(hessian.weights)) * rng.standard_normal((count, terms)) @ hessian.root
        return cls.newton_step(hessian, np.vstack([gradient, noise]).T)

    @classmethod
    def newton_step(cls, hessian: SparseForm, gradient: Array) -> Array:
        """See `interior.newton_step`."""
        none = sparse.csr_array((0, len(gradient)))
        inverse = cls(hessian, none, none, 1).inverse(np.empty(0))
        return inverse(-gradient)[: len(gradient)] if inverse else gradient * np.nan

    def factored(self, scaling: Array) -> Callable[..., tuple[Array, Array, Array, Array]] | None:
        factor = scaling[0]
        inverse = self.inverse(np.append(self._held, factor**-2))

        def solve(force: Array, tied: Array, push: Array, missed: Array) -> tuple[Array, Array, Array, Array]:
            assert inverse
            found = inverse(np.concatenate([force, tied, (missed - push / factor)[0]]))
            move, holds, pulls, _ = np.split(found, self._splits)
            return move, holds, (push - pulls / factor) / factor, pulls / factor

        return solve if inverse else None

    def inverse(self, give: Array) -> Callable[[Array], Array] | None:
        """That of [[hessian, rows.T], [rows, -diag(give)]], with the ties as first rows, if it has one."""
        wide, narrow, border, width = self._wide, self._narrow, self._border, self._width
        diagonal, band = np.concatenate([np.zeros(self.size), -give, -self._signs]), self._band.copy("F")
        band[2 * width] += diagonal[narrow]
        band, pivots, failed = lapack.dgbtrf(band, width, width, overwrite_ab=True)
        if failed:
            return None
        if len(border):
            reach = lapack.dgbtrs(band, width, width, border.T, pivots)[0]
            schur = lapack.dgetrf(self._corner + np.diag(diagonal[wide]) - border @ reach)[:2]

        def roughly(right: Array) -> Array:
            inner, found = lapack.dgbtrs(band, width, width, right[narrow], pivots)[0], np.empty_like(right)
            if len(border):
                found[wide] = lapack.dgetrs(*schur, right[wide] - border @ inner)[0]
                inner -= reach @ found[wide]
            found[narrow] = inner
            return found

        def solve(right: Array) -> Array:
            right = np.concatenate([right, np.zeros((len(self._signs), *right.shape[1:]))])
            found = roughly(right)
            return found + roughly(right - self._matrix @ found - (diagonal * found.T).T)

        return solve


def _banded_order(matrix: sparse.csr_array, size: int) -> Array:
    """The unknowns in order, each row among its own; or if that is wider, as on a circle, by a search."""
    held = matrix[:, :size] != 0
    places = held @ np.arange(size) / np.maximum(held.sum(axis=1), 1)
    places[:size], (rows, columns) = np.arange(size), matrix.nonzero()
    orders = np.argsort(places, kind="stable"), reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return min(
        orders, key=lambda order: np.max(np.argsort(order)[rows] - np.argsort(order)[columns], initial=0)
    )
