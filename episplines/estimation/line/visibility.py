"""The log-likelihood that a guide expects, of observations that are made as the sample's were.

Where censoring, truncation or noise hid the values, the guide is guesswork, and must not count as data.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from episplines.estimation.objective import IdentityLikelihood, LogLikelihood, Part, Summand, divergence_from
from episplines.estimation.terms import Field
from episplines.inputs import Array
from episplines.numerics.matrices import outer
from episplines.observations.sample import Sample, Spans
from episplines.splines.grid import Grid
from episplines.splines.links import Link

_ROUNDS = 30
_FLOOR = 1e-2
_SPILL = 0.05


@dataclass(frozen=True, eq=False)
class MassLikelihood:
    """Minus `shares` @ log(`matrix` @ the grid's masses). A truncation window has a negative share."""

    matrix: Array
    shares: Array

    def at(self, field: Field) -> Part:
        chances, design = field.mass @ self.matrix.T + 1e-300, field.grid.design

        def expand() -> tuple[Array, Any, Any]:
            moves = design.pull(self.matrix * field.rate) / chances[:, None]
            if not field.link.is_log:
                gains, losses = np.maximum(self.shares, 0), np.minimum(self.shares, 0)
                return -self.shares @ moves, outer(moves, gains), outer(moves, losses)
            hidden = design.gram(self.shares / chances @ self.matrix * field.bend)
            return -self.shares @ moves, 0 * hidden, outer(moves, self.shares) - hidden

        return Part(-np.log(chances) @ self.shares, expand)


class Expected(NamedTuple):
    """The summands; and for each node, the chance that a value there is recorded, and told from another."""

    summands: list[Summand]
    clarity: Array


def expected_likelihood(
    heights: Array, grid: Grid, link: Link, sample: Sample | None, cuts: Array, atoms: Array
) -> Expected:
    """Minus that log-likelihood for each observation, for a guide with these `heights` on the grid.

    The guide is its minimum. For exact values it is KL(guide || fit), which always keeps the weight of one
    observation. What was hidden is resolved only to the cells between `cuts`. `atoms` index the nodes.
    """
    if sample is None or sample.is_exact:
        return Expected([divergence_from(heights, grid, link)], np.ones(len(heights)))
    x, size, cuts = grid.points[:, 0], sample.size + 1, _with_limits(cuts, sample)
    cells = np.searchsorted(cuts[1:-1], x)
    cells[atoms] = len(cuts) - 1 + np.arange(len(atoms))
    masses = grid.weights * heights
    guessed = np.bincount(cells, masses, len(cuts) - 1 + len(atoms)) + 1e-300
    matrix, counts, exact = _on_cells(sample, cuts)
    hiding, windows = matrix[counts > 0], matrix[counts < 0]
    exposure = sample.size + counts[counts < 0].sum() - counts[counts < 0] / (windows @ guessed) @ windows
    rates = _hiding_rates(hiding, counts[counts > 0], exact, np.maximum(exposure, 1e-9), guessed)
    seen = (1 + np.maximum(exposure - rates @ hiding, 0))[cells] / size
    shares = np.append(rates * (hiding @ guessed), counts[counts < 0]) / size
    hidden = MassLikelihood(np.vstack([hiding, windows])[:, cells], shares)
    plain: Summand = (
        LogLikelihood(grid.design.pull(seen * masses), 1 + counts[counts < 0].sum() / size)
        if link.is_log
        else IdentityLikelihood(grid.design, (1 + _FLOOR) * seen * masses, _FLOOR * heights + 1e-300)
    )
    likeness = (hiding @ guessed) / np.maximum(hiding.max(axis=1, initial=0), 1e-300)
    clarity = (1 + np.clip(exposure - rates * likeness @ hiding, 0, sample.size)) / size
    # A fact pulls as hard as the seen part resists, so the hidden part needs some of that firmness too.
    return Expected([plain, hidden], np.maximum(clarity, _SPILL * clarity @ guessed)[cells])


def _with_limits(cuts: Array, sample: Sample) -> Array:
    """`cuts`, and the outermost places at which observation begins or stops."""
    lower, upper, _ = sample.intervals
    ends = np.concatenate([lower[upper >= cuts[-1]], upper[lower <= cuts[0]], *sample.windows[:2]])
    ends = ends[(ends > cuts[0]) & (ends < cuts[-1])]
    return np.union1d(cuts, [ends.min(), ends.max()]) if len(ends) else cuts


def _hiding_rates(hiding: Array, counts: Array, exact: Array, exposure: Array, masses: Array) -> Array:
    """For each row, how many of the values that fall in it are recorded as that row, per unit of mass.

    That is its count over its mass. With the masses of Turnbull's estimate, which a few of his rounds come
    near, the rates add up to at most the `exposure` in every cell.
    """
    for _ in range(_ROUNDS):
        rates = counts / (hiding @ masses)
        masses = (exact + masses * (rates @ hiding)) / exposure + 1e-300
    return rates / np.max(rates @ hiding / exposure, initial=1)


def _on_cells(sample: Sample, cuts: Array) -> tuple[Array, Array, Array]:
    """The sample's operator on the cells, its counts, and the number of values seen within each cell."""
    middles = (cuts[1:] + cuts[:-1]) / 2
    intervals, narrow, within = _snapped(sample.intervals, cuts)
    coarse = replace(sample, intervals=intervals, windows=_snapped(sample.windows, cuts)[0])
    matrix, counts = coarse.operator(middles, cuts)
    places, halves = np.append(sample.points, narrow), np.append(sample.counts, within) / 2
    cells = [np.searchsorted(cuts[1:-1], places, side) for side in ("left", "right")]
    return matrix, counts, np.bincount(np.concatenate(cells), np.tile(halves, 2), matrix.shape[1])


def _snapped(spans: Spans, cuts: Array) -> tuple[Spans, Array, Array]:
    """Spans with each end shared between the cuts around it; and places and counts of those that vanish."""
    size = len(cuts)
    first, last = (np.interp(end, cuts, np.arange(size)) for end in spans[:2])
    first, last = np.minimum(first, size - 2), np.maximum(last, 1)
    table = np.zeros(size * size)
    for lower, low in ((np.floor(first), 1 - first % 1), (np.ceil(first), first % 1)):
        for upper, high in ((np.floor(last), 1 - last % 1), (np.ceil(last), last % 1)):
            table += np.bincount((lower * size + upper).astype(int), spans.counts * low * high, len(table))
    used = np.flatnonzero(table)
    ends = np.concatenate([[-np.inf], cuts[1:-1], [np.inf]])  # the outer cells reach as far as any atom
    lower, upper, counts = ends[used // size], ends[used % size], table[used]
    wide = lower < upper
    return Spans(lower[wide], upper[wide], counts[wide]), lower[~wide], counts[~wide]
