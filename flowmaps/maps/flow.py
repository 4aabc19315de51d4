"""A composition of maps, and points that are carried through one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.base import AxisMap, Map, normal_logpdf

_CHUNK, _CHUNK_ENTRIES = 8192, 1 << 17  # at a time: few enough that each map's temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Flow:
    """Maps applied in order, from the data's space to the standard normal.

    Points are stored column by column, since NumPy is slow along a short axis.
    """

    maps: tuple[Map, ...] = ()

    def then(self, maps: Iterable[Map]) -> "Flow":
        return Flow((*self.maps, *maps))

    @property
    def cost(self) -> int:
        """The work of pulling a point back, in units of about one spline layer."""
        return 1 + sum(step.cost for step in self.maps)

    @property
    def rough(self) -> "Flow":
        return Flow(tuple(step.rough for step in self.maps))

    def split(self) -> tuple["Flow", "Flow"]:
        """The head, which is the first maps as long as each acts on one coordinate alone; and the body."""
        head = tuple(takewhile(lambda step: isinstance(step, AxisMap), self.maps))
        return Flow(head), Flow(self.maps[len(head) :])

    def head_of(self, axis: int) -> "Flow":
        """The head's maps of one coordinate, as a flow on the line."""
        head = (step for step in self.split()[0].maps if isinstance(step, AxisMap))
        return Flow(tuple(replace(step, axis=np.zeros(())) for step in head if step.axis == axis))

    def forward(self, x: Array) -> tuple[Array, Array]:
        y, log_jacobian = np.array(x, dtype=float, order="F"), np.zeros(len(x))
        for chunk in _chunks(y.shape):
            part = y[chunk]
            for step in self.maps:
                part, change = step.forward(part)
                log_jacobian[chunk] += change
            y[chunk] = part
        return y, log_jacobian

    def inverse(self, y: Array) -> Array:
        x = np.array(y, dtype=float, order="F")
        for chunk in _chunks(x.shape):
            part = x[chunk]
            for step in reversed(self.maps):
                part = step.inverse(part)
            x[chunk] = part
        return x

    def on_line(self, x: Array) -> Array:
        """The images of an array of numbers, under a flow on the line."""
        return self.forward(np.reshape(x, (-1, 1)))[0].reshape(np.shape(x))

    def logpdf(self, x: Array) -> Array:
        y, log_jacobian = self.forward(x)
        return normal_logpdf(y) + log_jacobian


@dataclass(frozen=True, eq=False)
class Cloud:
    """Weighted points on their way through a flow: where they are now, and the log Jacobian so far."""

    y: Array
    weights: Array
    log_jacobian: Array

    @classmethod
    def at(cls, x: Array, weights: Array) -> "Cloud":
        return cls(x, weights, np.zeros(len(x)))

    def carried(self, maps: Iterable[Map]) -> Self:
        y, change = Flow(tuple(maps)).forward(self.y)
        return replace(self, y=y, log_jacobian=self.log_jacobian + change)

    def carried_back(self, maps: Iterable[Map]) -> Self:
        """The cloud as it was before these, its latest maps."""
        flow = Flow(tuple(maps))
        y = flow.inverse(self.y)
        return replace(self, y=y, log_jacobian=self.log_jacobian - flow.forward(y)[1])

    def rows(self, rows: Array | slice) -> "Cloud":
        return Cloud(self.y[rows], self.weights[rows], self.log_jacobian[rows])

    def logpdf(self) -> Array:
        """The flow's log density at the places where the points began."""
        return normal_logpdf(self.y) + self.log_jacobian

    def log_likelihood(self) -> float:
        return float(self.weights @ self.logpdf())


def _chunks(shape: tuple[int, ...]) -> Iterator[slice]:
    size = min(_CHUNK, _CHUNK_ENTRIES // shape[1])
    return (slice(start, start + size) for start in range(0, shape[0], size))
