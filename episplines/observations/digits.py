"""Noise in the last digits: 0.1 + 0.2 is the value 0.3, and 1e-15 among whole numbers is zero."""

import numpy as np

from episplines.inputs import Array
from episplines.numerics.quadrature import EPS
from episplines.numerics.vectors import gaps_of

_NOISE = 1e-11
"""Of a column's magnitude: what arithmetic leaves in a difference of numbers 10,000 times as large."""
_ISOLATION = 1e-6
"""Values this much nearer to each other than to any other are no coincidence."""
_CHANCE = 1e-3
"""Among many values it takes more: about this share of continuous samples may show such a pair."""


def snapped(values: Array, marks: Array) -> Array:
    """`values`, with those that differ only by rounding error made equal: to one of `marks`, if near."""
    sizes = np.abs(values[:: len(values) // 1000 + 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes):
        return values
    typical, finite = np.sort(sizes)[len(sizes) // 2], np.isfinite(values)
    ordered = np.concatenate([values if finite.all() else values[finite], marks[np.isfinite(marks)]])
    ordered.sort(kind="stable" if (values[1:] >= values[:-1]).all() else None)  # which merges sorted runs
    gaps = gaps_of(ordered)
    tiny = (gaps <= _NOISE * max(-ordered[0], ordered[-1])).nonzero()[0]
    tiny = tiny[gaps[tiny] <= _NOISE * np.maximum(np.abs(ordered[tiny]), typical)]
    if not gaps[tiny].any():
        return values
    breaks = np.diff(tiny) > 1
    first, last = tiny[np.append(True, breaks)], tiny[np.append(breaks, True)] + 1
    low, high, gaps = ordered[first], ordered[last], np.concatenate([[np.inf], gaps, [np.inf]])
    clearance, width = np.minimum(gaps[first], gaps[last + 1]), high - low
    # A tight group may also be the whole sample on a large offset, or the small end of many decades.
    has_company = len(ordered) - len(tiny) > 3
    is_distinct = (clearance > _ISOLATION * typical) & (has_company | (width <= 64 * EPS * typical))
    isolation = min(_ISOLATION, _CHANCE / (len(ordered) - len(tiny)))
    is_noise = (
        (width > 0) & (width <= isolation * clearance) & (is_distinct | (width <= 8 * EPS * np.abs(high)))
    )
    if not is_noise.any():
        return values
    low, high, centres = low[is_noise], high[is_noise], ordered[(first + last) // 2][is_noise]
    for mark in (0.0, *marks):
        centres[(low <= mark) & (mark <= high)] = mark
    group = np.minimum(np.searchsorted(high, values), len(high) - 1)
    return np.where((low[group] <= values) & (values <= high[group]), centres[group], values)
