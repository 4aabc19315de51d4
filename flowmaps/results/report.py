"""The report of a fit, from the measurement that it made on fresh points."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Rank
from episplines.densities.audit import Audit
from episplines.densities.report import Report
from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from flowmaps.envelopes import worst_ratio
from flowmaps.integration.gauge import Estimate, Nodes
from flowmaps.problem import Outcome
from flowmaps.results.base import FittedFlow
from flowmaps.targets import MissedConstraintWarning, Targets


def report(density: FittedFlow, facts: Facts, outcome: Outcome, notes: Mapping[str, str]) -> Report:
    details = {**outcome.details, "maps": len(outcome.flow.maps), **notes}
    estimate, targets = outcome.estimate, outcome.targets
    if estimate is None:
        return Report(Audit(1.0, 0.0, [*outcome.links]).entries(density, facts), details)
    view: Any = _NodeView(estimate, targets, density)
    findings = [*outcome.links]
    linked = [found.fact.source for found in findings]
    for found in targets.findings(estimate):
        if found.fact in targets.weak:
            findings += [found._replace(achieved=None)] * (found.fact.source not in linked)
        else:
            # A multiplier converts to the constraint's own units by the inverse of the error's factor.
            factor = abs(found.fact.source.restate(view, found.achieved or 0.0, 1.0)[1])
            findings.append(found._replace(error=(found.error or 0.0) / factor if factor else None))
    pulls: Any = (
        None
        if outcome.multipliers is None
        else dict(zip(targets.statistics, outcome.multipliers, strict=True))
    )
    details["integration_points"] = estimate.count
    if facts.envelopes:
        details["density_bound_ratio"] = _check_bounds_pointwise(density, facts, estimate.nodes)
    entries = zip(facts.constraints, Audit(1.0, 0.0, findings).entries(view, facts, pulls), strict=True)
    # A whole curve has no one multiplier.
    return Report(tuple(replace(e, multiplier=None) if c in linked else e for c, e in entries), details)


def _check_bounds_pointwise(density: FittedFlow, facts: Facts, nodes: Nodes) -> float:
    """The largest factor by which the density passes a bound, with a warning where that is plain to see."""
    x = nodes.gauge.x[nodes.reading.probabilities > 1e-7]
    ratios = [worst_ratio(envelope, x, density.pdf(x).ravel()) for envelope in facts.envelopes]
    for envelope, ratio in zip(facts.envelopes, ratios, strict=True):
        if ratio > 1.05 and envelope.weight is None:
            warnings.warn(
                f"a flow meets {envelope.source!r} on average over small cells, and in places passes it by a "
                f"factor of {ratio:.3g}; episplines.fit meets it at every point",
                MissedConstraintWarning,
                stacklevel=4,
            )
    return max(ratios)


@dataclass(frozen=True)
class _NodeView:
    """What `Constraint.restate` asks of a density: the marginals, here read off the integration points."""

    estimate: Estimate
    targets: Targets
    density: FittedFlow

    def marginal(self, axis: int | str) -> Any:
        index = self.density.axis_names.index(axis) if isinstance(axis, str) else axis
        if index in self.density.region.cells.axes:  # the points cannot tell on which side of a jump p lies
            return cast(Any, self.density).marginal(index)
        nodes, pairs = self.estimate.nodes, zip(self.targets.statistics, self.estimate.values, strict=True)
        ranks = [
            (s.kind.value, share) for s, share in pairs if isinstance(s.kind, Rank) and s.kind.axis == index
        ]
        column = self.density.region.images(nodes.gauge.x)[..., index].ravel()
        return _Marginal(column, nodes.reading.probabilities, np.reshape(sorted(ranks), (-1, 2)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.density, name)


class _Marginal:
    """The points' cdf is rough, so it is shifted to pass through the (place, share) pairs `measured` well."""

    def __init__(self, column: Array, probabilities: Array, measured: Array) -> None:
        order, (places, shares) = np.argsort(column), measured.T
        masses = np.tile(probabilities, len(column) // len(probabilities))[order]
        self._x, self._cdf = column[order], mid_levels(masses) / masses.sum()
        if len(places):
            self._cdf += np.interp(self._x, places, shares - np.interp(places, self._x, self._cdf))

    def ppf(self, q: float) -> float:
        return np.interp(q, self._cdf, self._x)

    def pdf(self, x: float) -> float:
        q = np.interp(x, self._x, self._cdf)
        step = 0.1 * q * (1 - q)
        return 2 * step / (self.ppf(q + step) - self.ppf(q - step))
