"""The importance points of section 1.3.1, drawn once in the preconditioned space."""

import numpy as np
from scipy import special

from flowmaps.integration.gauge import Nodes
from flowmaps.integration.points import sobol_uniforms
from flowmaps.maps.base import normal_logpdf, squared_norms
from flowmaps.maps.flow import Flow
from flowmaps.targets import Targets

_WIDENING = 4.0  # the paper's safety factor on the covariance
_FREEDOM = 5.0  # not the paper's 15, whose weights have infinite variance on its own example
_FARTHEST = 30.0  # beyond this the normal's density underflows
_POOL = 16


def gaussian(start: Flow, targets: Targets, count: int, rng: np.random.Generator) -> Nodes:
    z = special.ndtri(sobol_uniforms(count, targets.region.dimension, rng))
    y = z * np.sqrt(_WIDENING)
    return targets.nodes(start, y, np.exp(normal_logpdf(y) - normal_logpdf(z)))


def student(start: Flow, targets: Targets, count: int, rng: np.random.Generator) -> Nodes:
    dimension = targets.region.dimension
    z = special.ndtri(sobol_uniforms(count, dimension, rng))
    # Rescaling each radius, from chi-squared to F, keeps the evenness of the Sobol points.
    shares = special.betaincinv(_FREEDOM / 2, dimension / 2, special.chdtrc(dimension, squared_norms(z)))
    y = z * np.sqrt(_FREEDOM * (1 / shares - 1) / squared_norms(z))[:, None]
    near = squared_norms(y) < _FARTHEST**2
    log_proposal = (_FREEDOM + dimension) / 2 * np.log(shares[near])
    return targets.nodes(start, y[near], np.exp(normal_logpdf(y[near]) - log_proposal))


def per_constraint(start: Flow, targets: Targets, count: int, rng: np.random.Generator) -> Nodes:
    """The mixture of the Gaussian with its products by each |f|, sampled by thinning a larger pool.

    Every constraint uses every point, weighted by the whole mixture, so that no weight is unbounded.
    """
    pool = gaussian(start, targets, _POOL * count, rng)
    sizes = np.abs(pool.reading.centred())
    shares = sizes / np.maximum(sizes.mean(axis=1), 1e-300)[:, None]
    rates = 1 + shares.sum(axis=0) / max(len(shares), 1)
    # Thinning evenly along strips of the first two axes keeps most of the pool's evenness.
    y = pool.cloud.y
    order = np.lexsort([y[:, 0], np.floor(8 * y[:, 1:2]).sum(axis=1)])
    totals = np.cumsum(rates[order])
    chosen = order[np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1])]
    return targets.nodes_at(pool.gauge.x[chosen], y[chosen], pool.masses[chosen] / rates[chosen])


PROPOSALS = {"gaussian": gaussian, "student": student, "per-constraint": per_constraint}
