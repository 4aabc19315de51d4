"""The space of a family whose -log density is not linear in its parameters.

Each member is a space of its own, with a quadrature that follows it, in which the usual problem is posed and
evaluated. With two or three parameters, differences between members give the derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.admissible.line import stretches
from episplines.estimation.line.hazards.turns import solve_with_turns
from episplines.estimation.line.space import LineSpace
from episplines.estimation.problem import Problem
from episplines.estimation.terms import Field, Local
from episplines.inputs import Array
from episplines.numerics.differences import expansion
from episplines.numerics.quadrature import subdivide
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Region, Rows, Solution
from episplines.splines.extremes import IMPOSSIBLE, LIMITS, ExtremeBasis

_STEP = 1e-4
_INSIDE = 5e-8
"""How far inside its limit a shape is held: more than the solver leaves of a miss."""


@dataclass(frozen=True, eq=False)
class Pointwise:
    """The least room that a fact leaves at any of many points, as a column for each member."""

    fact: records.Fact
    room: Callable[[Array], Array]
    lower: float
    upper = np.inf

    @property
    def facts(self) -> tuple[records.Fact]:
        return (self.fact,)

    def at(self, field: Field) -> Local:
        least = np.fmin.reduce(self.room(field.x), initial=1.0).reshape(field.total.shape)
        return Local(least, None)  # type: ignore[arg-type]

    def units(self, field: Field) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class MemberSpace(LineSpace):
    """One member or many, `sharp`, each of which can only be scaled."""

    @cached_property
    def member(self) -> tuple[Any, Array]:
        return self.sharp, np.eye(1, self.sharp.size, 1)[0]  # type: ignore[union-attr]

    @cached_property
    def edges(self) -> Array:
        assert self.panels is not None
        return np.union1d(self.panels, np.clip(self.basis.own_edges, *self.support))

    def pointwise(self) -> Iterator[Pointwise]:
        """The shapes and the bounds on the density. Every member has one peak."""
        for bound in self.facts.derivatives:
            for sign, limit in zip((1, -1), bound.limits_on(log=True) or (), strict=True):
                if np.isfinite(limit):
                    yield self._slopes(bound, bound.region, bound.order, sign, limit, _INSIDE)
        for peak in self.facts.peaks:
            if peak.mode is not None:
                yield self._slopes(peak, replace(peak.region, upper=peak.mode), 1, -1, 0.0, 0.0)
                yield self._slopes(peak, replace(peak.region, lower=peak.mode), 1, 1, 0.0, 0.0)
        for envelope in self.facts.envelopes:
            yield Pointwise(envelope, partial(self._clearance, envelope), self.margin)

    def _points(self, region: records.Box, edges: Array) -> Array:
        x = subdivide(edges, 8)
        return np.hstack([[], *(np.clip(x, *stretch) for stretch in stretches(region, self.facts))])

    def _slopes(
        self, fact: records.Fact, region: records.Box, order: int, sign: int, limit: float, least: float
    ) -> Pointwise:
        x = self._points(region, self.basis.own_edges)[:, None]
        room = sign * (self.basis.minus_log(x, order) - limit) / np.hypot(self.basis.pace(x, order), limit)
        return Pointwise(fact, lambda _: room, least)

    def _clearance(self, envelope: records.Envelope, coefficients: Array) -> Array:
        x = self._points(envelope.region, self.edges)
        heights, own = envelope.height(x[:, None]), np.atleast_2d(coefficients)[:, : self.basis.size]
        over = -self.basis.rows(x) @ own.T - np.log(np.maximum(heights, 1e-300))[:, None]
        return np.arcsinh(over if envelope.is_floor else -over)[heights > 1e-250]


@dataclass(frozen=True, eq=False)
class CurvedSpace(LineSpace):
    """The coefficients are the constant's, the shape, and then the atoms'."""

    def _posed_at(self, shape: Array, backend: Backend, first: Problem | None) -> Problem:
        """A member's problem. Its facts are measured in the units of the `first`."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields.update(sharp=replace(self.basis, shape=shape), panels=self.edges)
        fields["facts"] = self.facts.without("statistics")  # else the aim would search for a start
        space = MemberSpace(**fields)
        facts = self.facts.without("derivatives", "peaks", "envelopes")
        problem = space.posed(self.aim(space, backend), facts, backend)
        terms: list[Any] = [*problem.integrals.terms, *space.pointwise()]
        for index, known in enumerate(first.integrals.terms if first else ()):
            if hasattr(known, "scale"):
                terms[index] = replace(terms[index], scale=known.scale)
        return replace(problem, integrals=replace(problem.integrals, terms=tuple(terms)))

    def problem(self, backend: Backend) -> Problem:
        shape, limits = self.basis.shape, np.array(LIMITS[self.basis.name])
        first = self._posed_at(shape, backend, None)
        start = np.concatenate([first.start[:1], shape, first.start[2:]])
        fields = {name: getattr(first, name) for name in first.__dataclass_fields__}
        fields |= {"objective": (), "start": start, "scale": sizes(self.basis, start), "facts": self.facts}
        fields["region"] = Region([Rows(np.eye(len(shape), len(start), 1), *limits.T)])
        return CurvedProblem(
            **fields, family=self.basis, member=partial(self._posed_at, backend=backend, first=first)
        )

    def solve(self, problem: Problem, backend: Backend, start: Array | None) -> tuple[Problem, Solution]:
        return solve_with_turns(lambda posed, first: (posed, posed.solve(backend, first)), problem, start)

    def parted(self, coefficients: Array) -> tuple[Array, Array]:
        own, masses = self.atoms.parted(coefficients, self.link)
        return own + np.log1p(-masses.sum()) * np.eye(len(own))[0], masses


