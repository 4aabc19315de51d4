"""Quadratures that follow a 2-D spline density, and functions of it, out into its tails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.cubature import (
    MAX_NODES,
    NO_LINES,
    Pair,
    Rule,
    crossings,
    grid_points,
    product_rule,
    refine,
    with_upright_lines,
)
from episplines.numerics.quadrature import UNDERFLOW, gauss
from episplines.splines.surface import Surface

Integrand = Callable[[Array, Array], Array]
"""A function of (m, 2) points x and the log density there."""

_TAIL_STEPS = 0.3 * 3.0 ** np.arange(12)
_NEGLIGIBLE = 1e-15


@dataclass(frozen=True, eq=False)
class Panels:
    """Chooses panels in the spline's frame, for the density and for `integrands` that bend on `kinks`."""

    spline: Surface
    is_log: bool
    area: SupportRegion
    integrands: Sequence[Integrand] = ()
    kinks: Array = field(default_factory=NO_LINES.copy)
    with_information: bool = False

    @cached_property
    def lines(self) -> Array:
        """The kinks and the area's borders, in the frame."""
        return self.spline.basis.frame.lines(np.concatenate([self.area.borders, self.kinks]))

    def allows(self, u: Array) -> Array:
        """Which points of the frame lie in the area."""
        return (
            self.area.allows(self.spline.basis.frame.to_user(u))
            if len(self.area.borders)
            else np.ones(len(u), bool)
        )

    def touched(self, edges: Pair) -> Array:
        """Which panels hold some of the area."""
        middles = gauss(edges[0], 1)[0], gauss(edges[1], 1)[0]
        crossed = crossings(edges, self.spline.basis.frame.lines(self.area.borders))[1].any(axis=2)
        return crossed | self.allows(grid_points(middles)).reshape(crossed.shape)

    def log_density(self, axes: Pair) -> Array:
        """The log density on a grid, as if the area were the whole plane."""
        s = self.spline.on_grid(axes)
        with np.errstate(divide="ignore"):
            return np.negative(s, out=s) if self.is_log else np.log(np.maximum(s, 0))

    def edges(self, count: int, tolerance: float, gauss_gain: int = 2, most: int = MAX_NODES) -> Pair:
        """Panels on which `count` nodes a side reach a relative `tolerance`: see `cubature.refine`."""
        return refine(
            lambda edges: self._values(edges, count), self._reach[0], count, tolerance, gauss_gain, most, 1
        )

    def rule(self, edges: Pair, count: int) -> Rule:
        """The rule on those panels, with points in the frame and weights in x."""
        rule = product_rule(edges, count, self.lines, self.allows)
        return rule._replace(weights=rule.weights / self.spline.basis.frame.area)

    @property
    def diverges(self) -> Array:
        """Which of the integrands still matter where the density underflows, or the panels must end."""
        return self._reach[1][1:]

    @cached_property
    def _reach(self) -> tuple[Pair, Array]:
        """The mesh and ever wider panels beyond it, for as far as anything integrated is notable."""
        basis = self.spline.basis
        lower, upper = basis.frame.box(self.area.lower, self.area.upper)
        wide = []
        for axis, line in enumerate(basis.lines):
            tails = [
                line.landmarks[-side] + (2 * side - 1) * tail.length * _TAIL_STEPS
                for side, tail in enumerate(line.tails)
                if tail
            ]
            wide.append(
                np.unique(np.clip(np.concatenate([line.landmarks, *tails]), lower[axis], upper[axis]))
            )
        edges = with_upright_lines((wide[0], wide[1]), self.lines)
        masses = np.abs(self._values(edges, 2, only_smooth=False)) * np.outer(
            *(np.diff(axis).repeat(2) for axis in edges)
        )
        masses /= masses.sum(axis=(1, 2), keepdims=True) + 1e-300
        kept, diverges = [], np.zeros(len(masses), bool)
        for axis, line in enumerate(basis.lines):
            strips = masses.sum(axis=2 - axis)
            alive = np.flatnonzero(strips[0] > 0)[[0, -1]] if strips[0].any() else [0, -1]
            open_ends = np.isinf([lower[axis], upper[axis]]) & np.array([bool(tail) for tail in line.tails])
            diverges |= np.any((strips[:, alive] > 1e-3) & open_ends, axis=1)
            notable = np.flatnonzero(strips.max(axis=0) > _NEGLIGIBLE) // 2
            first, last = np.searchsorted(edges[axis], line.landmarks[[0, -1]])
            kept.append(
                edges[axis][max(notable.min(initial=first + 1) - 1, 0) : notable.max(initial=last - 2) + 3]
            )
        return (kept[0], kept[1]), diverges

    def _slopes_squared(self, axes: Pair) -> Array:
        (first, second), table = (
            self.spline.basis.lines,
            self.spline.basis.coefficients(self.spline.coefficients),
        )
        return np.sum(
            [(first.rows(axes[0], 1 - k) @ table @ second.rows(axes[1], k).T) ** 2 for k in (0, 1)], axis=0
        )

    def _values(self, edges: Pair, count: int, only_smooth: bool = True) -> Array:
        """The density and the integrands at the nodes. A kink looks like an error: `only_smooth` skips it."""
        (u, along_u), (v, along_v) = (gauss(axis, count) for axis in edges)
        log_density = self.log_density((u, v))
        values = np.zeros((1 + len(self.integrands) + self._has_poles, len(u), len(v)))

        def by_node(by_panel: Any) -> Array:
            return by_panel.repeat(count, axis=0).repeat(count, axis=1)

        allowed: Any = True
        touched: Any = True
        if len(self.lines) or self.integrands:
            points = self.spline.basis.frame.to_user(grid_points((u, v)))
            allowed = self.area.allows(points).reshape(log_density.shape)
            touched = by_node(self.touched(edges))
        density = np.subtract(log_density, log_density.max(where=allowed, initial=-1e300), out=values[0])
        is_seen = (density > UNDERFLOW) & touched
        np.exp(np.clip(density, UNDERFLOW, 10, out=density), out=density)
        density[~is_seen] = 0
        # The polynomial factor makes the tails count as they do in the moments.
        masses = along_u * (density @ along_v), along_v * (along_u @ density)
        squares = [x * x / max(4, m @ x**2 / (m.sum() + 1e-300)) for x, m in zip((u, v), masses, strict=True)]
        density *= 1 + squares[0][:, None]
        density *= 1 + squares[1]
        if self.integrands:
            smooth = np.flatnonzero(
                allowed & ~by_node(crossings(edges, self.lines)[1].any(axis=2) & only_smooth)
            )
            points, logs = points.T.take(smooth, 1).T, log_density.ravel()[smooth]
            with np.errstate(all="ignore"):
                for row, integrand in zip(values[1:], self.integrands, strict=False):
                    row.ravel()[smooth] = integrand(points, logs)
        if self._has_poles:
            root = np.exp(log_density / 2)
            values[-1] = touched * (self._slopes_squared((u, v)) / (root + 1e-9 * root.max()) ** 2)
        values[1:][np.isnan(values[1:])] = 0
        np.clip(values[1:], -1e200, 1e200, out=values[1:])
        return values

    @property
    def _has_poles(self) -> bool:
        """Under the identity link, the information has them where the density is nearly zero."""
        return self.with_information and not self.is_log


def weighted(function: Callable[[Array], Array]) -> Integrand:
    """The integrand of a function's expectation."""

    def integrand(points: Array, log_density: Array) -> Array:
        values, alive = np.zeros(len(points)), np.flatnonzero(log_density > -740)
        values[alive] = np.exp(log_density[alive]) * function(points.T.take(alive, 1).T)
        return values

    return integrand
