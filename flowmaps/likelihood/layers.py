"""The L-step: add spline layers while the evidence supports them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from episplines.inputs import Array
from flowmaps.likelihood.directions import Direction, aimed, likely_partners, searched_pairs
from flowmaps.likelihood.newton import layer_gains, posterior_mode
from flowmaps.likelihood.priors import best_prior, bounded, smooth_priors
from flowmaps.maps.base import Map
from flowmaps.maps.flow import Cloud
from flowmaps.maps.spline import REACH, SplineLayer, spacing

_LEAST_SLOPE = 0.1
_MOST_SWEEPS = 25
_SCREENING_POINTS = 10_000
_SURE_PROMISE = 30  # the scores understate large gains, so beyond this a layer is always fitted
_FAR = 0.05  # nats a point
_MOST_AIMS = 6
_PARTNERS = 2
_FINALISTS = 3
_LEAST_GAIN = 3e-4  # nats a point: on large samples smaller gains are real, but not worth a layer


Sweep = Callable[[Cloud, np.random.Generator], list[Map]]


def grow(data: Cloud, sweeps: Sequence[Sweep], rng: np.random.Generator) -> list[Map]:
    """The layers of each kind of sweep in turn, repeated until it finds none that earns its toll."""
    layers: list[Map] = []
    for sweep in sweeps:
        for _ in range(_MOST_SWEEPS):
            if not (found := sweep(data, rng)):
                break
            layers += found
            data = data.carried(found)
    return layers


def single_axes(data: Cloud, rng: np.random.Generator) -> list[Map]:
    """A ridge along each axis that needs one."""
    return [layer for layer, _ in _ridges(data) if layer]


def _ridges(data: Cloud) -> list[tuple[SplineLayer | None, float]]:
    axes = np.eye(data.y.shape[1])
    return [_best_layer(data, axis, None, 1 + np.log(len(axes))) for axis in axes]


def axis_pairs(data: Cloud, rng: np.random.Generator) -> list[Map]:
    """At most one layer along each axis, shaped by another, so that the pairs form a forest.

    Each axis is pushed before the one that shapes it. All the layers can then be fitted to the same
    points, and none blurs a column that another depends on.
    """
    axes, ridges = np.eye(data.y.shape[1]), _ridges(data)
    toll, options = 1 + 2 * np.log(len(axes)), []
    for child, partners in enumerate(likely_partners(data, _PARTNERS)):
        alone = ridges[child][1] if ridges[child][0] else 0.0
        for parent in partners:
            layer, evidence = _best_layer(data, axes[child], axes[parent], alone + toll)
            if layer:
                options.append((evidence - alone, child, parent, layer))
    parents: dict[int, int] = {}
    layers = {axis: layer for axis, (layer, _) in enumerate(ridges) if layer}

    def ancestors(axis: int) -> list[int]:
        return [parents[axis], *ancestors(parents[axis])] if axis in parents else []

    for _, child, parent, layer in sorted(options, key=lambda option: -option[0]):
        if child not in parents and child not in ancestors(parent):
            parents[child], layers[child] = parent, layer
    return [layers[axis] for axis in sorted(layers, key=lambda axis: -len(ancestors(axis)))]


def free_pairs(data: Cloud, rng: np.random.Generator) -> list[Map]:
    """The best layer among the most promising of the searched directions."""
    fitted = [
        (_aimed_layer(data, direction), direction.toll)
        for direction in searched_pairs(data, rng)[:_FINALISTS]
    ]
    options = [(evidence - toll, layer) for (layer, evidence), toll in fitted if layer]
    return [max(options, key=lambda option: option[0])[1]] if options else []


def _aimed_layer(data: Cloud, direction: Direction) -> tuple[SplineLayer | None, float]:
    """The search sees only smooth features, so a layer that matters is aimed again on the likelihood."""
    layer, evidence = _best_layer(data, direction.along, direction.across, direction.toll)
    for _ in range(_MOST_AIMS):
        if layer is None or evidence < 2 * direction.toll:
            break
        along, across, gain = aimed(layer, data)
        if gain < len(along) / 2:
            break
        turned = _best_layer(data, along, None if direction.across is None else across, evidence)
        if turned[0] is None:
            break
        layer, evidence = turned
    return layer, evidence


def _best_layer(
    data: Cloud, along: Array, across: Array | None, toll: float
) -> tuple[SplineLayer | None, float]:
    """The layer in these directions, if its evidence exceeds the toll; and that evidence."""
    toll = max(toll, _LEAST_GAIN * data.weights.sum())
    side = np.zeros_like(along) if across is None else across
    u, v = data.y @ along, data.y @ side
    # A large sample is first screened on a part of it.
    for rows in [slice(_SCREENING_POINTS), slice(None)][len(u) < 2 * _SCREENING_POINTS :]:
        prior, promise = best_prior(u[rows], None if across is None else v[rows], data.weights[rows])
        if promise < min(toll * len(u[rows]) / len(u), _SURE_PROMISE):
            return None, toll
    # Far from the normal the scores ask for more detail than a smooth bend needs: let the evidence decide.
    is_far = across is not None and promise > _FAR * data.weights.sum()
    layer, evidence = None, toll
    for trial in (*smooth_priors(), prior) if is_far else (prior,):
        if found := posterior_mode(u, v, data.weights, trial, evidence):
            coefficients, occam = found
            mass = _mass_near_coefficients(u, v, coefficients.shape)
            floored = SplineLayer.floored(along, side, coefficients, _LEAST_SLOPE, mass)
            if (gain := data.weights @ layer_gains(floored, data.y) - occam) > evidence:
                layer, evidence = floored, gain
    return layer, evidence


def _mass_near_coefficients(u: Array, v: Array, shape: tuple[int, ...]) -> Array:
    cells = [
        np.rint((bounded(t) + REACH) / spacing(count)).astype(int).clip(0, count - 1)
        for t, count in zip((u, v), shape, strict=True)
    ]
    counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape)).reshape(shape)
    return ndimage.gaussian_filter(counts, 0.8, output=float) + 1e-6
