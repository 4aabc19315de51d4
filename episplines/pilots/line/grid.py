"""The graded grid on which every candidate density is compared with the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from episplines.numerics.vectors import distinct, gaps_of
from episplines.pilots.line.outline import Outline

GROWTH = 0.4  # how fast the spacing may grow with distance from the data, on the coarsest grid
MIN_BINS, MAX_BINS = 32, 900
REACH, FURTHEST_REACH = 8, 1e8  # how far the grid goes beyond the sample, in ranges of the sample
_OUTSIDE = (2.0 ** np.arange(1, 25) - 1) / 8


@dataclass(frozen=True, eq=False)
class Grid:
    """Soft bins: each knot carries a hat function, whose area is `widths` and whose centroid is `x`.

    A bin's probability is its width times the density at its centroid. `open_widths` leave out what
    is excluded. A knot is doubled at a jump, so that no bin straddles it, and `steps` has a row
    for each permitted jump: -1 below it and 1 above.
    """

    knots: Array
    x: Array
    widths: Array
    open_widths: Array
    steps: Array

    @classmethod
    def around(cls, outline: Outline, facts: Facts, refinement: float) -> Grid:
        """A grid that is fine where the sample is dense, and reaches far beyond it."""
        knots = _graded_knots(outline, facts.lower[0], facts.upper[0], refinement)
        if len(breaks := breaks_of(facts, knots[0], knots[-1])):
            knots = np.sort(np.append(distinct(knots, breaks), breaks))
        gaps = _gaps_beside(knots)
        x, widths = knots + gaps_of(gaps) / 3, (gaps[:-1] + gaps[1:]) / 2
        open_widths = widths.copy()
        for hole in facts.exclusions:
            inside = hole.surrounds(x[:, None])
            open_widths[inside] = 1e-60 * widths[inside]
        steps = np.sign(x - np.array([jump.at for jump in facts.jumps])[:, None])
        return cls(knots, x, widths, open_widths, steps)

    def quadrature(self, bounds: Array) -> tuple[Array, Array]:
        """Nodes and weights for integrals between `bounds`, less the holes: two Gauss points a gap."""
        outside = (self.knots[-1] - self.knots[0]) * _OUTSIDE
        knots = np.concatenate([self.knots[0] - outside[::-1], self.knots, self.knots[-1] + outside])
        nodes, weights = gauss(knots.clip(*bounds), 2)
        weights.reshape(-1, 2)[len(outside) - 1 : -len(outside)][self.open_widths != self.widths] = 0
        return nodes, weights

    @property
    def edges(self) -> Array:
        """The ends of the cells that have the bins' widths."""
        return np.concatenate([self.knots[:1], (self.knots[1:] + self.knots[:-1]) / 2, self.knots[-1:]])

    def position(self, x: Array) -> Array:
        """The fractional index of `x` among the knots."""
        return np.interp(x, self.knots, np.arange(len(self.knots)))

    def tally(self, points: Array, counts: Array) -> Array:
        """Share each count between the two knots beside its point."""
        return split_counts(self.position(points), counts, len(self.knots))

    def blur(self, masses: Array, clarity: Array) -> float:
        """The mean squared relative change that binning makes to a density, where it can be seen."""
        density = masses / self.open_widths
        slopes, gaps = gaps_of(np.log(density)) / gaps_of(self.x), gaps_of(self.knots)
        changes = np.minimum(np.abs(gaps_of(slopes)) * self.widths[1:-1] / 12, 1)
        changes *= (gaps[1:] > 0) & (gaps[:-1] > 0)  # a jump is not blurred
        return float((masses * clarity)[1:-1] @ changes**2)

    def shares_below(self, position: Array) -> Array:
        """For each fractional index, the share of every bin that lies below it."""
        offset = np.clip(position[:, None] - np.arange(len(self.knots)), -1, 1)
        gaps = _gaps_beside(self.knots)
        rising, falling = 1 + np.minimum(offset, 0), 1 - np.maximum(offset, 0)
        return (gaps[:-1] * rising**2 + gaps[1:] * (1 - falling**2)) / (2 * self.widths)


