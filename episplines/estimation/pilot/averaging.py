"""The average of all the candidates' densities, over their parameters and by their evidence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.pilot.coordinates import coordinates_for
from episplines.estimation.pilot.corrections import Corrections
from episplines.estimation.pilot.families import Families
from episplines.estimation.pilot.hints import log_plausibility
from episplines.estimation.pilot.laplace import Posterior, approximate
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.estimation.pilot.mixtures import grow_mixtures
from episplines.inputs import Array

NEGLIGIBLE = 5.0
T = {
    "tilt": 1.0,
    "draws": 32,
    "cap": 1.5,
    "temper": 1.0,
    "inflate": 1.0,
    "tilt2": 0.0,
    "mixprior": 0.0,
    "skip": 6.0,
}


@cache
def _design(size: int) -> Array:
    """A fixed stand-in for standard normal draws, with their mean and covariance."""
    half = max(T["draws"] // 2, size + 2)
    points = np.random.default_rng(0).standard_normal((half, size))
    if size >= 2:  # a sunflower spiral covers the first two parameters evenly
        turn = np.arange(half) * np.pi * (5**0.5 - 1) / 2
        radius = np.sqrt(-2 * np.log((np.arange(half) + 0.5) / half))
        points[:, :2] = radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    points = np.linalg.qr(points)[0] * half**0.5
    return np.vstack([points, -points])


def log_total(logs: Array) -> Array:
    """log(sum(exp(logs))) over the first axis."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(np.maximum(logs - top, -100)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Average:
    """Some candidates of one posterior, their log weights, and their predictive log densities."""

    posterior: Posterior
    rows: Array
    log_weights: Array
    log_densities: Array

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        log_priors: Array | float,
        likelihood: Likelihood,
        facts: Facts,
        tilt: float,
    ) -> Average:
        """Integrate over the parameters by importance sampling on a fixed design."""
        log_weights = posterior.log_evidence + log_priors
        if facts.derivatives or facts.peaks:
            at_mode = log_plausibility(
                np.log(posterior.masses / likelihood.grid.open_widths), posterior.masses, likelihood, facts
            )
        else:
            at_mode = 0
        rows = np.flatnonzero(log_weights + at_mode >= (log_weights + at_mode).max() - NEGLIGIBLE)
        noise = _design(posterior.modes.shape[1])
        parameters = posterior.parameters(rows, noise * T["inflate"])
        log_shapes = posterior.candidates.evaluate(parameters, np.repeat(rows, len(noise)))[0]
        value, masses, log_density = likelihood.weigh(log_shapes)
        value -= np.vecdot(parameters, parameters) / 2
        ratios = value.reshape(len(rows), -1) - posterior.peaks[rows, None] + np.vecdot(noise, noise) / 2
        ratios = np.minimum(ratios, T["cap"])
        density = masses / likelihood.grid.open_widths
        extra = log_plausibility(log_density, masses, likelihood, facts)
        ratios = ratios + extra.reshape(ratios.shape)
        totals = log_total(ratios.T)
        ratios = ratios - tilt * np.log(np.vecdot(masses, density)).reshape(ratios.shape)
        shares = np.exp(ratios - log_total(ratios.T)[:, None])
        predictive = (shares[:, None] @ density.reshape(*shares.shape, -1))[:, 0]
        return cls(posterior, rows, log_weights[rows] + totals - np.log(len(noise)), np.log(predictive))


@dataclass(frozen=True, eq=False)
class Branch:
    """Parametric models, their average `start`, and the corrections to it."""

    parametric: list[Average]
    start: Array
    corrected: Average


def average_models(likelihood: Likelihood, facts: Facts) -> list[Branch]:
    """Fit everything: one branch for the families and one for the mixtures."""
    coordinates = coordinates_for(likelihood, facts)
    families = Families.on(coordinates)
    posterior = approximate(families, np.zeros((len(families.names), 4)), likelihood, 0.5)
    groups = [[Average.of(posterior, families.log_priors, likelihood, facts, T["tilt"])]]
    rival = log_total(groups[0][0].log_weights)
    mixtures = [
        pair
        for name in list(coordinates)[:1] + list(coordinates)[1:][-1:]
        for pair in grow_mixtures(likelihood, coordinates[name], name, rival)
    ]
    evidence = [(p.log_evidence + prior).max() for p, prior in mixtures]
    groups.append(
        [
            Average.of(p, prior + T["mixprior"], likelihood, facts, T["tilt"])
            for (p, prior), e in zip(mixtures, evidence, strict=False)
            if e >= max(evidence) - NEGLIGIBLE
        ]
    )
    return [_branch(group, likelihood, facts) for group in groups]


def _branch(parametric: list[Average], likelihood: Likelihood, facts: Facts) -> Branch:
    log_weights = np.concatenate([part.log_weights for part in parametric])
    evidence = log_total(log_weights)
    log_weights = T["temper"] * log_weights
    start = log_total(
        np.vstack([part.log_densities for part in parametric])
        + (log_weights - log_total(log_weights))[:, None]
    )
    corrections = Corrections.to(start, likelihood, facts)
    posterior = approximate(corrections, np.zeros_like(corrections.amplitudes), likelihood, 3.0)
    value, masses, log_density = likelihood.weigh(start[None])
    offset = evidence - value[0] - log_plausibility(log_density, masses, likelihood, facts)[0]
    return Branch(
        parametric,
        start,
        Average.of(posterior, corrections.log_priors + offset, likelihood, facts, T["tilt2"]),
    )


def combine(branches: list[Branch]) -> Array:
    """The log of the average density."""
    log_weights = T["temper"] * np.concatenate([branch.corrected.log_weights for branch in branches])
    log_densities = np.vstack([branch.corrected.log_densities for branch in branches])
    return log_total(log_densities + (log_weights - log_total(log_weights))[:, None])
