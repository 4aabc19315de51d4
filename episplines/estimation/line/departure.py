"""The prior on a fit's departure from its guide, which decides how a fact bends the density."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from episplines.estimation.objective import Part, Penalty
from episplines.estimation.terms import Field
from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, Square, diagonal, outer, scaled
from episplines.numerics.vectors import gaps_of
from episplines.pilots.line.guide import Guide
from episplines.splines.grid import Grid
from episplines.splines.line import LineBasis
from episplines.splines.links import Link
from episplines.splines.space import difference_root

_SLIGHT, _FLATTENING = 0.01, 3e-3
_FREE_SHARE = 0.97
"""How much of a shift or a stretch escapes the penalty; the rest keeps the Hessian definite."""
_FLAT = 0.05
"""The share of its slope below which a tail counts as flat. From there the barrier rises only linearly."""

# examples/benchmarks/tune_departure.py finds the error flat around these. Laxer tails let a sweep jump.
BODY, TAILS, BARRIER = 0.05, 0.2, 0.3
REACH, POWER = 0.006, 1.5
LASTING = 0.02
"""The prior counts as one observation, and as this share of those that could be seen at that place."""


@dataclass(frozen=True, eq=False)
class Stiffness:
    """|(I - moves moves') bends d|^2 + barriers @ h(1 + falls d), for the departure d from `centre`.

    Each row of `falls` gives the relative change in a slope of the log density. h(r) is r - 1 - log r, made
    finite at zero: h'' = 1 / (r^2 + flat^2). It keeps a tail from flattening to carry a far speck of mass.
    """

    centre: Array
    bends: Matrix
    moves: Array
    falls: Matrix
    barriers: Array

    @cached_property
    def _hessian(self) -> Square:
        return outer(self.bends, 2.0) + outer(self.moves.T @ self.bends, 2 * (1 - _FREE_SHARE) ** 2 - 2)

    def _unfree(self, bent: Any) -> Any:
        return bent - _FREE_SHARE * self.moves @ (self.moves.T @ bent)

    def at(self, field: Field) -> Part:
        departure = field.x - self.centre
        residuals, ratios = self._unfree(self.bends @ departure), 1 + self.falls @ departure
        rates, squares = (np.arctan(ratios / _FLAT) - np.arctan(1 / _FLAT)) / _FLAT, ratios**2 + _FLAT**2
        heights = ratios * rates - np.log(squares / (1 + _FLAT**2)) / 2

        def expand() -> tuple[Array, Any, None]:
            gradient = 2 * self._unfree(residuals) @ self.bends + self.barriers * rates @ self.falls
            return gradient, self._hessian + outer(self.falls, self.barriers / squares), None

        return Part(residuals @ residuals + self.barriers @ heights, expand)

    def in_cvxpy(self, x: Any) -> Any:
        """The same as a CVXPY expression, under the identity link, which has no barrier."""
        import cvxpy as cp

        return cp.sum_squares(self._unfree(self.bends @ (x - self.centre)))


@dataclass(frozen=True, eq=False)
class Reach:
    """KL(fit || centre) under the log link, with a price at each point, which rises in the tails.

    The likelihood barely notices a far speck of mass, which can meet any moment. This charges for it, and is
    convex in the density, so that the fit cannot jump between a shift of its body and a speck.
    """

    centre: Array
    prices: Array

    @classmethod
    def around(cls, grid: Grid, coefficients: Array, clarity: Array) -> Reach:
        """The price rises with the depth in the tails: minus the log of the probability beyond."""
        s = grid.design.apply(coefficients)
        masses = grid.weights * np.exp(-s)
        outer = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
        beyond = np.sqrt(outer) * np.sqrt(
            np.maximum(outer - masses, outer / 100)
        )  # midway, in a steep tail too
        return cls(s, clarity * REACH * np.hypot(1, np.log(2 * beyond + 1e-300)) ** POWER)

    def at(self, field: Field) -> Part:
        lifts, costs = self.centre - field.s, self.prices * field.mass
        design = field.grid.design

        def expand() -> tuple[Array, Any, Any]:
            bends = costs * (1 + lifts)
            rest = design.gram(np.minimum(bends, 0)) if bends.min() < 0 else None
            return -design.pull(costs * lifts), design.gram(np.maximum(bends, 0)), rest

        return Part(costs @ (lifts - 1) + self.prices @ (field.grid.weights * np.exp(-self.centre)), expand)


class Departure:
    """Roughness measured along the guide's `position`, for coefficients whose notable change is `scale`."""

    def __init__(self, basis: LineBasis, guide: Guide, link: Link, scale: Array, size: float) -> None:
        self.basis, self.guide, self.link, self.scale, self.size = basis, guide, link, scale, size
        self.x = basis.space.greville
        self.position = guide.position(self.x)
        # Toward a bound the position stands still, yet there a few of many observations can show any detail.
        below = guide.cdf(self.x)
        odds = np.log([below + 1 / size, 1 - below + 1 / size]) * [[not tail] for tail in basis.tails]
        steps = np.maximum(gaps_of(self.position), gaps_of(odds[0] - odds[1]) / 4)
        self.at = np.concatenate([[0], np.maximum(steps, 1 / basis.size).cumsum()])
        self.stretch = basis.space.jumps.searchsorted(basis.space.knots[: basis.size], "right")
        self.relative = diagonal(1 / scale)[: basis.size]

    def for_shapes(self, centre: Array) -> Penalty:
        """A shape should change the guide only where it is wrong: slight, and fading with the probability."""
        x, at = self.x, self.at
        shares = np.exp(self.guide.tempered(x[1:-1])) * (x[2:] - x[:-2]) / (at[2:] - at[:-2])
        weights = np.sqrt(_SLIGHT / self.size * shares + 1e-10)
        root = scaled(difference_root(self.relative, at, 2, self.stretch), weights[:, None])
        # However sharp a feature of the guide is, a shape that rules it out must be free to flatten it.
        return Penalty(scaled(root, 1 / np.hypot(1, root @ centre / _FLATTENING)[:, None]), centre)

    def for_statistics(self, centre: Array, support: tuple[float, float], clarity: Array) -> Stiffness:
        """A statistic should shift, stretch or tilt the whole density, or change a tail as a whole.

        So what is kept smooth is the change in the log density's slope, relative to that slope.
        `clarity` is the share of the observations that could be seen at each coefficient.
        """
        count, worth = self.basis.size, 1 / self.size + clarity * LASTING
        drops, steps = (
            np.diff(centre[:count] if self.link.is_log else np.log(self.scale[:count])),
            np.diff(self.at),
        )
        joined = self.stretch[1:] == self.stretch[:-1]
        lengths = np.hypot(drops, steps)
        slopes = scaled(self.relative[1:] - self.relative[:-1], (joined / lengths)[:, None])
        outwardness = np.minimum((self.position / 1.2) ** 4, 10)
        weights = worth[1:-1] * (BODY + TAILS * outwardness[1:-1]) * joined[1:] * joined[:-1]
        bends = scaled(slopes[1:] - slopes[:-1], np.sqrt(2 * weights / (steps[1:] + steps[:-1]))[:, None])
        moves = np.linalg.qr(bends[:, :count] @ self._moves(centre[:count], support))[0]
        spans = steps + np.bincount([0, count - 2], list(map(bool, self.basis.tails)), count - 1)
        firmness = worth * outwardness
        barriers = BARRIER * spans * (firmness[1:] + firmness[:-1]) / 2 * self.link.is_log
        return Stiffness(centre, bends, moves, scaled(slopes, (drops / lengths)[:, None]), barriers)

    def _moves(self, centre: Array, support: tuple[float, float]) -> Array:
        """To first order, the changes in the coefficients that slide the density within its support."""
        middle, spread = self.guide.frame
        z = (self.x - middle) / spread
        ends = [(end - middle) / spread for end in support if np.isfinite(end)]
        velocities = [np.poly(ends)] if ends else [np.array([0.0, 1.0]), np.array([1.0, 0.0])]
        slope = self.basis.matrix(self.x, 1) @ centre * spread
        level = -1 if self.link.is_log else centre
        return np.column_stack(
            [np.polyval(v, z) * slope + np.polyval(np.polyder(v), z) * level for v in velocities]
        )
