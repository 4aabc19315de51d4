"""A curve's fit on one basis, in units that make the data's values of about unit size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from episplines.curves.grading import Grading, roughness_root
from episplines.curves.smoothing import Smoother
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.modelling.limits import Unknown, in_cvxpy
from episplines.numerics.matrices import by_size
from episplines.solvers.backends import DefaultBackend, choose_backend
from episplines.solvers.cones import Cones
from episplines.solvers.cvxpy_solvers import capable_solver, solve_quietly
from episplines.solvers.lazy import worst
from episplines.solvers.step import Step, inverse_root
from episplines.splines.blocks import Blocks, Bounds, stacked
from episplines.splines.conditions.compiler import Condition
from episplines.splines.domains import Domain
from episplines.splines.plane import kron

LOSSES = ("squared", "absolute", "maximum", "quantile", "exact")
_HIDDEN_LOSS = 1e-10
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """Minimise the `loss` at (m, d) `points`, plus `smoothing` (None: chosen here) times the roughness.

    With several quantile `shares`, in rising order, there is a curve for each, and they never cross.
    """

    domain: Domain
    graded: Sequence[Grading]
    points: Array
    values: Array
    weights: Array
    loss: str
    shares: Array
    smoothing: float | None
    solver: str | None

    @cached_property
    def _standard(self) -> tuple[float, float, Array]:
        centre = float(np.median(self.values))
        spread = float(np.abs(self.values - centre).mean()) or abs(centre) or 1.0
        return centre, spread, (self.values - centre) / spread

    @cached_property
    def _rows(self) -> sparse.csr_array:
        return self.domain.rows(self.points)

    @cached_property
    def _root(self) -> sparse.csr_array:
        return roughness_root(self.domain, self.graded)

    @cached_property
    def _forms(self) -> tuple[Array, Array]:
        """The squared loss's and the roughness's matrices."""
        gram = (self._rows.T @ (self._rows * self.weights[:, None])).toarray()
        penalty = (self._root.T @ self._root).toarray()
        both = gram / np.trace(gram) + penalty / (np.trace(penalty) or 1)
        if inverse_root(both - 1e-13 * np.diag(np.diag(both))) is None:
            raise InputError("the points do not determine even a plane: they lie on a line, or are too few")
        return gram, penalty

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self._rows, self.weights, *self._forms)

    @cached_property
    def evidence(self) -> float:
        """How well this roughness suits the values, in nats. Gross outliers have no say."""
        if not self._forms[1].any():
            return 0.0
        y = self._standard[2]
        return self._smoother.evidence(
            y if self.loss == "squared" else np.clip(y, *np.quantile(y, [0.02, 0.98]))
        )

    @cached_property
    def _tuning(self) -> tuple[Array, Array]:
        """For each curve, the smoothing in standard units, and the share that its loss aims at."""
        (gram, penalty), (_, spread, y), shares = self._forms, self._standard, np.array(self.shares)
        if not penalty.any():
            return 0 * shares, shares
        unit = np.trace(gram) / np.trace(penalty)
        if self.loss == "exact":
            weight = unit
        elif self.smoothing is not None:  # a trace of it settles what the data leave open
            weight = max(self.smoothing * (1 if self.loss == "squared" else spread), 1e-12 * unit)
        elif self.loss in ("squared", "maximum"):
            weight = self._smoother.smooth(y)[0] if self.loss == "squared" else self._smoother.for_maximum(y)
        else:
            weights, freedoms = np.transpose([self._smoother.for_quantile(y, share) for share in shares])
            if len(shares) == 1:  # alone, it keeps its share of these very points
                return weights * (2 if self.loss == "absolute" else 1), shares
            # A curve with d parameters hugs its points: new ones fall below it with a share that is nearer
            # to a half, by d / n of the way.
            least = np.minimum(np.minimum(shares, 1 - shares), 0.5 / len(y))
            aims = np.clip(0.5 + (shares - 0.5) * (1 + freedoms / len(y)), least, 1 - least)
            return weights, np.sort(aims)
        return np.full(len(shares), weight), shares

    @property
    def smoothings(self) -> Array:
        """The weight of each curve's roughness, in the user's units."""
        return self._tuning[0] * (self.loss != "exact") / (1 if self.loss == "squared" else self._standard[1])

    def solve(self, conditions: list[Condition]) -> tuple[float, Array] | None:
        """The least cost, and each curve's parameters; None if the solver finds none with these shapes."""
        (centre, spread, y), count = self._standard, len(self.shares)
        level = centre * self.domain.basis.constant

        def each(matrix: Any) -> Any:
            return matrix if count == 1 else kron(np.eye(count), matrix)

        bounds = [
            Bounds(each(m), *(np.tile((limit - m @ level) / spread, count) for limit in (low, high)))
            for condition in conditions
            for m, low, high in condition.bounds
        ]
        if self.loss == "exact":
            bounds.append(Bounds(self._rows, y, y))
        if count > 1:
            bounds.append(Bounds(kron(np.diff(np.eye(count), axis=0), self.domain.hull()), 0.0, np.inf))
        blocks = [block for condition in conditions for block in condition.blocks]
        shapes = Condition(
            None, bounds, [Blocks(each(a), each(b), each(c), shift / spread) for a, b, c, shift in blocks]
        )
        table = _Conditions(shapes, count * len(level))
        found = self._least_squares(table) if self.loss in ("squared", "exact") else self._piecewise(shapes)
        x = None if found is None else table.repaired(found[1])
        return None if found is None or x is None else (found[0], level + spread * x.reshape(count, -1))

    def _least_squares(self, conditions: _Conditions) -> tuple[float, Array] | None:
        (gram, penalty), y = self._forms, self._standard[2]
        hessian, gradient = (
            (gram + self._tuning[0][0] * penalty) / len(y),
            -(self.weights * y) @ self._rows / len(y),
        )
        hessian += 1e-14 * np.diag(np.diag(hessian))
        backend = choose_backend(self.solver, bool(conditions.cones))
        move = backend.solve(conditions.step(hessian, gradient, 0 * gradient))
        return move and (float(move.change @ (gradient + hessian @ move.change / 2)), move.change)

    def _piecewise(self, shapes: Condition) -> tuple[float, Array] | None:
        """Of many points, only those near the curve need a term each; or for the maximum, the furthest.

        The others are summed by cell and by their signed distance from an earlier curve, at first a sample's.
        That can only lower the loss, and changes nothing if they keep their sides (Portnoy and Koenker).
        Until they do, each group is split again by the distances from the new curve.
        """
        (count, size), curves, is_max = self._rows.shape, len(self.shares), self.loss == "maximum"
        rows = kron(np.eye(curves), self._rows * self.weights[:, None])
        y, aims = np.tile(self.weights * self._standard[2], curves), np.repeat(self._tuning[1], count)
        share = 2 * np.sqrt(size / count)
        if share > 1 / 8:
            return self._in_cvxpy(shapes, rows, y, aims)
        cells, step = rows.indices[rows.indptr[:-1]], round(1 / share)
        sample, factor = np.argsort(np.argsort(cells)) % step == 0, 1 if is_max else 1 / step
        found = self._in_cvxpy(shapes, rows[sample] / factor, y[sample] / factor, aims[sample])
        alone, groups = sample & is_max, cells
        while found:
            residuals = y - rows @ found[1]
            sizes = np.abs(residuals)
            if is_max:
                if sizes.max() < sizes[alone].max() + _ROUNDING:
                    break
                alone |= worst(np.where(alone, -np.inf, sizes), int(share * len(y)))
                found = self._in_cvxpy(shapes, rows[alone], y[alone], aims[alone])
                continue
            hidden = sizes.sum() - np.abs(np.bincount(groups, residuals)).sum()
            if groups is not cells and hidden <= _HIDDEN_LOSS * (sizes.sum() + 1):
                break
            near = np.quantile(sizes, share / 2).clip(1e-6)
            shells = np.where(residuals > 0, 1, -1) * np.floor(1 + 2 * np.log2(1 + sizes / near))
            if groups is cells:
                shells = np.where(worst(-sizes, int(share * len(y))), 1e3 + np.arange(len(y)), shells)
            _, first, groups = np.unique(groups + 1j * shells, return_index=True, return_inverse=True)
            sums = sparse.csr_array((np.ones(len(y)), (groups, np.arange(len(y)))))
            found = self._in_cvxpy(shapes, sums @ rows, sums @ y, aims[first])
        return found

    def _in_cvxpy(
        self, shapes: Condition, rows: sparse.csr_array, y: Array, aims: Array
    ) -> tuple[float, Array] | None:
        import cvxpy as cp

        x: Any = cp.Variable(rows.shape[1])
        residuals, smoothings, count = y - rows @ x, self._tuning[0], len(self.weights)
        if self.loss == "maximum":
            loss, count = cp.norm_inf(residuals), 1
        else:
            loss = (cp.norm1(residuals) / 2 + (aims - 0.5) @ residuals) * (
                2 if self.loss == "absolute" else 1
            )
        root = kron(np.diag(np.sqrt(smoothings / count)), self._root)
        roughness = cp.sum_squares(root @ x) if smoothings.any() else 0
        problem: Any = cp.Problem(
            cp.Minimize(loss / count + roughness), in_cvxpy([shapes], Unknown(x, np.ones(x.size)))
        )
        # The shapes of an inaccurate answer are repaired next, which takes longer than a precise solve.
        solver = capable_solver(self.solver, problem)
        is_solved = solve_quietly(problem, solver, **({} if self.solver else {"tol_feas": 1e-12}))
        return (float(problem.value), x.value) if is_solved else None


