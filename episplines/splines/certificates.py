"""Linear conditions on a spline's coefficients that make a shape hold everywhere, not only at points."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, stack


class Certifiable(Protocol):
    """A basis on the line: see `LineBasis` for each method."""

    def rows(self, x: Array, derivative: int = 0, side: str = "left") -> Array: ...
    def hull(self, derivative: int, lower: float, upper: float, parts: int = 1) -> tuple[Matrix, Array]: ...
    def breaks(self, derivative: int) -> Array: ...


class Conditions(NamedTuple):
    """lower <= matrix @ coefficients <= upper, in the order of the `places` that the rows speak of."""

    matrix: Matrix
    lower: Array
    upper: Array
    places: Array


def derivative_conditions(
    basis: Certifiable,
    derivative: int,
    limits: tuple[float, float],
    region: tuple[float, float],
    exempt: Sequence[float] = (),
    parts: int = 1,
) -> Conditions:
    """Conditions that keep a derivative within `limits` on `region`, except at the points in `exempt`.

    Where the derivative below it jumps, this one is infinite, so only an open limit permits that
    direction. Jumps in still lower derivatives are never permitted.
    """
    matrix, places = basis.hull(derivative, *region, parts)
    blocks = [(matrix, *limits, places)]
    for below in range(derivative):
        at = basis.breaks(below)
        if len(at):
            at = at[(at > region[0]) & (at < region[1]) & ~np.isin(at, exempt)]
            lower, upper = (limit if np.isinf(limit) and below == derivative - 1 else 0.0 for limit in limits)
            blocks.append((basis.rows(at, below, "right") - basis.rows(at, below, "left"), lower, upper, at))
    counts = [len(block[3]) for block in blocks]
    places = np.concatenate([block[3] for block in blocks])
    order = places.argsort(kind="stable")
    floors, ceilings = np.array([block[1:3] for block in blocks]).repeat(counts, axis=0)[order].T
    return Conditions(stack([block[0] for block in blocks])[order], floors, ceilings, places[order])
