"""Posterior draws that meet the constraints: each unconstrained draw is projected just as the estimate was.

This is the projection posterior of Lin and Dunson, "Bayesian monotone regression using Gaussian process
projection".
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from episplines.constraints.facts import sources
from episplines.densities.uncertain import Draws
from episplines.errors import SolverError
from episplines.estimation.line import discretise
from episplines.estimation.line.attempt import Result
from episplines.estimation.objective import LogLikelihood
from episplines.estimation.program import Program
from episplines.solvers.backends import DefaultBackend

if TYPE_CHECKING:
    from episplines.estimation.line.model import LineModel

COUNT = 199
"""The 5th and the 195th of 199 values cut off exactly 2.5% each."""
_DEEPEST = 30.0
"""How many nats a draw may lie below the estimate. Any lower is the same as zero, and harder to solve."""


def posterior_draws(model: LineModel) -> Draws:
    """Draws for an automatic `model` that has data."""
    backend = DefaultBackend()
    result = _fitted(model)
    attempt = result.attempt
    posed = attempt.pose(attempt.edges, backend)
    make = _family_objectives if model.facts.families else _pilot_objectives
    solved = []
    for objective in make(model, attempt.basis, posed.program, np.random.default_rng(0)):
        program = copy(posed.program)
        program.objective = objective
        solution = attempt.solve(replace(posed, program=program), backend, result.solution.point.x)[1]
        if solution.is_feasible:
            solved.append(solution.point.x)
    if len(solved) < 0.8 * COUNT:
        raise SolverError(
            f"only {len(solved)} of {COUNT} posterior draws could be brought to meet the constraints"
        )
    return Draws(result.density._state(), np.array(solved))


def _fitted(model: LineModel) -> Result:
    result = model.search(DefaultBackend())
    if not result.passed:
        raise SolverError(f"bands need the automatic fit, but {result.complaint()}")
    return result


def _pilot_objectives(
    model: LineModel, basis: Any, program: Program, rng: np.random.Generator
) -> Iterator[list[Any]]:
    """The fit's own objective, with each of the pilot's draws in the pilot's place."""
    grid, link, x = program.grid, program.link, program.grid.points[:, 0]
    mean = model.guide.tempered(x, within=basis.landmarks[[0, -1]])
    usual = discretise.imitate(basis, grid, link, mean)[0]
    for change in model.pilot.draws(x, COUNT, rng) - model.pilot.logpdf(x):
        log_density = mean + np.maximum(change, -_DEEPEST)
        shift = discretise.imitate(basis, grid, link, log_density)[0] - usual
        penalties = [replace(penalty, centre=penalty.centre + shift) for penalty in program.objective[1:]]
        yield discretise.guide_likelihood(basis, grid, link, model.guide, log_density) + penalties


def _family_objectives(
    model: LineModel, basis: Any, program: Program, rng: np.random.Generator
) -> Iterator[list[Any]]:
    """The divergence from each Laplace draw around the family's best member, under no other fact."""
    facts = model.facts
    assert model.sample
    free = _fitted(model.restated(sources(facts.supports, facts.exclusions, facts.lattices, facts.families)))
    family, point = free.attempt.basis, free.solution.point
    convex, remainder = point.hessians(np.zeros(len(point.values)))
    information = model.sample.size * (convex if remainder is None else convex + remainder)
    information[0, 0] += 1e-9 * model.sample.size  # under truncation, nothing else pins the constant
    values, vectors = np.linalg.eigh(np.linalg.inv(information)[1:, 1:])
    steps = rng.standard_normal((50 * COUNT, len(values))) * np.sqrt(np.abs(values)) @ vectors.T
    members = point.x[1:] + steps
    members = members[np.all((members > family.limits[0]) & (members < family.limits[1]), axis=1)][:COUNT]
    grid = program.grid
    for log_density in -members @ family.rows(grid.points[:, 0])[:, 1:].T:
        masses = grid.weights * np.exp(log_density - log_density.max())
        yield [LogLikelihood(grid.design.pull(masses / masses.sum()))]
