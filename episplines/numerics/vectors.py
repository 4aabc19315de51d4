"""Operations on short vectors. NumPy's general forms spend longer on their arguments than on the work."""

import numpy as np

from episplines.inputs import Array


def gaps_of(values: Array) -> Array:
    """`np.diff` along the last axis."""
    return values[..., 1:] - values[..., :-1]


def distinct(*parts: Array | list[float]) -> Array:
    """The sorted union of vectors that hold no NaN."""
    values = np.concatenate(parts)
    values.sort()
    is_new = np.empty(len(values), bool)
    is_new[:1], is_new[1:] = True, values[1:] != values[:-1]
    return values[is_new]


def among(values: Array, few: Array) -> Array:
    """`np.isin`."""
    return np.isin(values, few) if len(few) else np.zeros(len(values), bool)


def mid_levels(masses: Array) -> Array:
    """Along the last axis, the total of the masses before each, and half of its own."""
    return masses.cumsum(axis=-1) - masses / 2
