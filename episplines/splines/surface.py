"""A 2-D spline with known coefficients."""

from collections.abc import Callable
from functools import cached_property, partial
from math import factorial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyder
from scipy.interpolate import NdBSpline

from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_floats, in_chunks
from episplines.numerics.frame import Partial
from episplines.splines.mesh import Mesh
from episplines.splines.plane import PlaneBasis


class ShearedSpline(NamedTuple):
    """A SciPy `spline` in u = matrix @ (x - centre). Call it on points x."""

    spline: NdBSpline
    matrix: Array
    centre: Array

    def __call__(self, x: Any) -> Array:
        return self.spline((np.asarray(x) - self.centre) @ self.matrix.T)


class Surface:
    """A solved 2-D epi-spline: call it on (..., 2) points. Past its mesh it follows its tails, or is NaN."""

    def __init__(self, basis: PlaneBasis, coefficients: Array) -> None:
        self.basis, self.coefficients, self.order = basis, coefficients, basis.order
        self._twist = coefficients[-1] if basis.twist else 0.0
        self._table = basis.coefficients(np.append(coefficients[:-1], 0) if basis.twist else coefficients)
        self._ends = np.array([line.landmarks[[0, -1]] for line in basis.lines]).T

    @property
    def mesh(self) -> tuple[Mesh, Mesh]:
        """The two meshes: in x, or in the u of `basis.frame` if that is sheared."""
        first, second = (Mesh(self._in_x(axis, line.landmarks)) for axis, line in enumerate(self.basis.lines))
        return first, second

    def _in_x(self, axis: int, u: Array) -> Array:
        frame = self.basis.frame
        return frame.centre[axis] + u * frame.inverse[axis, axis] if frame.is_upright else u

    @cached_property
    def _terms(self) -> Array:
        """The spline on each cell, in powers of the offsets from its middle: (power, power, cell)."""
        spaces, shapes = [line.space for line in self.basis.lines], []
        for space in spaces:
            middles, width = space.mesh.breakpoints[:-1] + space.mesh.widths / 2, space.order + 1
            shapes.append(np.array([space.local(middles, k).dense() / factorial(k) for k in range(width)]))
        return ((shapes[0] @ self._table)[:, None] @ shapes[1].swapaxes(1, 2)).reshape(width, width, -1)

    def _on_mesh(self, u: Array, orders: Partial) -> Array:
        meshes = self.basis.meshes
        cells = [mesh.locate(at) for mesh, at in zip(meshes, u.T, strict=True)]
        first, second = (
            u[:, k] - (meshes[k].breakpoints[:-1] + meshes[k].widths / 2)[cells[k]] for k in (0, 1)
        )
        terms, cell = self._terms, cells[0] * meshes[1].cells + cells[1]
        for axis in np.flatnonzero(orders):
            terms = polyder(terms, orders[axis], axis=axis)
        return horner(terms, cell, first, second)

    def __call__(self, x: Any, derivative: Any = (0, 0)) -> Any:
        points = read_pairs(x)
        frame, flat = self.basis.frame, points.reshape(-1, 2)
        u = frame.to_frame(flat)
        values = sum(
            factor * self.in_frame(u, inner) for inner, factor in frame.chain(read_partial(derivative))
        )
        # A point on the mesh's edge may round to just outside it.
        slack = 8 * np.finfo(float).eps * (np.abs(flat) + np.abs(frame.centre)) @ np.abs(frame.matrix.T)
        closed = np.array([[tail is None for tail in line.tails] for line in self.basis.lines]).T
        outside = (closed[0] & (u < self._ends[0] - slack)) | (closed[1] & (u > self._ends[1] + slack))
        return np.where(outside.any(axis=1), np.nan, values).reshape(points.shape[:-1])[()]

    def in_frame(self, u: Array, orders: Partial = (0, 0)) -> Array:
        """A derivative in u at (m, 2) points u. Past an edge with no tail it keeps its value at the edge."""
        nearest = np.clip(u, *self._ends)
        values = in_chunks(partial(self._on_mesh, orders=orders), nearest)
        if self.basis.tail_kinds == {"decay"}:
            outside = np.flatnonzero((nearest != u).any(axis=1))
            values[outside] = self.basis.product_rows(u[outside], orders).sparse() @ self._table.ravel()
            return values
        # Summing the tails one by one keeps the digits that their product would lose far away.
        growth = np.zeros(len(u))
        for axis, line in enumerate(self.basis.lines):
            for side, inside, shapes in line.beyond(u[:, axis], orders[axis]):
                if orders[axis]:
                    values[inside] = 0
                if not orders[1 - axis]:
                    growth[inside] += shapes[:, 1:] @ (
                        line.end_rows[side, 1:] @ self._table.take(0, 1 - axis)
                    )
        if self._twist and max(orders) < 2:
            growth += self._twist * u[:, 0] ** (1 - orders[0]) * u[:, 1] ** (1 - orders[1])
        return values + growth

    def on_grid(self, axes: tuple[Array, Array]) -> Array:
        """The values on a grid in u, as a matrix."""
        first, second = (line.rows(at) for line, at in zip(self.basis.lines, axes, strict=True))
        if self.basis.tail_kinds == {"decay"}:
            return first @ self._table @ second.T
        near = [first.copy(), second.copy()]
        for rows, line, at, ends in zip(near, self.basis.lines, axes, self._ends.T, strict=True):
            rows[at < ends[0]], rows[at > ends[1]] = line.end_rows[:, 0]
        growth = (first - near[0]) @ self._table[:, 0], (second - near[1]) @ self._table[0]
        along = np.column_stack(
            [near[0] @ self._table, growth[0], np.ones(len(first)), self._twist * axes[0]]
        )
        return along @ np.vstack([near[1].T, np.ones(len(second)), growth[1], axes[1]])

    def derivative(self, k: Any) -> Callable[[Any], Any]:
        """The partial derivative, of order k[0] in the first axis and k[1] in the second, as a function."""
        return partial(self, derivative=read_partial(k))

    def gradient(self, x: Any) -> Array:
        """The gradient at (..., 2) points, in the same shape."""
        return np.stack([self(x, (1, 0)), self(x, (0, 1))], axis=-1)

    def hessian(self, x: Any) -> Array:
        """The Hessian at (..., 2) points: (..., 2, 2)."""
        entries = np.stack([self(x, orders) for orders in ((2, 0), (1, 1), (0, 2))], axis=-1)
        return entries[..., [[0, 1], [1, 2]]]

    def integral(self, lower: Any, upper: Any) -> float:
        """The integral over the part of the box between two corners that lies within the mesh."""
        return float(self.basis.integral(read_pairs(lower), read_pairs(upper)) @ self.coefficients)

    def to_scipy(self) -> NdBSpline | ShearedSpline:
        """The part on the mesh as a `scipy.interpolate.NdBSpline` in x, wrapped if the mesh is sheared."""
        frame, lines = self.basis.frame, self.basis.lines
        knots = tuple(self._in_x(axis, line.space.knots.copy()) for axis, line in enumerate(lines))
        table = self.basis.coefficients(self.coefficients)
        spline = NdBSpline(knots, table, lines[0].space.order, extrapolate=False)
        return spline if frame.is_upright else ShearedSpline(spline, frame.matrix.copy(), frame.centre.copy())

    def __repr__(self) -> str:
        first, second = self.basis.meshes
        return f"<Surface of order {self.order!r} on {first.cells} x {second.cells} cells>"


def horner(terms: Array, cell: Array, first: Array, second: Array) -> Array:
    """The sum of terms[i, j, cell] first^i second^j: several times as quick as SciPy's `NdPPoly`."""
    total = np.zeros(first.shape)
    for row in terms[::-1]:
        part = np.zeros(first.shape)
        for term in row[:0:-1]:
            part += term.take(cell)
            part *= second
        total *= first
        total += part + row[0].take(cell)
    return total


def read_pairs(x: Any) -> Array:
    """Points of the plane, as an array of shape (..., 2)."""
    points = as_floats(x, "x")
    if points.shape[-1:] != (2,):
        raise InputError(f"points must have shape (m, 2), not {points.shape}")
    return points


def read_partial(k: Any) -> Partial:
    """The orders of a partial derivative."""
    if np.shape(k) != (2,):
        raise InputError(
            f"a derivative in two dimensions needs an order for each axis, like (1, 0), not {k!r}"
        )
    return as_count(k[0], "the derivative's order"), as_count(k[1], "the derivative's order")
