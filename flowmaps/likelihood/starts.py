"""Parametric starts, each of which brings standardised data near a normal before any layer is added.

A start returns None when it would be no better than plain whitening.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from episplines.inputs import Array
from flowmaps.likelihood.layers import free_pairs, grow, single_axes
from flowmaps.likelihood.mixtures import fit_mixture, with_background
from flowmaps.likelihood.scaling import student_whitening, whitening
from flowmaps.maps.base import Map, squared_norms
from flowmaps.maps.flow import Cloud
from flowmaps.maps.tails import Asinh, StudentTails

TAIL_INDICES = (1.0, 1.5, 2.5, 3.5, 5.0, 7.0, 10.0, 15.0, 30.0)
_LIGHTEST_INDEX = 100.0
_TAIL_POINTS = 20_000
_TAIL_PRICE = 3.0  # nats that heavy tails must gain over normal ones


@dataclass(frozen=True)
class Start:
    """A joint model, fitted after each axis has been normalised alone if `by_axis`.

    A Student t is given a tail index of at least `least_index`. The `bounded` axes get no long
    tails, which would heap mass on a bound, or after a logarithm leave no mean.
    """

    model: str
    by_axis: bool = False
    least_index: float = 1.0
    bounded: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return f"{self.model} after marginals" if self.by_axis else self.model

    def fit(self, data: Cloud, rng: np.random.Generator) -> list[Map] | None:
        marginals = _marginals(data, self, rng) if self.by_axis else []
        if marginals is None:
            return None
        joint = MODELS[self.model](data.carried(marginals), self, rng)
        return None if joint is None else marginals + joint


def _normal(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map]:
    return [whitening(data)]


def _turned(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map] | None:
    """Layers in searched directions, before any along the axes can disturb what lies askew to them."""
    scaling = whitening(data)
    layers = grow(data.carried([scaling]), [free_pairs], rng)
    return [scaling, *layers] if layers else None


def _unturned(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map] | None:
    """No decorrelation, which would blend columns that depend on one another pair by pair."""
    scaling = whitening(data, decorrelate=False)
    return None if np.allclose(scaling.matrix, whitening(data).matrix) else [scaling]


def _student(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map] | None:
    if start.bounded:
        return None
    scaling = student_whitening(data)
    scaled, size = data.carried([scaling]), data.weights.sum()

    def tails(log_spread: float) -> StudentTails:
        logs = np.log1p(squared_norms(scaled.y) / np.exp(log_spread))
        index = np.clip(data.y.shape[1] * size / (data.weights @ logs), start.least_index, _LIGHTEST_INDEX)
        return StudentTails(np.asarray(index), np.exp(np.asarray(log_spread)))

    best = optimize.minimize_scalar(
        lambda log_spread: -scaled.carried([tails(log_spread)]).log_likelihood(),
        bounds=(-3, 8),
        options={"xatol": 0.01},
    )
    gain = -best.fun - data.carried([whitening(data)]).log_likelihood()
    return [scaling, tails(best.x)] if gain > _TAIL_PRICE else None


def _mixture(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map] | None:
    mixture = fit_mixture(data, rng)
    if mixture is None:
        return None
    # A wide component would put a spike on a bound, or after an asinh swell the moments.
    return [mixture if start.bounded or start.by_axis else with_background(mixture, data)]


MODELS: dict[str, Callable[[Cloud, Start, np.random.Generator], list[Map] | None]] = {
    "normal": _normal,
    "Student t": _student,
    "Gaussian mixture": _mixture,
    "searched directions": _turned,
    "separate axes": _unturned,
}

STARTS = (
    *(Start(model) for model in MODELS),
    *(Start(model, by_axis=True) for model in ("normal", "Gaussian mixture")),
)


def _marginals(data: Cloud, start: Start, rng: np.random.Generator) -> list[Map] | None:
    axes = (axis for axis in range(data.y.shape[1]) if axis not in start.bounded)
    tails: list[Map] = [step for axis in axes if (step := _long_tails(data, axis))]
    if tails:
        tails.append(whitening(data.carried(tails), decorrelate=False))
    return tails + grow(data.carried(tails), [single_axes], rng) or None


def _long_tails(data: Cloud, axis: int) -> Asinh | None:
    """The most likely Johnson map for one standardised axis, if it beats leaving the axis alone."""
    x, shares = data.y[:_TAIL_POINTS, axis], data.weights[:_TAIL_POINTS] / data.weights[:_TAIL_POINTS].sum()

    def loss(parameters: Array) -> tuple[float, Array]:
        """Minus the profile log-likelihood, and its gradient in the centre and the log of the scale."""
        offset, scale = x - parameters[0], np.exp(parameters[1])
        u, radius = np.arcsinh(offset / scale), np.hypot(offset, scale)
        u -= shares @ u
        variance = shares @ u**2
        pull = u / variance / radius
        gradient = np.array([-pull - offset / radius**2, (scale / radius) ** 2 - pull * offset]) @ shares
        return 0.5 * np.log(variance) + shares @ np.log(radius), gradient

    # The scale has a floor, or the short tail of skewed data would end in a cliff.
    best = optimize.minimize(loss, np.zeros(2), jac=True, bounds=[(-4, 4), (np.log(0.4), 4)], tol=1e-5)
    gain = data.weights.sum() * (0.5 * np.log(shares @ (x - shares @ x) ** 2) - best.fun)
    return (
        Asinh(*map(np.asarray, (float(axis), best.x[0], np.exp(best.x[1]))))
        if gain > 2 * _TAIL_PRICE
        else None
    )
