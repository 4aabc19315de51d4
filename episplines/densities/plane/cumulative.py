"""The joint distribution function of a 2-D density."""

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy.interpolate import NdPPoly

from episplines.densities.plane.panels import Panels
from episplines.inputs import Array
from episplines.numerics.cubature import to_legendre
from episplines.numerics.quadrature import gauss
from episplines.splines.surface import horner

_NODES = 9


class JointCumulative:
    """P(X <= x), from a table of the density's integral along the second axis of the spline's frame.

    By Green's theorem, a polygon's mass is that table's integral along its top, less that along its foot.
    """

    def __init__(self, panels: Panels) -> None:
        self.frame, self.boxes = panels.spline.basis.frame, list(panels.area.boxes())
        self.walls = self.frame.lines(panels.area.walls.reshape(-1, 3))
        self.is_product = self.frame.is_upright and not len(self.walls)
        self.edges = edges = panels.edges(_NODES, 1e-8, gauss_gain=1)
        log_density = panels.log_density((gauss(edges[0], _NODES)[0], gauss(edges[1], _NODES)[0]))
        shape = len(edges[0]) - 1, _NODES, len(edges[1]) - 1, _NODES
        values = np.exp(np.minimum(log_density - np.log(self.frame.area), 30)).reshape(shape)
        values *= panels.touched(edges)[:, None, :, None]
        self._ceilings = np.cumsum(values.max(axis=(1, 3)) * np.diff(edges[1]), axis=1)
        """About the most that the table reaches on each panel."""
        powers = np.zeros((_NODES, _NODES))
        for k in range(_NODES):
            powers[: k + 1, k] = Legendre.basis(k, [0, 1]).convert(kind=Polynomial).coef
        legendre = np.einsum(
            "ai,uivj,bj->abuv", to_legendre(_NODES), values, to_legendre(_NODES), optimize=True
        )
        first, second = (np.diff(axis) ** -np.arange(_NODES)[:, None] for axis in edges)
        terms = np.einsum("pa,qb,abuv->pquv", powers, powers, legendre, optimize=True)
        terms *= first[:, None, :, None] * second[None, :, None, :]
        self.table = NdPPoly(terms[::-1, ::-1], edges).antiderivative((0, 1))
        if self.is_product:
            self.table = self.table.antiderivative((1, 0))
        self.total = self._mass(np.full((1, 2), np.inf))[0]

    def __call__(self, points: Array) -> Array:
        missing = np.isnan(points)
        shares = np.clip(self._mass(np.where(missing, 0.0, points)) / self.total, 0, 1)
        return np.where(missing.any(axis=1), np.nan, shares)

    def _mass(self, points: Array) -> Array:
        lead, total = self.frame.lead, np.zeros(len(points))
        for box in self.boxes:
            corner = np.clip(np.clip(points, *box) - self.frame.centre, -1e150, 1e150)
            start = np.broadcast_to(np.clip(box[0] - self.frame.centre, -1e150, 1e150), corner.shape)
            ends = np.column_stack([start[:, lead], corner[:, lead]]) * self.frame.matrix[0, lead]
            ends = np.clip(ends, *self.edges[0][[0, -1]])
            levels = (
                np.column_stack([corner[:, 1 - lead], start[:, 1 - lead]]) * self.frame.matrix[1, 1 - lead]
            )
            total += self._between(ends, levels)
        return total

    def _between(self, ends: Array, levels: Array) -> Array:
        """The mass over u between `ends`, within the walls and two lines on which the other x is constant."""
        if self.is_product:
            corners = self.table((ends[:, :, None], np.clip(levels, *self.edges[1][[0, -1]])[:, None]))
            return np.diff(corners, axis=1)[:, 0] @ [1, -1]
        matrix, lead, walls = self.frame.matrix, self.frame.lead, self.walls[self.walls[:, 1] != 0]
        slopes = np.append([matrix[1, lead] / matrix[0, lead]] * 2, -walls[:, 0] / walls[:, 1])
        heights = np.hstack([levels, np.tile(walls[:, 2] / walls[:, 1], (len(ends), 1))])
        is_top, (i, j) = np.append([True, False], walls[:, 1] > 0), np.nonzero(slopes[:, None] > slopes)
        meetings = (heights[:, j] - heights[:, i]) / (slopes[i] - slopes[j])
        breaks = np.sort(np.clip(np.hstack([ends, meetings]), ends[:, :1], ends[:, 1:]), axis=1)
        row, piece = np.nonzero(np.diff(breaks) > 0)
        spans = np.column_stack([breaks[row, piece], breaks[row, piece + 1]])
        middles = heights[row] + spans.mean(axis=1, keepdims=True) * slopes
        tops, feet = np.where(is_top, middles, np.inf), np.where(is_top, -np.inf, middles)
        upper, lower = (
            self._along(spans, slopes[k], heights[row, k]) for k in (tops.argmin(1), feet.argmax(1))
        )
        return np.bincount(row, (upper - lower) * (tops.min(axis=1) > feet.max(axis=1)), len(ends))

    def _along(self, ends: Array, slopes: Array, heights: Array) -> Array:
        """The table's integral over u between `ends`, along the lines v = heights + slopes u."""
        (first, second), slope, height = self.edges, slopes[:, None], heights[:, None]
        meetings = (second - height) / np.where(slope == 0, 1e-100, slope)
        cuts = np.hstack([np.broadcast_to(first, (len(ends), len(first))), meetings])
        cuts = np.sort(np.clip(cuts, ends[:, :1], ends[:, 1:]), axis=1)
        row, piece = np.nonzero(np.diff(cuts) > 0)
        starts, widths = cuts[row, piece], np.diff(cuts)[row, piece]
        middles = starts + widths / 2
        levels = heights[row] + slopes[row] * middles
        panels = first[1:-1].searchsorted(middles), second[1:-1].searchsorted(levels)
        most = self._ceilings[panels] * widths * (levels > second[0])
        kept = most > 1e-13 * np.bincount(row, most, len(ends))[row]
        row, starts, widths, i, j = (part[kept] for part in (row, starts, widths, *panels))
        nodes, weights = gauss(np.array([0.0, 1.0]), 5)
        u = starts + np.outer(nodes, widths)
        v = np.minimum(heights[row] + slopes[row] * u, second[-1])
        terms = self.table.c[::-1, ::-1].reshape(_NODES, _NODES + 1, -1)
        values = horner(terms, i * (len(second) - 1) + j, u - first[i], v - second[j])
        return np.bincount(row, weights @ values * widths, len(ends))
