"""A 1-D spline with known coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from math import factorial
from typing import Any, Protocol

import numpy as np
from scipy.interpolate import BSpline, PPoly

from episplines.inputs import Array, as_count, as_floats
from episplines.splines.space import SplineSpace
from episplines.splines.tails import Tail


class Basis(Protocol):
    """What a solved spline asks of `LineBasis`."""

    space: SplineSpace
    size: int
    landmarks: Array
    tails: tuple[Tail | None, Tail | None]

    @property
    def end_rows(self) -> Array: ...
    def beyond(self, x: Array, derivative: int) -> Iterator[tuple[int, Array, Array]]: ...
    def state(self) -> dict[str, Any]: ...


class Spline:
    """A solved epi-spline: call it on points. Beyond its mesh it follows its tails, or is NaN without one."""

    def __init__(self, basis: Basis, coefficients: Array) -> None:
        self.basis, self.coefficients = basis, coefficients
        self.mesh, self.order = basis.space.mesh, basis.space.order

    @cached_property
    def _mirrored(self) -> PPoly:
        """The spline as a function of -x, since SciPy's cells are closed on the other side."""
        space, mesh = self.basis.space, self.mesh
        columns, values = space.taylor(mesh.breakpoints[1:], self.order + 1)
        factors = [(-1) ** j / factorial(j) for j in range(self.order + 1)]
        terms = (np.vecdot(values, self.coefficients[columns][:, None]) * factors).T[::-1, ::-1].copy()
        return PPoly.construct_fast(terms, -mesh.breakpoints[::-1], extrapolate=False)

    def __call__(self, x: Any, derivative: int = 0) -> Any:
        points = as_floats(x, "x")
        flat = points.ravel()
        values = self._mirrored(-flat, derivative)
        if derivative % 2:
            values = -values
        for index, inside, shapes in self.basis.beyond(flat, derivative):
            value, slope, bend = self.basis.end_rows[index] @ self.coefficients
            # A bend that rounding left below zero would turn a quadratic tail back up.
            values[inside] = shapes @ [value, slope, max(bend, 0.0)]
        return values.reshape(points.shape)[()]

    def derivative(self, k: int = 1) -> Callable[[Any], Any]:
        """The k-th derivative, as a function."""
        return partial(self, derivative=as_count(k, "the derivative's order"))

    def integral(self, lower: float, upper: float) -> float:
        """The integral from `lower` to `upper`; NaN unless both are within the mesh."""
        return float(self._mirrored.integrate(-upper, -lower))

    def to_scipy(self) -> BSpline:
        """The part on the mesh as a `scipy.interpolate.BSpline` in x, which is NaN outside it."""
        return BSpline(self.basis.space.knots.copy(), self.coefficients.copy(), self.order, extrapolate=False)

    def __repr__(self) -> str:
        mesh = self.mesh
        return f"<Spline of order {self.order} on {mesh.cells} cells from {mesh.lower:g} to {mesh.upper:g}>"
