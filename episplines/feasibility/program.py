"""Solving linear programs over masses with HiGHS. What they prove is measured by `rows.Matrix`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from episplines.feasibility.rows import Matrix, Rows, Variables
from episplines.inputs import Array

_DUAL, _PRIMAL = 1, 4
_MISS_PRICE = 1e4
_FEASIBLE = 1e-7
_FARTHEST = 1e6
"""How far the solver may follow a direction that nothing stops. The certificate then proves nothing."""
_SETTINGS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "threads": 1,
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}

Bases = dict[tuple[int, int], tuple[Any, Array]]
"""For each shape of program, the last basis and the entries that it was for."""


class Solution(NamedTuple):
    """A proven lower `bound`, the `masses` that come nearest, and the constraints that the proof rests on.

    `sizes` says how much a unit of each variable counts for: a far mass counts by its moments.
    """

    bound: float
    masses: Array
    sizes: Array
    suspects: list[Any]
    prices: Array = np.empty(0)


class _Claim(NamedTuple):
    """What the solver says. If it finds the rows infeasible, `value` is infinite and `prices` a ray."""

    value: float
    masses: Array
    prices: Array


class Solver:
    """Solves related programs, each from the basis of the last of its shape. It counts its `work`."""

    def __init__(self) -> None:
        import highspy

        self._highs: Any = highspy.Highs()
        self._status = highspy.HighsModelStatus
        for name, value in _SETTINGS.items():
            self._highs.setOptionValue(name, value)
        self.bases: Bases = {}
        """Each solve replaces this, so that a caller may put an earlier one back."""
        self.work = 0.0
        """In programs of a few thousand entries, which take a millisecond or two."""

    @np.errstate(all="ignore")
    def minimise(
        self, cost: Array, blocks: Sequence[Rows], variables: Variables, guess: Array | None = None
    ) -> Solution:
        """The least cost with no miss. The bound is infinite if the rows cannot hold.

        A `guess` at the prices lets the solver start from the few variables that they make cheap.
        """
        matrix = Matrix(blocks, variables)
        caps, sizes = matrix.caps_and_sizes(cost)
        claim, floor = self._sift(matrix, cost, sizes, guess), None
        if claim.value == np.inf and matrix.proven(0 * cost, claim.prices, caps, claim.masses)[0] > 0:
            return Solution(np.inf, claim.masses, sizes, matrix.blamed(claim.prices))
        if np.isinf(
            claim.value
        ):  # rows that barely hold, or barely fail, are easier with a price on the miss
            claim, floor = self._solve(matrix, cost, sizes, 0.0), 0.0
        bound, lowered, first = -np.inf, cost, claim
        for attempt in range(3):
            claim = self._solve(matrix, lowered, sizes, floor) if attempt else claim
            proven, short = matrix.proven(cost, claim.prices, caps, claim.masses)
            bound = max(bound, proven)
            is_unbounded = np.any(claim.masses * sizes >= 0.99 * _FARTHEST, where=np.isinf(caps))
            if is_unbounded or not bound < first.value - 1e-6 * abs(first.value) - 1e-9:
                break
            # Prices that meet lower costs within the solver's tolerance meet the true ones outright.
            lowered = lowered - 2 * short - 1e-8 * sizes * (short > 0)
        weights = np.maximum(np.maximum(matrix.caps_and_reach[1], np.abs(cost)), 1)
        return Solution(bound, first.masses, weights, matrix.blamed(first.prices), first.prices)

    @np.errstate(all="ignore")
    def attained(
        self, cost: Array, blocks: Sequence[Rows], variables: Variables, guess: Array | None = None
    ) -> tuple[Array, Array] | None:
        """Masses of least cost that are checked to meet the rows, and the rows' prices; or None."""
        matrix = Matrix(blocks, variables)
        _, masses, prices = self._sift(matrix, cost, matrix.caps_and_sizes(cost)[1], guess)
        totals = np.bincount(matrix.rows, matrix.values * masses[matrix.columns], matrix.height)
        units = np.zeros(matrix.height)
        np.maximum.at(
            units,
            matrix.rows,
            np.abs(matrix.values) / (variables.least_sizes * np.ones(matrix.width))[matrix.columns],
        )
        allowed = _FEASIBLE * np.where(matrix.is_dense, 1, units)
        return (
            (masses, prices)
            if np.all((totals >= matrix.lower - allowed) & (totals <= matrix.upper + allowed))
            else None
        )

    @np.errstate(all="ignore")
    def least_miss(self, blocks: Sequence[Rows], variables: Variables, floor: float = 0.0) -> Solution:
        """The least miss, down to `floor`. A positive bound proves that the rows cannot hold."""
        matrix = Matrix(blocks, variables)
        claim, found = self._least_miss(matrix, floor)
        if not found.bound and _FEASIBLE < claim.value < np.inf:
            # Scaled by its moments, a far mass hides what it does to a probability. Idle moments can go.
            is_idle = matrix.is_dense & (np.abs(claim.prices) < _FEASIBLE) & (np.arange(matrix.height) > 0)
            found = found._replace(bound=self._least_miss(matrix.without(is_idle), floor)[1].bound)
        return found

    def _least_miss(self, matrix: Matrix, floor: float) -> tuple[_Claim, Solution]:
        caps, reach = matrix.caps_and_reach
        sizes, nothing = np.maximum(reach, matrix.variables.least_sizes), np.zeros(matrix.width)
        claim = self._solve(matrix, nothing, sizes, floor)
        miss = claim.value
        if miss > 0:
            miss = matrix.proven(nothing, claim.prices, caps, claim.masses)[0]
            miss = float(miss > 0) if claim.value == np.inf else max(miss, 0.0)
        return claim, Solution(
            miss if np.isfinite(miss) else 0.0, claim.masses, sizes, matrix.blamed(claim.prices)
        )

    def _sift(self, matrix: Matrix, cost: Array, sizes: Array, prices: Array | None) -> _Claim:
        """Solve for the cheapest variables, and add those that the answer's prices make worth having."""
        count, working = 200 + 6 * matrix.height, np.zeros(matrix.width, bool)
        while prices is not None and count < matrix.width / 2:
            slacks = np.where(working, np.inf, matrix.slacks(cost, prices))
            scaled = slacks / np.maximum(matrix.caps_and_reach[1], 1)
            working[np.argpartition(scaled, count)[:count]] = True
            claim = self._solve(matrix.restricted(working), cost[working], sizes[working])
            if np.isinf(claim.value):
                count *= 2
                continue
            prices, masses = claim.prices, np.zeros(matrix.width)
            if np.all((matrix.slacks(cost, prices) / sizes)[~working] > -1e-9):
                masses[working] = claim.masses
                return claim._replace(masses=masses)
        return self._solve(matrix, cost, sizes)

    def _overflows(self) -> bool:
        """Whether the basis, on new ratios along a chain, gives numbers on which HiGHS never returns."""
        self._highs.setOptionValue("simplex_iteration_limit", 0)
        self._highs.run()
        found = self._highs.getSolution()
        return not np.abs([*found.col_value, *found.row_dual]).max(initial=0) < 1e20

    def _solve(self, matrix: Matrix, cost: Array, sizes: Array, floor: float | None = None) -> _Claim:
        """Minimise the cost; and, given its `floor`, the miss too."""
        rows, columns, values = matrix.rows, matrix.columns, matrix.values / sizes[matrix.columns]
        units = np.full(matrix.height, 1e-300)
        np.maximum.at(units, rows, np.abs(values))
        units = np.where(matrix.is_dense, np.clip(units, 1e-6, 1), np.maximum(units, matrix.give))
        lower, upper, origin = matrix.lower / units, matrix.upper / units, np.arange(matrix.height)
        caps = np.where(matrix.variables.caps == 1, 2, matrix.variables.caps) * sizes  # 2 never binds
        caps = np.where(np.isinf(matrix.variables.caps), _FARTHEST, caps)
        values, cost, least = values / units[rows], cost / sizes, np.zeros(matrix.width)
        price_unit = max(min(np.abs(cost).max(), 1.0), -1e-3 * cost.min()) or 1.0
        cost = np.minimum(cost / price_unit, 1e9)
        if floor is not None:  # a row that gives on both sides becomes two
            twice = (matrix.give > 0) & np.isfinite(lower) & np.isfinite(upper)
            origin, again = np.append(origin, np.flatnonzero(twice)), twice[rows]
            lower = np.append(np.where(twice, -np.inf, lower), lower[twice])
            upper = np.append(upper, np.full(twice.sum(), np.inf))
            gives = (matrix.give / units)[origin] * np.where(np.isfinite(upper), -1, 1)
            giving = np.flatnonzero(gives)
            rows = np.concatenate([rows, matrix.height - 1 + np.cumsum(twice)[rows[again]], giving])
            columns = np.concatenate([columns, columns[again], np.full(len(giving), matrix.width)])
            values = np.concatenate([values, values[again], gives[giving]])
            order = np.argsort(rows, kind="stable")
            rows, columns, values = rows[order], columns[order], values[order]
            cost = np.append(cost, _MISS_PRICE if cost.any() else 1)
            least, caps = np.append(least, floor), np.append(caps, np.inf)
        shape, highs = (len(cost), len(lower)), self._highs
        starts = np.searchsorted(rows, np.arange(len(lower) + 1)).astype(np.int32)
        limits = least, caps, np.minimum(lower, 1e15), np.maximum(upper, -1e15)
        entries = starts, columns.astype(np.int32), values, np.zeros(len(cost), np.int32)
        last_basis, last_values = self.bases.get(shape, (None, values))
        # With a miss allowed there is always an answer, so the primal method gets a turn if the dual fails.
        attempts = [(last_basis, _DUAL)] * bool(last_basis) + [(None, _DUAL)]
        for basis, method in attempts + [(None, _PRIMAL)] * (floor is not None):
            highs.setOptionValue("simplex_strategy", method)
            highs.passModel(*shape, len(values), 2, 1, 0.0, cost, *limits, *entries)  # by rows; minimise
            if basis:
                highs.setBasis(basis)
                if not np.array_equal(values, last_values) and self._overflows():
                    continue
            highs.setOptionValue("simplex_iteration_limit", 300 + 2 * sum(shape))
            highs.run()
            steps = highs.getInfo().simplex_iteration_count
            self.work += 1 + (len(values) + 5 * sum(shape)) * (max(steps, 0) + 30) / 3e5
            status = highs.getModelStatus()
            if status in (self._status.kOptimal, self._status.kInfeasible):
                break

        def unscaled(prices: Sequence[float]) -> Array:
            return np.bincount(origin, prices, matrix.height) / units

        is_ended = status in (self._status.kOptimal, self._status.kInfeasible)
        self.bases = self.bases | {shape: (highs.getBasis() if is_ended else None, values)}
        if status == self._status.kInfeasible:
            return _Claim(np.inf, np.zeros(matrix.width), unscaled(highs.getDualRay()[2]))
        if status != self._status.kOptimal:
            return _Claim(-np.inf, np.zeros(matrix.width), np.zeros(matrix.height))
        found = highs.getSolution()
        masses = np.maximum(found.col_value[: matrix.width], 0) / sizes
        return _Claim(highs.getObjectiveValue() * price_unit, masses, unscaled(found.row_dual) * price_unit)
