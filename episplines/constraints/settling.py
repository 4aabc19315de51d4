"""The support that all the facts leave together."""

from collections.abc import Sequence

import numpy as np

from episplines.constraints.records import Box, Membership, Symmetry
from episplines.inputs import Array

_UNBOUNDED_FAMILIES = ("normal", "gumbel", "gev")


def implied_supports(
    families: Sequence[Membership], stated: Sequence[Box], dimension: int
) -> tuple[Box, ...]:
    """A family that needs a bound has its usual one, unless the user gave another."""
    open_below = all(np.isinf(box.lower[0]) for box in stated)
    open_above = all(np.isinf(box.upper[0]) for box in stated)
    return tuple(
        Box(
            family.source,
            None,
            np.full(dimension, 0.0 if open_below else -np.inf),
            np.full(dimension, 1.0 if open_above and family.name == "beta" else np.inf),
        )
        for family in families
        if family.name not in _UNBOUNDED_FAMILIES
    )


def with_mirror_images(boxes: tuple[Box, ...], symmetries: Sequence[Symmetry]) -> tuple[Box, ...]:
    """The boxes, and those that the symmetries imply."""
    return boxes + tuple(_mirrored(box, symmetry) for symmetry in symmetries for box in boxes)


def outer_box(supports: Sequence[Box], exclusions: Sequence[Box], dimension: int) -> tuple[Array, Array]:
    """The corners of the least box that holds what the supports and exclusions leave."""
    lower, upper = np.full(dimension, -np.inf), np.full(dimension, np.inf)
    for box in supports:
        lower, upper = np.maximum(lower, box.lower), np.minimum(upper, box.upper)
    while exclusions and all(lower < upper) and any(_trim(lower, upper, hole) for hole in exclusions):
        pass  # one trim can bring another exclusion to the edge
    return lower, upper


def _mirrored(box: Box, symmetry: Symmetry) -> Box:
    corners = symmetry.mirror(np.array([box.lower, box.upper]))
    return Box(symmetry.source, None, corners.min(axis=0), corners.max(axis=0))


def _trim(lower: Array, upper: Array, hole: Box) -> bool:
    """Move a bound past an exclusion that covers that whole side of the support; say whether one moved."""
    low, high = hole.lower <= lower, hole.upper >= upper
    for axis in range(len(lower)):
        if np.delete(low & high, axis).all():
            if low[axis] and hole.upper[axis] > lower[axis]:
                lower[axis] = hole.upper[axis]
                return True
            if high[axis] and hole.lower[axis] < upper[axis]:
                upper[axis] = hole.lower[axis]
                return True
    return False
