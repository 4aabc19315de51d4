"""Nearness to a reference density."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from episplines.constraints.base import Constraint, check_choice, frozen
from episplines.constraints.declarations import Declarations
from episplines.errors import InputError
from episplines.inputs import Array, as_number, as_positive

_LANDMARK_SHARES = np.array([1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.15, 0.3, 0.45])


def _kl(reference: Array, log_density: Array) -> tuple[Array, Array, Array]:
    # r log(r / p) - r + p integrates to the divergence, and is never negative.
    density = np.exp(log_density)
    with np.errstate(divide="ignore", invalid="ignore"):
        weighted = np.where(reference > 0, reference * (np.log(reference) - log_density), 0.0)
    return weighted - reference + density, density - reference, density


def _l2(reference: Array, log_density: Array) -> tuple[Array, Array, Array]:
    density = np.exp(log_density)
    gap = density - reference
    return gap**2, 2 * gap * density, 2 * density * (gap + density)


def _hellinger(reference: Array, log_density: Array) -> tuple[Array, Array, Array]:
    root = np.exp(log_density / 2)
    gap = root - np.sqrt(reference)
    return gap**2 / 2, gap * root / 2, root * (gap + root) / 4


# Each metric's integrand, and the power of the metric that it integrates to.
_METRICS = {"kl": (_kl, 1), "l2": (_l2, 2), "hellinger": (_hellinger, 2)}


def _remembering(reference: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The same function, but not called again on the points of its last call: a solver's grid stays put."""
    last = np.empty(0), np.empty(0)

    def heights(points: Array) -> Array:
        nonlocal last
        known = last
        if not np.array_equal(known[0], points):
            known = last = points.copy(), reference(points)
        return known[1].copy()

    return heights


@frozen
class Near(Constraint):
    """The fit p lies `within` a distance of a reference r: a distribution with a `pdf`, or a function.

    "kl" is the integral of r log(r / p), "l2" the root of the integral of (p - r)^2, and "hellinger"
    the root of half the integral of (sqrt p - sqrt r)^2. With `within=0` and `.soft(w)`, the fit pays w times
    the divergence; for "kl" that is a prior worth w observations drawn from the reference.
    """

    reference: Any
    within: float
    metric: str = field(default="kl")

    def __post_init__(self) -> None:
        if not callable(getattr(self.reference, "pdf", self.reference)):
            raise InputError(f"Near's reference must have a pdf or be a function, not {self.reference!r}")
        self._require("within", lambda value, name: as_number(value, name) and as_positive(value, name))
        check_choice(self.metric, "Near's metric", _METRICS)

    def declare(self, facts: Declarations) -> None:
        if self.within == 0 and not facts.is_soft:
            raise InputError(
                f"no spline equals its reference, so {self!r} needs a within above zero, or .soft()"
            )
        pdf = getattr(self.reference, "pdf", self.reference)
        reference = _remembering(facts.on_points(lambda x: np.atleast_1d(pdf(x)), None))
        term, power = _METRICS[self.metric]
        facts.bound_functional(
            lambda points, log_density: term(reference(points), log_density),
            self.within**power,
            landmarks=self._landmarks() if facts.dimension == 1 else (),
            reference=reference,
            metric=self.metric,
        )

    def restate(self, density: Any, achieved: float, multiplier: float) -> tuple[float, float]:
        power = _METRICS[self.metric][1]
        distance = max(achieved, 0.0) ** (1 / power)
        return distance, multiplier * power * distance ** (power - 1)

    def _landmarks(self) -> Array:
        quantile = getattr(self.reference, "ppf", None) or getattr(self.reference, "icdf", None)
        if quantile is None:
            return np.empty(0)
        marks = np.asarray(quantile(np.concatenate([[0.0, 1.0], _LANDMARK_SHARES, 1 - _LANDMARK_SHARES])))
        return marks[np.isfinite(marks)]
