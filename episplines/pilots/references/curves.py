"""Densities given by their quantiles, as a curve over the normal score z.

A warp takes the support to the whole line, and there the quantile is u(z), with
log u'(z) = log spread + a spline in z. A straight curve is a normal in the warp's coordinate: a normal, a
lognormal, an exponential or a uniform, as the warp may be. The spline bends it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from episplines.inputs import Array
from episplines.numerics.vectors import gaps_of
from episplines.numerics.warps import Identity, NormalScore, Warp
from episplines.pilots.line.guide import Guide

STEP = 1 / 8
SCORES = STEP * np.arange(-56, 57)
MIDDLE = len(SCORES) // 2
KNOTS = 3.5 * np.sinh(np.linspace(-2, 2, 15)) / np.sinh(2)
BENDS = len(KNOTS) - 1
"""The spline's values at the knots, but for the middle one, which the spread stands for."""
_SPLINE = np.delete(
    CubicSpline(KNOTS, np.eye(len(KNOTS)), bc_type="clamped")(np.clip(SCORES, *KNOTS[[0, -1]])), BENDS // 2, 1
)
_MESHED = np.abs(SCORES) <= 5.5
_CELLS = 40, 120


@dataclass(frozen=True)
class Tilted(NormalScore):
    """Sends the density exp(-x / scale), between two bounds, to the standard normal. Any sign will do."""

    @property
    def _frame(self) -> tuple[float, float, float, float]:
        """The denser end, the direction away from it, the rate, and the width times the rate."""
        start, way = (self.lower, 1.0) if self.scale > 0 else (self.upper, -1.0)
        return start, way, 1 / abs(self.scale), (self.upper - self.lower) / abs(self.scale)

    def forward(self, x: Array) -> tuple[Array, Array]:
        start, way, rate, whole = self._frame
        t = np.clip(way * (x - start) * rate, self.inset, whole * (1 - 1e-16))
        total = np.log(-np.expm1(-whole))
        before, after = np.log(-np.expm1(-t)) - total, np.log(-np.expm1(t - whole)) - t - total
        u = np.where(before < after, 1, -1) * special.ndtri_exp(np.minimum(before, after))
        return way * u, np.log(rate * np.sqrt(2 * np.pi)) - t - total + u * u / 2

    def inverse(self, u: Array) -> Array:
        start, way, rate, whole = self._frame
        share = special.ndtr(way * u) * -np.expm1(-whole)
        far = np.logaddexp(special.log_ndtr(-way * u), special.log_ndtr(way * u) - whole)
        return start - way * np.where(share < 0.5, np.log1p(-np.minimum(share, 0.5)), far) / rate


@cache
def _student_stretch(index: float) -> tuple[Array, Array]:
    """How much further from the median Student's t lies than a normal as tall, and the log of its slope."""
    t = -special.stdtrit(index, special.ndtr(-np.abs(SCORES)))
    log_slope = (index + 1) / 2 * np.log1p(t * t / index) - SCORES**2 / 2
    peak = special.poch(index / 2, 0.5) * np.sqrt(2 / index)
    return np.divide(t * peak, np.abs(SCORES), out=np.ones_like(t), where=SCORES != 0), log_slope


