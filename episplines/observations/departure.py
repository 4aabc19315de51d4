"""Whether a fitted cdf lies far outside the simultaneous band that the data allow.

At each of some cuts x, the fit is tilted: the odds of X <= x are multiplied by a factor, and the shape on
either side is kept. The log-likelihood that the best factor gains is n KL(F_n(x), F(x)) for exact values,
which gives Berk and Jones's band around the empirical cdf. With censoring and truncation it gives the
like band around the Kaplan-Meier or Turnbull estimate, without the cost of finding that estimate.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, logit, rel_entr

from episplines.inputs import Array
from episplines.numerics.vectors import among, distinct, mid_levels
from episplines.observations.sample import Sample, Spans

_CUTS = 32
_EVEN = np.linspace(-1, 1, _CUTS)
_BAND = 5.0
"""Nats: the gain at the edge of the 95% band over all the cuts."""
_FAR = 4 * _BAND
"""Twice as far out, since the gain is a squared distance."""
_SLIGHT = 0.1
"""A tilt of the log odds that is never far, however many the data: 0.025 of probability at the median."""
_SLIGHT_SHARE = 0.002
"""Likewise for a difference of probability, since a million values see every flaw at an edge."""
_TILTS = _SLIGHT * np.outer([-1, 1], 1.4 ** np.arange(17))
_STRAY = 1e-3
"""The fit counts as expecting this many observations beyond any cut, so that one outlier is not far."""
_MOST_SPANS = 500


class Departure(NamedTuple):
    """The fit has P(X <= `at`) = `fitted`, where the data say about `observed`, by `gain` nats."""

    at: float
    fitted: float
    observed: float
    gain: float

    def __str__(self) -> str:
        side, fitted, observed = "<=", self.fitted, self.observed
        if min(fitted, observed) > 0.9:
            side, fitted, observed = ">", 1 - fitted, 1 - observed
        return f"the fit has P(X {side} {self.at:.6g}) = {fitted:.3g}, where the data say {observed:.3g}"


class Cumulated(Protocol):
    """What the band asks of a distribution."""

    def cdf(self, x: Array, /) -> Array: ...
    def sf(self, x: Array, /) -> Array: ...


class NodeMasses(NamedTuple):
    """A rough distribution, from the `masses` at the sorted nodes `x` of a quadrature."""

    x: Array
    masses: Array

    def cdf(self, at: Array) -> Array:
        return np.interp(at, self.x, mid_levels(self.masses), 0, 1)

    def sf(self, at: Array) -> Array:
        return np.interp(at, self.x, mid_levels(self.masses[::-1])[::-1], 1, 0)


def is_plainly_near(sample: Sample, rough: Cumulated) -> bool:
    """Whether the sample lies in the 95% band around a rough fit, which rules out a departure."""
    if not sample.is_exact:
        return not find_departure(sample, rough, _BAND)
    ranks, least = _ranks(len(sample.points)), min(_STRAY / sample.size, _STRAY)
    seen = mid_levels(sample.counts)[ranks] / sample.size
    fitted = rough.cdf(sample.points[ranks]).clip(least, 1 - least)
    return bool(sample.size * (rel_entr(seen, fitted) + rel_entr(1 - seen, 1 - fitted)).max() < _BAND)


def find_departure(sample: Sample, density: Cumulated, far: float = _FAR) -> Departure | None:
    """The worst place at which `density` is far from the data, if any. Noisy measurements are left out."""
    size = sample.size - (sample.noise.size if sample.noise else 0)
    points = np.concatenate([sample.points, sample.atom_places])
    counts = np.concatenate([sample.counts, sample.atom_counts])
    order = points.argsort(kind="stable")
    points, totals = points[order], np.concatenate([[0], counts[order].cumsum()])
    if not size > 1e-9 * sample.size or not len(cuts := _cuts(sample, points, counts[order])):
        return None
    least = min(_STRAY / size, _STRAY)
    spans, windows = _thinned(sample.intervals), _thinned(sample.windows)
    whole = Spans(np.array([-np.inf]), np.array([np.inf]), np.array([size - windows.counts.sum()]))
    lower, upper, weights = map(np.concatenate, zip(spans, windows, whole, strict=True))
    weights[len(spans.counts) :] *= -1
    shares = _shares_below(density, lower, upper, cuts, least)
    # A tie that is no atom is rounding: it counts on whichever side of a cut suits the fit.
    up_to = points.searchsorted(cuts, "right")
    below = totals[[up_to, np.where(among(cuts, sample.atom_places), up_to, points.searchsorted(cuts))]]

    def gains(tilts: Array, kept: Array | slice) -> Array:
        """(sides, tilts, cuts): the log-likelihood, less that at the slightest tilt on the same side."""
        spread = np.log1p(np.expm1(tilts)[..., None, None] * shares[kept]) @ weights
        values = tilts[..., None] * below[:, None, kept] + spread
        return values - values[:, :1]

    suspect = gains(_TILTS[:, :2], slice(None))[:, 1].max(axis=0) > 0
    if not suspect.any():
        return None
    found = gains(_TILTS, suspect)
    fitted = shares[suspect, -1]
    found *= np.abs(expit(logit(fitted) + _TILTS[..., None]) - fitted) > _SLIGHT_SHARE
    if max(len(sample.intervals.counts), len(sample.windows.counts)) > _MOST_SPANS:
        found *= min(1, _MOST_SPANS**1.5 / size)  # the error of the thinning is no evidence
    side, tilt, cut = np.unravel_index(found.argmax(), found.shape)
    if not found.max() > far:
        return None
    cut = np.flatnonzero(suspect)[cut]
    finer = _TILTS[:, tilt, None] * np.geomspace(1 / 1.4, 1.4, 65)
    at, best = cuts[cut], finer[side, gains(finer, slice(cut, cut + 1))[side].argmax()]
    observed = expit(logit(shares[cut, -1]) + best)
    if sample.is_exact:
        observed = below[0, cut] / size
    return Departure(float(at), float(density.cdf(at)), float(observed), float(found.max()))


def _cuts(sample: Sample, points: Array, counts: Array) -> Array:
    """Some of the values and the spans' ends, closer together toward the extremes."""
    lower, upper, totals = sample.intervals
    values, weights = np.concatenate([points, lower, upper]), np.concatenate([counts, totals, totals])
    values = values[np.isfinite(values) & (weights > 0)]
    values = distinct(values) if len(totals) else values
    return distinct(values[_ranks(len(values))])


