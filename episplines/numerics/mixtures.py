"""Mixtures of normals or Student t's for standardised points in any dimension, several at once as a batch.

Each component has a normal-inverse-Wishart prior that pulls its covariance toward the rest, so it predicts
as a Student t that is wider the fewer points it holds. Points enter as their `monomials`, which makes each
step of EM one matrix product.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import ClassVar, Self

import numpy as np

from episplines.inputs import Array

NORMAL = 1e6
"""The degrees of freedom that stand for a normal."""
_MEAN_PRIOR, _SHARE_PRIOR = 0.02, 1.5
_CHUNK = 40_000
"""How many shares are worked out at a time, so that they stay in the processor's cache."""


@cache
def _pairs(dimension: int) -> tuple[Array, Array, Array]:
    """The two factors of each monomial in (1, z), and for each pair of factors the monomial's row."""
    first, second = np.triu_indices(dimension + 1)
    rows = np.empty((dimension + 1, dimension + 1), int)
    rows[first, second] = rows[second, first] = np.arange(len(first))
    return first, second, rows


def monomials(z: Array) -> Array:
    """For (m, d) points, rows of 1, the coordinates, and their products in pairs."""
    first, second, _ = _pairs(z.shape[1])
    factors = np.vstack([np.ones(len(z)), z.T])
    return factors[first] * factors[second]


def _sums(weighted: Array, shares: Array, pulls: Array) -> Array:
    """The sum of the points' `shares` in each component, and those of their monomials times their `pulls`."""
    sums = pulls.astype(float, copy=False) @ weighted
    return np.concatenate([sums[..., :1] if pulls is shares else shares @ weighted[..., :1], sums], axis=-1)


def log_sum(terms: Array, axis: int = 0) -> Array:
    """log(sum(exp(terms))) along an axis, at a fifth of the cost of SciPy's general one."""
    top = terms.max(axis=axis, keepdims=True)
    return top.squeeze(axis) + np.log(np.exp(np.maximum(terms - top, -60)).sum(axis=axis))


