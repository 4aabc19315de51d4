"""Maps that stretch a bounded coordinate over the whole line, so that no mass can leave its support."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from episplines.inputs import Array
from flowmaps.maps.base import Map, normal_logpdf, with_column

# A bound itself would go to infinity, so it stands for the point this fraction of the scale inside.
_INSIDE = 1e-6


@dataclass(frozen=True, eq=False)
class _HalfLine(Map):
    """Acts on t = (x[axis] - bound) / scale > 0. A negative scale makes the bound an upper one."""

    axis: Array
    bound: Array
    scale: Array

    @abstractmethod
    def _stretch(self, t: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _shrink(self, u: Array) -> Array: ...

    def forward(self, x: Array) -> tuple[Array, Array]:
        t = (x[:, int(self.axis)] - self.bound) / self.scale
        u, log_slope = self._stretch(np.where(t == 0, _INSIDE, t))
        return with_column(x, self.axis, np.sign(self.scale) * u), log_slope - np.log(np.abs(self.scale))

    def inverse(self, y: Array) -> Array:
        t = self._shrink(np.sign(self.scale) * y[:, int(self.axis)])
        return with_column(y, self.axis, self.bound + self.scale * t)


class Log(_HalfLine):
    """Sends a lognormal to a normal."""

    def _stretch(self, t: Array) -> tuple[Array, Array]:
        u = np.log(t)
        return u, -u

    def _shrink(self, u: Array) -> Array:
        return np.exp(u)


class Softplus(_HalfLine):
    """A logarithm near the bound and a straight line away from it, so the far tail is left alone."""

    def _stretch(self, t: Array) -> tuple[Array, Array]:
        bend = np.log(-np.expm1(-t))
        return t + bend, -bend

    def _shrink(self, u: Array) -> Array:
        return np.logaddexp(0, u)


class ExponentialScore(_HalfLine):
    """Sends an exponential to the standard normal: suits a density that is positive at its bound."""

    def _stretch(self, t: Array) -> tuple[Array, Array]:
        u = -special.ndtri_exp(-t)
        # The slope is Mills' ratio at u; erfcx keeps its digits far out, where exp(u^2/2 - t) has none.
        mills = np.log(np.sqrt(np.pi / 2) * special.erfcx(np.maximum(u, 0) / np.sqrt(2)))
        return u, np.where(u > 0, mills, -t - normal_logpdf(u[:, None]))

    def _shrink(self, u: Array) -> Array:
        return -special.log_ndtr(-u)


@dataclass(frozen=True, eq=False)
class _Interval(Map):
    """Acts on the fraction t <= 1/2 of the way from the nearer bound, so both ends keep their digits."""

    axis: Array
    lower: Array
    upper: Array

    @abstractmethod
    def _stretch(self, t: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _shrink(self, u: Array) -> Array: ...

    def forward(self, x: Array) -> tuple[Array, Array]:
        width = self.upper - self.lower
        above, below = x[:, int(self.axis)] - self.lower, self.upper - x[:, int(self.axis)]
        t = np.minimum(above, below) / width
        u, log_slope = self._stretch(np.where(t == 0, _INSIDE, t))
        return with_column(x, self.axis, np.where(above < below, u, -u)), log_slope - np.log(width)

    def inverse(self, y: Array) -> Array:
        u = y[:, int(self.axis)]
        inset = (self.upper - self.lower) * self._shrink(-np.abs(u))
        return with_column(y, self.axis, np.where(u < 0, self.lower + inset, self.upper - inset))


class Logit(_Interval):
    """Suits a density that falls to zero at both bounds, or piles up against them."""

    def _stretch(self, t: Array) -> tuple[Array, Array]:
        return special.logit(t), -np.log(t) - np.log1p(-t)

    def _shrink(self, u: Array) -> Array:
        return special.expit(u)


class Probit(_Interval):
    """Sends a uniform to the standard normal."""

    def _stretch(self, t: Array) -> tuple[Array, Array]:
        u = special.ndtri(t)
        return u, -normal_logpdf(u[:, None])

    def _shrink(self, u: Array) -> Array:
        return special.ndtr(u)
