"""From log densities on the grid to functions of x, with tails."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import gaps_of
from episplines.pilots.line.grid import Grid

OUTWARD = np.array([-1.0, 1.0])
SHALLOWEST_POWER = 1.2  # the least exponent of a power-law tail, which keeps it integrable
STEEPEST_RISE = 2.0  # the most that the log density may gain on the last stretch to a bound


@dataclass(frozen=True, eq=False)
class Curve:
    """One log density or several: a cubic on each cell between the `borders`, and a tail beyond each end.

    `terms` is (4, ..., cells), from the highest power of (x - the cell's origin) / `unit`, which no scale
    overflows. The first and last cells are the tails. They are straight, or where `heavy` a power of the
    distance from `centre`. `kinks` are the changes in the third derivative at the grid's points.
    """

    facts: Facts
    borders: Array
    origins: Array
    terms: Array
    kinks: Array
    unit: float
    heavy: Array
    centre: float

    @classmethod
    def through(
        cls, log_density: Array, grid: Grid, facts: Facts, ends: Array, heavy: Array, centre: float
    ) -> Curve:
        """Interpolate values (bins,) or (m, bins) as far as `ends`, and normalise."""
        # Log densities far below anything that the data could show only make the cubics ring.
        x, log_density = grid.x, np.maximum(log_density, np.log(1e-30 / grid.widths))
        unit = 2.0 ** round(np.log2(x[-1] - x[0]))
        jumps = {0: -np.inf}  # by the first point of the piece that each starts
        for at in sorted(jump.at for jump in facts.jumps):
            if max(jumps) + 1 < (cut := int(x.searchsorted(at))) < len(x) - 1:
                jumps[cut] = at
        # A piece's last cubic goes on to the jump, and the next piece's first begins there.
        sections = [slice(*pair) for pair in pairwise([*jumps, len(x)])]
        pieces = [_cubics(x[section] / unit, log_density[..., section]) for section in sections]
        kinks = np.zeros(log_density.shape)
        for section, piece in zip(sections, pieces, strict=True):
            kinks[..., section][..., 1:-1] = 6 * gaps_of(piece[0])
        origins = np.concatenate([x[section][:-1] for section in sections])
        starts = origins.copy()
        starts[[cut - piece for piece, cut in enumerate(jumps)]] = list(jumps.values())
        first, last = cells = starts.searchsorted(ends) - 1
        terms = np.concatenate(pieces, axis=-1)
        (a, b, c, d), t = terms[..., cells], (ends - origins[cells]) / unit
        bounds = np.array([facts.lower[0], facts.upper[0]])
        room, arm = np.abs(bounds - ends) / unit, np.abs(ends - centre) / unit
        steepest = np.where(room > arm, -SHALLOWEST_POWER, STEEPEST_RISE) / np.minimum(room, arm).clip(1e-40)
        tails = np.zeros((4, *d.shape))
        tails[2] = OUTWARD * np.minimum(OUTWARD * ((3 * a * t + 2 * b) * t + c), steepest)
        tails[3] = ((a * t + b) * t + c) * t + d
        kept = slice(first, last + 1)
        curve = cls(
            facts,
            np.concatenate([ends[:1], starts[kept][1:], ends[1:]]),
            np.concatenate([ends[:1], origins[kept], ends[1:]]),
            np.concatenate([tails[..., :1], terms[..., kept], tails[..., 1:]], axis=-1),
            kinks * ((x > ends[0]) & (x < ends[1])),
            unit,
            heavy,
            centre,
        )
        nodes, weights = grid.quadrature(bounds)
        logs = curve(nodes)
        top = logs.max(axis=-1, keepdims=True)
        curve.terms[3] -= top + np.log(np.exp(logs - top) @ weights)[..., None]
        return curve

    def __call__(self, x: Array) -> Array:
        values = self._one_way(x)
        for symmetry in self.facts.symmetries[:1]:
            values = np.logaddexp(values, self._one_way(2 * symmetry.centre[0] - x))
        return values

    def _one_way(self, x: Array) -> Array:
        cells = self.borders.searchsorted(x)
        t = x - self.origins.take(cells)
        for side in self.heavy.nonzero()[0]:
            arm, beyond = self.borders[-side] - self.centre, cells == side * len(self.borders)
            t[beyond] = arm * np.log1p(t[beyond] / arm)
        t /= self.unit
        a, b, c, d = self.terms.take(cells, axis=-1)
        return ((a * t + b) * t + c) * t + d


def _cubics(x: Array, y: Array) -> Array:
    """The terms of the spline through rows of y whose end cells are parabolas; through two points, a line.

    SciPy's CubicSpline takes ten times as long, which is 2% of a small fit.
    """
    widths, free = gaps_of(x), 1.0 + (len(x) == 2)
    chords = gaps_of(y) / widths
    before, after = widths[:-1], widths[1:]
    inner = 3 * (after * chords[..., :-1] + before * chords[..., 1:])
    sides = np.concatenate([(1 + free) * chords[..., :1], inner, (1 + free) * chords[..., -1:]], axis=-1)
    below, above = np.concatenate([after, [1]]), np.concatenate([[1], before])
    slopes = lapack.dgtsv(below, np.concatenate([[free], 2 * (before + after), [free]]), above, sides.T)[3].T
    starts = slopes[..., :-1]
    bends = (starts + slopes[..., 1:] - 2 * chords) / widths
    return np.array([bends / widths, (chords - starts) / widths - bends, starts, y[..., :-1]])
