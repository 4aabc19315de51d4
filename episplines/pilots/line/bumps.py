"""A scan for the places where a sample exceeds a fit, which is where a mixture needs a component."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from episplines.inputs import Array


class Bump(NamedTuple):
    """A normal bump at a bin, its deviation in bins, its share of the sample, and about what it gains."""

    at: int
    width: float
    share: float
    promise: float


def find_bumps(counts: Array, masses: Array) -> list[Bump]:
    """The two bumps, apart from each other, by which `counts` most exceed the bin probabilities `masses`."""
    size, bins = counts.sum(), np.arange(len(counts))
    widths = 1.5 * 2.0 ** np.arange(max((len(counts) // 8).bit_length() - 1, 1))
    expected, seen = np.array([[_blurred(row, width) for width in widths] for row in (size * masses, counts)])
    expected += 0.1
    seen = np.maximum(seen, expected)
    gains = 2**0.5 * (seen * np.log(seen / expected) - seen + expected)  # a Poisson likelihood ratio
    found = []
    for _ in range(2):
        best = scale, at = divmod(int(gains.argmax()), len(counts))
        share = min(max(2 * (seen[best] - expected[best]), 0.5) / (1 + size), 0.5)
        found.append(Bump(at, widths[scale], share, gains[best]))
        gains *= np.abs(bins - at) > widths[:, None] + widths[scale]
    return found


def _blurred(values: Array, width: float) -> Array:
    bell = _bell(width)
    return np.correlate(values, bell, "full")[len(bell) // 2 :][: len(values)]


@cache
def _bell(width: float) -> Array:
    return np.exp(-((np.arange(-int(4 * width), int(4 * width) + 1) / width) ** 2) / 2)
