"""A radial map that pulls power-law tails in to normal ones."""

from dataclasses import dataclass

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.base import Map, squared_norms


@dataclass(frozen=True, eq=False)
class StudentTails(Map):
    """Moves the coordinates `axes` radially, to |y|^2 = index * log(1 + |x|^2 / spread).

    Moments exist below the order `index`. On two axes this normalises a Student t exactly; on any other
    number it does so closely, and unlike the exact map it has a closed form both ways.
    """

    axes: Array
    index: Array
    spread: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        axes = self.axes.astype(int)
        t = np.maximum(squared_norms(x[:, axes]) / self.spread, 1e-300)
        log_term = np.log1p(t)
        squared_factor = self.index / self.spread * log_term / t
        y = x.copy()
        y[:, axes] *= np.sqrt(squared_factor)[:, None]
        return y, (len(axes) / 2 - 1) * np.log(squared_factor) + np.log(self.index / self.spread) - log_term

    def inverse(self, y: Array) -> Array:
        axes = self.axes.astype(int)
        s = np.maximum(squared_norms(y[:, axes]) / self.index, 1e-300)
        x = y.copy()
        x[:, axes] *= np.sqrt(self.spread / self.index * np.expm1(s) / s)[:, None]
        return x
