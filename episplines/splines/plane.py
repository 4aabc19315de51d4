"""Epi-splines in two dimensions: products of two bases on the line, or a subspace of them.

Continuing every row and column of a product by itself would not keep a convex spline convex. So beyond
the mesh a spline here is a(u) + b(v) + c u v, whose Hessian is constant along each outward line. That
form ties together the two or three outermost rows of coefficients. (A spline that decays, because it is
itself the density, keeps the whole product.)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.frame import Frame, Partial
from episplines.numerics.matrices import Matrix
from episplines.splines.line import LineBasis, local_rows
from episplines.splines.mesh import Mesh
from episplines.splines.space import LocalRows, SplineSpace, difference_root
from episplines.splines.tails import Tail

FIRST_VERSION = "first-version"
"""The `order` that selects Wets's first 2-D space, which has one Hessian on each cell."""

Tails = tuple[Tail | None, Tail | None]
_NO_TAILS: tuple[Tails, Tails] = ((None, None), (None, None))
_TIED_ROWS = {"decay": 1, "linear": 2, "quadratic": 3}
_CHUNK = 1 << 14


class PlaneBasis:
    """Splines on a pair of meshes in a `frame`. `lift` maps their parameters to the product's coefficients.

    With `twist`, quadratic tails may have the term c u v, and c is the last parameter. `spaces` stand in for
    the plain ones of that order.
    """

    def __init__(
        self,
        meshes: tuple[Mesh, Mesh],
        order: int | str,
        tails: tuple[Tails, Tails] = _NO_TAILS,
        frame: Frame | None = None,
        twist: bool = False,
        spaces: Sequence[SplineSpace] | None = None,
    ) -> None:
        self.meshes, self.order, self.frame = meshes, order, frame or Frame.identity()
        self.is_first_version = order == FIRST_VERSION
        if isinstance(order, str) and not self.is_first_version:
            raise InputError(f"order must be a whole number or {FIRST_VERSION!r}, not {order!r}")
        spaces = spaces or [
            SplineSpace(mesh, 2, mesh.breakpoints.tolist())
            if isinstance(order, str)
            else SplineSpace(mesh, order)
            for mesh in meshes
        ]
        self.lines = tuple(LineBasis(space, pair) for space, pair in zip(spaces, tails, strict=True))
        self.shape = (self.lines[0].size, self.lines[1].size)
        self.tail_kinds = {tail.kind for pair in tails for tail in pair if tail}
        self.twist = twist and self.tail_kinds == {"quadratic"}
        factors = _first_version_factors if self.is_first_version else _product_factors
        (mixed_u, alone_u), (mixed_v, alone_v) = map(factors, self.lines)
        ones_u, ones_v = (np.ones((size, 1)) for size in self.shape)
        pairs = [(mixed_u, mixed_v), (alone_u, ones_v), (ones_u, alone_v[:, int(self.is_first_version) :])]
        if self.twist:
            pairs.append((spaces[0].greville[:, None], spaces[1].greville[:, None]))
        self._pairs, self._is_product = pairs, not (self.tail_kinds - {"decay"} or self.is_first_version)
        block = np.repeat(
            np.arange(len(pairs)), [first.shape[1] * second.shape[1] for first, second in pairs]
        )
        self.size = len(block)
        self.constant = (block == self.is_first_version).astype(float)
        """The parameters of the function 1 (tails that decay aside)."""

    @cached_property
    def lift(self) -> sparse.csr_array:
        """The map from parameters to the product's coefficients."""
        return _side_by_side(self._pairs)

    def coefficients(self, parameters: Array) -> Array:
        """The product's coefficients, with a row for each function of u."""
        return (parameters if self._is_product else self.lift @ parameters).reshape(self.shape)

    def pulled(self, rows: Array) -> Array:
        """Linear forms on the product's coefficients, as forms on the parameters."""
        return rows if self._is_product else (self._lift_transposed @ rows.T).T

    def product_rows(self, u: Array, partial: Partial = (0, 0)) -> LocalRows:
        """The map from the product's coefficients to a derivative in u, at (m, 2) points u."""
        first, second = (local_rows(line, u[:, axis], partial[axis]) for axis, line in enumerate(self.lines))
        shape = len(u), first.values.shape[1] * second.values.shape[1]
        columns = (first.columns * second.size)[:, :, None] + second.columns[:, None, :]
        values = first.values[:, :, None] * second.values[:, None, :]
        return LocalRows(columns.reshape(shape), values.reshape(shape), first.size * second.size)

    def rows(self, x: Array, partial: Partial = (0, 0)) -> sparse.csr_array:
        """The map from parameters to a derivative in x, at (m, 2) points x."""
        u = self.frame.to_frame(x)
        terms = [factor * self.product_rows(u, inner).sparse() for inner, factor in self.frame.chain(partial)]
        return sum(terms[1:], terms[0]) @ self.lift

    def total(self, x: Array, counts: Array) -> Array:
        """counts @ rows(x), in chunks whose memory does not grow with the number of points."""
        total = np.zeros(self.lift.shape[0])
        for start in range(0, len(x), _CHUNK):
            rows = self.product_rows(self.frame.to_frame(x[start : start + _CHUNK]))
            total += counts[start : start + _CHUNK] @ rows.sparse()
        return total @ self.lift

    def integral(self, lower: Array, upper: Array) -> Array:
        """The row that gives the integral over the part of a box that lies within the mesh."""
        if not self.frame.is_upright:
            raise InputError("this spline's mesh is sheared to follow the data; give a mesh to integrate it")
        low, high = self.frame.box(lower, upper)
        rows = (line.space.integral(low[axis], high[axis]) for axis, line in enumerate(self.lines))
        return np.kron(*rows) @ self.lift / self.frame.area

    def roughness_root(self, derivative: int) -> sparse.csr_array:
        """R such that |R @ parameters|^2 integrates the squares of all partials of this order, in u."""
        terms = [np.sqrt(count) * kron(*roots) for count, roots in self._roughness_terms(derivative)]
        return sparse.vstack(terms, format="csr") @ self.lift

    def roughness_matrix(self, derivative: int) -> Array:
        """R.T @ R for that root, dense."""
        terms = [(count * a.T @ a, b.T @ b) for count, (a, b) in self._roughness_terms(derivative)]
        return self.reduce(kron_sum(terms))

    def reduce(self, matrix: Array) -> Array:
        """A bilinear form on the product's coefficients, as one on the parameters."""
        return self.pulled(self.pulled(matrix.T).T)

    @cached_property
    def _lift_transposed(self) -> sparse.csr_array:
        return self.lift.T.tocsr()

    def _roughness_terms(self, derivative: int) -> list[tuple[int, list[Array]]]:
        def root(space: SplineSpace, times: int) -> Array:
            highest = 2 if times == derivative else 1
            if not self.is_first_version or times <= highest:
                return space.roughness_root(times, dense=True)
            middles = space.mesh.breakpoints[:-1] + space.mesh.widths / 2
            return difference_root(
                space.local(middles, highest).dense(), middles, times - highest, 0 * middles
            )

        first, second = (line.space for line in self.lines)
        return [
            (comb(derivative, j), [root(first, derivative - j), root(second, j)])
            for j in range(derivative + 1)
        ]

    def state(self) -> dict[str, Any]:
        """What `from_state` needs."""
        frame = {"centre": self.frame.centre, "matrix": self.frame.matrix}
        lines = [line.state() for line in self.lines]
        return {"lines": lines, "order": self.order, "frame": frame, "twist": self.twist}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> PlaneBasis:
        """The basis that `state` describes."""
        first, second = map(LineBasis.from_state, state["lines"])
        meshes, tails = (first.space.mesh, second.space.mesh), (first.tails, second.tails)
        return cls(meshes, state["order"], tails, Frame(**state["frame"]), state["twist"])


