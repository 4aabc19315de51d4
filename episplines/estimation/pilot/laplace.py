"""Laplace's approximation, for a whole batch of candidate models at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array

TOLERANCE = 0.03  # in log-likelihood, far below what the data can tell apart
MAX_STEPS = 25
HOPELESS = 12.0


class Candidates(Protocol):
    """Models of the log density on the grid, whose parameters have standard normal priors."""

    @property
    def names(self) -> list[str]:
        """What the report calls each model."""

    def evaluate(self, parameters: Array, rows: Array) -> tuple[Array, Callable[[], Array]]:
        """Unnormalised log densities (m, bins) of the models `rows`, and their derivatives on demand."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A normal approximation for each candidate: parameters = modes + noise @ roots."""

    candidates: Candidates
    modes: Array
    roots: Array
    peaks: Array  # log-likelihood + log prior at the modes
    log_evidence: Array
    masses: Array

    def parameters(self, rows: Array, noise: Array) -> Array:
        """Turn standard normal noise (rows, draws, p) into parameters (rows * draws, p)."""
        return (self.modes[rows, None] + noise @ self.roots[rows]).reshape(-1, self.modes.shape[1])

    def degrees_of_freedom(self) -> Array:
        """How many parameters of each candidate the data decide, rather than the prior."""
        return self.modes.shape[1] - np.sum(self.roots**2, axis=(1, 2))


def approximate(
    candidates: Candidates, start: Array, likelihood: Likelihood, reach: float = 1.0
) -> Posterior:
    """Climb to every candidate's mode by Fisher scoring, with steps of at most `reach` in a parameter."""
    count, size = start.shape
    identity = np.eye(size)
    modes, steps, peaks = start.copy(), np.zeros_like(start), np.full(count, -np.inf)
    precisions, masses = np.empty((count, size, size)), np.empty((count, len(likelihood.counts)))
    gains, rows = np.zeros(count), np.arange(count)
    for _ in range(MAX_STEPS):
        trial = modes[rows] + steps[rows]
        log_shapes, scores = candidates.evaluate(trial, rows)
        value, trial_masses, _ = likelihood.weigh(log_shapes)
        value -= np.vecdot(trial, trial) / 2
        gradient, precision = likelihood.derivatives(trial_masses, scores())
        gradient -= trial
        precision = precision * (1 + 1e-10 * identity) + identity
        step = np.linalg.solve(precision, gradient[..., None])[..., 0]
        better = value > peaks[rows]
        steps[rows] *= 0.3
        gains[rows] *= 0.5
        moved, step = rows[better], step[better]
        modes[moved], peaks[moved] = trial[better], value[better]
        precisions[moved], masses[moved] = precision[better], trial_masses[better]
        gains[moved] = np.vecdot(step, gradient[better]) / 2
        steps[moved] = step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / reach, 1)
        rows = np.flatnonzero((gains > TOLERANCE) & (peaks + 4 * gains > peaks.max() - HOPELESS))
        if not len(rows):
            break
    factors = np.linalg.cholesky(precisions)
    log_evidence = peaks - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    close = gains <= TOLERANCE  # there the last step is safe to take unchecked
    modes[close] += steps[close]
    return Posterior(candidates, modes, np.linalg.inv(factors), peaks, log_evidence + gains * close, masses)
