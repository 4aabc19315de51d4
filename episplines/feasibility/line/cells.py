"""The line cut into cells, on which every density leaves a few masses.

They are its integrals against each cell's Bernstein polynomials, so the expectation of a piecewise
polynomial is exactly linear in them. Divided by its polynomial's area, a mass is a height, and the sequence
of heights is monotone, convex or unimodal whenever the density is (the kernels are totally positive). So
coarse cells can make a bound loose or miss a conflict, but never the reverse.
"""

from functools import cache, cached_property

import numpy as np
from scipy.special import comb, hyp1f1

from episplines.constraints.facts import Facts
from episplines.feasibility.enclosure import Sampling
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss

SAMPLES, CLOSE_SAMPLES = 4, 20
"""For each degree of a cell's polynomials."""


def bernstein(degree: int, t: Array) -> Array:
    """(len(t), degree + 1): the Bernstein polynomials on [0, 1]."""
    k = np.arange(degree + 1)
    return comb(degree, k) * t[:, None] ** k * (1 - t[:, None]) ** (degree - k)


@cache
def _tables(degree: int, samples: int) -> tuple[Array, Sampling, Array]:
    """Where a cell is sampled, how polynomials are fitted there, and the Gram matrix."""
    fractions = (1 - np.cos(np.linspace(0, np.pi, samples * degree + 1))) / 2
    at_samples = bernstein(degree, fractions)
    nodes, weights = gauss(np.array([0.0, 1.0]), degree + 1)
    gram = bernstein(degree, nodes).T * weights @ bernstein(degree, nodes)
    nodes = np.arange(0, len(fractions), samples)
    return fractions, Sampling(at_samples.T, nodes, nodes[[0, -1]]), gram


class Cells:
    """The cells between `edges` that are `kept`, each with `degree` + 1 masses."""

    is_inner = False
    """Whether the masses stand for particular densities, rather than for all."""

    def __init__(self, edges: Array, kept: Array, degree: int, samples: int = SAMPLES) -> None:
        self.edges, self.kept, self.degree = edges, kept, degree
        self._fractions, self._sampling, self._gram = _tables(degree, samples)
        self.starts, self.ends = edges[:-1][kept], edges[1:][kept]
        self.widths = self.ends - self.starts
        self.size = (degree + 1) * len(self.starts)
        self.cell_of = np.repeat(np.arange(len(self.starts)), degree + 1)
        self.areas = self.widths[self.cell_of] / (degree + 1)

    @staticmethod
    def allowed(edges: Array, facts: Facts) -> Array:
        """Which cells between `edges` lie in the support."""
        return facts.allows((edges[:-1, None] + edges[1:, None]) / 2)

    def at(self, fractions: Array) -> Array:
        """(cells, len(fractions)) points, at these shares of each cell's width."""
        return self.starts[:, None] + self.widths[:, None] * fractions

    @cached_property
    def places(self) -> Array:
        """Where each height is taken: the mean of its polynomial."""
        return self.at(np.arange(1, self.degree + 2) / (self.degree + 2)).ravel()

    @cached_property
    def controls(self) -> Array:
        """Where each mass acts on a straight line."""
        return self.at(np.linspace(0, 1, self.degree + 1)).ravel()

    @cached_property
    def samples(self) -> Array:
        """Points in each cell; the outer ones just inside, so that a jump at an edge shows each side."""
        x = self.at(self._fractions)
        inset = np.maximum(1e-13 * self.widths, 32 * np.spacing(np.abs(x).max(axis=1)))
        inset = np.minimum(inset, self.widths / 2)[:, None]
        return np.clip(x, self.starts[:, None] + inset, self.ends[:, None] - inset)

    def means(self, values: Array) -> tuple[Array, Array]:
        """For functions' `values` (k, *samples.shape), rows that bound their expectations on each side."""
        return self.enclosure(values)

    def enclosure(self, values: Array) -> tuple[Array, Array]:
        """The coefficients (k, size) of polynomials that stay below and above sampled functions."""
        return self._sampling.enclosure(values)

    def masses_beyond(self, heights: Array, is_floor: bool) -> Array:
        """The least masses of a density above sampled `heights`, or the greatest of one below them."""
        coefficients = self.enclosure(heights[None])[not is_floor].reshape(-1, self.degree + 1)
        return (coefficients @ self._gram * self.widths[:, None]).ravel()

    def within(self, lower: float, upper: float) -> Array:
        """Which cells lie inside [lower, upper]."""
        return (self.starts + self.widths * 1e-6 >= lower) & (self.ends - self.widths * 1e-6 <= upper)

    def links(self, lower: float, upper: float, breaks: Array | None = None) -> Array:
        """Which masses, but the last, lie in [lower, upper] with the next, and no break between them."""
        inside = self.within(lower, upper)
        joined = inside[:-1] & inside[1:] & (self.ends[:-1] == self.starts[1:])
        if breaks is not None and len(breaks):
            joined &= np.diff(np.searchsorted(np.sort(breaks), self.starts + self.widths / 2)) == 0
        linked = inside[self.cell_of][:-1]
        linked[self.degree :: self.degree + 1] = joined
        return linked

    def steps(self, rate: float) -> Array:
        """The log ratio of each mass to the one before, for the density exp(-rate x)."""
        if not rate:
            return np.diff(np.log(self.areas))
        decay, k = np.abs(rate) * self.widths[:, None], np.arange(self.degree + 1)
        logs = np.log(hyp1f1(k + 1, self.degree + 2, -decay))[:, :: 1 if rate > 0 else -1]
        steps = np.diff(logs.ravel() + np.log(self.areas))
        steps[self.degree :: self.degree + 1] -= rate * (self.widths[:-1] if rate > 0 else self.widths[1:])
        return steps

    def bends(self, links: Array) -> tuple[Array, Array, Array]:
        """The values and columns of rows that are positive for a convex density, and which must be zero."""
        columns = np.flatnonzero(links[:-1] & links[1:])[:, None] + np.arange(3)
        before, after = np.diff(self.places[columns]).T
        values = np.column_stack([after, -before - after, before]) / self.areas[columns]
        return values, columns, np.zeros(len(values), bool)

    def feet(self, links: Array) -> tuple[Array, Array]:
        """Rows that extend the heights in a straight line to both ends of each run of links.

        A concave density lies below that line, so they are not negative.
        """
        turns = np.diff(links.astype(int), prepend=0, append=0)
        columns = np.vstack(
            [np.argwhere(turns > 0) + np.array([0, 1]), np.argwhere(turns < 0) - np.array([0, 1])]
        )
        return np.tile([2.0, -1.0], (len(columns), 1)), columns
