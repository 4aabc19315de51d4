"""The one optimisation problem behind every fit, in any dimension."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from episplines.constraints import records
from episplines.constraints.facts import Facts
from episplines.estimation.integrals import Integrals
from episplines.estimation.nearness import nearnesses
from episplines.estimation.objective import Summand
from episplines.estimation.terms import Field, Hessian
from episplines.inputs import Array
from episplines.numerics.matrices import Square, row_sizes
from episplines.solvers.backends import Backend
from episplines.solvers.driver import minimise
from episplines.solvers.problem import Region, Solution
from episplines.splines.grid import Grid
from episplines.splines.links import Link

_MASS_FIRMNESS = 10.0
_DUST = 1e-7
NEGLIGIBLE = 5e-12
"""A gain that changes the density by 3e-6 of itself, where a guide is good to a few percent."""


class Aim(NamedTuple):
    """What to minimise, a sound first guess, and the size of a notable change in each coefficient.

    A `negligible` gain need not be claimed.
    """

    objective: Sequence[Summand]
    start: Array
    scale: Array
    negligible: float = 0.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the sum of `objective`, an average over `size` observations, subject to `facts`.

    The pointwise facts are `region`; unit mass and the integral facts are `integrals` on `grid`. Under the
    log link, `constant` gives the coefficients of the function 1 if adding it disturbs no linear condition,
    so that the mass can be put right at every step. A variant is made by `dataclasses.replace`.
    """

    grid: Grid
    link: Link
    objective: Sequence[Summand]
    start: Array
    scale: Array
    negligible: float
    facts: Facts
    region: Region
    integrals: Integrals
    size: float
    constant: Array | None

    @classmethod
    def posed(
        cls,
        grid: Grid,
        link: Link,
        aim: Aim,
        facts: Facts,
        region: Region,
        size: float,
        constant: Array | None,
        elsewhere: Mapping[records.Fact, float],
        panels: Array | None = None,
    ) -> Problem:
        """The problem, with its integrals compiled. Pass no `constant` if a back end has conditions on s."""
        constant = constant if link.is_log and not facts.envelopes else None
        integrals = Integrals.compile(facts, Field(grid, link, aim.start, constant), size, elsewhere, panels)
        aim = aim._replace(objective=[*aim.objective, *nearnesses(facts, grid, size)])
        return cls(grid, link, *aim, facts, region, integrals, size, constant)

    @cached_property
    def owners(self) -> list[records.Fact | None]:
        """The fact behind each smooth constraint; None for the mass."""
        return [fact for term in self.integrals.terms for fact in term.facts]

    @cached_property
    def lower(self) -> Array:
        return _joined(term.lower for term in self.integrals.terms)

    @cached_property
    def upper(self) -> Array:
        return _joined(term.upper for term in self.integrals.terms)

    @cached_property
    def softness(self) -> Array:
        return np.array([fact.softness(self.size) if fact else np.inf for fact in self.owners])

    @cached_property
    def firmness(self) -> Array:
        of_mass = _MASS_FIRMNESS if self.constant is None else np.inf
        return np.array([1.0 if fact else of_mass for fact in self.owners])

    @cached_property
    def whole_region(self) -> Region:
        """`region`, and after its rows those of the integrals."""
        return replace(self.region, rows=[*self.region.rows, *self.integrals.rows])

    def at(self, x: Array) -> Evaluation:
        """The objective and the smooth constraints at `x`, renormalised if that is free."""
        return Evaluation(self, Field(self.grid, self.link, x, self.constant))

    def solve(self, backend: Backend, start: Array | None = None) -> Solution:
        """A local optimum, by sequential quadratic programming."""
        start = self.start if start is None else start
        return minimise(self, self.whole_region, start, backend, negligible=self.negligible)

    def attained(self, solution: Solution) -> float:
        """The log-likelihood less every penalty, over all observations. `multipliers` are its slopes."""
        mass = sum(getattr(part, "share", 0) for part in self.objective)
        return self.size * (mass - solution.cost)

    def multipliers(self, solution: Solution) -> dict[records.Fact, float]:
        """For each fact that binds, the gain over all observations for a unit's rise in its limit."""
        found: dict[Any, float] = {}
        for rows, pulls in zip(self.whole_region.rows, solution.row_multipliers, strict=True):
            if (
                rows.owner
                and pulls.any()
                and any(np.abs(pulls) * row_sizes(rows.matrix * self.scale) > _DUST)
            ):
                unit = self.integrals.units.get(rows.owner)
                found[rows.owner] = float(pulls[0] * unit if unit else np.abs(pulls).sum())
        units = _joined(term.units(solution.point.field) for term in self.integrals.terms)
        for fact, pull, unit in zip(self.owners, solution.multipliers, units, strict=True):
            if abs(pull) > _DUST**2 / 1e-5:
                found[fact] = float(pull * unit)
        if self.region.cones:
            found.update(self.region.cones.pulls(solution.cone_multipliers))
        return {fact: self.size * pull for fact, pull in found.items() if fact}


def _joined(parts: Iterable[Any]) -> Array:
    return np.concatenate([[], *parts], axis=None)


class Evaluation:
    """A problem at one set of coefficients: see `solvers.problem.Point`."""

    def __init__(self, problem: Problem, field: Field) -> None:
        self.field, self.x = field, field.x
        self._parts = [part.at(field) for part in problem.objective]
        self._locals = [term.at(field) for term in problem.integrals.terms]
        self.objective = float(sum(part.value for part in self._parts))
        self.values = _joined(local.values for local in self._locals)

    @cached_property
    def _summands(self) -> list[Any]:
        return [part.expand() for part in self._parts]

    @cached_property
    def _constraints(self) -> list[Any]:
        return [local.expand() for local in self._locals]

    def jacobian(self) -> Array:
        """Of the smooth constraints."""
        return _joined(gradients for gradients, _ in self._constraints).reshape(-1, len(self.x))

    def derivatives(self) -> tuple[Array, Array]:
        return reduce(add, (part[0] for part in self._summands)), self.jacobian()

    def hessians(self, multipliers: Array) -> tuple[Square, Square | None]:
        parts, constraints = self._summands, self._constraints
        remainder, first = Hessian(), 0
        remainder.matrix = sum(part[2] for part in parts if part[2] is not None)
        for gradients, curvature in constraints:
            pulls = multipliers[first : first + len(np.atleast_2d(gradients))]
            first += len(pulls)
            if pulls.any():
                curvature(pulls, remainder)
        return reduce(add, (part[1] for part in parts)), remainder.total(self.field.grid)