def gram_of(rows: LocalRows, other: LocalRows) -> Callable[[Array], Array]:
    """The map from weights to rows.T @ diag(weights) @ other, for two `product_rows` at the same points."""
    # Points in one cell share their columns, so each cell's products are one small block.
    order = np.argsort(rows.columns[:, 0], kind="stable")
    starts = np.flatnonzero(np.diff(rows.columns[order, 0], prepend=-1))
    first, second, columns = rows.values[order].T.copy(), other.values[order], rows.columns[order[starts]]
    places = (columns[:, :, None] * rows.size + columns[:, None, :]).ravel()

    def gram(weights: Array) -> Array:
        weighted = first * weights[order]
        blocks = [weighted[:, a:b] @ second[a:b] for a, b in pairwise([*starts.tolist(), len(order)])]
        return np.bincount(places, np.ravel(blocks), rows.size**2).reshape(rows.size, -1)

    return gram


def kron(first: Matrix, second: Matrix) -> sparse.csr_array:
    """The sparse Kronecker product of two matrices, dense or sparse."""
    return _side_by_side([(first, second)])


def _side_by_side(pairs: Sequence[tuple[Matrix, Matrix]]) -> sparse.csr_array:
    """The pairs' Kronecker products in a row. SciPy's own would spend most of a small fit on conversions."""
    rows, columns, values, width = [], [], [], 0
    for first, second in pairs:
        (i, j, a), (k, m, b) = _entries(first), _entries(second)
        rows.append(np.add.outer(i * second.shape[0], k).ravel())
        columns.append(np.add.outer(j * second.shape[1] + width, m).ravel())
        values.append(np.outer(a, b).ravel())
        width += first.shape[1] * second.shape[1]
    places = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array(
        (np.concatenate(values), places), (first.shape[0] * second.shape[0], width), float
    )


def _entries(matrix: Matrix) -> tuple[Array, Array, Array]:
    if isinstance(matrix, np.ndarray):
        rows, columns = matrix.nonzero()
        return rows, columns, matrix[rows, columns]
    return sparse.find(matrix)


def kron_sum(pairs: Sequence[tuple[Array, Array]]) -> Array:
    """The sum of the pairs' Kronecker products, dense, as one matrix product."""
    firsts, seconds = (np.array(side) for side in zip(*pairs, strict=True))
    total = np.tensordot(firsts, seconds, (0, 0)).transpose(0, 2, 1, 3)
    return total.reshape(firsts.shape[1] * seconds.shape[1], -1)


def _tied(size: int, left: int, right: int) -> tuple[Array, Array]:
    """Columns that move the first `left` coefficients as one, and the last `right`; then all the others."""
    leaders = np.clip(np.arange(size), left - 1, max(size - right, 0))
    distinct = np.unique(leaders)
    return (leaders[:, None] == distinct).astype(float), np.delete(np.eye(size), distinct, axis=1)


def _product_factors(line: LineBasis) -> tuple[Array, Array]:
    """The functions of one coordinate that multiply those of the other, and the ones that stand alone."""
    return _tied(line.size, *(_TIED_ROWS[tail.kind] if tail else 1 for tail in line.tails))


def _first_version_factors(line: LineBasis) -> tuple[Array, Array]:
    """Broken lines that start from zero multiply; smooth quadratics stand alone."""
    mesh = line.space.mesh
    hats = SplineSpace(mesh, 1).local(line.space.greville).dense()
    tied = _tied(mesh.cells + 1, *(min(_TIED_ROWS[tail.kind], 2) if tail else 1 for tail in line.tails))[0]
    return hats @ tied[:, 1:], SplineSpace(mesh, 2).bernstein(mesh.breakpoints).dense()
