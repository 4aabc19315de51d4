"""A problem's quadratic model around a point, and the steps that it suggests."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, lapack, orth

from episplines.inputs import Array
from episplines.numerics.matrices import SparseForm, Square, dense, outer, row_sizes, stack
from episplines.solvers.backends import Backend
from episplines.solvers.interior import newton_step
from episplines.solvers.problem import Point
from episplines.solvers.step import Step
from episplines.solvers.table import ROUNDING, Table

_LEAST_CURVATURE = 1e-3
MOST_DENSE_ROWS = 30
_WORTH_A_GUESS = 150


class Trial(NamedTuple):
    """A step and its `change` in x, with the row values and the change in the objective that it expects."""

    step: Array
    change: Array
    values: Array
    curvature: float
    objective_change: float
    multipliers: Array
    cone_multipliers: Array


class LocalModel:
    """The objective to second order and the constraints to first, around `point`.

    `paid` marks the rows that the last step paid to miss: they have multipliers, but do not fix the step.
    """

    def __init__(
        self,
        table: Table,
        point: Point,
        multipliers: Array,
        damping: float,
        paid: Array | bool = False,
        cone_multipliers: Array | None = None,
    ) -> None:
        self.table, self.x, self.values = table, point.x, table.values(point)
        self.guess, self.cone_guess = multipliers, cone_multipliers
        self.may_damp = damping < 1e-2 and multipliers[table.linear :].any()
        gradient, jacobian = point.derivatives()
        self.gradient = gradient @ table.directions
        self.matrix = table.reduce(stack([table.matrix, jacobian]))
        self.movable = row_sizes(self.matrix) != 0
        self.slack = table.rounding(self.x) * (table.lower < table.upper)
        convex, remainder = point.hessians(multipliers[table.linear :])
        self.hessian = self.convex = _damped(table.reduce_square(convex), damping)
        if remainder is not None and table.is_sparse:
            self.hessian = self.convex + _thinned(
                SparseForm.of(table.reduce_square(remainder)), SparseForm.of(self.convex)
            )
        elif remainder is not None:
            active = (multipliers != 0) & ~(table.soft[table.group] | paid)
            self.hessian = self.convex = _convexified(
                np.asarray(self.convex),
                np.asarray(table.reduce_square(remainder)),
                dense(self.matrix[active]),
            )

    def solve(
        self, backend: Backend, level: float, elastic: bool, shift: Array | float = 0.0
    ) -> Trial | None:
        """The best step. Hard smooth constraints may be missed at a price if `elastic`.

        `shift` is added to the rows' values: the curvature that an earlier trial revealed.
        """
        trial = self._solve(backend, level, elastic, shift)
        if self.hessian is not self.convex:
            # No eigenvalues can be had in linear time, so the step itself must show that the model is convex.
            if trial and trial.curvature >= _LEAST_CURVATURE * trial.step @ (self.convex @ trial.step):
                return trial
            self.hessian = self.convex
            return self._solve(backend, level, elastic, shift)
        return trial

    def _solve(self, backend: Backend, level: float, elastic: bool, shift: Array | float) -> Trial | None:
        table, values = self.table, self.values + shift
        lower, upper = table.lower - values - self.slack, table.upper - values + self.slack
        giving = table.soft | (table.elastic & elastic)
        fixed = ~(self.movable | giving[table.group])
        if fixed.any():
            if np.any(fixed & ((lower > 1e-7) | (upper < -1e-7))):
                return None
            lower[fixed], upper[fixed] = -np.inf, np.inf
        step = Step(self.hessian, self.gradient, self.matrix, lower, upper, None, self.x, table.directions)
        source = np.arange(len(values))
        if giving.any():
            step, source = _with_misses(step, table, giving, level)
        if len(self.gradient) > _WORTH_A_GUESS or table.cones:
            guess = np.pad(self.guess[source], (0, len(step.lower) - len(source)))
            step = replace(step, guess=guess, may_be_rough=True)
        if table.cones:
            rounding = ROUNDING * table.cones.rounding(self.x)
            step = replace(
                step, cones=table.cones.for_step(self.x, step.directions, rounding, self.cone_guess)
            )
        move = backend.solve(replace(step, may_fail=True) if self.may_damp or np.ndim(shift) else step)
        if move is None:
            return None
        y = move.change[: len(self.gradient)]
        curvature = float(y @ (self.hessian @ y))
        return Trial(
            y,
            table.directions @ y,
            values + self.matrix @ y,
            curvature,
            float(self.gradient @ y) + curvature / 2,
            np.bincount(source, move.multipliers[: len(source)], len(values)),
            move.cone_multipliers,
        )

    def restore(self, backend: Backend, point: Point, near: float) -> Array | None:
        """The shortest step from `point` that brings every hard row to its limits; None if none is found.

        Smooth constraints need come only `near`, which keeps facts that repeat each other from clashing.
        """
        table = self.table
        values, slack = table.values(point), table.rounding(point.x) * (table.lower < table.upper)
        slack += table.leeway(near)
        hard = ~table.soft[table.group] & self.movable
        rows = self.matrix[hard], (table.lower - values - slack)[hard], (table.upper - values + slack)[hard]
        cones = table.cones
        cones = cones and cones.for_step(point.x, table.directions, ROUNDING * cones.rounding(point.x))
        move = backend.solve(Step(self.convex, 0 * self.gradient, *rows, cones, point.x, table.directions))
        return None if move is None else table.directions @ move.change


def _damped(hessian: Square, damping: float) -> Square:
    if isinstance(hessian, SparseForm):
        return hessian + sparse.diags_array(1e-13 * hessian.base.diagonal() + damping)
    np.fill_diagonal(hessian, (1 + 1e-13) * hessian.diagonal() + damping)
    return hessian


def _with_misses(step: Step, table: Table, giving: Array, level: float) -> tuple[Step, Array]:
    """`step` with one more unknown for each group that is `giving`: its miss. Also, each new row's source."""
    linear, quadratic = (price[giving] for price in table.prices(level))
    gives, size, count = giving[table.group], len(step.gradient), len(linear)
    sides = [
        np.flatnonzero(side)
        for side in (~gives, gives & (step.lower > -np.inf), gives & (step.upper < np.inf))
    ]
    source, signs = np.concatenate(sides), np.repeat([0.0, 1.0, -1.0], list(map(len, sides)))
    misses = (table.group[source, None] == np.flatnonzero(giving)) * signs[:, None]
    floors = np.eye(count, size + count, size)[linear > 0]
    if isinstance(step.hessian, SparseForm):
        hessian: Square = SparseForm.joined([step.hessian, sparse.diags_array(quadratic)])
    else:
        hessian = np.diag(np.concatenate([np.zeros(size), quadratic]))
        hessian[:size, :size] = step.hessian
    widened = Step(
        hessian,
        np.concatenate([step.gradient, linear]),
        stack([stack([step.matrix[source], misses], axis=1), floors]),
        np.concatenate([np.where(signs < 0, -np.inf, step.lower[source]), np.zeros(len(floors))]),
        np.concatenate([np.where(signs > 0, np.inf, step.upper[source]), np.full(len(floors), np.inf)]),
        None,
        step.origin,
        stack([step.directions, np.zeros((len(step.origin), count))], axis=1),
    )
    return widened, source


