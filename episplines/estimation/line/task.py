"""A 1-D fit: its checks, its guide, its first space and its report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from episplines.constraints import Atom, Constraint
from episplines.constraints.admissible import line as admissible
from episplines.constraints.facts import Facts
from episplines.densities.uncertain import Draws, Posterior
from episplines.densities.univariate import Univariate
from episplines.errors import InputError, SolverError
from episplines.estimation.driver import Result
from episplines.estimation.line import aims, posterior
from episplines.estimation.line.atoms import NO_ATOMS, Atoms, with_mass_bounds
from episplines.estimation.line.curved import CurvedSpace
from episplines.estimation.line.family_draws import family_draws
from episplines.estimation.line.lattice import on_lattice
from episplines.estimation.line.layout import read_mesh
from episplines.estimation.line.scoring import log_likelihood, pilot_log_likelihood
from episplines.estimation.line.space import LineSpace
from episplines.estimation.options import AUTOMATIC, Options, choose_link
from episplines.estimation.problem import Aim
from episplines.estimation.task import Task
from episplines.feasibility.line.proof import A_GLANCE, refuse_if_proven
from episplines.inputs import Array
from episplines.observations.departure import Departure, NodeMasses, find_departure, is_plainly_near
from episplines.observations.reading import Observed
from episplines.observations.sample import Sample
from episplines.pilots.line.estimate import Pilot, estimate_pilot
from episplines.pilots.line.guide import Guide, rough_guide
from episplines.pilots.references.reference import reference_guide
from episplines.progress import waiting
from episplines.solvers.backends import Backend, DefaultBackend
from episplines.splines.extremes import LIMITS
from episplines.splines.links import Link
from episplines.splines.plane import FIRST_VERSION


@dataclass(frozen=True, eq=False)
class LineTask(Task):
    """Everything about a 1-D fit that does not depend on the solver.

    A client with an estimate of its own has `given` the guide, and the aim that keeps the fit near it.
    """

    link: Link
    given: tuple[Guide, Callable[[LineSpace, Backend], Aim]] | None = None

    @classmethod
    def checked(cls, observed: Observed, options: Options) -> LineTask:
        """The task, or InputError if the facts and the options cannot be expressed together."""
        facts, sample = observed.facts, observed.sample
        if options.first_version:
            raise InputError(f"order={FIRST_VERSION!r} is for two dimensions")
        admissible.check_facts(facts)
        link = choose_link(facts, options.link, admissible.needing_zeros(facts))
        admissible.check_order(facts, options.degree)
        read_mesh(options.mesh)
        if (options.order, options.mesh, options.smoothing or None) != (None, None, None):
            because = "a family has no order, mesh or smoothing to choose; leave them out"
            facts.refuse(facts.families, because=because)
        if isinstance(sample, Sample) and not sample.has_scale:
            observed = replace(observed, sample=_with_borrowed_scale(sample, facts))
        return cls(observed, options, link)

    @property
    def sample(self) -> Sample | None:
        return self.observed.sample if isinstance(self.observed.sample, Sample) else None

    @cached_property
    def pilot(self) -> Pilot:
        """The model average that an automatic fit stays near."""
        assert self.sample
        return estimate_pilot(self.sample, self.facts)

    @cached_property
    def guide(self) -> Guide:
        """The pilot; without data the facts' reference; and only a rough start for a bare likelihood."""
        if self.given:
            return self.given[0]
        if not self.sample:
            return self._on_lattice(self._reference())
        if self.uses_likelihood:
            return rough_guide(self.sample, self.facts.lower[0], self.facts.upper[0])
        left, right = ("power" if heavy else "linear" for heavy in self.pilot.heavy)
        guide = Guide(self.pilot.logpdf, self.pilot.breakpoints, self.pilot.description, (left, right))
        light = [admissible.must_be_light(self.facts, side) for side in (0, 1)]
        if any(light):  # a tail that the facts rule out must not widen the fit
            points, reach = self.sample.stand_ins[0], np.where(light, 15 * guide.frame[1], np.inf)
            guide = guide.cut(points[0] - reach[0], points[-1] + reach[1])
        return self._on_lattice(guide)

    def _reference(self) -> Guide:
        """The search for it is slow under a conflict, and cannot tell one from a lack of scale."""
        if len(self.facts.constraints) > 1:
            refuse_if_proven(self.facts, self.observed.lattice, A_GLANCE)
        try:
            return reference_guide(self.facts)
        except InputError:
            self.refuse_if_proven()
            raise

    def _on_lattice(self, guide: Guide) -> Guide:
        return on_lattice(guide, self.observed.lattice, self.facts)

    @cached_property
    def first_space(self) -> LineSpace:
        guide = self.guide
        usual = aims.penalised_likelihood if self.uses_likelihood else aims.near_guide
        aim = self.given[1] if self.given else usual
        facts, lattice = with_mass_bounds(self.facts), self.observed.lattice
        is_curved = any(family.name in LIMITS for family in self.facts.families)
        return (CurvedSpace if is_curved else LineSpace)(
            guide, aim, facts, self.link, self.options, self.sample, lattice, self.atoms
        )

    @cached_property
    def atoms(self) -> Atoms:
        """The guide's point masses."""
        if not self.facts.atoms:
            return NO_ATOMS
        return Atoms.guessed(self.facts, self.sample, self.pilot.atoms if self.sample else {})

    def under(self, constraints: Sequence[Constraint]) -> LineTask:
        facts = Facts.collect(constraints, 1, self.facts.labels)
        if lacking := {atom.at for atom in self.facts.atoms} - {atom.at for atom in facts.atoms}:
            facts = Facts.collect([*constraints, *map(Atom, lacking)], 1, self.facts.labels)
        if self.observed.lattice:  # only the data knew where the lattice lies
            facts = replace(facts, lower=self.facts.lower, upper=self.facts.upper, periods=self.facts.periods)
        return self.checked(replace(self.observed, facts=facts), AUTOMATIC)

    def refuse_if_proven(self) -> None:
        return self._unrefuted

    @cached_property
    def _unrefuted(self) -> None:
        refuse_if_proven(self.facts, self.observed.lattice)

    def log_likelihood(self, density: Univariate) -> float:
        assert self.sample
        return log_likelihood(density, self.sample)

    def pilot_score(self) -> tuple[float, float]:
        assert self.sample
        score = pilot_log_likelihood(self.pilot, self.atoms, self.sample, self.facts)
        return score, self.pilot.degrees_of_freedom

    def is_plainly_near(self, result: Result) -> bool:
        assert self.sample
        field = result.solution.point.field
        rough = NodeMasses(field.grid.points[:, 0], field.mass / field.total)
        return not self.facts.atoms and is_plainly_near(self.sample, rough)

    def departure(self, density: Univariate) -> Departure | None:
        assert self.sample
        return find_departure(self.sample, density)

    def heights(self, result: Result) -> Array:
        basis = result.space.basis
        return basis.hull(0, *basis.landmarks[[0, -1]])[0]

    def finish(self, result: Result, backend: Backend) -> None:
        if self.sample:
            result.density.seen_range = tuple(self.sample.stand_ins[0][[0, -1]])
        if backend.has_extras:
            result.density.posterior = "bands cannot respect constraints that are written in CVXPY"
        elif self.sample:
            # A fresh task holds little, and most densities that are kept are never asked for bands.
            fresh = replace(self) if self.options == AUTOMATIC else self.under(self.facts.constraints)
            result.density.posterior = Posterior(partial(_draws, fresh))

    def describe(self, result: Result) -> dict[str, Any]:
        if self.facts.families:
            return {
                "model": f"the {self.facts.families[0].name} family",
                "smoothing": 0.0,
                "link": self.link.name,
            }
        spline = result.density.spline
        tails = [
            f"{tail.kind} {side} tail"
            for tail, side in zip(spline.basis.tails, admissible.SIDES, strict=True)
            if tail
        ]
        automatic = self.sample and not self.uses_likelihood
        return {
            "model": "penalised likelihood" if self.uses_likelihood else self.guide.description,
            "smoothing": f"automatic, {self.pilot.degrees_of_freedom:.1f} degrees of freedom"
            if automatic
            else self.options.smoothing or 0.0,
            "link": self.link.name,
            "spline": ", ".join([f"order {spline.order} on {spline.mesh.cells} cells", *tails]),
        }


