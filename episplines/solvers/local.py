"""A problem's quadratic model around a point, and the steps that it suggests."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from episplines.inputs import Array
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Point
from episplines.solvers.step import Step, inverse_root
from episplines.solvers.table import ROUNDING, Table

_LEAST_CURVATURE = 1e-3


class Trial(NamedTuple):
    """A step in x, with the row values and the change in the objective that the model expects."""

    change: Array
    values: Array
    objective_change: float
    multipliers: Array
    cone_multipliers: Array


class LocalModel:
    """The objective to second order and the constraints to first, around `point`."""

    def __init__(self, table: Table, point: Point, multipliers: Array, damping: float) -> None:
        self.table, self.x, self.values = table, point.x, table.values(point)
        gradient, jacobian = point.derivatives()
        self.gradient = gradient @ table.directions
        self.matrix = table.reduce(np.concatenate([table.matrix, jacobian]))
        convex, remainder = point.hessians(multipliers[table.linear :])
        self.hessian = table.directions.T @ convex @ table.directions
        np.fill_diagonal(self.hessian, (1 + 1e-13) * self.hessian.diagonal() + damping)
        if remainder is not None:
            active = (multipliers != 0) & ~table.soft[table.group]
            remainder = table.directions.T @ remainder @ table.directions
            self.hessian = _convexified(self.hessian, remainder, self.matrix[active])

    def solve(
        self, backend: Backend, level: float, elastic: bool, shift: Array | float = 0.0
    ) -> Trial | None:
        """The best step. Hard smooth constraints may be missed at a price if `elastic`.

        `shift` is added to the rows' values: the curvature that an earlier trial revealed.
        """
        table, size = self.table, len(self.gradient)
        values = self.values + shift
        slack = table.rounding(self.x) * (table.lower < table.upper)
        lower, upper = table.lower - values - slack, table.upper - values + slack
        giving = table.soft | (table.elastic & elastic)
        hessian, gradient, matrix, directions = self.hessian, self.gradient, self.matrix, table.directions
        source = np.arange(len(values))
        if giving.any():
            linear, quadratic = (price[giving] for price in table.prices(level))
            gives = giving[table.group]
            columns = table.group[:, None] == np.flatnonzero(giving)
            low, high = gives & np.isfinite(lower), gives & np.isfinite(upper)
            count, none = len(linear), np.full(len(values), np.inf)
            matrix = np.block(
                [
                    [matrix[~gives], columns[~gives]],
                    [matrix[low], columns[low]],
                    [matrix[high], -1.0 * columns[high]],
                    [np.zeros((count, size))[linear > 0], np.eye(count)[linear > 0]],
                ]
            )
            floors = np.zeros(np.count_nonzero(linear))
            source = np.concatenate([source[~gives], source[low], source[high]])
            lower = np.concatenate([lower[~gives], lower[low], -none[high], floors])
            upper = np.concatenate([upper[~gives], none[low], upper[high], floors + np.inf])
            hessian = np.diag(np.concatenate([np.zeros(size), quadratic]))
            hessian[:size, :size] = self.hessian
            gradient, directions = (
                np.concatenate([gradient, linear]),
                np.pad(directions, ((0, 0), (0, count))),
            )
        fixed = ~matrix.any(axis=1)
        if np.any(fixed & ((lower > 1e-7) | (upper < -1e-7))):
            return None
        lower[fixed], upper[fixed] = -np.inf, np.inf
        cones = table.cones and table.cones.for_step(
            self.x, directions, ROUNDING * table.cones.rounding(self.x)
        )
        move = backend.solve(Step(hessian, gradient, matrix, lower, upper, cones, self.x, directions))
        if move is None:
            return None
        y = move.change[:size]
        multipliers = np.bincount(source, move.multipliers[: len(source)], len(values))
        expected = float(self.gradient @ y + y @ self.hessian @ y / 2)
        return Trial(
            table.directions @ y, values + self.matrix @ y, expected, multipliers, move.cone_multipliers
        )

    def restore(self, backend: Backend, point: Point, near: float) -> Array | None:
        """The shortest step from `point` that brings every hard row to its limits; None if none is found.

        Smooth constraints need come only `near`, which keeps facts that repeat each other from clashing.
        """
        table = self.table
        values, slack = table.values(point), table.rounding(point.x) * (table.lower < table.upper)
        slack += table.leeway(near)
        hard = ~table.soft[table.group] & self.matrix.any(axis=1)
        rows = self.matrix[hard], (table.lower - values - slack)[hard], (table.upper - values + slack)[hard]
        cones = table.cones
        cones = cones and cones.for_step(point.x, table.directions, ROUNDING * cones.rounding(point.x))
        move = backend.solve(Step(self.hessian, 0 * self.gradient, *rows, cones, point.x, table.directions))
        return None if move is None else table.directions @ move.change


def _convexified(convex: Array, remainder: Array, active: Array) -> Array:
    """convex + remainder if that is safely positive definite; else the same along the active constraints.

    Across them the constraints fix the step, so any curvature serves.
    """
    if inverse_root((1 - _LEAST_CURVATURE) * convex + remainder) is not None:
        return convex + remainder
    back = inverse_root(convex)
    if back is None:
        return convex
    along = np.eye(len(back))
    if len(active):
        rows = active @ back
        across = orth((rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)).T, 1e-8)
        along -= across @ across.T
    bends, axes = np.linalg.eigh(along @ back.T @ remainder @ back @ along)
    forth = convex @ back @ axes
    return (forth * np.maximum(np.abs(1 + bends), _LEAST_CURVATURE)) @ forth.T