def _thinned(remainder: SparseForm, convex: SparseForm) -> Square:
    """`remainder`; or if it has many dense rows, its part in the few directions where it rivals `convex`."""
    if remainder.dense_rows <= MOST_DENSE_ROWS:
        return remainder
    axes = np.random.default_rng(0).standard_normal((convex.shape[0], MOST_DENSE_ROWS))
    for _ in range(3):  # subspace iteration, with convex @ axes = forces
        forces = np.linalg.qr(remainder @ axes)[0]
        axes = -newton_step(convex, forces)
    if not np.isfinite(axes).all():
        return 0.0 * convex
    lengths, turn = np.linalg.eigh(axes.T @ forces)
    unit = turn[:, lengths > 1e-13 * lengths[-1]] / np.sqrt(lengths[lengths > 1e-13 * lengths[-1]])
    bends, turn = np.linalg.eigh((axes @ unit).T @ (remainder @ (axes @ unit)))
    return outer((forces @ unit @ turn).T, np.maximum(np.abs(1 + bends), 2 * _LEAST_CURVATURE) - 1)


def _convexified(convex: Array, remainder: Array, active: Array) -> Array:
    """convex + remainder if that is safely positive definite; else the same along the active constraints.

    Across them the constraints fix the step, so any curvature serves.
    """
    if _is_definite((1 - _LEAST_CURVATURE) * convex + remainder):
        return convex + remainder
    root, failed = lapack.dpotrf(convex)
    if failed or not np.isfinite(remainder.sum()):
        return convex
    if len(active):
        rows = lapack.dtrtrs(root, active.T, trans=1)[0]
        axes = orth(rows / (np.linalg.norm(rows, axis=0) + 1e-300), 1e-8)
        across, forces = lapack.dtrtrs(root, axes)[0] if axes.size else axes, root.T @ axes
        remainder = remainder - remainder @ across @ forces.T
        remainder -= forces @ (across.T @ remainder)
        if _is_definite((1 - _LEAST_CURVATURE) * convex + remainder):
            return convex + remainder
    whitened = lapack.dsygst(remainder, root)[0]
    bends, axes = eigh(
        whitened, lower=False, subset_by_value=(-np.inf, _LEAST_CURVATURE - 1), check_finite=False
    )
    forces = root.T @ axes
    return (
        convex + remainder + forces * (np.maximum(np.abs(1 + bends), _LEAST_CURVATURE) - 1 - bends) @ forces.T
    )


def _is_definite(matrix: Array) -> bool:
    return not lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)[1]
