"""Warning that the data speak against a constraint: a likelihood-ratio test, in any dimension."""

import contextlib
import inspect
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy.special import chdtri

from episplines.constraints import records
from episplines.constraints.facts import Facts, names, sources
from episplines.errors import DataConflictWarning, InfeasibleError, InputError, SolverError
from episplines.observations.departure import Departure

LEVEL = 1e-3
"""Well below the 1% of false alarms that is promised, since a constrained fit is no exact maximum."""
_VARIANCE_CAUTION = 1.5
"""Under a long tail, a true variance rests on values that most samples lack."""
MOST_REFITS = 8

held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)
"""A list set here receives the messages instead. Unlike a warnings filter, it is safe among threads."""


@dataclass(frozen=True)
class RatioTest:
    """A finished fit of `size` observations, to be compared with one that has fewer facts.

    `multipliers` holds the facts that bind. `freedom` is the number of parameters that a fit without
    constraints would use. `refit` gives the log-likelihood of the same data, fitted under other constraints.
    """

    facts: Facts
    multipliers: Mapping[records.Fact, float]
    size: float
    freedom: float
    refit: Callable[[list[Any]], float]

    @property
    def suspects(self) -> list[Any]:
        """The hard constraints that shaped the fit."""
        binding = [fact for fact in self.multipliers if fact.weight is None]
        return sources(self.facts.families, self.facts.symmetries, binding)

    def allowance(self, constraints: list[Any]) -> float:
        """The log-likelihood that these constraints can cost by chance, if they are true."""
        integrals = sources(self.facts.statistics)
        numbers = sum(any(constraint is integral for integral in integrals) for constraint in constraints)
        freedom = numbers + max(self.freedom - 2, 2) * (numbers < len(constraints))
        variances = sources([bound for bound in self.facts.statistics if bound.positive])
        caution = (
            _VARIANCE_CAUTION if any(c is variance for c in constraints for variance in variances) else 1
        )
        return float(chdtri(freedom, LEVEL)) / 2 * (1 + 3 / self.size) * caution

    def warn_if_rejected(self, log_likelihood: float | None) -> bool:
        """Warn, and say so, if the fit's `log_likelihood` (None: refit) is far below that of the support."""
        facts, suspects = self.facts, self.suspects
        log_likelihood = self._try(list(facts.constraints)) if log_likelihood is None else log_likelihood
        boxes = [
            box for box in (*facts.supports, *facts.exclusions) if not any(box.source is s for s in suspects)
        ]
        setting = sources(boxes, facts.jumps, facts.lattices)
        free = self._try(setting)
        if free is None or log_likelihood is None or not free - log_likelihood > self.allowance(suspects):
            return False
        stated = len(facts.constraints) - len(setting)
        losses = {}
        for index, suspect in enumerate(suspects[:MOST_REFITS]):
            alone = log_likelihood if stated == 1 else self._try([*setting, suspect])
            if alone is not None and free - alone > self.allowance([suspect]):
                losses[index] = free - alone
        if losses:
            culprits, loss = names(suspects[index] for index in losses), max(losses.values())
        elif all(fact.weight is None for fact in self.multipliers):  # or else a soft fact may be the cause
            culprits, loss = names(suspects) + " taken together" * (len(suspects) > 1), free - log_likelihood
        else:
            return False
        warn_of_conflict(culprits, loss)
        return True

    def _try(self, constraints: list[Any]) -> float | None:
        try:
            return self.refit(constraints)
        except (InfeasibleError, InputError, SolverError):  # a question that the user never asked
            return None


def warn_of_conflict(culprits: str, evidence: float | Departure) -> None:
    """Warn, at the user's line, that the data speak against some constraints, by a loss or by their cdf."""
    how = (
        f"and {evidence}"
        if isinstance(evidence, Departure)
        else f"at a cost of {evidence:.3g} in log-likelihood"
    )
    message = (
        f"the data speak strongly against {culprits}, {how}. The fit "
        "meets every constraint all the same; check the fact and the data's units, or loosen it"
    )
    if (held := held_warnings.get()) is not None:
        return held.append(message)
    packages = tuple(str(Path(__file__).parents[2] / name) for name in ("episplines", "flowmaps"))
    packages += (contextlib.__file__,)  # its decorators stand between the user and a fit
    callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    users_line = next((depth for depth, file in enumerate(callers, 1) if not file.startswith(packages)), 1)
    warnings.warn(message, DataConflictWarning, stacklevel=users_line)
