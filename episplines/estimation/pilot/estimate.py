"""The pilot estimate as the rest of the package sees it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.observations import Sample
from episplines.estimation.pilot.averaging import Average, Branch, average_models, combine, log_total
from episplines.estimation.pilot.curves import Curve, tail_exponents
from episplines.estimation.pilot.grid import quantiles
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array


@dataclass(frozen=True, eq=False)
class Pilot:
    """A smooth density estimate that knows the support, and takes stated shapes as hints."""

    breakpoints: Array
    heavy: tuple[bool, bool]
    description: str
    smoothing: float
    degrees_of_freedom: float
    _curve: Curve = field(repr=False)
    _branches: list[Branch] = field(repr=False)
    _likelihood: Likelihood = field(repr=False)

    def logpdf(self, x: Array) -> Array:
        """The log density, which is finite on the whole support and ignores its holes."""
        return self._curve(np.ravel(x).astype(float)).reshape(np.shape(x))

    def draws(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """(count, len(x)) log densities from the posterior, over models and their parameters."""
        shapes = []
        totals = np.array([log_total(b.corrected.log_weights) for b in self._branches])
        for branch, k in zip(
            self._branches, rng.multinomial(count, np.exp(totals - log_total(totals))), strict=False
        ):
            if k:
                shapes.append(
                    _draw(branch.parametric, k, rng) - branch.start + _draw([branch.corrected], k, rng)
                )
        log_density = self._likelihood.weigh(rng.permutation(np.vstack(shapes)))[2]
        curve = self._curve
        return Curve.through(
            np.maximum(log_density, curve(curve.grid.x) - 10), curve.grid, curve.facts, curve.centre
        )(np.asarray(x, float))


def _draw(parts: list[Average], count: int, rng: np.random.Generator) -> Array:
    totals = np.array([log_total(part.log_weights) for part in parts])
    out = []
    for part, k in zip(parts, rng.multinomial(count, np.exp(totals - log_total(totals))), strict=False):
        if k:
            rows = rng.choice(part.rows, k, p=np.exp(part.log_weights - log_total(part.log_weights)))
            noise = rng.standard_normal((k, 1, part.posterior.modes.shape[1]))
            out.append(part.posterior.candidates.evaluate(part.posterior.parameters(rows, noise), rows)[0])
    return rng.permutation(np.vstack(out))


def estimate_pilot(sample: Sample, facts: Facts) -> Pilot:
    """Average the candidate models of a sample that has a scale."""
    points, counts = sample.stand_ins
    likelihood = Likelihood.of(sample, facts)
    grid = likelihood.grid
    branches = average_models(likelihood, facts)
    low, centre, high = quantiles(points, counts, np.array([0.2, 0.5, 0.8]))
    curve = Curve.through(combine(branches), grid, facts, centre)
    totals = np.array([log_total(b.corrected.log_weights) for b in branches])
    branch = branches[totals.argmax()]
    part = max(branch.parametric, key=lambda part: part.log_weights.max())
    row, correction = (
        part.rows[part.log_weights.argmax()],
        branch.corrected.rows[branch.corrected.log_weights.argmax()],
    )
    name = part.posterior.candidates.names[row] + branch.corrected.posterior.candidates.names[correction]
    freedom = (
        part.posterior.degrees_of_freedom()[row] + branch.corrected.posterior.degrees_of_freedom()[correction]
    )
    leading = part.posterior.candidates.evaluate(part.posterior.modes[[row]], np.array([row]))[0][0]
    heavy = tail_exponents(grid, leading, centre) < 5
    heavy &= np.isinf([facts.lower[0], facts.upper[0]]) & (sample.size > 50)
    mesh = curve.mesh(sample.size, points[0], points[-1], (high - low) / 1.68)
    return Pilot(
        mesh, (bool(heavy[0]), bool(heavy[1])), name, 1.0, float(freedom), curve, branches, likelihood
    )
