"""Posterior draws that meet the constraints: each unconstrained draw is projected onto them.

This is the projection posterior of Lin and Dunson, "Bayesian monotone regression using Gaussian process
projection", in the metric of the fit's own objective.
"""

from dataclasses import replace

import numpy as np

from episplines.densities.uncertain import Draws
from episplines.errors import SolverError
from episplines.estimation.driver import Result
from episplines.estimation.integrals import Integrals
from episplines.estimation.line.aims import guide_likelihood
from episplines.estimation.line.departure import Reach, Stiffness
from episplines.estimation.line.hazards.isotonic import with_hazards
from episplines.estimation.line.space import LineSpace
from episplines.estimation.problem import Problem
from episplines.estimation.projection import projected
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from episplines.pilots.line.estimate import Pilot
from episplines.solvers.problem import Rows

COUNT = 199
"""The 5th and the 195th of 199 values cut off exactly 2.5% each."""
_DEEPEST = 30.0
"""How many nats a draw may lie below the estimate. Any lower is the same as zero, and harder to solve."""


def projected_draws(result: Result, pilot: Pilot) -> Draws:
    """The pilot's draws, as splines on which the facts of `result` hold."""
    space, problem = result.space, result.problem
    estimate = result.solution.point.x
    problem = _with_falling_tails(problem, space, estimate)
    objective = [part for part in problem.objective if not isinstance(part, Stiffness | Reach)]
    shapes = replace(problem, objective=objective, integrals=replace(problem.integrals, terms=()))
    drawn = _imitations(space, estimate, problem.scale, pilot)
    if len(problem.lower) <= (problem.constant is not None) and not space.facts.statistics:
        return packed(result, projected(shapes, estimate, drawn))  # the mass can be put right afterwards
    # As in the fit, the hard shapes come first, and the prior for statistics has no say in them.
    hard = [rows for rows in problem.region.rows if np.isinf(rows.softness)]
    mass = Integrals(tuple(rows for rows in problem.integrals.rows if not rows.owner), (), {})
    drawn = projected(
        replace(shapes, region=replace(problem.region, rows=hard), integrals=mass), estimate, drawn
    )
    return packed(result, projected(problem, estimate, drawn))


def _with_falling_tails(problem: Problem, space: LineSpace, estimate: Array) -> Problem:
    """A tail goes on from the slope at the mesh's end, which in a draw can be flat by chance."""
    sides = [side for side, tail in enumerate(space.basis.tails) if tail and tail.kind == "linear"]
    if not sides:
        return problem
    decays = space.atoms.padded(
        np.array([space.basis.end_rows[k, 1] * space.basis.tails[k].length for k in sides])
    )
    rows = Rows(decays, np.minimum(decays @ estimate, 1), np.inf)
    return replace(problem, region=replace(problem.region, rows=[*problem.region.rows, rows]))


def _imitations(space: LineSpace, estimate: Array, scale: Array, pilot: Pilot) -> Array:
    """Coefficients that follow each of the pilot's draws, by least squares."""
    basis, link, size = space.basis, space.link, space.basis.size
    x, widths = gauss(basis.landmarks, 2)
    # A rival lies elsewhere than the pilot, so it borrows the pilot's errors at the like place.
    (middle, spread), (own_middle, own_spread) = space.lead.frame, space.guide.frame
    like = np.clip(own_middle + (x - middle) * (own_spread / spread), *space.support) if space.rival else x
    drawn = pilot.draws(like, COUNT, np.random.default_rng(0))
    mean, masses = space.lead.tempered(x), np.exp(drawn[:, len(x) :])
    # Where tempering has raised the mean, a draw that lies above the pilot must not be raised again.
    highest = np.maximum(drawn[:, : len(x)] - space.guide.tempered(like), 0)
    logs = mean + np.clip(drawn[:, : len(x)] - pilot.logpdf(like), -_DEEPEST, highest)
    logs += np.log1p(-masses.sum(axis=1, keepdims=True))
    if space.facts.hazards or space.facts.curves:
        clarity = np.interp(x, space.grid.points[:, 0], guide_likelihood(space, space.guide).clarity)
        logs = with_hazards(space.facts, x, logs, masses @ (space.atoms.places[:, None] > x), clarity)
    rows, weights = basis.rows(x), np.sqrt(widths * np.exp(mean) + 1e-2 / len(x))
    misses = (-logs if link.is_log else np.exp(logs)) - rows @ estimate[:size]
    rows = rows * scale[:size]
    weights /= rows.sum(axis=1)
    changes = np.linalg.pinv(rows * weights[:, None], 1e-9) * weights @ misses.T
    return np.hstack(
        [estimate[:size] + changes.T * scale[:size], -drawn[:, len(x) :] if link.is_log else masses]
    )


def packed(result: Result, solved: Array) -> Draws:
    """The coefficients that met the facts, as draws like the result's density."""
    solved = solved[np.isfinite(solved).all(axis=1)]
    if len(solved) < 0.8 * COUNT:
        raise SolverError(
            f"only {len(solved)} of {COUNT} posterior draws could be brought to meet the constraints"
        )
    if not result.space.atoms:
        return Draws(result.density._state(), solved)
    splines, masses = zip(*map(result.space.parted, solved), strict=True)
    return Draws(result.density._state(), np.array(splines), np.array(masses))
