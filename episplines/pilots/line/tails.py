"""The tails of the estimate, which set the answers that people read off it.

A posterior mean is ruled far out by its wildest member, however unlikely, while real columns thin out
soon after their extremes. So the tails are tapered beyond the sample, drawn toward its outermost
values, and tilted until the mean is the sample's. Each step has learned constants.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.pilots.fading import ramp
from episplines.pilots.line.coordinates import INWARD, outermost, outside_in
from episplines.pilots.line.grid import Grid
from episplines.pilots.line.learned import LEARNED
from episplines.pilots.line.outline import Outline

TAPERS = "last gaps", "outer gaps", "whole side"  # the units in which distance past the extreme is measured
SHARPNESS = np.array([[2.0], [2.0], [6.0]])  # of each one's onset
CUES = "base", "expected beyond", "size", "widening", "hidden"  # what sets a taper's log strength
RANKS = np.array([0.05, 0.3, 1.2, 4.0, 12.0])  # expected numbers of values further out
_LOG_RANKS = np.log(RANKS[:, None])
RANK_WIDTH = 0.8  # in the log of that number
LEAST_TAPER = 0.1  # for each length of the whole side, which keeps every moment finite
SURE_EDGE = 6.0  # values expected beyond the extreme; a true density has that many in one sample of 400
DEEPEST_TAPER = 200.0  # in nats
TILT_STEPS, SLACK = 3, 0.05  # the slack lets the mean go where there is no free tail to move it by
ONSET = 4.0  # a change of hazard is mostly complete after the inverse of this, in cumulative hazard
FASTEST_WEAR = 4.0  # the highest power at which a cumulative hazard goes on past the data


class Extremes(NamedTuple):
    """What the sample says of the tails. Axes in brackets; any leading ones are for a batch."""

    z: Array
    """[bins] x, in the sample's deviations from its mean."""
    runs: Array
    """[sides, tapers, bins] how far past the extreme."""
    cues: Array
    """[sides, cues]"""
    freedom: Array
    """[sides] near 0 where a bound or a power law leaves nothing to taper, and otherwise near 1."""
    zones: Array
    """[sides, ranks, bins] bells that overlap, one about each of `RANKS`."""
    seen: Array
    """[sides, ranks] the count in each."""
    sizes: Array
    """[sides] the sample's size, less what is hidden on that side."""
    lever: Array
    """[bins] a bounded function that rises with x through the free tails."""
    peaks: Array
    """[bins] log(1 + density / its mean), where values are seen."""

    @classmethod
    def of(
        cls,
        masses: Array,
        counts: Array,
        grid: Grid,
        bounds: Array,
        hidden: Array,
        heavy: Array,
        may_fall: Array,
    ) -> Extremes:
        """Compare bin probabilities with the `counts` that the sample, completed by them, gives the bins."""
        size, x = counts.sum(), grid.x - grid.x[counts.argmax()]
        mean = counts @ x / size
        deviation = np.sqrt(counts @ (x - mean) ** 2 / size)
        z, n = (x - mean) / deviation, 2 + max(size - 2, 0) * (1 - hidden)
        # Each row is one side's. `u` and `level` grow inward from it.
        u, held = INWARD * z, counts * (n / size)[:, None]
        level = np.array([mid_levels(masses), mid_levels(masses[::-1])[::-1]])
        ranks = np.array(
            [[min(rank, each) for rank in (1, 4, 2 + 2 * each**0.5, each)] for each in n.tolist()]
        )
        means = outermost(outside_in(u), outside_in(held), ranks)
        extreme, at = means[:, :1], INWARD[:, 0] * means[:, 0]
        lengths = means[:, 1:] - extreme
        lengths[:, :2] *= 2 / (ranks[:, 1:3] - 1)
        lengths = np.hypot(lengths, np.interp(at, z, grid.widths)[:, None] / (2 * deviation))
        runs = np.logaddexp(0, (extreme - u)[:, None] * (SHARPNESS / lengths[..., None]) - 1) / SHARPNESS
        last, outer, whole = lengths.T
        room = np.abs(np.interp(at, z, grid.x) - bounds) / (deviation * outer)
        freedom = may_fall * (1 - heavy) * (1 - 1 / (1 + (room / 3) ** 2))
        expected = n * [np.interp(at[side], z, level[side]) for side in (0, 1)] + 0.2
        # Many values expected where none was seen prove an edge, which only very large samples show.
        runs[:, :2] *= 1 + np.minimum((expected / SURE_EDGE) ** 4, 100)[:, None, None]
        cues = np.array([(1, 1), *np.log([expected, np.minimum(n, 300) / 30, last / outer]), hidden]).T
        rest = 1 - level
        log_rank = np.log(n[:, None] * level / np.maximum(rest, 1e-9) + RANKS[0] / 2)
        zones = np.exp((log_rank[:, None] - _LOG_RANKS) ** 2 * (-0.5 / RANK_WIDTH**2))
        zones *= (rest**2 * (1 - hidden[:, None]))[:, None]
        outward = (np.minimum(u, 0) / whole[:, None]) ** 2
        in_sight, density = ((1 - hidden[0]) * (1 - hidden[1])) ** 2, masses / grid.open_widths
        lever = (INWARD[:, 0] * freedom * whole * (in_sight * (max(heavy) - 1))) @ (outward / (1 + outward))
        peaks = in_sight * np.log1p(density / (masses @ density))
        return cls(z, runs, cues, freedom, zones, np.vecdot(zones, held[:, None]), n, lever, peaks)


