"""The support that all the facts leave together."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from episplines.constraints.records import Box, Membership, Symmetry

if TYPE_CHECKING:
    from episplines.constraints.facts import Facts


def settle_support(facts: Facts) -> None:
    """Add the boxes that families and symmetries imply, and set `facts.lower` and `facts.upper`."""
    facts.supports += [
        _textbook_support(family, facts) for family in facts.families if family.name != "normal"
    ]
    for boxes in (facts.supports, facts.exclusions):
        boxes.extend([_mirrored(box, symmetry) for symmetry in facts.symmetries for box in boxes])
    for box in facts.supports:
        facts.lower, facts.upper = np.maximum(facts.lower, box.lower), np.minimum(facts.upper, box.upper)
    while np.all(facts.lower < facts.upper) and any(_trim(facts, hole) for hole in facts.exclusions):
        pass  # one trim can bring another exclusion to the edge


def _textbook_support(family: Membership, facts: Facts) -> Box:
    """A family that needs a bound has its usual one, unless the user gave another."""
    open_below = all(np.isinf(box.lower[0]) for box in facts.supports)
    open_above = all(np.isinf(box.upper[0]) for box in facts.supports) and family.name == "beta"
    ends = np.full((facts.dimension, 2), [0.0 if open_below else -np.inf, 1.0 if open_above else np.inf])
    return Box(family.source, None, *ends.T)


def _mirrored(box: Box, symmetry: Symmetry) -> Box:
    corners = symmetry.mirror(np.array([box.lower, box.upper]))
    return Box(symmetry.source, None, corners.min(axis=0), corners.max(axis=0))


def _trim(facts: Facts, hole: Box) -> bool:
    """Move a bound past an exclusion that covers that whole side of the support; say whether one moved."""
    low, high = hole.lower <= facts.lower, hole.upper >= facts.upper
    for axis in range(facts.dimension):
        if np.delete(low & high, axis).all():
            if low[axis] and hole.upper[axis] > facts.lower[axis]:
                facts.lower[axis] = hole.upper[axis]
                return True
            if high[axis] and hole.lower[axis] < facts.upper[axis]:
                facts.upper[axis] = hole.lower[axis]
                return True
    return False
