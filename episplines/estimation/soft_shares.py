"""Soft quantiles, on a scale where a far miss still pulls.

As a difference of probabilities, the miss of a quantile could never exceed its own tail share, and the fit
would ignore any value that lay beyond its mass.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre, polynomial

from episplines.constraints.kinds import Rank
from episplines.constraints.records import StatisticBound
from episplines.estimation.terms import Curvature, Field, Hessian, Local
from episplines.inputs import Array
from episplines.numerics.matrices import outer


@dataclass(frozen=True, eq=False)
class Quantile:
    """A quantile less its limit, in units of `scale`, on a 1-D Gauss rule with these `panels`."""

    fact: StatisticBound
    rank: Rank
    panels: Array
    scale: float = 1.0

    @property
    def facts(self) -> tuple[StatisticBound]:
        return (self.fact,)

    @property
    def lower(self) -> float:
        return 0.0 if np.isfinite(self.fact.upper) else -np.inf

    @property
    def upper(self) -> float:
        return 0.0 if np.isfinite(self.fact.lower) else np.inf

    def error(self, field: Field) -> float:
        """The quantile's standard error for one observation."""
        return float(np.sqrt(self.rank.p * (1 - self.rank.p)) / self._locate(field)[2])

    def _locate(self, field: Field) -> tuple[Array, Array, Array]:
        """The quantile; each point's share below it, less p, and two derivatives of that; the density."""
        masses = field.mass.reshape(field.total.size, len(self.panels) - 1, -1)
        each, goal = np.arange(len(masses)), self.rank.p * field.total
        upto, series = np.cumsum(masses.sum(axis=2), axis=1), _shares_below(masses.shape[2])
        panel = np.sum(upto[:, :-1] < goal[..., None], axis=1)
        own, half = masses[each, panel], np.diff(self.panels)[panel] / 2
        wanted, terms = goal - upto[each, panel] + own.sum(axis=1), series[:2] @ own.T
        low, high = np.full((2, len(own)), [[-1.0], [1.0]])
        u, powers = np.clip(2 * wanted / own.sum(axis=1) - 1, -1, 1), np.arange(series.shape[1])[:, None]
        for _ in range(60):  # Newton's method, kept in a bracket
            mass, rate = (terms * u**powers).sum(axis=1)
            low, high = np.where(mass < wanted, [u, high], [low, u])
            last, u = u, u + (wanted - mass) / (rate + 1e-300)
            u = np.where((u >= low) & (u <= high), u, (low + high) / 2)
            if np.abs(u - last).max() < 1e-12:
                break
        shares = np.zeros((3, *masses.shape))
        shares[0] = np.arange(masses.shape[1])[:, None] < panel[:, None, None]
        shares[:, each, panel] = (u**powers).T @ series / half[:, None] ** powers[:3, None]
        shares[0] -= self.rank.p
        density = np.maximum((shares[1, each, panel] * own).sum(axis=1), 1e-3 * own.sum(axis=1) / half)
        place, density = np.reshape([self.panels[panel] + half * (1 + u), density], (2, *field.total.shape))
        return place, shares.reshape(3, *field.mass.shape), density

    def at(self, field: Field) -> Local:
        if not np.any((field.total > 0) & (field.total < np.inf)):
            return Local(field.total * np.nan, lambda: (field.x * np.nan, lambda *_: None))
        place, shares, density = self._locate(field)

        def expand() -> tuple[Array, Curvature]:
            moves = field.grid.design.pull(shares[:2] * field.rate) / density[..., None]
            gradient = -moves[0]

            def curvature(multiplier: Array, hessian: Hessian) -> None:
                pull = multiplier[0] / self.scale
                cross = np.array([moves[1] + gradient, moves[1] - gradient, gradient])
                hessian.on_points -= pull * shares[0] * field.bend / density
                hessian.matrix += outer(
                    cross, -pull * np.array([0.5, -0.5, shares[2] @ field.mass / density])
                )

            return gradient / self.scale, curvature

        return Local((place - self.rank.value) / self.scale, expand)

    def units(self, field: Field) -> float:
        return float(-1 / (self.scale * self._locate(field)[2]))


@cache
def _shares_below(count: int) -> Array:
    """Each Gauss node's share below u in [-1, 1], and two derivatives, as (3, powers of u, nodes).

    Within a panel the density is the polynomial through its nodes.
    """
    nodes, weights = legendre.leggauss(count)
    shares = polynomial.polyint(np.linalg.inv(polynomial.polyvander(nodes, count - 1)) / weights, lbnd=-1)
    return np.array([np.pad(polynomial.polyder(shares, k), ((0, k), (0, 0))) for k in range(3)])
