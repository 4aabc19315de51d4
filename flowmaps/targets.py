"""The numbers that a flow must meet, read from the facts; and the facts that it cannot honour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Rank, Share
from episplines.constraints.records import StatisticBound
from episplines.densities.audit import Finding
from episplines.errors import InputError
from episplines.inputs import Array
from flowmaps.integration.gauge import Estimate, Integrands
from flowmaps.integration.integrate import converges, pilot_nodes, tolerance
from flowmaps.maps.flow import Flow
from flowmaps.region import Region

MOST_STATISTICS = 500
LOOSE_TOLERANCE = 1e-3


class MissedConstraintWarning(UserWarning):
    """A constraint is met only loosely: as a cost of the radial method, or as a density bound's weak form."""


def refuse_unsupported(facts: Facts) -> None:
    facts.refuse(
        facts.derivatives,
        facts.peaks,
        facts.informations,
        facts.divergences,
        facts.jumps,
        facts.tails,
        facts.families,
        facts.periods,
        facts.hazards,
        facts.curves,
        because="a flow cannot honour this kind of fact; use episplines.fit",
    )
    if facts.dimension > 2:
        facts.refuse(facts.envelopes, because="a flow bounds the density in one or two dimensions only")
    if len(facts.statistics) > MOST_STATISTICS:
        raise InputError(f"a flow meets at most {MOST_STATISTICS} expectations, not {len(facts.statistics)}")


def on_lattices(facts: Facts, region: Region) -> Facts:
    """The facts, with quantiles and probabilities read as they are on a lattice.

    A quantile there is a pair of inequalities. They are drawn in by the tolerance, or it could tip over.
    """
    steps, statistics = region.cells.steps, list[StatisticBound]()
    for source, own in groupby(facts.statistics, lambda stated: stated.source):
        bounds = list(own)
        cut = np.any([stated.kinks[:, :-1].any(axis=0) for stated in bounds], axis=0) & (steps > 0)
        if cut.any() and all(isinstance(stated.kind, Rank | Share) for stated in bounds):
            bounds = list(Facts.declared(source, facts.dimension, facts.labels, steps[cut].min()).statistics)
        for stated in bounds:
            if isinstance(rank := stated.kind, Rank) and steps[rank.axis]:
                room = 3 * tolerance(region) * np.sqrt(rank.p * (1 - rank.p))
                statistics.append(replace(stated, lower=stated.lower + room, upper=stated.upper - room))
            else:
                statistics.append(stated)
    return replace(facts, statistics=tuple(statistics))


@dataclass(frozen=True, eq=False)
class Targets(Integrands):
    """Statistics with limits. Those in `weak` stand for whole curves, and are met less tightly."""

    weak: Sequence[StatisticBound] = ()
    curves: Sequence[Sequence[StatisticBound]] = ()
    """Groups of the weak ones that are judged by their largest miss, and so share their largest scale."""

    @cached_property
    def lower(self) -> Array:
        return np.array([statistic.lower for statistic in self.statistics])

    @cached_property
    def upper(self) -> Array:
        return np.array([statistic.upper for statistic in self.statistics])

    @cached_property
    def weights(self) -> Array:
        """The weights of the soft statistics; infinite for the hard ones."""
        return np.array([statistic.weight or np.inf for statistic in self.statistics])

    @cached_property
    def tolerances(self) -> Array:
        loose = np.isfinite(self.weights) | np.array([own in self.weak for own in self.statistics], bool)
        return np.maximum(tolerance(self.region), loose * LOOSE_TOLERANCE)

    def excess(self, values: Array) -> Array:
        """How far outside its limits each value lies; negative inside."""
        return np.maximum(self.lower - values, values - self.upper)

    def misses(self, values: Array) -> Array:
        """Each value less the nearest one within its limits."""
        return values - np.clip(values, self.lower, self.upper)

    def allowances(self, values: Array, scales: Array) -> Array:
        scales = scales.copy()
        for curve in self.curves:
            rows = [row for row, stated in enumerate(self.statistics) if stated in curve]
            scales[rows] = scales[rows].max(initial=0)
        return self.tolerances * scales + 64 * np.spacing(np.abs(values))

    def are_measurable(self, flow: Flow, power: int) -> Array:
        """Whether each influence has a finite moment of this `power`; or a mean, if it is slack."""
        finite = converges(flow, self, power)
        if np.any(~finite & (self.lower < self.upper)):
            with np.errstate(all="ignore"):
                reading = pilot_nodes(flow, self, np.random.default_rng(0)).reading
                is_slack = -self.excess(reading.values) > reading.mean_deviations
            finite |= is_slack & converges(flow, self, 1)
        return finite

    def findings(self, estimate: Estimate) -> list[Finding]:
        allowed = self.allowances(estimate.values, estimate.nodes.reading.scales)
        columns = np.abs(self.misses(estimate.values)), allowed, estimate.values, estimate.errors
        return [
            Finding(stated, *map(float, row)) for stated, *row in zip(self.statistics, *columns, strict=True)
        ]
