"""The L-step: add spline layers while the evidence supports them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from episplines.inputs import Array
from flowmaps.likelihood.directions import Direction, aimed, likely_partners, regression_gain, searched_pairs
from flowmaps.likelihood.draft import Draft
from flowmaps.likelihood.newton import layer_gains, posterior_mode
from flowmaps.likelihood.priors import Prior, best_prior, bounded, smooth_priors
from flowmaps.maps.flow import Cloud
from flowmaps.maps.spline import REACH, SplineLayer, spacing

_LEAST_SLOPE = 0.1
_POOLED_FROM = 8000
_SURE_PROMISE = 30  # the scores understate large gains, so beyond this a layer is always fitted
_FAR = 0.05  # nats a point
_MOST_AIMS = 6
_PARTNERS = 2
_FINALISTS = 2
_LEAST_GAIN = 3e-4  # nats a point: on large samples smaller gains are real, but not worth a layer


class Fitted(NamedTuple):
    """A layer, its log Bayes factor, and how much of its gain in likelihood new points would not share."""

    layer: SplineLayer
    evidence: float
    optimism: float


def _with_layers(draft: Draft, found: list[Fitted]) -> Draft | None:
    return draft.then([one.layer for one in found], sum(one.optimism for one in found)) if found else None


def single_axes(draft: Draft) -> Draft | None:
    """A ridge along each axis that needs one."""
    axes = np.eye(draft.data.y.shape[1])
    ridges = (_Site(draft.data, axis, None).fitted(1 + np.log(len(axes))) for axis in axes)
    return _with_layers(draft, [ridge for ridge in ridges if ridge])


def axis_pairs(draft: Draft) -> Draft | None:
    """At most one layer along each axis, shaped by another, so that the pairs form a forest.

    Each axis is pushed before the one that shapes it. All the layers can then be fitted to the same
    points, and none blurs a column that another depends on.
    """
    data, axes, options = draft.data, np.eye(draft.data.y.shape[1]), []
    ridges, toll = [_Site(data, axis, None) for axis in axes], 1 + 2 * np.log(len(axes))
    for child, partners in enumerate(likely_partners(data, _PARTNERS)):
        sites, alone = {p: _Site(data, axes[child], axes[p]) for p in partners}, max(ridges[child].promise, 0)
        for parent, site in sites.items():
            is_contender = site.promise >= 0.6 * max(other.promise for other in sites.values())
            if is_contender and (found := site.fitted(toll, alone)):
                options.append((found.evidence - alone, child, parent, found))
    parents: dict[int, int] = {}
    layers: dict[int, Fitted] = {}

    def ancestors(axis: int) -> list[int]:
        return [parents[axis], *ancestors(parents[axis])] if axis in parents else []

    for _, child, parent, found in sorted(options, key=lambda option: -option[0]):
        if child not in parents and child not in ancestors(parent):
            parents[child], layers[child] = parent, found
    for axis, site in enumerate(ridges):
        if axis not in layers and (found := site.fitted(1 + np.log(len(axes)))):
            layers[axis] = found
    return _with_layers(draft, [layers[axis] for axis in sorted(layers, key=lambda a: -len(ancestors(a)))])


def free_pair(draft: Draft, rng: np.random.Generator, least: float = 0.0) -> Draft | None:
    """The best layer among the most promising of the searched directions, if it gains at `least` so much."""
    data, options = draft.data, list[tuple[Fitted, Direction]]()
    sites = [(_Site(data, found.along, found.across), found) for found in searched_pairs(data, rng)]
    for site, direction in sorted(sites, key=lambda pair: pair[1].toll - pair[0].promise)[:_FINALISTS]:
        hope = regression_gain(site.promise / data.weights.sum()) * data.weights.sum()
        needed = max([least / 2, *(0.7 * rival.evidence for rival, _ in options)])
        if hope > needed and (found := site.fitted(direction.toll)):
            options.append((found, direction))
    options.sort(key=lambda pair: pair[1].toll - pair[0].evidence)
    if not options or 2 * options[0][0].evidence < least:
        return None
    best = _aimed(data, *options[0])
    return _with_layers(draft, [best]) if best.evidence > least else None


def _aimed(data: Cloud, found: Fitted, direction: Direction) -> Fitted:
    """The search sees only smooth features, so a layer that matters is aimed again on the likelihood."""
    for _ in range(_MOST_AIMS * (found.evidence >= 2 * direction.toll)):
        along, across, gain = aimed(found.layer, data)
        if gain < len(along) / 2:
            break
        site = _Site(data, along, None if direction.across is None else across)
        if not (turned := site.fitted(direction.toll, found.evidence - direction.toll)):
            break
        found = turned
    return found


class _Site:
    """A push `along`, shaped by `across` if given, and the evidence that the scores promise for it."""

    def __init__(self, data: Cloud, along: Array, across: Array | None) -> None:
        self._along, self._across = along, np.zeros_like(along) if across is None else across
        self._u, self._v, self._weights = _pooled(data.y @ along, data.y @ self._across, data.weights)
        self._prior, self.promise = best_prior(self._u, None if across is None else self._v, self._weights)

    def fitted(self, toll: float, rival: float = 0.0) -> Fitted | None:
        """The layer, if its evidence exceeds a rival's by the `toll`, which is what searching alone finds."""
        size, best = self._weights.sum(), None
        needed = rival + max(toll, _LEAST_GAIN * size)
        if self.promise < min(needed, max(_SURE_PROMISE, _FAR * size)):
            return None
        # Far from the normal the scores ask for more detail than a bend needs: let the evidence decide.
        is_far = self._across.any() and self.promise > _FAR * size
        for prior in (*smooth_priors(), self._prior) if is_far else (self._prior,):
            best = self._under(prior, toll, best.evidence if best else needed) or best
        return best

    def _under(self, prior: Prior, toll: float, needed: float) -> Fitted | None:
        if not (mode := posterior_mode(self._u, self._v, self._weights, prior, needed)):
            return None
        coefficients, occam, freedom = mode
        mass = _mass_near_coefficients(self._u, self._v, self._weights, coefficients.shape)
        layer = SplineLayer.floored(self._along, self._across, coefficients, _LEAST_SLOPE, mass)
        evidence = self._weights @ layer_gains(layer, self._u, self._v) - occam
        return Fitted(layer, evidence, freedom + toll) if evidence > needed else None


def _pooled(u: Array, v: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Many points as the centroids of fine cells, so that a layer costs no more for their number."""
    if len(u) < _POOLED_FROM:
        return u, v, weights
    rows, columns = (20, 20) if v.any() else (300, 0)
    cells = ((bounded(u) + REACH) * rows).astype(np.intp) * (10 * columns + 1)
    cells += ((bounded(v) + REACH) * columns).astype(np.intp)
    totals, along, across = (np.bincount(cells, weights * factor) for factor in (1, u, v))
    seen = np.flatnonzero(totals)
    return along[seen] / totals[seen], across[seen] / totals[seen], totals[seen]


def _mass_near_coefficients(u: Array, v: Array, weights: Array, shape: tuple[int, ...]) -> Array:
    cells = [
        np.rint((bounded(t) + REACH) / spacing(count)).astype(int).clip(0, count - 1)
        for t, count in zip((u, v), shape, strict=True)
    ]
    counts = np.bincount(np.ravel_multi_index(cells, shape), weights, minlength=np.prod(shape)).reshape(shape)
    return ndimage.gaussian_filter(counts, 0.8, output=float) + 1e-6