@dataclass(frozen=True)
class Mixtures(ABC):
    """A batch of posteriors. Arrays are (mixture, component, ...), and `scatters` are (d, d) matrices.

    A row of `kinds` holds how many observations the shared covariance is worth, the components' degrees of
    freedom, and how much a component of few points is widened: by Bayes's rule, 1. Components that
    are not `real` only fill out a batch of mixtures of unlike sizes.
    """

    kinds: Array
    real: Array
    counts: Array
    means: Array
    scatters: Array
    precision: ClassVar[type] = np.float64
    """That of the arrays which have an entry for each point and each component."""

    @classmethod
    def fitted(cls, kinds: Array, real: Array, sums: Array) -> Self:
        """The posterior, given each component's count and then its sums of the monomials: see `_sums`."""
        dimension = int(np.sqrt(2 * sums.shape[-1] - 2)) - 1
        totals, sums, identity = sums[..., 0], sums[..., 1 + _pairs(dimension)[2]], np.eye(dimension)
        means = sums[..., 0, 1:] / (sums[..., 0, :1] + _MEAN_PRIOR)
        scatters = sums[..., 1:, 1:] - means[..., None] * sums[..., :1, 1:]
        scatters *= 1 + 1e-13 * identity  # rounding must not leave one singular
        # Pooling in the geometric mean's scale keeps one wide component from swelling the narrow ones.
        own = scatters + identity * (0.5 / real.sum(axis=1))[:, None, None, None]
        own /= np.maximum(totals - 0.5, 0.5)[..., None, None]
        logs, votes = np.linalg.slogdet(own)[1] / dimension, totals / totals.sum(axis=1, keepdims=True)
        factors = votes * np.exp((votes * logs).sum(axis=1, keepdims=True) - logs)
        pooled = np.einsum("mk,mkij->mij", factors * kinds[:, :1], own)
        return cls(kinds, real, totals, means, scatters + pooled[:, None])

    @classmethod
    def settled(
        cls,
        kinds: Array,
        features: Array,
        counts: Array,
        shares: Array,
        sweeps: int,
        real: Array | bool = True,
    ) -> Self:
        """The batch after some `sweeps` of EM from the points' `shares`, (mixture, component, point)."""
        weighted, real = (features * counts).swapaxes(-1, -2), np.broadcast_to(real, shares.shape[:2])
        batch, size = (
            cls.fitted(kinds, real, _sums(weighted, shares, shares)),
            _CHUNK // shares[..., 0].size + 64,
        )
        chunks = [
            (features[..., k : k + size], weighted[..., k : k + size, :]) for k in range(0, len(counts), size)
        ]
        for _ in range(sweeps):
            batch = cls.fitted(
                kinds, real, reduce(np.add, (_sums(own, *batch.assign(some)) for some, own in chunks))
            )
        return batch

    def __getitem__(self, rows: Array | list[int]) -> Self:
        return type(self)(
            self.kinds[rows], self.real[rows], self.counts[rows], self.means[rows], self.scatters[rows]
        )

    @cached_property
    def log_determinants(self) -> Array:
        """Those of the scatters."""
        return np.linalg.slogdet(self.scatters)[1]

    @cached_property
    def _forms(self) -> Array:
        first, second, _ = _pairs(self.means.shape[-1])
        inverse = np.linalg.inv(self.scatters)
        form = np.empty((*self.counts.shape, first[-1] + 1, first[-1] + 1))
        form[..., 1:, 1:], form[..., 0, 1:] = inverse, -np.einsum("mkij,mkj->mki", inverse, self.means)
        form[..., 0, 0] = -np.einsum("mki,mki->mk", form[..., 0, 1:], self.means)
        return form[..., first, second] * (1 + (first < second))

    def distances(self, features: Array) -> Array:
        """Each point's squared distance from each mean, in the metric of the scatter."""
        distances: Array = (self._forms @ features).astype(self.precision, copy=False)
        return np.abs(distances, out=distances)

    def student(self, less: Array | float = 0.0) -> tuple[Array, Array, Array]:
        """Each predictive's share, degrees of freedom and factor on the scatter, with `less` fewer points."""
        precision = np.result_type(less)
        worth, freedom, widening = self.kinds.T[..., None, None].astype(precision)
        counts = np.abs(self.counts[..., None].astype(precision) - less)
        known, shares = counts + (worth - 1), (counts + _SHARE_PRIOR) * self.real[..., None]
        shares /= shares.sum(axis=1, keepdims=True)
        return shares, 1 / (1 / known + 1 / freedom), (1 + widening / (counts + 0.2)) / known

    @abstractmethod
    def log_terms(self, distances: Array, less: Array | float = 0.0) -> Array:
        """The log of each component's part of the predictive density."""

    def logpdf(self, features: Array) -> Array:
        """The log of the predictive density: (mixture, point)."""
        return log_sum(self.log_terms(self.distances(features)), 1)

    def assign(self, features: Array) -> tuple[Array, Array]:
        """The points' shares in the components, and their pulls, which fade far out in a Student t."""
        return self._assign(self.distances(features))

    def _assign(self, distances: Array) -> tuple[Array, Array]:
        terms = self.log_terms(distances)
        terms -= terms.max(axis=1, keepdims=True)
        shares = np.exp(terms, out=terms)
        shares /= shares.sum(axis=1, keepdims=True)
        if self.kinds[:, 1].min() == NORMAL:
            return shares, shares
        freedom, known = self.kinds[:, 1:2, None], (self.counts + self.kinds[:, :1] - 1)[..., None]
        return shares, shares * (freedom + self.means.shape[-1]) / (freedom + distances * known)

    def held_out(self, features: Array, own: Array) -> Array:
        """Each point's log density once the count `own` is taken out of the components: (mixture, point)."""
        distances = self.distances(features)
        (shares, pulls), own = self._assign(distances), own.astype(distances.dtype)
        counts, taken = (self.counts[..., None] + _MEAN_PRIOR).astype(own.dtype), own * shares
        recoil = counts / np.maximum(counts - taken, _MEAN_PRIOR)
        distances *= recoil
        kept = np.maximum(1 - own * pulls * distances, 1e-3)
        return log_sum(self.log_terms(recoil * distances / kept, taken) - np.log(kept) / 2, 1)
