"""The pilot estimate as the rest of the package sees it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.observations.sample import Sample, Spans
from episplines.pilots.fading import ramp
from episplines.pilots.line.atoms import atom_masses
from episplines.pilots.line.branches import Branches
from episplines.pilots.line.breakpoints import breakpoints_for
from episplines.pilots.line.curves import Curve
from episplines.pilots.line.grid import Grid
from episplines.pilots.line.likelihood import Likelihood
from episplines.pilots.line.outliers import Outliers
from episplines.pilots.line.outline import Outline
from episplines.pilots.line.tails import (
    FINISH,
    Extremes,
    with_other_hazard,
    with_power_tail,
    without_wave,
)

REFINEMENTS = 1, 3  # the second grid is for a density with finer detail than the first could show
BLUR_LOSS = 4.0  # twice the log-likelihood that binning may lose
HEAVY_POWER = 5.0  # a tail that falls more slowly than this power, far beyond the data, is heavy
# A power law takes over from the taper as its posterior probability and the sample's size pass these.
HEAVY_EVIDENCE, HEAVY_SIZES = (0.5, 0.95), np.log([200, 1500])
# The values expected beyond the range where the curve is trusted, and the most probability.
UNSEEN, UNSEEN_IF_TAPERED, UNSEEN_MASS = 0.4, 0.02, 0.06
# Draws count the sample as if it were smaller by about this many values, and change the hazard beyond it
# by a lognormal factor with this deviation. Both are the least that let intervals cover on real columns.
DOUBT, HAZARD_DOUBT = 10.0, 0.8
POWER_TAIL_RANK = 5.0  # a stated index acts from about this many values inside the extreme


@dataclass(frozen=True, eq=False)
class Fitted:
    """The posterior on a grid, and what the sample says of its tails."""

    facts: Facts
    likelihood: Likelihood
    branches: Branches
    extremes: Extremes
    heaviness: Array
    outline: Outline
    outliers: Outliers

    @classmethod
    def to(cls, sample: Sample, facts: Facts) -> Fitted:
        """Fit a sample that has a scale."""
        outline = Outline.of(sample, facts)
        outliers = Outliers.of(outline)
        bulk = outliers.removed_from(sample)
        bulk_outline = outline if bulk is sample else Outline.of(bulk, facts)
        for refinement in REFINEMENTS:
            grid = Grid.around(outline, facts, refinement)
            likelihood = Likelihood.of(bulk, bulk_outline, grid, facts)
            branches = Branches.fit(likelihood, facts)
            masses = branches.masses
            if likelihood.is_costly or grid.blur(masses, likelihood.clarity) < max(
                BLUR_LOSS / sample.size, 1e-5
            ):
                break
        bounds = np.array([facts.lower[0], facts.upper[0]])
        heaviness = ramp(np.log(outline.size * (1 - outline.hidden)), *HEAVY_SIZES) * np.isinf(bounds)
        if any(heaviness):
            heaviness *= ramp(_heavy_shares(branches, grid, outliers.centre), *HEAVY_EVIDENCE)
        for tail in facts.tails:
            heaviness[tail.side] = 1
        counts = likelihood.completed(masses, branches.extras)
        may_fall = ~branches.corrected.hints.rising & (not facts.periods)
        extremes = Extremes.of(masses, counts, grid, bounds, outline.hidden, heaviness, may_fall)
        return cls(facts, likelihood, branches, extremes, heaviness, outline, outliers)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Bin probabilities of the bulk from the posterior, widened for what no candidate describes."""
        extremes, grid = self.extremes, self.likelihood.grid
        masses = self.branches.draw(count, rng, heat=1 + DOUBT / (self.likelihood.known + DOUBT))
        for side, last in enumerate(np.rint(grid.position(self.outline.points[[0, -1]])).astype(int)):
            doubt = extremes.freedom[side] * HAZARD_DOUBT * (1 + self.outline.hidden[side])
            log_factors = doubt * rng.standard_normal(count)
            masses = with_other_hazard(masses, side, last, 2 / (self.likelihood.size + 4), log_factors)
        masses *= np.exp(np.maximum(rng.exponential(size=(count, 1)) ** 2 * FINISH.taper(extremes), -100))
        return np.maximum(masses / masses.sum(axis=1, keepdims=True), 1e-250)

    def curve(self, masses: Array) -> Curve:
        """The log density for bin probabilities of the bulk, or for rows of them."""
        grid, outliers, rows = self.likelihood.grid, self.outliers, np.atleast_2d(masses)
        for side, (limits, _) in enumerate(self.outline.limits):
            if len(limits) and np.isinf((self.facts.lower, self.facts.upper)[side][0]):
                rows = without_wave(rows, grid, self.outline, side)
        for tail in self.facts.tails:
            if tail.index:
                share = POWER_TAIL_RANK / (self.extremes.sizes[tail.side] + 3 * POWER_TAIL_RANK)
                rows = with_power_tail(rows, grid, tail.side, tail.index, share)
        if len(outliers.places):
            rows = (1 - outliers.shares.sum()) * rows + outliers.masses(grid)
        heavy = self.heaviness == 1
        # A single draw, or a tail of stated index, is as good far out as anywhere.
        ends = self._trusted_range(rows[0])
        for side in (0, 1) if masses.ndim > 1 else [tail.side for tail in self.facts.tails if tail.index]:
            ends[side] = grid.x[-side]
        logs = np.log(rows / grid.open_widths).reshape(masses.shape)
        return Curve.through(logs, grid, self.facts, ends, heavy, outliers.centre)

    def _trusted_range(self, masses: Array) -> Array:
        """The range of the data and the jumps, widened until a fraction of a value is expected beyond.

        From there it goes on straight, or as a power, so that no unlikely pole or tail rules the average.
        """
        x, outliers = self.likelihood.grid.x, self.outliers
        unseen = UNSEEN + (UNSEEN_IF_TAPERED - UNSEEN) * self.extremes.freedom
        unseen = np.minimum(unseen / self.extremes.sizes, UNSEEN_MASS)
        lower = np.interp(unseen[0], mid_levels(masses), x)
        upper = np.interp(unseen[1], mid_levels(masses[::-1]), x[::-1])
        marks = [self.outline.points[0], self.outline.points[-1], *(jump.at for jump in self.facts.jumps)]
        marks += [
            at + part * (at - outliers.centre) / 2
            for at, part in zip(outliers.places, outliers.parts, strict=True)
        ]
        return np.array([max(min(lower, *marks), x[0]), min(max(upper, *marks), x[-1])])


