"""Sequential quadratic programming with an exact penalty that rises only as far as it must.

Smooth constraints may be missed on the way, at a price. A low price follows the objective's own
landscape from the start toward the constraints, where demanding them at once would leave the range in
which their linearisation means anything. Linear rows and cones are never traded.
"""

import numpy as np

from episplines.inputs import Array
from episplines.solvers.backends import Backend
from episplines.solvers.local import LocalModel, Table, Trial
from episplines.solvers.problem import Outcome, Point, Problem, Region, Solution

_MAX_STEPS = 200
_FIRST_LEVEL, _LAST_LEVEL = 3.0, 1e9
_LEAST_DAMPING = 1e-11
_CONVERGED = 1e-10
"""The gain expected of a step that is the last."""
_NEAR_ENOUGH = 3e-7
"""The miss of a smooth constraint that is left to stand if it will not shrink: inside the audit's limit."""


def minimise(problem: Problem, region: Region, start: Array, backend: Backend) -> Solution:
    """Minimise the problem's objective over `region`, subject to its smooth constraints."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        return _Search(problem, region, start, backend).run()


class _Search:
    def __init__(self, problem: Problem, region: Region, start: Array, backend: Backend) -> None:
        self.problem, self.backend, self.table = problem, backend, Table(problem, region)
        self.point = problem.at(self.table.tied(start))
        self.multipliers, self.cone_multipliers = np.zeros(len(self.table.lower)), np.empty(0)
        self.level, self.damping = _FIRST_LEVEL, _LEAST_DAMPING
        self.elastic = False
        self.steps = 0

    def run(self) -> Solution:
        outcome = self._iterate()
        *rows, smooth = np.split(self.multipliers, self.table.splits)
        cost = self.point.objective + self._price(self.table.values(self.point))
        return Solution(outcome, self.point, cost, rows, smooth, self.cone_multipliers, self.steps)

    def _iterate(self) -> Outcome:
        table, idle = self.table, 0
        while self.steps < _MAX_STEPS and np.isfinite(self.point.objective):
            model = LocalModel(table, self.point, self.multipliers, self.damping)
            trial = self._best_step(model)
            if trial is None:
                if self.steps == 0 or self.damping > 1:
                    return Outcome.BLOCKED if self.steps == 0 else Outcome.STALLED
                self.damping = max(1e3 * self.damping, 1e-5)
                continue
            self.steps += 1
            self._adopt_multipliers(trial)
            if self.backend.has_extras and self.steps == 1:
                self.point = self.problem.at(self.point.x + trial.change)
                continue
            merit, gain = self._merit(self.point), self._gain(model, trial)
            finished = abs(gain) < _CONVERGED * max(1, abs(merit) / 100) and self.damping < 1e-7
            if finished:
                self.point = min(
                    self.problem.at(self.point.x + trial.change), self.point, key=self._last_merit
                )
            else:
                self._search(model, trial, merit, gain)
                # An inexact solver's steps stop helping a little before the expected gain vanishes.
                idle = idle + 1 if not merit - self._merit(self.point) > 1e-11 * (1 + abs(merit)) else 0
            if finished or idle >= 3:
                missed = table.worst(table.misses(table.values(self.point)))[table.elastic].max(initial=0)
                settled = missed <= _NEAR_ENOUGH and np.all(
                    table.prices(self.level)[1] >= table.softness, where=table.soft
                )
                if settled and (finished or gain < 1e-6 * max(1, abs(merit))):
                    self._polish(model)
                    return Outcome.SOLVED
                if settled or (self.level >= _LAST_LEVEL and missed > _NEAR_ENOUGH):
                    return Outcome.STALLED if settled else Outcome.BLOCKED
                self.level, self.damping, idle = 10 * self.level, _LEAST_DAMPING, 0
        return Outcome.STALLED

    def _best_step(self, model: LocalModel) -> Trial | None:
        """Meet the linearised constraints if that is worth the price; else raise it while that pays."""
        table = self.table
        if not self.elastic:
            trial = model.solve(self.backend, self.level, elastic=False)
            prices = table.prices(self.level)[0]
            if not table.elastic.any() or (
                trial and np.all(table.worst(abs(trial.multipliers)) <= prices, where=table.elastic)
            ):
                return trial
        while True:
            trial = model.solve(self.backend, self.level, elastic=True)
            if trial is None:
                return None
            left = table.worst(table.misses(trial.values))[table.elastic]
            self.elastic = bool(left.max() > 1e-12)
            stuck = self._gain(model, trial) < 0.03 * self.level * left.sum()
            if (
                left.max() <= _NEAR_ENOUGH / 3
                or not stuck
                or self.level >= _LAST_LEVEL
                or self.damping > 1e-2
            ):
                return trial
            self.level *= 4

    def _adopt_multipliers(self, trial: Trial) -> None:
        """Keep the multipliers of rows that the step ends on; an interior-point method leaves dust on the rest."""
        table = self.table
        room = np.minimum(trial.values - table.lower, table.upper - trial.values)
        self.multipliers = np.where(
            np.abs(trial.multipliers) > np.maximum(room, 0) * 1e-3, trial.multipliers, 0.0
        )
        self.cone_multipliers = trial.cone_multipliers

    def _price(self, values: Array) -> float:
        worst = self.table.worst(self.table.misses(values))
        linear, quadratic = self.table.prices(self.level)
        return float(linear @ worst + quadratic @ worst**2 / 2)

    def _debt(self, x: Array, values: Array, multipliers: Array, cone_multipliers: Array) -> float:
        """A charge for rigid constraints that do not hold yet, high enough to pay for the step to them."""
        table = self.table
        debt = np.abs(multipliers[table.rigid]) @ table.misses(values)[table.rigid]
        if table.cones and len(cone_multipliers):
            debt += cone_multipliers @ np.maximum(table.cones.misses(x), 0)
        return 2 * float(debt)

    def _merit(self, point: Point) -> float:
        values = self.table.values(point)
        merit = point.objective + self._price(values)
        merit += self._debt(point.x, values, self.multipliers, self.cone_multipliers)
        return merit if np.isfinite(merit) else np.inf

    def _last_merit(self, point: Point) -> float:
        """The merit, with a tie going to the new point: a last step's gain is below the rounding."""
        return self._merit(point) + (1e-8 if point is self.point else 0.0)

    def _gain(self, model: LocalModel, trial: Trial) -> float:
        debt = self._debt(model.x, model.values, trial.multipliers, trial.cone_multipliers)
        return debt + self._price(model.values) - self._price(trial.values) - trial.objective_change

    def _search(self, model: LocalModel, trial: Trial, merit: float, gain: float) -> None:
        """Take as much of the step as lowers the merit, bent to follow the constraints' curvature."""
        table, x = self.table, self.point.x
        point = self.problem.at(x + trial.change)
        fall, bend = merit - self._merit(point), np.zeros_like(x)
        if fall < 0.3 * gain and (table.elastic | table.soft).any() and np.isfinite(fall):
            shift = np.where(table.rigid, 0.0, table.values(point) - trial.values)
            corrected = model.solve(self.backend, self.level, self.elastic, shift)
            if corrected and np.linalg.norm((corrected.change - trial.change) / table.scale) < np.linalg.norm(
                trial.change / table.scale
            ):
                bend = corrected.change - trial.change
                point = min(point, self.problem.at(x + corrected.change), key=self._merit)
                fall = merit - self._merit(point)
        share = 1.0
        while not fall > 0.01 * share * max(gain, 0) and share > 1e-9:
            share *= 0.35
            point = self.problem.at(x + share * trial.change + share**2 * bend)
            fall = merit - self._merit(point)
        if fall > 0:
            self.point = point
        if share < 1 and gain > 0:
            # Damping of this size would have cut the step about as much, and spares its sound parts.
            length = np.sum((trial.change / table.scale) ** 2)
            self.damping = (
                max(4 * self.damping, min(0.1 * gain / length / share, 1.0)) if fall > 0 else _LEAST_DAMPING
            )
        elif fall > 0.3 * gain:
            self.damping = max(self.damping / (100 if fall > 0.8 * gain else 5), _LEAST_DAMPING)

    def _polish(self, model: LocalModel) -> None:
        """Remove what the solver's tolerance left of the misses, until only rounding remains."""
        table = self.table
        for _ in range(5):
            x = self.point.x
            allowed = np.where(table.rigid, 4 * table.rounding(x), 1e-8 / table.firmness[table.group] ** 2)
            wrong = np.any((table.misses(table.values(self.point)) > allowed) & ~table.soft[table.group])
            if not wrong and not (
                table.cones and np.any(table.cones.misses(x) > 2e-14 * table.cones.rounding(x))
            ):
                return
            change = model.restore(self.backend, self.point)
            if change is None:
                return
            self.point = self.problem.at(x + change)
