"""Where a 2-D density can be positive."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array


@dataclass(frozen=True, eq=False)
class Area:
    """A closed box less some open `holes`, each given by its lower and upper corners: (k, 2, 2)."""

    lower: Array
    upper: Array
    holes: Array

    @classmethod
    def of(cls, facts: Facts) -> Area:
        """The area that the facts leave."""
        holes = np.array([(hole.lower, hole.upper) for hole in facts.exclusions]).reshape(-1, 2, 2)
        return cls(facts.lower, facts.upper, holes)

    def allows(self, points: Array) -> Array:
        """Which of the (m, 2) points lie in it."""
        allowed = np.ones(len(points), bool)
        for at, lower, upper in zip(points.T, self.lower, self.upper, strict=True):
            if np.isfinite([lower, upper]).any():
                allowed &= (at >= lower) & (at <= upper)
        for (left, bottom), (right, top) in self.holes:
            allowed &= ~(
                (points[:, 0] > left)
                & (points[:, 0] < right)
                & (points[:, 1] > bottom)
                & (points[:, 1] < top)
            )
        return allowed

    def cuts(self, axis: int) -> Array:
        """The ends of the box on one axis, infinite or not, and those of the holes between them."""
        ends = self.lower[axis], self.upper[axis]
        return np.unique(np.clip([*ends, *self.holes[:, :, axis].ravel()], *ends))

    @property
    def borders(self) -> Array:
        """Rows (a, b, c) for the lines a x0 + b x1 = c that hold its edges."""
        lines = [(1 - axis, axis, at) for axis in (0, 1) for at in self.cuts(axis) if np.isfinite(at)]
        return np.array(lines, float).reshape(-1, 3)

    def boxes(self) -> Iterator[Array]:
        """Boxes that tile it, each as its lower and upper corners."""
        for sides in product(pairwise(self.cuts(0)), pairwise(self.cuts(1))):
            box = np.transpose(sides)
            if not np.all((self.holes[:, 0] <= box[0]) & (self.holes[:, 1] >= box[1]), axis=1).any():
                yield box
