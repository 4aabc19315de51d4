"""Finding which constraints contradict one another, by a linear program over weights on points."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from episplines.constraints.facts import Facts, names, sources
from episplines.errors import InfeasibleError
from episplines.inputs import Array
from flowmaps.integration.gauge import Gauge, Nodes
from flowmaps.integration.integrate import pilot_nodes
from flowmaps.maps.flow import Flow
from flowmaps.targets import Targets

_CLEAR_MISS = 1e-4  # in standard deviations: more than the coarseness of the points could explain
_LINEARISATIONS = 8


def raise_if_infeasible(
    facts: Facts, targets: Targets, start: Flow, flow: Flow, rng: np.random.Generator
) -> None:
    """Raise InfeasibleError if no distribution on a wide spread of points meets the hard targets.

    `start` gives the scales, and `flow`, the nearest that the fit came, the place to begin looking.
    """
    hard = Targets([stated for stated in targets.statistics if stated.weight is None], targets.region)
    if not hard.statistics:
        return
    home, near = pilot_nodes(start, hard, rng), pilot_nodes(flow, hard, rng)
    x, region = _spread_of_points(home.gauge.x, hard, rng), hard.region
    clashing = _clashing(hard, x, home, near)
    if not clashing:
        return
    anywhere = replace(
        region, lower=np.full_like(region.lower, -np.inf), upper=np.full_like(region.upper, np.inf)
    )
    conflict = sources(clashing)
    if not _clashing(Targets(clashing, replace(anywhere, holes=region.holes[:0])), x, home, near):
        conflict = sources(facts.supports, facts.exclusions, clashing)
    if not _clashing(Targets(clashing, replace(region, flips=region.flips[:1])), x, home, near):
        conflict = [*sources(facts.symmetries), *conflict]
    conflict = [constraint for constraint in facts.constraints if any(constraint is one for one in conflict)]
    raise InfeasibleError(f"no density meets {names(conflict)}", conflict)


def _spread_of_points(typical: Array, targets: Targets, rng: np.random.Generator) -> Array:
    """Points from the heart of the data to a million times its width, and on each side of every kink."""
    centre, width = np.median(typical, axis=0), np.subtract(*np.quantile(typical, [0.75, 0.25], axis=0))
    reaches = [rng.uniform(0, 6, (600, 1)), rng.uniform(-1, 1.5, (1500, 1))]
    x = np.vstack([centre + width * rng.standard_normal((len(r), len(width))) * 10**r for r in reaches])
    faces = [
        (*np.eye(len(width))[axis], at)
        for corner in targets.region.holes.reshape(-1, len(width))
        for axis, at in enumerate(corner)
    ]
    planes = np.vstack(
        [np.reshape(faces, (-1, len(width) + 1)), *(stated.kinks for stated in targets.statistics)]
    )
    on_kinks = []
    for *normal, level in np.unique(planes[np.isfinite(planes[:, -1])], axis=0):
        some = x[rng.choice(len(x), 2 if len(width) == 1 else 24)]
        gaps = level - some @ normal + 1e-7 * (np.abs(normal) @ width) * (-1) ** np.arange(len(some))
        on_kinks.append(some + np.outer(gaps, normal) / np.dot(normal, normal))
    return np.vstack([x, *on_kinks])


def _clashing(targets: Targets, x: Array, home: Nodes, near: Nodes) -> list:
    """The statistics that the least possible miss rests on; none if that miss is negligible."""
    with np.errstate(all="ignore"):
        deviations = Gauge(targets, home.gauge.x).read(home.masses).deviations
        x = targets.region.interior(x)
        usable = np.isfinite(Gauge(targets, x).read(np.ones(len(x))).influence).all(axis=0)
    gauge = Gauge(targets, np.vstack([x[usable], near.gauge.x[:1024]]))
    masses = np.append(np.zeros(usable.sum()), near.masses[:1024])
    is_linear = all(statistic.function for statistic in targets.statistics)
    for step in range(1 if is_linear else _LINEARISATIONS):
        reading = gauge.read(masses)
        units = np.where(deviations > 0, deviations, np.abs(targets.misses(reading.values)) + 1e-300)
        limits = ((limit - reading.values) / units for limit in (targets.lower, targets.upper))
        miss, best, prices = _least_miss(reading.centred[:, gauge.kept] / units[:, None], *limits)
        masses = reading.probabilities * (step + 1)
        masses[gauge.kept] += best
    return [targets.statistics[row] for row in np.flatnonzero(prices > 1e-9)] if miss > _CLEAR_MISS else []


def _least_miss(table: Array, lower: Array, upper: Array) -> tuple[float, Array, Array]:
    """The least largest miss of `table @ weights`, those weights, and each row's share in the blame."""
    sizes = np.maximum(np.abs(table).max(axis=0), 1)  # so that far points do not ruin the scaling
    rows, limits = np.vstack([table, -table]) / sizes, np.append(upper, -lower)
    finite = np.isfinite(limits)
    found = optimize.linprog(
        np.append(np.zeros(len(sizes)), 1),
        np.column_stack([rows[finite], -np.ones(finite.sum())]),
        limits[finite],
        np.append(1 / sizes, 0)[None],
        [1],
    )
    if not found.success:  # no verdict, so no accusation
        return 0.0, np.zeros(len(sizes)), np.zeros(len(table))
    prices = np.zeros(len(limits))
    prices[finite] = -found.ineqlin.marginals
    return found.fun, np.maximum(found.x[:-1], 0) / sizes, prices.reshape(2, -1).sum(axis=0)
