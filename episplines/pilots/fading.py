"""Weights that fade instead of switching, so that a pilot is continuous in the data."""

from __future__ import annotations

import numpy as np

from episplines.inputs import Array


def ramp(value: Array | float, start: float, end: float) -> Array:
    """Exactly 0 up to `start`, exactly 1 from `end`, and smooth between."""
    t = np.minimum(np.maximum((value - start) / (end - start), 0), 1)
    return t * t * (3 - 2 * t)


def shares(logs: Array) -> Array:
    """exp(logs), scaled to sum to one over the last axis."""
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_total(logs: Array) -> Array:
    """log(sum(exp(logs))) over the last axis."""
    return np.logaddexp.reduce(logs, axis=-1)
