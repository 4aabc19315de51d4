"""The verbs in which constraints declare themselves, and the record of what they declared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.base import Constraint, End, ends, flatten
from episplines.constraints.settling import settle_support
from episplines.errors import InfeasibleError, InputError
from episplines.inputs import Array, as_floats

MAX_CONSTRAINTS = 1000


class Facts:
    """What a list of constraints says about a density in `dimension` dimensions, sorted by kind.

    A constraint's `declare` calls the verbs. Functions given to them take points in the user's
    form, (m,) in 1-D or with an `axis`, else (m, d), and return (m,).
    """

    def __init__(self, constraints: Any, dimension: int, step: float | None = None) -> None:
        self.constraints = tuple(_without_repeats(flatten(constraints)))
        self.dimension = dimension
        self.step = step
        self.lower, self.upper = np.full(dimension, -np.inf), np.full(dimension, np.inf)
        self.supports: list[records.Box] = []
        self.exclusions: list[records.Box] = []
        self.statistics: list[records.StatisticBound] = []
        self.derivatives: list[records.DerivativeBound] = []
        self.peaks: list[records.Peak] = []
        self.symmetries: list[records.Symmetry] = []
        self.envelopes: list[records.Envelope] = []
        self.informations: list[records.InformationBound] = []
        self.divergences: list[records.DivergenceBound] = []
        self.jumps: list[records.Discontinuity] = []
        self.tails: list[records.PowerTail] = []
        self.families: list[records.Membership] = []
        self.lattices: list[records.Lattice] = []
        self.periods: list[records.Box] = []
        self._weight: float | None = None
        for constraint in self.constraints:
            self._source = constraint
            constraint.declare(self)

    @classmethod
    def collect(cls, constraints: Any, dimension: int) -> Facts:
        """Record `constraints`, and settle the support that they leave together."""
        facts = cls(constraints, dimension)
        if facts.lattices:  # quantiles read differently on a lattice, in whatever order they were given
            facts = cls(facts.constraints, dimension, facts.lattices[0].step)
        settle_support(facts)
        if np.any(facts.lower >= facts.upper):
            raise clash("they leave no room for a density", *facts.supports, *facts.exclusions)
        return facts

    def restrict_support(self, lower: End = None, upper: End = None, axis: int | None = None) -> None:
        """The density is zero outside a box."""
        self._firm()
        self.supports.append(self.box(lower, upper, axis))

    def exclude(self, lower: End, upper: End, axis: int | None = None) -> None:
        """The density is zero inside a box."""
        self._firm()
        self.exclusions.append(self.box(lower, upper, axis))

    def restrict_to_lattice(self, step: float) -> None:
        """All the probability sits on points `step` apart."""
        self.lattices.append(records.Lattice(*self._firm(), step))

    def wrap(self, lower: float, upper: float) -> None:
        """The support is a circle, on which `lower` and `upper` are the same point."""
        self.restrict_support(lower, upper)
        self.periods.append(self.supports[-1])

    def bound_expectation(
        self,
        function: Callable[[Array], Any],
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        axis: int | None = None,
        kinks: Iterable[Any] = (),
    ) -> None:
        """lower <= E function(X) <= upper.

        Each of `kinks` marks where the function is not smooth: a number on `axis`, or a tuple
        (a0, a1, ..., c) for the plane a @ x = c.
        """
        checked = self.on_points(function, axis)

        def measure(points: Array, probabilities: Array) -> records.Measurement:
            values = checked(points)
            return records.Measurement(float(probabilities @ values), values)

        planes = self._planes(kinks, axis)
        self.statistics.append(
            records.StatisticBound(*self._stamp(), measure, checked, lower, upper, planes, False)
        )

    def bound_statistic(
        self,
        measure: records.Measure,
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        positive: bool = False,
    ) -> None:
        """Bound a smooth function of expectations: `measure(points (m, d), probabilities)` gives it."""
        planes = self._planes((), None)
        self.statistics.append(
            records.StatisticBound(*self._stamp(), measure, None, lower, upper, planes, positive)
        )

    def bound_derivative(
        self,
        order: int,
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        of_log: bool = False,
        axis: int | None = None,
        on: tuple[End, End] | None = None,
        through_jumps: bool = True,
    ) -> None:
        """Bound the first or second derivative of the density, or of -log density if `of_log`."""
        if order not in (1, 2):
            raise InputError(f"{self._source!r} bounds derivative {order}; only 1 and 2 can be bounded")
        region = self.box(*(on or (None, None)), axis)
        bound = records.DerivativeBound(
            *self._stamp(), order, lower, upper, of_log, axis, region, through_jumps
        )
        self.derivatives.append(bound)

    def bound_density(
        self,
        height: float | Callable[[Array], Any],
        *,
        is_floor: bool = False,
        axis: int | None = None,
        on: tuple[End, End] | None = None,
    ) -> None:
        """Keep the density below `height`, a number or a function, or above it if `is_floor`."""
        function = self.on_points(height if callable(height) else lambda x: np.full(len(x), height), None)
        region = self.box(*(on or (None, None)), axis)
        self.envelopes.append(
            records.Envelope(*self._stamp(), function, is_floor, not callable(height), region)
        )

    def bound_information(self, upper: float, *, vanishing: bool = False, axis: int | None = None) -> None:
        """Bound the Fisher information; `vanishing` also makes the density zero at finite bounds."""
        axis = None if axis is None else self.axis(axis)
        self.informations.append(records.InformationBound(*self._stamp(), upper, vanishing, axis))

    def bound_functional(
        self,
        term: records.Term,
        upper: float,
        *,
        landmarks: Any = (),
        reference: Callable[[Array], Array] | None = None,
    ) -> None:
        """Bound the integral of `term(points (m, d), log_density)`: see `records.DivergenceBound`."""
        marks = np.reshape(np.asarray(landmarks, float), (-1, self.dimension))
        self.divergences.append(records.DivergenceBound(*self._stamp(), term, upper, marks, reference))

    def require_peak(self, mode: End = None, *, on: tuple[End, End] | None = None) -> None:
        """The density has one peak, at `mode` if given."""
        at = None if mode is None else self._spread(mode, np.nan, None)
        self.peaks.append(records.Peak(*self._firm(), at, self.box(*(on or (None, None)), None)))

    def require_symmetry(self, about: End, axis: int | None = None) -> None:
        """The density is symmetric about a point, or about a value of one coordinate."""
        axes = tuple(range(self.dimension)) if axis is None else (axis,)
        self.symmetries.append(records.Symmetry(*self._firm(), self._spread(about, 0.0, axis), axes))

    def permit_jump(self, at: float) -> None:
        """The density may be discontinuous at `at`."""
        self.jumps.append(records.Discontinuity(*self._firm(), at))

    def require_power_tail(self, side: int, index: float | None = None) -> None:
        """The left (0) or right (1) tail is a power law: P(|X| > x) falls like x^-index."""
        self.tails.append(records.PowerTail(*self._firm(), side, index))

    def restrict_family(self, name: str) -> None:
        """The density belongs to a parametric family."""
        self.families.append(records.Membership(*self._firm(), name))

    @contextmanager
    def softened(self, weight: float) -> Iterator[None]:
        """Within this block, what is declared is soft."""
        outer, self._weight = self._weight, weight
        yield
        self._weight = outer

    @property
    def is_soft(self) -> bool:
        """Whether the constraint now declaring itself is soft."""
        return self._weight is not None

    def axis(self, axis: int | None) -> int:
        """The coordinate that a constraint about one coordinate means."""
        if axis is None and self.dimension > 1:
            raise InputError(f"{self._source!r} needs axis=, since the data have {self.dimension} columns")
        if (axis or 0) >= self.dimension:
            raise InputError(f"{self._source!r} is about axis {axis}, but there are only {self.dimension}")
        return axis or 0

    def box(self, lower: End, upper: End, axis: int | None) -> records.Box:
        """A box with one end for each axis. Numbers apply to `axis`, or without one to every axis."""
        return records.Box(
            *self._stamp(), self._spread(lower, -np.inf, axis), self._spread(upper, np.inf, axis)
        )

    def on_points(self, function: Callable[[Array], Any], axis: int | None) -> Callable[[Array], Array]:
        """A user's function, made to take (m, d) points and checked on every call."""
        source = self._source
        columns = slice(None) if axis is None and self.dimension > 1 else self.axis(axis)

        def checked(points: Array) -> Array:
            try:
                with np.errstate(all="ignore"):
                    result = function(points[:, columns].copy())
            except (TypeError, ValueError, IndexError) as error:
                raise InputError(
                    f"the function of {source!r} failed on an array of points: {error}"
                ) from error
            values = as_floats(result, f"the result of the function of {source!r}")
            if values.shape != (len(points),):
                raise InputError(
                    f"the function of {source!r} must return one value for each point: "
                    f"shape {(len(points),)}, not {values.shape}"
                )
            return values

        return checked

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
        """A copy in which the named lists of facts are empty."""
        rest = copy(self)
        vars(rest).update({kind: [] for kind in kinds})
        return rest

    def allows(self, points: Array) -> Array:
        """Which of the (m, d) points lie in the support and in no exclusion."""
        allowed = np.all((points >= self.lower) & (points <= self.upper), axis=1)
        for hole in self.exclusions:
            allowed &= ~hole.surrounds(points)
        return allowed

    def check_data(self, points: Array) -> None:
        """Raise InputError if an observation lies where the density must be zero."""
        outside = np.flatnonzero(~self.allows(points))
        if len(outside):
            point = points[outside[:1]]
            against = [box for box in self.supports if np.any((point < box.lower) | (point > box.upper))]
            against += [hole for hole in self.exclusions if hole.surrounds(point)[0]]
            culprits = names(sources(against or [*self.supports, *self.exclusions]))
            shown = point.item() if self.dimension == 1 else tuple(point[0].tolist())
            raise InputError(
                f"the observation {shown} is ruled out by {culprits} ({len(outside)} in all are)"
            )

    def _stamp(self) -> tuple[Constraint, float | None]:
        return self._source, self._weight

    def _firm(self) -> tuple[Constraint, None]:
        if self.is_soft:
            raise InputError(f"{self._source!r} cannot be soft: it has no number to miss by")
        return self._source, None

    def _spread(self, end: End, default: float, axis: int | None) -> Array:
        values = ends(end, default).astype(float)
        if len(values) != 1 and (axis is not None or len(values) != self.dimension):
            wanted = self.dimension if axis is None else 1
            raise InputError(f"{self._source!r} gives {len(values)} coordinates where {wanted} are needed")
        spread = np.full(self.dimension, default)
        spread[slice(None) if axis is None else [self.axis(axis)]] = values
        return spread

    def _planes(self, kinks: Iterable[Any], axis: int | None) -> Array:
        normals = np.eye(self.dimension)[slice(None) if axis is None else [axis]]
        planes: list[Any] = []
        for kink in kinks:
            planes += [kink] if np.ndim(kink) else [(*normal, kink) for normal in normals]
        if any(len(plane) != self.dimension + 1 for plane in planes):
            raise InputError(
                f"each kink of {self._source!r} must be a number or {self.dimension + 1} numbers"
            )
        return np.array(planes, float).reshape(-1, self.dimension + 1)


def sources(*kinds: Iterable[records.Fact]) -> list[Constraint]:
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