def split_counts(position: Array, counts: Array, size: int) -> Array:
    """Share each count between the two whole numbers beside its position, from 0 to size - 1."""
    left = np.minimum(position.astype(int), size - 2)
    passed_on = counts * (position - left)
    return np.bincount(left, counts - passed_on, size) + np.bincount(left + 1, passed_on, size)


def breaks_of(facts: Facts, lower: float, upper: float) -> Array:
    """Where in a range the density may be discontinuous: at permitted jumps, and at the edges of holes."""
    edges = [end[0] for hole in facts.exclusions for end in (hole.lower, hole.upper)]
    return np.array(sorted(at for at in {*edges, *(jump.at for jump in facts.jumps)} if lower < at < upper))


def _gaps_beside(knots: Array) -> Array:
    return gaps_of(np.concatenate([knots[:1], knots, knots[-1:]]))


def _graded_knots(outline: Outline, lower: float, upper: float, refinement: float) -> Array:
    points, size = outline.points, outline.size
    fineness = refinement * min(max((size / 100) ** 0.2, 1), 6)
    blocks = int(min(max(min(size, 4 * len(points)) ** 0.5, 2), 16 * fineness))
    anchors = outline.quantiles((1 - np.cos(np.arange(2 * blocks + 1) * (np.pi / 2 / blocks))) / 2)
    gaps = gaps_of(anchors)
    before, after = np.concatenate([gaps[:1], gaps]), np.concatenate([gaps, gaps[-1:]])
    # One wide gap, as to an outlier, must not coarsen the values beside it.
    spacing = np.minimum((before + after) / 2, 2 * np.minimum(before, after)) * blocks / (20 * fineness)
    span = points[-1] - points[0]
    # Where the hazard falls as 1 / root x, the bulk lies 1 / share^2 times as far out as the share seen.
    reaches = np.minimum(REACH * (1 + 100 * outline.hidden) / (1 - outline.hidden) ** 2, FURTHEST_REACH)
    ends, end_spacing = [], []
    for side, (bound, edge, outward) in enumerate(((lower, points[:2], -1), (upper, points[:-3:-1], 1))):
        reach = edge[0] + outward * reaches[side] * span
        clearance = abs(bound - edge[0]) or abs(bound - edge[1])
        is_near = outward * (bound - reach) <= 0
        ends.append(bound if is_near else reach)
        end_spacing.append(min(clearance, span / size) / 10 if is_near else FURTHEST_REACH * span)
    anchors = np.concatenate([ends[:1], anchors, ends[1:]])
    spacing = np.concatenate([end_spacing[:1], spacing, end_spacing[1:]])
    spacing = np.maximum(spacing, np.maximum(256 * np.spacing(np.abs(anchors)), 1e-100 * span))
    return graded(anchors, spacing, GROWTH / fineness**0.6, MIN_BINS, MAX_BINS)


def graded(anchors: Array, spacing: Array, growth: float, fewest: int, most: int) -> Array:
    """Knots whose spacing is about the least of spacing + growth * distance, over the anchors."""
    spacing = (spacing + growth * np.abs(anchors - anchors[:, None])).min(axis=1)
    # Between two anchors the spacing rises to a peak and falls again, each way as a geometric series.
    peak = (spacing[:-1] + spacing[1:] + growth * gaps_of(anchors)) / 2
    rise, fall = np.log(peak / spacing[:-1]) / growth, np.log(peak / spacing[1:]) / growth
    steps = np.concatenate([[0], np.maximum(rise + fall, 0).cumsum()])
    cells = min(max(int(steps[-1]) + 1, fewest), most)
    wanted = np.arange(1, cells) * (steps[-1] / cells)
    after = steps.searchsorted(wanted)
    gap = after - 1
    ahead, behind = wanted - steps[gap], steps[after] - wanted
    from_left = anchors[gap] + spacing[gap] * np.expm1(growth * ahead) / growth
    from_right = anchors[after] - spacing[after] * np.expm1(growth * behind) / growth
    inner = np.where(ahead < rise[gap], from_left, from_right)
    return distinct(anchors[:1], inner, anchors[-1:])
