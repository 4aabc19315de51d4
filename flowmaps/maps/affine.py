"""Shifts and linear maps."""

from dataclasses import dataclass

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.base import Map


@dataclass(frozen=True, eq=False)
class Affine(Map):
    """y = (x - centre) @ matrix. Subtracting first keeps the digits of data with a large offset."""

    centre: Array
    matrix: Array

    def forward(self, x: Array) -> tuple[Array, Array]:
        return (self.matrix.T @ (x - self.centre).T).T, np.full(len(x), np.linalg.slogdet(self.matrix)[1])

    def inverse(self, y: Array) -> Array:
        return (np.linalg.inv(self.matrix).T @ y.T).T + self.centre
