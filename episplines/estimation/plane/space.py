"""The space of a 2-D fit: a tensor spline with tails, its quadrature, and the objective in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from episplines.constraints.coupling import knot_levels, marginal_statistics, martingale_statistics
from episplines.constraints.facts import Facts
from episplines.constraints.records import Driftless, Margin, StatisticBound
from episplines.densities.audit import Audit, Finding, audit
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.plane.survey import outside_area, panels_for, survey_plane
from episplines.errors import InputError
from episplines.estimation.driver import Result
from episplines.estimation.integrals import off_support
from episplines.estimation.objective import (
    IdentityLikelihood,
    LogLikelihood,
    Penalty,
    Summand,
    divergence_from,
)
from episplines.estimation.plane.departure import Departure
from episplines.estimation.plane.imitation import imitate
from episplines.estimation.plane.layout import Layout
from episplines.estimation.problem import NEGLIGIBLE, Aim, Problem
from episplines.inputs import Array
from episplines.numerics.cubature import MAX_NODES, Rule
from episplines.observations.cloud import Cloud
from episplines.pilots.plane.guide import Guide
from episplines.solvers.backends import Backend, DefaultBackend
from episplines.solvers.problem import Outcome, Rows, Solution
from episplines.splines.conditions.compiler import Compiler
from episplines.splines.conditions.plane import density_conditions
from episplines.splines.domains import Rectangle
from episplines.splines.grid import Design, Grid
from episplines.splines.plane import PlaneBasis
from episplines.splines.product_design import ProductDesign
from episplines.splines.surface import Surface

_NODES, _TOLERANCE = 6, 1e-10
_FIRST_NODES = 12
"""For each cell. The first grid suits only the guide, whose sharpest features the facts often remove."""
_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class PlaneSpace:
    """A fit that starts at the layout's guide, shapes the density `shown`, and takes `evidence` for its data.

    That is a density, or a cloud: then the fit maximises its likelihood less smoothing times roughness,
    and the guide is only a start. `others` gives the space of another level, with or without the data's pull.
    The quadrature suits `follows`, a density that has failed its audit `turn` times, or else the guide.
    """

    layout: Layout
    others: Callable[[int, bool], PlaneSpace | None]
    shown: Guide
    evidence: Guide | Cloud
    heeds_data: bool = True
    follows: PlaneDensity | None = None
    turn: int = 0
    margin: float = 1e-7

    @cached_property
    def _domain(self) -> list[Rows]:
        layout = self.layout
        # An automatic mesh ends far out, so that a flat tail could only be a speck of mass.
        far_out = layout.options.mesh is None and not layout.level and isinstance(self.evidence, Guide)
        return density_conditions(layout.basis, layout.link, 0.7 if far_out else 0.02)

    @property
    def basis(self) -> PlaneBasis:
        """The splines from which the fit chooses."""
        return self.layout.basis

    @cached_property
    def _rough_grid(self) -> Grid:
        """Where guides are evaluated, which costs more than a spline does."""
        return self._grid(self.layout.rule._replace(weights=self.layout.rule.weights / self.basis.frame.area))

    def _sampled(self, guide: Guide) -> Array:
        x = self._rough_grid.points
        values, inside = np.full(len(x), -np.inf), self.layout.hull.allows(x)
        values[inside] = guide.logpdf(x[inside])
        return values

    @cached_property
    def _guide_values(self) -> Array:
        return self._sampled(self.layout.guide)

    @cached_property
    def _imitation(self) -> tuple[Array, Array]:
        design = self._rough_grid.design
        assert isinstance(design, ProductDesign)
        return imitate(self.layout, design, self._guide_values, self._domain)

    def _density(self, x: Array) -> PlaneDensity:
        return PlaneDensity(Surface(self.layout.basis, x), self.layout.link.name, self.layout.area)

    def _grid(self, rule: Rule) -> Grid:
        basis = self.basis
        slope = cache(lambda axis: ProductDesign(basis, rule, (1 - axis, axis)))
        return Grid(basis.frame.to_user(rule.points), rule.weights, ProductDesign(basis, rule), slope)

    @cached_property
    def _elsewhere(self) -> dict[Any, float]:
        layout = self.layout
        return off_support(layout.facts, lambda near: outside_area(near, layout.area, layout.basis.frame))

    def _likelihood(self, evidence: Guide | Cloud) -> Summand:
        """Minus the mean log-likelihood of a cloud, or KL(guide || fit) up to a constant."""
        layout, basis, grid = self.layout, self.basis, self._rough_grid
        if isinstance(evidence, Guide):
            values = self._guide_values if evidence is layout.guide else self._sampled(evidence)
            values = np.where(layout.area.allows(grid.points), values, -np.inf)
            return divergence_from(np.exp(values - values.max()), grid, layout.link)
        if layout.link.is_log:
            return LogLikelihood(basis.total(evidence.points, evidence.counts) / evidence.size)
        cloud = evidence.binned() if len(evidence.points) > _MOST_ROWS else evidence
        rows = Design(basis.rows(cloud.points))
        return IdentityLikelihood(rows, cloud.counts / cloud.size, 1e-13 * basis.frame.area)

    def _roughness(self) -> list[Penalty]:
        layout, basis, smoothing = self.layout, self.basis, self.layout.options.smoothing
        if not smoothing:
            return []
        root: Any = basis.roughness_root(min(basis.lines[0].space.order + 1, 3))
        root *= np.sqrt(smoothing / layout.size) / (1 if layout.link.is_log else basis.frame.area)
        return [Penalty(root, np.zeros(basis.size))]

    @cached_property
    def _couplings(self) -> list[StatisticBound]:
        """The marginals and the martingales, as about one statistic for each cell that holds mass."""
        facts, basis, found = self.layout.facts, self.basis, []

        def knots(axis: int) -> Array:
            along = np.flatnonzero(basis.frame.inverse[axis])
            x, masses = (
                self._rough_grid.points[:, axis],
                np.exp(self._guide_values - self._guide_values.max()),
            )
            levels = knot_levels(max(basis.meshes[along[0]].cells - 2, 4))
            spread = np.quantile(x, levels, weights=masses * self._rough_grid.weights, method="inverted_cdf")
            if len(along) > 1:
                return np.unique(spread)
            own = (
                basis.frame.centre[axis]
                + basis.frame.inverse[axis, along[0]] * basis.meshes[along[0]].breakpoints
            )
            first, last = np.searchsorted(own, spread[[0, -1]])
            return own[max(first - 2, 0) : last + 2]

        for margin in facts.margins:
            found += marginal_statistics(margin, knots(margin.axis), 2)
        for fact in facts.martingales:
            found += martingale_statistics(fact, knots(fact.earlier), 2)
        return found

    def problem(self, backend: Backend) -> Problem:
        """The shapes bend the guide under a slight penalty; the statistics then move that under a stiff one.

        The second objective is least at the first one's solution, so a slack statistic changes nothing.
        """
        layout, (centre, scale) = self.layout, self._imitation
        facts, start = layout.facts, centre
        compiler = Compiler(Rectangle(self.basis), facts, layout.link.name, self.margin)
        region = compiler.region(self._domain, scale, layout.size)
        panels = panels_for(self.follows or self._density(start), facts)
        cells = max(self.basis.shape) + len(panels.kinks) // 2 + 6
        most = MAX_NODES if self.turn else min(_FIRST_NODES * cells, MAX_NODES)
        grid = self._grid(
            panels.rule(panels.edges(_NODES, _TOLERANCE / 30 ** max(self.turn - 1, 0), most=most), _NODES)
        )
        if layout.link.is_log:
            _refuse_zeros(facts, grid.points)
        facts = replace(facts, statistics=(*facts.statistics, *self._couplings))
        constant = None if backend.has_extras else self.basis.constant

        def posed(objective: list[Summand], start: Array, facts: Facts) -> Problem:
            is_rough = region.cones or region.sparse_rows  # such steps need the next one to correct them
            aim = Aim(objective, start, scale, 0.0 if is_rough else NEGLIGIBLE)
            return Problem.posed(
                grid, layout.link, aim, facts, region, layout.size, constant, self._elsewhere
            )

        if isinstance(self.evidence, Cloud):
            return posed([self._likelihood(self.evidence), *self._roughness()], start, facts)
        departure = Departure(layout.basis, layout.link, scale, layout.size)
        slight = departure.for_shapes(centre)
        shaping = posed([self._likelihood(self.shown), slight], start, facts.without("statistics"))
        if not (facts.statistics or backend.has_extras):
            return shaping
        if (shaped := shaping.solve(DefaultBackend() if backend.has_extras else backend)).is_feasible:
            centre = shaped.point.x
        stiff: list[Summand] = [departure.for_statistics(centre)]
        if facts.statistics:
            stiff += departure.reach(grid, centre)
        return posed([self._likelihood(self.evidence), slight, *stiff], centre, facts)

    def solve(self, problem: Problem, backend: Backend, start: Array | None) -> tuple[Problem, Solution]:
        solution, cones = problem.solve(backend, start), problem.region.cones
        if cones and not cones.hold(solution.point.x):  # the audit sees only some lines
            solution = solution._replace(outcome=Outcome.STALLED)
        return problem, solution

    def audited(self, coefficients: Array) -> tuple[PlaneDensity, Audit]:
        density, facts = self._density(coefficients), self.layout.facts
        found = audit(density, facts, survey_plane(density, facts))
        pulls = [Finding(bound, 0.0, 0.0) for bound in self._couplings]  # they show the report what binds
        return density, replace(found, findings=found.findings + pulls)

    def repanelled(self, failure: Result) -> PlaneSpace | None:
        assert failure.audit
        if any(isinstance(found.fact, Margin | Driftless) for found in failure.audit.failures):
            return None  # the mesh is at fault
        if self.layout.options.is_plain and failure.solution.outcome is not Outcome.SOLVED:
            return None  # the likelihood has no maximum for any quadrature to find
        crossed = any(found.fact in self.layout.facts.envelopes for found in failure.audit.failures)
        return replace(self, follows=failure.density, turn=self.turn + 1, margin=self.margin * 100**crossed)

    def refined(self, failure: Result) -> PlaneSpace | None:
        return self.others(self.layout.level + 1, self.heeds_data)

    def restarted(self) -> PlaneSpace | None:
        return self.others(1, False)


def _refuse_zeros(facts: Facts, points: Array) -> None:
    """An expectation held at its function's least or greatest value leaves no mass where it is otherwise."""
    for bound in facts.statistics:
        if bound.function and bound.weight is None and len(bound.kinks):
            values = bound.function(points)
            if values.min() == bound.upper < values.max() or values.max() == bound.lower > values.min():
                raise InputError(
                    f"{bound.source!r} leaves a region without any mass, which an expectation can only "
                    "approach; state that region with LinearSupport, Support or Excluded"
                )
