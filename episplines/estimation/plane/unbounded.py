"""Without smoothing the likelihood may rise for ever, as the density drains from empty cells."""

import numpy as np

from episplines.estimation.plane.attempt import Attempt
from episplines.estimation.result import Result
from episplines.solvers.backends import DefaultBackend
from episplines.solvers.step import Step
from episplines.splines.blocks import WHOLE_PLANE, Bounds, axis_conditions, stacked


def check_attained(attempt: Attempt, result: Result) -> None:
    """Raise InputError unless a fit with smoothing=0 reached a maximum that exists."""
    facts = attempt.layout.facts
    if not result.passed or (attempt.layout.link.is_log and _can_drain(attempt, result)):
        raise result.unattained(bool(facts.has_integrals or facts.envelopes))


def _can_drain(attempt: Attempt, result: Result) -> bool:
    """Whether s can rise somewhere without falling anywhere, rising at the data or breaking a shape."""
    basis, region = attempt.layout.basis, result.region
    masses = result.program.grid.design.pull(result.solution.point.field.mass)
    if np.abs(masses[: basis.size - basis.twist]).min() > 1e-7:
        return False
    ends = np.array([line.landmarks[[0, -1]] for line in basis.lines]).T
    mesh = basis.frame.to_user(ends) if basis.frame.is_upright else WHOLE_PLANE
    rises = axis_conditions(basis, 0, 0, (0, np.inf), (mesh[0], mesh[1]))[0].matrix.toarray()
    bounds = [Bounds(rises, 0.0, np.inf), Bounds(result.program.objective[0].mean_row[None], -np.inf, 0.0)]
    bounds += [Bounds(*rows[:3]) for rows in region.rows if np.isinf(rows.softness)]
    matrix, lower, upper = stacked(bounds, basis.size)
    lower, upper = np.where(np.isinf(lower), lower, -1e-9), np.where(np.isinf(upper), upper, 1e-9)
    cones = region.cones and region.cones.receding(1e-9)
    identity = np.eye(basis.size)
    move = DefaultBackend().solve(
        Step(identity, -rises.mean(axis=0) * basis.size, matrix, lower, upper, cones, 0 * masses, identity)
    )
    return move is not None and bool(np.max(rises @ move.change) > 1e-2)
