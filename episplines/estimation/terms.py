"""The integral facts, as smooth constraints on a spline's coefficients.

Hard ones are posed on a log scale, where they stay nearly linear however far the start is from them.
Values and gradients can be had for many splines at once, along a leading axis; curvature for only one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from episplines.constraints import records
from episplines.inputs import Array
from episplines.numerics.matrices import SparseForm, Square, outer
from episplines.numerics.quadrature import UNDERFLOW
from episplines.splines.grid import Grid
from episplines.splines.links import Link

_TINY = 1e-300
_BLOCK, _KEPT_BLOCKS = 1 << 18, 32


class Field:
    """A spline `s` on a grid, with each point's probability `mass` and its two derivatives in s.

    Given the coefficients of the `constant` function 1, it adds as much of that as makes the mass 1.
    """

    def __init__(self, grid: Grid, link: Link, x: Array, constant: Array | None = None) -> None:
        self.grid, self.link, self.x, self.s = grid, link, x, grid.design.apply(x.T).T
        least = 0.0 if constant is None else self.s.min(axis=-1, keepdims=True)
        if link.is_log:  # an exponential that underflows takes six times as long
            logs = least - self.s
            self.mass = np.exp(logs, out=np.zeros_like(logs), where=~(logs < UNDERFLOW))
        else:
            self.mass = np.maximum(self.s, 0)
        self.mass *= grid.weights
        if constant is not None:
            total = self.mass.sum(axis=-1, keepdims=True)
            shift = np.log(total) - least
            self.x, self.s = x + shift * constant, self.s + shift
            self.mass /= total
        self.total, self.bend = self.mass.sum(axis=-1), self.mass if link.is_log else 0 * grid.weights

    @cached_property
    def rate(self) -> Array:
        return -self.mass if self.link.is_log else np.broadcast_to(self.grid.weights, self.s.shape)


class Hessian:
    """A sum of weights on the grid's points, for one Gram product at the end, and of plain matrices."""

    def __init__(self) -> None:
        self.on_points: Array | float = 0.0
        self.matrix: Square | float = 0.0

    def total(self, grid: Grid) -> Square | None:
        """The sum; None if it is zero."""
        total = self.matrix + (
            grid.design.gram(np.asarray(self.on_points)) if np.any(self.on_points) else 0.0
        )
        return cast(Square, total) if isinstance(total, SparseForm) or np.any(total) else None


Curvature = Callable[[Any, Hessian], None]
"""Adds a function's Hessian, times a multiplier, to a `Hessian`."""


class Local(NamedTuple):
    """Functions at one field: their values, and on demand their gradients and curvature."""

    values: Any
    expand: Callable[[], tuple[Array, Curvature]]


class Term(Protocol):
    """Constraints lower <= values <= upper, one for each of `facts`."""

    @property
    def facts(self) -> Sequence[Any]: ...
    @property
    def lower(self) -> Any: ...
    @property
    def upper(self) -> Any: ...

    def at(self, field: Field) -> Local: ...

    def units(self, field: Field) -> Any:
        """How much each value changes for one unit of the user's quantity."""


class Mass:
    """The log of the total mass is zero."""

    facts, lower, upper = (None,), 0.0, 0.0

    def at(self, field: Field) -> Local:
        def curvature(multiplier: Array, hessian: Hessian) -> None:
            if abs(multiplier[0]) > 1e-3:  # it is zero unless some fact resists a rescaling of the density
                hessian.on_points += multiplier[0] * field.bend / field.total

        pull, total = field.grid.design.pull, field.total
        return Local(np.log(total), lambda: (pull(field.rate) / total[..., None], curvature))

    def units(self, field: Field) -> float:
        return 1.0


class Balance(NamedTuple):
    """A function's `values` on the grid. E(values - limit) is not negative, not positive, or zero."""

    fact: Any
    values: Array
    limit: float
    lower: float
    upper: float


