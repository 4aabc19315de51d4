"""Ties, which a density cannot produce: they are read as rounding, so that none becomes a spike."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.observations.rows import horizon
from episplines.observations.sample import Sample, Spans

NEIGHBOURS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
CELL_PRIOR = 2.0  # at most this many of a rounding cell's values are taken to fill it evenly


def untie(sample: Sample, facts: Facts) -> tuple[Sample, Spans]:
    """Split a sample into what keeps its likelihood, and spans over which the rest is spread evenly."""
    points, counts = sample.points, sample.counts
    on_bound = (points == facts.lower[0]) | (points == facts.upper[0])
    tied = (counts > 1 if sample.ties is None else np.isin(points, sample.ties)) | on_bound
    if not (tied.any() or len(sample.intervals.counts)):
        return sample, sample.intervals
    first, last = _reach(sample, facts)
    spread = [np.empty((3, 0))]
    if tied.any() and len(points) > 1:
        gaps = np.pad(np.diff(points), 1, mode="edge")
        left, right = gaps[:-1][tied], gaps[1:][tied]
        reach = np.where(on_bound[tied], 1, 0.5 - 0.5 / np.maximum(counts[tied], 2))
        heaps = _heap_widths(points, counts)[tied] / 2
        below = np.maximum(reach * np.minimum(left, 3 * right), heaps)
        above = np.maximum(reach * np.minimum(right, 3 * left), heaps)
        spread.append(np.array([points[tied] - below, points[tied] + above, counts[tied]]))
        sample = replace(sample, points=points[~tied], counts=counts[~tied])
    lower, upper, counts = sample.intervals
    widths = upper - lower
    if np.isfinite(widths).any():
        # Rounding cells are the narrowest intervals. One that a bound cuts is narrower still.
        cut = (lower == facts.lower[0]) | (upper == facts.upper[0])
        step = sample.step or widths[~cut].min(initial=np.inf)
        cells = np.flatnonzero(np.isfinite(widths) & (widths < 1.01 * step))
        centres = (lower[cells] + upper[cells]) / 2
        heaps = _heap_widths(centres, counts[cells]) * bool(sample.step and not facts.lattices)
        moved = np.where(heaps > 0, counts[cells], np.clip((counts[cells] - 1) / 2, 0, CELL_PRIOR))
        reach = np.maximum(heaps, widths[cells]) / 2
        spread.append(np.array([centres - reach, centres + reach, moved])[:, moved > 0])
        sample = replace(
            sample, intervals=Spans(lower, upper, counts - np.bincount(cells, moved, len(counts)))
        )
    lower, upper, counts = np.hstack(spread)
    return sample, Spans(np.maximum(lower, first), np.minimum(upper, last), counts)


def _reach(sample: Sample, facts: Facts) -> tuple[float, float]:
    """The range in which a value could have been noted: within the support, the windows and the censoring."""
    low, high = facts.lower[0], facts.upper[0]
    lower, upper, _ = sample.intervals
    if np.any(lower <= low) or np.any(upper >= high):
        ends = sample.points[[0, -1]] if len(sample.points) else sample.points
        opened = np.where(lower <= low, -np.inf, lower), np.where(upper >= high, np.inf, upper)
        censored = ~(upper - lower < 1.01 * (sample.step or 0))  # and not a rounding cell on a bound
        lower, upper = (
            np.where(censored, wide, own) for wide, own in zip(opened, (lower, upper), strict=True)
        )
        first, last = horizon(np.append(lower, ends), np.append(upper, ends))
        low, high = max(low, first), min(high, last)
    if not sample.noise and sample.windows.counts.sum() >= sample.size * (1 - 1e-9):
        low, high = max(low, sample.windows.lower.min()), min(high, sample.windows.upper.max())
    return low, high


def _heap_widths(values: Array, counts: Array) -> Array:
    """For a value noted far more often than all its neighbours, the width that its count would fill
    at their density; zero for the others."""
    widths = np.zeros(len(values))
    reach = NEIGHBOURS[-1]
    at = reach + np.flatnonzero(counts[reach:-reach] > 5)
    typical = np.median(counts[at[:, None] + NEIGHBOURS], axis=1)
    # The top of a peak that only a few cells span also stands above the median.
    typical = np.maximum(typical, (counts[at - 1] + counts[at + 1]) / 2)
    ranks = np.minimum(counts[at] / typical, len(values) / 4) / 2
    ends = [np.interp(at + side * ranks, np.arange(len(values)), values) for side in (-1, 1)]
    filled = 2 * np.minimum(values[at] - ends[0], ends[1] - values[at])
    widths[at] = filled * (counts[at] > 4 * typical + 4)
    return widths