def sizes(family: ExtremeBasis, x: Array) -> Array:
    """A notable change in each coefficient: 1, but for the rate b, which is its own measure."""
    found = np.ones(len(x))
    if family.name != "pareto":
        found[2] = x[2]
    return found


@dataclass(frozen=True, eq=False)
class CurvedProblem(Problem):
    """`member` poses the problem for a shape, with its own objective."""

    family: ExtremeBasis
    member: Callable[[Array], Problem]

    def at(self, x: Array) -> Any:
        return CurvedPoint(self, x)

    def spread(self, x: Array) -> tuple[Problem, Array]:
        """The problem of the member with these coefficients, or of one for each row; and theirs in it."""
        constant, shape, atoms = np.split(x, [1, 1 + len(self.family.shape)], axis=-1)
        own = np.eye(constant.size).reshape(*x.shape[:-1], -1)
        return self.member(shape), np.concatenate([constant, own, atoms], axis=-1)

    def attained(self, solution: Solution) -> float:
        return solution.point.posed.attained(solution)

    def multipliers(self, solution: Solution) -> dict[records.Fact, float]:
        return Problem.multipliers(replace(self, integrals=solution.point.posed.integrals), solution)


class CurvedPoint:
    """The problem at one member: see `solvers.problem.Point`."""

    def __init__(self, problem: CurvedProblem, x: Array) -> None:
        self._problem, shape = problem, x[1 : 1 + len(problem.family.shape)]
        self.posed, own = problem.spread(x)
        point = self.posed.at(own)
        self.field, self.values = point.field, point.values
        self.objective = point.objective if point.objective < np.sqrt(IMPOSSIBLE) else np.inf
        self.x = np.concatenate([point.x[:1], shape, point.x[2:]])

    @cached_property
    def _expansion(self) -> tuple[Array, Array]:
        """The constant only scales a member, which is then scaled back."""

        def measured(others: Array) -> Array:
            point = CurvedPoint(self._problem, np.append(self.x[0], others))
            return np.append(point.objective, point.values)

        steps = _STEP * sizes(self._problem.family, self.x)[1:]
        gradients, hessians = expansion(measured, self.x[1:], np.append(self.objective, self.values), steps)
        gradients[1] = hessians[1] = 0  # the mass
        return np.pad(gradients, ((0, 0), (1, 0))), np.pad(hessians, ((0, 0), (1, 0), (1, 0)))

    def derivatives(self) -> tuple[Array, Array]:
        return self._expansion[0][0], self._expansion[0][1:]

    def hessians(self, multipliers: Array) -> tuple[Array, Array | None]:
        own, *others = self._expansion[1]
        bends, axes = np.linalg.eigh(own)
        convex = axes * np.abs(bends) @ axes.T + np.diag(np.eye(len(own))[0])
        remainder = np.tensordot(multipliers, others, 1)
        return convex, remainder if remainder.any() else None
