"""What every constraint shares: composition, softening and a repr that reads back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from episplines.constraints.declarations import Declarations
from episplines.constraints.ends import Axis, End, ends
from episplines.constraints.tuning import Tunable, is_expression, now
from episplines.errors import InputError
from episplines.inputs import as_count, as_floats, as_number, as_positive

T = TypeVar("T")
_LIMITS = ("value", "at_least", "at_most", "within", "weight")
"""The fields that may hold a CVXPY parameter."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """A frozen dataclass that keeps `Constraint.__repr__`."""
    return dataclass(frozen=True, repr=False)(cls)


class Constraint(ABC):
    """A fact about a density. Subclass it and write `declare` to define your own."""

    can_soften: ClassVar[bool] = True

    @abstractmethod
    def declare(self, facts: Declarations) -> None:
        """State the fact, by calling the verbs of `facts` or the `declare` of other constraints."""

    def restate(self, density: Any, achieved: float, multiplier: float) -> tuple[float, float]:
        """Convert the declared quantity's value and multiplier to this constraint's own units."""
        return achieved, multiplier

    def soft(self, weight: float = 1.0) -> Constraint:
        """The same fact as a penalty, worth about `weight` observations. Its miss is reported."""
        return Soft(self, weight)

    def parts(self) -> tuple[Constraint, ...]:
        """The single constraints that this one joins."""
        return (self,)

    def current(self) -> Constraint:
        """The same constraint, with the present value of each CVXPY parameter in its place."""
        changes: dict[str, Any] = {}
        names: list[str] = [item.name for item in fields(self) if item.init] if is_dataclass(self) else []
        for name in names:
            value = getattr(self, name)
            present = value.current() if isinstance(value, Constraint) else now(value)
            if present is not value:
                changes[name] = present
        return replace(self, **changes) if changes else self  # type: ignore[type-var]

    def __and__(self, other: Constraint) -> Constraint:
        return All(flatten([self, other]))

    def __repr__(self) -> str:
        if not is_dataclass(self):
            return f"{type(self).__name__}()"
        shown, positional = [], True
        for item in sorted(fields(self), key=lambda item: bool(item.kw_only)):
            value = getattr(self, item.name)
            if type(value) is type(item.default) and value == item.default:
                positional = False
            else:
                shown.append(("" if positional and not item.kw_only else f"{item.name}=") + _text(value))
        return f"{type(self).__name__}({', '.join(shown)})"

    def _clean(self, name: str, convert: Any, *limits: Any) -> None:
        """Replace a field that is set by its checked, comparable form."""
        value = getattr(self, name)
        if is_expression(value):
            if name not in _LIMITS:
                raise InputError(
                    f"{type(self).__name__}'s {name} must be a number; only limits can be parameters"
                )
            object.__setattr__(self, name, Tunable(value))
        elif value is not None and not isinstance(value, Tunable):
            object.__setattr__(self, name, convert(value, f"{type(self).__name__}'s {name}", *limits))

    def _require(self, name: str, convert: Any, *limits: Any) -> None:
        if getattr(self, name) is None:
            raise InputError(f"{type(self).__name__} needs its {name}")
        self._clean(name, convert, *limits)

    def _clean_box(self, lower: str = "lower", upper: str = "upper") -> None:
        self._clean(lower, as_end, -np.inf)
        self._clean(upper, as_end, np.inf)
        check_box(getattr(self, lower), getattr(self, upper), type(self).__name__)


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen SciPy distribution
        arguments = [*map(_text, value.args), *(f"{key}={_text(item)}" for key, item in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    return getattr(value, "__name__", None) or repr(value.item() if isinstance(value, np.generic) else value)


def as_end(value: Any, name: str, unbounded: float) -> End:
    """One end of an interval or box, with `unbounded` spelled None."""
    if isinstance(value, list | tuple) or np.ndim(value) == 1:
        return tuple(None if end is None else as_limit(end, name, unbounded) for end in value)
    return None if value is None else as_limit(value, name, unbounded)


def as_axis(value: Any, name: str) -> int | str:
    """A column's name, or its number."""
    return str(value) if isinstance(value, str) else as_count(value, name)


def as_axes(axes: Any, name: str) -> tuple[int | str, ...]:
    """Two different columns."""
    if np.shape(axes) != (2,) or axes[0] == axes[1]:
        raise InputError(f"{name} must be two different axes, not {axes!r}")
    return tuple(as_axis(axis, name) for axis in axes)


