"""Exact observations of several columns: tallied, and prepared for the pilot."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episplines.inputs import Array
from episplines.numerics.frame import Frame
from episplines.numerics.quadrature import EPS

_BINNED_FROM, _BINS = 2500, 56
_ROBUST_STEPS = 5
_SOME = 20_000
"""How many of the points serve for a quantile or a frame."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """(n, d) points, each with a count above zero."""

    points: Array
    counts: Array
    repeats: Array | None = None
    """Under relative weights, how many rows held each point: a count above 1 does not say so."""
    wholes: Array | None = None
    """Where observations are shared among several points, the count of the one to which each belongs."""

    @classmethod
    def tallied(cls, points: Array, counts: Array, is_relative: bool = False) -> Cloud:
        """The distinct points in order, so that neither their order nor repeats for weights change a fit."""
        columns = np.ascontiguousarray(points.T)  # NumPy is several times as quick on whole columns
        order = np.argsort(columns[0])
        ordered = columns.take(order, 1)
        if np.diff(ordered[0]).all():
            return cls(ordered.T, counts[order], np.ones(len(order), int) if is_relative else None)
        order = np.lexsort(columns[::-1])
        ordered = columns.take(order, 1)
        starts = np.flatnonzero(np.append(True, np.any(ordered[:, 1:] != ordered[:, :-1], axis=0)))
        repeats = np.diff(starts, append=len(points)) if is_relative else None
        return cls(ordered.take(starts, 1).T, np.add.reduceat(counts[order], starts), repeats)

    @cached_property
    def size(self) -> float:
        """The number of observations."""
        return float(self.counts.sum())

    @property
    def own(self) -> Array:
        """The count that leaving out one observation takes from the neighbourhood of each point."""
        return np.minimum(self.counts, 1) if self.wholes is None else self.wholes

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance."""
        return moments(self.points, self.counts)

    @cached_property
    def is_flat(self) -> bool:
        """Whether the points lie on one line, as far as floats can tell."""
        if len(self.points) < 3 or not np.ptp(self.points, axis=0).all():
            return True
        stride = len(self.points) // _SOME + 1
        if stride > 1 and not Cloud(self.points[::stride], self.counts[::stride]).is_flat:
            return False
        mean, covariance = _central_moments(self.points, self.counts)  # a gross outlier would make a line
        deviations = np.sqrt(np.diag(covariance))
        scores = (self.points - mean) / deviations
        across = np.abs(scores @ [1, -1 if covariance[0, 1] > 0 else 1]) / (1 + np.abs(scores[:, 0]))
        return bool(across.max() < 3e-7 + 64 * EPS * np.sum(np.abs(mean) / deviations))

    def binned(self) -> Cloud:
        """A few thousand centres of mass in place of more points, on cells that narrow as they crowd."""
        if len(self.points) <= _BINNED_FROM:
            return self
        stride = len(self.points) // _SOME + 1
        frame = whitening(*robust_moments(self.points[::stride], self.counts[::stride]))
        cells = np.zeros(len(self.points), np.intp)
        for u in frame.to_frame(self.points).T:
            marks = np.quantile(np.arcsinh(u[::stride]), np.linspace(0, 1, 257))
            marks[[0, -1]] = np.arcsinh([u.min(), u.max()])
            position = np.linspace(0, 1, 257) + (marks - marks[0]) / np.ptp(marks)
            edges = np.interp(np.linspace(0, 2, _BINS + 1), position, marks)
            cells = cells * _BINS + np.searchsorted(np.sinh(edges[1:-1]), u)
        counts = np.bincount(cells, self.counts)
        sums = [
            np.bincount(cells, self.counts * (x - at))
            for x, at in zip(self.points.T, frame.centre, strict=True)
        ]
        centres = frame.centre + np.column_stack(sums)[counts > 0] / counts[counts > 0, None]
        centres = np.clip(centres, self.points.min(axis=0), self.points.max(axis=0))
        return Cloud(
            centres, counts[counts > 0], None, np.minimum(np.bincount(cells, self.own), 1)[counts > 0]
        )


def moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and covariance, which lose no digits to an offset."""
    first = points[np.argmax(weights)]
    shares, shifted = weights / weights.sum(), points - first
    offset = shares @ shifted
    shifted -= offset
    return first + offset, shifted.T * shares @ shifted


def smooth_quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """Quantiles that move continuously with the values, and are the same for their mirror image."""
    order = np.argsort(values)
    # Each level averages the quantile function over a band, so that the order of near ties does not matter.
    levels = np.append(0, np.cumsum(weights[order])) / weights.sum()
    overlaps = np.diff(np.clip(levels, shares[:, None] - 0.01, shares[:, None] + 0.01))
    middle = values[order[len(order) // 2]]
    return middle + overlaps @ (values[order] - middle) / overlaps.sum(axis=1)


def _central_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """Moments under weights that fade with the squared distance from the medians."""
    some = slice(None, None, len(points) // _SOME + 1)
    levels = np.array([0.16, 0.5, 0.84])
    low, middle, high = np.transpose([smooth_quantiles(x, weights[some], levels) for x in points[some].T])
    offsets = np.abs(points - middle)
    units = np.where(high > low, (high - low) / 2, weights @ offsets / weights.sum())
    return moments(points, weights / (3 + np.sum((offsets / units) ** 2, axis=1)))


def robust_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """The centre and scatter of a Student t with 3 degrees of freedom, scaled to match a normal's.

    It takes a fixed number of steps, so that it is continuous in the points and cannot collapse on a line.
    """
    mean, covariance = _central_moments(points, weights)
    for _ in range(_ROBUST_STEPS):
        distances = np.sum(whitening(mean, covariance).to_frame(points) ** 2, axis=1)
        mean, covariance = moments(points, weights / (3 + distances))
    return mean, 1.4 * covariance


def whitening(mean: Array, covariance: Array, lead: int | None = 0) -> Frame:
    """The frame of standard scores. Unless `lead` is None, the other axis is sheared free of that one."""
    deviations = np.sqrt(np.diag(covariance))
    if lead is None:
        return Frame(mean, np.diag(1 / deviations))
    correlation = np.clip(covariance[0, 1] / deviations[0] / deviations[1], -1 + 1e-15, 1 - 1e-15)
    matrix = np.array([[1, 0], np.array([-correlation, 1]) / np.sqrt(1 - correlation**2)])
    return Frame(mean, matrix[:, :: 1 - 2 * lead] / deviations)
