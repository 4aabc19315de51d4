"""The space of a 1-D fit: a spline with tails, or a family, and its quadrature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from episplines.constraints.admissible.line import span, unsettled_peaks
from episplines.constraints.facts import Facts
from episplines.densities.atomic import with_atoms
from episplines.densities.audit import Audit, audit
from episplines.densities.lattice import LatticeDensity
from episplines.densities.spline import SplineDensity
from episplines.densities.survey import outside_support, survey_line
from episplines.densities.uncertain import Uncertain
from episplines.errors import InputError
from episplines.estimation.driver import Result
from episplines.estimation.integrals import off_support
from episplines.estimation.line import discretise
from episplines.estimation.line.atoms import NO_ATOMS, Atoms
from episplines.estimation.line.hazards.conditions import NO_REPAIRS, HazardConditions, Repairs
from episplines.estimation.line.hazards.turns import solve_with_turns
from episplines.estimation.line.lattice import on_lattice
from episplines.estimation.line.layout import lay_out, sharpened
from episplines.estimation.line.peaks import solve_with_peaks
from episplines.estimation.options import Options
from episplines.estimation.problem import Aim, Problem
from episplines.inputs import Array
from episplines.observations.lattice import Lattice
from episplines.observations.sample import Sample
from episplines.pilots.line.guide import Guide, moments, thinned
from episplines.pilots.references.reference import reference_guide
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Outcome, Region, Rows, Solution
from episplines.splines.conditions.line import LEAST_DECAY, LineRegion
from episplines.splines.extremes import family_matching
from episplines.splines.grid import Grid
from episplines.splines.line import LineBasis
from episplines.splines.links import Link

_LAST_LEVEL = 3
_NEAR_MISS = 0.2
_MOST_PANELS = 5000


@dataclass(frozen=True, eq=False)
class LineSpace:
    """The densities on a mesh that suits `guide`, refined `level` times, and the `aim` of a fit among them.

    With a `rival`, that lays out the mesh and gives the start. `sharp` is a basis in place of the level's,
    and `panels` a quadrature in place of the first. `margin` tightens limits that are held only at points.
    A `linked` space is tied to others, which can move it as a statistic can.
    """

    guide: Guide
    aim: Callable[[LineSpace, Backend], Aim]
    facts: Facts
    link: Link
    options: Options
    sample: Sample | None = None
    lattice: Lattice | None = None
    atoms: Atoms = NO_ATOMS
    linked: bool = False
    level: int = 0
    rival: Guide | None = None
    sharp: LineBasis | None = None
    panels: Array | None = None
    margin: float = 2e-5
    repairs: Repairs = NO_REPAIRS

    @property
    def size(self) -> float:
        """The number of observations that the objective averages."""
        return self.sample.size if self.sample else 1.0

    @property
    def uses_likelihood(self) -> bool:
        """Whether the objective is the sample's own likelihood."""
        return bool(self.sample and (self.options.smoothing is not None or self.facts.families))

    @property
    def lead(self) -> Guide:
        """The guide that the mesh and the start follow."""
        return self.rival or self.guide

    @cached_property
    def member(self) -> tuple[Any, Array]:
        """The stated family, and the coefficients of a member that lies near the data."""
        facts, sample, lead = self.facts, self.sample, self.lead
        frame = moments(sample) if sample and not self.rival else lead.frame
        support = float(facts.lower[0]), float(facts.upper[0])
        basis, start = family_matching(facts.families[0].name, support, *frame, lead.breakpoints)
        if sample and np.isin(basis.poles, sample.points[[0, -1]] if len(sample.points) else []).any():
            because = "an observation lies on a bound, where this likelihood has no maximum; give resolution="
            facts.refuse(facts.families, because=because)
        return basis, start

    @cached_property
    def basis(self) -> Any:
        """The functions from which the fit chooses."""
        if self.facts.families:
            return self.member[0]
        return self.sharp or lay_out(self.lead, self.sample, self.facts, self.options, self.link, self.level)

    @cached_property
    def support(self) -> tuple[float, float]:
        """The facts' support, or the mesh's range on a side that has no tail."""
        lower, upper = float(self.facts.lower[0]), float(self.facts.upper[0])
        if self.facts.families:
            return lower, upper
        (left, right), mesh = self.basis.tails, self.basis.space.mesh
        lower, upper = lower if left else mesh.lower, upper if right else mesh.upper
        if self.sample and (lower, upper) != (self.facts.lower[0], self.facts.upper[0]):
            points, spans = self.sample.points, self.sample.intervals
            lost = points[(points < lower) | (points > upper)]
            lost = np.concatenate(
                [lost, spans.upper[spans.upper <= lower], spans.lower[spans.lower >= upper]]
            )
            if len(lost):
                raise InputError(
                    f"the observation {lost[0]} lies outside the mesh, where a fit with smoothing=0 is zero"
                )
        return lower, upper

    @cached_property
    def edges(self) -> Array:
        """The quadrature's panels."""
        if self.panels is not None:
            return self.hazards.panels(self.panels)
        sample = self.sample if self.uses_likelihood else None
        edges = discretise.panel_edges(self.basis, self.lead, self.facts, sample, self.support)
        edges = np.union1d(edges, self.guide.breakpoints) if self.rival and not sample else edges
        return self.hazards.panels(edges)

    @cached_property
    def hazards(self) -> HazardConditions:
        """The builder of the constraints on the hazard and the cdf."""
        return HazardConditions(self.basis, self.link, self.facts, self.support, self.lead, self.repairs)

    @cached_property
    def smooth_grid(self) -> Grid:
        """The quadrature of the density, without the atoms."""
        return discretise.make_grid(self.basis, self.edges, self.facts, self.lattice)

    @property
    def nodes(self) -> Array:
        return self.smooth_grid.points[:, 0]

    @cached_property
    def lead_on_nodes(self) -> Array:
        """The lead's log density."""
        return self.lead.tempered(self.nodes, self.basis.landmarks[[0, -1]])

    @cached_property
    def grid(self) -> Grid:
        return self.atoms.grid(self.smooth_grid)

    def conditions(self, facts: Facts, scale: Array) -> LineRegion:
        """The builder of the pointwise facts' rows."""
        scale, spread = scale[: self.basis.size], self.lead.frame[1]
        return LineRegion(
            self.basis, facts, self.link, scale, self.size, self.edges, spread, self.margin, LEAST_DECAY
        )

    def posed(self, aim: Aim, facts: Facts, backend: Backend) -> Problem:
        """The problem of meeting `facts`, which may be only some of the space's."""
        elsewhere = off_support(facts, lambda near: outside_support(near, facts, self.edges))
        region = self.atoms.region(self.conditions(facts, aim.scale).build(), self.link, self.basis.size)
        constant = (
            None if backend.has_extras else np.concatenate([self.basis.constant, [1.0] * len(self.atoms)])
        )
        panels = None if self.lattice or self.atoms else self.edges
        problem = Problem.posed(
            self.grid, self.link, aim, facts, region, self.size, constant, elsewhere, panels
        )
        if not (ratios := tuple(self.hazards.terms(facts, self.grid.points[:, 0], self.atoms.padded))):
            return problem
        return replace(problem, integrals=replace(problem.integrals, terms=problem.integrals.terms + ratios))

    def problem(self, backend: Backend) -> Problem:
        return self.posed(self.aim(self, backend), self.facts, backend)

    def solve(self, problem: Problem, backend: Backend, start: Array | None) -> tuple[Problem, Solution]:
        return solve_with_turns(partial(self._with_peaks, backend), problem, start)

    def _with_peaks(
        self, backend: Backend, problem: Problem, start: Array | None
    ) -> tuple[Problem, Solution]:
        def solve(region: Region, first: Array | None) -> Solution:
            return replace(problem, region=region).solve(backend, start if first is None else first)

        if not (unsettled := unsettled_peaks(self.facts)):
            return problem, problem.solve(backend, start)
        peaks, masses = [], []
        for peak in unsettled:
            rises = self.conditions(self.facts, problem.scale).rises(*span(peak.region, self.facts))
            if len(rises.places) > 1:
                peaks.append(Rows(self.atoms.padded(rises.matrix), 0.0, 0.0, peak))
                at = np.clip(rises.places, *self.lead.breakpoints[[0, -1]])
                masses.append(np.gradient(at) * np.exp(self.lead.tempered(at)) + 1e-6)
        region, solution = solve_with_peaks(solve, problem.region, peaks, masses)
        return replace(problem, region=region), solution

    def _smooth(self, coefficients: Array) -> SplineDensity:
        return SplineDensity(
            self.basis.solved(coefficients), self.link.name, self.support, self.facts.support.holes[:, :, 0]
        )

    def parted(self, coefficients: Array) -> tuple[Array, Array]:
        """The coefficients of the continuous part, scaled to unit mass, and the atoms' masses."""
        spline, masses = self.atoms.parted(coefficients, self.link)
        rest = 1 - masses.sum()
        return spline + np.log(rest) * self.basis.constant if self.link.is_log else spline / rest, masses

    def audited(self, coefficients: Array) -> tuple[Uncertain, Audit]:
        spline, masses = self.parted(coefficients)
        density: Any = self._smooth(spline)
        smooth = self._smooth(coefficients[: len(spline)]) if self.atoms else density
        survey = survey_line(smooth, self.facts, smooth.score)[0]
        if self.lattice:
            survey = LatticeDensity(smooth, self.lattice.anchor, self.lattice.step).surveyed(survey)
            density = LatticeDensity(density, self.lattice.anchor, self.lattice.step)
        density = with_atoms(density, self.atoms.named(masses))
        audited = density if self.atoms and not self.lattice else smooth
        return density, audit(audited, self.facts, self.atoms.surveyed(survey, masses))

    def repanelled(self, failure: Result) -> LineSpace | None:
        smooth = self._smooth(self.atoms.parted(failure.solution.point.x, self.link)[0])
        survey, finer = survey_line(smooth, self.facts, smooth.score)
        if len(finer) > _MOST_PANELS:
            return None
        repairs = self.repairs.after(failure.density, self.facts, survey.points[:, 0])
        return replace(self, panels=np.union1d(self.edges, finer), margin=6 * self.margin, repairs=repairs)

    def refined(self, failure: Result) -> LineSpace | None:
        if self.options.is_plain or self.facts.families:
            return None
        fresh = replace(self, panels=None, margin=LineSpace.margin, repairs=NO_REPAIRS)
        if self.level > 1 and failure.solution.outcome is Outcome.BLOCKED and 0 < failure.miss < _NEAR_MISS:
            spline = self.basis.solved(failure.solution.point.x[: self.basis.size])
            return replace(fresh, sharp=sharpened(spline, self.link, bool(self.facts.symmetries)))
        return replace(fresh, level=self.level + 1, sharp=None) if self.level < _LAST_LEVEL else None

    def restarted(self) -> LineSpace | None:
        """From a guide made of the facts, and only as much of the data as they leave open."""
        if self.options.is_plain:
            return None
        if not (self.sample and self.facts.has_integrals):
            return replace(self, rival=self.guide.leaning(1))  # a symmetric start can rest on a saddle
        rival = on_lattice(reference_guide(self.facts, self.guide.frame), self.lattice, self.facts)
        return replace(
            self,
            rival=replace(rival, breakpoints=thinned(np.union1d(rival.breakpoints, self.guide.breakpoints))),
        )
