"""Breakpoints that cut an interval into cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_finite, as_number

MAX_CELLS = 100_000


class Mesh:
    """Strictly increasing breakpoints. Cell k is (x[k-1], x[k]]; the first cell includes x[0]."""

    def __init__(self, breakpoints: Any) -> None:
        points = as_finite(breakpoints, "Mesh's breakpoints").copy()
        if points.ndim != 1 or not 2 <= len(points) <= MAX_CELLS + 1:
            raise InputError(
                f"a Mesh needs a list of 2 to {MAX_CELLS + 1} breakpoints, not shape {points.shape}"
            )
        self.widths = points[1:] - points[:-1]
        if self.widths.min() <= 0:
            at = int(np.argmax(self.widths <= 0))
            raise InputError(
                f"a Mesh's breakpoints must increase, but {points[at]} is followed by {points[at + 1]}"
            )
        points.flags.writeable = False
        self.breakpoints = points
        self.lower, self.upper = float(points[0]), float(points[-1])
        self.cells = len(self.widths)

    @classmethod
    def uniform(cls, lower: float, upper: float, cells: int) -> Mesh:
        """`cells` equal cells on [lower, upper]."""
        count = as_count(cells, "the number of cells", 1, MAX_CELLS)
        return cls(np.linspace(as_number(lower, "lower"), as_number(upper, "upper"), count + 1))

    def locate(self, x: Array, side: str = "left") -> Array:
        """The cell of each point. `side` is the neighbour that a breakpoint joins."""
        return self.breakpoints[1:-1].searchsorted(x, "left" if side == "left" else "right")

    def between(self, lower: float, upper: float) -> Array:
        """The edges of the pieces into which the mesh cuts [lower, upper]; none if they do not overlap."""
        lower, upper = max(lower, self.lower), min(upper, self.upper)
        inner = self.breakpoints[(self.breakpoints > lower) & (self.breakpoints < upper)]
        return np.concatenate([[lower], inner, [upper]]) if lower < upper else np.empty(0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and np.array_equal(self.breakpoints, other.breakpoints)

    def __hash__(self) -> int:
        return hash(self.breakpoints.tobytes())

    def __repr__(self) -> str:
        if self == Mesh.uniform(self.lower, self.upper, self.cells):
            return f"Mesh.uniform({self.lower}, {self.upper}, {self.cells})"
        return f"Mesh({self.breakpoints.tolist()})"