def _ranks(count: int) -> Array:
    return np.arange(count) if count <= _CUTS else (count * expit(np.log(count) * _EVEN)).astype(int)


def _thinned(spans: Spans) -> Spans:
    """A systematic sample of many spans, with the same total count."""
    if len(spans.counts) <= _MOST_SPANS:
        return spans
    order = np.lexsort([spans.lower, np.isinf(spans.upper)])
    totals = np.cumsum(spans.counts[order])
    rows = order[np.searchsorted(totals, (np.arange(_MOST_SPANS) + 0.5) / _MOST_SPANS * totals[-1])]
    return Spans(spans.lower[rows], spans.upper[rows], np.full(_MOST_SPANS, totals[-1] / _MOST_SPANS))


def _shares_below(density: Cumulated, lower: Array, upper: Array, cuts: Array, least: float) -> Array:
    """(cuts, spans): the share of each span's probability that lies at or below each cut."""
    x, parts = np.concatenate([lower, upper, cuts]), [len(lower), 2 * len(lower)]
    start, end, at = np.split(density.cdf(x), parts)
    at = at[:, None]
    if (right := start > 0.999).any():  # there, only the survival function has digits
        mirrored = np.split(-density.sf(x), parts)
        start, end = np.where(right, mirrored[0], start), np.where(right, mirrored[1], end)
        at = np.where(right, mirrored[2][:, None], at)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(end > start, np.clip((at - start) / (end - start), least, 1 - least), 0.5)
    return np.where(cuts[:, None] >= upper, 1.0, np.where(cuts[:, None] <= lower, 0.0, shares))
