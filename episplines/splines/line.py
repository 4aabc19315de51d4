"""A spline space with its tails: the functions on the whole line from which a 1-D fit chooses."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from episplines.inputs import Array
from episplines.numerics.matrices import DENSE_SIZE, Matrix, stack
from episplines.numerics.quadrature import subdivide
from episplines.numerics.vectors import among, gaps_of
from episplines.splines.mesh import Mesh
from episplines.splines.solved import Spline
from episplines.splines.space import LocalRows, SplineSpace
from episplines.splines.tails import Tail

_CHUNK = 1 << 16
_FAR = 1e12
_DENSE_ENTRIES = 300_000


class LineBasis:
    """Dense rows for a spline and its optional left and right tails."""

    def __init__(self, space: SplineSpace, tails: tuple[Tail | None, Tail | None] = (None, None)) -> None:
        self.space, self.tails = space, tails
        self.size = space.size
        self.landmarks = space.mesh.breakpoints
        self.constant = np.ones(self.size)
        """The coefficients of the function 1 (tails that decay aside)."""

    @cached_property
    def end_rows(self) -> Array:
        """Value, outward slope and bend at the left and right ends of the mesh: (2, 3, size)."""
        rows, width = np.zeros((2, 3, self.size)), self.space.order + 1
        rows[0, :, :width], rows[1, :, -width:] = self.space.taylor(self.landmarks[[0, -1]], 3)[1]
        rows[0, 1] *= -1
        if self.space.order == 0 and self.size > 1:  # a step function has no slope: use its last step's
            for side, (outer, inner) in enumerate(((0, 1), (-1, -2))):
                rows[side, 1, [outer, inner]] = (
                    np.array([2, -2]) / self.space.mesh.widths[[outer, inner]].sum()
                )
        return rows

    def beyond(self, x: Array, derivative: int, side: str = "left") -> Iterator[tuple[int, Array, Array]]:
        """For each tail that holds some of `x`: its side, those points' indices, and `Tail.shapes` in x."""
        for index, tail in enumerate(self.tails):
            if tail:
                distance = x - self.landmarks[-1] if index else self.landmarks[0] - x
                inside = (distance >= 0 if side == ("left", "right")[index] else distance > 0).nonzero()[0]
                if len(inside):
                    shapes = tail.shapes(distance[inside], derivative)
                    yield index, inside, -shapes if derivative % 2 and not index else shapes

    def rows(self, x: Array, derivative: int = 0, side: str = "left") -> Array:
        """The map from coefficients to a derivative at `x`; at a breakpoint, its limit from `side`."""
        matrix = self.space.local(x.clip(self.landmarks[0], self.landmarks[-1]), derivative, side).dense()
        for index, inside, shapes in self.beyond(x, derivative, side):
            matrix[inside] = shapes @ self.end_rows[index]
        return matrix

    def matrix(self, x: Array, derivative: int = 0) -> Matrix:
        """`rows`, sparse if they are many or long."""
        is_small = self.size <= DENSE_SIZE and len(x) * self.size <= _DENSE_ENTRIES
        return self.rows(x, derivative) if is_small else local_rows(self, x, derivative).sparse()

    def total(self, x: Array, counts: Array) -> Array:
        """counts @ rows(x), in chunks whose memory does not grow with the number of points."""
        total = np.zeros(self.size)
        for start in range(0, len(x), _CHUNK):
            points, weights = x[start : start + _CHUNK], counts[start : start + _CHUNK].copy()
            for index, inside, shapes in self.beyond(points, 0):
                total += weights[inside] @ shapes @ self.end_rows[index]
                weights[inside] = 0
            local = self.space.local(np.clip(points, self.landmarks[0], self.landmarks[-1]))
            total += np.bincount(local.columns.ravel(), (local.values * weights[:, None]).ravel(), self.size)
        return total

    def hull(self, derivative: int, lower: float, upper: float, parts: int = 1) -> tuple[Matrix, Array]:
        """Rows whose least and greatest values enclose a derivative on [lower, upper], and where each sits.

        Cutting each cell into more `parts` makes the enclosure tighter.
        """
        degree = max(self.space.order - derivative, 0)
        blocks, places = [np.empty((0, self.size))], [np.empty(0)]
        edges = self.space.mesh.between(lower, upper)
        if len(edges):
            edges = subdivide(edges, parts) if degree > 1 and parts > 1 else edges
            at = edges[:-1, None] + gaps_of(edges)[:, None] * (
                np.arange(degree + 1) / degree if degree else 0.5
            )
            distinct = np.ones(at.shape, bool)
            if degree:  # where the derivative is continuous, a piece starts with the row that ended the last
                distinct[1:, 0] = among(edges[1:-1], self.space.breaks(derivative))
            blocks.append(self.space.bernstein(edges, derivative).matrix()[distinct.ravel()])
            places.append(at[distinct])
        for index, tail in enumerate(self.tails):
            end, direction = self.landmarks[-index], 2 * index - 1
            near, far = sorted([direction * (lower - end), direction * (upper - end)])
            if tail and far > 0:
                distance = np.array([max(near, 0), min(far, _FAR * tail.length)])
                blocks.append(
                    tail.shapes(distance, derivative) * direction**derivative @ self.end_rows[index]
                )
                places.append(end + direction * distance * (1 + 1e-9) + direction * 1e-9 * tail.length)
        return stack(blocks), np.concatenate(places)

    def breaks(self, derivative: int) -> Array:
        """The points at which a derivative may jump."""
        kinked = [
            self.landmarks[-index]
            for index, tail in enumerate(self.tails)
            if tail and derivative == 1 and (tail.kind == "decay" or self.space.order == 0)
        ]
        return np.concatenate([self.space.breaks(derivative), kinked])

    def solved(self, coefficients: Array) -> Spline:
        """The spline with these coefficients."""
        return Spline(self, coefficients)

    def state(self) -> dict[str, Any]:
        """What `from_state` needs."""
        tails = [tail and {"kind": tail.kind, "length": tail.length} for tail in self.tails]
        space = self.space
        return {"breakpoints": self.landmarks, "order": space.order, "jumps": space.jumps, "tails": tails}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "LineBasis":
        """The basis that `state` describes."""
        left, right = (tail and Tail(**tail) for tail in state["tails"])
        return cls(SplineSpace(Mesh(state["breakpoints"]), state["order"], state["jumps"]), (left, right))


def local_rows(line: LineBasis, x: Array, derivative: int = 0) -> LocalRows:
    """`line.rows` by their few non-zero entries."""
    columns, values, size = line.space.local(np.clip(x, *line.landmarks[[0, -1]]), derivative)
    if line.space.order == 0 and size > 1:  # a step function's tail leans on two steps
        columns, values = np.tile(columns, 2), np.column_stack([values, 0 * values])
    width = values.shape[1]
    for side, inside, shapes in line.beyond(x, derivative):
        columns[inside] = outermost = np.arange(width) + side * (size - width)
        values[inside] = shapes @ line.end_rows[side][:, outermost]
    return LocalRows(columns, values, size)
