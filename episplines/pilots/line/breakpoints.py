"""A mesh on which a cubic spline in x loses next to nothing of the pilot."""

from __future__ import annotations

import numpy as np

from episplines.inputs import Array
from episplines.pilots.line.curves import Curve
from episplines.pilots.line.grid import Grid, breaks_of, graded

TAIL_MASS = 1e-5
MIN_CELLS, MAX_CELLS = 14, 150
CELL_LOSS = 2e-4  # the log-likelihood of the whole sample that one cell may lose
GROWTH = 0.8


def breakpoints_for(curve: Curve, grid: Grid, size: float, points: Array, width: float) -> Array:
    """Breakpoints for a sample of `size` at the sorted `points`, whose bulk is about `width` wide."""
    x, widths = grid.x, grid.widths
    masses = np.exp(curve(x)) * grid.open_widths
    lower, upper = _extent(masses, grid.knots, curve, points)
    # A cubic's error on a cell h wide is about h^4 / 1100 times the fourth derivative.
    loss = size * masses * (curve.kinks * (widths / curve.unit) ** 3 / 1100) ** 2
    spacing = widths * (CELL_LOSS / (loss + 1e-100)) ** (1 / 9)
    spacing = np.maximum(np.minimum(spacing, (width + np.abs(x - curve.centre)) / 2), widths / 2)
    within = (x > lower) & (x < upper)
    anchors = np.concatenate([[lower], x[within], [upper]])
    spacing = np.concatenate([[upper - lower], spacing[within], [upper - lower]])
    knots = graded(anchors, spacing, GROWTH, MIN_CELLS, MAX_CELLS)
    if not len(breaks := breaks_of(curve.facts, lower, upper)):
        return knots
    # A break takes the place of the knot nearest to it, so that it leaves no sliver of a cell.
    nearest = np.rint(np.interp(breaks, knots, np.arange(len(knots)))).astype(int)
    return np.union1d(np.delete(knots, nearest[(nearest > 0) & (nearest < len(knots) - 1)]), breaks)


def _extent(masses: Array, knots: Array, curve: Curve, points: Array) -> tuple[float, float]:
    """The bounds, or else the range that holds the data and nearly all the mass."""
    lower, upper = curve.facts.lower[0], curve.facts.upper[0]
    if lower == -np.inf:
        lower = min(knots[masses.cumsum()[1:].searchsorted(TAIL_MASS)], points[0])
    if upper == np.inf:
        upper = max(knots[::-1][masses[::-1].cumsum()[1:].searchsorted(TAIL_MASS)], points[-1])
    return lower, upper
