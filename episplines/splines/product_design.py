"""A 2-D basis at the points of a quadrature, in the product form that makes its sums cheap."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from episplines.inputs import Array
from episplines.numerics.cubature import Rule
from episplines.numerics.frame import Partial
from episplines.splines.grid import Design
from episplines.splines.plane import PlaneBasis, gram_of
from episplines.splines.space import LocalRows


class ProductDesign(Design):
    """A partial derivative in x at a rule's points, which are in the basis's frame."""

    def __init__(self, basis: PlaneBasis, rule: Rule, partial: Partial = (0, 0)) -> None:
        self.basis, self.rule, self.chain = basis, rule, basis.frame.chain(partial)
        self.terms = [
            (factor * basis.lines[0].rows(rule.axes[0], i), basis.lines[1].rows(rule.axes[1], j))
            for (i, j), factor in self.chain
        ]
        self.count = len(rule.on_grid)
        self._local = self._rows(rule.points[self.count :]) if self.count < len(rule.points) else None
        self.loose = self._local and self._local.sparse()
        self._loose_columns: Any = None if self.loose is None else self.loose.T

    def _rows(self, u: Array) -> LocalRows:
        terms = [(factor, self.basis.product_rows(u, partial)) for partial, factor in self.chain]
        return terms[0][1]._replace(values=np.sum([factor * rows.values for factor, rows in terms], axis=0))

    @cached_property
    def matrix(self) -> Any:  # type: ignore[override]
        """The same as one sparse matrix."""
        return self._rows(self.rule.points).sparse() @ self.basis.lift

    def _on_grid(self, weights: Array) -> Array:
        shape = (*weights.shape[:-1], *map(len, self.rule.axes))
        if self.count == shape[-2] * shape[-1]:
            return weights[..., : self.count].reshape(shape)
        spread = np.zeros((*shape[:-2], shape[-2] * shape[-1]))
        spread[..., self.rule.on_grid] = weights[..., : self.count]
        return spread.reshape(shape)

    def apply(self, coefficients: Array) -> Array:
        table = self.basis.coefficients(coefficients)
        values = np.ravel(sum(first @ table @ second.T for first, second in self.terms))
        values = values if self.count == len(values) else values[self.rule.on_grid]
        return values if self.loose is None else np.concatenate([values, self.loose @ table.ravel()])

    def pull(self, weights: Array) -> Array:
        spread = self._on_grid(weights)
        total = np.reshape(
            sum(first.T @ spread @ second for first, second in self.terms), (*weights.shape[:-1], -1)
        )
        if self.loose is not None:
            total = total + (self._loose_columns @ weights[..., self.count :].T).T
        return self.basis.pulled(total)

    @cached_property
    def _overlaps(self) -> tuple[list[tuple[Array, Array]], Array]:
        """The pairs of functions that overlap on each axis, and where their products go in a Gram matrix."""
        reach = max(self.basis.lines[0].space.order, 1)
        pairs = [
            np.nonzero(abs(np.subtract.outer(*[np.arange(size)] * 2)) <= reach) for size in self.basis.shape
        ]
        rows, columns = (np.add.outer(pairs[0][k] * self.basis.shape[1], pairs[1][k]) for k in (0, 1))
        return [(i, j) for i, j in pairs], rows * np.prod(self.basis.shape) + columns

    def _products(self, other: ProductDesign) -> list[tuple[Array, Array]]:
        (i, k), (j, m) = self._overlaps[0]
        return [((a[:, i] * c[:, k]).T, b[:, j] * d[:, m]) for a, b in self.terms for c, d in other.terms]

    @cached_property
    def _squares(self) -> list[tuple[Array, Array]]:
        return self._products(self)

    @cached_property
    def _loose_gram(self) -> Callable[[Array], Array]:
        assert self._local
        return gram_of(self._local, self._local)

    def gram(self, weights: Array, other: Any = None) -> Array:
        spread, size = self._on_grid(weights), self.basis.shape[0] * self.basis.shape[1]
        total, products = np.zeros((size, size)), self._products(other) if other else self._squares
        total.ravel()[self._overlaps[1]] = sum(first @ spread @ second for first, second in products)
        if self._local:
            gram = gram_of(self._local, other._local) if other else self._loose_gram
            total += gram(weights[self.count :])
        return self.basis.reduce(total)
