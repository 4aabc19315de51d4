"""Gross outliers, which keep their share of the mass but have no say in the shape of the bulk."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from episplines.inputs import Array
from episplines.observations.sample import Sample, Spans
from episplines.pilots.fading import ramp
from episplines.pilots.line.grid import Grid
from episplines.pilots.line.outline import Outline

ISOLATION = np.log([12, 200])  # a value fades out of the bulk as it gets this many times as far as the rest
MOST_POINTS, LARGEST_SHARES = 6, (0.2, 0.12)
WIDTH = 0.2  # of the peak that an outlier gets, relative to its distance


@dataclass(frozen=True, eq=False)
class Outliers:
    """Where they lie, from the furthest inward, and how much of each is set aside, in all and as a share."""

    centre: float
    places: Array
    parts: Array
    shares: Array

    @classmethod
    def of(cls, outline: Outline) -> Outliers:
        """Find them. Beside censored or truncated values, a far one is only what was in sight."""
        points, centre = outline.points, float(outline.quantiles(np.array(0.5)))
        ends = np.array(sorted({at % len(points) for at in range(-MOST_POINTS - 1, MOST_POINTS + 1)}))
        distances = np.abs(points[ends] - centre)
        order = (-distances).argsort()[: max(min(MOST_POINTS + 1, len(points) - 4), 0)]
        ends, distances = ends[order], distances[order]
        isolation = np.log(distances[:-1] / distances[1:])
        if not isolation.max(initial=0) > ISOLATION[0]:
            return cls(centre, *np.empty((3, 0)))
        shares = outline.counts[ends[:-1]] / outline.size
        cuts = ramp(isolation, *ISOLATION) * ramp(shares.cumsum(), *LARGEST_SHARES)
        parts = np.maximum.accumulate(cuts[::-1])[::-1] * ramp(outline.hidden.sum(), 0.1, 0)
        parts = 1 - (1 - parts) ** 3  # even a trace of so far a value would tell against light tails
        found = parts > 0
        return cls(centre, points[ends[:-1]][found], parts[found], (parts * shares)[found])

    def removed_from(self, sample: Sample) -> Sample:
        """The bulk of the sample."""
        if not len(self.places):
            return sample
        reaches = np.abs(self.places - self.centre)[::-1]

        def kept(lower: Array, upper: Array, counts: Array, margins: Array | float = 0.0) -> Array:
            furthest = np.maximum(np.abs(lower - self.centre), np.abs(upper - self.centre)) + margins
            parts = np.append(0, self.parts[::-1])[np.searchsorted(reaches, furthest, "right")]
            return counts * (1 - parts * (np.isfinite(furthest) & (counts > 0)))

        counts, spans = kept(sample.points, sample.points, sample.counts), kept(*sample.intervals)
        intervals = Spans(
            sample.intervals.lower[spans > 0], sample.intervals.upper[spans > 0], spans[spans > 0]
        )
        if noise := sample.noise:
            margins = noise.scales * (abs(noise.law.centre) + noise.law.width)
            noise = replace(noise, counts=kept(noise.lower, noise.upper, noise.counts, margins))
        return replace(
            sample,
            points=sample.points[counts > 0],
            counts=counts[counts > 0],
            intervals=intervals,
            noise=noise,
        )

    def masses(self, grid: Grid) -> Array:
        """A wide peak at each, holding its share."""
        z = (grid.x - self.places[:, None]) / (WIDTH * (self.places[:, None] - self.centre))
        peaks = np.exp(-z * z / 2) * grid.open_widths
        return (self.shares / peaks.sum(axis=1)) @ peaks
