"""Smooth random corrections to a parametric start, which let the estimate take any shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array

T = {"power": 0.5, "decay": 1.5, "margin": 0.1, "waves": 5.0, "prior": 0.0}
# (amplitude, the wave number past which it decays, log prior)
SPECTRA = [
    (0, 1, 0),
    (0.15, 3, -2),
    (0.4, 3, -2),
    (1.0, 3, -2.5),
    (0.04, 8, -2),
    (0.15, 8, -2),
    (0.4, 8, -3),
    (0.15, 24, -3),
    (0.03, 24, -3),
    (2.5, 3, -4),
]


@dataclass(frozen=True, eq=False)
class Corrections:
    """log density = start + a Gaussian process, for several amplitudes and length scales.

    The process lives in the coordinate t = integral of sqrt(start density), so it resolves finer
    detail where the start has a peak, and it leaves the form of the tails alone.
    """

    names: list[str]
    log_priors: Array
    start: Array
    waves: Array
    amplitudes: Array

    @classmethod
    def to(cls, start: Array, likelihood: Likelihood, facts: Facts) -> Corrections:
        """The corrections to a log density on the grid."""
        grid = likelihood.grid
        steps = np.exp(T["power"] * (start - start.max())) * grid.open_widths
        steps *= np.minimum(
            1, np.exp((1 - T["power"]) * (start - np.interp(0.02, *_levels(start, likelihood))))
        )
        t = (np.cumsum(steps) - steps / 2) / steps.sum()
        numbers = np.arange(1, int(np.clip(T["waves"] * likelihood.size**0.23, 6, len(t) / 3)) + 1)
        if facts.periods:
            numbers = 2 * ((numbers + 1) // 2)
            waves = np.cos(np.pi * (numbers[:, None] * t + np.arange(len(numbers))[:, None] / 2))
        else:
            waves = np.cos(np.pi * numbers[:, None] * (T["margin"] + (1 - 2 * T["margin"]) * t))
        height, corner, log_priors = np.array(SPECTRA).T
        amplitudes = height[:, None] * (1 + (numbers / corner[:, None]) ** 2) ** -T["decay"]
        jumps = [np.sign(grid.x - jump.at) for jump in facts.jumps]
        amplitudes = np.hstack([amplitudes, np.ones((len(height), len(jumps)))])
        names = [", with a smooth correction" if size else "" for size in height]
        return cls(
            names, log_priors + T["prior"] * (height > 0), start, np.vstack([waves, *jumps]), amplitudes
        )

    def evaluate(self, parameters: Array, rows: Array) -> tuple[Array, Callable[[], Array]]:
        """Log densities, and their derivatives on demand."""
        amplitudes = self.amplitudes[rows]
        return self.start + (
            parameters * amplitudes
        ) @ self.waves, lambda: amplitudes[:, :, None] * self.waves


def _levels(start: Array, likelihood: Likelihood) -> tuple[Array, Array]:
    order = np.argsort(start)
    return np.cumsum(np.exp(start[order]) * likelihood.grid.open_widths[order]), start[order]