class Finish:
    """The steps, with their learned constants. `xp` lets the tuning script differentiate them."""

    def __init__(self, learned: Mapping[str, Any], xp: ModuleType = np) -> None:
        self.learned, self.xp = learned, xp
        loadings = xp.stack([learned[f"taper: {unit}, {cue}"] for cue in CUES for unit in TAPERS])
        self.loadings = loadings.reshape(len(CUES), -1)
        self.pulls, self.lifts = (
            xp.stack([learned[f"{part}: rank {rank:g}"] for rank in RANKS]) for part in ("pull", "lift")
        )
        self.cushion = xp.exp(learned["pull: log cushion"])

    def taper(self, extremes: Extremes) -> Array:
        """What is added to the log density beyond the extremes."""
        strengths = self.xp.exp(extremes.cues @ self.loadings)[..., None, :]
        falls = (strengths @ extremes.runs)[..., 0, :] + LEAST_TAPER * extremes.runs[..., -1, :]
        return -(extremes.freedom[..., None, :] @ falls)[..., 0, :]

    def applied(self, masses: Array, extremes: Extremes) -> Array:
        """The estimate's bin probabilities, from those of the posterior mean."""
        xp, learned = self.xp, self.learned

        def tilted(masses: Array, logs: Array) -> Array:
            masses = masses * xp.exp(logs.clip(-DEEPEST_TAPER, DEEPEST_TAPER / 4))
            return masses / masses.sum(-1)[..., None]

        # Squared error is least if the peaks of a small sample are a little lower than the posterior mean's.
        fading = (20 / extremes.sizes.sum(-1).clip(20, None)) ** learned["flattening: decay with size"]
        flattening = (learned["flattening"] * fading)[..., None] * extremes.peaks
        masses = tilted(masses, self.taper(extremes) - flattening)
        expected = extremes.sizes[..., None] * (extremes.zones @ masses[..., None, :, None])[..., 0]
        # As for a Poisson count under a gamma prior on its rate.
        changes = self.pulls * xp.log((extremes.seen + self.cushion) / (expected + self.cushion)) + self.lifts
        changes = changes * extremes.freedom[..., None]
        masses = tilted(masses, (changes[..., None, :] @ extremes.zones).sum(-3)[..., 0, :])
        z, lever, tilt = extremes.z, extremes.lever, 0.0
        for _ in range(TILT_STEPS):  # Newton's method on mean + SLACK * tilt = 0
            mean = (masses * z).sum(-1)[..., None]
            slope = (masses * (z - mean) * lever).sum(-1)[..., None] + SLACK
            step = -xp.tanh((mean + SLACK * tilt) / slope)
            masses, tilt = tilted(masses, step * lever), tilt + step
        return masses


