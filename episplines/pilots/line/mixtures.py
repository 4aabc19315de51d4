"""Mixtures, grown one component at a time for as long as the sample asks for more."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

from episplines.inputs import Array
from episplines.pilots.fading import log_total, ramp
from episplines.pilots.line.bumps import Bump, find_bumps
from episplines.pilots.line.coordinates import Coordinate
from episplines.pilots.line.laplace import Evaluation, Posterior, approximate
from episplines.pilots.line.learned import with_variants
from episplines.pilots.line.likelihood import Likelihood

MAX_COMPONENTS, FEW_COMPONENTS = 24, 6  # the second limit holds where each step is costly
MANY_COMPONENTS = 10
BLATANT = 0.005  # past many components, the log-likelihood that a bump must promise for each observation
# The priors of a component's mean, log deviation and log weight are sinh of a normal, times these.
# Their long tails let a component be far narrower or further away than the rest.
SPREADS = np.array([[1.2], [0.85], [0.65]])
STRETCH = 0.7
_REACHES = SPREADS / STRETCH
TOLERANCE = 0.03  # in log-likelihood: a mixture's posterior has long, flat ridges
KERNELS = {"x": "normal", "bound": "lognormal", "bounds": "logit-normal", "angle": "von Mises"}
# Another component fades in with the last one's gain in log evidence, or with the log-likelihood that
# a bump promises.
WORTHWHILE, UNEXPLAINED = (-0.5, 1.5), (4.5, 6.5)


class Axis(NamedTuple):
    """A coordinate in which the sample is about standard normal."""

    kind: str
    values: Array
    log_slope: Array
    unit: float

    @classmethod
    def of(cls, coordinate: Coordinate, likelihood: Likelihood) -> Axis:
        """Standardise by the line through the normal probability plot, which allows for censoring."""
        weights, u = likelihood.rough, coordinate.values
        scores = ndtri(likelihood.levels) * np.sign(u[-1] - u[0]) * (coordinate.kind != "angle")
        mean, shift = weights @ u, weights @ scores
        unit = float(np.sqrt(weights @ (u - mean) ** 2 / (weights @ (scores - shift) ** 2 or 1)))
        return cls(coordinate.kind, (u - mean) / unit + shift, coordinate.log_slope, unit)

    def component(self, bump: Bump, likelihood: Likelihood) -> tuple[float, float, float]:
        """A bump's mean, log deviation, and log weight beside others that weigh 1."""
        width = bump.width * likelihood.grid.widths[bump.at] / self.unit
        return self.values[bump.at], self.log_slope[bump.at] + log(width), log(bump.share / (1 - bump.share))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Mixtures of one number of components, with a row for each start along each axis."""

    axes: list[Axis]
    components: int
    values: Array
    log_slopes: Array

    @classmethod
    def along(cls, axes: list[Axis], components: int) -> Mixtures:
        """One row for each of `axes`."""
        values, log_slopes = (
            np.array([axis.values for axis in axes]),
            np.array([axis.log_slope for axis in axes]),
        )
        return cls(axes, components, values, log_slopes)

    @cached_property
    def tags(self) -> list[tuple[str, ...]]:
        """The learned constants of each row's prior."""
        more = ("mixture: each component past two",) * (self.components - 2)
        return [with_variants(f"mixture: normal in {axis.kind}", "mixture", *more) for axis in self.axes]

    def name(self, row: int) -> str:
        """What the report calls the mixture."""
        return f"{self.components}-component {KERNELS[self.axes[row].kind]} mixture"

    @cached_property
    def centre(self) -> Array:
        """The prior's centre: the more components, the narrower each."""
        return np.array([[0], [-0.7 * np.log(self.components)], [0]])

    def own(self, parameters: Array) -> Array:
        """The parameters of the components, as (m, 3, components), without the extra ones."""
        return parameters[..., : 3 * self.components].reshape(-1, 3, self.components)

    def natural(self, parameters: Array) -> Array:
        """Means, log deviations and log weights, as (m, 3, components)."""
        return self._from_stretched(STRETCH * self.own(parameters))

    def _from_stretched(self, stretched: Array) -> Array:
        return self.centre + _REACHES * np.sinh(stretched)

    def standard(self, natural: Array) -> Array:
        """The inverse of `natural`."""
        return np.arcsinh((natural - self.centre) / _REACHES).reshape(len(natural), -1) / STRETCH

    def evaluate(self, parameters: Array, rows: Array) -> Evaluation:
        """Log densities, and their derivatives on demand."""
        stretched = STRETCH * self.own(parameters)
        mean, log_deviation, log_weight = self._from_stretched(stretched).transpose(1, 0, 2)[..., None]
        sharpness = np.exp(-log_deviation.clip(-100, 100))
        z = self.values.take(rows, 0)[:, None] - mean
        slope = sharpness
        if self.axes[0].kind == "angle":  # distances are chords, which makes the components von Mises
            diameter = 2 / self.axes[0].unit
            z, slope = diameter * np.sin(z / diameter), sharpness * np.cos(z / diameter)
        z *= sharpness
        terms = (log_weight - log_deviation) - z * z / 2
        top = terms.max(axis=1, keepdims=True)
        parts = np.exp(np.maximum(terms - top, -300))
        total = parts.sum(axis=1, keepdims=True)

        def scores() -> Array:
            shares = parts / total
            pulls = shares * z
            natural = np.concatenate([pulls * slope, pulls * z - shares, shares], axis=1)
            natural *= (SPREADS * np.cosh(stretched)).reshape(len(rows), -1, 1)
            return natural

        return (top + np.log(total))[:, 0] + self.log_slopes.take(rows, 0), scores

    def log_labellings(self, posterior: Posterior) -> Array:
        """The log of how many copies of each mode the relabelling of components gives.

        That is components! when they all differ, and fewer when the posterior cannot tell some apart.
        """
        modes = self.own(posterior.modes)[..., None]
        variances = self.own(posterior.variances)[..., None]
        distances = ((modes - modes.mT) ** 2 / (variances + variances.mT)).sum(axis=1)
        alike = np.exp(-distances / 4).sum(axis=2)
        # Each of a set of k alike components takes a k-th of log k!.
        return gammaln(self.components + 1) - (gammaln(alike + 1) / alike).sum(axis=1)

    def predictive(self, posterior: Posterior, rows: Array) -> Array:
        """Bin probabilities with each component widened by the uncertainty of its mean."""
        modes = posterior.modes[rows]
        natural = self.natural(modes)
        slopes = SPREADS[0] * np.cosh(STRETCH * self.own(modes)[:, 0])
        variances = self.own(posterior.variances[rows])[:, 0] * slopes**2
        # The survivors keep a hidden component from moving into sight, which its variance does not know.
        nearest = np.abs(self.values[rows, None] - natural[:, 0, :, None]).argmin(axis=2)
        variances *= posterior.likelihood.clarity[nearest] ** 2
        natural[:, 1] = np.log(np.exp(2 * natural[:, 1]) + variances) / 2
        return posterior.weigh(np.hstack([self.standard(natural), posterior.split(modes)[1]]), rows)[1]


