"""The step to which a column was rounded, read from its values alike in any units."""

from typing import Any

import numpy as np
from scipy.special import gammainc

from episplines.errors import InputError
from episplines.inputs import Array, as_finite

FINEST = 10
"""A step is looked for down to the smallest gap over this."""
_TOLERANCE = 1e-3
_SCREENED = 1000
"""So many of the shortest gaps rule out most steps, at no cost that grows with the sample."""
_HEAPS = 100, 50, 20, 10, 5, 2
_UNLIKELY = 0.01


def read_steps(resolution: Any, dimension: int) -> Array:
    """The stated width to which each column was rounded, or zero."""
    steps = as_finite(resolution, "resolution")
    if steps.shape not in ((), (dimension,)) or steps.min() < 0 or not steps.any():
        raise InputError(f"resolution must be a width above zero, or one for each column, not {resolution!r}")
    return np.broadcast_to(steps, dimension)


def lattice_step(values: Array) -> float | None:
    """The largest step of which every gap between two or more sorted, distinct values is a multiple."""
    gaps = np.diff(values)
    shortest = np.partition(gaps, _SCREENED)[:_SCREENED] if len(gaps) > _SCREENED else None
    for parts in range(1, FINEST + 1):
        if shortest is None or _sharpened(shortest, parts)[1] < 50 * _TOLERANCE:
            step, miss = _sharpened(gaps, parts)
            if miss < _TOLERANCE:
                return step if step > 1e-9 * gaps.max() else None
    return None


def _sharpened(gaps: Array, parts: int) -> tuple[float, float]:
    """The step that goes about `parts` times into the least gap, and the gaps' worst miss, in steps."""
    least = gaps.min()
    step = least / parts
    for longest in (1.5, 30.5, np.inf):  # short gaps sharpen the step before long ones test it
        some = gaps[gaps < longest * least - _TOLERANCE * step]
        step = some.sum() / np.rint(some / step).sum()
    return float(step), float(np.abs(gaps / step - np.rint(gaps / step)).max())


def detect_resolution(values: Array, counts: Array) -> float | None:
    """The step to which a column was plainly rounded: it has ties, which a lattice explains.

    `values` are its distinct values in order, and `counts` how often each occurs. Where most values
    heap on a coarser lattice (distances noted in fives, with a few exceptions), that step is returned.
    """
    if len(values) < 2 or counts.max() < 2 or not (step := lattice_step(values)):
        return None
    position = np.rint((values - values[0]) / step).astype(np.int64)
    for multiple in _HEAPS:
        on_heap = position % multiple == np.bincount(position % multiple, counts).argmax()
        if np.sum(counts[on_heap] >= 2) >= 5 and counts[on_heap].sum() >= 0.8 * counts.sum():
            return step * multiple
    # Ties with empty cells between them, as at the times of inspections, are not this step's doing.
    rates = counts / np.gradient(position)
    unexplained = gammainc(counts, rates) / -np.expm1(-rates) < _UNLIKELY
    return None if counts[unexplained].sum() > counts.sum() / 2 else step
