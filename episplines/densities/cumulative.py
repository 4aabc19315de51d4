"""A density's cumulative mass as piecewise polynomials, precise far into the tail, and its inverse."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import comb

import numpy as np

from episplines.inputs import Array
from episplines.numerics.quadrature import EPS, NODES, TO_CHEBYSHEV, Panels, gauss

_TAIL_NODES, _TAIL_WEIGHTS = gauss(np.append(0, 2.0 ** np.arange(24)), 8)
_TERMS = len(NODES)
_TO_POWERS = np.array(
    [
        [(-1) ** (n + k) * 4**k * comb(n + k, 2 * k) * n / (n + k) if n else k == 0 for k in range(_TERMS)]
        for n in range(_TERMS)
    ]
)
"""Each Chebyshev polynomial on [0, 1], by its powers."""
_AT_NODES = np.vander(NODES[:-1], _TERMS + 1).T


class Cumulative:
    """The share of the mass to the left of x, from densities' `values` at each panel's Chebyshev nodes.

    `values` is (densities, panels, nodes), and each answer has a row for each density. Each polynomial is
    in the fraction t of its panel, which no scale overflows.
    """

    def __init__(self, edges: Array, values: Array) -> None:
        self.edges, self.widths = edges, np.diff(edges)
        scaled = (values * self.widths[:, None]).reshape(-1, _TERMS)
        terms = (_TO_POWERS.T / np.arange(1, _TERMS + 1)[:, None]) @ (TO_CHEBYSHEV.T @ scaled.T)
        masses = np.maximum(terms.sum(axis=0), 0).reshape(len(values), -1)
        after = np.cumsum(masses, axis=1)
        totals = after[:, -1:].copy()
        after /= totals
        self._before, self._after = np.concatenate([0 * totals, after[:, :-1]], axis=1).ravel(), after.ravel()
        self._terms = np.vstack([terms[::-1] / np.repeat(totals, len(self.widths)), self._before])
        self._offsets = np.arange(len(values))[:, None] * len(self.widths)

    def __call__(self, x: Array) -> Array:
        panel = np.searchsorted(self.edges[1:-1], x, "right")
        t = np.clip(x - self.edges[panel], 0, self.widths[panel]) / self.widths[panel]
        panel = panel + self._offsets
        mass = np.clip(self._evaluate(panel, t)[0], self._before.take(panel), self._after.take(panel))
        return np.where(x >= self.edges[-1], 1.0, mass)

    @cached_property
    def _levels(self) -> Array:
        """Each density's share at every node."""
        at_nodes = (self._terms.T @ _AT_NODES).reshape(len(self._offsets), -1)
        return np.maximum.accumulate(np.concatenate([at_nodes, np.ones((len(at_nodes), 1))], axis=1), axis=1)

    def _evaluate(self, panel: Array, t: Array, with_rate: bool = False) -> tuple[Array, Array]:
        mass, rate = self._terms[0].take(panel), np.zeros(len(t) * with_rate)
        for terms in self._terms[1:]:
            if with_rate:
                rate *= t
                rate += mass
            mass *= t
            mass += terms.take(panel)
        return mass, rate

    def inverse(self, shares: Array) -> Array:
        """The least x with each share, for 0 < share < 1: Newton's method, kept in a bracket."""
        shares = np.broadcast_to(shares, (len(self._offsets), shares.shape[-1]))
        slot = np.array([row.searchsorted(q) for row, q in zip(self._levels, shares, strict=True)]) - 1
        start, end = (np.take_along_axis(self._levels, slot + side, 1).ravel() for side in (0, 1))
        place, node = np.divmod(slot, _TERMS - 1)
        panel, low, high, q = (
            (place + self._offsets).ravel(),
            NODES[node.ravel()],
            NODES[node.ravel() + 1],
            shares.ravel(),
        )
        t = low + (high - low) * (q - start) / (end - start)
        found, pending = t.copy(), np.arange(len(q))
        for _ in range(100):
            mass, rate = self._evaluate(panel[pending], t, with_rate=True)
            excess = mass - q[pending]
            low, high = np.where(excess < 0, t, low), np.where(excess < 0, high, t)
            with np.errstate(divide="ignore", invalid="ignore"):
                newton = t - excess / rate
            inside = (newton >= low) & (newton <= high)
            moved = np.where(inside, newton, (low + high) / 2)
            found[pending] = moved
            going = np.abs(moved - t) > np.where(inside, 1e-8, EPS) * moved
            pending, t, low, high = pending[going], moved[going], low[going], high[going]
            if not len(pending):
                break
        found = self.edges[place] + self.widths[place] * found.reshape(place.shape)
        return np.minimum(found, self.edges[place + 1])


def log_tail(logpdf: Callable[[Array], Array], x: Array, centre: float, direction: int) -> Array:
    """The log of the mass beyond each far x, to the right (1) or the left (-1), however tiny it is.

    `logpdf` may give a row for each of several densities. The panels start at the distance over which the
    steepest of them falls by one nat, and double.
    """
    distance, here = np.abs(x - centre), np.atleast_2d(logpdf(x))
    with np.errstate(all="ignore"):
        slopes = (np.atleast_2d(logpdf(x - direction * 1e-6 * distance)) - here) / (1e-6 * distance)
        reach = 1 / np.maximum(np.where(np.isfinite(slopes), slopes, 0).max(axis=0), 1 / distance)
        beyond = logpdf((x[:, None] + direction * reach[:, None] * _TAIL_NODES).ravel())
        falls = beyond.reshape(len(here), len(x), -1) - here[..., None]
        return np.where(np.isfinite(here), here + np.log(np.exp(falls) @ _TAIL_WEIGHTS * reach), -np.inf)


class FastInverse:
    """A quantile function for drawing: cubics on equal cells of probability, exact where they miss."""

    _CELLS = 2048

    def __init__(self, ppf: Callable[[Array], Array], cdf: Callable[[Array], Array]) -> None:
        self._ppf = ppf
        starts, t = np.arange(self._CELLS), np.array([1e-9, 0.3, 0.7, 1 - 1e-9])
        x = ppf((starts + t[:, None]) / self._CELLS)
        self._terms = np.linalg.solve(np.vander(t), x - x[0])
        self._terms[-1] += x[0]
        checks = np.array([[0.13], [0.5], [0.87]])
        misses = cdf(np.polyval(self._terms, checks)) - (starts + checks) / self._CELLS
        self._inexact = np.abs(misses).max(axis=0) > 1e-10
        self._inexact[[0, -1]] = True

    def __call__(self, q: Array) -> Array:
        t = q * self._CELLS
        cell = t.astype(np.intp)
        t -= cell
        x = self._terms[0].take(cell)
        for terms in self._terms[1:]:
            x *= t
            x += terms.take(cell)
        inexact = np.flatnonzero(self._inexact.take(cell))
        x[inexact] = self._ppf(q[inexact])
        return x


class Tabulated(ABC):
    """Whatever has densities on `_panels` gets their cumulative masses, from each end."""

    @property
    @abstractmethod
    def _panels(self) -> Panels: ...

    @cached_property
    def _from_left(self) -> Cumulative:
        return Cumulative(self._panels.edges, self._panels.values)

    @cached_property
    def _from_right(self) -> Cumulative:
        return Cumulative(-self._panels.edges[::-1], self._panels.values[:, ::-1, ::-1])
