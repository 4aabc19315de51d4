"""The maps that every fit begins with, which open the support out to the whole space."""

import numpy as np
from scipy import special

from episplines.constraints.region import SupportRegion
from flowmaps.integration.points import sobol_uniforms
from flowmaps.likelihood.scaling import quantiles
from flowmaps.maps.base import Map, normal_logpdf, with_column
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.maps.support import ExponentialScore, Log, Logit, Probit, Softplus
from flowmaps.maps.table import Table, scores_between
from flowmaps.maps.tails import Taper
from flowmaps.maps.walls import Straightened, straightening, walled_axes


def openings(data: Cloud, support: SupportRegion, laws: Flow) -> list[Flow]:
    """Choices of maps for the bounded axes that the `laws` leave. The first leaves the data most normal."""
    box, walled = straightening(support), walled_axes(support)
    data, options = data.carried(box.maps), {}
    for axis in sorted(set(range(len(box.lower))) - {int(vars(step)["axis"]) for step in laws.maps}):
        if own := _options(data, axis, box.lower[axis], box.upper[axis]):
            if axis in walled and np.isfinite([box.lower[walled], box.upper[walled]]).all():
                own.append([*own[0], _evened(box, axis)])
            options[axis] = own

    def opening(chosen: dict[int, list[Map]]) -> Flow:
        before, after = (
            [step for a in chosen if (a in walled) == late for step in chosen[a]] for late in (0, 1)
        )
        return laws.then([*before, *box.maps, *after])

    best = {axis: max(own, key=lambda maps: _normal_fit(data, maps, axis)) for axis, own in options.items()}
    alike = [
        {axis: own[kind % len(own)] for axis, own in options.items()} for kind in range(3 * bool(options))
    ]
    return [opening(chosen) for chosen in (best, *alike)]


def _options(data: Cloud, axis: int, lower: float, upper: float) -> list[list[Map]]:
    if np.isfinite(lower) and np.isfinite(upper):
        return [[kind.of(axis, lower, upper)] for kind in (Probit, Logit)]
    if np.isinf(lower) and np.isinf(upper):
        return []
    bound = lower if np.isfinite(lower) else upper
    mean = np.average(data.y[:, axis] - bound, weights=data.weights)
    median = quantiles(data, 0.5)[axis] - bound
    log, soft = Log.of(axis, bound, median), Softplus.of(axis, bound, median / 2)
    taper = Taper.beyond(axis, log.stretch(data.y[:, axis])[0], data.weights, int(np.sign(median)))
    return [[ExponentialScore.of(axis, bound, mean)], [log, *taper], [soft]]


def _evened(box: Straightened, axis: int) -> Table:
    """After a probit, the table that makes this coordinate normal for even points in the polytope."""
    edges, step = np.linspace(-7, 7, 701, retstep=True)
    middles = np.append(edges - step / 2, edges[-1] + step / 2)
    ends = np.nan_to_num([box.lower, box.upper], posinf=0, neginf=0)
    shares = np.tile(sobol_uniforms(64, len(box.lower), np.random.default_rng(0)), (len(middles), 1))
    shares = with_column(shares, np.asarray(axis), special.ndtr(middles).repeat(64))
    straight = Flow(tuple(box.maps))
    volumes = np.exp(-straight.forward(straight.inverse(ends[0] + (ends[1] - ends[0]) * shares))[1])
    masses = volumes.reshape(-1, 64).mean(axis=1) * np.exp(-(middles**2) / 2)
    near = np.abs(edges) <= 6  # further out, the mass beyond the grid would count
    return Table.through(axis, edges[near], scores_between(masses)[near])


def _normal_fit(data: Cloud, maps: list[Map], axis: int) -> float:
    """The log-likelihood of a normal on one axis after the maps, less BIC's price for fitting it."""
    y, log_jacobian = Flow(tuple(maps)).forward(data.y)
    u, size = y[:, axis], data.weights.sum()
    variance = np.cov(u, aweights=data.weights, ddof=0)
    fitted = -0.5 * size * np.log(2 * np.pi * np.e * variance) - np.log(size)
    return data.weights @ log_jacobian + max(fitted, data.weights @ normal_logpdf(u[:, None]))
