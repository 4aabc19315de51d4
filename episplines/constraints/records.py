"""What the verbs record. Estimators and the audit read these, and never the constraints' classes.

Points are (m, d) arrays in every dimension. Boxes have one end for each axis, infinite where open.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from episplines.constraints.kinds import Kind
from episplines.inputs import Array


class Source(Protocol):
    """The constraint behind a record."""

    def restate(self, density: Any, achieved: float, multiplier: float) -> tuple[float, float]: ...


@dataclass(frozen=True, eq=False)
class Fact:
    """One statement, with the constraint that made it. `weight` is None unless it is soft."""

    source: Source
    weight: float | None

    def softness(self, size: float) -> float:
        """The price of its squared miss beside an average over `size` observations; infinite if hard."""
        return np.inf if self.weight is None else self.weight / size


@dataclass(frozen=True, eq=False)
class Box(Fact):
    """A region: part of the support's definition, or cut out of it."""

    lower: Array
    upper: Array

    def surrounds(self, points: Array) -> Array:
        """Which points lie strictly inside."""
        return np.all((points > self.lower) & (points < self.upper), axis=1)


class Measurement(NamedTuple):
    """A statistic of a weighted point set, and how it responds to a change dw of the weights.

    The change is influence @ dw, plus, where `features` (m, k) is given, the second-order term
    v @ coupling @ v / 2 with v = dw @ features.
    """

    value: float
    influence: Array
    features: Array | None = None
    coupling: Array | None = None


Measure = Callable[[Array, Array], Measurement]


@dataclass(frozen=True, eq=False)
class StatisticBound(Fact):
    """lower <= measure(points, probabilities).value <= upper.

    `function` is set when the statistic is its plain expectation. Each row (a, c) of `kinks` is a
    plane a @ x = c across which the influence is not smooth. `positive` statistics exceed zero.
    `kind` says which statistic it is, unless only its user knows.
    """

    measure: Measure
    function: Callable[[Array], Array] | None
    lower: float
    upper: float
    kinks: Array
    positive: bool
    kind: Kind | None = None


@dataclass(frozen=True, eq=False)
class DerivativeBound(Fact):
    """Bounds on a derivative of the density, or of -log density if `of_log`, within `region`.

    With no axis in 2-D, a first derivative means each axis, and a second the Hessian's eigenvalues.
    `through_jumps` says whether a permitted jump must respect the bound too.
    """

    order: int
    lower: float
    upper: float
    of_log: bool
    axis: int | None
    region: Box
    through_jumps: bool

    @property
    def is_sign(self) -> bool:
        """Whether it fixes only the derivative's sign."""
        return all(np.isinf(limit) or limit == 0 for limit in (self.lower, self.upper))

    def limits_on(self, log: bool) -> tuple[float, float] | None:
        """The same fact as bounds on -log density (or on the density); None if it is not linear there."""
        if log == self.of_log:
            return self.lower, self.upper
        return (-self.upper, -self.lower) if self.order == 1 and self.is_sign else None

    def outward_limits(self, side: int) -> tuple[float, float] | None:
        """The limits on -log density, with a slope measured toward the left (0) or the right (1)."""
        limits = self.limits_on(log=True)
        return (-limits[1], -limits[0]) if limits and self.order == 1 and side == 0 else limits


@dataclass(frozen=True, eq=False)
class Peak(Fact):
    """Within `region` the density rises to one mode, which is searched for if None, and then falls."""

    mode: Array | None
    region: Box

    def slopes(self) -> list[DerivativeBound]:
        """On the line, the rise to a known mode and the fall from it."""
        assert self.mode is not None
        before = replace(self.region, upper=np.minimum(self.region.upper, self.mode))
        after = replace(self.region, lower=np.maximum(self.region.lower, self.mode))
        return [
            DerivativeBound(self.source, None, 1, 0.0, np.inf, False, 0, before, True),
            DerivativeBound(self.source, None, 1, -np.inf, 0.0, False, 0, after, True),
        ]


