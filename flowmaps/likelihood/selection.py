"""The unconstrained fit: choose a start by how well it and its first layers predict, then grow layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from flowmaps.likelihood import starts
from flowmaps.likelihood.directions import pairs_promise
from flowmaps.likelihood.draft import Draft
from flowmaps.likelihood.layers import axis_pairs, free_pair, single_axes
from flowmaps.likelihood.mixtures import clusters, mixture
from flowmaps.likelihood.scaling import robust_scaling, whitening
from flowmaps.maps.base import Map
from flowmaps.maps.flow import Cloud, Flow

_MOST_SWEEPS = 25
_CHOOSING_POINTS = 10_000
_HOPE, _HOPE_PER_AXIS = 2.0, 8.0  # how far layers can pass their promise: a multiple of it, and nats
_NEAR = 0.05  # nats a point
_WIDE, _WIDEST, _FEW = 1.4, 2.0, 60  # a mixture's faint component beside the data: wider for a few points


class _Start(NamedTuple):
    """Those of one `family` model the data alike, so only the best of them is worth layers."""

    name: str
    family: str
    draft: Draft


def fit_likelihood(
    data: Cloud,
    support: Flow,
    rng: np.random.Generator,
    admissible: Callable[[Flow], bool] = lambda _: True,
) -> tuple[list[Map], str]:
    """The maps that follow those of the `support`, and the name of the start; `data` are in random order.

    Only starts that are `admissible` take part, which keeps out tails too heavy for the constraints.
    """
    data, bounded = data.carried(support.maps), frozenset(int(vars(step)["axis"]) for step in support.maps)
    if len(bounded) == data.y.shape[1] and _is_standard(data):
        # Rescaling would send the density at the bounds to zero or infinity, for no gain in likelihood.
        return list(_grown(Draft(data), rng).maps), "support alone"

    def offered(rows: slice, family: str | None = None) -> list[_Start]:
        base = Draft(data.rows(rows)).then([robust_scaling(data.rows(slice(_CHOOSING_POINTS)))])
        return list(_starts(base, bounded, lambda draft: admissible(support.then(draft.finished)), family))

    start = _chosen(offered(slice(_CHOOSING_POINTS)), rng)
    if len(data.y) > _CHOOSING_POINTS:
        again = offered(slice(None), start.family)
        start = next(
            (other for other in again if other.name == start.name), again[0]._replace(name=start.name)
        )
        if start.family == "askew":
            start = start._replace(draft=_repeated(start.draft, partial(free_pair, rng=rng)))
    return list(_grown(start.draft, rng).finished), start.name


def _is_standard(data: Cloud) -> bool:
    """Whether BIC prefers the standard normal to a fitted one."""
    dimension = data.y.shape[1]
    gain = data.carried([whitening(data)]).log_likelihood() - data.log_likelihood()
    return gain < dimension * (dimension + 3) / 4 * np.log(data.weights.sum())


def _starts(
    base: Draft, bounded: frozenset[int], admissible: Callable[[Draft], bool], family: str | None
) -> Iterator[_Start]:
    """Joint models of the data, as they are and with each axis normalised: all, or up to one `family`."""
    yield _Start("normal", "plain", starts.normal(base))
    yield _Start("separate axes", "plain", starts.separate_axes(base))
    if not bounded and (student := next(filter(admissible, starts.students(base)), None)):
        yield _Start("Student t", "plain", student)
    if family in ("plain", "askew"):
        return
    tamed = starts.long_tails(base, bounded)
    tamed = tamed if tamed is base or admissible(starts.normal(tamed)) else base
    shaped = single_axes(starts.separate_axes(tamed, charged=False)) or tamed
    if shaped is not base:
        # Ridges have scaled the axes already, and in a way that an outlier cannot sway.
        apart = starts.separate_axes(shaped) if shaped is tamed else shaped.then([], 2 * base.data.y.shape[1])
        yield _Start("normal after marginals", "marginals", starts.normal(shaped))
        yield _Start("separate axes after marginals", "marginals", apart)
    if family == "marginals":
        return
    # A wide component would put a spike on a bound, or after an asinh swell the moments.
    size = base.data.weights.sum()
    width = 1.0 if bounded else min(_WIDE + _FEW / size, _WIDEST)
    shares = clusters(shaped.data)
    if shaped is not base:
        if len(shares) > 1:
            mixed = mixture(shaped, shares, width if tamed is base else min(width, _WIDE, 0.7 + size / 100))
            if admissible(mixed):
                yield _Start("Gaussian mixture after marginals", "mixtures", mixed)
                if mixture(base, shares, width).score < mixed.score - _NEAR * size:
                    return
        shares = clusters(base.data)
    if len(shares) > 1 and admissible(mixed := mixture(base, shares, width)):
        yield _Start("Gaussian mixture", "mixtures", mixed)


def _chosen(offered: list[_Start], rng: np.random.Generator) -> _Start:
    """The best start after one sweep of layers, which only those that might come first are given."""
    promises = {start: pairs_promise(start.draft.data) for start in offered}
    ranked = sorted(offered, key=lambda start: -start.draft.score - promises[start])
    best, dimension = max(offered, key=lambda start: start.draft.score), offered[0].draft.data.y.shape[1]
    for family in dict.fromkeys(start.family for start in ranked):
        start, *others = (member for member in ranked if member.family == family)
        curved = min(promises[member] for member in (start, *others))  # the promise of a line is exact
        hope = start.draft.score + promises[start] + _HOPE * curved + _HOPE_PER_AXIS * dimension
        if hope >= best.draft.score and (swept := axis_pairs(start.draft)):
            swept = max(swept, starts.normal(swept), key=lambda draft: draft.score)
            best = start._replace(draft=swept) if swept.score > best.draft.score else best
    rival = best.draft.score + 2 * dimension  # the axes' layers are not all in yet
    turned = _turned(offered[0].draft, rival, rng)
    return _Start("searched directions", "askew", turned) if turned.score > rival else best


def _turned(draft: Draft, rival: float, rng: np.random.Generator) -> Draft:
    """Layers in searched directions, before any along the axes can disturb what lies askew to them.

    The search is given up once a layer like the next for every other axis would not catch the `rival`.
    """
    for left in range(draft.data.y.shape[1] - 1, 0, -1):
        if not (grown := free_pair(draft, rng, (rival - draft.score) / (0.5 + left / 2))):
            break
        draft = grown
    return draft


def _grown(draft: Draft, rng: np.random.Generator) -> Draft:
    return _repeated(_repeated(draft, axis_pairs), partial(free_pair, rng=rng))


def _repeated(draft: Draft, sweep: Callable[[Draft], Draft | None]) -> Draft:
    """Sweeps, until one finds no layer that earns its toll."""
    for _ in range(_MOST_SWEEPS):
        if not (grown := sweep(draft)):
            break
        draft = grown
    return draft
