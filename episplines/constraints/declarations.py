"""The verbs in which a constraint declares itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.ends import Axis, End, ends
from episplines.constraints.kinds import Kind, Share
from episplines.constraints.tuning import Tunable, is_expression, now
from episplines.errors import InputError
from episplines.inputs import Array, as_floats


class Declarations:
    """Takes down what one constraint says about a density in `dimension` dimensions.

    Functions given to the verbs take points in the user's form, (m,) in 1-D or with an `axis`, else (m, d),
    and return (m,). `step` is the spacing of the lattice in 1-D, if there is one.
    """

    def __init__(
        self,
        source: records.Source,
        dimension: int,
        labels: tuple[str, ...] | None,
        step: float | None,
        tunable: bool = False,
    ) -> None:
        self.dimension, self.labels, self.step = dimension, labels, step
        self.records: defaultdict[str, list[Any]] = defaultdict(list)
        self._source, self._tunable = source, tunable
        self._weight: float | None = None

    def restrict_support(self, lower: End = None, upper: End = None, axis: Axis = None) -> None:
        """The density is zero outside a box."""
        self._firm()
        self.records["supports"].append(self.box(lower, upper, axis))

    def exclude(self, lower: End, upper: End, axis: Axis = None) -> None:
        """The density is zero inside a box."""
        self._firm()
        self.records["exclusions"].append(self.box(lower, upper, axis))

    def restrict_to_lattice(self, step: float, axis: Axis = None) -> None:
        """All the probability sits on points `step` apart, on one coordinate or on all."""
        self.records["lattices"].append(records.Lattice(*self._firm(), step, self.axis_or_all(axis)))

    def wrap(self, lower: float, upper: float) -> None:
        """The support is a circle, on which `lower` and `upper` are the same point."""
        self.restrict_support(lower, upper)
        self.records["periods"].append(self.records["supports"][-1])

    def bound_expectation(
        self,
        function: Callable[[Array], Any],
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        axis: Axis = None,
        kinks: Iterable[Any] = (),
        kind: Kind | None = None,
    ) -> None:
        """lower <= E function(X) <= upper.

        Each of `kinks` marks where the function is not smooth: a number on `axis`, or a tuple
        (a0, a1, ..., c) for the plane a @ x = c.
        """
        checked = self.on_points(function, axis)

        def measure(points: Array, probabilities: Array) -> records.Measurement:
            values = checked(points)
            return records.Measurement(float(probabilities @ values), values)

        planes, (lower, upper) = self._planes(kinks, axis), self._limits(lower, upper)
        self.records["statistics"].append(
            records.StatisticBound(*self._stamp(), measure, checked, lower, upper, planes, False, kind)
        )

    def bound_statistic(
        self,
        measure: records.Measure,
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        positive: bool = False,
        kind: Kind | None = None,
    ) -> None:
        """Bound a smooth function of expectations: `measure(points (m, d), probabilities)` gives it."""
        planes, (lower, upper) = self._planes((), None), self._limits(lower, upper)
        self.records["statistics"].append(
            records.StatisticBound(*self._stamp(), measure, None, lower, upper, planes, positive, kind)
        )

    def bound_derivative(
        self,
        order: int,
        lower: float = -np.inf,
        upper: float = np.inf,
        *,
        of_log: bool = False,
        axis: Axis = None,
        on: tuple[End, End] | None = None,
        through_jumps: bool = True,
    ) -> None:
        """Bound the first or second derivative of the density, or of -log density if `of_log`."""
        if order not in (1, 2):
            raise InputError(f"{self._source!r} bounds derivative {order}; only 1 and 2 can be bounded")
        region = self.box(*(on or (None, None)), axis)
        lower, upper = self._limits(lower, upper)
        bound = records.DerivativeBound(
            *self._stamp(), order, lower, upper, of_log, self.axis_or_all(axis), region, through_jumps
        )
        self.records["derivatives"].append(bound)

    def bound_density(
        self,
        height: float | Callable[[Array], Any],
        *,
        is_floor: bool = False,
        axis: Axis = None,
        on: tuple[End, End] | None = None,
    ) -> None:
        """Keep the density below `height`, a number or a function, or above it if `is_floor`."""
        region = self.box(*(on or (None, None)), axis)
        function, level = self._height(height)
        self.records["envelopes"].append(
            records.Envelope(*self._stamp(), function, is_floor, level is not None, region, level)
        )

    def bound_information(self, upper: float, *, vanishing: bool = False, axis: Axis = None) -> None:
        """Bound the Fisher information; `vanishing` also makes the density zero at finite bounds."""
        axis = self.axis_or_all(axis)
        self.records["informations"].append(
            records.InformationBound(*self._stamp(), self._limit(upper), vanishing, axis)
        )

    def bound_functional(
        self,
        term: records.Term,
        upper: float,
        *,
        landmarks: Any = (),
        reference: Callable[[Array], Array] | None = None,
        metric: str | None = None,
    ) -> None:
        """Bound the integral of `term(points (m, d), log_density)`: see `records.DivergenceBound`."""
        marks = np.reshape(np.asarray(landmarks, float), (-1, self.dimension))
        self.records["divergences"].append(
            records.DivergenceBound(*self._stamp(), term, self._limit(upper), marks, reference, metric)
        )

    def require_peak(self, mode: End = None, *, on: tuple[End, End] | None = None) -> None:
        """The density has one peak, at `mode` if given."""
        at = None if mode is None else self._spread(mode, np.nan, None)
        self.records["peaks"].append(records.Peak(*self._firm(), at, self.box(*(on or (None, None)), None)))

    def require_symmetry(self, about: End, axis: Axis = None) -> None:
        """The density is symmetric about a point, or about a value of one coordinate."""
        axes = tuple(range(self.dimension)) if axis is None else (self.axis(axis),)
        self.records["symmetries"].append(
            records.Symmetry(*self._firm(), self._spread(about, 0.0, axis), axes)
        )

    def permit_jump(self, at: float) -> None:
        """The density may be discontinuous at `at`."""
        self.records["jumps"].append(records.Discontinuity(*self._firm(), at))

    def require_power_tail(self, side: int, index: float | None = None) -> None:
        """The left (0) or right (1) tail is a power law: `P(|X| > x)` falls like x^-index."""
        self.records["tails"].append(records.PowerTail(*self._firm(), side, index))

    def restrict_family(self, name: str) -> None:
        """The density belongs to a parametric family."""
        self.records["families"].append(records.Membership(*self._firm(), name))

    def permit_atom(self, at: float, lower: float = 0.0, upper: float = 1.0, axis: Axis = None) -> None:
        """A coordinate equals `at` with a probability from `lower` to `upper`."""
        column = self.axis(axis)
        limits = (0.0, 1.0) if self.is_soft else (max(lower, 0.0), min(upper, 1.0))
        self.records["atoms"].append(records.PointMass(self._source, None, at, column, *limits))
        if lower > 0 or upper < 1:
            share = Share(self._spread(at, -np.inf, column), self._spread(at, np.inf, column))
            kinks = [at] if np.isfinite(at) else []
            self.bound_expectation(lambda x: x == at, lower, upper, axis=column, kinks=kinks, kind=share)

    def require_hazard_shape(
        self, signs: tuple[int, ...], turn: float | None = None, *, on: tuple[End, End] | None = None
    ) -> None:
        """The hazard's slope takes these signs in turn, and changes at `turn` if that is given."""
        region = self.box(*(on or (None, None)), None)
        self.records["hazards"].append(records.HazardShape(*self._stamp(), signs, turn, region))

    def bound_curve(
        self,
        of: str,
        height: float | Callable[[Array], Any],
        *,
        is_floor: bool = False,
        on: tuple[End, End] | None = None,
    ) -> None:
        """Keep the "hazard", "cdf" or "sf" below `height`, or above it if `is_floor`."""
        region = self.box(*(on or (None, None)), None)
        function, level = self._height(height)
        self.records["curves"].append(
            records.CurveBound(*self._stamp(), of, function, is_floor, level is not None, region, level)
        )

    def restrict_to_half_space(self, coefficients: Any, limit: float) -> None:
        """The density is zero where coefficients @ x > limit."""
        if len(coefficients) != self.dimension:
            raise InputError(
                f"{self._source!r} has {len(coefficients)} coefficients for {self.dimension} columns"
            )
        used = np.flatnonzero(coefficients)
        if len(used) == 1:
            factor = coefficients[used[0]]
            lower, upper = (None, limit / factor) if factor > 0 else (limit / factor, None)
            return self.restrict_support(lower, upper, int(used[0]))
        self.records["walls"].append(records.Wall(*self._firm(), np.append(coefficients, limit)))

    def require_marginal(self, distribution: Any, axis: Axis) -> None:
        """One coordinate has this distribution, which has a `cdf`, and a `ppf` or an `icdf`."""
        ppf = getattr(distribution, "ppf", None) or distribution.icdf
        self.records["margins"].append(
            records.Margin(*self._firm(), self.axis(axis), distribution.cdf, ppf, distribution)
        )

    def require_no_drift(self, earlier: Axis, later: Axis) -> None:
        """The mean of the coordinate `later`, given `earlier`, is `earlier`."""
        self.records["martingales"].append(
            records.Driftless(*self._firm(), self.axis(earlier), self.axis(later))
        )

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

    def axis(self, axis: Axis) -> int:
        """The coordinate that a constraint about one coordinate means."""
        if axis is None and self.dimension > 1:
            raise InputError(f"{self._source!r} needs axis=, since the data have {self.dimension} columns")
        if isinstance(axis, str):
            if (self.labels or ()).count(axis) != 1:
                known = f"the columns are {list(self.labels)}" if self.labels else "the columns have no names"
                raise InputError(f"{self._source!r} needs one column named {axis!r}, but {known}")
            return (self.labels or ()).index(axis)
        if (axis or 0) >= self.dimension:
            raise InputError(f"{self._source!r} is about axis {axis}, but there are only {self.dimension}")
        return axis or 0

    def axis_or_all(self, axis: Axis) -> int | None:
        """The coordinate that a constraint names, or None if it is about all of them."""
        return None if axis is None else self.axis(axis)

    def powers(self, axis: Axis, power: int = 1) -> tuple[int, ...]:
        """`power` on one coordinate, and zero on the others."""
        return tuple(power * (other == self.axis(axis)) for other in range(self.dimension))

    def box(self, lower: End, upper: End, axis: Axis) -> records.Box:
        """A box with one end for each axis. Numbers apply to `axis`, or without one to every axis."""
        return records.Box(
            *self._stamp(), self._spread(lower, -np.inf, axis), self._spread(upper, np.inf, axis)
        )

    def on_points(self, function: Callable[[Array], Any], axis: Axis) -> Callable[[Array], Array]:
        """A user's function, made to take (m, d) points and checked on every call."""
        source = self._source
        columns = slice(None) if axis is None and self.dimension > 1 else self.axis(axis)

        def checked(points: Array) -> Array:
            try:
                with np.errstate(all="ignore"):
                    result = function(points[:, columns].copy("K"))
            except (TypeError, ValueError, IndexError) as error:
                raise InputError(
                    f"the function of {source!r} failed on an array of points: {error}"
                ) from error
            try:
                values = as_floats(result, "its result")
            except InputError as error:
                raise InputError(f"the function of {source!r} cannot be used: {error}") from None
            if values.shape != (len(points),):
                raise InputError(
                    f"the function of {source!r} must return one value for each point: "
                    f"shape {(len(points),)}, not {values.shape}"
                )
            return values

        return checked

    def _limit(self, limit: Any) -> float:
        limit = Tunable(limit) if is_expression(limit) else limit
        if not isinstance(limit, Tunable) and np.isnan(limit):
            raise InputError(
                f"{self._source!r} gives a limit that is not a number; if it is a parameter, use its value"
            )
        return limit if self._tunable else now(limit)

    def _limits(self, lower: Any, upper: Any) -> tuple[float, float]:
        first = self._limit(lower)
        return first, first if upper is lower else self._limit(upper)

    def _height(self, height: Any) -> tuple[Callable[[Array], Array], float | None]:
        """A height as a function of points, and as a number if it is one."""
        if callable(height) and not is_expression(height):
            return self.on_points(height, None), None
        level = self._limit(height)
        return lambda points: np.full(len(points), float(level)), level

    def _stamp(self) -> tuple[records.Source, float | None]:
        return self._source, self._weight

    def _firm(self) -> tuple[records.Source, None]:
        if self.is_soft:
            raise InputError(f"{self._source!r} cannot be soft: it has no number to miss by")
        return self._source, None

    def _spread(self, end: End, default: float, axis: Axis) -> Array:
        values = ends(end, default).astype(float)
        if len(values) != 1 and (axis is not None or len(values) != self.dimension):
            wanted = self.dimension if axis is None else 1
            raise InputError(f"{self._source!r} gives {len(values)} coordinates where {wanted} are needed")
        spread = np.full(self.dimension, default)
        spread[slice(None) if axis is None else [self.axis(axis)]] = values
        return spread

    def _planes(self, kinks: Iterable[Any], axis: Axis) -> Array:
        normals = np.eye(self.dimension)[slice(None) if axis is None else [self.axis(axis)]]
        planes: list[Any] = []
        for kink in kinks:
            planes += [kink] if np.ndim(kink) else [(*normal, kink) for normal in normals]
        if any(len(plane) != self.dimension + 1 for plane in planes):
            raise InputError(
                f"each kink of {self._source!r} must be a number or {self.dimension + 1} numbers"
            )
        return np.array(planes, float).reshape(-1, self.dimension + 1)
