"""Sliding a guide toward statistics that it misses by far, or mixing it with a far reference.

A spline's own changes are linear, and serve for a miss of about a deviation. The rest of a larger one is
made up by a shift, stretch and shear of the whole guide, which grows from nothing with the miss.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from episplines.constraints import kinds, records
from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.cubature import grid_points
from episplines.numerics.warps import Identity, Log, Warp
from episplines.observations.cloud import Cloud, moments, whitening
from episplines.pilots.plane.guide import Guide

_LEFT_TO_THE_SPLINE = 1.0
"""In deviations of one observation."""
_MOST_STATISTICS = 24
_RIDGE = 0.02
_ROUNDS = 10
_ENDLESS = 1e7
"""Deviations beyond which a bound's logarithm is a straight line, and has too few digits to be used."""


def miss(bound: records.StatisticBound, points: Array, shares: Array, widest: float = np.inf) -> Array:
    """How far the statistic lies outside its limits (below zero: inside), and its spread.

    The unit is the spread, or `widest` if that is less. Far misses count by their logarithm.
    """
    with np.errstate(all="ignore"):
        value, influence, *_ = bound.measure(points, shares)
        limits = np.array([bound.lower, bound.upper])
        spread = np.sqrt(shares @ (influence - shares @ influence) ** 2)
        gaps = np.arcsinh((limits - value) / (min(spread, widest) + 1e-9 * np.abs(value) + 1e-300))
        if bound.positive:
            gaps = np.log(np.maximum(limits, 0) / value)
        beyond = max(gaps[0], -gaps[1])
        if beyond > 0 and isinstance(bound.kind, kinds.Share | kinds.Rank):  # a small one has no spread
            beyond = 2 * np.ptp(np.arcsin(np.sqrt(np.clip([value, np.clip(value, *limits)], 0, 1))))
    return np.nan_to_num([beyond, spread], nan=0.0, posinf=700.0, neginf=-700.0)


@dataclass(frozen=True, eq=False)
class _Slide:
    """An affine map of standard scores, which are those of the log distance from any bound."""

    warps: Sequence[Warp]
    centre: Array
    units: Array

    def scores(self, x: Array) -> tuple[Array, Array]:
        (u, along), (v, across) = (warp.forward(at) for warp, at in zip(self.warps, x.T, strict=True))
        return (np.column_stack([u, v]) - self.centre) / self.units, along + across

    def points(self, scores: Array) -> Array:
        warped = (self.centre + self.units * scores).T
        with np.errstate(over="ignore"):
            x = np.column_stack([warp.inverse(at) for warp, at in zip(self.warps, warped, strict=True)])
        return np.clip(x, -1e150, 1e150)


def _affine(numbers: Array, correlation: float) -> tuple[Array, Array]:
    """The matrix and the offset for two shifts, two log stretches and a change in Fisher's z."""
    turned = np.tanh(np.clip(np.arctanh(correlation) + numbers[4], -12, 12))
    across = np.sqrt((1 - turned**2) / (1 - correlation**2))
    matrix = np.array([[1, 0], [turned - across * correlation, across]])
    return np.exp(np.clip(numbers[2:4, None], -100, 100)) * matrix, np.sinh(np.clip(numbers[:2], -100, 100))