@dataclass(frozen=True)
class Curves:
    """Several curves at once: `u` and `log_slope`, the log of du/dz, each with a row for a curve."""

    warp: Warp
    u: Array
    log_slope: Array

    @classmethod
    def bent(cls, warp: Warp, location: Array, log_spread: Array, bends: Array) -> "Curves":
        """The curves with these medians, slopes at the median, and splines."""
        log_slope = log_spread[:, None] + bends @ _SPLINE.T
        u = np.zeros_like(log_slope)
        u[:, 1:] = (STEP * np.exp(log_slope[:, :-1]) * special.exprel(gaps_of(log_slope))).cumsum(axis=1)
        return cls(warp, location[:, None] + (u - u[:, MIDDLE, None]), log_slope)

    def with_power_tails(self, indices: tuple[float | None, float | None]) -> "Curves":
        """Each side that has an index is drawn out from the median, as Student's t draws out a normal."""
        u, log_slope = self.u.copy(), self.log_slope.copy()
        for index, side in zip(indices, (SCORES < 0, SCORES > 0), strict=True):
            if index:
                factor, log_rate = (part[side] for part in _student_stretch(index))
                median = self.x[:, [MIDDLE]]
                gap, slope = self.x[:, side] - median, np.exp(self.log_width[:, side])
                slope = slope * factor + gap * (np.exp(log_rate) - factor) / SCORES[side]
                u[:, side], log_warp = self.warp.forward(median + gap * factor)
                log_slope[:, side] = np.log(slope) + log_warp
        return replace(self, u=u, log_slope=log_slope)

    @cached_property
    def x(self) -> Array:
        """The quantiles."""
        return self.warp.inverse(self.u)

    @cached_property
    def log_width(self) -> Array:
        """log dx/dz. The log density is minus this, less z^2 / 2 and a constant."""
        return self.log_slope - self.warp.forward(self.x)[1]

    @property
    def spread(self) -> Array:
        """Half the range of u from z = -1 to 1, as a column."""
        one = round(1 / STEP)
        return (self.u[:, MIDDLE + one, None] - self.u[:, MIDDLE - one, None]) / 2

    def at(self, z: Array) -> Array:
        """u at the scores z, a row for each curve or one for all: Hermite's cubic."""
        t, cell = np.modf(((z - SCORES[0]) / STEP).clip(0, len(SCORES) - 1 - 1e-9))
        ends = cell.astype(int) + np.arange(0, self.u.size, len(SCORES))[:, None] + [[[0]], [[1]]]
        start, end = self.u.take(ends, mode="clip")
        rise = end - start
        first, last = STEP * np.exp(self.log_slope.take(ends, mode="clip")) - rise
        return start + t * (rise + (1 - t) * ((1 - t) * first - t * last))

    def scores(self, x: Array) -> Array:
        """z at the points x, a row for each curve; no further out than the curve goes."""
        u = self.warp.forward(x)[0]
        z = np.array([np.interp(u, row, SCORES) for row in self.u])
        slopes = np.array([np.interp(u, *rows) for rows in zip(self.u, self.log_slope, strict=True)])
        return np.clip(z + (u - self.at(z)) / np.exp(slopes), SCORES[0], SCORES[-1])

    def guide(self, description: str, heavy: tuple[bool, bool]) -> Guide:
        """The first curve's density. Past its ends the curve goes straight on, or as a power if `heavy`."""
        u, x, log_slope = self.u[0], self.x[0], self.log_slope[0]
        heights = -(SCORES**2) / 2 - log_slope - np.log(2 * np.pi) / 2
        distinct = np.append(True, np.diff(u) > 0)
        inner = CubicSpline(u[distinct], heights[distinct])

        def logpdf(at: Array) -> Array:
            v, log_warp = self.warp.forward(at)
            values = inner(np.clip(v, u[0], u[-1])) + log_warp
            for end, inward, is_heavy in zip((0, -1), (1, -2), heavy, strict=True):
                out = (v - u[end]) * SCORES[end] > 0
                if is_heavy:
                    logs = np.log(np.abs(np.append(x[[inward, end]], at[out]) - x[MIDDLE]))
                    edge = self._log_density[[inward, end]]
                    values[out] = edge[1] + np.diff(edge) * (logs[2:] - logs[1]) / (logs[1] - logs[0])
                else:
                    further = (v[out] - u[end]) / np.exp(log_slope[end])
                    values[out] -= further * (SCORES[end] + further / 2)
            return values

        light = "quadratic" if isinstance(self.warp, Identity) else "linear"
        left, right = ("power" if is_heavy else light for is_heavy in heavy)
        return Guide(logpdf, self._mesh(), description, (left, right))

    @property
    def _log_density(self) -> Array:
        return -(SCORES**2) / 2 - self.log_width[0] - np.log(2 * np.pi) / 2

    def _mesh(self) -> Array:
        """Cells that share out the probability, the fall in the log density, and the change of scale."""
        z = SCORES[_MESHED]
        fall, widening = (np.abs(np.diff(row[_MESHED])) for row in (self._log_density, self.log_width[0]))
        needs = 16 * np.diff(special.ndtr(z)) + fall / 2 + np.minimum(1.5 * widening, 8 * fall)
        needs = np.append(0, np.cumsum(np.minimum(needs, 4)))
        cells = int(np.clip(needs[-1], *_CELLS))
        points = self.warp.inverse(self.at(np.interp(np.linspace(0, needs[-1], cells + 1), needs, z))[0])
        for end, inward, bound in ((0, 1, self.warp.lower), (-1, -2, self.warp.upper)):
            if abs(points[end] - bound) < abs(points[inward] - points[end]) / 4:
                points[end] = bound
        return np.unique(np.clip(points, self.warp.lower, self.warp.upper))


def exponential_warp(lower: float, upper: float, scale: float) -> Warp:
    """The warp under which a straight curve is exp(-x / scale) between two bounds, or falls from one."""
    if np.isinf(upper - lower):
        return NormalScore(lower, upper, abs(scale))
    return Tilted(lower, upper, scale) if abs(scale) < 1e8 * (upper - lower) else NormalScore(lower, upper)