@dataclass(frozen=True, eq=False)
class Symmetry(Fact):
    """The density is unchanged by mirroring, together, the coordinates in `axes` about `centre` (d,)."""

    centre: Array
    axes: tuple[int, ...]

    def mirror(self, points: Array) -> Array:
        """The points' mirror images."""
        flipped = np.isin(np.arange(len(self.centre)), self.axes)
        return np.where(flipped, 2 * self.centre - points, points)


@dataclass(frozen=True, eq=False)
class Envelope(Fact):
    """Within `region` the density stays below `height(points)`, or above it if `is_floor`."""

    height: Callable[[Array], Array]
    is_floor: bool
    constant: bool
    region: Box
    level: float | None = None
    """The height, if it is constant."""


@dataclass(frozen=True, eq=False)
class InformationBound(Fact):
    """The integral of |grad density|^2 / density, along `axis` if given, is at most `upper`."""

    upper: float
    vanishing: bool
    axis: int | None


Term = Callable[[Array, Array], tuple[Array, Array, Array]]


@dataclass(frozen=True, eq=False)
class DivergenceBound(Fact):
    """The integral over all space of a non-negative term is at most `upper`.

    `term(points, log_density)` returns the term and its first two derivatives in the log density.
    `landmarks` (k, d) are points that show a quadrature where the term lives, and `reference` is
    the density at which it vanishes, if there is one. `metric` names it, if it is one of `Near`'s.
    """

    term: Term
    upper: float
    landmarks: Array
    reference: Callable[[Array], Array] | None
    metric: str | None = None

    @property
    def is_priced(self) -> bool:
        """Whether it has no limit to miss, and costs its weight times the integral over `unit`."""
        return self.upper == 0 and self.weight is not None

    def unit(self, points: Array, weights: Array) -> float:
        """1, but for "l2", which has units: the reference's own squared norm, on a quadrature."""
        return float(weights @ self.reference(points) ** 2) if self.reference and self.metric == "l2" else 1.0


@dataclass(frozen=True, eq=False)
class Discontinuity(Fact):
    """The density may jump at `at`."""

    at: float


@dataclass(frozen=True, eq=False)
class PowerTail(Fact):
    """On side 0 (left) or 1 (right) the density falls like |x|^-(index + 1)."""

    side: int
    index: float | None


@dataclass(frozen=True, eq=False)
class Membership(Fact):
    """The density belongs to a named parametric family."""

    name: str


@dataclass(frozen=True, eq=False)
class Lattice(Fact):
    """All the probability sits on points `step` apart, along `axis` if given."""

    step: float
    axis: int | None = None


@dataclass(frozen=True, eq=False)
class PointMass(Fact):
    """The coordinate `axis` equals `at` with a probability from `lower` to `upper`. `at` may be infinite."""

    at: float
    axis: int
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class HazardShape(Fact):
    """Within `region` the hazard takes the `signs` of slope in turn: (1,), (-1,), (1, -1) or (-1, 1).

    With two, it changes at `turn`, which is searched for if None.
    """

    signs: tuple[int, ...]
    turn: float | None
    region: Box


@dataclass(frozen=True, eq=False)
class CurveBound(Fact):
    """Within `region` the "hazard", "cdf" or "sf" stays below `height(points)`, or above it if `is_floor`."""

    of: str
    height: Callable[[Array], Array]
    is_floor: bool
    constant: bool
    region: Box
    level: float | None = None
    """The height, if it is constant."""


@dataclass(frozen=True, eq=False)
class Wall(Fact):
    """The density is zero where a @ x > c, for `plane` = (a, c)."""

    plane: Array


@dataclass(frozen=True, eq=False)
class Margin(Fact):
    """The coordinate `axis` has this distribution, which has a `cdf` and a `ppf`."""

    axis: int
    cdf: Callable[[Array], Array]
    ppf: Callable[[Array], Array]
    distribution: Any


@dataclass(frozen=True, eq=False)
class Driftless(Fact):
    """The mean of the coordinate `later`, given the coordinate `earlier`, is `earlier`."""

    earlier: int
    later: int
