"""A large sparse step, in time linear in its size: Mehrotra's interior-point method.

The libraries for this factor their Newton systems without pivoting, which amounts to forming a penalty's
product (see `SparseForm`). Here the system keeps the penalty's root as rows, and a banded LU pivots.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from episplines.inputs import Array
from episplines.numerics.matrices import SparseForm, Square, scaled
from episplines.solvers.step import Move, Step, screened

_MOST_ITERATIONS = 80
_TOLERANCE = 1e-11
"""On the duality gap and the rows' misses, for a step of unit length in the Hessian's own norm."""
_TO_BOUNDARY = 0.995
_PROBES = 8
_LOCAL = 24
"""The most entries of a row that stays in the band: twice those of a value at the highest order."""
_START = 1e3
"""The first slacks and multipliers. Too large a start costs a few iterations, but too small a one jams."""


class _Singular(Exception):
    """A Newton system could not be factored."""


class System:
    """[[hessian, rows.T], [rows, -diag(give)]], for any `give`. Dense rows and columns are kept apart."""

    def __init__(self, hessian: SparseForm, rows: sparse.csr_array) -> None:
        self.size, self.count = rows.shape[1], rows.shape[0]
        used = hessian.weights != 0
        self._signs = np.sign(hessian.weights[used])
        root = scaled(hessian.root[used], np.sqrt(np.abs(hessian.weights[used]))[:, None])
        below = sparse.vstack([rows, root])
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

    def factored(self, give: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
        """A function from the two right-hand sides, vectors or columns, to the two parts of the solution."""
        wide, narrow, border, width = self._wide, self._narrow, self._border, self._width
        diagonal, band = np.concatenate([np.zeros(self.size), -give, -self._signs]), self._band.copy("F")
        band[2 * width] += diagonal[narrow]
        band, pivots, failed = lapack.dgbtrf(band, width, width, overwrite_ab=True)
        if failed:
            raise _Singular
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

        def solve(first: Array, second: Array) -> tuple[Array, Array]:
            right = np.concatenate([first, second, np.zeros((len(self._signs), *first.shape[1:]))])
            found = roughly(right)
            found += roughly(right - self._matrix @ found - (diagonal * found.T).T)
            return found[: self.size], found[self.size : self.size + self.count]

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


def newton_step(hessian: Square, gradient: Array) -> Array:
    """-hessian^-1 @ gradient, for a vector or for columns; NaN if the matrix is singular."""
    if isinstance(hessian, np.ndarray):
        *_, step, failed = lapack.dgesv(hessian, -gradient)
        return gradient * np.nan if failed else step
    try:
        solve = System(hessian, sparse.csr_array((0, len(gradient)))).factored(np.empty(0))
    except _Singular:
        return gradient * np.nan
    return solve(-gradient, gradient[:0])[0]


def solve_sparse(step: Step) -> Move | None:
    """Solve a step that has a `SparseForm` and no cones; None if it is infeasible or not convex."""
    return screened(step, _solve)


def _solve(step: Step) -> Move | None:
    hessian, matrix = SparseForm.of(step.hessian), sparse.csr_array(step.matrix)
    # Noise with about the Hessian's covariance shows how far each row moves in a step of unit length.
    rng = np.random.default_rng(0)
    noise = np.sqrt(abs(hessian.base.diagonal())) * rng.standard_normal((_PROBES, len(step.gradient)))
    noise += (
        np.sqrt(abs(hessian.weights)) * rng.standard_normal((_PROBES, len(hessian.weights))) @ hessian.root
    )
    moves = newton_step(hessian, np.vstack([step.gradient, noise]).T)
    norms = np.sqrt(np.mean((matrix @ moves[:, 1:]) ** 2, axis=1)) + 1e-300
    lower, upper = step.lower / norms, step.upper / norms
    size = np.max([np.sqrt(abs(step.gradient @ moves[:, 0])), lower.max(initial=0), -upper.min(initial=0)])
    if not np.isfinite(size):
        return None
    size = size or 1.0

    equal = step.lower == step.upper
    sides = [np.flatnonzero(side) for side in (equal, (upper < np.inf) & ~equal, (lower > -np.inf) & ~equal)]
    source, signs = np.concatenate(sides), np.repeat([1.0, 1.0, -1.0], list(map(len, sides)))
    rows = scaled(matrix[source], (signs / norms[source])[:, None])
    limits = np.where(signs > 0, upper[source], -lower[source]) / size
    try:
        found = _follow_path(hessian, step.gradient / size, rows, limits, len(sides[0]))
    except _Singular:
        return None
    return found and Move(found[0] * size, np.bincount(source, found[1] * signs, len(norms)) * size / norms)


def _follow_path(
    hessian: SparseForm, gradient: Array, rows: sparse.csr_array, limits: Array, equalities: int
) -> tuple[Array, Array] | None:
    """The least point with rows @ y <= limits, the first few as equalities, and the rows' multipliers."""
    held = np.full(equalities, _TOLERANCE / 100)  # equalities may repeat each other
    y, pulls = System(hessian, rows[:equalities]).factored(held)(-gradient, limits[:equalities])
    room = limits - rows @ y
    if not np.all(abs(room[:equalities]) < 1e-8):
        return None
    if np.all(room[equalities:] >= 0):
        return y, np.pad(pulls, (0, len(limits) - equalities))

    system, loose = System(hessian, rows), slice(equalities, None)
    slack = np.abs(room[loose]) + _START
    pulls, unmet = np.concatenate([pulls, _START**2 / slack]), 1.0

    def direction(wanted: Array) -> tuple[Array, Array, Array, float]:
        """Newton's step toward slack * pulls = wanted, and the share of it that keeps both positive."""
        second = limits - rows @ y
        second[loose] -= wanted / pulls[loose]
        dy, dpulls = solve(residual, second)
        dslack = (wanted - slack * dpulls[loose]) / pulls[loose] - slack
        return (
            dy,
            dpulls,
            dslack,
            1 / max(np.max(-dslack / slack), np.max(-dpulls[loose] / pulls[loose]), 1e-9),
        )

    for _ in range(_MOST_ITERATIONS):
        gap, give = slack @ pulls[loose], slack / pulls[loose]
        if gap < _TOLERANCE and unmet < _TOLERANCE:
            pulls[loose] *= give < 1
            return y, pulls
        if not (gap < 1e24 and np.all(held * abs(pulls[:equalities]) < 1e-5)):  # it diverges if infeasible
            return None
        solve = system.factored(np.concatenate([held, give]))
        residual = -(gradient + hessian @ y + pulls @ rows)
        dy, dpulls, dslack, share = direction(0 * slack)
        share = min(share, 1)
        reached = (slack + share * dslack) @ (pulls[loose] + share * dpulls[loose])
        centre = (reached / gap) ** 3 * gap / len(slack)
        dy, dpulls, dslack, share = direction(centre - share * dslack * dpulls[loose])
        share = min(_TO_BOUNDARY * share, 1)
        y, pulls, slack = y + share * dy, pulls + share * dpulls, slack + share * dslack
        unmet *= 1 - share
    return None
