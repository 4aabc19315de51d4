"""Where a sample was seen closely, and how much of it lies out of sight on each side."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.observations.sample import Sample, Spans, tally

WINDOW_SHARE = 0.5  # what a truncation window is taken to hide, for laying out the grid


@dataclass(frozen=True, eq=False)
class Outline:
    """Sorted points and counts that show the curve's place and detail, and the share `hidden` on each side.

    A value known only to exceed some point does not lie there. Such values count for little, or a
    test that stops with thousands running would look like a peak at its end. `limits` are those points
    and their counts, for the values below a point and for those above.
    """

    points: Array
    counts: Array
    hidden: Array
    limits: tuple[tuple[Array, Array], ...] = ()

    @classmethod
    def of(cls, sample: Sample, facts: Facts) -> Outline:
        """The outline of a sample that has a scale."""
        if sample.is_exact:
            return cls(sample.points, sample.counts, np.zeros(2))
        lower, upper, counts = sample.intervals
        widths = upper - lower
        # A cell of a histogram or of a rounding that touches a bound is no wider than the others.
        sides = np.array([lower <= facts.lower[0], upper >= facts.upper[0]])
        sides &= widths > 1.5 * widths[~sides.any(axis=0)].max(initial=0)
        censored = sides @ counts
        hidden = censored / (sample.size + 1)
        starts, ends, windows = sample.windows
        cut = np.array([starts > facts.lower[0], ends < facts.upper[0]]) @ windows / sample.size
        closed = ~sides.any(axis=0)
        seen = replace(sample, intervals=Spans(lower[closed], upper[closed], counts[closed])).stand_ins
        one_sided = sides.sum(axis=0) == 1
        marks = np.where(sides[0], upper, lower)[one_sided]
        tokens = (counts * ((np.log1p(censored) / np.maximum(censored, 1e-300)) @ sides))[one_sided]
        limits = (upper[sides[0]], counts[sides[0]]), (lower[sides[1]], counts[sides[1]])
        points, counts = tally(np.append(seen[0], marks), np.append(seen[1], tokens))
        if len(points) < 2:  # all that is known is which side of one point each value lies on
            points, counts = sample.stand_ins
        return cls(points, counts, hidden + (1 - hidden) * WINDOW_SHARE * cut, limits)

    @cached_property
    def size(self) -> float:
        """How many values were seen closely."""
        return float(self.counts.sum())

    def clarity(self, x: Array) -> Array:
        """About the chance that a value at each of the sorted x escapes censoring.

        That is the share of the limits which lie further out, when each value that was seen stands for
        one limit that it did not reach. It is never zero, and falls slowly across the last limit.
        """
        chances = np.ones(len(x))
        for way, (limits, counts) in zip((-1, 1), self.limits, strict=False):
            if len(limits):
                order = np.argsort(way * limits)
                limits, counts = way * limits[order], counts[order]
                further = way * self.points > limits[0]
                unreached = (
                    (self.counts @ further + 1) / (self.size + 1) * self.size / (self.size + counts.sum())
                )
                passed = np.append(0, counts.cumsum())[np.searchsorted(limits, way * x)] / counts.sum()
                beyond = np.maximum(way * x - limits[-1], 0) / (self.points[-1] - self.points[0])
                chances *= (1 - passed * (1 - unreached) * (1 - 0.3 / (1 + 10 * beyond))) / (1 + beyond) ** 2
        return chances

    def quantiles(self, levels: Array) -> Array:
        """Quantiles that interpolate between the points, so that ties never make two equal."""
        ranks = self._ranks
        return np.interp(ranks[0] + levels * (ranks[-1] - ranks[0]), ranks, self.points)

    @cached_property
    def _ranks(self) -> Array:
        return mid_levels(self.counts)