def grow_mixtures(
    axes: list[Axis], likelihood: Likelihood, rival_evidence: float, rival_masses: Array, rival_extras: Array
) -> Iterator[Posterior]:
    """Posteriors for more and more components, while they gain on a rival or a peak is unexplained."""
    single = np.zeros((3, 1))
    bumps = find_bumps(likelihood.completed(rival_masses, rival_extras), rival_masses)
    unexplained = bumps[0].promise
    # With no peak to explain, a mixture that trails the rival is not worth finishing.
    floor = rival_evidence + np.log(likelihood.known) - 10 * max(unexplained - UNEXPLAINED[0], 0) ** 2
    # For each axis that is still growing: its starts, its best evidence so far, and how far it has faded.
    growing = [
        (
            axis,
            single[None] if axis.kind == "angle" else _children(single, axis, bumps, likelihood),
            rival_evidence,
            1.0,
        )
        for axis in axes
    ]
    most = FEW_COMPONENTS if likelihood.is_costly else MAX_COMPONENTS
    while growing and (components := growing[0][1].shape[2]) <= most:
        mixtures = Mixtures.along([axis for axis, starts, *_ in growing for _ in starts], components)
        natural = np.concatenate([starts for _, starts, *_ in growing])
        natural[:, 2] -= natural[:, 2].sum(axis=1, keepdims=True) / components  # as the prior likes best
        log_priors = likelihood.log_priors(mixtures.tags)
        posterior = approximate(
            mixtures, mixtures.standard(natural), log_priors, likelihood, 1, floor, enough=TOLERANCE
        )
        evidence = (posterior.log_evidence + mixtures.log_labellings(posterior)).reshape(len(growing), -1)
        best = evidence.max(axis=1)
        # The starts often reach one mode, which must count once.
        shift = best - log_total(evidence) + np.log([presence for *_, presence in growing])
        yield replace(posterior, log_evidence=(evidence + shift[:, None]).ravel())
        parents, growing = growing, []
        for place, (axis, _, record, presence) in enumerate(parents):
            gain = ramp(best[place] - record, *WORTHWHILE)
            if not gain and unexplained <= UNEXPLAINED[0]:
                continue
            row = place * evidence.shape[1] + evidence[place].argmax()
            masses, extras = posterior.masses[row], posterior.split(posterior.modes[row])[1]
            bumps = find_bumps(likelihood.completed(masses, extras), masses)
            presence *= max(gain, ramp(min(bumps[0].promise, unexplained), *UNEXPLAINED))
            if components >= MANY_COMPONENTS:
                presence *= ramp(bumps[0].promise - BLATANT * likelihood.known, *UNEXPLAINED)
            if presence > 1e-3:
                starts = _children(mixtures.natural(posterior.modes[row])[0], axis, bumps, likelihood)
                growing.append((axis, starts, max(record, best[place]), presence))


def _children(mixture: Array, axis: Axis, bumps: list[Bump], likelihood: Likelihood) -> Array:
    """Starts with one more component: each bump added, and the widest split in two ways."""
    widest = (mixture[1] + mixture[2]).argmax()
    shift = 0.8 * exp(mixture[1, widest])
    found = np.empty((len(bumps) + 2, 3, mixture.shape[1] + 1))
    found[..., :-1] = mixture
    found[:-2, :, -1] = [axis.component(bump, likelihood) for bump in bumps]
    found[:-2, 2, -1] += np.logaddexp.reduce(mixture[2])
    found[-2:, :, -1] = mixture[:, widest] + [(shift, -0.5, -0.7), (0, 0.3, -0.7)]
    found[-2:, :, widest] += [(-shift, -0.5, -0.7), (0, -0.7, -0.7)]
    return found
