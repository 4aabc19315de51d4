"""Stated shapes as a prior: densities that break them count for less, as do poles at a bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import numpy as np

from episplines.constraints.facts import Facts
from episplines.constraints.records import Box
from episplines.inputs import Array
from episplines.numerics.vectors import gaps_of
from episplines.pilots.line.likelihood import Likelihood

MAX_PENALTY = 5.0  # bounded, so that the data can still speak against a false shape
FIRMNESS = 60.0  # the penalty for each unit of probability that a shape would have to move
POLE_PENALTY = 5.0
FAINTEST_POLE = 0.07  # a density that grows as a lower power of the distance to a bound has no pole

# How far curves must be raised or lowered to take a shape, by the signs of its slope in turn.
ENVELOPES: dict[tuple[int, ...], Callable[[Array], Array]] = {
    (-1,): lambda y: y - np.minimum.accumulate(y, axis=1),
    (1,): lambda y: ENVELOPES[-1,](y[:, ::-1])[:, ::-1],
    (1, -1): lambda y: np.minimum(ENVELOPES[-1,](-y), ENVELOPES[1,](-y)),
    (-1, 1): lambda y: np.minimum(ENVELOPES[-1,](y), ENVELOPES[1,](y)),
}


@dataclass(frozen=True, eq=False)
class Hints:
    """For each stated shape: what it is about, the signs of that curve's slope, and the bins where it holds.

    For each bound, the two bins next to it and the log ratio of their distances from it. The values of
    statistics are no hints, so a limit that does not bind changes nothing.
    """

    likelihood: Likelihood
    shapes: list[tuple[str, tuple[int, ...], slice]]
    bounds: list[tuple[int, int, float]]

    @classmethod
    def of(cls, likelihood: Likelihood, facts: Facts) -> Hints:
        """Read the hard shapes of the density and of the hazard from the facts."""
        grid = likelihood.grid
        stated: list[tuple[str, tuple[int, ...], Box]] = [
            ("pdf", (1, -1), peak.region) for peak in facts.peaks
        ]
        stated += [("hazard", shape.signs, shape.region) for shape in facts.hazards if shape.weight is None]
        for bound in facts.derivatives:
            lower, upper = bound.limits_on(log=True) or (-np.inf, np.inf)
            if bound.weight is None and lower >= 0:
                stated.append(("pdf" if bound.order == 1 else "slope", (-1,), bound.region))
            elif bound.weight is None and upper <= 0 and bound.order == 1:
                stated.append(("pdf", (1,), bound.region))
        shapes = []
        for curve, signs, region in stated:
            first, last = grid.x.searchsorted([region.lower[0], region.upper[0]]).tolist()
            if last - first > 2:
                shapes.append((curve, signs, slice(first, last)))
        # A hazard that falls at first is the mark of early failures, which do crowd at the start.
        early = any(shape.signs[0] < 0 for shape in facts.hazards)
        bounds = [
            (outer, inner, log((grid.x[inner] - at) / (grid.x[outer] - at)))
            for at, outer, inner in [(facts.lower[0], 0, 1), (facts.upper[0], -1, -2)][early:]
            if at == grid.knots[outer]
        ]
        return cls(likelihood, shapes, bounds)

    @property
    def is_light(self) -> bool:
        """Whether a stated shape rules out a tail that is heavier than an exponential one."""
        return any(c == "slope" or (c == "hazard" and signs[-1] > 0) for c, signs, _ in self.shapes)

    @property
    def rising(self) -> Array:
        """On which sides a stated shape has the density rise all the way to the bound."""
        last = len(self.likelihood.counts)
        left = any(c != "slope" and signs[0] < 0 and not bins.start for c, signs, bins in self.shapes)
        right = any(c == "pdf" and signs[-1] > 0 and bins.stop == last for c, signs, bins in self.shapes)
        return np.array([left, right])

    @property
    def cases(self) -> tuple[str, ...]:
        """What the shapes say of the kind of density, as the endings of the names of learned constants."""
        is_bathtub = any(curve == "hazard" and signs == (-1, 1) for curve, signs, _ in self.shapes)
        is_monotone = (
            any(curve == "pdf" and len(signs) == 1 for curve, signs, _ in self.shapes) and self.rising.any()
        )
        holds = {"monotone": is_monotone, "light": self.is_light, "bathtub": is_bathtub}
        return tuple(f", when {case}" for case in holds if holds[case])

    def log_plausibility(self, masses: Array) -> Array:
        """A log prior, at most zero, for each row of bin probabilities."""
        total, widths = np.zeros(len(masses)), self.likelihood.grid.open_widths
        for curve, signs, bins in self.shapes:
            if curve == "pdf":
                total += FIRMNESS * ENVELOPES[signs](masses[:, bins] / widths[bins]) @ widths[bins]
            elif curve == "hazard":
                total += FIRMNESS * self._hazard_breach(masses, signs, bins)
            else:
                total += (
                    FIRMNESS / 3 * _log_convexity(masses[:, bins], self.likelihood.grid.x[bins], widths[bins])
                )
        total = MAX_PENALTY * np.expm1(-total / MAX_PENALTY)
        for outer, inner, run in self.bounds:
            rise = np.log(
                np.maximum(masses[:, outer] / masses[:, inner] * (widths[inner] / widths[outer]), 1)
            )
            penalty = POLE_PENALTY * (1 - 0.8 * self.likelihood.censored)
            total += penalty * np.expm1(rise * rise * -((run * FAINTEST_POLE) ** -2))
        return total

    def _hazard_breach(self, masses: Array, signs: tuple[int, ...], bins: slice) -> Array:
        """The mean change in the log hazard that the shape asks for, over the failures that can be seen."""
        survival = masses[:, ::-1].cumsum(axis=1)[:, ::-1] - masses / 2
        log_hazard = np.log(masses / survival / self.likelihood.grid.open_widths)
        # The grid's end raises the hazard of the last bins, so what lies beyond the data counts for little.
        weights = self.likelihood.sight(masses) * survival / (survival + 0.02)
        return np.vecdot(np.minimum(ENVELOPES[signs](log_hazard[:, bins]), 1), weights[:, bins])


def _log_convexity(masses: Array, x: Array, widths: Array) -> Array:
    """Grows with each upward bend of the log density, times the mass on its lighter side."""
    density = masses / widths
    below = masses.cumsum(axis=1)
    before = (below - masses / 2)[:, 1:-1]
    bends = np.maximum(gaps_of(gaps_of(np.log(density)) / gaps_of(x)), 0)
    width = below[:, -1] ** 2 / np.vecdot(masses, density)
    return width * np.vecdot(bends, np.minimum(before, below[:, -1:] - before))
