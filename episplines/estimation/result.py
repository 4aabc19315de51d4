"""What one attempt at a fit reached, in any dimension."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from episplines.densities.audit import Audit
from episplines.densities.report import Report
from episplines.errors import InputError
from episplines.estimation.program import Program
from episplines.solvers.problem import Outcome, Region, Solution
from episplines.solvers.step import inverse_root


@dataclass(frozen=True)
class Result:
    """What an attempt reached. `density` and `audit` are None if the solver did not converge."""

    program: Program
    region: Region
    solution: Solution
    density: Any = None
    audit: Audit | None = None
    attempt: Any = None

    @property
    def passed(self) -> bool:
        """Whether the density may be returned."""
        return bool(self.audit and self.audit.passed)

    @property
    def strain(self) -> float:
        """How much the statistics raised the cost, in nats for each observation."""
        program = self.program
        return self.solution.cost - program.at(program.start).objective if program.facts.statistics else 0.0

    @property
    def untidiness(self) -> float:
        """Minus the likelihood, which alone would favour a distant speck, plus a charge for reaching far."""
        misfit = self.program.objective[0].at(self.solution.point.field).value
        return misfit + float(np.log(np.ptp(self.density.interval(0.998))))

    @property
    def gain_if_released(self) -> float:
        """Under the log link, the log-likelihood that one Newton step would win without any constraint."""
        point = self.solution.point
        gradient, hessian = point.derivatives()[0], point.hessians(0 * self.solution.multipliers)[0]
        back = inverse_root(hessian) if self.program.link.is_log else None
        return np.inf if back is None else self.program.size * float(np.sum((gradient @ back) ** 2)) / 2

    def report(
        self,
        multipliers: Mapping[Any, float],
        model: Mapping[str, Any],
        solver: str,
        notes: Mapping[str, Any],
    ) -> Report:
        """The report of a result that passed, with the `model`'s description before the solver's."""
        assert self.audit
        details = {**model, "solver": solver, "steps": self.solution.steps, **notes}
        if self.solution.outcome is not Outcome.SOLVED:
            details["optimum"] = f"not confirmed: the solver {self.solution.outcome.value}"
        return Report(self.audit.entries(self.density, self.program.facts, multipliers), details)

    def unattained(self, may_be_blocked: bool) -> InputError:
        """The error for an unsmoothed fit with no maximum. Its constraints `may_be_blocked` by the mesh."""
        advice = "use smoothing='auto' or a smoothing above zero, or fewer cells"
        if self.passed or not may_be_blocked:
            return InputError(f"without smoothing, the likelihood has no maximum on this mesh; {advice}")
        return InputError(
            f"without smoothing, no fit was found on this mesh ({self.complaint()}): either the "
            f"likelihood has no maximum, so {advice}, or the constraints need a finer mesh"
        )

    def complaint(self) -> str:
        """Why it may not."""
        return (
            f"its result failed the audit: {self.audit.complaint()}"
            if self.audit
            else f"it {self.solution.outcome.value}"
        )
