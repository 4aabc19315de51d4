"""Laplace's approximation, for a whole batch of candidate models at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.pilots.fading import ramp
from episplines.pilots.line.likelihood import Likelihood

TOLERANCE = 0.15  # in log-likelihood, well below what the data can tell apart
OPTIMISM = 3.0  # it is taken to gain at most this many times what its next step promises
MAX_STEPS = 50
FAR_OFF = 2.0  # past the usual number of steps, only a candidate with this much to gain goes on
HOPELESS = 8.0  # a candidate that cannot come this near the leader's log posterior stops climbing

Evaluation = tuple[Array, Callable[[], Array]]


class Candidates(Protocol):
    """Models of the log density on the grid, whose parameters have standard normal priors."""

    @property
    def tags(self) -> list[tuple[str, ...]]:
        """For each model, the names of the learned constants that add up to its log prior."""

    def name(self, row: int) -> str:
        """What the report calls a model."""

    def evaluate(self, parameters: Array, rows: Array) -> Evaluation:
        """Unnormalised log densities (m, bins) of the models `rows`, and a function that gives their
        derivatives in the parameters (m, p, bins)."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A normal approximation for each candidate: `factors` are the Cholesky factors of the precisions.

    `peaks` holds the log posterior at the modes, and `masses` the bin probabilities there.
    `log_evidence` includes the candidates' prior probabilities.
    """

    candidates: Candidates
    likelihood: Likelihood
    modes: Array
    factors: Array
    peaks: Array
    masses: Array
    log_evidence: Array

    @cached_property
    def roots(self) -> Array:
        """Parameters are drawn as modes + noise @ roots."""
        return np.linalg.inv(self.factors)

    @cached_property
    def variances(self) -> Array:
        """Of each candidate's parameters."""
        return np.square(self.roots).sum(axis=1)

    def split(self, parameters: Array) -> tuple[Array, Array]:
        """The candidates' own parameters, and the likelihood's extra ones."""
        own = parameters.shape[-1] - self.likelihood.extras
        return parameters[..., :own], parameters[..., own:]

    def weigh(self, parameters: Array, rows: Array) -> tuple[Array, Array]:
        """The log posterior and the bin probabilities of the candidates `rows` at other parameters."""
        own, extras = self.split(parameters)
        value, masses = self.likelihood.weigh(self.candidates.evaluate(own, rows)[0], extras)
        return value - np.vecdot(parameters, parameters) / 2, masses

    def degrees_of_freedom(self, row: int) -> float:
        """How many of a candidate's parameters the data decide, rather than the prior."""
        return float(self.modes.shape[1] - np.square(lapack.dtrtri(self.factors[row], lower=1)[0]).sum())


def approximate(
    candidates: Candidates,
    start: Array,
    log_priors: Array,
    likelihood: Likelihood,
    reach: float,
    floor: float = -np.inf,
    rivals: bool = True,
    enough: float = TOLERANCE,
) -> Posterior:
    """Climb to every candidate's mode by Fisher scoring, in steps of at most `reach` in a parameter.

    A candidate stops early once its log posterior has no prospect of reaching `floor`, or, if the
    candidates are `rivals`, of coming near the leader's.
    """
    count, own = start.shape
    size = own + likelihood.extras
    identity = np.eye(size)
    padding = 1 + 1e-10 * identity  # keeps a vast, singular information from swamping the prior
    (modes, steps), peaks = np.zeros((2, count, size)), np.full(count, -np.inf)
    modes[:, :own] = start
    precisions, masses = np.empty((count, size, size)), np.empty((count, len(likelihood.counts)))
    gains, rows = np.zeros(count), np.arange(count)
    usual_steps = min(2 * log(50 + likelihood.known), 25)  # large samples need more digits
    for taken in range(1, MAX_STEPS):
        trial = (modes + steps).take(rows, 0)
        extras = trial[:, own:]
        log_shapes, scores = candidates.evaluate(trial[:, :own], rows)
        value, trial_masses = likelihood.weigh(log_shapes, extras)
        value -= np.vecdot(trial, trial) / 2
        gradient, precision = likelihood.derivatives(trial_masses, scores(), extras)
        gradient -= trial
        precision *= padding
        precision += identity
        step = np.linalg.solve(precision, gradient[..., None])[..., 0]
        better = value > peaks[rows]
        if np.count_nonzero(better) < len(
            rows
        ):  # those that overshot try a shorter step from where they were
            steps[rows] *= 0.3
            gains[rows] *= 0.5
            rows, trial, value, step = rows[better], trial[better], value[better], step[better]
            gradient, precision, trial_masses = gradient[better], precision[better], trial_masses[better]
        modes[rows], peaks[rows], precisions[rows], masses[rows] = trial, value, precision, trial_masses
        gains[rows] = np.vecdot(step, gradient) / 2
        steps[rows] = step * (reach / np.abs(step).max(axis=1, keepdims=True, initial=reach))
        standings, needed = peaks + log_priors, floor
        tolerance = enough if taken < usual_steps else FAR_OFF + likelihood.known / 100
        if rivals:  # the less weight, the fewer digits
            lead = standings[standings.argmax()]
            tolerance, needed = (lead + 2 - standings) * (tolerance / 2), max(lead - HOPELESS, floor)
        rows = ((gains > tolerance) & (standings + OPTIMISM * gains > needed)).nonzero()[0]
        if not len(rows):
            break
    trust = ramp(gains, 4 * TOLERANCE, TOLERANCE)  # a short last step is safe to take unchecked
    modes += trust[:, None] * steps
    peaks += trust * gains
    factors = np.linalg.cholesky(precisions)
    log_evidence = log_priors + peaks - np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return Posterior(candidates, likelihood, modes, factors, peaks, masses, log_evidence)
