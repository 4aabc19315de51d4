"""Parametric starts, each of which brings standardised data near a normal before any layer is added.

A start returns None when it would be no better than plain whitening.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from episplines.inputs import Array
from flowmaps.likelihood.directions import searched_pairs, single_axes
from flowmaps.likelihood.layers import grow
from flowmaps.likelihood.mixtures import fit_mixture
from flowmaps.likelihood.scaling import student_whitening, whitening
from flowmaps.maps.base import Map, squared_norms
from flowmaps.maps.flow import Cloud
from flowmaps.maps.tails import StudentTails

TAIL_INDICES = (1.0, 1.5, 2.5, 3.5, 5.0, 7.0, 10.0, 15.0, 30.0)
_LIGHTEST_INDEX = 100.0
_TAIL_PRICE = 3.0  # nats that heavy tails must gain over normal ones


@dataclass(frozen=True)
class Start:
    """A joint model, fitted after each axis has been normalised alone if `by_axis`.

    Power-law tails are given an index of at least `least_index`; infinity rules them out.
    """

    model: str
    by_axis: bool = False
    least_index: float = np.inf

    def __str__(self) -> str:
        return f"{self.model} after marginals" if self.by_axis else self.model

    def fit(self, data: Cloud, rng: np.random.Generator) -> list[Map] | None:
        marginals = _marginals(data, self.least_index, rng) if self.by_axis else []
        if marginals is None:
            return None
        joint = MODELS[self.model](data.carried(marginals), self.least_index, rng)
        return None if joint is None else marginals + joint


def _normal(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map]:
    return [whitening(data)]


def _turned(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map] | None:
    """Layers in searched directions, before any along the axes can disturb what lies askew to them."""
    scaling = whitening(data)
    layers = grow(data.carried([scaling]), [searched_pairs], rng)
    return [scaling, *layers] if layers else None


def _unturned(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map] | None:
    """No decorrelation, which would blend columns that depend on one another pair by pair."""
    scaling = whitening(data, decorrelate=False)
    return None if data.y.shape[1] < 3 or np.allclose(scaling.matrix, whitening(data).matrix) else [scaling]


def _student(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map] | None:
    scaling = student_whitening(data)
    tails = _tails(data.carried([scaling]), np.arange(data.y.shape[1]), least_index)
    return None if tails is None else [scaling, tails]


def _mixture(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map] | None:
    mixture = fit_mixture(data, rng)
    return None if mixture is None else [mixture]


MODELS: dict[str, Callable[[Cloud, float, np.random.Generator], list[Map] | None]] = {
    "normal": _normal,
    "Student t": _student,
    "Gaussian mixture": _mixture,
    "searched directions": _turned,
    "separate axes": _unturned,
}

STARTS = (
    *(Start(model) for model in MODELS),
    *(Start(model, by_axis=True) for model in ("normal", "Student t", "Gaussian mixture")),
)


def _marginals(data: Cloud, least_index: float, rng: np.random.Generator) -> list[Map] | None:
    dimension = data.y.shape[1]
    found = (_tails(data, np.array([axis]), least_index) for axis in range(dimension))
    tails: list[Map] = [step for step in found if step is not None]
    layers = grow(data.carried(tails), [single_axes], rng)
    return tails + layers or None


def _tails(data: Cloud, axes: Array, least_index: float) -> StudentTails | None:
    """The most likely power-law tails for centred data, if they beat normal ones."""
    if np.isinf(least_index):
        return None
    part = Cloud.at(data.y[:, axes], data.weights)
    squares, size = squared_norms(part.y), data.weights.sum()

    def with_spread(log_spread: float, on: Array) -> StudentTails:
        index = len(axes) * size / (data.weights @ np.log1p(squares / np.exp(log_spread)))
        index = np.clip(index, least_index, _LIGHTEST_INDEX)
        return StudentTails(on.astype(float), np.asarray(index), np.asarray(np.exp(log_spread)))

    def loss(log_spread: float) -> float:
        return -part.carried([with_spread(log_spread, np.arange(len(axes)))]).log_likelihood()

    best = optimize.minimize_scalar(loss, bounds=(-3, 8), options={"xatol": 0.01})
    normal_loss = (
        0.5 * size * len(axes) * np.log(2 * np.pi * np.e * (data.weights @ squares) / size / len(axes))
    )
    return with_spread(best.x, axes) if best.fun + _TAIL_PRICE < normal_loss else None
