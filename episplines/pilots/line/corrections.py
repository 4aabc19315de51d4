"""Smooth random corrections to a parametric start, which let the estimate take any shape."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.pilots.line.laplace import Evaluation, Posterior, approximate
from episplines.pilots.line.learned import LEARNED, with_variants
from episplines.pilots.line.likelihood import Likelihood

# The Gaussian processes: an amplitude, and the wave number past which it decays.
SPECTRA = np.array(
    [(0.0, 1), (0.01, 1), (0.3, 3), (1.2, 3), (0.04, 8), (0.15, 8), (0.4, 8), (0.02, 24), (0.15, 24)]
)
TAGS = [with_variants(f"correction: {a:g} to {b:g}", "correction" if a else "") for a, b in SPECTRA]
DECAY = 1.25  # amplitudes fall as the wave number to twice this power, as for a Matern kernel
TAIL_SPREAD = 0.6  # the prior deviation of a change in a tail's exponent
MARGIN = 0.05  # the waves run a little past the ends, which frees the slope there


@dataclass(frozen=True, eq=False)
class Corrections:
    """log density = start + a sum of waves. There is a row for each start and each spectrum."""

    starts: Array
    waves: Array
    tags: list[tuple[str, ...]]

    def name(self, row: int) -> str:
        """What is added to the start's name."""
        return ", with a smooth correction" if row % len(SPECTRA) else ""

    def evaluate(self, parameters: Array, rows: Array) -> Evaluation:
        """Log densities, and their derivatives on demand."""
        waves = self.waves.take(rows, 0)
        return self.starts.take(rows // len(SPECTRA), 0) + (parameters[:, None] @ waves)[:, 0], lambda: waves


def fit_corrections(masses: Array, log_evidence: Array, likelihood: Likelihood, facts: Facts) -> Posterior:
    """The posterior of the corrections to rows of bin probabilities, each with its evidence.

    A start's evidence is shared out by the corrections' Bayes factors against the first, which is none.
    """
    widths, known = likelihood.grid.open_widths, likelihood.known
    # The waves are even in the integral of the root of the density of what was seen, so they resolve
    # finer detail at a peak. They slow to a halt in the far tails, and leave the form of those alone.
    seen = likelihood.sight(masses)
    beyond = np.minimum(mid_levels(seen), mid_levels(seen[:, ::-1])[:, ::-1])
    pace = np.sqrt(seen * widths) * beyond / (beyond + 0.1 / known**0.5)
    count = 2 * int(max(3, min(2.5 * known**0.23, len(widths) / 6)))  # as many as the sample can support
    is_open = np.isinf([facts.lower[0], facts.upper[0]])
    rates, phases, amplitudes = _waves(count, bool(facts.periods), sum(is_open.tolist()))
    waves = np.cos(rates * (mid_levels(pace) / pace.sum(axis=1, keepdims=True))[:, None] + phases)
    tails = [_tail_powers(row, likelihood)[is_open] for row in mid_levels(masses)]
    waves = amplitudes * np.concatenate([waves, tails], axis=1)[:, None]
    waves = waves.reshape(-1, *waves.shape[2:])
    corrections = Corrections(np.log(masses / widths), waves, TAGS * len(masses))
    log_priors = likelihood.log_priors(corrections.tags)
    found = approximate(corrections, np.zeros(waves.shape[:2]), log_priors, likelihood, reach=3, rivals=False)
    factors = found.log_evidence.reshape(len(masses), -1)
    factors = factors - factors[:, :1] + log_priors[0]
    # Every model is a little wrong. Tempering keeps a nearly right one from being believed too long.
    standings = (log_evidence[:, None] + factors).ravel()
    return replace(
        found, log_evidence=(standings - standings.max()) / LEARNED["temperature of the corrections"]
    )


def _tail_powers(levels: Array, likelihood: Likelihood) -> Array:
    """For each side, the log distance past the outermost root n / 2 observations.

    The start takes its tails from the bulk. These terms let the extremes adjust a power law's
    exponent; they do next to nothing to a light tail, which never gets far.
    """
    x, share = likelihood.grid.x, 0.5 / (likelihood.known + 25) ** 0.5
    lower, centre, upper = np.interp([share, 0.5, 1 - share], levels, x)
    return np.log(np.maximum([(centre - x) / (centre - lower), (x - centre) / (upper - centre)], 1))


@cache
def _waves(count: int, periodic: bool, tails: int) -> tuple[Array, Array, Array]:
    """Columns of the waves' rates and phases on [0, 1]; and each spectrum's amplitudes, the tails' last."""
    numbers: Array = np.arange(1, count + 1)[:, None]
    rates, phases = numbers * (1 - 2 * MARGIN), numbers * MARGIN
    if periodic:  # a sine and a cosine for each whole number of turns
        rates, phases = numbers + numbers % 2, numbers / 2
    heights, corners = SPECTRA.T[..., None, None]
    amplitudes = heights * (1 + ((rates if periodic else numbers) / corners) ** 2) ** -DECAY
    amplitudes = np.concatenate([amplitudes, *[TAIL_SPREAD * (heights > 0)] * tails], axis=1)
    return np.pi * rates, np.pi * phases, amplitudes
