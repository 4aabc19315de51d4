"""Sequential quadratic programming with an exact penalty that rises only as far as it must.

Smooth constraints may be missed on the way, at a price. A low price follows the objective's own
landscape from the start toward the constraints, where demanding them at once would leave the range in
which their linearisation means anything. Linear rows and cones are never traded.
"""

from itertools import count, pairwise
from math import isfinite

import numpy as np

from episplines.inputs import Array
from episplines.numerics.matrices import DENSE_SIZE, SparseForm
from episplines.progress import shown
from episplines.solvers.backends import Backend, DefaultBackend
from episplines.solvers.local import MOST_DENSE_ROWS, LocalModel, Trial
from episplines.solvers.problem import Outcome, Point, Program, Region, Solution
from episplines.solvers.table import Table

_MAX_STEPS = 100
_FIRST_LEVEL, _LAST_LEVEL = 3.0, 1e9
_LEAST_DAMPING = 1e-11
_CONVERGED = 2e-9
"""The gain expected of a step that is the last."""
_NEAR_ENOUGH = 3e-7
"""The miss of a smooth constraint that is left to stand if it will not shrink: inside the audit's limit."""


def minimise(
    problem: Program,
    region: Region,
    start: Array,
    backend: Backend,
    runs: Array | None = None,
    negligible: float = 0.0,
) -> Solution:
    """Minimise the problem's objective over `region`, subject to its smooth constraints.

    Those come in `runs`, usually of one each, and only the worst miss in a run has a price. A step that
    could gain only a `negligible` amount may be left out.
    """
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        return _Search(problem, region, start, backend, runs, negligible).run()


def _is_sparse(problem: Program, x: Array) -> bool:
    if len(x) <= DENSE_SIZE or len(problem.lower) > MOST_DENSE_ROWS:
        return False
    return isinstance(problem.at(x).hessians(np.zeros(len(problem.lower)))[0], SparseForm)


