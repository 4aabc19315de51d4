"""The density that shows a fit where to put its mesh and where to start."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from episplines.numerics.vectors import mid_levels
from episplines.observations.sample import Sample


@dataclass(frozen=True)
class Guide:
    """A roughly normalised `logpdf`, a mesh that resolves it, and the kind of `Tail` that suits each side."""

    logpdf: Callable[[Array], Array]
    breakpoints: Array
    description: str
    tails: tuple[str, str] = ("linear", "linear")

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """The points of a rough quadrature, and their probabilities."""
        x, weights = gauss(self.breakpoints, 2)
        log_density = self.logpdf(x)
        masses = weights * np.exp(log_density - log_density.max())
        return x, masses / masses.sum()

    def quantiles(self, shares: Array) -> Array:
        """Rough quantiles."""
        return np.interp(shares, self._levels, self.nodes[0])

    def cdf(self, x: Array) -> Array:
        """A rough cdf."""
        return np.interp(x, self.nodes[0], self._levels)

    @cached_property
    def _levels(self) -> Array:
        return mid_levels(self.nodes[1])

    @cached_property
    def frame(self) -> tuple[float, float]:
        """A robust centre and spread: for a normal, its mean and standard deviation."""
        low, centre, high = self.quantiles(np.array([0.16, 0.5, 0.84]))
        return float(centre), float(high - low) / 2

    def position(self, x: Array) -> Array:
        """A coordinate that advances with the probability, and with the log of the distance in the tails."""
        centre, spread = self.frame
        return self.cdf(x) - 0.5 + 0.7 * np.arcsinh((x - centre) / spread)

    def tempered(self, x: Array, within: Any = (-np.inf, np.inf)) -> Array:
        """`logpdf`, kept `within` a mesh that outreaches its own from falling too low for a fact to raise."""
        values = self.logpdf(x)
        if values.min() > self._floor:
            return values
        excess = np.maximum(self._floor - self.logpdf(x.clip(*within)), 0)
        return values + excess - 10 * np.log1p(excess / 10)

    def cut(self, lower: float, upper: float) -> "Guide":
        """The guide with its mesh ending within a cell of `lower` and `upper`."""
        first, last = self.breakpoints.searchsorted([lower, upper])
        kept = self.breakpoints[max(first - 1, 0) : last + 1]
        return self if len(kept) == len(self.breakpoints) else replace(self, breakpoints=kept)

    def leaning(self, lean: int) -> "Guide":
        """The guide with its left (-1) or right (1) side steepened."""
        centre, spread = self.frame
        return replace(
            self,
            logpdf=lambda x: self.logpdf(x) - abs(lean) * np.logaddexp(0, 3 * lean * (x - centre) / spread),
        )

    @cached_property
    def _floor(self) -> float:
        return float(self.logpdf(self.breakpoints).min()) - 40


def thinned(points: Array) -> Array:
    """Sorted points without those that crowd a neighbour, compared with the gaps on either side."""
    gaps = np.diff(points)
    crowded = np.flatnonzero(
        gaps < 0.2 * np.minimum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))
    )
    return np.delete(points, np.minimum(crowded + 1, len(points) - 2)) if len(points) > 2 else points


def moments(sample: Sample) -> tuple[float, float]:
    """The sample's rough mean and standard deviation."""
    x, counts = sample.stand_ins
    offset = float(np.average(x - x[0], weights=counts))
    return x[0] + offset, float(np.sqrt(np.average((x - x[0] - offset) ** 2, weights=counts)))


def rough_guide(sample: Sample, lower: float, upper: float) -> Guide:
    """A broad hump over the sample: only a start, for fits that use the likelihood itself."""
    x, counts = sample.stand_ins
    mean, deviation = moments(sample)
    width = max(deviation, (x[-1] - x[0]) / 20)
    low, centre, high = np.quantile(x, [0.16, 0.5, 0.84], weights=counts, method="inverted_cdf")
    spread = max((high - low) / 2, deviation / 100)
    ends = np.clip(x[[0, -1]] + np.array([-2, 2]) * deviation, lower, upper)
    first, last = np.arcsinh((ends - centre) / spread)
    points = centre + spread * np.sinh(np.linspace(first, last, int(min(14 * sample.size**0.2, 120)) + 8))
    points[[0, -1]] = ends
    return Guide(
        lambda at: -np.hypot(1, (at - mean) / width) - np.log(1.2 * width), points, "maximum likelihood"
    )
