"""Matrices that are dense while they are small, where a sparse one's overhead would outweigh the work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from episplines.inputs import Array

Matrix: TypeAlias = Array | sparse.csr_array

DENSE_SIZE = 420
"""The number of unknowns past which sparse algebra is the quicker."""


def dense(matrix: Matrix | SparseForm) -> Array:
    """`matrix` as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def by_size(matrix: Matrix) -> Matrix:
    """`matrix` in the format that suits its number of columns."""
    return dense(matrix) if matrix.shape[1] <= DENSE_SIZE else sparse.csr_array(matrix)


def diagonal(values: Array) -> Matrix:
    """The diagonal matrix of `values`."""
    return np.diag(values) if len(values) <= DENSE_SIZE else sparse.diags_array(values, format="csr")


def stack(blocks: Sequence[Matrix], axis: int = 0) -> Matrix:
    """`np.concatenate`, with a sparse result if any block is sparse."""
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks, axis)
    return (sparse.hstack if axis else sparse.vstack)(list(map(sparse.csr_array, blocks)), format="csr")


def scaled(matrix: Matrix, factors: Array) -> Matrix:
    """`matrix * factors` in the same format, for a row of factors or a column."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors
    rows = sparse.csr_array(matrix)
    each = factors[rows.indices] if factors.ndim == 1 else np.repeat(factors, np.diff(rows.indptr))
    return sparse.csr_array((rows.data * each, rows.indices.copy(), rows.indptr.copy()), rows.shape)


def row_sizes(matrix: Matrix) -> Array:
    """The largest magnitude in each row."""
    if isinstance(matrix, np.ndarray):
        return np.abs(matrix).max(axis=1, initial=0)
    rows = sparse.csr_array(matrix)
    return np.maximum.reduceat(np.append(np.abs(rows.data), 0), rows.indptr[:-1]) * (np.diff(rows.indptr) > 0)


def kernel(rows: Matrix, tolerance: float) -> Matrix:
    """An orthonormal basis, as columns, of the null space of `rows`. Sparse rows are split into blocks."""
    if isinstance(rows, np.ndarray):
        return null_space(rows, tolerance)
    pattern = rows != 0
    labels = connected_components(pattern.T @ pattern)[1]
    order = np.argsort(labels, kind="stable")
    columns = sparse.csc_array(rows)[:, order]
    ends = np.cumsum(np.bincount(labels))
    blocks = []
    for start, end in zip([0, *ends], ends, strict=False):
        entries = slice(columns.indptr[start], columns.indptr[end])
        used, row = np.unique(columns.indices[entries], return_inverse=True)
        block = np.zeros((len(used) + 1, end - start))
        block[row, np.repeat(np.arange(end - start), np.diff(columns.indptr[start : end + 1]))] = (
            columns.data[entries]
        )
        blocks.append(null_space(block, tolerance))
    return sparse.csr_array(sparse.block_diag(blocks, format="csr"))[np.argsort(order)]


@dataclass(frozen=True, eq=False)
class SparseForm:
    """The square matrix base + root.T @ diag(weights) @ root, with the product left unformed.

    A dense row of `root` would fill the matrix. And the product of a roughness penalty on a fine mesh is
    1e16 times the likelihood's curvature, which their sum would round away. NumPy reads it as an array.
    """

    base: sparse.csr_array
    root: sparse.csr_array
    weights: Array

    __array_priority__ = 100.0

    @classmethod
    def of(cls, matrix: Matrix | SparseForm) -> SparseForm:
        """Any square matrix in this form."""
        if isinstance(matrix, SparseForm):
            return matrix
        return cls(sparse.csr_array(matrix), sparse.csr_array((0, matrix.shape[1])), np.empty(0))

    @classmethod
    def joined(cls, forms: Sequence[Matrix | SparseForm]) -> SparseForm:
        """The form that has these along its diagonal."""
        parts = list(map(cls.of, forms))
        return cls(
            sparse.csr_array(sparse.block_diag([part.base for part in parts])),
            sparse.csr_array(sparse.block_diag([part.root for part in parts])),
            np.concatenate([part.weights for part in parts]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def T(self) -> SparseForm:
        return SparseForm(sparse.csr_array(self.base.T), self.root, self.weights)

    def along(self, directions: sparse.csr_array) -> SparseForm:
        """directions.T @ self @ directions."""
        base = sparse.csr_array(directions.T @ self.base @ directions)
        return SparseForm(base, self.root @ directions, self.weights)

    @property
    def dense_rows(self) -> int:
        """How many rows of either matrix are too full for sparse algebra."""
        counts = np.append(np.diff(self.base.indptr), np.diff(self.root.indptr))
        return int(np.count_nonzero(counts > 3 * np.sqrt(self.base.shape[0])))

    def toarray(self) -> Array:
        root = self.root.toarray() if self.root.nnz > 0.05 * np.prod(self.root.shape) else self.root
        return self.base.toarray() + dense(root.T @ scaled(root, self.weights[:, None]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.toarray()

    def __matmul__(self, vectors: Array) -> Array:
        return self.base @ vectors + self.root.T @ (self.weights * (self.root @ vectors).T).T

    def __add__(self, other: Square | sparse.csr_array | float) -> Square:
        if isinstance(other, SparseForm) or sparse.issparse(other):
            form = SparseForm.of(other)
            weights = np.concatenate([self.weights, form.weights])
            return SparseForm(self.base + form.base, stack([self.root, form.root]), weights)
        return self if np.isscalar(other) and not other else self.toarray() + other

    def __mul__(self, factor: Array | float) -> Square:
        if np.ndim(factor):
            return self.toarray() * factor
        return SparseForm(self.base * factor, self.root, self.weights * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Square | float) -> Square:
        return self + -1.0 * other

    def __rsub__(self, other: Square | float) -> Square:
        return -1.0 * self + other


Square: TypeAlias = Array | SparseForm


def outer(root: Matrix, weights: Array | float = 1.0) -> Square:
    """root.T @ diag(weights) @ root."""
    count, size = root.shape
    if size <= DENSE_SIZE:
        return dense(root).T * weights @ dense(root)
    return SparseForm(sparse.csr_array((size, size)), sparse.csr_array(root), np.ones(count) * weights)
