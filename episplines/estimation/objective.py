"""What a fit minimises: minus the log-likelihood for each observation, plus a roughness penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from episplines.estimation.terms import Field
from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, Square, dense, outer
from episplines.splines.grid import Design, Grid
from episplines.splines.links import Link

_Expansion = tuple[Array, Square, Square | None]
"""A gradient, a positive semidefinite Hessian, and a further Hessian of any sign."""


class Part(NamedTuple):
    """A summand at one field."""

    value: Any
    expand: Callable[[], _Expansion]


class Summand(Protocol):
    """One part of an objective."""

    def at(self, field: Field) -> Part: ...


@dataclass(frozen=True)
class LogLikelihood:
    """Under the log link, exact observations enter only through the weighted sum of their basis rows.

    The mass is added `share` times, which makes 1 its best value and the Hessian definite.
    """

    mean_row: Array
    share: float = 1.0

    def at(self, field: Field) -> Part:
        design = field.grid.design

        def expand() -> _Expansion:
            gradient, gram = self.mean_row + self.share * design.pull(field.rate), design.gram(field.bend)
            return gradient, gram, None if self.share == 1 else (self.share - 1) * gram

        return Part(field.x @ self.mean_row + self.share * field.total, expand)

    def in_cvxpy(self, x: Any) -> Any:
        """The same, less the mass, as a CVXPY expression."""
        return self.mean_row @ x


@dataclass(frozen=True)
class IdentityLikelihood:
    """Under the identity link: minus `shares` @ log(density + `floor`) at the points of `design`.

    The floor keeps the objective finite where the facts force the density to zero.
    """

    design: Design
    shares: Array
    floor: Array | float

    def at(self, field: Field) -> Part:
        heights = np.maximum(self.design.apply(field.x), 0) + self.floor
        ratios = self.shares / heights
        return Part(
            -self.shares @ np.log(heights),
            lambda: (-self.design.pull(ratios), self.design.gram(ratios / heights), None),
        )


@dataclass(frozen=True)
class IntervalLikelihood:
    """Minus `shares` @ log(the mass of grid points first[i] to last[i] - 1), on a sorted 1-D grid.

    A truncation window is an interval with a negative share.
    """

    first: Array
    last: Array
    shares: Array

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """The distinct ends, which cut the grid into runs, and each interval's first and last among them."""
        ends, places = np.unique(np.append([self.first, self.last], 0), return_inverse=True)
        first, last = places[:-1].reshape(2, -1)
        return ends, first, last

    def at(self, field: Field) -> Part:
        ends, first, last = self._runs
        bounds, size = np.append(ends, field.mass.shape[-1]), len(ends) + 1
        run = np.repeat(np.arange(len(ends)), np.diff(bounds))
        totals = np.add.reduceat(np.concatenate([field.mass.T, 0 * field.mass.T[:1]]), ends)
        leftward = field.total[..., None] / 2 > (np.cumsum(totals, axis=0)[first] - totals[first]).T

        def sums(columns: Array) -> Array:  # from the nearer end, so that a far tail keeps its digits
            zero = np.zeros_like(columns[:1])
            left = np.concatenate([zero, np.cumsum(columns, axis=0)])
            right = np.concatenate([np.cumsum(columns[::-1], axis=0)[::-1], zero])
            return np.where(leftward, (left[last] - left[first]).T, (right[first] - right[last]).T)

        masses = sums(totals) + 1e-300

        def expand() -> _Expansion:
            design = field.grid.design
            rates = sparse.csr_array((field.rate, np.arange(len(run)), bounds))
            moves = (sums(dense(rates @ design.matrix)) / masses).T
            gains, losses = np.maximum(self.shares, 0), np.minimum(self.shares, 0)
            if not field.link.is_log:
                return (
                    -self.shares @ moves,
                    outer(moves, gains),
                    outer(moves, losses) if losses.any() else None,
                )
            ratios, covering = self.shares / masses, np.zeros(size)
            for side, order in ((leftward, 1), (~leftward, -1)):
                steps = np.bincount(last[side], ratios[side], size) - np.bincount(
                    first[side], ratios[side], size
                )
                covering += np.roll(np.cumsum(steps[::-1])[::-1], -1) if order == 1 else -np.cumsum(steps)
            hidden = design.gram(covering[run] * field.bend)
            return -self.shares @ moves, 0 * hidden, outer(moves, self.shares) - hidden

        return Part(-np.log(masses) @ self.shares, expand)


@dataclass(frozen=True)
class Penalty:
    """|root @ (x - centre)|^2."""

    root: Matrix
    centre: Array

    @cached_property
    def _hessian(self) -> Square:
        return outer(self.root, 2.0)

    def at(self, field: Field) -> Part:
        residuals = self.root @ (field.x - self.centre)
        return Part(residuals @ residuals, lambda: (2 * residuals @ self.root, self._hessian, None))

    def in_cvxpy(self, x: Any) -> Any:
        """The same as a CVXPY expression."""
        import cvxpy as cp

        return cp.sum_squares(self.root @ (x - self.centre))


def divergence_from(heights: Array, grid: Grid, link: Link) -> LogLikelihood | IdentityLikelihood:
    """KL(guide || fit) up to a constant, for a guide with these `heights` on the grid, at any scale."""
    density = heights / (grid.weights @ heights)
    shares = grid.weights * density
    if link.is_log:
        return LogLikelihood(grid.design.pull(shares))
    return IdentityLikelihood(grid.design, shares, 1e-2 * density + 1e-300)
