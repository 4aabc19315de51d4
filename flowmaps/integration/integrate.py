"""The choice of rule, and the test that an expectation exists at all."""

import numpy as np

from episplines.inputs import Array
from flowmaps.integration.adaptive import RADIUS, integrate_adaptively
from flowmaps.integration.gauge import Estimate, Integrands, Nodes
from flowmaps.integration.sobol import integrate_by_sobol, sobol_nodes
from flowmaps.maps.flow import Flow
from flowmaps.region import Region

_MOST_POINTS, _MOST_ENTRIES = 1 << 23, 1 << 25
_NEAR, _FAR = np.array([0.5, 1, 2, 3, 4, 5.5, 7]), np.array([RADIUS, 14, 20, 28])


def tolerance(region: Region) -> float:
    """How closely a constraint must hold, relative to its function's scale: see `Reading.scales`.

    A lattice makes every function jump along many lines, which cubature cannot follow as closely.
    """
    return 1e-5 if region.dimension + region.cells.steps.any() <= 2 else 1e-3


def pilot_nodes(flow: Flow, integrands: Integrands, rng: np.random.Generator) -> Nodes:
    """A few points, enough to tell each statistic's scale."""
    return sobol_nodes(flow, integrands, 1024 if integrands.region.dimension <= 2 else 4096, rng)


def most_points(integrands: Integrands) -> int:
    """The limit of a measurement. Cubature holds every statistic at all of its points at once."""
    region, rows = integrands.region, len(integrands.statistics) + 1
    return _MOST_POINTS if region.dimension > 2 else _MOST_ENTRIES // (rows + region.flips.size)


def integrate(
    flow: Flow,
    integrands: Integrands,
    pilot: Nodes,
    wanted: Array,
    rng: np.random.Generator,
    budget: int = _MOST_POINTS,
) -> Estimate:
    """The statistics on fresh points, to the standard errors `wanted` if `budget` points allow."""
    dimension = integrands.region.dimension
    rule = integrate_adaptively if dimension <= 2 else integrate_by_sobol
    # An error is never wanted below the rounding of the values, which a large offset makes coarse.
    wanted = np.maximum(wanted, 4 * np.spacing(np.abs(pilot.reading.values)))
    wanted_of_mass = tolerance(integrands.region) / 5 * pilot.reading.share_kept
    spare = 1e-3 if dimension == 1 else 1  # on a line, three more digits cost next to nothing
    budget = min(budget, most_points(integrands))
    return rule(flow, integrands, pilot, np.append(wanted, spare * wanted_of_mass), budget, rng)


def converges(flow: Flow, integrands: Integrands, power: int) -> Array:
    """Whether E |influence|^power is finite, for each statistic, with next to none of it beyond the rules.

    No quadrature shows a divergence that sets in far out, so this follows rays to 28 standard deviations.
    """
    if not integrands.statistics:
        return np.ones(0, bool)
    dimension = integrands.region.dimension
    askew = np.random.default_rng(0).standard_normal((min(12 * (dimension - 1), 40), dimension))
    rays = np.vstack([np.eye(dimension), askew])
    rays = np.vstack([rays, -rays]) / np.tile(np.linalg.norm(rays, axis=1), 2)[:, None]
    radii = np.append(_NEAR, _FAR)
    masses = np.repeat(np.exp(-(radii**2)), len(rays))
    with np.errstate(all="ignore"):
        nodes = integrands.nodes(flow, np.multiply.outer(radii, rays).reshape(-1, dimension), masses)
        influence = nodes.reading.influence
        sizes = np.abs(influence - influence[:, :1]).reshape(-1, len(radii), len(rays)).max(axis=2)
        logs = power * np.log(sizes) - radii**2 / 2
        # What is zero all around the centre is judged against where it begins.
        floor = np.where(sizes[:, len(_NEAR) - 1] == 0, 0, -np.inf)
        peak = np.maximum(logs[:, : len(_NEAR)].max(axis=1), floor)
        return logs[:, len(_NEAR) :].max(axis=1) <= peak - 5
