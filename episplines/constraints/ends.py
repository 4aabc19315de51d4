"""The ends of intervals and boxes, as users write them."""

import numpy as np

from episplines.inputs import Array

End = float | tuple[float | None, ...] | None
"""One end of an interval or a box: a number, one for each axis, or None for no end."""


Axis = int | str | None
"""A column, by number or by name; None for all, or for the only one."""


def ends(end: End, unbounded: float) -> Array:
    """An `End` as an array, with None spelled `unbounded`."""
    return np.array([unbounded if item is None else item for item in np.array(end, object, ndmin=1)])
