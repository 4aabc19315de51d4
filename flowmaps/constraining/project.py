"""Alternate measuring on fresh points with C-steps, until a measurement finds nothing left to do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from episplines.constraints.facts import names
from episplines.errors import SolverError
from episplines.inputs import Array
from flowmaps.constraining.descent import Descent, Stalled
from flowmaps.integration.gauge import Estimate, Gauge, Nodes
from flowmaps.integration.integrate import converges, integrate, most_points, pilot_nodes
from flowmaps.integration.points import Scrambles, widened_normals
from flowmaps.integration.sobol import largest_part, sobol_nodes, tail_width
from flowmaps.maps.affine import Affine
from flowmaps.maps.base import Map, normal_logpdf
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.targets import Targets

_ROUGH = 2e-3  # the precision, relative to each statistic's scale, while the density is still travelling
_MOST_AUDITS = 6
_WORKING_POINTS = 1 << 13, 1 << 15  # for a few statistics, and for more
_SURE = 2.5  # standard errors by which a value must lie inside its tolerance
_SOBOL_MARGIN = 4  # standard errors that fit inside a tolerance


def project(
    start: Flow,
    targets: Targets,
    size: float,
    tilt: Array,
    rng: np.random.Generator,
    diagnose: Callable[[], None],
) -> tuple[Descent, Estimate]:
    """The C-steps that bring the flow onto its targets, and a measurement of the result.

    `tilt` holds the pulls that earlier steps applied to the first few targets.
    If they fail, `diagnose` has the chance to raise InfeasibleError before a SolverError is raised.
    """
    flow, audits, arrived, is_sampled = start, 0, False, targets.region.dimension > 2
    nodes = pilot = _working_nodes(flow, targets, rng)
    give = size / targets.weights * pilot.reading.deviations**2  # so that a weight counts as observations
    descent = Descent(targets, give, np.pad(tilt, (0, len(give) - len(tilt))))
    values, precise = nodes.reading.values, None
    # Cubature steps on one measurement and is judged on the next. All the gaps should pass 12 times in 13.
    margin = _SOBOL_MARGIN if is_sampled else _SURE - np.sqrt(2) * special.ndtri(0.04 / max(len(give), 1))
    while True:
        scales, roughness = nodes.reading.scales, _ROUGH * (1 + is_sampled)
        rough = roughness * (scales + np.abs(targets.misses(values)))
        wanted = np.maximum(targets.allowances(values, scales), -targets.excess(values)) / margin
        carried = precise and _carried_over(*precise, start, descent, wanted, rng)
        if carried and np.all(carried.errors <= 1.25 * wanted):
            estimate, arrived = replace(carried, nodes=pilot), True
        else:
            estimate = integrate(flow, targets, pilot, wanted if arrived else np.maximum(wanted, rough), rng)
            precise = (estimate, descent.maps) if arrived and is_sampled else None
        doubts = _doubts(descent, estimate)
        if arrived and np.all(doubts <= 1):
            return descent, estimate
        audits += arrived
        allowed = targets.allowances(estimate.values, estimate.nodes.reading.scales)
        near = np.max([allowed, roughness * estimate.nodes.reading.scales, 3 * estimate.errors], axis=0)
        goal = allowed / (10 if is_sampled else 20) if arrived else near  # noise is not worth a step
        is_spent = arrived and 4 * estimate.count > most_points(targets)  # no room to split every cell
        if is_spent and np.any(estimate.errors > 2 * wanted):
            raise SolverError(_unmeasured(targets, estimate, int(np.argmax(estimate.errors / wanted))))
        try:
            if audits > _MOST_AUDITS:
                raise Stalled
            nodes, values, arrived = descent.run(estimate, goal, _may_stretch(flow, targets))
        except Stalled as stalled:
            diagnose()
            raise SolverError(_complaint(targets, estimate, doubts, str(stalled))) from None
        flow = start.then(descent.maps)
        pilot = _working_nodes(flow, targets, rng)


def _working_nodes(flow: Flow, targets: Targets, rng: np.random.Generator) -> Nodes:
    """Points that tell the statistics' scales; above two dimensions, C-steps are taken on them too."""
    if targets.region.dimension <= 2:
        return pilot_nodes(flow, targets, rng)
    count = min(_WORKING_POINTS[len(targets.statistics) > 3], largest_part(targets))
    return sobol_nodes(flow, targets, count, rng)


