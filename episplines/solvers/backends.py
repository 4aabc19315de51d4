"""What solves a step: DAQP and an interior-point method, or any solver through CVXPY."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import daqp
import numpy as np
from scipy import sparse

from episplines.numerics.matrices import DENSE_SIZE, SparseForm
from episplines.solvers.conic import solve_with_cones
from episplines.solvers.cvxpy_solvers import capable_solver, solve_quietly
from episplines.solvers.interior import solve_by_interior
from episplines.solvers.step import Move, Projection, Step, screened, solve_as_projection

_DAQP_AT_UPPER, _DAQP_AT_LOWER, _DAQP_EQUALITY = 1, 3, 5
NEARLY_PARALLEL = {"sing_tol": 1e-18, "zero_tol": 1e-15}
"""By default DAQP takes rows within 6e-6 of parallel for dependent, and then calls the step infeasible."""
_PRECISE: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-10},
    "ECOS": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 20_000, "polishing": False},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000},
}


_WITH_CONES = {"SCS": {"max_iters": 2500}}


class Backend(Protocol):
    """Solves steps. `has_extras` if it holds constraints of its own, which only a full step meets."""

    @property
    def name(self) -> str: ...
    @property
    def has_extras(self) -> bool: ...
    def solve(self, step: Step) -> Move | None: ...


class DefaultBackend:
    """DAQP, an active-set method that is exact and quick on small dense steps; for the rest, `interior`."""

    name = "default"
    has_extras = False

    def solve(self, step: Step) -> Move | None:
        many_rows = sparse.issparse(step.matrix) and len(step.lower) > DENSE_SIZE
        if step.cones or many_rows or isinstance(step.hessian, SparseForm):
            return screened(step, solve_by_interior)
        return solve_as_projection(step, lambda problem: project_with_daqp(problem, step.may_fail))


def project_with_daqp(problem: Projection, may_fail: bool = False) -> Move | None:
    """Solve a projection that has no cones."""
    if not len(problem.matrix):
        return Move(problem.target, np.empty(0))
    sense = np.where(problem.lower == problem.upper, _DAQP_EQUALITY, 0).astype(np.intc)
    identity, matrix = np.eye(len(problem.target)), np.ascontiguousarray(problem.matrix)
    lower, upper = np.maximum(problem.lower, -1e30), np.minimum(problem.upper, 1e30)
    starts = [sense]
    if problem.guess is not None and problem.guess.any():
        at_upper, at_lower = (problem.guess > 0) & (upper < 1e30), (problem.guess < 0) & (lower > -1e30)
        starts.insert(0, np.where(sense, sense, at_upper * _DAQP_AT_UPPER + at_lower * _DAQP_AT_LOWER))
    for start, settings in (
        *((start, {}) for start in starts),
        (sense, NEARLY_PARALLEL),
    ):
        z, _, outcome, info = daqp.solve(
            identity,
            -problem.target,
            matrix,
            upper,
            lower,
            start.astype(np.intc),
            primal_tol=1e-11,
            **settings,
        )
        if (outcome == 1 and not settings) or (
            outcome > 0 and np.max([lower - matrix @ z, matrix @ z - upper]) < 1e-7
        ):
            return Move(np.asarray(z), np.asarray(info["lam"]))
    if may_fail:
        return None
    # An active-set method can also cycle.
    return solve_by_interior(Step(identity, -problem.target, *problem[1:4], None, problem.target, identity))


@dataclass(frozen=True)
class CvxpyBackend:
    """A solver named to CVXPY. `extras` are a user's own constraints on the variable `coefficients`."""

    name: str
    coefficients: Any = None
    extras: Sequence[Any] = ()

    @property
    def has_extras(self) -> bool:
        return bool(self.extras)

    def solve(self, step: Step) -> Move | None:
        if step.cones:
            return solve_with_cones(step, lambda problem: self._project(problem, step), self.has_extras)
        return solve_as_projection(step, lambda problem: self._project(problem, step))

    def _project(self, problem: Projection, step: Step) -> Move | None:
        import cvxpy as cp

        z = cp.Variable(len(problem.target))
        equal = problem.lower == problem.upper
        sides = [
            (equal, 1, problem.upper),
            (np.isfinite(problem.upper) & ~equal, 1, problem.upper),
            (np.isfinite(problem.lower) & ~equal, -1, problem.lower),
        ]
        sides = [side for side in sides if side[0].any()]
        gaps = [(sign * problem.matrix[rows]) @ z - sign * limit[rows] for rows, sign, limit in sides]
        constraints = [
            gap == 0 if side[0] is equal else gap <= 0 for gap, side in zip(gaps, sides, strict=True)
        ]
        others = list(self.extras)
        if self.extras:
            others.append(self.coefficients == step.origin + (step.directions @ problem.back) @ z)
        if step.cones:
            cone, factors = step.cones.in_cvxpy(z, problem.back)
            others.append(cone)
        stretched = z if problem.root is None else sparse.csr_array(problem.root) @ z
        cost = cp.sum_squares(stretched) / 2 - problem.target @ z
        program = cp.Problem(cp.Minimize(cost), constraints + others)
        patience = _WITH_CONES.get(self.name, {}) if step.cones else {}
        # An inaccurate step is still a step: the audit is the judge.
        if not solve_quietly(program, self.name, **_PRECISE.get(self.name, {}) | patience):
            return None
        multipliers = np.zeros(len(equal))
        for (rows, sign, _), constraint in zip(sides, constraints, strict=True):
            multipliers[rows] += sign * constraint.dual_value
        return Move(
            np.asarray(z.value),
            multipliers,
            np.kron(np.ravel(cone.dual_value[0]) * factors, [1, 0, 0]) if step.cones else np.empty(0),
        )


def choose_backend(
    solver: str | None, cones: bool = False, coefficients: Any = None, extras: Sequence[Any] = ()
) -> Backend:
    """The back end for a solver's name, checked against what the steps will need."""
    if solver is None and not extras:
        return DefaultBackend()
    import cvxpy as cp

    z = cp.Variable(3)
    needs = [z >= 1, *extras, *([cp.SOC(z[0], z[1:])] if cones else [])]
    return CvxpyBackend(
        capable_solver(solver, cp.Problem(cp.Minimize(cp.sum_squares(z)), needs)), coefficients, extras
    )