def moved(guide: Guide, bounds: Sequence[records.StatisticBound], area: SupportRegion, size: float) -> Guide:
    """The guide of `size` observations, slid until it misses no bound by more than the spline can mend."""
    if not bounds:
        return guide
    bounds, (points, shares) = bounds[:: len(bounds) // _MOST_STATISTICS + 1], guide.nodes()
    first, spreads = np.transpose([miss(bound, points, shares) for bound in bounds])
    # A soft fact is met about as far as its weight compares with the sample's size.
    allowed = _LEFT_TO_THE_SPLINE + np.maximum(first, 0) / (1 + np.array([b.softness(size) for b in bounds]))
    if np.all(first <= allowed):
        return guide
    reach = _ENDLESS * np.sqrt(np.diag(guide.covariance))
    lower = np.where(guide.mean - area.lower < reach, area.lower, -np.inf)
    upper = np.where(area.upper - guide.mean < reach, area.upper, np.inf)
    warps = [
        Log(a, b, scale / _ENDLESS, 1e-9) if np.isfinite([a, b]).any() else Identity()
        for a, b, scale in zip(lower, upper, reach, strict=True)
    ]
    mean, covariance = moments(_Slide(warps, np.zeros(2), np.ones(2)).scores(points)[0], shares)
    slide = _Slide(warps, mean, np.sqrt(np.diag(covariance)))
    correlation = float(np.clip(covariance[0, 1] / slide.units.prod(), -1 + 1e-12, 1 - 1e-12))
    scores = slide.scores(points)[0]

    def residuals(numbers: Array) -> Array:
        matrix, offset = _affine(numbers, correlation)
        x = slide.points(scores @ matrix.T + offset)
        # A wider density must not pass for a nearer one.
        found = [miss(bound, x, shares, spread)[0] for bound, spread in zip(bounds, spreads, strict=True)]
        return np.append(np.maximum(found - allowed, 0), _RIDGE * numbers)

    def slopes(numbers: Array) -> Array:  # long steps, since a probability on nodes is a staircase
        return (
            np.transpose([residuals(numbers + h) - residuals(numbers - h) for h in 0.02 * np.eye(5)]) / 0.04
        )

    numbers = least_squares(residuals, np.zeros(5), slopes, ftol=1e-3, xtol=1e-3, max_nfev=25).x
    matrix, offset = _affine(numbers, correlation)

    def forward(x: Array) -> Array:
        return slide.points(slide.scores(x)[0] @ matrix.T + offset)

    def logpdf(x: Array) -> Array:
        after, log_stretch = slide.scores(x)
        before = slide.points((after - offset) @ np.linalg.inv(matrix).T)
        return guide.logpdf(before) + log_stretch - slide.scores(before)[1] - np.log(np.linalg.det(matrix))

    return guide.changed(
        logpdf, lambda: (forward(points), shares), Cloud(forward(guide.cloud.points), guide.cloud.counts)
    )


def drawn_near(guide: Guide, near: records.DivergenceBound, support: SupportRegion) -> Guide:
    """The guide, mixed with as much of a hard `Near`'s reference as brings it within twice the limit.

    A fit that the limit takes far from the guide is about such a mixture, and needs the mesh for one.
    """
    if not (reference := near.reference) or near.weight is not None:
        return guide
    places, masses = _traced(lambda x: reference(x) * support.allows(x), guide.mean, guide.covariance)
    if not 0 < masses.sum() < np.inf:
        return guide
    # Between them, the two sets of nodes cover every place where the divergence can lie.
    points, shares = map(np.concatenate, zip(guide.nodes(), (places, masses), strict=True))
    own = guide.logpdf(points)
    divergence = shares / (np.exp(own) + reference(points) + 1e-300) @ near.term(points, own)[0]
    if not 2 * near.upper < divergence < np.inf:
        return guide
    kept = 2 * near.upper / divergence  # a divergence is convex, so it falls at least as this share does

    def logpdf(x: Array) -> Array:
        heights = np.clip(reference(x), 1e-300, 1e300)
        return np.logaddexp(guide.logpdf(x) + np.log(kept), np.log((1 - kept) * heights))

    seen, body = guide.cloud, masses > 0.01 * masses.max()
    counts = np.append(kept * seen.counts, (1 - kept) * seen.size * masses[body] / masses[body].sum())
    shares = shares * np.repeat([kept, 1 - kept], [len(shares) - len(masses), len(masses)])
    return guide.changed(
        logpdf, lambda: (points, shares), Cloud(np.vstack([seen.points, places[body]]), counts)
    )


def _traced(pdf: Callable[[Array], Array], mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Nodes and their masses under `pdf`, on a graded grid that each round centres on what the last found."""
    steps = np.linspace(-5, 5, 40)
    u, widths = grid_points((np.sinh(steps),) * 2), grid_points((np.gradient(np.sinh(steps)),) * 2)
    for _ in range(_ROUNDS):
        frame = whitening(mean, covariance)
        points = frame.to_user(u)
        masses = pdf(points) * widths.prod(axis=1) / frame.area
        if not 0 < masses.sum() < np.inf:
            covariance = 1e3 * covariance
            continue
        shares = masses / (3 + np.sum(u**2, axis=1))  # as for a Student t, so that heavy tails have a scale
        mean, covariance = moments(points, shares)
        covariance += frame.inverse * (shares @ widths**2 / shares.sum()) @ frame.inverse.T
    return points[masses > 0], masses[masses > 0]
