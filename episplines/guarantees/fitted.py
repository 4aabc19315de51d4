"""Witnesses for facts that are not linear, such as `LogConcave`: fits that are pulled toward a bound."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from episplines.constraints import Constraint, Probability
from episplines.constraints.base import Soft
from episplines.constraints.facts import Facts
from episplines.errors import InfeasibleError, InputError, SolverError
from episplines.estimation.fit import fit
from episplines.feasibility.line.survival import Limits
from episplines.guarantees.answer import Reach
from episplines.inputs import Array

_PULLS = (1e5, 1e3, 10.0)
_ROWS_AT_ONCE, _ROUNDS = 12, 6


def pulled_fit(
    facts: Facts,
    limits: Sequence[Limits],
    solver: str | None,
    goal: Constraint,
    measure: Callable[[Any], float],
    sign: int,
) -> Reach:
    """Of the fits that meet the facts and are pulled toward `goal`, the one with least `sign` * `measure`."""
    stated = [constraint for constraint in facts.constraints if not isinstance(constraint, Soft)]
    found = [Reach(None, np.nan)]
    for pull in _PULLS:
        with suppress(InputError, InfeasibleError, SolverError):
            if density := _fit_within(limits, [*stated, goal.soft(pull)], solver):
                found.append(Reach(density, measure(density)))
    return min(found, key=lambda reach: np.nan_to_num(sign * reach.value, nan=np.inf, posinf=1e308))


def _fit_within(limits: Sequence[Limits], constraints: list[Constraint], solver: str | None) -> Any:
    """A fit within the limits on the cdf, which are stated only as they are broken; None if they stay so."""
    at, lower, upper = np.hstack([np.empty((3, 0)), *(part.table for part in limits)])
    is_stated = np.zeros(len(at), bool)
    broken: Array = np.arange(len(at))
    for _ in range(_ROUNDS):
        is_stated[broken[:: len(broken) // _ROWS_AT_ONCE + 1]] = True
        rows = zip(at[is_stated], lower[is_stated], upper[is_stated], strict=True)
        band = [Probability(None, x, at_least=1 - most, at_most=1 - least) for x, least, most in rows]
        density: Any = fit(None, [*constraints, *band], solver=solver)
        beyond = density.sf(at)
        if not len(broken := np.flatnonzero((beyond < lower - 1e-6) | (beyond > upper + 1e-6))):
            return density
    return None