FINISH = Finish(LEARNED)


def without_wave(masses: Array, grid: Grid, outline: Outline, side: int) -> Array:
    """Rows of bin probabilities, with no surge of hazard just past the last value on a censored side.

    Nothing was seen there, so the likelihood cannot object if every survivor fails at once. The hazard
    is held to that of a cumulative hazard which goes on as a power of the distance from the mean.
    """
    way, centre = 2 * side - 1, np.average(outline.points, weights=outline.counts)
    ratios = ((grid.edges - centre) / (outline.points[-side] - centre))[::way][:-1]
    past = np.searchsorted(ratios, 1)
    survival = masses[:, ::-way].cumsum(axis=1)[:, ::-1]
    hazards = np.log(survival[:, :1] / survival)
    if not 0 < past < len(ratios) - 1:
        return masses
    steps = np.log1p(masses[:, ::way][:, :-1] / survival[:, 1:])
    part = (ratios[past] - 1) / (ratios[past] - ratios[past - 1])
    reached = hazards[:, past] - part * steps[:, past - 1]
    caps = reached[:, None] * np.diff(np.maximum(ratios[past - 1 :], 1) ** FASTEST_WEAR)
    caps[:, 0] += (1 - part) * steps[:, past - 1]
    # With few survivors there is no wave to fear.
    firmness = ramp(outline.hidden[side], 0, 0.2)
    steps[:, past - 1 :] -= firmness * np.maximum(steps[:, past - 1 :] - caps, 0)
    survival[:, 1:] = survival[:, :1] * np.exp(-steps.cumsum(axis=1).clip(0, 3 * DEEPEST_TAPER))
    survival[:, :-1] *= -np.expm1(-steps)
    return np.maximum(survival, 1e-300)[:, ::way]


def with_other_hazard(masses: Array, side: int, last: int, share: float, log_factors: Array) -> Array:
    """Rows of bin probabilities, each with its outward hazard multiplied in the tail.

    The change sets in gradually, from the bin `last` or from the outer `share`, whichever comes first.
    """
    way = 2 * side - 1
    survival = masses[:, ::-way].cumsum(axis=1)[:, ::-way]
    middle = np.maximum(survival - masses / 2, masses / 2)
    depth = np.maximum(np.log(np.maximum(survival[:, [last]], share) / middle), 0)
    excess, onset = np.expm1(log_factors)[:, None], -np.expm1(-ONSET * depth)
    return (
        masses * (1 + excess * onset) * np.exp(np.maximum(-excess * (depth - onset / ONSET), -DEEPEST_TAPER))
    )


def with_power_tail(masses: Array, grid: Grid, side: int, index: float, share: float) -> Array:
    """Rows of bin probabilities, each continued past its outer `share` by a generalised Pareto tail.

    The tail keeps the probability and the density at the place where it starts.
    """
    way = 2 * side - 1
    u, widths, found = way * grid.x[::way], grid.open_widths[::way], []
    for row in masses[:, ::way]:
        beyond = -np.log(row[::-1].cumsum()[::-1] - row / 2)
        start, log_height = (np.interp(-np.log(share), beyond, y) for y in (u, np.log(row / widths)))
        run = np.log1p(np.maximum(u - start, 0) * np.exp(log_height) / (index * share))
        found.append(np.where(u > start, np.exp(log_height - (index + 1) * run) * widths, row))
    return np.array(found)[:, ::way]
