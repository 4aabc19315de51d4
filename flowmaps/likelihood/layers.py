"""The L-step: add spline layers while the evidence supports them."""

from collections.abc import Callable, Sequence

import numpy as np

from episplines.inputs import Array
from flowmaps.likelihood.directions import Direction, aimed
from flowmaps.likelihood.newton import layer_gains, posterior_mode
from flowmaps.likelihood.priors import best_prior
from flowmaps.maps.base import Map
from flowmaps.maps.flow import Cloud
from flowmaps.maps.spline import SplineLayer

_LEAST_SLOPE = 0.1
_MOST_SWEEPS = 15
_MOST_AIMS = 4
_LEAST_GAIN = 2e-4  # nats a point: on large samples smaller gains are real, but not worth a layer


Proposer = Callable[[Cloud, np.random.Generator], list[Direction]]


def grow(data: Cloud, proposers: Sequence[Proposer], rng: np.random.Generator) -> list[Map]:
    """Layers in the directions of each proposer in turn, sweep after sweep, until none earns its toll."""
    layers: list[Map] = []
    for propose in proposers:
        for _ in range(_MOST_SWEEPS):
            before = len(layers)
            for direction in propose(data, rng):
                layer = _fit_layer(data, direction)
                if layer is not None:
                    layers.append(layer)
                    data = data.carried([layer])
            if len(layers) == before:
                break
    return layers


def _fit_layer(data: Cloud, direction: Direction) -> SplineLayer | None:
    toll = max(direction.toll, _LEAST_GAIN * data.weights.sum())
    layer, evidence = _best_layer(data, direction.along, direction.across, toll)
    # The search sees only smooth features; a layer that matters has its aim corrected on the likelihood.
    for _ in range(_MOST_AIMS if direction.is_free else 0):
        if layer is None or evidence < 2 * toll:
            break
        along, across, gain = aimed(layer, data)
        if gain < len(along):
            break
        turned = _best_layer(data, along, None if direction.across is None else across, evidence)
        if turned[0] is None:
            break
        layer, evidence = turned
    return layer


def _best_layer(
    data: Cloud, along: Array, across: Array | None, toll: float
) -> tuple[SplineLayer | None, float]:
    """The layer in these directions, if its evidence exceeds the toll; and that evidence."""
    side = np.zeros_like(along) if across is None else across
    u, v = data.y @ along, data.y @ side
    prior, promise = best_prior(u, None if across is None else v, data.weights)
    found = posterior_mode(u, v, data.weights, prior, toll) if promise > min(toll, 30) else None
    if found is None:
        return None, 0.0
    coefficients, occam = found
    layer = SplineLayer.floored(along, side, coefficients, _LEAST_SLOPE)
    evidence = data.weights @ layer_gains(layer, data.y) - occam
    return layer if evidence > toll else None, evidence
