"""From log densities on the grid to functions of x, and to a mesh that can represent them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline

from episplines.constraints.facts import Facts
from episplines.estimation.pilot.grid import Grid, breaks_of, graded
from episplines.inputs import Array

TAIL_MASS = 1e-5
MAX_CELLS = 150
CELL_LOSS = 2e-4  # the log-likelihood that one cell of the mesh may lose
SHALLOWEST_TAIL = 1.2  # the least exponent of a power-law tail, which keeps it integrable


def tail_exponents(grid: Grid, log_density: Array, centre: float) -> Array:
    """How many powers of the distance from `centre` the density loses at each end of the grid."""
    outer, inner = [0, -1], [2, -3]
    run = np.log(np.abs((grid.x[outer] - centre) / (grid.x[inner] - centre)))
    return (log_density[..., inner] - log_density[..., outer]) / np.maximum(run, 1e-12)


@dataclass(frozen=True, eq=False)
class Curve:
    """Log densities that interpolate values on the grid, and fall as power laws beyond it."""

    grid: Grid
    facts: Facts
    centre: float
    exponents: Array
    jumps: Array
    pieces: list[CubicSpline]

    @classmethod
    def through(cls, log_density: Array, grid: Grid, facts: Facts, centre: float) -> Curve:
        """Interpolate one log density (bins,), or several (m, bins)."""
        jumps = np.unique([jump.at for jump in facts.jumps if grid.x[1] < jump.at < grid.x[-2]])
        cuts = [0, *np.searchsorted(grid.x, jumps), len(grid.x)]
        pieces = [CubicSpline(grid.x[a:b], log_density[..., a:b], axis=-1) for a, b in pairwise(cuts)]
        exponents = np.maximum(tail_exponents(grid, log_density, centre), SHALLOWEST_TAIL)
        return cls(grid, facts, centre, exponents, jumps, pieces)

    def __call__(self, x: Array) -> Array:
        values = self._one_way(x)
        for symmetry in self.facts.symmetries[:1]:
            values = np.logaddexp(values, self._one_way(2 * symmetry.centre[0] - x)) - np.log(2)
        return values

    def _one_way(self, x: Array) -> Array:
        inside = np.clip(x, self.grid.knots[0], self.grid.knots[-1])
        values = self.pieces[0](inside)
        for jump, piece in zip(self.jumps, self.pieces[1:], strict=True):
            values = np.where(inside > jump, piece(inside), values)
        beyond = x != inside
        if beyond.any():
            stretch = np.log1p(np.abs((x - inside)[beyond] / (inside[beyond] - self.centre)))
            values[..., beyond] -= self.exponents[..., (x > inside)[beyond].astype(int)] * stretch
        return values

    def mesh(self, size: float, first: float, last: float, width: float) -> Array:
        """Breakpoints on which a cubic spline loses next to nothing of a sample of `size` in [first, last].

        A cubic's error on a cell h wide is about h^4 / 1100 times the fourth derivative.
        """
        x, widths = self.grid.x, self.grid.widths
        masses = np.exp(self(x)) * self.grid.open_widths
        lower, upper = self._reach(masses, first, last)
        third = np.concatenate([np.pad(np.diff(6 * piece.c[0]), 1) for piece in self.pieces])
        loss = size * masses * (third * widths**3 / 1100) ** 2
        spacing = widths * (CELL_LOSS / (loss + 1e-100)) ** (1 / 9)
        spacing = np.clip(spacing, widths, np.maximum(0.5 * (width + np.abs(x - self.centre)), widths))
        within = (x > lower) & (x < upper)
        anchors = np.concatenate([[lower], x[within], [upper]])
        spacing = np.concatenate([[upper - lower], spacing[within], [upper - lower]])
        knots = graded(anchors, np.minimum(spacing, (upper - lower) / 12), 0.8, MAX_CELLS)
        breaks = breaks_of(self.facts)
        breaks = breaks[(breaks > lower) & (breaks < upper)]
        # A break takes the place of the knot nearest to it, so that it leaves no sliver of a cell.
        nearest = np.rint(np.interp(breaks, knots, np.arange(len(knots)))).astype(int)
        return np.union1d(np.delete(knots, nearest[(nearest > 0) & (nearest < len(knots) - 1)]), breaks)

    def _reach(self, masses: Array, first: float, last: float) -> tuple[float, float]:
        """The ends of the mesh: the bounds, or else where the data and nearly all the mass lie within."""
        knots = self.grid.knots
        lower = knots[max(np.searchsorted(np.cumsum(masses), TAIL_MASS) - 1, 0)]
        upper = knots[::-1][max(np.searchsorted(np.cumsum(masses[::-1]), TAIL_MASS) - 1, 0)]
        lower, upper = min(lower, first), max(upper, last)
        bounds = self.facts.lower[0], self.facts.upper[0]
        return (
            bounds[0] if np.isfinite(bounds[0]) else lower,
            bounds[1] if np.isfinite(bounds[1]) else upper,
        )
