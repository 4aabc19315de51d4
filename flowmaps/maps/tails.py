"""Maps that pull long tails in to normal ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.base import AxisMap, Map, squared_norms

_TAME_REACH = 1.0
# With these, a fit to a few values of a real column has a mean as accurate as the sample's.
_MARGIN, _GROWTH = -1.0, 0.5


@dataclass(frozen=True, eq=False)
class StudentTails(Map):
    """Moves points radially, to |y|^2 = index * log(1 + |x|^2 / spread).

    Moments exist below the order `index`. In two dimensions this normalises a Student t exactly; in any
    other it does so closely, and unlike the exact map it has a closed form both ways.
    """

    index: Array
    spread: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        t = np.maximum(squared_norms(x) / self.spread, 1e-300)
        log_term = np.log1p(t)
        squared_factor = self.index / self.spread * log_term / t
        log_jacobian = (x.shape[1] / 2 - 1) * np.log(squared_factor) + np.log(self.index / self.spread)
        return x * np.sqrt(squared_factor)[:, None], log_jacobian - log_term

    def inverse(self, y: Array) -> Array:
        s = np.maximum(squared_norms(y) / self.index, 1e-300)
        return y * np.sqrt(self.spread / self.index * np.expm1(s) / s)[:, None]


@dataclass(frozen=True, eq=False)
class Asinh(AxisMap):
    """Johnson's map on one axis, asinh((x - centre) / scale): skewed, with a lognormal's tails."""

    centre: Array
    scale: Array

    def stretch(self, x: Array) -> tuple[Array, Array]:
        offset = x - self.centre
        return np.arcsinh(offset / self.scale), -np.log(np.hypot(offset, self.scale))

    def shrink(self, u: Array) -> Array:
        return self.centre + self.scale * np.sinh(u)


@dataclass(frozen=True, eq=False)
class Taper(AxisMap):
    """After a logarithm, turns a lognormal's tail on one `side` (-1 or 1) of `edge` into an exponential's.

    With t = exp(side (u - edge) / 2), it is edge + 2 side log sinh t, which is u itself while t is small.
    """

    edge: Array
    side: Array

    @classmethod
    def beyond(cls, axis: int, u: Array, weights: Array, side: int) -> list[Self]:
        """One where the logs `u` end, if they are so spread that a lognormal's moments would lie past them.

        The larger the sample, the better it vouches for its tail, and the further out the taper starts.
        """
        reach = np.max(side * u)
        if reach - side * np.average(u, weights=weights) < _TAME_REACH:
            return []
        return [cls.of(axis, side * (reach + _MARGIN + _GROWTH * np.log(weights.sum() / 10)), side)]

    def stretch(self, x: Array) -> tuple[Array, Array]:
        t = np.exp(np.clip(self.side * (x - self.edge) / 2, -40, 300))
        return x + 2 * self.side * (t + np.log(-np.expm1(-2 * t) / (2 * t))), np.log(t / np.tanh(t))

    def shrink(self, u: Array) -> Array:
        half = self.side * (u - self.edge) / 2
        near = np.clip(half, -40, 40)
        log_t = np.log(np.arcsinh(np.exp(near)) + np.maximum(half - 40, 0))
        return u + 2 * self.side * (log_t - np.maximum(half, -40))
