"""Maps that pull long tails in to normal ones."""

from dataclasses import dataclass

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.base import Map, squared_norms, with_column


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
class Asinh(Map):
    """Johnson's map on one axis, asinh((x - centre) / scale): skewed, with a lognormal's tails."""

    axis: Array
    centre: Array
    scale: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        offset = x[:, int(self.axis)] - self.centre
        return with_column(x, self.axis, np.arcsinh(offset / self.scale)), -np.log(
            np.hypot(offset, self.scale)
        )

    def inverse(self, y: Array) -> Array:
        return with_column(y, self.axis, self.centre + self.scale * np.sinh(y[:, int(self.axis)]))
