"""The whole model: a parametric start, from the families or the mixtures, times a smooth correction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.pilots.fading import ramp, shares
from episplines.pilots.line import averaging
from episplines.pilots.line.averaging import Average
from episplines.pilots.line.coordinates import Coordinate, coordinates_for
from episplines.pilots.line.corrections import SPECTRA, fit_corrections
from episplines.pilots.line.failures import fit_failures
from episplines.pilots.line.families import fit_families
from episplines.pilots.line.hints import Hints
from episplines.pilots.line.laplace import Posterior
from episplines.pilots.line.likelihood import Likelihood
from episplines.pilots.line.mixtures import Axis, grow_mixtures

MIXTURE_SIZES = 4, 8  # on fewer observations a mixture only puts a peak on each


@dataclass(frozen=True, eq=False)
class Branches:
    """The average of the families, that of the mixtures if it matters, and the corrections to each."""

    starts: list[Average]
    corrected: Average

    @classmethod
    def fit(cls, likelihood: Likelihood, facts: Facts) -> Branches:
        """The posterior for a binned sample."""
        coordinates, hints = coordinates_for(likelihood, facts), Hints.of(likelihood, facts)
        families = Average.of([fit_families(coordinates, likelihood, hints.cases)], hints, sampled=True)
        starts, log_evidence = [families], [families.log_evidence]
        if presence := float(ramp(likelihood.known, *MIXTURE_SIZES)):
            mixtures = Average.of(_compounds(coordinates, likelihood, facts, families), hints)
            presence *= float(ramp(mixtures.log_evidence - families.log_evidence, *averaging.NEGLIGIBLE))
            if presence:
                starts.append(mixtures)
                log_evidence.append(mixtures.log_evidence + np.log(presence))
        masses = np.array([start.estimate for start in starts])
        # The starts' evidence has already paid for any breach of the hints.
        corrections = fit_corrections(
            masses, log_evidence - hints.log_plausibility(masses), likelihood, facts
        )
        return cls(starts, Average.of([corrections], hints))

    @cached_property
    def origins(self) -> Array:
        """Which start each member of `corrected` grows from."""
        return np.array([row // len(SPECTRA) for _, row in self.corrected.members])

    @cached_property
    def probabilities(self) -> Array:
        """The posterior probability of each start."""
        return np.bincount(self.origins, self.corrected.weights, len(self.starts))

    @cached_property
    def masses(self) -> Array:
        """The estimate's bin probabilities."""
        return self.corrected.weights @ self.corrected.masses[:, 0]

    @property
    def extras(self) -> Array:
        """The leading model's parameters for the jumps and the atoms."""
        posterior, row = self.corrected.leader
        return posterior.split(posterior.modes[row])[1]

    def draw(self, count: int, rng: np.random.Generator, heat: float) -> Array:
        """Bin probabilities from the posterior, with the uncertainty of both factors.

        The log posterior is divided by `heat`.
        """
        chosen = rng.choice(len(self.origins), count, p=self.corrected.weights)
        drawn = self.corrected.draw(chosen, rng)
        for origin, start in enumerate(self.starts):
            rows = (self.origins[chosen] == origin).nonzero()[0]
            weights = shares(np.log(start.weights) / heat)
            drawn[rows] *= (
                start.draw(rng.choice(len(weights), len(rows), p=weights), rng, heat) / start.estimate
            )
        return drawn / drawn.sum(axis=1, keepdims=True)


def _compounds(
    coordinates: list[Coordinate], likelihood: Likelihood, facts: Facts, rival: Average
) -> list[Posterior]:
    """The mixtures and, for what look like lifetimes, the models with several causes of failure."""
    # Mixtures live in x, and in the coordinate that takes every stated bound to infinity.
    stated = [each for kind in ("bounds", "bound") for each in coordinates if each.kind == kind][:1]
    axes = [Axis.of(coordinate, likelihood) for coordinate in coordinates[:1] + stated]
    leader, row = rival.leader
    extras = leader.split(leader.modes[row])[1]
    found = list(grow_mixtures(axes, likelihood, rival.log_evidence, rival.estimate, extras))
    presence = 1.0 if facts.hazards else min(10 * likelihood.censored, 1)
    if presence and stated and stated[0].kind == "bound":
        failures = fit_failures(stated[0], likelihood, rival.hints.cases)
        found.append(replace(failures, log_evidence=failures.log_evidence + np.log(presence)))
    return found
