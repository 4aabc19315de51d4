"""Weighing a fit's constraints against its data."""

from typing import Any

import numpy as np

from episplines.constraints import Constraint
from episplines.constraints.facts import names, sources
from episplines.densities.rejection import MOST_REFITS, RatioTest, warn_of_conflict
from episplines.errors import InputError, SolverError
from episplines.estimation.driver import Result
from episplines.estimation.options import AUTOMATIC
from episplines.estimation.task import Task
from episplines.observations.departure import Departure
from episplines.solvers.backends import Backend, DefaultBackend
from episplines.solvers.interior import newton_step

_HARMLESS_GAIN = 5.0
"""Nats: below any allowance."""


def weigh_evidence(task: Task, result: Result, backend: Backend) -> None:
    """Warn if the data reject a constraint. SolverError if they reject the fit, and none is to blame."""
    if not task.observed.sample or _is_rejected(task, result):
        return
    is_own_choice = task.options != AUTOMATIC or task.facts.families or backend.has_extras
    if not (is_own_choice or task.is_plainly_near(result)) and (departure := task.departure(result.density)):
        warn_of_conflict(_culprits(task, departure), departure)


def _is_rejected(task: Task, result: Result) -> bool:
    """A likelihood-ratio test, which warns. Nothing is refitted unless the pilot already beats the fit."""
    facts, multipliers = task.facts, result.multipliers
    restricted = facts.families or facts.symmetries
    if not (restricted or any(fact.weight is None for fact in multipliers)):
        return False
    # A bare likelihood needs no pilot, so one is made only if the constraints may have cost something.
    if task.uses_likelihood and not restricted and _gain_if_released(result) < _HARMLESS_GAIN:
        return False

    def refit(constraints: list[Constraint]) -> float:
        return task.log_likelihood(_refitted(task, constraints))

    achieved, (attainable, freedom) = task.log_likelihood(result.density), task.pilot_score()
    test = RatioTest(facts, multipliers, task.size, freedom, refit)
    if not attainable - achieved > test.allowance(test.suspects):
        return False
    # A poor mesh or smoothing of the user's own is not the constraints' fault.
    return test.warn_if_rejected(achieved if task.options == AUTOMATIC else None)


def _culprits(task: Task, departure: Departure) -> str:
    """The constraints that force a fit far from the data: each alone, or else together."""
    facts = task.facts
    setting = sources(facts.supports, facts.exclusions, facts.jumps, facts.lattices)
    setting += sources(atom for atom in facts.atoms if atom.lower <= 0 and atom.upper >= 1)
    stated = [constraint for constraint in facts.constraints if all(constraint is not c for c in setting)]

    def forces(constraints: list[Constraint]) -> bool:
        try:
            return bool(task.departure(_refitted(task, [*setting, *constraints])))
        except (InputError, SolverError):  # a question that the user never asked
            return False

    if not stated or forces([]):
        raise SolverError(
            f"no smooth density was found that agrees with the data: {departure}. If they span many orders "
            "of magnitude, state their Support or fit their logarithms; if they pile up, state an Atom"
        )
    alone = stated if len(stated) == 1 else [one for one in stated[:MOST_REFITS] if forces([one])]
    return names(alone) if alone else f"{names(stated)} taken together"


def _refitted(task: Task, constraints: list[Constraint]) -> Any:
    result = task.under(constraints).search(DefaultBackend())
    if not result.passed:
        raise SolverError(result.complaint())
    return result.density


def _gain_if_released(result: Result) -> float:
    """Under the log link, the log-likelihood that one Newton step would win without any constraint."""
    point = result.solution.point
    gradient, hessian = point.derivatives()[0], point.hessians(0 * result.solution.multipliers)[0]
    gain = -gradient @ newton_step(hessian, gradient) / 2 if result.problem.link.is_log else np.nan
    return result.problem.size * float(gain) if gain >= 0 else np.inf
