"""The four orders. Each says that a ratio of two sums of mass, at every threshold, rises from group to group.

On a quadrature that all groups share, the densities are distributions on the same nodes, and the thresholds
lie between the nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from episplines.estimation.related.log_sums import LogSums
from episplines.inputs import Array

OrderName = Literal["stochastic", "hazard", "likelihood", "convex"]


@dataclass(frozen=True)
class Order:
    """`ratio(masses, z)` is the numerator and the denominator, at sorted nodes z in standard units.

    It is held at so many `thresholds` in each panel, with a `margin` that nearly always covers the way
    between them. The more often a ratio integrates the density, the less it needs of both. The margin
    grows with the log ratio's size, but only to `growth` times: far tails may have to be parallel.
    """

    name: OrderName
    ratio: Callable[[LogSums, Array], tuple[LogSums, LogSums]]
    thresholds: int
    margin: float
    growth: float

    @property
    def is_about_spread(self) -> bool:
        """Whether a larger group reaches further on both sides, and has the same mean."""
        return self.name == "convex"

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear condition on the densities."""
        return self.name in ("stochastic", "convex")

    def __repr__(self) -> str:
        return f"ordered={self.name!r}"


def _odds_of_surviving(masses: LogSums, z: Array) -> tuple[LogSums, LogSums]:
    return masses.onward()[1:], masses.up_to()[:-1]


def _odds_of_passing(masses: LogSums, z: Array) -> tuple[LogSums, LogSums]:
    return masses.onward()[1:], masses[:-1]


def _growth(masses: LogSums, z: Array) -> tuple[LogSums, LogSums]:
    return masses[1:], masses[:-1]


def _time_value(masses: LogSums, z: Array) -> tuple[LogSums, LogSums]:
    """Puts below the centre and calls above it. With equal means either would do; these keep the digits."""
    steps, split = np.diff(z), int(np.searchsorted(z[1:], 0).clip(1, len(z) - 2))
    puts = masses[:split].up_to().times(steps[:split]).up_to()
    calls = masses[split + 1 :].onward().times(steps[split:]).onward()
    return puts.then(calls), masses.total()[np.zeros(len(steps), int)]


ORDERS = {
    order.name: order
    for order in (
        Order("stochastic", _odds_of_surviving, 4, 1e-3, 2),
        Order("hazard", _odds_of_passing, 6, 2e-3, 1),
        Order("likelihood", _growth, 8, 4e-3, 1),
        Order("convex", _time_value, 3, 3e-4, 20),
    )
}