class _Conditions:
    """Shapes as the rows and the cones of a solver's step."""

    def __init__(self, shapes: Condition, size: int) -> None:
        self.matrix, self.lower, self.upper = stacked(shapes.bounds, size, by_size)
        parts: list[Any] = [(*blocks.as_cones(), None) for blocks in shapes.blocks]
        self.cones = Cones.joined(parts, np.ones(size)) if parts else None

    def step(self, hessian: Array, gradient: Array, origin: Array) -> Step:
        values, identity = self.matrix @ origin, np.eye(len(origin))
        cones = self.cones and self.cones.for_step(origin, identity)
        slack = 0.1 * self._rounding(origin) * (self.lower < self.upper)
        limits = self.lower - values - slack, self.upper - values + slack
        return Step(hessian, gradient, self.matrix, *limits, cones, origin, identity)

    def _rounding(self, x: Array) -> Array:
        return _ROUNDING * (abs(self.matrix) @ (1 + np.abs(x)))

    def repaired(self, x: Array) -> Array | None:
        """The nearest point at which the shapes hold to rounding, whatever the solver's tolerance was."""
        for _ in range(4):
            values = self.matrix @ x
            excess = np.maximum(self.lower - values, values - self.upper)
            if np.all(excess <= self._rounding(x)) and (not self.cones or self.cones.hold(x)):
                return x
            move = DefaultBackend().solve(self.step(np.eye(len(x)), 0 * x, x))
            if move is None:
                break
            x = x + move.change
        return None
