"""A 2-D fit: its checks, its guide, its spaces and its report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from episplines.constraints import Constraint
from episplines.constraints.admissible import plane as admissible
from episplines.densities.plane.density import PlaneDensity
from episplines.errors import InputError
from episplines.estimation.driver import Result
from episplines.estimation.options import AUTOMATIC, Options, choose_link
from episplines.estimation.plane.layout import Layout, read_meshes
from episplines.estimation.plane.space import PlaneSpace
from episplines.estimation.task import Task
from episplines.feasibility.cloud import refuse_if_proven
from episplines.inputs import Array
from episplines.observations.cloud import Cloud
from episplines.observations.departure import Departure, NodeMasses, find_departure
from episplines.observations.reading import Observed
from episplines.observations.sample import Sample, tally
from episplines.pilots.plane.average import estimate_pilot
from episplines.pilots.plane.guide import Guide, rough_guide
from episplines.pilots.plane.margins import Scores
from episplines.pilots.plane.moving import drawn_near, miss, moved
from episplines.pilots.plane.reference import as_numbers, borrow_scale, reference_guide
from episplines.pilots.plane.rounding import spread, unrounded, untied
from episplines.splines.blocks import WHOLE_PLANE, axis_conditions
from episplines.splines.links import Link
from episplines.splines.plane import FIRST_VERSION

_PRESSING = 1.0
"""A limit presses on the guide if it leaves less room than this, in deviations of one observation."""
_LAST_LEVEL = 2
_MOST_SCORED = 20_000
_MOST_STATISTICS = 100
"""Each kink adds a row of nodes, on all of which every function is kept."""


@dataclass(frozen=True, eq=False)
class PlaneTask(Task):
    """Everything about a 2-D fit that does not depend on the solver."""

    link: Link

    @classmethod
    def checked(cls, observed: Observed, options: Options) -> PlaneTask:
        """The task, or InputError if the facts and the options cannot be expressed together."""
        facts, cloud = admissible.checked(observed.facts), observed.sample
        link = choose_link(facts, options.link, admissible.needing_zeros(facts))
        admissible.check_order(facts, options.degree)
        read_meshes(options.mesh)
        if len(facts.statistics) > _MOST_STATISTICS:
            raise InputError(
                f"a fit of two columns takes at most {_MOST_STATISTICS} moments, probabilities and prices, "
                f"not {len(facts.statistics)}; state many facts about one column as its Marginal"
            )
        if isinstance(cloud, Cloud):
            if observed.steps.any():
                cloud = unrounded(cloud, observed.steps, facts.support)
            elif options.smoothing is None:
                cloud = untied(cloud, facts.support)
            if cloud.is_flat:
                cloud = spread(cloud, borrow_scale(cloud, facts), facts.support)
        return cls(replace(observed, facts=facts, sample=cloud), options, link)

    @property
    def cloud(self) -> Cloud | None:
        return self.observed.sample if isinstance(self.observed.sample, Cloud) else None

    @property
    def has_cones(self) -> bool:
        return any(b.order == 2 and b.axis is None and b.weight is None for b in self.facts.derivatives)

    @cached_property
    def summary(self) -> Cloud:
        """The observations, binned if they are many."""
        assert self.cloud
        return self.cloud.binned()

    @cached_property
    def pilot(self) -> Guide:
        """The model average that an automatic fit stays near."""
        return estimate_pilot(self.summary, self.facts.support)

    @cached_property
    def _unmoved(self) -> Guide:
        return rough_guide(self.summary) if self.uses_likelihood else self.pilot

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self.facts)

    @cached_property
    def guide(self) -> Guide:
        """The pilot, slid toward any facts far from it; without data the facts' reference.

        A bare likelihood gets only a rough start. Stated marginals take the place of the guide's own.
        """
        facts, scores = self._scores.facts, self._scores
        if not self.cloud:
            guide = reference_guide(facts, scores.hints)
        elif self.facts.margins:
            guide = estimate_pilot(scores.standardised(self.summary), facts.support)
        else:
            guide = self._unmoved
        if not guide:
            refuse_if_proven(self.facts, np.array([[-1.0, -1.0], [1.0, 1.0]]))
            raise InputError(
                "the facts fix no scale (or no location) for the density; add data, or on each axis facts "
                "such as a Mean and a Variance, two Quantiles, or a Support with both ends"
            )
        if self.cloud:
            guide = moved(guide, facts.statistics, facts.support, self.size)
        return scores.joined(guide)

    @cached_property
    def _from_facts(self) -> Guide:
        """The other start: the facts' reference, with only as much from the data as they leave open."""
        if not (self.cloud and self.facts.has_integrals) or self.facts.margins:
            return self.guide
        hints = as_numbers(self.guide.mean, self.guide.covariance)
        return reference_guide(self._scores.facts, hints) or self.guide

    def _space(self, level: int, heeds_data: bool) -> PlaneSpace | None:
        facts, options = self.facts, self.options
        if level > (0 if options.is_plain else _LAST_LEVEL):
            return None
        guide = self.guide if heeds_data else self._from_facts
        guide, pressing = reduce(Guide.mirrored, facts.symmetries, guide), facts.statistics
        if pressing and not level:
            nodes = guide.nodes()
            pressing = tuple(bound for bound in pressing if miss(bound, *nodes)[0] > -_PRESSING)
        evidence, is_moved = guide, self.cloud and not facts.margins and self.guide is not self._unmoved
        if (
            is_moved and heeds_data
        ):  # the observations still count where they are, so the mesh must reach them
            evidence = reduce(Guide.mirrored, facts.symmetries, self._unmoved)
            points, counts = np.vstack([guide.cloud.points, evidence.cloud.points]), evidence.cloud.counts
            guide = replace(guide, cloud=Cloud(points, np.append(0.9 * counts, 0.1 * counts)))
        shown = guide
        for near in facts.divergences:
            guide = drawn_near(guide, near, facts.support)
        if guide is not shown:
            guide = reduce(Guide.mirrored, facts.symmetries, guide)
        order = FIRST_VERSION if options.first_version else options.degree
        layout = Layout(guide, facts, options, self.link, order, self.size, bool(self.cloud), level, pressing)
        if not (self.cloud and self.uses_likelihood):
            return PlaneSpace(layout, self._space, shown, evidence, heeds_data)
        lost = self.cloud.points[~layout.area.allows(self.cloud.points)]
        if len(lost):
            raise InputError(
                f"the observation {tuple(lost[0].tolist())} lies outside the mesh, "
                "where a fit with smoothing=0 is zero"
            )
        return PlaneSpace(layout, self._space, shown, self.cloud)

    @cached_property
    def first_space(self) -> PlaneSpace:
        space = self._space(0, True)
        assert space
        return space

    @cached_property
    def _columns(self) -> list[Sample]:
        assert self.cloud
        return [Sample(*tally(column, self.cloud.counts)) for column in self.cloud.points.T]

    def is_plainly_near(self, result: Result) -> bool:
        field = result.solution.point.field
        heavy = np.flatnonzero(field.mass > 1e-8)
        rough = [NodeMasses(*tally(x[heavy], field.mass[heavy])) for x in field.grid.points.T]
        return not any(map(find_departure, self._columns, rough))

    def departure(self, density: PlaneDensity) -> Departure | None:
        found = (find_departure(sample, density.marginal(axis)) for axis, sample in enumerate(self._columns))
        return next(filter(None, found), None)

    def under(self, constraints: Sequence[Constraint]) -> PlaneTask:
        facts = admissible.collect(constraints, self.facts.labels)
        link = choose_link(facts, None, admissible.needing_zeros(facts))
        return PlaneTask(replace(self.observed, facts=facts, sample=self.summary), AUTOMATIC, link)

    def refuse_if_proven(self) -> None:
        refuse_if_proven(self.facts, self.guide.cloud.points)

    def log_likelihood(self, density: PlaneDensity | Guide) -> float:
        # Of some of the points if they are many: a flexible fit could gain by following the centres of bins.
        assert self.cloud
        some = slice(None, None, len(self.cloud.points) // _MOST_SCORED + 1)
        return float(self.cloud.counts[some] @ np.clip(density.logpdf(self.cloud.points[some]), -700, 700))

    def pilot_score(self) -> tuple[float, float]:
        # On a handful of points the pilot fits far better than it predicts.
        return self.log_likelihood(self.pilot) - self.pilot.freedom / 2, self.pilot.freedom

    def heights(self, result: Result) -> Array:
        basis = result.space.basis
        ends = np.array([line.landmarks[[0, -1]] for line in basis.lines]).T
        mesh = basis.frame.to_user(ends) if basis.frame.is_upright else WHOLE_PLANE
        return axis_conditions(basis, 0, 0, (0, np.inf), (mesh[0], mesh[1]))[0].matrix.toarray()

    def advice(self, failure: Result) -> str:
        unseen = any(bound.function and not len(bound.kinks) for bound in self.facts.statistics)
        hint = "; if a function of yours has a kink or a step, name its line in kinks="
        return hint if failure.audit and unseen else ""

    def describe(self, result: Result) -> dict[str, Any]:
        basis, guide = result.space.layout.basis, result.space.layout.guide
        form = "the first version" if basis.is_first_version else f"order {basis.order}"
        parts = [f"{form} on {basis.meshes[0].cells} x {basis.meshes[1].cells} cells"]
        parts += ["sheared"] * (not basis.frame.is_upright) + [f"{kind} tails" for kind in basis.tail_kinds]
        automatic = self.cloud and not self.uses_likelihood
        details = {
            "model": guide.description,
            "smoothing": guide.smoothing if automatic else self.options.smoothing or 0.0,
            "link": self.link.name,
            "spline": ", ".join(parts),
        }
        if self.facts.peaks:
            details["unimodal"] = "enforced as log-concavity, by positive semidefinite Hessian blocks"
        return details
