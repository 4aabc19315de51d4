"""`DensityVariable`: an unknown density for any CVXPY problem."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from episplines.constraints import Constraint, Expectation, Facts, Moment, Near, records
from episplines.constraints.base import flatten
from episplines.constraints.facts import clash
from episplines.constraints.kinds import CentralProduct
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.report import Report
from episplines.densities.spline import SplineDensity
from episplines.errors import InputError
from episplines.inputs import Array, as_floats
from episplines.modelling.cells import Cells
from episplines.modelling.expression import EpiSpline, zero_extended
from episplines.modelling.integrals import Integrals
from episplines.modelling.likelihood import log_likelihood
from episplines.modelling.limits import Limit, Pulls, Unknown, as_limits, multipliers, penalties, pointwise
from episplines.modelling.pointwise import Pointwise
from episplines.modelling.refusals import refuse_what_is_not_convex
from episplines.modelling.settling import NO_BANDS, settled, within_reach
from episplines.observations.reading import read_observations
from episplines.observations.rows import read_values
from episplines.splines.blocks import Bounds
from episplines.splines.conditions.compiler import Condition
from episplines.splines.domains import Domain, domain_of, make_basis, product_of
from episplines.splines.mesh import Mesh

Axis = int | str | None
_MOST_CUT = 1e-3
"""The share of a reference that may lie beyond the mesh, where its "kl" is infinite and is left out."""


@dataclass(frozen=True)
class _Stated:
    """Facts, their constraints as they were when their problem was solved, and their multipliers."""

    facts: Facts
    present: tuple[Constraint, ...]
    pulls: Callable[[], Pulls]


class DensityVariable(EpiSpline):
    """An unknown density: an `EpiSpline` that is the density itself, and is zero beyond its mesh.

    Every problem needs `constraints()`, which holds its mass at 1. Then `value` is a full distribution.

    Args:
        mesh: A `Mesh`, or a pair of them for two dimensions.
        order: As for `EpiSpline`.
        jumps: Breakpoints at which a density on the line may be discontinuous.
        labels: The columns' names, for `axis=` and for the result.
    """

    def __init__(
        self,
        mesh: Mesh | Sequence[Mesh],
        order: int | str = 2,
        *,
        jumps: Any = (),
        labels: Sequence[str] | None = None,
    ) -> None:
        import cvxpy as cp

        domain = domain_of(make_basis(mesh, order, jumps))
        names = None if labels is None else tuple(map(str, [labels] if isinstance(labels, str) else labels))
        if names is not None and len(names) != len(domain.lines):
            raise InputError(f"labels has {len(names)} names for {len(domain.lines)} columns")
        cells = Cells(domain, names)
        # The unknowns are the masses of the basis functions, times their number: about 1 in any units.
        root = cp.Variable(cells.size, name="p", nonneg=not isinstance(order, str))
        self._start_with(cells, sparse.diags_array(cells.sizes) @ root, root)

    def _start_with(self, cells: Cells, parameters: Any, root: Any) -> None:
        self._adopt(cells.given, parameters, 1 / cells.volume, partial(zero_extended, self))
        self._cells, self._root, self._integrals = cells, root, Integrals(cells, parameters)
        self._marginals: dict[int, DensityVariable] = {}
        self._answer: Array | None = None
        self._stated: list[_Stated] = []
        self._value: Any = None

    @property
    def _unknown(self) -> Unknown:
        return Unknown(self.parameters, self._cells.sizes)

    def cdf(self, x: Any) -> Any:
        """P(X <= x), in the shape of `x`; in 2-D, for (..., 2) points. Affine."""
        return self._probability(x, above=False)

    def sf(self, x: Any) -> Any:
        """P(X > x); in 2-D, that both coordinates are greater. Affine."""
        return self._probability(x, above=True)

    def _probability(self, x: Any, above: bool) -> Any:
        cells, given = self._cells, as_floats(x, "x")
        points, shape = self._domain.read(np.clip(given, -np.finfo(float).max, np.finfo(float).max))
        first, *others = (cells.partial_masses(axis, column, above) for axis, column in enumerate(points.T))
        for second in others:
            first = (first[:, :, None] * second[:, None]).reshape(len(points), -1)
        return (first @ self._domain.lift @ self.parameters).reshape(shape, order="C")

    def mean(self, axis: Axis = None) -> Any:
        """E X; in 2-D both means, or that of one `axis`. Affine."""
        cells = self._cells
        return self._each(
            axis, lambda k: cells.centre[k] + cells.widths[k] * (cells.moment(k) @ self.parameters)
        )

    def variance(self, axis: Axis = None) -> Any:
        """The variance; in 2-D both, or that of one `axis`. Concave."""
        return self._each(axis, lambda k: self._cells.widths[k] ** 2 * self._integrals.variance(k))

    def _each(self, axis: Axis, along: Callable[[int], Any]) -> Any:
        import cvxpy as cp

        return (
            cp.hstack([along(0), along(1)])
            if axis is None and self.dimension == 2
            else along(self._axis(axis))
        )

    def _axis(self, axis: Axis) -> int:
        facts = Facts.declared(Moment(1, 0, axis=axis), self.dimension, self._cells.labels)
        return facts.statistics[0].kind.powers.index(1)  # type: ignore[union-attr]

    def moment(self, k: int | tuple[int, int], axis: Axis = None) -> Any:
        """E X^k; in 2-D, of one `axis` or with a power for each. Affine."""
        return self._expect(Moment(k, 0, axis=axis), "the moment") if np.any(k) else self.integral()

    def expect(self, f: Callable[[Array], Any], kinks: Any = (), axis: Axis = None) -> Any:
        """E f(X), with the arguments of `Expectation`. Affine."""
        return self._expect(Expectation(f, 0, kinks=kinks, axis=axis), "the function")

    def _expect(self, fact: Constraint, name: str) -> Any:
        bound = Facts.declared(fact, self.dimension, self._cells.labels).statistics[0]
        assert bound.function
        row, mean, _ = self._cells.expectation(bound.function, bound.kinks, name)
        return mean + row @ self.parameters

    def marginal(self, axis: int | str) -> DensityVariable:
        """One coordinate's density, in the same unknowns."""
        self._require(self.dimension == 2, "marginal() is for two dimensions")
        index, labels = self._axis(axis), self._cells.labels
        if index not in self._marginals:
            line = self._marginals[index] = DensityVariable.__new__(DensityVariable)
            domain: Domain = product_of([self._domain.lines[index].space])
            cells = Cells(domain, labels and (labels[index],))
            line._start_with(cells, self._cells.onto(index) @ self.parameters, self._root)
        return self._marginals[index]

    def log_likelihood(
        self, data: Any, weights: Any = None, noise: Any = None, *, resolution: Any = None
    ) -> Any:
        """The sum over exact values or `Intervals`, each times its weight. Concave.

        `noise` and `resolution` are as for `fit`. Past 5,000 different values, near neighbours are pooled.
        """
        cells = self._cells
        if data is None:
            raise InputError("log_likelihood needs data")
        if self.dimension == 2 and resolution is not None:
            raise InputError("resolution is for one dimension")
        values = read_values(data)
        columns = values.shape[1] if isinstance(values, np.ndarray) else 1
        if columns != self.dimension:
            raise InputError(f"the data have {columns} columns, and the density has {self.dimension}")
        description = {"weights": weights, "weighting": "counts", "noise": noise, "resolution": resolution}
        observed = read_observations(data, cells.fact, guess_rounding=False, **description)
        if (
            cells.labels
            and observed.labels != cells.labels
            and set(observed.labels or ()) == set(cells.labels)
        ):
            raise InputError(
                f"the data's columns are {observed.labels}; put them in the order {cells.labels}"
            )
        assert observed.sample
        return log_likelihood(cells, self._unknown, observed.sample)

    def entropy(self) -> Any:
        """-E log p(X). Concave."""
        return self._integrals.entropy()

    def fisher_information(self, axis: Axis = None) -> Any:
        """The integral of `|grad p|^2 / p`, along `axis` if given. Jumps are not counted. Convex."""
        self._require(self._cells.order > 0, "the Fisher information needs a spline of order 1 or more")
        return self._integrals.information(None if axis is None else self._axis(axis))

    def distance(self, reference: Any, metric: str = "kl") -> Any:
        """From a reference, as in `Near`; but "hellinger" is the square, since only that is convex.

        "kl" is taken over the mesh: beyond it, it would be infinite.
        """
        near = Facts.declared(Near(reference, 1.0, metric), self.dimension).divergences[0]
        return self._integrals.divergence(near, root=True)

    def constraints(self, *facts: Constraint | Iterable[Constraint]) -> list[Any]:
        """CVXPY constraints for unit mass, non-negativity and the `facts`. Their limits may be parameters."""
        cells, stated = self._cells, self._read(facts)
        stated.refuse(
            [fact for fact in _records(stated) if fact.weight is not None],
            because="a soft fact belongs in the objective; give it to penalty()",
        )
        reached = within_reach(cells, stated)
        ties = self._unknown.independent(Pointwise(cells, reached).ties())
        bounds = [
            Bounds(ties, 0.0, 0.0),
            *([] if self._root.is_nonneg() else [Bounds(self._domain.lift, 0, np.inf)]),
        ]
        limits = [*self._limits(reached), *as_limits(Condition(None, bounds), self._unknown)]
        constraints = [limit.constraint() for limit in limits]
        witness = self._witness(
            stated, lambda: multipliers(limits, lambda: [item.dual_value for item in constraints])
        )
        return [cells.masses @ self.parameters == witness, witness == 1, *constraints]

    def penalty(self, *facts: Constraint | Iterable[Constraint]) -> Any:
        """The price of missing soft facts, in nats: subtract it from a log-likelihood. Convex.

        A soft `Variance` or `Covariance` that needs a stated mean takes that hard fact here too.
        """
        import cvxpy as cp

        stated = self._read(facts)
        soft = [fact for fact in _records(stated) if fact.weight is not None]
        if not any(isinstance(getattr(fact, "kind", None), CentralProduct) for fact in soft):
            hard = [fact for fact in stated.constraints[:-1] if not any(fact is item.source for item in soft)]
            if hard:
                raise InputError(
                    f"{hard[0]!r} is hard; give it to constraints(), or its .soft(weight) to penalty()"
                )
        limits = [limit for limit in self._limits(stated) if limit.fact in soft]
        cost, pulls = penalties(limits)
        witness = self._witness(stated, lambda: multipliers(limits, pulls().copy))
        return cost + cp.square(0 * cp.sum(self._root) + witness)

    def _read(self, given: Any, tunable: bool = True) -> Facts:
        cells = self._cells
        facts = cells.facts(flatten(given), tunable)
        refuse_what_is_not_convex(cells, facts)
        return replace(facts, divergences=tuple(self._on_the_mesh(near, facts) for near in facts.divergences))

    def _on_the_mesh(self, near: records.DivergenceBound, facts: Facts) -> records.DivergenceBound:
        """The same fact, less the infinite "kl" of a reference's faint tails beyond the mesh."""
        reference, (lower, upper) = near.reference, self._cells.ends
        if near.metric != "kl" or not reference:
            return near
        cut = self._integrals.beyond(replace(near, term=lambda points, _: (reference(points),) * 3))
        if near.weight is None and cut > _MOST_CUT:
            reason = (
                f"{cut:.2%} of the reference lies beyond the mesh, where 'kl' is infinite; widen the mesh"
            )
            raise clash(reason, near, facts.supports[-1])

        def term(points: Array, log_density: Array) -> tuple[Array, Array, Array]:
            inside = np.all((points >= lower) & (points <= upper), axis=1)
            value, first, second = (np.where(inside, part, 0.0) for part in near.term(points, log_density))
            return value, first, second

        return replace(near, term=term)

    def _limits(self, facts: Facts) -> list[Limit]:
        compilers = Pointwise(self._cells, facts).compilers()
        shapes = [limit for fact, compile in compilers for limit in pointwise(fact, compile, self._unknown)]
        return [*self._integrals.limits(facts), *shapes]

    def _witness(self, facts: Facts, pulls: Callable[[], Callable[[], Pulls]]) -> Any:
        """A variable that notes these facts whenever a problem that holds it is solved."""
        from episplines.modelling.atoms import Witness

        def note() -> None:
            self._keep_up()
            present = tuple(fact.current() for fact in facts.constraints[:-1])
            self._stated.append(_Stated(facts, present, pulls()))

        return Witness(note)

    def _keep_up(self) -> None:
        if self._root.value is not self._answer:
            self._answer, self._stated, self._value = self._root.value, [], None

    @property
    def value(self) -> SplineDensity | PlaneDensity | None:
        """The solution as a distribution with a `report`; None until a problem with it has been solved.

        It is the density nearest to the solver's answer on which that problem's facts hold to the audit's
        tolerance. SolverError if none is near.
        """
        self._keep_up()
        if self._value is None and self._answer is not None:
            self._value = self._distribution()
        return self._value

    def _distribution(self) -> Any:
        cells = self._cells
        pairs = (
            pair for item in self._stated for pair in zip(item.facts.constraints, item.present, strict=False)
        )
        present = {id(given): then for given, then in pairs}
        facts = self._read(list(present.values()), tunable=False)
        beyond = {near: self._integrals.beyond(near, facts) for near in facts.divergences}
        density, audit, moved = settled(cells, facts, np.asarray(self.parameters.value), beyond)
        # Where a limit is a parameter, the audit's records are twins of the problem's.
        pulls: defaultdict[records.Fact, float] = defaultdict(float)
        for item in self._stated:
            found = item.pulls()
            for given in item.facts.constraints[:-1]:
                for fact, twin in zip(
                    _records(item.facts, given), _records(facts, present[id(given)]), strict=False
                ):
                    pulls[twin] += found.get(fact, 0.0)
        density.labels = cells.labels
        density.posterior = NO_BANDS
        cell_count = " x ".join(str(line.space.mesh.cells) for line in self._domain.lines)
        details = {"link": "identity", "order": self.order, "cells": cell_count, "moved": moved}
        density.report = Report(audit.entries(density, facts, pulls)[:-1], details)
        return density


def _records(facts: Facts, source: Constraint | None = None) -> list[records.Fact]:
    """The records that have something to measure: all, or those of one constraint."""
    found = [
        *(*facts.statistics, *facts.informations, *facts.divergences, *facts.margins),
        *(*facts.derivatives, *facts.envelopes, *facts.peaks, *facts.curves, *facts.hazards),
    ]
    return [fact for fact in found if source is None or fact.source is source]
