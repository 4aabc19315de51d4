"""A flow's distribution given some of its columns, by importance sampling from a second flow fitted to it."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from scipy import optimize

from episplines.errors import InputError, SolverError
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from episplines.progress import waiting
from flowmaps.columns.copula import rank_scores
from flowmaps.integration.points import Scrambles, one_by_one, sobol_normals, sobol_uniforms, widened_normals
from flowmaps.integration.profiles import FINE, graded, line_head, profile
from flowmaps.likelihood.scaling import whitening
from flowmaps.likelihood.selection import fit_likelihood
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.maps.support import unbounding
from flowmaps.maps.table import Table, scores_between
from flowmaps.maps.tails import StudentTails
from flowmaps.maps.walls import straightening, walled_axes
from flowmaps.region import Region

_NEIGHBOURS, _ROUND_POINTS, _FITTED_POINTS = 256, 4096, 1000
_BESIDE = np.array([-1e-8, 0, 1e-8])  # knots that keep the jump at the edge of a hole sharp
_MOST_ROUNDS = 20
_TEMPERED, _AMPLE, _TOO_FEW = 0.1, 0.5, 2e-3  # effective sizes, as shares of the points
_MOST_POINTS = 1 << 18
_PRECISION = 3e-4  # of a function's standard deviation


class Slice:
    """Points have all the flow's columns. `draws` are latent points from the whole flow.

    The `free` axes are the others, and those whose given value is a cell. A chart opens them to the line.
    """

    def __init__(self, flow: Flow, region: Region, given: Mapping[int, float], draws: Array) -> None:
        self.flow, self.region, self.given, self._draws = flow, region, given, draws
        values, support = draws[:1].copy(), region.support
        values[0, list(given)] = list(given.values())
        lower, upper = (corner[0] for corner in region.cells.around(values))
        self._cells = {axis: (lower[axis], upper[axis]) for axis in given if lower[axis] < upper[axis]}
        self._free = [axis for axis in range(region.dimension) if axis not in given or axis in self._cells]
        self._point = (lower + upper) / 2
        is_outside = (self._point < support.lower) | (self._point > support.upper)
        if np.any((is_outside | region.cells.strays(values)[0])[list(given)]):
            raise self._nothing_there()
        box = straightening(support, list(given))
        walled = [axis for axis in walled_axes(support) if axis not in given]
        own = [step for step in flow.split()[0].maps if vars(step)["axis"] not in [*given, *walled]]
        ends = self._cells | {axis: (box.lower[axis], box.upper[axis]) for axis in walled}
        opened = [step for axis, pair in ends.items() for step in unbounding(axis, *pair)]
        self._chart = Flow((*own, *(step for step in box.maps if step.axis in walled), *opened))

    def _nothing_there(self) -> InputError:
        return InputError(f"the density is zero wherever the columns have the values {dict(self.given)}")

    @np.errstate(all="ignore")
    def _at(self, w: Array) -> tuple[Array, Array]:
        """The latent points for points of the chart, and the log density in the chart up to a constant."""
        full = np.tile(self._point, (len(w), 1))
        full[:, self._free] = w
        latent = self._chart.inverse(full)
        again, log_jacobian = self._chart.forward(latent)
        # Not rounded on to a bound.
        is_exact = np.all(np.abs(again - full) < 0.1 + 1e-6 * np.abs(full), axis=1)
        logs = self.region.logpdf(self.flow, latent) - log_jacobian
        return latent, np.where(is_exact & (logs < np.inf), logs, -np.inf)

    @cached_property
    def _neighbours(self) -> Array:
        """In the chart, the draws whose given columns are nearest to the given values."""
        distances, rng = np.zeros(len(self._draws)), np.random.default_rng(0)
        for axis in self.given:
            column = np.append(self._draws[:, axis], self._point[axis])
            scores = rank_scores(column, np.ones(len(column)))
            distances += (scores[:-1] - scores[-1]) ** 2
        near = self._draws[np.argsort(distances)[:_NEIGHBOURS]]
        for axis, ends in self._cells.items():
            near[:, axis] = rng.uniform(*ends, len(near))
        return self._chart.forward(near)[0][:, self._free]

    @np.errstate(all="ignore")
    def _weighed(self, proposal: Flow, y: Array) -> tuple[Array, Array, Array]:
        """What a proposal makes of normal points: chart points, latent points, and their log weights."""
        w = proposal.inverse(y)
        latent, logs = self._at(w)
        return w, latent, np.where(logs > -np.inf, logs - proposal.logpdf(w), -np.inf)

    @cached_property
    def _proposal(self) -> tuple[Flow, float]:
        """A flow near the slice, and the log of the weight that points holding 0.1% of the mass exceed.

        Each round refits it to its own points. While it is far off, their weights are tempered.
        """
        rng, size = np.random.default_rng(0), len(self._free)
        tails = StudentTails.of(8 + 4 * size, 8 + 4 * size)
        maps = Flow((whitening(Cloud.at(self._neighbours, np.ones(len(self._neighbours)))),))
        best, is_flexible = (0.0, maps, 0.0), False
        for _ in range(_MOST_ROUNDS):
            y = sobol_normals(_ROUND_POINTS, np.ones(size), rng)[0]
            w, _, logs = self._weighed(maps.then([tails]), y)
            if np.isfinite(logs).sum() <= 2 * size:
                raise self._nothing_there()
            share, gained = _effective_share(logs), _effective_share(logs) / max(best[0], 1e-300)
            if gained > 1:
                order = np.argsort(logs)
                cap = np.interp(0.999, np.cumsum(_shares(logs[order])), logs[order])
                best = share, maps.then([tails]), cap
            if share > _AMPLE or (is_flexible and gained < 1.2 and best[0] > _TEMPERED):
                break
            is_flexible |= gained < 1.5 or share > _TEMPERED
            cloud = _resampled(w, _tempered(logs), rng)
            maps = Flow(tuple(fit_likelihood(cloud, Flow(), rng)[0]) if is_flexible else (whitening(cloud),))
        if best[0] < _TOO_FEW:
            raise SolverError(f"the values {dict(self.given)} lie too far out for the rest to be sampled")
        return best[1:]

    def _pulled(self, y: Array) -> tuple[Array, Array]:
        """Latent points for normal ones, and factors on their masses that rarely exceed 1."""
        proposal, cap = self._proposal
        _, latent, logs = self._weighed(proposal, y)
        return np.where(np.isfinite(logs)[:, None], latent, self._draws[0]), np.exp(logs - cap)

    def _values(self, latent: Array) -> Array:
        x = self.region.observed(latent)
        x[:, list(self.given)] = list(self.given.values())
        return x

    @waiting("drawing")
    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """By rejection."""
        found = [self._draws[:0]]
        while sum(map(len, found)) < count:
            y = rng.standard_normal((min(4 * count + 64, 1 << 16), len(self._free)))
            latent, factors = self._pulled(y)
            found.append(latent[rng.random(len(factors)) < factors])
        return self._values(np.concatenate(found)[:count])

    @waiting("integrating")
    def expected(self, functions: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The expectations of functions with values (k, m), and their standard errors."""
        rng, size = np.random.default_rng(0), len(self._free)

        def table(uniforms: Array) -> tuple[Array, Array]:
            y, masses = widened_normals(uniforms, 1 + 0.3 / size)
            latent, factors = self._pulled(y)
            kept = factors > 0
            return functions(self._values(latent[kept])), _shares(np.log((masses * factors)[kept]))

        values, shares = table(sobol_uniforms(_ROUND_POINTS, size, rng))
        deviations = np.sqrt((values - (values @ shares)[:, None]) ** 2 @ shares)
        wanted = np.maximum(_PRECISION * deviations, 64 * np.spacing(np.abs(values @ shares)))
        found = Scrambles(one_by_one(lambda part: np.matmul(*table(part))), size, _ROUND_POINTS, 1 << 15, rng)
        found.refined(wanted, _MOST_POINTS)
        return found.mean, found.errors

    def line(self, axis: int) -> Flow:
        """The flow on the line of one of the other columns."""
        head = line_head(self.flow, self.region, axis, self.given)
        if len(self._free) == 1:
            return head.then([self._integrated(head)])

        cuts = head.on_line(self.region.support.cuts(axis)[1:-1])

        def column(y: Array) -> tuple[Array, Array]:
            latent, factors = self._pulled(y)
            return head.on_line(latent[None, :, axis]), factors

        return head.then([profile(column, len(self._free), FINE, np.random.default_rng(0), cuts=cuts)])

    def _integrated(self, head: Flow) -> Table:
        """With one free axis, by Gauss's rule on cells that move towards the mass."""
        seen, (axis,) = self._chart.forward(self._draws)[0][:, self._free[0]], self._free
        reach = np.ptp(np.quantile(seen, [0.1, 0.9])) * np.sinh(np.linspace(-12, 12, 401)) / 10
        edges = np.concatenate([self._neighbours[:, 0], np.median(seen) + reach])
        cuts = np.tile(self._point, (len(self.region.support.cuts(axis)), 1))
        cuts[:, axis] = self.region.support.cuts(axis)
        cuts = self._chart.forward(cuts[1:-1])[0][:, axis]
        for count in (200, 800, 0):
            edges = np.union1d(edges, np.add.outer(cuts, np.ptp(seen) * _BESIDE))
            nodes, weights = gauss(edges, 4)
            if not np.isfinite(logs := self._at(nodes[:, None])[1]).any():
                raise self._nothing_there()
            scores = scores_between((weights * np.exp(logs - logs.max())).reshape(-1, 4).sum(axis=1))
            if count:
                # One cell more on each side, in case the mass fills few of them.
                inside = np.flatnonzero(np.clip(scores, -9, 9)[1:] > np.clip(scores, -9, 9)[:-1])
                span = slice(inside[0], inside[-1] + 2)
                edges = graded(edges[1:-1][span], np.clip(scores[span], -9, 9), 10, count)
        latent = self._at(edges[1:-1, None])[0][:, axis]
        return Table.through(0, head.on_line(latent), np.where(np.abs(scores) < 8, scores, np.nan))


def _shares(logs: Array) -> Array:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _effective_share(logs: Array) -> float:
    return float(1 / np.sum(_shares(logs) ** 2) / len(logs))


def _tempered(logs: Array) -> Array:
    """The shares of the points, raised to the highest power up to 1 that leaves enough of them counting."""
    wanted = _TEMPERED * np.isfinite(logs).mean()
    if _effective_share(logs) >= wanted:
        return _shares(logs)
    power = optimize.brentq(lambda t: _effective_share(np.exp(t) * logs) - wanted, -200, 0, xtol=0.01)
    return _shares(np.exp(power) * logs)


def _resampled(w: Array, shares: Array, rng: np.random.Generator) -> Cloud:
    picks = np.searchsorted(np.cumsum(shares), (np.arange(_FITTED_POINTS) + 0.5) / _FITTED_POINTS)
    rows, counts = np.unique(picks, return_counts=True)
    return Cloud.at(w[rows], counts * counts.sum() / (counts @ counts)).rows(rng.permutation(len(rows)))