def _with_borrowed_scale(sample: Sample, facts: Facts) -> Sample:
    """Equal values say where the density is, but only the facts can say how wide."""
    if not len(sample.stand_ins[0]):
        raise InputError("every observation lies on an Atom, so the data say nothing about the density")
    value = float(sample.stand_ins[0][0])
    try:
        width = 3 * reference_guide(facts, (value, None)).frame[1]
    except InputError:
        raise InputError(
            f"every observation is {value:g}, so the data give the density no width; add "
            "resolution= (the step to which they were rounded), or a fact that sets a scale, such as a "
            "Variance or a Support"
        ) from None
    if not len(sample.points):
        raise InputError(f"every observation is censored at {value:g}, so the data do not locate the density")
    # Many equal values say that the density is narrow, unless a fact says how wide it is.
    is_stated = any(bound.lower == bound.upper for bound in facts.statistics)
    return sample.rounded(width if is_stated else width / sample.size**2, facts)


@waiting("drawing")
def _draws(task: LineTask) -> Draws:
    result = _fitted(task)
    if task.facts.families:
        return posterior.packed(result, family_draws(result, posterior.COUNT))
    return posterior.projected_draws(result, task.pilot)


def _fitted(task: LineTask) -> Result:
    result = task.search(DefaultBackend())
    if not result.passed:
        raise SolverError(f"bands need the automatic fit, but {result.complaint()}")
    return result
