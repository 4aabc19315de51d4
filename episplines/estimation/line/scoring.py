"""How well a 1-D density, or the pilot, explains the sample."""

from collections.abc import Callable

import numpy as np

from episplines.constraints.facts import Facts
from episplines.densities.atomic import AtomicDensity
from episplines.densities.univariate import Univariate
from episplines.estimation.line.atoms import Atoms
from episplines.inputs import Array
from episplines.observations.sample import Sample
from episplines.pilots.line.estimate import Pilot

_MOST_POINTS = 20_000
_LOPSIDED = 2.5
_LEAST_LOG = -700.0


def pilot_log_likelihood(pilot: Pilot, atoms: Atoms, sample: Sample, facts: Facts) -> float:
    """The pilot is symmetric if the facts are, so it cannot speak for lopsided data: they get infinity."""
    if any(_lopsidedness(sample, symmetry.centre[0]) > _LOPSIDED for symmetry in facts.symmetries):
        return np.inf
    smooth = _Smooth(pilot.logpdf, pilot.breakpoints, (facts.lower[0], facts.upper[0]))
    return log_likelihood(AtomicDensity(smooth, atoms.named(atoms.masses)) if atoms else smooth, sample)


class _Smooth(Univariate):
    """A log density as a distribution."""

    def __init__(self, logpdf: Callable[[Array], Array], marks: Array, ends: tuple[float, float]) -> None:
        self._function, self._marks, self._ends = logpdf, marks, ends

    def _logpdf(self, points: Array) -> Array:
        return self._function(points)

    def support(self) -> tuple[float, float]:
        return self._ends

    def landmarks(self) -> Array:
        return self._marks


def log_likelihood(density: Univariate, sample: Sample) -> float:
    """Finite, even where the density vanishes at an observation."""
    return max(sample.thinned(_MOST_POINTS).log_likelihood(density), _LEAST_LOG * sample.size)


def _lopsidedness(sample: Sample, centre: float) -> float:
    """Butler's statistic: the largest surplus on one side, beyond or within any distance, in its errors."""
    points, counts = sample.stand_ins
    surplus = np.cumsum((counts * np.sign(points - centre))[np.argsort(np.abs(points - centre))])
    return float(np.ptp(np.append(surplus, 0)) / np.sqrt(sample.size))
