"""What a list of constraints says, sorted by kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.base import Constraint, flatten
from episplines.constraints.declarations import Declarations
from episplines.constraints.region import SupportRegion, beyond
from episplines.constraints.settling import implied_supports, outer_box, with_mirror_images
from episplines.errors import InfeasibleError, InputError
from episplines.inputs import Array

MAX_CONSTRAINTS = 1000


@dataclass(frozen=True, eq=False)
class Facts:
    """The records that `constraints` declare. `lower` and `upper` are the corners of the support's box."""

    constraints: tuple[Constraint, ...]
    dimension: int
    lower: Array
    upper: Array
    labels: tuple[str, ...] | None = None
    step: float | None = None
    supports: tuple[records.Box, ...] = ()
    exclusions: tuple[records.Box, ...] = ()
    walls: tuple[records.Wall, ...] = ()
    lattices: tuple[records.Lattice, ...] = ()
    periods: tuple[records.Box, ...] = ()
    atoms: tuple[records.PointMass, ...] = ()
    statistics: tuple[records.StatisticBound, ...] = ()
    derivatives: tuple[records.DerivativeBound, ...] = ()
    peaks: tuple[records.Peak, ...] = ()
    symmetries: tuple[records.Symmetry, ...] = ()
    envelopes: tuple[records.Envelope, ...] = ()
    informations: tuple[records.InformationBound, ...] = ()
    divergences: tuple[records.DivergenceBound, ...] = ()
    jumps: tuple[records.Discontinuity, ...] = ()
    tails: tuple[records.PowerTail, ...] = ()
    families: tuple[records.Membership, ...] = ()
    hazards: tuple[records.HazardShape, ...] = ()
    curves: tuple[records.CurveBound, ...] = ()
    margins: tuple[records.Margin, ...] = ()
    martingales: tuple[records.Driftless, ...] = ()

    @classmethod
    def declared(
        cls,
        constraints: Any,
        dimension: int,
        labels: tuple[str, ...] | None = None,
        step: float | None = None,
        tunable: bool = False,
    ) -> Facts:
        """The records as the constraints declare them, with no support settled.

        A limit that is a CVXPY parameter gives its present value, or if `tunable` stays a `Tunable`.
        """
        singles = tuple(
            part if tunable else part.current() for part in _without_repeats(flatten(constraints))
        )
        found: defaultdict[str, list[Any]] = defaultdict(list)
        for constraint in singles:
            declarations = Declarations(constraint, dimension, labels, step, tunable)
            constraint.declare(declarations)
            for kind, declared in declarations.records.items():
                found[kind] += declared
        kinds = {kind: tuple(declared) for kind, declared in found.items()}
        return cls(
            singles, dimension, np.full(dimension, -np.inf), np.full(dimension, np.inf), labels, step, **kinds
        )

    @classmethod
    def collect(
        cls, constraints: Any, dimension: int, labels: tuple[str, ...] | None = None, tunable: bool = False
    ) -> Facts:
        """The records, and the support that they leave together. `labels` name the columns."""
        facts = cls.declared(constraints, dimension, labels, None, tunable)
        if facts.lattices and dimension == 1:  # quantiles read differently on a lattice
            facts = cls.declared(facts.constraints, dimension, labels, facts.lattices[0].step, tunable)
        supports = facts.supports + implied_supports(facts.families, facts.supports, dimension)
        supports = with_mirror_images(supports, facts.symmetries)
        exclusions = with_mirror_images(facts.exclusions, facts.symmetries)
        lower, upper = outer_box(supports, exclusions, dimension)
        if any(lower >= upper):
            raise clash("they leave no room for a density", *supports, *exclusions)
        return replace(facts, supports=supports, exclusions=exclusions, lower=lower, upper=upper)

    @cached_property
    def support(self) -> SupportRegion:
        """Where the density can be positive."""
        holes = np.array([(hole.lower, hole.upper) for hole in self.exclusions]).reshape(
            -1, 2, self.dimension
        )
        walls = np.array([wall.plane for wall in self.walls]).reshape(-1, self.dimension + 1)
        return SupportRegion(self.lower, self.upper, holes, walls)

    def refuse(self, *kinds: Iterable[records.Fact], because: str) -> None:
        """Raise InputError naming the constraints behind any of the facts in `kinds`."""
        found = sources(*kinds)
        if found:
            raise InputError(f"{names(found)}: {because}")

    @property
    def has_integrals(self) -> bool:
        """Whether any fact bounds an integral."""
        return bool(self.statistics or self.informations or self.divergences)

    def without(self, *kinds: str) -> Facts:
        """A copy in which the named kinds of record are empty."""
        return replace(self, **dict.fromkeys(kinds, ()))  # type: ignore[arg-type]

    def allows(self, points: Array) -> Array:
        """Which of the (m, d) points lie in the support."""
        return self.support.allows(points)

    def check_data(self, points: Array) -> None:
        """Raise InputError if an observation lies where the density must be zero."""
        outside = (~self.allows(points)).nonzero()[0]
        if len(outside):
            point = points[outside[:1]]
            against: list[records.Fact] = [
                box for box in self.supports if np.any((point < box.lower) | (point > box.upper))
            ]
            against += [hole for hole in self.exclusions if hole.surrounds(point)[0]]
            against += [wall for wall in self.walls if beyond(wall.plane, point)[0]]
            culprits = names(sources(against or [*self.supports, *self.exclusions]))
            shown = point.item() if self.dimension == 1 else tuple(point[0].tolist())
            raise InputError(
                f"the observation {shown} is ruled out by {culprits} ({len(outside)} in all are)"
            )


def sources(*kinds: Iterable[records.Fact]) -> list[Any]:
    """The constraints behind some facts, each once."""
    return list({id(fact.source): fact.source for kind in kinds for fact in kind}.values())


def names(constraints: Iterable[Any], show: Callable[[Any], str] = repr) -> str:
    """Constraints as a phrase for a message: "A, B and C"."""
    *first, last = map(show, constraints)
    return f"{', '.join(first)} and {last}" if first else last


def clash(reason: str, *facts: records.Fact) -> InfeasibleError:
    """The error for facts that cannot hold together, for a reason that needs no solver."""
    conflict = sources(facts)
    return InfeasibleError(
        f"{names(conflict)} cannot hold{' together' * (len(conflict) > 1)}: {reason}", conflict
    )


def _without_repeats(constraints: tuple[Constraint, ...]) -> list[Constraint]:
    if len(constraints) > MAX_CONSTRAINTS:
        raise InputError(f"{len(constraints)} constraints were given; the limit is {MAX_CONSTRAINTS}")
    return list({id(constraint): constraint for constraint in constraints}.values())