class _Search:
    def __init__(
        self,
        problem: Program,
        region: Region,
        start: Array,
        backend: Backend,
        runs: Array | None,
        negligible: float,
    ) -> None:
        self.problem, self.backend, self.negligible = problem, backend, negligible
        is_sparse = backend.name == DefaultBackend.name and not region.cones and _is_sparse(problem, start)
        self.table = Table(problem, region, is_sparse, runs)
        self.point = problem.at(self.table.tied(start))
        self.table.ease_in(self.point)
        self.multipliers, self.cone_multipliers = np.zeros(len(self.table.lower)), np.empty(0)
        self.level, self.damping = _FIRST_LEVEL, _LEAST_DAMPING
        self.elastic, self.first_objective = False, self.point.objective
        self.steps, self.paid = 0, np.zeros(len(self.table.lower), bool)
        self.dear_misses: list[float] = []

    def run(self) -> Solution:
        outcome = self._iterate()
        if outcome is Outcome.STALLED and self.steps and self._regain_feasibility():
            outcome = Outcome.FEASIBLE
        pulls = self.multipliers / self.table.sizes
        *rows, smooth = (pulls[start:end] for start, end in pairwise([0, *self.table.splits, len(pulls)]))
        cost = self.point.objective + self._price(self.table.values(self.point))
        return Solution(
            outcome,
            self.point,
            cost,
            rows,
            smooth,
            self.cone_multipliers,
            self.steps,
            self._missed(self.point),
        )

    def _iterate(self) -> Outcome:
        table, idle = self.table, 0
        for _ in shown(count(), "solving", "step"):
            if self.steps >= _MAX_STEPS or not isfinite(self.point.objective):
                break
            model = LocalModel(
                table, self.point, self.multipliers, self.damping, self.paid, self.cone_multipliers
            )
            trial = self._best_step(model)
            if trial is None:
                if self.steps == 0 or self.damping > 1:
                    return Outcome.BLOCKED if self.steps == 0 else Outcome.STALLED
                self.damping = max(1e3 * self.damping, 1e-5)
                continue
            self.steps += 1
            self._adopt_multipliers(trial)
            if self._is_hopeless():
                return Outcome.BLOCKED
            if self.backend.has_extras and self.steps == 1:
                self.point = self.problem.at(self.point.x + trial.change)
                continue
            merit, gain = self._merit(self.point), self._gain(model, trial)
            # Many steps mean a drift along a direction that hardly matters, far out in a tail.
            finished = (
                abs(gain) < _CONVERGED * max(1, abs(merit) / 100, self.steps - 25) and self.damping < 1e-7
            )
            if finished:
                last = self.problem.at(self.point.x + trial.change)
                if self._merit(last) <= merit + 1e-8:  # its gain is below the rounding
                    self.point = last
            else:
                fall = self._search(model, trial, merit, gain)
                finished = self._needs_no_check(trial, gain, fall)
                # An inexact solver's steps stop helping a little before the expected gain vanishes.
                idle = idle + 1 if not fall > 1e-11 * (1 + abs(merit)) else 0
            if finished or idle >= 3:
                missed = self._missed(self.point)
                full_price = (
                    table.is_rigid or (table.prices(self.level)[1] >= table.softness)[table.soft].all()
                )
                settled = missed <= _NEAR_ENOUGH and full_price
                if settled and (finished or gain < 1e-6 * max(1, abs(merit))):
                    self._polish(model, max(1e-9, missed))
                    return Outcome.SOLVED
                if settled or (self.level >= _LAST_LEVEL and missed > _NEAR_ENOUGH):
                    return Outcome.STALLED if settled else Outcome.BLOCKED
                self.level, self.damping, idle = 10 * self.level, _LEAST_DAMPING, 0
        return Outcome.STALLED

    def _needs_no_check(self, trial: Trial, gain: float, fall: float) -> bool:
        """Whether the step after this one, which expected `gain` and won `fall`, could win next to nothing.

        A quadratic program has no second step. Newton's method leaves about the square of a step's length.
        """
        if not (self.table.is_rigid and self.damping < 1e-9 and gain > 0):
            return False
        if abs(fall - gain) < 1e-9 * gain and not len(self.point.values):
            return True
        length = np.abs(trial.change / self.table.scale).max()
        return gain * length**2 / 20 + 2 * (fall - gain) ** 2 / gain < self.negligible

    def _is_hopeless(self) -> bool:
        """Whether a clear miss has outlasted many steps at a price that dwarfs the objective."""
        if self.level > 1e3 * (1 + abs(self.point.objective - self.first_objective)) or self.level > 1e6:
            self.dear_misses.append(self._missed(self.point))
        recent = self.dear_misses[-12:]
        return len(recent) == 12 and min(recent) > max(0.98 * recent[0], 1e-3)

    def _best_step(self, model: LocalModel) -> Trial | None:
        """Meet the linearised constraints if that is worth the price; else raise it while that pays."""
        table = self.table
        if not self.elastic:
            trial = model.solve(self.backend, self.level, elastic=False)
            if not table.elastic.any():
                return trial
            prices = table.prices(self.level)[0]
            if trial and np.all(
                np.bincount(table.group, abs(trial.multipliers), len(prices)) <= prices, where=table.elastic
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
        """Keep those of rows that the step ends on; an interior-point method leaves dust on the rest."""
        table = self.table
        room = np.minimum(trial.values - table.lower, table.upper - trial.values)
        self.multipliers = np.where(
            np.abs(trial.multipliers) > np.maximum(room, 0) * 1e-3, trial.multipliers, 0.0
        )
        self.cone_multipliers, self.paid = trial.cone_multipliers, ~table.rigid & (room < -1e-9)

    def _price(self, values: Array) -> float:
        if self.table.is_rigid:
            return 0.0
        worst = self.table.worst(self.table.misses(values))
        linear, quadratic = self.table.prices(self.level)
        return float(linear @ worst + quadratic @ worst**2 / 2)

    def _debt(self, x: Array, values: Array, multipliers: Array, cone_multipliers: Array) -> float:
        """A charge for rigid constraints that do not hold yet, high enough to pay for the step to them."""
        table = self.table
        debt = (np.abs(multipliers) * table.rigid) @ table.misses(values)
        if table.cones and len(cone_multipliers):
            debt += cone_multipliers[::3] @ np.maximum(table.cones.misses(x), 0)
        return 2 * float(debt)

    def _merit(self, point: Point) -> float:
        values = self.table.values(point)
        merit = point.objective + self._price(values)
        merit += self._debt(point.x, values, self.multipliers, self.cone_multipliers)
        return merit if isfinite(merit) else np.inf

    def _gain(self, model: LocalModel, trial: Trial) -> float:
        debt = self._debt(model.x, model.values, trial.multipliers, trial.cone_multipliers)
        return debt + self._price(model.values) - self._price(trial.values) - trial.objective_change

    def _search(self, model: LocalModel, trial: Trial, merit: float, gain: float) -> float:
        """Take as much of the step as lowers the merit, adjust the damping to that, and return the fall."""
        x, share = self.point.x, 1.0
        point, bend = self._follow_curvature(model, trial, merit - 0.5 * gain)
        while not (fall := merit - self._merit(point)) > 0.01 * share * max(gain, 0) and share > 1e-9:
            share *= 0.35
            point = self.problem.at(x + share * trial.change + share**2 * bend)
        if share == 1 and fall < 0.99 * gain and not len(point.values):
            # A linear row can put the step's end in a logarithm's pole, which is slow to climb out of.
            point = min(point, self.problem.at(x + 0.99 * trial.change), key=self._merit)
            fall = merit - self._merit(point)
        if not fall > 0:
            self.damping = _LEAST_DAMPING
            return 0.0
        self.point = self._extended(point, trial.change) if share == 1 and fall > 1.35 * gain > 0 else point
        if share < 1:
            # Damping of this size would have cut the step about as much, and spares its sound parts.
            self.damping = max(
                3 * self.damping, min(0.1 * gain / self._length(trial.change) ** 2 / share, 1.0)
            )
        elif fall > 0.3 * gain:
            relief = 3 if fall < 0.8 * gain else 10 if abs(fall - gain) > 0.02 * gain else 1000
            self.damping = max(self.damping / relief, _LEAST_DAMPING)
        return fall

    def _extended(self, point: Point, change: Array) -> Point:
        """Go on along a step while that pays.

        Newton's method climbs out of a logarithm's pole only by doubling, and each step then gains
        2 log 2 times what it expects.
        """
        table = self.table
        for power in range(1, 16):
            further = self.problem.at(point.x + 8.0**power * change)
            strays = table.misses(table.values(further)).max(initial=0) > 1e-6
            if strays or not self._merit(further) < self._merit(point):
                break
            point = further
        return point

    def _follow_curvature(self, model: LocalModel, trial: Trial, goal: float) -> tuple[Point, Array]:
        """The full step, corrected for the constraints' curvature until its merit is below `goal`."""
        table, x = self.table, self.point.x
        point, bend = self.problem.at(x + trial.change), np.zeros(len(x))
        latest, expected, shift = point, trial.values, np.zeros(len(trial.values))
        for _ in range(0 if table.is_rigid else 3):
            if not goal < self._merit(point) < np.inf:
                break
            shift = shift + np.where(table.rigid, 0.0, table.values(latest) - expected)
            corrected = model.solve(self.backend, self.level, self.elastic, shift)
            if not corrected or self._length(corrected.change - trial.change) > self._length(trial.change):
                break
            latest, expected = self.problem.at(x + corrected.change), corrected.values
            if not self._merit(latest) < self._merit(point):
                break
            point, bend = latest, corrected.change - trial.change
        return point, bend

    def _length(self, change: Array) -> float:
        return float(np.linalg.norm(change / self.table.scale))

    def _missed(self, point: Point) -> float:
        """The worst miss of a hard smooth constraint."""
        if (table := self.table).is_rigid:
            return 0.0
        return float(table.worst(table.misses(table.values(point)))[table.elastic].max(initial=0))

    def _polish(self, model: LocalModel, near: float) -> None:
        """Remove what the solver's tolerance left of the misses, until only rounding remains."""
        table = self.table
        for _ in range(5):
            x, cones = self.point.x, table.cones
            allowed = 4 * table.rounding(x) + table.leeway(2 * near)
            wrong = (table.misses(table.values(self.point)) > allowed)[~table.soft[table.group]].any()
            if not wrong and not (cones and np.any(cones.misses(x) > 2e-14 * cones.rounding(x))):
                return
            change = model.restore(self.backend, self.point, near)
            if change is None:
                return
            self.point = self.problem.at(x + change)

    def _regain_feasibility(self) -> bool:
        """Give up on the objective, and walk from a point that is nearly feasible to one that is.

        Facts that only just touch (a variance, and a second moment that leaves no room for a mean) have no
        multipliers, so the steps close in on the optimum too slowly to arrive.
        """
        table = self.table
        for _ in range(30):
            missed = self._missed(self.point)
            if not missed < 1e-2 or not np.isfinite(self.point.objective):
                return False
            model = LocalModel(table, self.point, 0 * self.multipliers, 1e-3)
            if missed <= _NEAR_ENOUGH:
                self._polish(model, _NEAR_ENOUGH / 2)
                return True
            change = model.restore(self.backend, self.point, max(missed / 8, _NEAR_ENOUGH / 3))
            if change is None:
                return False
            self.point = min(
                (self.problem.at(self.point.x + share * change) for share in (1, 0.3)), key=self._missed
            )
        return False
