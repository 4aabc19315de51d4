"""Gaussian priors on a layer's coefficients, and the evidence for each from one pass over the data.

A prior is a product of one kernel along the push and one across it. Each kernel is diagonalised against
the Fisher information of the standard normal, which leaves a few uncorrelated features. Since the data
are already near normal, the evidence then follows from the features' scores alone.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from episplines.inputs import Array
from flowmaps.maps.spline import REACH, evaluate, normal_grams

_AMPLITUDES = np.geomspace(1e-3, 30, 12)
_NEGLIGIBLE = 1e-5  # features with less than this share of the prior's variance are dropped


@dataclass(frozen=True, eq=False)
class Features:
    """Splines, as columns of coefficients, with unit information and these prior variances."""

    coefficients: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class Prior:
    along: Features
    across: Features
    amplitude: float

    @property
    def variances(self) -> Array:
        return self.amplitude * np.outer(self.along.variances, self.across.variances)


@cache
def features(count: int, length: float, *, along: bool) -> Features:
    """The features of a kernel that is a straight line plus wiggles of the given length."""
    z = np.linspace(-REACH, REACH, count) if count > 1 else np.zeros(1)
    wiggles = min(length, 2.0) ** 2 * np.exp(-0.5 * ((z[:, None] - z) / length) ** 2)
    values, vectors = np.linalg.eigh(0.25 * (1 + np.outer(z, z)) + wiggles)
    root = vectors * np.sqrt(np.maximum(values, 0))
    variances, rotation = np.linalg.eigh(root.T @ normal_grams(count)[along] @ root)
    kept = variances > _NEGLIGIBLE * variances[-1]
    return Features(root @ rotation[:, kept] / np.sqrt(variances[kept]), variances[kept] / variances[-1])


# For each shape of layer: its rows and columns of coefficients, and the lengths tried in each direction.
_RIDGE = (81, 1, (3.0, 1.2, 0.5, 0.2), (np.inf,))
_SURFACE = (33, 25, (np.inf, 2.0, 0.8), (np.inf, 3.0, 1.4, 0.7))


def bounded(u: Array) -> Array:
    """The slope of Huber's loss, which stands in for u^2 / 2 so that no far point can steer a layer."""
    return np.clip(u, -REACH, REACH)


def tempered_scores(along: Array, across: Array, weights: Array) -> tuple[Array, Array]:
    """The scores of every product of two sets of features, each (..., m, k); and their excess noise.

    Features are huge where a normal has no points. A few far points would swamp the evidence if each
    score were not scaled down by its observed noise.
    """
    along = along.swapaxes(-1, -2)
    noise = np.sqrt(np.maximum((along**2 * weights) @ across**2 / weights.sum(), 1))
    return (along * weights) @ across / noise, noise


def evidence(scores: Array, variances: Array, size: float) -> Array:
    """The log Bayes factor against no layer, summed over the last two axes."""
    spread = 1 + size * variances
    return 0.5 * np.sum(scores**2 * variances / spread - np.log(spread), axis=(-2, -1))


def best_prior(u: Array, v: Array | None, weights: Array) -> tuple[Prior, float]:
    """The prior with the most evidence for a push along u, shaped by v too if given; and that evidence."""
    rows, columns, lengths_along, lengths_across = _RIDGE if v is None else _SURFACE
    firsts = [features(rows, length, along=True) for length in lengths_along]
    seconds = [features(columns, length, along=False) for length in lengths_across]
    values, slopes = evaluate(u, np.hstack([first.coefficients for first in firsts]))
    across = evaluate(u if v is None else v, np.hstack([second.coefficients for second in seconds]))[0]
    scores = tempered_scores(slopes - bounded(u)[:, None] * values, across, weights)[0]
    options = []
    for first, band in zip(firsts, _split(scores, firsts), strict=True):
        for second, block in zip(seconds, _split(band.T, seconds), strict=True):
            variances = np.multiply.outer(_AMPLITUDES, np.outer(first.variances, second.variances))
            gains = evidence(block.T, variances, weights.sum())
            options.append((Prior(first, second, _AMPLITUDES[gains.argmax()]), float(gains.max())))
    return max(options, key=lambda option: option[1])


def smooth_priors() -> list[Prior]:
    """Priors for a push that only shifts and stretches, by amounts that vary smoothly across it."""
    rows, columns, *_ = _SURFACE
    return [
        Prior(features(rows, np.inf, along=True), features(columns, length, along=False), 1.0)
        for length in (3.0, 1.4)
    ]


def _split(rows: Array, sets: list[Features]) -> list[Array]:
    return np.split(rows, np.cumsum([len(one.variances) for one in sets[:-1]], dtype=int))


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A few features and their slopes on a fine grid, to be looked up for many directions at once."""

    values: Array
    slopes: Array
    variances: Array

    @staticmethod
    def index(u: Array) -> Array:
        return ((bounded(u) + REACH) * 200 + 0.5).astype(np.intp)


@cache
def search_features(*, along: bool) -> Tabulated:
    """The smoothest features of a middling kernel: scores along the push, plain values across it."""
    chosen = features(33, 1.4, along=along)
    grid = np.linspace(-REACH, REACH, int(400 * REACH) + 1)
    values, slopes = evaluate(grid, chosen.coefficients[:, -5:])
    if along:
        values = slopes - grid[:, None] * values
    return Tabulated(values, np.gradient(values, grid, axis=0), chosen.variances[-5:])
