"""What a user asked for, in a form that the driver can work on in any dimension."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from episplines.constraints import Constraint
from episplines.constraints.facts import Facts
from episplines.estimation.driver import Result, search
from episplines.estimation.options import Options
from episplines.inputs import Array
from episplines.observations.departure import Departure
from episplines.observations.reading import Observed
from episplines.solvers.backends import Backend


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Checked observations, facts and options. A subclass knows the dimension: its pilot and its meshes."""

    observed: Observed
    options: Options

    @property
    def facts(self) -> Facts:
        return self.observed.facts

    @property
    def size(self) -> float:
        """The number of observations; 1 for the reference that stands in for none."""
        return self.observed.sample.size if self.observed.sample else 1.0

    @property
    def uses_likelihood(self) -> bool:
        """Whether the objective is the sample's own likelihood, with no pilot."""
        return bool(self.observed.sample and (self.options.smoothing is not None or self.facts.families))

    @property
    def has_cones(self) -> bool:
        """Whether a solver needs second-order cones."""
        return False

    @property
    @abstractmethod
    def first_space(self) -> Any:
        """The `Space` that nearly always serves, and the one that `Model` opens up."""

    @abstractmethod
    def under(self, constraints: Sequence[Constraint]) -> Self:
        """An automatic fit of the same observations under other constraints."""

    @abstractmethod
    def refuse_if_proven(self) -> None:
        """Raise InfeasibleError if the facts can be shown to conflict."""

    @abstractmethod
    def log_likelihood(self, density: Any) -> float:
        """Of the sample."""

    @abstractmethod
    def pilot_score(self) -> tuple[float, float]:
        """The log-likelihood that a fit without facts should reach, and its degrees of freedom."""

    @abstractmethod
    def heights(self, result: Result) -> Array:
        """Rows whose least and greatest values enclose the result's spline on its mesh."""

    @abstractmethod
    def describe(self, result: Result) -> dict[str, Any]:
        """The model, for the report."""

    @abstractmethod
    def departure(self, density: Any) -> Departure | None:
        """Where the density's cdf lies far outside the band that the sample allows, if anywhere."""

    @abstractmethod
    def is_plainly_near(self, result: Result) -> bool:
        """Whether a rough cdf rules out a `departure`. The exact one can cost as much as the fit."""

    def advice(self, failure: Result) -> str:
        """What the user might do about a failure, to follow its description."""
        return ""

    def finish(self, result: Result, backend: Backend) -> None:  # noqa: B027
        """Give the density what only this dimension offers."""

    def search(self, backend: Backend) -> Result:
        """The first result that passes its audit, or else the last."""
        return search(self.first_space, backend, self.refuse_if_proven)