def _carried_over(
    estimate: Estimate, old: list[Map], start: Flow, descent: Descent, wanted: Array, rng: np.random.Generator
) -> Estimate:
    """A precise estimate under the `old` C-steps, plus the change that fresh points see under the present.

    The change is smooth where the statistics are not, so it takes a hundredth of the points.
    """
    targets, flow = descent.targets, start.then(old)

    def change(parts: Array) -> Array:
        y, masses = widened_normals(np.concatenate(parts), tail_width(parts.shape[2]))
        after = Cloud(y, masses, -normal_logpdf(y)).carried_back(old).carried(descent.maps)
        x, ratios = targets.pull_back(flow, y).reshape(parts.shape), np.exp(after.logpdf())
        pairs = np.array([masses, masses * ratios]).reshape(2, len(x), -1)
        sets = zip((Gauge(targets, own) for own in x), *pairs, strict=True)
        return np.array([gauge.read(new).with_share - gauge.read(was).with_share for gauge, was, new in sets])

    changes = Scrambles(change, targets.region.dimension, 512, largest_part(targets), rng)
    changes.refined(np.append(wanted / 3, np.inf), estimate.count)
    values, errors = estimate.values + changes.mean[:-1], np.hypot(estimate.errors, changes.errors[:-1])
    share_kept = estimate.share_kept + changes.mean[-1]
    return Estimate(values, errors, share_kept, estimate.nodes, estimate.count + changes.count)


def _may_stretch(flow: Flow, targets: Targets) -> bool:
    """Whether the tails have room to be stretched by one trip: no bound to hit, no expectation to lose."""
    support = targets.region.support
    if np.isfinite([support.lower, support.upper]).any() or len(support.walls):
        return False
    dimension = targets.region.dimension
    return bool(converges(flow.then([Affine(np.zeros(dimension), np.eye(dimension) / 3)]), targets, 2).all())


def _doubts(descent: Descent, estimate: Estimate) -> Array:
    """Each statistic's miss plus its likely error, as a multiple of what it is allowed."""
    targets, reading = descent.targets, estimate.nodes.reading
    residuals = np.abs(descent.residuals(estimate.values, descent.tilt))
    excess = targets.excess(estimate.values)
    hard = np.maximum(excess + _SURE * estimate.errors, np.minimum(excess, 0) + 3 * estimate.errors)
    # What is pulled must also rest near its limit, or it has been pulled further than it need be.
    worst = np.maximum(np.where(np.isinf(targets.weights), hard, 0), residuals / 3)
    with np.errstate(over="ignore"):  # a statistic that cannot vary is allowed next to nothing
        return worst / targets.allowances(estimate.values, reading.scales)


def _unmeasured(targets: Targets, estimate: Estimate, row: int) -> str:
    return (
        f"{names([targets.statistics[row].source])} could not be measured to its tolerance: {estimate.count} "
        f"points left an error of {estimate.errors[row]:.2g}, and the limit is {most_points(targets)} points "
        f"for {len(estimate.errors)} expectations. State fewer, or make them .soft()"
    )


def _complaint(targets: Targets, estimate: Estimate, doubts: Array, why: str) -> str:
    worst = int(np.argmax(np.nan_to_num(doubts, nan=np.inf)))
    miss, culprit = abs(targets.misses(estimate.values)[worst]), names([targets.statistics[worst].source])
    why = why or "the constraints may lie too far from the data, or leave almost no room"
    if miss < 4 * estimate.errors[worst]:
        return _unmeasured(targets, estimate, worst)
    return (
        f"the flow could not be brought to meet {culprit}, which was last missed by {miss:.3g}; {why}. "
        "Make it .soft(), or use episplines.fit"
    )
