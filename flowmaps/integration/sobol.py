"""Scrambled Sobol points in the normal's space: rough work in any dimension, and all work above two."""

import numpy as np
from scipy import special

from episplines.inputs import Array
from flowmaps.integration.gauge import Estimate, Integrands, Nodes, Reading
from flowmaps.maps.base import squared_norms
from flowmaps.maps.flow import Flow

_LEAST_BLOCKS = 8
_MOST_ENTRIES = 1 << 23  # of any table held for one block


def sobol_uniforms(count: int, dimension: int, rng: np.random.Generator) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(dimension, seed=rng).random(count) + 2.0**-31  # the middle of its cell, so never 0


def sobol_nodes(
    flow: Flow, integrands: Integrands, count: int, rng: np.random.Generator, frame: Array | None = None
) -> Nodes:
    """Normal points, widened to see the tails. Sobol's best coordinates go to the frame's first rows."""
    dimension = len(integrands.region.lower)
    z = special.ndtri(sobol_uniforms(count, dimension, rng))
    y = z * (1 + 0.4 * np.minimum(1, 2 / np.arange(1, dimension + 1)) ** 1.5)
    masses = np.exp(0.5 * (squared_norms(z) - squared_norms(y)))
    return integrands.nodes(flow, y if frame is None else y @ frame, masses)


def sensitivities(y: Array, reading: Reading) -> Array:
    """For each statistic a (d, d) matrix, large in the directions of y on which the statistic depends."""
    weights = reading.centred * reading.probabilities / np.maximum(reading.deviations, 1e-300)[:, None]
    first = weights @ y
    second = np.array([(y.T * row) @ y for row in weights]).reshape(-1, y.shape[1], y.shape[1])
    return first[:, :, None] * first[:, None] + second @ second / 2


def integrate_by_sobol(
    flow: Flow, integrands: Integrands, pilot: Nodes, wanted: Array, budget: int, rng: np.random.Generator
) -> Estimate:
    """Average independent scrambles, larger and then more of them, until the errors are as `wanted`.

    The last entry of `wanted` is for the share of the flow's mass that misses the holes.
    """
    urgency = np.minimum(pilot.reading.deviations / np.maximum(wanted[:-1], 1e-300), 1e6) ** 2
    frame = np.linalg.eigh(np.tensordot(urgency, sensitivities(pilot.cloud.y, pilot.reading), 1))[1].T[::-1]
    width = max(len(wanted), len(frame) * len(integrands.region.flips))
    largest = 1 << int(np.log2(min(_MOST_ENTRIES // width, budget // _LEAST_BLOCKS)))
    size, blocks = min(1 << 12, largest), []
    while True:
        nodes = sobol_nodes(flow, integrands, size, rng, frame)
        blocks.append(np.append(nodes.reading.values, nodes.reading.share_kept))
        if len(blocks) < _LEAST_BLOCKS:
            continue
        errors = np.std(np.subtract(blocks, blocks[0]), axis=0, ddof=1) / np.sqrt(len(blocks))
        shortfall = np.max(errors / np.maximum(wanted, 1e-300))
        if not shortfall > 1 or size * len(blocks) >= budget:
            values = np.mean(blocks, axis=0)
            return Estimate(
                values[:-1], errors[:-1], values[-1], _first(nodes, integrands), size * len(blocks)
            )
        if size < largest and shortfall > 1.3:
            size, blocks = min(size << int(np.ceil(1.3 * np.log2(min(shortfall, 1e3)))), largest), []


def _first(nodes: Nodes, integrands: Integrands) -> Nodes:
    part = slice(1 << 14)
    return integrands.nodes_at(nodes.gauge.x[part], nodes.cloud.y[part], nodes.cloud.weights[part])
