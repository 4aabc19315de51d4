"""The one loop that takes a space to an audited density, reacting to the cause of each failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from typing import Any, Protocol

import numpy as np

from episplines.constraints.records import Fact
from episplines.densities.audit import Audit
from episplines.estimation.problem import Problem
from episplines.inputs import Array
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Outcome, Solution
from episplines.solvers.step import Move, Step

_QUADRATURES = 4
_PATIENCE = 60
_PROGRESS = 0.9
"""A miss that keeps more than this share of its size has not shrunk."""


class Space(Protocol):
    """A family of densities with finitely many coefficients, and a quadrature for it."""

    def problem(self, backend: Backend) -> Problem:
        """The fit, posed in this space."""

    def solve(self, problem: Problem, backend: Backend, start: Array | None) -> tuple[Problem, Solution]:
        """The solution, and the problem with the rows that were chosen on the way, such as a mode's."""

    def audited(self, coefficients: Array) -> tuple[Any, Audit]:
        """The density, and its facts as measured by a separate quadrature."""

    def repanelled(self, failure: Result) -> Space | None:
        """The same coefficients, on a quadrature that suits the density that failed its audit."""

    def refined(self, failure: Result) -> Space | None:
        """A larger space, if there is one."""

    def restarted(self) -> Space | None:
        """A space like this one, with another start."""


@dataclass(frozen=True)
class Result:
    """What one attempt reached. `density` and `audit` are None if the solver met no feasible point."""

    space: Any
    problem: Problem
    solution: Solution
    density: Any = None
    audit: Audit | None = None

    @property
    def passed(self) -> bool:
        """Whether the density may be returned."""
        return bool(self.audit and self.audit.passed)

    @property
    def miss(self) -> float:
        """The worst miss of an integral fact; infinite if the pointwise facts allowed no step at all."""
        return self.solution.miss if self.solution.steps else np.inf

    @cached_property
    def multipliers(self) -> dict[Fact, float]:
        """Of the facts that bind."""
        return self.problem.multipliers(self.solution)

    def complaint(self) -> str:
        """Why it did not pass."""
        if self.audit:
            return f"its result failed the audit: {self.audit.complaint()}"
        return f"it {self.solution.outcome.value}"


class _Watched:
    """A back end that asks for a proof once a solve is slow, since a doomed one takes long to give up."""

    def __init__(self, backend: Backend, refuse_if_proven: Callable[[], None]) -> None:
        self.name, self.has_extras = backend.name, backend.has_extras
        self._backend, self._refuse_if_proven, self._steps = backend, refuse_if_proven, count()

    def solve(self, step: Step) -> Move | None:
        if next(self._steps) == _PATIENCE:
            self._refuse_if_proven()
        return self._backend.solve(step)


def attempt(space: Space, backend: Backend) -> Result:
    """Solve and audit. Where the audit's quadrature disagrees, solve again on new panels."""
    start = None
    with np.errstate(over="ignore", invalid="ignore"):  # a wild solution is for the audit to reject
        for turn in range(_QUADRATURES, 0, -1):
            problem, solution = space.solve(space.problem(backend), backend, start)
            if not solution.is_feasible:
                return Result(space, problem, solution)
            start = solution.point.x
            result = Result(space, problem, solution, *space.audited(start))
            if result.passed or turn == 1 or not (finer := space.repanelled(result)):
                break
            space = finer
    return result


def search(space: Space, backend: Backend, refuse_if_proven: Callable[[], None]) -> Result:
    """The first result that passes, or else the last.

    A failure first gets a proof that the facts conflict. Without one, the space is refined while that shrinks
    the miss. A stall, of the solver or of that refinement, gets one other start, which is refined only
    if it does better than the first.
    """
    refuse_if_proven = cache(refuse_if_proven)
    result = attempt(space, _Watched(backend, refuse_if_proven))
    if not result.passed:
        refuse_if_proven()
    stalled, may_restart = result.solution.outcome is Outcome.STALLED, True
    first_miss = result.miss if result.solution.outcome is Outcome.BLOCKED else np.inf
    while not (result.passed or backend.has_extras):  # extras are written in the first space's coefficients
        following = None if stalled else result.space.refined(result)
        if not following and may_restart:
            following, may_restart, before = space.restarted(), False, first_miss
        else:
            before = result.miss
        if not following:
            break
        result = attempt(following, backend)
        stalled = result.solution.outcome is Outcome.BLOCKED and result.miss > _PROGRESS * before
    return result
