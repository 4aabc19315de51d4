"""Measurement error: each measurement is the true value plus an independent error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri

from episplines.errors import InputError
from episplines.inputs import Array, aligned, as_finite, in_chunks
from episplines.observations.chances import Distribution, log_chances

_MOST_ROWS = 1000
_POOLS_PER_WIDTH = 16
"""Pooling adds (1/16)^2 / 12 of the error's own variance: 0.03%."""
_CLASSES_PER_NAT = 5
"""Errors within a tenth of a common scale are pooled, at their mean variance."""


class ErrorLaw(NamedTuple):
    """The distribution of an error of scale 1."""

    pdf: Callable[[Array], Array]
    cdf: Callable[[Array], Array]
    sf: Callable[[Array], Array]
    centre: float
    width: float
    """Half the distance between the 16% and 84% points: for a normal, the deviation."""

    def between(self, lower: Array, upper: Array) -> Array:
        """P(lower < error <= upper), from the nearer tail."""
        chances, right = np.empty(lower.shape), lower > self.centre
        chances[right] = self.sf(lower[right]) - self.sf(upper[right])
        chances[~right] = self.cdf(upper[~right]) - self.cdf(lower[~right])
        return chances

    def steps(self, ends: Array) -> Array:
        """`between` for each pair of neighbours in rows of falling `ends`, at half the cost."""
        levels, right = np.empty(ends.shape), ends > self.centre
        levels[right], levels[~right] = -self.sf(ends[right]), self.cdf(ends[~right])
        return levels[:, :-1] - levels[:, 1:] + (right[:, :-1] & ~right[:, 1:])


