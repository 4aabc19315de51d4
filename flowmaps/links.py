"""Stated marginals and martingales: as statistics for the C-steps, and measured whole for the report."""

from dataclasses import replace

import numpy as np
from scipy import special

from episplines.constraints import coupling
from episplines.constraints.facts import Facts
from episplines.constraints.records import Driftless, Margin, StatisticBound
from episplines.densities.audit import Finding
from episplines.inputs import Array
from episplines.observations.sample import tally
from flowmaps.columns.laws import stated_line
from flowmaps.integration.gauge import Integrands, Nodes
from flowmaps.integration.profiles import FINE, line_head, marginal_table
from flowmaps.integration.sobol import frame_along, sobol_nodes
from flowmaps.maps.flow import Flow
from flowmaps.region import Region

SAFE_SHARE = 0.6
"""Of a tolerance. A miss above this might lie beyond it, for all that the points can tell."""


def margin_statistics(margin: Margin, region: Region, count: int) -> list[StatisticBound]:
    if margin.axis not in region.cells.axes:
        return coupling.marginal_statistics(margin, margin.ppf(coupling.knot_levels(count)), region.dimension)
    # A cdf with jumps has tied quantiles and defeats Gauss's rule; the latent coordinate's has none.
    scores = np.linspace(-6, 6, 50_001)
    latent = stated_line(margin, region).inverse(scores[:, None])
    knots = np.interp(special.ndtri(coupling.knot_levels(count)), scores, latent[:, 0])
    points, masses = region.cells.on([margin.axis]).observed(latent), special.softmax(-(scores**2) / 2)
    bounds = coupling.marginal_statistics(margin, knots, region.dimension)
    values = [bound.measure(points.repeat(region.dimension, axis=1), masses).value for bound in bounds]
    return [replace(bound, lower=value, upper=value) for bound, value in zip(bounds, values, strict=True)]


def drift_statistics(fact: Driftless, nodes: Nodes, region: Region, count: int) -> list[StatisticBound]:
    points, probabilities = _mirrored(nodes, region)
    levels = coupling.knot_levels(count)
    earlier = points[:, fact.earlier]
    knots = np.unique(np.quantile(earlier, levels, weights=probabilities, method="inverted_cdf"))
    if step := region.cells.steps[fact.earlier]:  # a few points, each of which needs a hump of its own
        knots = np.unique(np.add.outer(knots, step * np.array([0, 1, 2]) / 3).round(12))
    return coupling.martingale_statistics(fact, knots, region.dimension)


def _mirrored(nodes: Nodes, region: Region) -> tuple[Array, Array]:
    images = region.images(nodes.gauge.x)
    return images.reshape(-1, region.dimension), np.tile(nodes.reading.probabilities, len(images))


def departs(margin: Margin, x: Array, weights: Array) -> bool:
    """Whether the data's cdf leaves the stated one's 99.9% band, by Dvoretzky, Kiefer and Wolfowitz."""
    values, counts = tally(x[:, margin.axis], weights)
    gap = np.abs(np.cumsum(counts) / counts.sum() - margin.cdf(values)).max()
    return bool(2 * counts.sum() * gap**2 > np.log(2 / 1e-3))


def audited(flow: Flow, facts: Facts, region: Region, rng: np.random.Generator) -> list[Finding]:
    """Each marginal's and martingale's largest miss, on fresh points."""
    margins = [(f, _margin_miss(flow, f, region, rng), coupling.MARGINAL_TOLERANCE) for f in facts.margins]
    drift = coupling.MARTINGALE_TOLERANCE
    drifts = [(f, _drift_miss(flow, f, region, rng), drift) for f in facts.martingales]
    return [Finding(fact, miss, allowed, miss) for fact, miss, allowed in (*margins, *drifts)]


def _margin_miss(flow: Flow, margin: Margin, region: Region, rng: np.random.Generator) -> float:
    axis = margin.axis
    line = line_head(flow, region, axis, {}).then([marginal_table(flow, region, axis, FINE, rng)])
    return coupling.marginal_miss(margin, lambda x: special.ndtr(line.on_line(region.cells.span(axis, x)[1])))


def _drift_miss(flow: Flow, fact: Driftless, region: Region, rng: np.random.Generator) -> float:
    """The noise of the points counts as drift, so more are taken only while the miss looks large."""
    plain = Integrands((), region)
    pilot = sobol_nodes(flow, plain, 4096, rng)
    earlier, later = pilot.gauge.x[:, [fact.earlier, fact.later]].T
    frame = frame_along(pilot.cloud.y, np.array([earlier, later - earlier]))
    for count in (1 << 16, 1 << 18, 1 << 20):
        miss = coupling.martingale_miss(fact, *_mirrored(sobol_nodes(flow, plain, count, rng, frame), region))
        if not SAFE_SHARE < miss / coupling.MARTINGALE_TOLERANCE < 1 + 2000 / np.sqrt(count):
            break
    return miss
