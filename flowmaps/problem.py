"""What the driver hands to a method, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from episplines.constraints.facts import Facts
from episplines.densities.audit import Finding
from episplines.feasibility.cloud import refuse_if_proven
from episplines.inputs import Array
from flowmaps.envelopes import weak_form
from flowmaps.integration.gauge import Estimate, Integrands
from flowmaps.integration.sobol import sobol_nodes
from flowmaps.links import drift_statistics, margin_statistics
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.region import Region, tied_axes
from flowmaps.targets import Targets

FIRST_KNOTS = 18


class History(NamedTuple):
    """After each step, the data's mean log-likelihood and the constraints' cost (NaN where not measured)."""

    log_likelihood: Array
    cost: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """`data` are latent points. `laws` are the first maps of the columns with their own distribution."""

    data: Cloud
    facts: Facts
    region: Region
    laws: Flow
    rng: np.random.Generator

    def raise_if_infeasible(self) -> None:
        """Raise InfeasibleError if the constraints can be proven to clash."""
        refuse_if_proven(self.facts, self.region.observed(self.data.y[:2000]))

    def targets(self, flow: Flow, knots: int = FIRST_KNOTS) -> Targets:
        """The stated statistics, and bumps for the facts about whole curves, laid out to suit `flow`."""
        facts, region, bumps, curves = self.facts, self.region, [], []
        if facts.envelopes or facts.martingales:
            nodes = sobol_nodes(flow, Integrands((), region), 4096, self.rng)
            bumps = [bump for envelope in facts.envelopes for bump in weak_form(envelope, facts, nodes)]
            curves = [drift_statistics(fact, nodes, region, knots) for fact in facts.martingales]
        # A marginal that has a map of its own needs statistics only to stay put while C-steps are taken.
        is_tied = {margin.axis for margin in facts.margins} & tied_axes(facts)
        if bumps or curves or facts.statistics or is_tied:
            curves += [margin_statistics(margin, region, knots) for margin in facts.margins]
        weak = [*bumps, *(stated for curve in curves for stated in curve)]
        return Targets([*facts.statistics, *weak], region, weak, curves)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished flow and its targets, measured on fresh points unless there was nothing to measure."""

    flow: Flow
    targets: Targets
    estimate: Estimate | None
    multipliers: Array | None
    history: History
    details: Mapping[str, Any]
    links: Sequence[Finding] = ()


class Method(Protocol):
    def solve(self, problem: Problem, support: Flow) -> Outcome:
        """Fit a flow that begins with the maps of the `support`."""
