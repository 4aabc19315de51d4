"""Where a density can be positive, in any dimension."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np

from episplines.inputs import Array


@dataclass(frozen=True, eq=False)
class SupportRegion:
    """A closed box, less some open `holes`, and less what lies beyond some slanted `walls`.

    `holes` is (k, 2, d), the lower and upper corners of each. A row (a, c) of `walls` keeps a @ x <= c.
    """

    lower: Array
    upper: Array
    holes: Array
    walls: Array = field(default_factory=lambda: np.empty((0, 0)))

    def allows(self, points: Array) -> Array:
        """Which of the (m, d) points lie in it."""
        allowed = np.ones(len(points), bool)
        for at, lower, upper in zip(points.T, self.lower, self.upper, strict=True):
            if lower > -np.inf or upper < np.inf:
                allowed &= (at >= lower) & (at <= upper)
        for lower, upper in self.holes:
            allowed &= ~np.all((points > lower) & (points < upper), axis=1)
        for wall in self.walls:
            allowed &= ~beyond(wall, points)
        return allowed

    def cuts(self, axis: int) -> Array:
        """The ends of the box on one axis, infinite or not, and those of the holes between them."""
        ends = self.lower[axis], self.upper[axis]
        return np.array(
            sorted({*ends, *(at for at in self.holes[:, :, axis].flat if ends[0] < at < ends[1])})
        )

    @property
    def borders(self) -> Array:
        """Rows (a, c) for the planes a @ x = c that hold its edges."""
        normals = np.eye(len(self.lower))
        upright = [(*normal, at) for axis, normal in enumerate(normals) for at in self.cuts(axis)]
        planes = np.array([*upright, *self.walls], float)
        return planes[np.isfinite(planes[:, -1])]

    def boxes(self) -> Iterator[Array]:
        """Boxes that tile it but for its walls, each as its lower and upper corners."""
        for sides in product(*(pairwise(self.cuts(axis)) for axis in range(len(self.lower)))):
            box = np.transpose(sides)
            if not np.all((self.holes[:, 0] <= box[0]) & (self.holes[:, 1] >= box[1]), axis=1).any():
                yield box


def beyond(wall: Array, points: Array) -> Array:
    """Which points break a @ x <= c by more than the rounding of that sum, as 0.1 + 0.2 <= 0.3 does not."""
    return points @ wall[:-1] - wall[-1] > 4 * np.finfo(float).eps * (np.abs(points) @ np.abs(wall[:-1]))
