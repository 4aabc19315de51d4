"""The distribution of one coordinate, as a table of its normal scores."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from episplines.inputs import Array
from flowmaps.integration.points import Scrambles, one_by_one, sobol_normals, sobol_uniforms, widened_normals
from flowmaps.integration.sobol import frame_along
from flowmaps.maps.flow import Flow
from flowmaps.maps.support import unbounding
from flowmaps.maps.table import Table, scores_between
from flowmaps.maps.walls import extent, walled_axes
from flowmaps.region import Region

FINE = 1e-4
"""The standard error wanted of a cdf that a user reads or states."""
_REACH, _WIDENING = 6.0, 1.7
_PILOT_POINTS = 2048
_MOST_POINTS = 1 << 19

Column = Callable[[Array], tuple[Array, Array]]
"""For m standard normal points: the (r, m) values that they stand for, and (m,) factors on their masses."""


def line_head(flow: Flow, region: Region, axis: int, given: Mapping[int, float]) -> Flow:
    """Maps that open one coordinate out to the whole line, and hold what is known of its fine structure."""
    if axis in walled_axes(region.support):
        return Flow(tuple(unbounding(0, *extent(region.support, axis, given))))
    return flow.head_of(axis)


def marginal_table(flow: Flow, region: Region, axis: int, wanted: float, rng: np.random.Generator) -> Table:
    """The table from the end of the coordinate's `line_head` to its normal scores."""
    head = line_head(flow, region, axis, {})

    def column(y: Array) -> tuple[Array, Array]:
        latent = region.interior(flow.inverse(y))
        return head.on_line(region.images(latent)[..., axis]), ~region.in_hole(latent)

    # The finer the knots, the more the noise between them shows in a density. A lattice has none.
    count = 300 if region.cells.steps[axis] else 100
    cuts = head.on_line(region.support.cuts(axis)[1:-1])
    return profile(column, region.dimension, wanted, rng, count, cuts)


@np.errstate(all="ignore")
def profile(
    column: Column,
    dimension: int,
    wanted: float,
    rng: np.random.Generator,
    count: int = 100,
    cuts: ArrayLike = (),
) -> Table:
    """A column's normal scores at `count` knots and the `cuts`, to the error `wanted` of the cdf.

    The first Sobol coordinate runs the way in which the column grows, and is widened to see its tails.
    """
    y = sobol_normals(_PILOT_POINTS, np.ones(dimension), rng)[0]
    frame = frame_along(y, column(y)[0][:1])
    widths = np.append(_WIDENING, np.full(dimension - 1, 1 + 0.5 / dimension))

    def draw(uniforms: Array) -> tuple[Array, Array]:
        y, masses = widened_normals(uniforms, widths)
        values, factors = column(y @ frame)
        return values.ravel(), np.tile(masses * factors, len(values))

    values, masses = draw(sobol_uniforms(2 * _PILOT_POINTS, dimension, rng))
    order = np.argsort(values)
    knots = graded(values[order][:-1], scores_between(masses[order]), _REACH, count)
    knots = np.union1d(knots, cuts)

    def shares(uniforms: Array) -> Array:
        values, masses = draw(uniforms)
        within = np.bincount(np.searchsorted(knots, values), masses, len(knots) + 1) / masses.sum()
        return np.append(within, np.cumsum(within))

    found = Scrambles(one_by_one(shares), dimension, 512, 1 << 15, rng)
    found.refined(np.repeat([np.inf, wanted], len(knots) + 1), _MOST_POINTS)
    return Table.through(0, knots, scores_between(found.mean[: len(knots) + 1]))


def graded(values: Array, scores: Array, reach: float, count: int) -> Array:
    """Knots that are mostly even in the normal scores, and partly in the values, so as to cross any gap."""
    values, scores = values[np.abs(scores) < reach], scores[np.abs(scores) < reach]
    spread = np.arcsinh((values - np.interp(0, scores, values)) / np.ptp(np.interp([-2, 2], scores, values)))
    progress = scores + np.ptp(scores) * spread / np.ptp(spread) / 2
    return np.interp(np.linspace(progress[0], progress[-1], count), progress, values)


def calibrated(
    flow: Flow, laws: Flow, region: Region, axis: int, wanted: float, rng: np.random.Generator
) -> Flow:
    """The flow with a table after the maps of the `laws`, which gives one column its law.

    This changes that column's distribution alone: the copula stays as it was.
    """
    (head, body), table = flow.split(), marginal_table(flow, region, axis, wanted, rng)
    others = [step for step in head.maps if step in laws.maps or vars(step)["axis"] != axis]
    return Flow((*others, Table.of(axis, table.scores, table.knots), *body.maps))