@dataclass(frozen=True, eq=False)
class Pilot:
    """A smooth density estimate that knows the support, and takes stated shapes as hints.

    A cubic spline on `breakpoints` can represent it. `heavy` says on which sides the tail is a power
    law. `description` and `degrees_of_freedom` are those of the leading model. `atoms` maps the places
    of the facts' point masses to their probabilities, in order, whatever masses the facts state; the density
    is that of the rest.
    """

    breakpoints: Array
    heavy: tuple[bool, bool]
    description: str
    degrees_of_freedom: float
    atoms: dict[float, float]
    _curve: Curve = field(repr=False)
    _fitted: Fitted = field(repr=False)

    def logpdf(self, x: Array) -> Array:
        """The log density, which is finite on the whole support and ignores its holes."""
        return self._curve(x)

    def draws(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Rows from the posterior: the log density at x, and then the log masses of the atoms."""
        fitted = self._fitted
        masses = fitted.draw(count, rng)
        atoms = atom_masses(masses, fitted.likelihood, rng)
        return np.hstack(
            [fitted.curve(masses)(np.asarray(x, dtype=float)), np.log(np.maximum(atoms, 1e-300))]
        )


def estimate_pilot(sample: Sample, facts: Facts) -> Pilot:
    """Average the candidate models of a sample that has a scale."""
    for symmetry in facts.symmetries[:1]:
        sample = _mirrored(sample, symmetry.centre[0], facts)
    fitted = Fitted.to(sample, facts)
    masses = FINISH.applied(fitted.branches.masses, fitted.extremes)
    atoms = atom_masses(masses[None], fitted.likelihood)[0]
    curve, branches, outline = fitted.curve(masses), fitted.branches, fitted.outline
    low, high = outline.quantiles(np.array([0.2, 0.8]))
    leaders = branches.starts[branches.probabilities.argmax()].leader, branches.corrected.leader
    return Pilot(
        breakpoints_for(curve, fitted.likelihood.grid, sample.size, outline.points, (high - low) / 1.68),
        (bool(curve.heavy[0]), bool(curve.heavy[1])),
        "".join(posterior.candidates.name(row) for posterior, row in leaders),
        sum(posterior.degrees_of_freedom(row) for posterior, row in leaders),
        dict(zip(sample.atom_places.tolist(), atoms.tolist(), strict=True)),
        curve,
        fitted,
    )


def _mirrored(sample: Sample, centre: float, facts: Facts) -> Sample:
    """Half of each observation, and half of its mirror image. Noisy ones and atoms stay as they are."""

    def both(lower: Array, upper: Array, counts: Array) -> Spans:
        images = np.clip(2 * centre - np.array([upper, lower]), facts.lower[0], facts.upper[0])
        return Spans.merged(np.append(lower, images[0]), np.append(upper, images[1]), np.tile(counts, 2) / 2)

    points, _, counts = both(sample.points, sample.points, sample.counts)
    return replace(
        sample, points=points, counts=counts, intervals=both(*sample.intervals), windows=both(*sample.windows)
    )


def _heavy_shares(branches: Branches, grid: Grid, centre: float) -> Array:
    """The posterior probability of a heavy tail, on the left and on the right."""
    outer, inner, total = [0, -1], [2, -3], np.zeros(2)
    with np.errstate(divide="ignore"):
        run = np.log(np.abs(grid.x[outer] - centre)) - np.log(np.abs(grid.x[inner] - centre))
    for start, probability in zip(branches.starts, branches.probabilities, strict=True):
        densities = np.array([posterior.masses[row] for posterior, row in start.members]) / grid.open_widths
        falls = np.log(densities[:, inner] / densities[:, outer])
        total += probability * start.weights @ ((falls > run) & (falls < HEAVY_POWER * run))
    return total
