"""Posterior draws that meet the constraints: each unconstrained draw is projected just as the estimate was.

This is the projection posterior of Lin and Dunson, "Bayesian monotone regression using Gaussian process
projection".
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from episplines.constraints.facts import sources
from episplines.densities.uncertain import Draws
from episplines.errors import SolverError
from episplines.estimation.line import discretise
from episplines.estimation.line.attempt import Result
from episplines.inputs import Array
from episplines.solvers.backends import DefaultBackend

if TYPE_CHECKING:
    from episplines.estimation.line.model import LineModel

COUNT = 199
"""The 5th and the 195th of 199 values cut off exactly 2.5% each."""


def posterior_draws(model: LineModel) -> Draws:
    """Draws for an automatic `model` that has data."""
    backend, rng = DefaultBackend(), np.random.default_rng(0)
    result = _fitted(model)
    attempt = result.attempt
    posed = attempt.pose(attempt.edges, backend)
    basis, grid, link = attempt.basis, posed.program.grid, attempt.link
    x = grid.points[:, 0]
    if model.facts.families:
        logs, penalties, usual = _family_draws(model, x, rng), [], 0.0
    else:
        logs, penalties = model.pilot.draws(x, COUNT, rng), posed.program.objective[1:]
        mean = model.guide.tempered(x, within=basis.landmarks[[0, -1]])
        logs = np.maximum(logs - model.pilot.logpdf(x), -_DEEPEST) + mean
        usual = discretise.imitate(basis, grid, link, mean)[0]
    solved = []
    for log_density in logs:
        program = copy(posed.program)
        shift = discretise.imitate(basis, grid, link, log_density)[0] - usual if penalties else 0.0
        program.objective = [
            *discretise.guide_likelihood(basis, grid, link, model.guide, log_density),
            *(replace(penalty, centre=penalty.centre + shift) for penalty in penalties),
        ]
        start = result.solution.point.x
        solution = attempt.solve(replace(posed, program=program), backend, start)[1]
        if solution.is_feasible:
            solved.append(solution.point.x)
    if len(solved) < 0.8 * COUNT:
        raise SolverError(f"only {len(solved)} of {COUNT} posterior draws could be brought to meet the constraints")
    return Draws(result.density._state(), np.array(solved))


_DEEPEST = 30.0


def _fitted(model: LineModel) -> Result:
    result = model.search(DefaultBackend())
    if not result.passed:
        raise SolverError(f"bands need the automatic fit, but {result.complaint()}")
    return result


def _family_draws(model: LineModel, x: Array, rng: np.random.Generator) -> Array:
    """Log densities from Laplace's approximation, around the family's best member under no other fact."""
    facts = model.facts
    assert model.sample
    free = _fitted(model.restated(sources(facts.supports, facts.exclusions, facts.lattices, facts.families)))
    basis, point = free.attempt.basis, free.solution.point
    convex, remainder = point.hessians(np.zeros(len(point.values)))
    information = model.sample.size * (convex if remainder is None else convex + remainder)
    information[0, 0] *= 1 + 1e-9
    information[0, 0] += 1e-9  # under truncation, nothing else pins the constant
    values, vectors = np.linalg.eigh(np.linalg.inv(information)[1:, 1:])
    steps = rng.standard_normal((50 * COUNT, len(values))) * np.sqrt(np.abs(values)) @ vectors.T
    members = point.x[1:] + steps
    members = members[np.all((members > basis.limits[0]) & (members < basis.limits[1]), axis=1)][:COUNT]
    logs = -members @ basis.rows(x)[:, 1:].T
    return logs - logs.max(axis=1, keepdims=True)
