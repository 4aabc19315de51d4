"""Normal mixtures, grown one component at a time for as long as the evidence rises."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from episplines.estimation.pilot.coordinates import Coordinate
from episplines.estimation.pilot.laplace import Posterior, approximate
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array

MAX_COMPONENTS = 10
T = {
    "alike": 4.0,
    "loc": 1.0,
    "own": 0.6,
    "shared": 0.5,
    "centre": 0.8,
    "w": 0.8,
    "first": -1.0,
    "per": -0.5,
    "patience": 1.0,
    "gain": 0.5,
    "promise": 4.0,
}


@cache
def _prior(components: int) -> tuple[Array, Array]:
    """The centre and loadings of (means, log deviations, log weights), in units of the sample's width."""
    loadings = np.diag(np.repeat([T["loc"], T["own"], T["w"]], components))
    widths = slice(components, 2 * components)
    loadings[widths, widths] += T["shared"] / components**0.5
    return np.repeat([0, -T["centre"] * np.log(components), 0], components), loadings


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Mixtures of the same number of normals in one standardised coordinate, from several starts."""

    names: list[str]
    values: Array
    log_slope: Array
    components: int
    radius: float | None  # on a circle distances are chords, which makes the components von Mises

    def standard(self, natural: Array) -> Array:
        """The inverse of `natural`."""
        centre, loadings = _prior(self.components)
        natural[:, 2] -= natural[:, 2].mean(axis=1, keepdims=True)
        return np.linalg.solve(loadings, (natural.reshape(len(natural), -1) - centre).T).T

    def log_labellings(self, posterior: Posterior) -> Array:
        """The log of how many copies of each mode the relabelling of components gives.

        That is components! when they all differ, and fewer when the posterior cannot tell some apart.
        """
        natural = self.natural(posterior.modes)[..., None]
        variances = np.sum((posterior.roots @ _prior(self.components)[1]) ** 2, axis=1).reshape(natural.shape)
        distances = np.sum((natural - natural.mT) ** 2 / (variances + variances.mT), axis=1)
        alike = np.tril(np.exp(-distances / T["alike"])).sum(axis=2)
        return np.log(np.arange(1, self.components + 1) / alike).sum(axis=1)

    def natural(self, parameters: Array) -> Array:
        """Means, log deviations and log weights, as (m, 3, components)."""
        centre, loadings = _prior(self.components)
        return (centre + parameters @ loadings).reshape(-1, 3, self.components)

    def evaluate(self, parameters: Array, rows: Array) -> tuple[Array, Callable[[], Array]]:
        """Log densities, and their derivatives on demand."""
        mean, log_deviation, log_weight = self.natural(parameters).transpose(1, 0, 2)[..., None]
        sharpness = np.exp(-log_deviation)
        offsets, turning = self.values - mean, 1.0
        if self.radius is not None:
            halves = offsets / (2 * self.radius)
            offsets, turning = 2 * self.radius * np.sin(halves), np.cos(halves)
        z = offsets * sharpness
        terms = log_weight - log_deviation - z * z / 2
        top = terms.max(axis=1, keepdims=True)
        parts = np.exp(np.maximum(terms - top, -100))
        total = parts.sum(axis=1, keepdims=True)

        def scores() -> Array:
            shares = parts / total
            pulls = shares * z
            natural = np.concatenate([pulls * (sharpness * turning), pulls * z - shares, shares], axis=1)
            return _prior(self.components)[1] @ natural

        return (top + np.log(total))[:, 0] + self.log_slope, scores


def grow_mixtures(
    likelihood: Likelihood, coordinate: Coordinate, label: str, rival: float
) -> Iterator[tuple[Posterior, Array]]:
    """Posteriors for more and more components, with log priors. `rival` is the evidence to beat."""
    values = (coordinate.values - coordinate.mean) / coordinate.deviation
    bumps = _Bumps(values, np.exp(coordinate.log_slope) / coordinate.deviation, likelihood)
    radius = 1 / coordinate.deviation if label == "angle" else None
    starts = [np.zeros((3, 1))]
    if radius is None:  # one normal is among the families
        masses = likelihood.weigh((coordinate.log_slope - values**2 / 2)[None])[1][0]
        starts = [*_splits(starts[0]), *bumps.additions(starts[0], masses)[0]]
    record = rival - T["patience"]
    for components in range(starts[0].shape[1], MAX_COMPONENTS + 1):
        names = [f"mixture of {components} normals in {label}"] * len(starts)
        mixtures = Mixtures(names, values, coordinate.log_slope, components, radius)
        posterior = approximate(mixtures, mixtures.standard(np.array(starts)), likelihood)
        log_priors = mixtures.log_labellings(posterior) + T["first"] + T["per"] * (components - 2)
        evidence = posterior.log_evidence + log_priors
        leader = evidence.argmax()
        # The starts often reach one mode, which must count once.
        yield posterior, log_priors - np.log(np.exp(evidence - evidence[leader]).sum())
        best = mixtures.natural(posterior.modes[leader])[0]
        additions, promise = bumps.additions(best, posterior.masses[leader])
        if evidence[leader] < record + T["gain"] and promise < T["promise"]:
            return
        record, starts = max(record, evidence[leader]), [*_splits(best), *additions]


def _splits(mixture: Array) -> Iterator[Array]:
    """The component that covers the most, split side by side and into a core and a halo."""
    widest = np.argmax(mixture[1] + mixture[2])
    rest, chosen = np.delete(mixture, widest, axis=1), mixture[:, widest, None]
    shift = 0.8 * np.exp(chosen[1, 0])
    yield np.hstack([rest, chosen + np.array([[-shift, shift], [-0.5, -0.5], [-0.7, -0.7]])])
    yield np.hstack([rest, chosen + np.array([[0, 0], [-0.7, 0.3], [-0.7, -0.7]])])


class _Bumps:
    """Normal bumps of several widths all along the grid: the places where a component might be added."""

    def __init__(self, values: Array, slope: Array, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        spacing = slope * likelihood.grid.widths
        held = np.flatnonzero(likelihood.rough)
        strides = 2 ** np.arange(int(np.log2(len(values) / 8)))
        places = [held[:: stride if values[-1] > values[0] else -stride] for stride in strides]
        self.means = values[np.concatenate(places)]
        self.deviations = np.concatenate(
            [1.5 * s * spacing[at] for s, at in zip(strides, places, strict=True)]
        )
        z = (values - self.means[:, None]) / self.deviations[:, None]
        self.shapes = np.exp(np.maximum(-z * z / 2, -100))

    def _gains(self, masses: Array) -> tuple[Array, Array]:
        size = self.likelihood.size
        seen = np.maximum(self.shapes @ self.likelihood.completed(masses), 1e-9)
        expected = size * (self.shapes @ masses) + 0.1
        excess = np.maximum(seen - expected, 0)
        return np.where(excess > 0, 1.4 * (seen * np.log(seen / expected) - excess), 0), excess / size

    def additions(self, mixture: Array, masses: Array) -> tuple[list[Array], float]:
        """The mixture with a bump added where the sample most exceeds it, and at the next such place."""
        gains, excess = self._gains(masses)
        promise, found = gains.max(), []
        for _ in range(2):
            at = gains.argmax()
            share = np.clip(2 * excess[at], 0.5 / (1 + self.likelihood.size), 0.5)
            log_weight = np.log(np.exp(mixture[2]).sum() * share / (1 - share))
            found.append(
                np.column_stack([mixture, [self.means[at], np.log(self.deviations[at]), log_weight]])
            )
            gains = gains * (np.abs(self.means - self.means[at]) > self.deviations + self.deviations[at])
        return found, promise