class Balances:
    """Limits t on expectations of f, each as log E max(f - t, 0) against log E max(t - f, 0).

    For a probability that is its log odds. The values are times `factor`.
    """

    def __init__(self, rows: Sequence[Balance], factor: float = 1) -> None:
        self.facts, self._rows, self._factor = [row.fact for row in rows], rows, factor
        self.lower, self.upper = np.array([(row.lower, row.upper) for row in rows]).T
        self._block = max(_BLOCK // len(rows[0].values), 1)
        self._kept = list(self._made()) if len(rows) <= _KEPT_BLOCKS * self._block else None

    def _made(self) -> Iterator[Array]:
        """Each row's part above its limit and then below it, a few rows at a time: 2-D grids are large."""
        for start in range(0, len(self._rows), self._block):
            rows = self._rows[start : start + self._block]
            parts = np.empty((len(rows), 2, len(rows[0].values)))
            for row, (above, below) in zip(rows, parts, strict=True):
                np.negative(np.subtract(row.values, row.limit, out=above), out=below)
            yield np.maximum(parts, 0, out=parts).reshape(2 * len(rows), -1)

    def _means(self, field: Field) -> Array:
        return np.concatenate([field.mass @ parts.T for parts in self._kept or self._made()], axis=-1) + _TINY

    def at(self, field: Field) -> Local:
        means, pull = self._means(field), field.grid.design.pull

        def expand() -> tuple[Array, Curvature]:
            pulled = [pull(parts * field.rate[..., None, :]) for parts in self._kept or self._made()]
            gradients = np.concatenate(pulled, axis=-2) / means[..., None]

            def curvature(multipliers: Array, hessian: Hessian) -> None:
                signed = np.outer(multipliers, [self._factor, -self._factor]).ravel()
                for block, parts in enumerate(self._kept or self._made()):
                    hessian.on_points += (
                        (signed / means)[2 * self._block * block :][: len(parts)] @ parts * field.bend
                    )
                hessian.matrix -= outer(gradients, signed)

            return self._factor * (gradients[..., ::2, :] - gradients[..., 1::2, :]), curvature

        logs = self._factor * np.log(means)
        return Local(logs[..., ::2] - logs[..., 1::2], expand)

    def units(self, field: Field) -> Array:
        if self._factor != 1:  # a soft probability's multiplier is for its log odds
            return np.full(len(self.facts), 1 / self._factor)
        return 1 / self._means(field)[::2]


@dataclass
class Rescaled:
    """One quantity q, held within limits as q / scale, or as log(q + scale) if `logged`."""

    fact: Any
    quantity: Callable[[Field], Local]
    limits: tuple[float, float]
    scale: float
    logged: bool

    def __post_init__(self) -> None:
        self.facts = (self.fact,)
        self.lower, self.upper = map(self._convert, self.limits)

    @np.errstate(divide="ignore")
    def _convert(self, value: float) -> float:
        return np.log(np.fmax(value + self.scale, 0)) if self.logged else value / self.scale

    def _unit(self, value: float) -> float:
        return 1 / (value * self.logged + self.scale + _TINY)

    def at(self, field: Field) -> Local:
        value, inner = self.quantity(field)
        unit = self._unit(value)

        def expand() -> tuple[Array, Curvature]:
            gradient, inner_curvature = inner()
            gradient = (gradient.T * unit).T

            def curvature(multiplier: Array, hessian: Hessian) -> None:
                inner_curvature(multiplier[0] * unit, hessian)
                if self.logged:
                    hessian.matrix -= outer(gradient[None], multiplier[0])

            return gradient, curvature

        return Local(self._convert(value), expand)

    def units(self, field: Field) -> float:
        return self._unit(self.quantity(field).values)


def statistic(bound: records.StatisticBound, field: Field) -> Local:
    """A statistic of the normalised density."""
    alive, total = np.atleast_2d(field.grid.weights * field.rate).any(axis=0), field.total[..., None]
    if not np.isfinite(total).any() or not alive.any():
        return Local(field.total * np.nan, lambda: (field.x * np.nan, lambda *_: None))
    points, shares = field.grid.points[alive], field.mass[..., alive] / total
    measured = [bound.measure(points, row) for row in np.atleast_2d(shares)]

    def centred(rows: Array) -> Array:
        spread = np.zeros((*rows.shape[:-1], alive.size))
        spread[..., alive] = (rows - (shares * rows).sum(axis=-1, keepdims=True)) / total
        return spread

    def expand() -> tuple[Array, Curvature]:
        effect = centred(np.reshape([one.influence for one in measured], shares.shape))

        def curvature(multiplier: float, hessian: Hessian) -> None:
            hessian.on_points += multiplier * effect * field.bend
            *_, features, coupling = measured[0]
            if features is not None and coupling is not None:
                moves = field.grid.design.pull(centred(features.T) * field.rate)
                bends, axes = np.linalg.eigh(coupling)
                hessian.matrix += outer(axes.T @ moves, multiplier * bends)

        return field.grid.design.pull(effect * field.rate), curvature

    return Local(np.reshape([one.value for one in measured], field.total.shape)[()], expand)


def information(bound: records.InformationBound, field: Field) -> Local:
    """The Fisher information."""
    grid = field.grid
    designs = [
        grid.slope(axis) for axis in (range(grid.points.shape[1]) if bound.axis is None else [bound.axis])
    ]
    slopes = [design.apply(field.x.T).T for design in designs]
    rate = field.link.log_rates(field.s)[0]

    def expand() -> tuple[Array, Curvature]:
        bends = [grid.weights * np.array(field.link.information_bends(field.s, slope)) for slope in slopes]

        def curvature(multiplier: float, hessian: Hessian) -> None:
            for design, (_, _, by_value, mixed, by_slope) in zip(designs, bends, strict=True):
                cross = grid.design.gram(mixed, design)
                hessian.on_points += multiplier * by_value
                hessian.matrix += multiplier * (cross + cross.T + design.gram(by_slope))

        pulls = [
            grid.design.pull(bend[0]) + design.pull(bend[1])
            for design, bend in zip(designs, bends, strict=True)
        ]
        return np.sum(pulls, axis=0), curvature

    return Local(sum((field.mass * (rate * slope) ** 2).sum(axis=-1) for slope in slopes), expand)


def divergence(bound: records.DivergenceBound, elsewhere: float, field: Field) -> Local:
    """The integral of a term in the log density, plus its fixed part `elsewhere`, off the grid."""
    grid, log_density = field.grid, field.link.log_density(field.s)
    floored = np.maximum(log_density, -1e30 if field.link.is_log else UNDERFLOW)
    points = np.tile(grid.points, (field.total.size, 1))
    term, first, second = np.reshape(
        np.broadcast_arrays(*bound.term(points, floored.ravel())), (3, *floored.shape)
    )

    def expand() -> tuple[Array, Curvature]:
        rate, bend = field.link.log_rates(field.s)

        def curvature(multiplier: float, hessian: Hessian) -> None:
            hessian.on_points += multiplier * grid.weights * (second * rate**2 + first * bend)

        return grid.design.pull(grid.weights * first * rate), curvature

    return Local(term @ grid.weights + elsewhere, expand)