def _normal_pdf(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _normal_sf(z: Array) -> Array:
    return ndtr(-z)


NORMAL = ErrorLaw(_normal_pdf, ndtr, _normal_sf, 0.0, 1.0)


def read_noise(noise: Any, size: int, index: Any) -> tuple[ErrorLaw, Array]:
    """The errors' distribution, and its scale in each of `size` rows: zero where there is no error."""
    if hasattr(noise, "cdf"):
        if hasattr(noise, "pmf") and not hasattr(noise, "icdf"):
            raise InputError("noise must be a continuous distribution; for rounding, pass resolution=")
        sf, ppf = (noise.ccdf, noise.icdf) if hasattr(noise, "icdf") else (noise.sf, noise.ppf)
        if np.ndim(ppf(0.5)) or not np.isfinite(ppf(0.5)):
            raise InputError("noise must be one distribution, with valid parameters")
        low, centre, high = ppf(ndtr(np.array([-1.0, 0.0, 1.0])))
        return ErrorLaw(noise.pdf, noise.cdf, sf, float(centre), float(high - low) / 2), np.ones(size)
    scales = as_finite(aligned(noise, index, "noise"), "noise")
    if scales.shape not in ((), (size,), (size, 1)):
        raise InputError(f"noise has shape {scales.shape}, but there are {size} observations")
    if scales.min() < 0:
        raise InputError(f"noise is a standard deviation and cannot be negative; found {scales.min():g}")
    return NORMAL, np.broadcast_to(scales.ravel(), size)


@dataclass(frozen=True, eq=False)
class Noise:
    """Measurements that lie in (lower, upper], or equal both, and are a true value plus scale * error.

    A truncation window is a row with a negative count. The true values lie within `support`.
    """

    lower: Array
    upper: Array
    scales: Array
    counts: Array
    law: ErrorLaw
    support: tuple[float, float] = (-np.inf, np.inf)

    @property
    def size(self) -> float:
        """The number of measurements."""
        return float(self.counts[self.counts > 0].sum())

    def __getitem__(self, rows: Any) -> Noise:
        columns = (self.lower, self.upper, self.scales, self.counts)
        lower, upper, scales, counts = (column[rows] for column in columns)
        return Noise(lower, upper, scales, counts, self.law, self.support)

    def merged(self) -> Noise:
        """The rows in order, with the counts of equal ones added up."""
        table = np.array([self.counts > 0, self.scales, self.upper, self.lower])
        order = np.lexsort(table)
        starts = np.flatnonzero(np.append(True, np.any(table[:, order[1:]] != table[:, order[:-1]], axis=0)))
        return replace(self[order[starts]], counts=np.add.reduceat(self.counts[order], starts))

    @cached_property
    def pooled(self) -> Noise:
        """Many rows as fewer, by rounding each to a small fraction of its own error."""
        if len(self.counts) <= _MOST_ROWS:
            return self
        least, weights = self.scales.min(), np.abs(self.counts)
        classes = np.rint(np.log(self.scales / least) * _CLASSES_PER_NAT).astype(int)
        variances = np.bincount(classes, weights * (self.scales / least) ** 2)[classes]
        scales = least * np.sqrt(variances / np.bincount(classes, weights)[classes])
        steps = scales * self.law.width / _POOLS_PER_WIDTH
        lower, upper = (np.rint(end / steps) * steps for end in (self.lower, self.upper))
        # A span that rounds to a point becomes a density, which changes the likelihood by a constant.
        return replace(self, lower=lower, upper=upper, scales=scales).merged()

    def located(self) -> tuple[Array, Array, Array]:
        """Spans and counts that show roughly where the true values lie, within the support."""
        seen = self[self.counts > 0]
        shift, reach = seen.scales * self.law.centre, seen.scales * self.law.width / 2
        low, high = self.support
        lower = np.maximum(np.minimum(seen.lower - shift, high) - reach, low)
        upper = np.minimum(np.maximum(seen.upper - shift, low) + reach, high)
        return lower, upper, seen.counts

    def kernel(self, x: Array, edges: Array | None = None) -> Array:
        """The density or probability of each row, given each true value x; or its mean over x's cell."""
        exact, scales = self.lower == self.upper, self.scales[:, None]
        matrix = np.empty((len(exact), len(x)))
        if edges is None:
            matrix[exact] = self.law.pdf((self.lower[exact, None] - x) / scales[exact]) / scales[exact]
        else:
            errors = (self.lower[exact, None] - edges) / scales[exact]
            widths = np.maximum(np.diff(edges), np.finfo(float).tiny)
            matrix[exact] = self.law.steps(errors) / widths
        lower, upper, scales = self.lower[~exact, None], self.upper[~exact, None], scales[~exact]
        with np.errstate(
            invalid="ignore"
        ):  # an atom at infinity, which lies in every span that is open above
            chances = self.law.between((lower - x) / scales, (upper - x) / scales)
        chances = np.where(np.isinf(x), np.isinf(upper), chances)
        if edges is not None:  # the midpoint rule, but for cells wider than the error: there, the overlap
            shift, starts = scales * self.law.centre, edges[:-1]
            overlap = np.clip(upper - shift - starts, 0, widths) - np.clip(lower - shift - starts, 0, widths)
            blend = expit(4 * np.log(widths / (2 * scales * self.law.width)))
            chances += blend * (overlap / widths - chances)
        matrix[~exact] = chances
        return matrix

    def log_chances(self, density: Distribution) -> Array:
        """The log density or log probability of each row, if the true values follow `density`."""
        ends = np.append(self.lower, self.upper)
        ends = ends[np.isfinite(ends)] - self.scales.mean() * self.law.centre
        reach = 8 * self.scales.max() * self.law.width
        places, masses = np.reshape(list(density.atoms.items()), (-1, 2)).T
        quantiles = density.ppf(ndtr(np.linspace(ndtri(1e-12), -ndtri(1e-12), 500)))
        around = np.linspace(ends.min() - reach, ends.max() + reach, 700) if len(ends) else ends
        edges = np.union1d(quantiles[np.isfinite(quantiles)], around)
        edges = edges[np.diff(edges, prepend=-np.inf) > 1e-6 * self.scales.min() * self.law.width]
        cells = np.exp(log_chances(density, edges[:-1], edges[1:]))
        held = (edges[:-1, None] < places) & (places <= edges[1:, None])
        cells, middles = np.maximum(cells - held @ masses, 0), (edges[:-1] + edges[1:]) / 2

        def chances(rows: Array) -> Array:
            return self[rows].kernel(middles, edges) @ cells + self[rows].kernel(places) @ masses

        with np.errstate(divide="ignore"):
            return np.log(in_chunks(chances, np.arange(len(self.counts)), 256))
