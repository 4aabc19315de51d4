"""Integration over a plane: Gauss rules on a grid of panels, cut exactly along given straight lines."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from episplines.inputs import Array
from episplines.numerics.quadrature import gauss, subdivide

Pair = tuple[Array, Array]
"""One array for each axis: the edges of panels, or nodes."""
NO_LINES = np.empty((0, 3))
MAX_NODES = 640
_UNIT = np.array([0.0, 1.0])


class Rule(NamedTuple):
    """Weights at (m, 2) points. The first lie on the grid of `axes`, at its flat indices `on_grid`."""

    axes: Pair
    on_grid: Array
    points: Array
    weights: Array


def grid_points(axes: Pair) -> Array:
    """All pairs of nodes as (m, 2) points, the first axis varying slowest."""
    points = np.empty((2, len(axes[0]), len(axes[1])))
    points[0], points[1] = axes[0][:, None], axes[1]
    return points.reshape(2, -1).T


def with_upright_lines(edges: Pair, lines: Array) -> Pair:
    """`edges` joined by those of the `lines` (a, b, c), where a u + b v = c, that are parallel to an axis."""

    def joined(axis: int) -> Array:
        upright = lines[(lines[:, 1 - axis] == 0) & (lines[:, axis] != 0)]
        at = upright[:, 2] / upright[:, axis]
        at = at[(at > edges[axis][0]) & (at < edges[axis][-1])]
        apart = np.abs(at[:, None] - edges[axis]).min(axis=1) > 1e-14 * np.abs(
            at
        )  # not an edge, rounded otherwise
        return np.union1d(edges[axis], at[apart])

    return (joined(0), joined(1)) if len(lines) else edges


def crossings(edges: Pair, lines: Array) -> tuple[Array, Array]:
    """The slanted lines as (slope, height at u = 0), and which of them cross each panel: (u, v, line)."""
    slanted = lines[lines[:, :2].all(axis=1)]
    pairs = np.unique(-slanted[:, 0] / slanted[:, 1] + 1j * (slanted[:, 2] / slanted[:, 1]))
    graphs = np.column_stack([pairs.real, pairs.imag])
    heights = edges[0][:, None] * graphs[:, 0] + graphs[:, 1]
    low, high = np.minimum(heights[:-1], heights[1:])[:, None], np.maximum(heights[:-1], heights[1:])[:, None]
    return graphs, (low < edges[1][1:, None]) & (high > edges[1][:-1, None])


def product_rule(edges: Pair, count: int, lines: Array, allows: Callable[[Array], Array]) -> Rule:
    """`count` Gauss nodes a side on each panel, or on each part that `lines` cut, where `allows` says."""
    edges = with_upright_lines(edges, lines)
    (u, along_u), (v, along_v) = (gauss(axis, count) for axis in edges)
    graphs, crossed = crossings(edges, lines)
    points, weights = grid_points((u, v)), np.outer(along_u, along_v).ravel()
    whole = ~crossed.any(axis=2).repeat(count, axis=0).repeat(count, axis=1).ravel()
    on_grid = np.flatnonzero(whole & allows(points))
    if len(on_grid) < len(points):
        points, weights = points.T.take(on_grid, 1).T, weights[on_grid]
    if crossed.any():
        loose, shares = _cut_panels(edges, graphs, crossed, count)
        kept = allows(loose)
        points, weights = np.hstack([points.T, loose[kept].T]).T, np.concatenate([weights, shares[kept]])
    return Rule((u, v), on_grid, points, weights)


def _cut_panels(edges: Pair, graphs: Array, crossed: Array, count: int) -> tuple[Array, Array]:
    """Nodes and weights on the crossed panels, each cut into trapezoids that no line enters."""
    column, row = np.nonzero(crossed.any(axis=2))
    crossed = crossed[column, row]
    # Every panel takes as many lines as the busiest; those that miss it cut off nothing.
    slopes, heights = graphs.T[:, np.argsort(~crossed, axis=1, kind="stable")[:, : crossed.sum(axis=1).max()]]
    sides, ends = edges[0][column[:, None] + np.arange(2)], edges[1][row[:, None] + np.arange(2)]
    slopes, heights = np.hstack([slopes, 0 * ends]), np.hstack([heights, ends])
    first, second = np.triu_indices(slopes.shape[1], 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        meet = (heights[:, second] - heights[:, first]) / (slopes[:, first] - slopes[:, second])
        level = slopes[:, second] * meet + heights[:, second]
    inside = (level >= ends[:, :1]) & (level <= ends[:, 1:]) & (meet > sides[:, :1]) & (meet < sides[:, 1:])
    breaks = np.sort(np.hstack([sides, np.where(inside, meet, sides[:, :1])]), axis=1)
    panel, piece = np.nonzero(np.diff(breaks) > 0)
    nodes, weights = gauss(_UNIT, count)
    widths = np.diff(breaks)[panel, piece, None]
    u = breaks[panel, piece, None] + widths * nodes
    cuts = slopes[panel, :, None] * u[:, None] + heights[panel, :, None]
    cuts = np.sort(np.clip(cuts, ends[panel, :1, None], ends[panel, 1:, None]), axis=1)
    strip, layer = np.nonzero(np.diff(cuts, axis=1).max(axis=2) > 0)
    depths = np.diff(cuts, axis=1)[strip, layer, :, None]
    v = cuts[strip, layer, :, None] + depths * nodes
    points = np.stack(np.broadcast_arrays(u[strip, :, None], v), axis=-1).reshape(-1, 2)
    return points, ((widths * weights)[strip, :, None] * depths * weights).ravel()


@cache
def to_legendre(count: int) -> Array:
    """The map from values at `count` Gauss nodes to the Legendre coefficients of their polynomial."""
    return np.linalg.inv(legendre.legvander(2 * gauss(_UNIT, count)[0] - 1, count - 1))


def refine(
    functions: Callable[[Pair], Array],
    edges: Pair,
    count: int,
    tolerance: float,
    gauss_gain: int = 2,
    most: int = MAX_NODES,
    analytic: int = 0,
) -> Pair:
    """Split rows and columns of panels until Gauss's rule integrates each of `functions` to `tolerance`.

    They give their values at the nodes of some edges, as (k, u nodes, v nodes). Gauss's rule gains twice as
    many digits as a polynomial through its nodes; `gauss_gain=1` asks for the tolerance of that polynomial.
    The first few are `analytic` on each panel, so their Legendre terms go on falling geometrically from the
    last one seen, of degree count - 1, to the first that the rule misses, of degree 2 count.
    No axis gets many more than `most` nodes.
    """
    for _ in range(40):
        values = functions(edges)
        weights = [gauss(axis, count)[1] for axis in edges]
        magnitudes, excess = np.abs(values), []
        totals = magnitudes @ weights[1] @ weights[0] + 1e-300
        for axis in (0, 1):
            sizes = _by_panel(np.full((1, count), 1 / count), magnitudes, axis)[0] + 1e-300
            last = np.abs(_by_panel(to_legendre(count)[-2:], values, axis))
            unresolved = np.minimum((last[1] + 0.1 * last[0]) / sizes, 1)
            errors = sizes * unresolved**gauss_gain
            errors[:analytic] *= unresolved[:analytic] ** (2 * (gauss_gain - 1) / (count - 1))
            errors = errors @ weights[1 - axis] * np.diff(edges[axis])
            excess.append(np.max(errors / totals[:, None], axis=0) / tolerance)
        wanted = [ratios ** (1 / gauss_gain / (count - 1)) for ratios in excess]
        parts = [_parts(along, most // count) for along in wanted]
        if not any(np.any(p > 1) for p in parts):
            break
        edges = subdivide(edges[0], parts[0]), subdivide(edges[1], parts[1])
        if len(values) == analytic and max(along.max() for along in wanted) < 2:
            break  # so near the goal, an analytic function's error falls as predicted
    return edges


def _by_panel(rows: Array, values: Array, axis: int) -> Array:
    """`rows` times the values in each panel of an axis: (row, function, panel, node of the other axis)."""
    (functions, first, second), count = values.shape, rows.shape[1]
    if axis:
        return (rows @ values.reshape(-1, count).T).reshape(len(rows), functions, first, -1).swapaxes(2, 3)
    return (rows @ values.reshape(functions, -1, count, second)).transpose(2, 0, 1, 3)


def _parts(wanted: Array, most: int) -> Array:
    """Into how many parts to cut each panel: as `wanted`, but no more than `most` in all, the worst first."""
    parts, order = np.ceil(np.clip(wanted, 1, 4)).astype(int), np.argsort(-wanted)
    if parts.sum() > most:
        parts = np.minimum(parts, 2)
        parts[order[max(most - len(parts), 0) // 2 :]] = 1
    return parts
