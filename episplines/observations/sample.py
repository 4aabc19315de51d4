"""One-dimensional observations as they come: exact, rounded, censored, binned or truncated."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from episplines.constraints.facts import Facts
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.vectors import gaps_of
from episplines.observations.chances import Distribution, log_chances
from episplines.observations.noise import Noise


class Spans(NamedTuple):
    """Distinct intervals, each with a count."""

    lower: Array
    upper: Array
    counts: Array

    @classmethod
    def merged(cls, lower: Array, upper: Array, counts: Array) -> Spans:
        """The spans, with the counts of equal ones added up."""
        pairs = lower.astype(complex)  # complex numbers sort by real part, then imaginary part
        pairs.imag = upper
        distinct, totals = tally(pairs, counts)
        return cls(distinct.real.copy(), distinct.imag.copy(), totals)


def _no_spans() -> Spans:
    return Spans(np.empty(0), np.empty(0), np.empty(0))


def tally(values: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the total count of each."""
    if (values[1:] > values[:-1]).all():
        return values.copy(), counts.copy()
    if (counts == 1).all():  # sorting values alone is several times faster than sorting indices
        values = np.sort(values)
        if (differ := values[1:] != values[:-1]).all():
            return values, counts.copy()
        starts = np.concatenate([[True], differ, [True]]).nonzero()[0]
        return values[starts[:-1]], gaps_of(starts).astype(float)
    distinct, position = np.unique(values, return_inverse=True)
    return distinct, np.bincount(position, counts, len(distinct))


def _nothing() -> Array:
    return np.empty(0)


class Operator(NamedTuple):
    """A log-likelihood of the form counts @ log(matrix @ mass). Truncation has negative counts."""

    matrix: Array
    counts: Array


@dataclass(frozen=True, eq=False)
class Sample:
    """Clean 1-D observations, all possible under the facts and all with counts above zero.

    The log-likelihood is the sum of counts * log density over the sorted, distinct `points`, plus
    counts * log probability over `intervals` and the atoms, minus counts * log probability over
    `windows`, plus that of the measurements in `noise`. A span holds an atom if lower < place <= upper.
    """

    points: Array
    counts: Array
    intervals: Spans = field(default_factory=_no_spans)
    windows: Spans = field(default_factory=_no_spans)
    atom_places: Array = field(default_factory=_nothing)
    """The distinct places of the facts' atoms, in order."""
    atom_counts: Array = field(default_factory=_nothing)
    """The observations at each of those places. They are not among `points`."""
    noise: Noise | None = None
    """The observations that were measured with error. They are not among `points` or `intervals`."""
    ties: Array | None = None
    """Under relative weights, the values that occur in several rows: a count above 1 does not say so."""
    step: float | None = None
    """The width of the rounding cells among `intervals`, if any."""

    @cached_property
    def size(self) -> float:
        """The number of observations."""
        noisy = self.noise.size if self.noise else 0.0
        return float(self.counts.sum() + self.intervals.counts.sum() + self.atom_counts.sum() + noisy)

    @property
    def is_exact(self) -> bool:
        """Whether nothing is censored, rounded, truncated or measured with error."""
        return not (len(self.intervals.counts) or len(self.windows.counts) or self.noise)

    @cached_property
    def stand_ins(self) -> tuple[Array, Array]:
        """Sorted finite points and counts that show where the sample lies, for meshes and scales."""
        if self.is_exact:
            return self.points, self.counts
        lower, upper, counts = self.intervals
        if self.noise:
            lower, upper, counts = map(np.concatenate, zip(self.intervals, self.noise.located(), strict=True))
        located = np.isfinite(lower) | np.isfinite(upper)
        lower, upper, counts = lower[located], upper[located], counts[located]
        if not len(counts):
            return self.points, self.counts
        lower, upper = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
        inner = [lower + share * (upper - lower) for share in (0.25, 0.75)]
        return tally(
            np.concatenate([self.points, *inner]), np.concatenate([self.counts, counts / 2, counts / 2])
        )

    def operator(self, x: Array, edges: Array | None = None) -> Operator:
        """The likelihood of all but `points`, for masses at the nodes `x` and then at `atom_places`.

        The rows are the intervals, the windows, the atoms that were seen, and the noisy measurements.
        Each node counts as a point, which suits a quadrature whose panels end at the spans' ends.
        With `edges`, one more than the nodes, each mass is spread evenly over its cell instead.
        """
        lower, upper = (np.append(self.intervals[end], self.windows[end])[:, None] for end in (0, 1))
        if edges is None:
            covered = (lower < x) & (x <= upper)
        else:
            starts, widths = edges[:-1], np.maximum(np.diff(edges), np.finfo(float).tiny)
            covered = (np.clip(upper - starts, 0, widths) - np.clip(lower - starts, 0, widths)) / widths
        places, seen = self.atom_places, self.atom_counts > 0
        rows = [
            np.hstack([covered, (lower < places) & (places <= upper)]),
            np.hstack([np.zeros((seen.sum(), len(x))), np.eye(len(places))[seen]]),
        ]
        counts = [self.intervals.counts, -self.windows.counts, self.atom_counts[seen]]
        if self.noise:
            noise = self.noise.pooled
            rows.append(np.hstack([noise.kernel(x, edges), noise.kernel(places)]))
            counts.append(noise.counts)
        return Operator(np.vstack(rows), np.concatenate(counts))

    def log_likelihood(self, density: Distribution) -> float:
        """The log-likelihood of a fitted distribution, with or without atoms."""
        total = self.counts @ density.logpdf(self.points)
        for (lower, upper, counts), sign in ((self.intervals, 1), (self.windows, -1)):
            if len(counts) and total > -np.inf:
                total += sign * counts @ log_chances(density, lower, upper)
        for at, count in zip(self.atom_places, self.atom_counts, strict=True):
            total += xlogy(count, density.atoms.get(at, 0))
        if self.noise:
            total += self.noise.pooled.counts @ self.noise.pooled.log_chances(density)
        return float(total)

    @property
    def has_scale(self) -> bool:
        """Whether the observations alone suggest a width."""
        return len(self.stand_ins[0]) > 1

    def thinned(self, most: int) -> Sample:
        """The sample with at `most` so many points: runs of neighbours merge at their mean, less far out."""
        points, counts = self.points, self.counts
        if len(points) <= most:
            return self
        starts = np.unique((len(points) * np.sin(np.linspace(0, np.pi / 2, most)[:-1]) ** 2).astype(int))
        totals = np.add.reduceat(counts, starts)
        means = np.add.reduceat(counts * points, starts) / totals
        return replace(self, points=np.clip(means, points[0], points[-1]), counts=totals)

    def rounded(self, resolution: float, facts: Facts) -> Sample:
        """The sample with each exact value widened to its rounding cell."""
        lower = np.maximum(self.points - resolution / 2, facts.lower[0])
        upper = np.minimum(self.points + resolution / 2, facts.upper[0])
        if np.any(lower >= upper):
            raise InputError(f"resolution={resolution:g} is below the precision of the values themselves")
        joined = (
            np.concatenate(pair) for pair in zip((lower, upper, self.counts), self.intervals, strict=True)
        )
        return replace(
            self, points=np.empty(0), counts=np.empty(0), intervals=Spans.merged(*joined), step=resolution
        )
