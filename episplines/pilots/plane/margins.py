"""Guides for stated marginals: only the dependence is estimated, in their normal scores."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from episplines.constraints import Mean, Variance, records
from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.cubature import NO_LINES, grid_points
from episplines.observations.cloud import Cloud
from episplines.pilots.plane.guide import Guide

_SCORES = np.linspace(-5.5, 5.5, 441)
_GRID = _SCORES[::4]
_SWEEPS = 30


def drift_moments(facts: Facts) -> list[records.StatisticBound]:
    """What each martingale says of the first two moments: the move has mean 0, and no slope on the start."""

    def measure(fact: records.Driftless, power: int, points: Array, shares: Array) -> records.Measurement:
        start = points[:, fact.earlier]
        values = (start - shares @ start) ** power * (points[:, fact.later] - start)
        return records.Measurement(float(shares @ values), values)

    return [
        records.StatisticBound(fact.source, None, partial(measure, fact, power), None, 0, 0, NO_LINES, False)
        for fact in facts.martingales
        for power in (0, 1)
    ]


class Scores:
    """Coordinates in which each column with a stated marginal is standard normal, and any other is itself."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._margins = facts, {margin.axis: margin for margin in facts.margins}
        self._quantiles = {axis: margin.ppf(ndtr(_SCORES)) for axis, margin in self._margins.items()}

    def of(self, x: Array) -> Array:
        """The scores of (m, 2) points. Past the last quantile they grow like a logarithm."""
        scores = x.copy()
        for axis, quantiles in self._quantiles.items():
            beyond = (x[:, axis] - np.clip(x[:, axis], *quantiles[[0, -1]])) / np.ptp(quantiles)
            scores[:, axis] = np.interp(x[:, axis], quantiles, _SCORES) + np.arcsinh(beyond)
        return scores

    def points(self, scores: Array) -> Array:
        """The points with these scores."""
        x = scores.copy()
        for axis, quantiles in self._quantiles.items():
            x[:, axis] = np.interp(scores[:, axis], _SCORES, quantiles)
        return x

    @property
    def hints(self) -> Array:
        """What is known of a normal in these coordinates: see `reference.as_numbers`."""
        hints = np.where([axis in self._margins for axis in (0, 1)] * 2 + [True], 0.0, np.nan)
        if self._facts.martingales and len(self._margins) == 1:
            ((axis, quantiles),) = self._quantiles.items()
            hints[1 - axis] = np.median(quantiles)
        return hints

    @cached_property
    def facts(self) -> Facts:
        """The statistics, and the bounds of any other column, in these coordinates."""
        facts, own = self._facts, np.isin([0, 1], list(self._margins))
        statistics = (*facts.statistics, *drift_moments(facts))
        if not self._margins:
            return replace(facts, statistics=statistics)

        def seen(bound: records.StatisticBound) -> records.StatisticBound:
            kinks = bound.kinks[~bound.kinks[:, :2][:, own].any(axis=1)]
            return replace(
                bound, measure=lambda t, shares: bound.measure(self.points(t), shares), kinks=kinks
            )

        lower, upper = np.where(own, -np.inf, facts.lower), np.where(own, np.inf, facts.upper)
        standard = [
            fact(value, axis=axis) for axis in self._margins for fact, value in ((Mean, 0), (Variance, 1))
        ]
        statistics = (*Facts.declared(standard, 2).statistics, *map(seen, statistics))
        return Facts(facts.constraints, 2, lower, upper, statistics=statistics)

    def standardised(self, cloud: Cloud) -> Cloud:
        """The cloud's scores, with the mean and the deviation that the marginals give them."""
        scores = replace(cloud, points=self.of(cloud.points))
        own, (mean, covariance) = np.isin([0, 1], list(self._margins)), scores.moments
        standard = (scores.points - mean) / np.sqrt(np.diag(covariance))
        return replace(cloud, points=np.where(own, standard, scores.points))

    def joined(self, guide: Guide) -> Guide:
        """The density in x that has the marginals and the odds ratios of a `guide` to the scores."""
        if not self._margins:
            return guide
        factors = self._factors(guide)

        def logpdf(x: Array) -> Array:
            scores = self.of(x)
            total = guide.logpdf(scores)
            for axis, margin in self._margins.items():
                total += factors[axis](np.clip(scores[:, axis], *_GRID[[0, -1]]))
                total += np.clip(margin.distribution.logpdf(x[:, axis]), -1e3, 1e3)
            return total

        def nodes() -> tuple[Array, Array]:
            scores, masses = guide.nodes()
            return self.points(scores), masses

        own = np.isin([0, 1], list(self._margins))
        scores = np.where(own, np.clip(guide.cloud.points, -3.5, 3.5), guide.cloud.points)
        return guide.changed(logpdf, nodes, Cloud(self.points(scores), guide.cloud.counts))

    def _factors(self, guide: Guide) -> dict[int, CubicSpline]:
        """By iterative proportional fitting, the log factor on each stated density."""
        spans = guide.mean[:, None] + np.sqrt(np.diag(guide.covariance))[:, None] * np.sinh(_GRID / 1.5)
        spans = np.clip(spans, self.facts.lower[:, None], self.facts.upper[:, None])
        first, second = (_GRID if axis in self._margins else spans[axis] for axis in (0, 1))
        log_table = guide.logpdf(grid_points((first, second))).reshape(len(first), -1)
        table, normal = np.exp(np.maximum(log_table - log_table.max(), -300)), np.exp(-(_GRID**2) / 2)
        weights, found = [np.gradient(first), np.gradient(second)], {}
        for _ in range(_SWEEPS):
            for axis in self._margins:
                found[axis] = 1 / ((table.T if axis else table) @ weights[1 - axis])
                weights[axis] = normal * found[axis]
        return {axis: CubicSpline(_GRID, np.log(factor)) for axis, factor in found.items()}
