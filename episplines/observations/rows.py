"""One-dimensional observations row by row, as the user gave them: what is scored, split and tallied."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from episplines.errors import InputError
from episplines.inputs import Array, aligned, as_positive, read_index, read_points, read_weights
from episplines.observations.digits import snapped
from episplines.observations.intervals import Intervals, read_window
from episplines.observations.noise import NORMAL, ErrorLaw, read_noise
from episplines.observations.sample import tally

LARGEST = 1e153
"""The square of a value must be a float too."""
_PLAIN = np.array([[-np.inf], [np.inf], [0.0]])


def refuse_scipys_censoring(data: Any) -> None:
    """Point a user of `scipy.stats.CensoredData` to `Intervals`."""
    if type(data).__name__ == "CensoredData":
        raise InputError(
            "SciPy's CensoredData does not disclose its values; pass Intervals.right_censored(times, "
            "observed), or Intervals(lower, upper) for other censoring"
        )


def read_values(data: Any) -> Intervals | Array:
    """Intervals as they are, and anything else as a finite (n, d) array."""
    refuse_scipys_censoring(data)
    values = data if isinstance(data, Intervals) else read_points(data)
    for ends in (values.lower, values.upper) if isinstance(values, Intervals) else (values,):
        if max(-ends.min(), ends.max()) <= LARGEST:
            continue
        if len(huge := ends[(np.abs(ends) > LARGEST) & np.isfinite(ends)]):
            raise InputError(
                f"the value {huge[0]:g} is too large to compute with. If it stands for a missing value, "
                "remove it; if for an open end, use Intervals with np.inf; else use larger units"
            )
    return values


def index_of(data: Any) -> Any:
    """The row labels of observations, if they have any."""
    return data.index if isinstance(data, Intervals) else read_index(data)


def horizon(lower: Array, upper: Array) -> tuple[float, float]:
    """The limits of detection: the outermost ends of some observations, if one is censored there.

    A failure noted at the hour when a test stopped came before that hour, however it was rounded.
    """
    ends = np.append(lower, upper)
    first, last = ends[ends > -np.inf].min(initial=np.inf), ends[ends < np.inf].max(initial=-np.inf)
    return (
        first if first < last and np.any((lower == -np.inf) & (upper == first)) else -np.inf,
        last if first < last and np.any((upper == np.inf) & (lower == last)) else np.inf,
    )


@dataclass(frozen=True, eq=False)
class Rows:
    """Each row lies in (lower, upper], or equals both, and could only have been seen in [start, end].

    It was measured with an error of `law` times its entry in `scales`.
    """

    lower: Array
    upper: Array
    counts: Array
    start: Array
    end: Array
    scales: Array
    law: ErrorLaw = NORMAL

    @classmethod
    def read(
        cls, values: Intervals | Array, index: Any, weights: Any, truncation: Any, noise: Any = None
    ) -> Rows:
        """The rows of `read_values`, with the columns that describe them in the order of `index`."""
        if not isinstance(values, Intervals) and values.shape[1] != 1:
            raise InputError(f"the data must be one column, but have shape {values.shape}")
        lower, upper = (values.lower, values.upper) if isinstance(values, Intervals) else (values[:, 0],) * 2
        size = len(lower)
        counts = read_weights(aligned(weights, index, "weights"), size)
        (start, end, scales), law = np.broadcast_to(_PLAIN, (3, size)), NORMAL
        if truncation is not None:
            window = np.array(read_window(truncation, index))
            if window.shape[1] not in (1, size):
                raise InputError(f"truncation has {window.shape[1]} rows, but there are {size} observations")
            start, end = np.broadcast_to(window, (2, size))
        if noise is not None:
            law, scales = read_noise(noise, size, index)
        return cls(lower, upper, counts, start, end, scales, law)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array) -> Rows:
        if rows.dtype == bool and rows.all():
            return self
        columns = (self.lower, self.upper, self.counts, self.start, self.end, self.scales)
        lower, upper, counts, start, end, scales = (column[rows] for column in columns)
        return Rows(lower, upper, counts, start, end, scales, self.law)

    @property
    def is_exact(self) -> Array:
        """Which rows hold one value."""
        return self.lower == self.upper

    @cached_property
    def is_truncated(self) -> Array:
        """Which rows have a window."""
        return (self.start > -np.inf) | (self.end < np.inf)

    @property
    def are_unseen(self) -> Array:
        """Which rows their windows leave nothing of."""
        lower, upper = np.maximum(self.lower, self.start), np.minimum(self.upper, self.end)
        return (self.start >= self.end) | np.where(self.is_exact, lower > upper, lower >= upper)

    def merged(self) -> Rows:
        """Plain exact rows in order, with equal ones counted once. Any others stay as they are."""
        if self.lower is not self.upper or self.is_truncated.any() or self.scales.any():
            return self
        values, counts = tally(self.lower, self.counts)
        size = len(values)
        return Rows(values, values, counts, self.start[:size], self.end[:size], self.scales[:size])

    def snapped(self, marks: Array) -> Rows:
        """The rows without the noise in their last digits: see `digits.snapped`."""
        if self.lower is self.upper and not self.is_truncated.any():
            values = snapped(self.lower, marks)
            return replace(self, lower=values, upper=values)
        ends = np.concatenate([self.lower, self.upper, self.start, self.end])
        lower, upper, start, end = snapped(ends, marks).reshape(4, -1)
        return replace(self, lower=lower, upper=upper, start=start, end=end)

    def within_windows(self) -> Rows:
        """The rows cut to their windows, which must leave something of each."""
        if not self.is_truncated.any():
            return self
        lower, upper = np.maximum(self.lower, self.start), np.minimum(self.upper, self.end)
        if np.any(unseen := self.are_unseen & (self.counts > 0)):
            row = np.argmax(unseen)
            low, high = float(self.lower[row]), float(self.upper[row])
            raise InputError(
                f"observation {row}, {low if low == high else (low, high)}, could not have been seen in its "
                f"truncation window ({self.start[row]}, {self.end[row]})"
            )
        # A window is closed, so an interval that reaches below it keeps an atom at its start.
        lower = np.where(self.lower < self.start, np.nextafter(lower, -np.inf), lower)
        return replace(self, lower=lower, upper=upper)

    def rounded(self, resolution: Any, kept: Array) -> Rows:
        """The rows with each exact value, unless it is among `kept`, widened to its rounding cell."""
        step = as_positive(resolution, "resolution")
        widened = self.is_exact & ~(np.isin(self.lower, kept) & (self.scales == 0))
        first, last = horizon(self.lower[self.counts > 0], self.upper[self.counts > 0])
        lower = np.where(
            widened, np.maximum(self.lower - step / 2, np.maximum(self.start, first)), self.lower
        )
        upper = np.where(widened, np.minimum(self.upper + step / 2, np.minimum(self.end, last)), self.upper)
        if np.any(widened & (lower >= upper) & (self.counts > 0)):
            raise InputError(f"resolution={step:g} is below the precision of the values themselves")
        return replace(self, lower=lower, upper=upper)
