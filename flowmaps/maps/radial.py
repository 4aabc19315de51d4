"""The elementary maps of Laurence, Pignol and Tabak: expansions about a centre."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from episplines.inputs import Array
from flowmaps.maps.base import Map, solve_increasing, squared_norms


@dataclass(frozen=True, eq=False)
class Radial(Map):
    """y + strength * f(r) * (y - centre), with r = |y - centre| / bandwidth.

    `strength` is the paper's gamma / alpha. The map is invertible while it exceeds -1 / f(0), and for
    the compact profile while it is also below 3.
    """

    centre: Array
    bandwidth: Array
    strength: Array

    reach: ClassVar[float]  # the largest value of r f(r)

    @staticmethod
    @abstractmethod
    def profile(r: Array) -> tuple[Array, Array]:
        """f(r), and the slope of r f(r)."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        offset, r = self._polar(x)
        f, slope = self.profile(r)
        log_jacobian = np.log1p(self.strength * slope) + (x.shape[1] - 1) * np.log1p(self.strength * f)
        return x + (self.strength * f)[:, None] * offset, log_jacobian

    def inverse(self, y: Array) -> Array:
        offset, target = self._polar(y)

        def expanded(r: Array, _: Array) -> tuple[Array, Array, None]:
            f, slope = self.profile(r)
            return r * (1 + self.strength * f), 1 + self.strength * slope, None

        start = target / (1 + self.strength * self.profile(target)[0])
        most = np.abs(self.strength) * self.reach
        r = solve_increasing(expanded, target, start, np.maximum(target - most, 1e-100), target + most)
        return y + (r / target - 1)[:, None] * offset

    def derivatives(self, y: Array) -> tuple[Array, Array]:
        """The first and second derivatives in `strength`, at zero, of the log density at each point."""
        offset, r = self._polar(y)
        f, slope = self.profile(r)
        sideways = y.shape[1] - 1
        first = slope + f * (sideways - np.einsum("ij,ij->i", offset, y))
        return first, -(slope * slope) - f * f * (sideways + (r * self.bandwidth) ** 2)

    def _polar(self, y: Array) -> tuple[Array, Array]:
        offset = y - self.centre
        return offset, np.maximum(np.sqrt(squared_norms(offset)) / self.bandwidth, 1e-100)


class Arctan(Radial):
    """f(r) = arctan(r) / r, equation (1.34)."""

    reach = np.pi / 2

    @staticmethod
    def profile(r: Array) -> tuple[Array, Array]:
        return np.arctan(r) / r, 1 / (1 + r * r)


class Erf(Radial):
    """f(r) = erf(r) / r, equation (1.36)."""

    reach = 1.0

    @staticmethod
    def profile(r: Array) -> tuple[Array, Array]:
        return special.erf(r) / r, 2 / np.sqrt(np.pi) * np.exp(-np.minimum(r * r, 100))


class Compact(Radial):
    """f(r) = (1 - r)^2 within the unit ball and zero outside, equation (1.37)."""

    reach = 4 / 27

    @staticmethod
    def profile(r: Array) -> tuple[Array, Array]:
        inside = np.maximum(1 - r, 0)
        return inside * inside, inside * (3 * inside - 2)