def as_limit(value: Any, name: str, unbounded: float) -> float | None:
    """One finite number, or None for `unbounded`."""
    return None if np.array_equal(as_floats(value, name), unbounded) else as_number(value, name)


def check_box(lower: End, upper: End, owner: str, allow_point: bool = False) -> None:
    """Refuse ends that do not match or are out of order."""
    low, high = ends(lower, -np.inf), ends(upper, np.inf)
    if len(low) != len(high) and 1 not in (len(low), len(high)):
        raise InputError(f"{owner} has {len(low)} lower ends but {len(high)} upper ends")
    if any(low > high if allow_point else low >= high):
        raise InputError(f"{owner} needs its lower end {_text(lower)} below its upper end {_text(upper)}")


def flatten(constraints: Any) -> tuple[Constraint, ...]:
    """The single constraints in one constraint, a conjunction or any nesting of lists."""
    if isinstance(constraints, Constraint):
        return constraints.parts()
    if constraints is None:
        return ()
    if isinstance(constraints, Iterable) and not isinstance(constraints, str):
        return tuple(part for item in constraints for part in flatten(item))
    hint = f"; did you mean {constraints.__name__}()?" if isinstance(constraints, type) else ""
    raise InputError(f"{constraints!r} is not a constraint{hint}")


@frozen
class All(Constraint):
    """Several constraints as one: what `a & b` gives."""

    constraints: tuple[Constraint, ...]

    def declare(self, facts: Declarations) -> None:
        for constraint in self.constraints:
            constraint.declare(facts)

    def soft(self, weight: float = 1.0) -> Constraint:
        return All(tuple(part.soft(weight) for part in self.constraints))

    def parts(self) -> tuple[Constraint, ...]:
        return self.constraints

    def __repr__(self) -> str:
        return " & ".join(map(repr, self.constraints))


@frozen
class Soft(Constraint):
    """A constraint as a penalty: what `constraint.soft(weight)` gives."""

    constraint: Constraint
    weight: float

    def __post_init__(self) -> None:
        if not self.constraint.can_soften:
            raise InputError(f"{self.constraint!r} cannot be soft: it has no number to miss by")
        self._require("weight", as_positive)

    def declare(self, facts: Declarations) -> None:
        with facts.softened(self.weight):
            self.constraint.declare(facts)

    def restate(self, density: Any, achieved: float, multiplier: float) -> tuple[float, float]:
        return self.constraint.restate(density, achieved, multiplier)

    @property
    def limits(self) -> tuple[float, float] | None:
        """The softened constraint's permitted range, if it has one."""
        return getattr(self.constraint, "limits", None)

    def soft(self, weight: float = 1.0) -> Constraint:
        return Soft(self.constraint, weight)

    def __repr__(self) -> str:
        return f"{self.constraint!r}.soft({_text(self.weight)})"


@frozen
class OnAxis(Constraint):
    """A constraint that can be about one coordinate."""

    axis: Axis = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._clean("axis", as_axis)


@frozen
class Bounded(Constraint):
    """A number held at `value`, or within `at_least` and `at_most`."""

    at_least: float | None = field(default=None, kw_only=True)
    at_most: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        name = type(self).__name__
        self._clean("at_least", as_limit, -np.inf)
        self._clean("at_most", as_limit, np.inf)
        exact = getattr(self, "value", None) is not None
        if exact == (self.at_least is not None or self.at_most is not None):
            either = "either a value, or " if hasattr(self, "value") else ""
            raise InputError(f"{name} needs {either}at_least, at_most or both")
        if exact:
            self._clean("value", as_number)
        if self.limits[0] > self.limits[1]:
            raise InputError(f"{name} has at_least={self.at_least:g} above at_most={self.at_most:g}")

    @property
    def limits(self) -> tuple[float, float]:
        """The permitted range, with infinite ends where it is open."""
        value = getattr(self, "value", None)
        if value is not None:
            return value, value
        return (
            -np.inf if self.at_least is None else self.at_least,
            np.inf if self.at_most is None else self.at_most,
        )


@frozen
class BoundedOnAxis(Bounded, OnAxis):
    """A bounded number that can be about one coordinate."""

    def __post_init__(self) -> None:
        Bounded.__post_init__(self)
        OnAxis.__post_init__(self)


def check_choice(value: Any, name: str, choices: Any) -> None:
    """Refuse a word that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
