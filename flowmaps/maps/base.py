"""What every map provides, and the root finder that inverts those with no closed form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from episplines.inputs import Array

_MOST_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Map(ABC):
    """An invertible map of points, shape (m, d). Its fields are arrays of floats, and define it fully."""

    @classmethod
    def of(cls, *fields: ArrayLike) -> Self:
        return cls(*(np.asarray(field, float) for field in fields))

    @abstractmethod
    def forward(self, x: Array) -> tuple[Array, Array]:
        """The images of the points, and the log of the Jacobian determinant at each."""

    @abstractmethod
    def inverse(self, y: Array) -> Array:
        """The points whose images are `y`."""

    @property
    def cost(self) -> int:
        """Roughly, the work of the `rough` map's `inverse` in units of one spline layer's."""
        return 1

    @property
    def rough(self) -> "Map":
        """The map in single precision, if that is much faster. It is ample for Sobol points."""
        return self


@dataclass(frozen=True, eq=False)
class AxisMap(Map):
    """An increasing map of one coordinate."""

    axis: Array

    @abstractmethod
    def stretch(self, x: Array) -> tuple[Array, Array]:
        """The images of values of the coordinate, and the log of the slope at each."""

    @abstractmethod
    def shrink(self, u: Array) -> Array:
        """The inverse of `stretch`."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        u, log_slope = self.stretch(x[:, int(self.axis)])
        return with_column(x, self.axis, u), log_slope

    def inverse(self, y: Array) -> Array:
        return with_column(y, self.axis, self.shrink(y[:, int(self.axis)]))


def squared_norms(y: Array) -> Array:
    return np.einsum("...j,...j->...", y, y)


def with_column(points: Array, axis: Array, column: Array) -> Array:
    points = points.copy(order="K")
    points[:, int(axis)] = column
    return points


def normal_logpdf(y: Array) -> Array:
    """The log density of the standard normal, the target of every flow."""
    return -0.5 * (squared_norms(y) + y.shape[-1] * np.log(2 * np.pi))


def solve_increasing(
    function: Callable[[Array, Array], tuple[Array, Array, Array | None]],
    target: Array,
    start: Array,
    lower: Array,
    upper: Array,
) -> Array:
    """Solve many increasing equations at once, by Halley's steps kept inside a shrinking bracket.

    `function(x, rows)` gives the values, slopes and second derivatives of equations `rows` at `x`; without
    the last, the steps are Newton's. SciPy's bracketing solver takes no slopes, and needs several times
    the evaluations on maps so near the identity.
    """
    roots = np.array(start)
    rows: Array = np.flatnonzero(np.isfinite(start))
    x, lower, upper, target = start[rows], lower[rows], upper[rows], target[rows]
    last_step, rounding = np.full_like(x, np.inf), float(np.finfo(x.dtype).eps)
    for _ in range(_MOST_ITERATIONS):
        if not len(rows):
            break
        value, slope, bend = function(x, rows)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            step = (target - value) / slope
            if bend is not None:
                step /= np.clip(1 + step * bend / (2 * slope), 0.5, 2)
        roots[rows] = x + step
        # The error after a step is about the cube of its length; by Newton's method, the square.
        short = rounding ** (0.385 if bend is None else 0.256)
        allowed = short / np.maximum(slope, 1) + 4 * rounding * np.abs(x)
        going = np.flatnonzero(~(np.abs(step) <= allowed))
        if len(going) < len(rows):
            rows, x, lower, upper, target, last_step, value, step = (
                part[going] for part in (rows, x, lower, upper, target, last_step, value, step)
            )
        lower, upper, moved = np.where(value < target, x, lower), np.where(value > target, x, upper), x + step
        wild = np.flatnonzero(~((moved >= lower) & (moved <= upper) & (np.abs(step) < 0.7 * last_step)))
        roots[rows[wild]] = moved[wild] = (lower[wild] + upper[wild]) / 2
        x, last_step = moved, np.abs(moved - x)
        if not last_step.all():  # a bracket has closed
            rows, x, lower, upper, target, last_step = (
                part[last_step > 0] for part in (rows, x, lower, upper, target, last_step)
            )
    return roots
