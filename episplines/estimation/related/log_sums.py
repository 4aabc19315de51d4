"""Logs of positive sums over a grid, such as log survival, with derivatives that no far tail underflows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from episplines.inputs import Array


@dataclass(frozen=True)
class LogSums:
    """values[j] = log sum_i K[j, i] exp(terms[i]), for some K >= 0 that is never formed.

    With W[j, i] the share of term i in sum j, which is also the derivative of that value in that term,
    `average(columns)` is W @ columns and `spread(weights)` is weights @ W.
    """

    values: Array
    average: Callable[[Array], Array] = np.asarray
    spread: Callable[[Array], Array] = np.asarray

    def times(self, factors: Array) -> LogSums:
        """Each sum times a factor."""
        return replace(self, values=self.values + np.log(factors))

    def __getitem__(self, index: Array | slice) -> LogSums:
        size = len(self.values)
        return LogSums(
            self.values[index],
            lambda columns: self.average(columns)[index],
            lambda weights: self.spread(np.bincount(np.arange(size)[index], weights, size)),
        )

    def then(self, other: LogSums) -> LogSums:
        """These sums, and after them the `other`'s, over the same terms."""
        size = len(self.values)
        return LogSums(
            np.concatenate([self.values, other.values]),
            lambda columns: np.concatenate([self.average(columns), other.average(columns)]),
            lambda weights: self.spread(weights[:size]) + other.spread(weights[size:]),
        )

    def total(self) -> LogSums:
        """The one sum of them all."""
        total = np.logaddexp.reduce(self.values, keepdims=True)
        shares = np.exp(self.values - total)
        return LogSums(
            total, lambda columns: shares[None] @ self.average(columns), lambda one: self.spread(one * shares)
        )

    def up_to(self) -> LogSums:
        """The running totals. Each one's average mixes its own term with the last: a bidiagonal system."""
        totals = np.logaddexp.accumulate(self.values)
        own = np.exp(self.values - np.maximum(totals, -1e300))
        band = np.array([np.ones(len(own)), np.append(own[1:] - 1, 0)])
        return LogSums(
            totals,
            lambda columns: lapack.dtbtrs(band, own[:, None] * self.average(columns), "L", diag="U")[0],
            lambda weights: self.spread(own * lapack.dtbtrs(band, weights[:, None], "L", "T", "U")[0][:, 0]),
        )

    def onward(self) -> LogSums:
        """The running totals from the far end."""
        return self[::-1].up_to()[::-1]
