"""The likelihood of a sample, reduced to the grid so that its cost does not grow with the sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.observations import Sample, Spans
from episplines.estimation.pilot.grid import Grid
from episplines.estimation.pilot.ties import untie
from episplines.inputs import Array

MAX_SPANS = 600
TINY = 1e-200


@dataclass(frozen=True, eq=False)
class Likelihood:
    """counts @ log(p) + span_counts @ log(spans @ p), for the probabilities p of the grid's bins.

    Truncation windows are spans with negative counts. `rough` shows where the sample lies: it sums
    to one, and has each censored value at its stand-ins.
    """

    grid: Grid
    counts: Array
    spans: Array
    span_counts: Array
    rough: Array
    size: float

    @classmethod
    def of(cls, sample: Sample, facts: Facts) -> Likelihood:
        """Lay a grid over a sample, and bin it."""
        grid = Grid.around(sample, facts)
        size = sample.size
        if (
            sample.is_exact
            and sample.counts.max() <= 1
            and not np.isin(sample.points[[0, -1]], grid.knots[[0, -1]]).any()
        ):
            counts = grid.tally(sample.points, sample.counts)
            return cls(grid, counts, np.empty((0, len(counts))), np.empty(0), counts / size, size)
        kept, spread = untie(sample, facts)
        counts = grid.tally(kept.points, kept.counts)
        narrow, shares, repeats = _bin_spans(spread, grid)
        shares *= grid.open_widths
        counts += narrow + (repeats / shares.sum(axis=1)) @ shares
        rough = counts + grid.tally(*replace(kept, points=np.empty(0), counts=np.empty(0)).stand_ins)
        narrow, seen, repeats = _bin_spans(kept.intervals, grid)
        windows, window_counts = _cover(sample.windows, grid)
        spans, span_counts = np.vstack([seen, windows]), np.concatenate([repeats, -window_counts])
        return cls(grid, counts + narrow, spans, span_counts, rough / size, size)

    def weigh(self, log_shapes: Array) -> tuple[Array, Array, Array]:
        """For each row of unnormalised log densities: log-likelihood, bin probabilities, log density."""
        log_density = log_shapes - log_shapes.max(axis=1, keepdims=True)
        masses = np.exp(np.maximum(log_density, -400)) * self.grid.open_widths
        total = masses.sum(axis=1, keepdims=True)
        masses /= total
        log_density -= np.log(total)
        value = log_density @ self.counts
        if len(self.spans):
            value += np.log(masses @ self.spans.T + TINY) @ self.span_counts
        return value, masses, log_density

    def completed(self, masses: Array) -> Array:
        """The counts that each bin is expected to hold, given the sample and each row of `masses`."""
        if not len(self.spans):
            return self.counts
        inside = (self.span_counts / (masses @ self.spans.T + TINY)) @ self.spans
        unseen = self.size - self.counts.sum() - self.span_counts.sum()
        return self.counts + masses * (inside + unseen)

    def derivatives(self, masses: Array, scores: Array) -> tuple[Array, Array]:
        """The gradient and the information, given d log density / d parameters as (rows, p, bins)."""
        scores = scores - scores @ masses[:, :, None]
        completed = self.completed(masses)
        gradient = (scores @ completed[..., None])[..., 0]
        if not len(self.spans):
            return gradient, (scores * (self.size * masses[:, None])) @ scores.mT
        # Louis's formula: the information of the complete data, less that of what is missing.
        means = (scores * masses[:, None]) @ self.spans.T / (masses @ self.spans.T + TINY)[:, None]
        net = self.size * masses - completed + self.counts
        information = (scores * net[:, None]) @ scores.mT + (means * self.span_counts) @ means.mT
        values, vectors = np.linalg.eigh(information)
        return gradient, (vectors * np.abs(values[:, None])) @ vectors.mT


def _bin_spans(spans: Spans, grid: Grid) -> tuple[Array, Array, Array]:
    """The tally of the spans narrower than a bin, which are as good as points; the cover of the others."""
    lower, upper, counts = spans
    narrow = (grid.position(upper) - grid.position(lower) < 1) & np.isfinite(upper - lower)
    tally = grid.tally((lower[narrow] + upper[narrow]) / 2, counts[narrow])
    wide = ~narrow & (counts > 0)
    return tally, *_cover(Spans(lower[wide], upper[wide], counts[wide]), grid)


def _cover(spans: Spans, grid: Grid) -> tuple[Array, Array]:
    """The share of each bin that each span covers, and its count. Too many are merged with neighbours."""
    last = len(grid.knots) - 1
    lower, upper, counts = (
        np.minimum(grid.position(spans.lower), last - 1),
        grid.position(spans.upper),
        spans.counts,
    )
    upper = np.maximum(upper, np.minimum(lower + 1e-6, last))
    step = 0.25
    while len(counts) > MAX_SPANS:
        labels = np.rint(lower / step) * (4 * last + 1) + np.rint(upper / step)
        group = np.unique(labels, return_inverse=True)[1]
        totals = np.bincount(group, counts)
        lower, upper = (np.bincount(group, counts * end) / totals for end in (lower, upper))
        counts, step = totals, step * 1.5
    return grid.shares_below(upper) - grid.shares_below(lower), counts
