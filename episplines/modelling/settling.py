"""From a solver's answer, true to its tolerance, to the nearest density on which the facts hold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from episplines.constraints import Facts, records
from episplines.constraints.tuning import Tunable
from episplines.densities.audit import Audit, audit
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.plane.survey import panels_for, survey_plane
from episplines.densities.spline import SplineDensity
from episplines.densities.survey import survey_line
from episplines.errors import SolverError
from episplines.estimation.driver import Result, attempt
from episplines.estimation.objective import Penalty
from episplines.estimation.problem import Aim, Problem
from episplines.inputs import Array
from episplines.modelling.cells import Cells
from episplines.modelling.pointwise import Pointwise
from episplines.numerics.matrices import diagonal
from episplines.numerics.quadrature import gauss
from episplines.solvers.backends import Backend, DefaultBackend
from episplines.solvers.problem import Solution
from episplines.splines.blocks import Bounds
from episplines.splines.conditions.compiler import Condition, as_region
from episplines.splines.links import IDENTITY

NO_BANDS = "bands need the posterior of es.fit; a problem solved by CVXPY does not say what is data"
_MOST_MOVED = 0.01
"""The share of the mass that may move. An answer further from the facts was no solution of them."""
_NODES = 8
_UNRESOLVED = 1e-8
_THIN = 1e-4
"""A coefficient changes in proportion to its root, but as if it were at least this share of the average."""


def nearest(space: Any, problem: Problem, answer: Array) -> tuple[Result, float]:
    """The audited density of `space` nearest to `answer`, and the mass that had to move."""
    before = replace(problem, constant=None).at(answer).field
    if not abs(before.total - 1) < _MOST_MOVED:
        raise SolverError(f"the solution's mass is {before.total:.6g}, so it is no density; use solve()")
    result = attempt(_Projection(space, answer, problem), DefaultBackend())
    if not result.passed:
        raise SolverError(f"no density near the solver's answer meets the facts: {result.complaint()}")
    moved = float(np.abs(problem.at(result.solution.point.x).field.mass - before.mass).sum()) / 2
    if moved > _MOST_MOVED:
        raise SolverError(
            f"{moved:.1%} of the solution's mass must move for the facts to hold; tighten the solver's "
            "tolerances, or use a finer mesh"
        )
    return replace(result, space=result.space.inner), moved


@dataclass(frozen=True, eq=False)
class _Projection:
    """The `Space` of `inner` with its hard facts alone, and the least change of `answer` for its aim."""

    inner: Any
    answer: Array
    posed: Problem | None = None

    def problem(self, backend: Backend) -> Problem:
        problem = self.posed or self.inner.problem(backend)
        region, integrals, scale = problem.region, problem.integrals, problem.scale
        return replace(
            problem,
            objective=[Penalty(diagonal(1 / scale / np.sqrt(len(scale))), self.answer)],
            start=self.answer,
            region=replace(region, rows=[rows for rows in region.rows if np.isinf(rows.softness)]),
            integrals=replace(
                integrals,
                rows=tuple(rows for rows in integrals.rows if np.isinf(rows.softness)),
                terms=tuple(term for term in integrals.terms if not getattr(term.facts[0], "weight", None)),
            ),
        )

    def solve(self, problem: Problem, backend: Backend, start: Array | None) -> tuple[Problem, Solution]:
        return problem, problem.solve(backend, start)

    def audited(self, coefficients: Array) -> tuple[Any, Audit]:
        return self.inner.audited(coefficients)

    def repanelled(self, failure: Result) -> _Projection | None:
        finer = self.inner.repanelled(failure)
        return finer and _Projection(finer, self.answer)

    def refined(self, failure: Result) -> None:
        return None

    def restarted(self) -> None:
        return None


def within_reach(cells: Cells, facts: Facts) -> Facts:
    """The facts, with the support ended where a floor on the hazard leaves less mass than solvers resolve.

    Beyond that every row would hold with no room and no price, on which interior-point methods stall.
    """
    for curve in facts.curves:
        if curve.of == "hazard" and curve.is_floor and not isinstance(curve.level, Tunable):
            ends = cells.given.lines[0].landmarks
            x, weights = gauss(ends, _NODES)
            covered = (x >= max(curve.region.lower[0], facts.lower[0])) & (x <= curve.region.upper[0])
            floors = np.zeros(len(x))
            floors[covered] = np.fmax(curve.height(x[covered, None]), 0)
            is_spent = np.cumsum(weights * floors)[_NODES - 1 :: _NODES] > -np.log(_UNRESOLVED)
            facts = replace(facts, upper=np.minimum(facts.upper, ends[1:][is_spent].min(initial=np.inf)))
    return facts


@np.errstate(over="ignore", invalid="ignore")  # a divergence may be infinite before the move
def settled(
    cells: Cells, facts: Facts, answer: Array, beyond: Mapping[Any, float]
) -> tuple[Any, Audit, float]:
    """For a `DensityVariable`: the density, its audit, and the mass that had to move."""
    mass = float(cells.masses @ answer)
    if not abs(mass - 1) < _MOST_MOVED:
        raise SolverError(f"the solution's mass is {mass:.6g}; add p.constraints() to the problem")
    if any(curve.of == "hazard" and curve.is_floor for curve in facts.curves):
        # Such a floor drives the tail below what any solver resolves, where a hazard is a ratio of noise.
        ends = cells.given.lines[0].landmarks
        spent = ends[np.argmax(cells.shares(0, ends, above=True) @ answer < _UNRESOLVED)]
        facts = replace(facts, upper=np.minimum(facts.upper, spent))
    space = _OnCells(cells, facts, beyond, answer / mass)
    density, findings = space.audited(space.around)
    if findings.passed and space.is_inside(space.around):
        return density, findings, abs(mass - 1) / 2
    result, moved = nearest(space, space.problem(DefaultBackend()), answer)
    assert result.audit
    return result.density, result.audit, moved


@dataclass(frozen=True, eq=False)
class _OnCells:
    """The densities of `cells`, on panels that suit the parameters `around`."""

    cells: Cells
    facts: Facts
    beyond: Mapping[records.Fact, float]
    around: Array

    def _density(self, x: Array) -> Any:
        spline, support = self.cells.domain.solved(x), self.facts.support
        if self.cells.dimension == 2:
            return PlaneDensity(spline, "identity", support)
        ends = float(support.lower[0]), float(support.upper[0])
        return SplineDensity(spline, "identity", ends, support.holes[:, :, 0])

    def is_inside(self, x: Array) -> bool:
        """Whether the spline is nowhere negative, and is zero outside the support."""
        heights = self.cells.given.lift @ x
        return bool(heights.min() >= 0 and not heights[Pointwise(self.cells, self.facts).vanishing].any())

    def _rule(self) -> tuple[Array, Array]:
        density = self._density(self.around)
        if self.cells.dimension == 1:
            return self.cells.rule(_NODES, [survey_line(density, self.facts, density.score)[1]])
        panels = panels_for(density, self.facts)
        rule = panels.rule(panels.edges(_NODES, 1e-10), _NODES)
        return density.spline.basis.frame.to_user(rule.points), rule.weights

    def problem(self, backend: Backend) -> Problem:
        cells, facts = self.cells, _hard(self.facts)
        pointwise = Pointwise(cells, facts)
        # A divergence can be infinite where the density is zero, however little the reference has there.
        floor = 1e-13 * bool(facts.divergences) * ~pointwise.vanishing / cells.volume
        conditions = [Condition(None, [Bounds(cells.given.lift, floor, np.inf)])]
        conditions += [compile(fact) for fact, compile in pointwise.compilers()]
        scale = cells.sizes * np.sqrt(np.abs(self.around) / cells.sizes + _THIN)
        aim = Aim([], self.around, scale)
        ties = pointwise.ties()
        region = as_region(conditions, ties if len(ties) else None, scale)
        points, weights = self._rule()
        grid = cells.grid(points, weights * facts.allows(points))
        integrals = replace(facts, statistics=facts.statistics + cells.drifts(facts))
        integrals = integrals.without("curves", "hazards", "margins", "martingales")
        return Problem.posed(grid, IDENTITY, aim, integrals, region, 1.0, None, self.beyond)

    def audited(self, coefficients: Array) -> tuple[Any, Audit]:
        density = self._density(coefficients)
        if self.cells.dimension == 2:
            return density, audit(density, self.facts, survey_plane(density, self.facts))
        return density, audit(density, self.facts, survey_line(density, self.facts, density.score)[0])

    def repanelled(self, failure: Result) -> _OnCells:
        return replace(self, around=failure.solution.point.x)


def _hard(facts: Facts) -> Facts:
    kinds = ("statistics", "derivatives", "envelopes", "informations", "divergences", "curves", "hazards")
    changes: dict[str, Any] = {
        kind: tuple(fact for fact in getattr(facts, kind) if fact.weight is None) for kind in kinds
    }
    return replace(facts, **changes)
