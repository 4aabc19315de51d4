"""Statistics measured on integration points whose probabilities change as maps are added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episplines.constraints.records import StatisticBound
from episplines.errors import InputError
from episplines.inputs import Array
from flowmaps.maps.base import normal_logpdf
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.region import Region

_BLOCK_POINTS, _BLOCK_ENTRIES = 1 << 12, 1 << 16


@dataclass(frozen=True, eq=False)
class Integrands:
    """The statistics wanted of a flow's density, once the region has mirrored it and cut its holes."""

    statistics: Sequence[StatisticBound]
    region: Region

    def pull_back(self, flow: Flow, y: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.region.observed((flow.rough if y.shape[1] > 2 else flow).inverse(y))

    def nodes(self, flow: Flow, y: Array, masses: Array) -> "Nodes":
        """The points that the flow sends to `y`, given the share of the normal that each stands for."""
        return self.nodes_at(self.pull_back(flow, y), y, masses)

    def nodes_at(self, x: Array, y: Array, masses: Array) -> "Nodes":
        return Nodes(Gauge(self, x), Cloud(y, masses, -normal_logpdf(y)))


@dataclass(frozen=True, eq=False)
class Reading:
    """Each statistic's value, and its influence (q, m), under probabilities that leave out the holes."""

    values: Array
    influence: Array
    probabilities: Array
    share_kept: float
    dimension: int

    @property
    def with_share(self) -> Array:
        """The values, and then the share of the mass outside the holes."""
        return np.append(self.values, self.share_kept)

    @cached_property
    def means(self) -> Array:
        return self.influence @ self.probabilities

    def centred(self, part: slice = slice(None)) -> Array:
        return self.influence[:, part] - self.means[:, None]

    def blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some points, their centred influences and their probabilities: a whole table is slow to copy."""
        size = max(_BLOCK_POINTS, _BLOCK_ENTRIES // (len(self.values) + 1))
        for part in (slice(start, start + size) for start in range(0, len(self.probabilities), size)):
            yield part, self.centred(part), self.probabilities[part]

    @cached_property
    def deviations(self) -> Array:
        return np.sqrt(sum(np.einsum("im,im,m->i", own, own, shares) for _, own, shares in self.blocks()))

    @cached_property
    def mean_deviations(self) -> Array:
        return np.sum([np.abs(own, out=own) @ shares for _, own, shares in self.blocks()], axis=0)

    @property
    def scales(self) -> Array:
        """What tolerances are relative to: the mean absolute deviations, or above 2-D the standard ones."""
        return self.mean_deviations if self.dimension <= 2 else self.deviations

    def response(self, scores: Array) -> Array:
        """How the values move when the log density at the points changes by `scores`, (m,) or (m, k)."""
        weighted = (scores.T * self.probabilities).T
        return self.influence @ weighted - np.multiply.outer(self.means, weighted.sum(axis=0))


class Gauge:
    """Reads the statistics on fixed points `x`. Plain expectations evaluate their functions only once."""

    def __init__(self, integrands: Integrands, x: Array) -> None:
        self.x, self.kept = x, ~integrands.region.in_hole(x)
        self._statistics = integrands.statistics
        self._images = integrands.region.images(x).reshape(-1, x.shape[1])
        self._table = np.zeros((len(self._statistics), len(x)))
        self._nonlinear = [row for row, stated in enumerate(self._statistics) if stated.function is None]
        for row, statistic in enumerate(self._statistics):
            if statistic.function is not None:
                self._table[row] = np.where(self.kept, self._averaged(statistic.function(self._images)), 0)

    def _averaged(self, values: Array) -> Array:
        return values.reshape(-1, len(self.x)).mean(axis=0) if len(values) > len(self.x) else values

    def read(self, masses: Array) -> Reading:
        kept = masses * self.kept
        probabilities = kept / kept.sum()
        values = self._table @ probabilities
        influence = self._table.copy() if self._nonlinear else self._table
        copies = len(self._images) // len(self.x)
        for row in self._nonlinear:
            found = self._statistics[row].measure(self._images, np.tile(probabilities / copies, copies))
            values[row], influence[row] = found.value, self._averaged(found.influence)
        return Reading(values, influence, probabilities, float(kept.sum() / masses.sum()), self.x.shape[1])

    def check_defined(self) -> None:
        """Raise InputError if a function is NaN at one of the points."""
        for row, column in np.argwhere(np.isnan(self._table))[:1]:
            raise InputError(
                f"the function of {self._statistics[row].source!r} is NaN at {self.x[column].tolist()}; "
                "add a Support that keeps the density where it is defined"
            )


@dataclass(frozen=True, eq=False)
class Nodes:
    """Integration points: fixed in x, and carried through any further maps as a cloud, equation (1.13)."""

    gauge: Gauge
    cloud: Cloud

    @cached_property
    def masses(self) -> Array:
        return self.cloud.weights * np.exp(self.cloud.logpdf())

    @cached_property
    def reading(self) -> Reading:
        return self.gauge.read(self.masses)

    @cached_property
    def sensitivities(self) -> Array:
        """For each statistic a (d, d) matrix, large in the directions of y on which the statistic depends."""
        total = sum(moments(self.cloud.y[part], own * shares) for part, own, shares in self.reading.blocks())
        total = total / np.maximum(self.reading.deviations, 1e-300)[:, None, None]
        first, second = total[..., -1], total[..., :-1]
        return first[:, :, None] * first[:, None] + second @ second / 2


def moments(y: Array, weights: Array) -> Array:
    """The sums of y y' and, as a last column, of y under each row of `weights`: (q, d, d + 1)."""
    y, sums = np.ascontiguousarray(y.T), np.empty((len(weights), y.shape[1], y.shape[1] + 1))
    sums[..., -1] = weights @ y.T
    for axis in range(len(y)):
        sums[:, axis, axis:-1] = sums[:, axis:, axis] = weights @ (y[axis:] * y[axis]).T
    return sums


@dataclass(frozen=True, eq=False)
class Estimate:
    """The statistics' values and standard errors, from `count` points; and nodes fit for a C-step."""

    values: Array
    errors: Array
    share_kept: float
    nodes: Nodes
    count: int
