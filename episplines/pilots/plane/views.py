"""Coordinates in which the pilot's models see the data: x itself, or each column warped toward normality."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.frame import Frame
from episplines.numerics.mixtures import log_sum
from episplines.numerics.warps import Arcsinh, Identity, Log, Power, Warp
from episplines.pilots.fading import ramp
from episplines.pilots.plane.candidate import pruned
from episplines.pilots.plane.prior import Shapes
from episplines.pilots.plane.strays import Bulk

_TABLE = np.sinh(np.linspace(-9, 9, 901))
_NEAR_A_BOUND = np.geomspace(1e-6, 1, 120)


@dataclass(frozen=True, eq=False)
class Blend:
    """An increasing map of the `ends`' interval: a sum of `warps` of the score (x - centre) / unit."""

    centre: float
    unit: float
    ends: Array
    warps: tuple[tuple[float, Warp], ...] = ()
    straight: float = 1.0

    def forward(self, x: Array) -> tuple[Array, Array | float]:
        """t and log dt/dx."""
        score = (np.clip(x, *self.ends) - self.centre) / self.unit
        t = self.straight * score
        slope: Array | float = self.straight
        for factor, warp in self.warps:
            value, log_slope = warp.forward(np.clip(score, -1e100, 1e100))
            t, slope = t + factor * value, slope + factor * np.exp(log_slope)
        return t, np.log(slope / self.unit)

    def inverse(self, t: Array) -> Array:
        """x for each t, to a few digits."""
        return np.interp(t, *self._table) if self.warps else self.centre + self.unit * t / self.straight

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        near = self.ends[:, None] + self.unit * np.outer([1, -1], _NEAR_A_BOUND)
        x = np.unique(np.clip(np.append(self.centre + self.unit * _TABLE, near), *self.ends))
        x = x[np.isfinite(x)]
        return self.forward(x)[0], x


@dataclass(frozen=True, eq=False)
class View:
    """The support `area` seen through a blend for each axis, and then a `frame` whose lead is the first.

    `optimism` is what choosing the blends added to the log-likelihood by chance.
    """

    name: str
    area: SupportRegion
    blends: tuple[Blend, ...]
    frame: Frame
    optimism: float = 0.0

    def warp(self, x: Array) -> tuple[Array, Array | float]:
        """(m, 2) points in this view, and the log of the factor by which it stretches areas there."""
        (first, along), (second, across) = (b.forward(at) for b, at in zip(self.blends, x.T, strict=True))
        return self.frame.to_frame(np.column_stack([first, second])), along + across + np.log(self.frame.area)


def plain_view(area: SupportRegion, frame: Frame) -> View:
    """x itself, in the standard scores of `frame`."""
    blends = tuple(Blend(0.0, 1.0, np.array(ends)) for ends in zip(area.lower, area.upper, strict=True))
    return View("x", area, blends, frame)


def warped_view(bulk: Bulk, area: SupportRegion, shapes: Shapes) -> View:
    """Each column through the posterior mean of the warps that might make it normal."""
    (first, lucky), (second, luckier) = (_blend(bulk, area, axis, shapes) for axis in (0, 1))
    t = np.column_stack([first.forward(bulk.points[:, 0])[0], second.forward(bulk.points[:, 1])[0]])
    return View("warped coordinates", area, (first, second), bulk.frame_for(t), lucky + luckier)


def _blend(bulk: Bulk, area: SupportRegion, axis: int, shapes: Shapes) -> tuple[Blend, float]:
    centre, unit = bulk.frame.centre[axis], float(np.linalg.norm(bulk.frame.inverse[axis]))
    ends = np.array([area.lower[axis], area.upper[axis]])
    scores, reach = ((points[:, axis] - centre) / unit for points in (bulk.points, bulk.outline))
    odds, warps = zip(*_warps(reach.min(), reach.max(), (ends - centre) / unit, shapes), strict=True)
    values, log_slopes = np.transpose([warp.forward(scores) for warp in warps], (1, 0, 2))
    shares = bulk.counts / bulk.size
    squares = (values - (values @ shares)[:, None]) ** 2
    deviations = np.sqrt(squares @ shares)[:, None]
    fits = log_slopes - np.log(deviations) - squares / deviations**2 / 2
    posterior = np.log(odds) + fits @ bulk.counts
    posterior = (posterior - log_sum(posterior))[:, None]
    # Dividing the posterior by one observation's likelihood leaves that observation out.
    gains = log_sum(posterior + bulk.own * fits) + log_sum(posterior - bulk.own * fits)
    factors = pruned(np.exp(posterior[:, 0])) / deviations[:, 0]
    terms = tuple((factor, warp) for factor, warp in zip(factors[1:], warps[1:], strict=True) if factor)
    straight = factors[0] + shapes.straightness / deviations[0, 0]
    return Blend(centre, unit, ends, terms, straight), float(gains @ (bulk.counts / bulk.own))


def _warps(least: float, most: float, bounds: Array, shapes: Shapes) -> Iterator[tuple[float, Warp]]:
    """Warps of scores from `least` to `most`, each with its prior odds. A far bound has none."""
    yield 1.0, Identity()
    for scale in (0.3, 1.0):
        yield shapes.heavy_odds, Arcsinh(scale=scale)
    for end in (least, most):
        for share in (0.03, 0.15, 0.6):
            yield shapes.skew_odds, Arcsinh(scale=share * abs(end), centre=(1 + share) * end)
    # A pole a little outside its bound keeps the density finite there, and observations on it legal.
    gaps = np.abs(np.array([least, most]) - bounds)
    offsets = np.minimum(gaps + 0.002 * np.abs([least, most]), 0.2)
    poles, near = bounds + np.array([-1, 1]) * offsets, 1 - ramp(np.abs(bounds), 5, 10)
    for odds, lower, upper in (
        (near[0], poles[0], np.inf),
        (near[1], -np.inf, poles[1]),
        (near.prod(), *poles),
    ):
        if odds:
            yield odds * shapes.bound_odds, Log(lower, upper)
            yield odds * shapes.bound_odds, Power(lower, upper)
