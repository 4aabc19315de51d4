"""The Weibull, Gumbel, generalised extreme-value and generalised Pareto families.

Their -log density is not linear in their parameters, but all four have the form (1 + xi) y + exp(-y) + c,
where y(x) is monotone with y'' = -xi y'^2; the Pareto lacks the exponential. With z = (x - origin) / width:

| family | shape | y | xi |
|---|---|---|---|
| weibull | a, b | -(a + b log z) | -1 / b |
| gumbel | a, b | a + b z | 0 |
| gev | a, b, xi | log(1 + xi (a + b z)) / xi | xi |
| pareto | a, xi | log(1 + xi exp(a) z) / xi | xi |

In a and b the likelihood of the first two is concave, with censoring too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from episplines.errors import InputError
from episplines.inputs import Array, as_floats, in_chunks
from episplines.numerics.quadrature import EPS, subdivide
from episplines.splines.families import FamilyBasis, closing_in_on

_ANY, _RATE, _XI = (-np.inf, np.inf), (1e-6, np.inf), (-0.95, 3.0)
"""From xi = -1 down, the likelihood has no maximum."""
LIMITS = {
    "weibull": (_ANY, (0.04, np.inf)),
    "gumbel": (_ANY, _RATE),
    "gev": (_ANY, _RATE, _XI),
    "pareto": ((-200, 200), _XI),
}
_BEYOND = 1e3
"""The -log density that stands for none, past an end that the shape sets."""
IMPOSSIBLE = 1e300
"""A -log likelihood that stands for infinity, which a coefficient of zero could not cancel."""
_NEAR_ZERO = 1e-60
_LEVELS = np.concatenate([np.linspace(-4.6, 0, 24), np.arange(0.5, 6, 0.5), np.arange(6, 42.0, 1.5)])
"""Values of y that resolve a member, out to a probability of 1e-18."""
_GAPS = 10.0 ** -np.array([0.5, 1, 1.5, 2, 3, 4, 6])


@dataclass(frozen=True, eq=False)
class ExtremeBasis:
    """One member, of this `shape`, as a basis: the constant, and its -log density, whose coefficient is 1.

    The family's coefficients are the constant's and then the shape. `bulk` are points that span the data.
    With a row of `shape` for each of many members, the basis has a function for each.
    """

    name: str
    origin: float
    width: float
    bulk: Array
    shape: Array

    tails = (None, None)

    @property
    def size(self) -> int:
        return 1 + self.shape[..., 0].size

    @property
    def constant(self) -> Array:
        return np.eye(1, self.size)[0]

    @property
    def limits(self) -> Array:
        return np.ones((2, self.size - 1))

    @classmethod
    def matching(
        cls, name: str, support: tuple[float, float], mean: float, deviation: float, bulk: Array
    ) -> tuple[ExtremeBasis, Array]:
        """A member with about these moments and no end of its own, and its coefficients as a basis."""
        origin, width = (
            (support[0], mean - support[0]) if name in ("weibull", "pareto") else (mean, deviation)
        )
        reach = np.abs(bulk[[0, -1]] - origin) / width  # no observation may lie hopelessly far out
        rate = min(1.28, 6 / max(reach[0], 1e-9))
        shapes: dict[str, list[float]] = {
            "weibull": [
                -0.3,
                np.clip(min(width / deviation, 6 / np.log(max(reach[1], 1 + 1e-9))), 0.5, None),
            ],
            "gumbel": [0.58, rate],
            "gev": [0.58, rate, 0.0],
            "pareto": [0.0, 0.0],
        }
        return cls(name, origin, width, bulk, np.array(shapes[name])), np.array([0.0, 1.0])

    @property
    def poles(self) -> list[float]:
        """Where the density can be infinite."""
        return [self.origin] * (self.name == "weibull")

    @cached_property
    def _line(self) -> tuple[Array, Array, Array]:
        """a, b and xi, which is kept just off zero so that one formula serves."""
        a, b, *rest = self.shape.T
        if self.name == "pareto":
            a, b, rest = 0 * a, np.exp(a), [b]
        xi = -1 / b if self.name == "weibull" else rest[0] if rest else 0 * b
        return a, b, xi + _NEAR_ZERO * (xi == 0)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The member's own support."""
        a, b, xi = self._line
        first = self.origin if self.name in ("weibull", "pareto") else -np.inf
        if self.name == "weibull":
            return first, np.inf
        end = self.origin - self.width * (1 / xi + a) / b
        lower, upper = np.where(xi > 1e-30, np.maximum(first, end), first), np.where(xi < -1e-30, end, np.inf)
        return lower.tolist(), upper.tolist()

    def _place(self, y: Array) -> Array:
        a, b, xi = self._line
        with np.errstate(over="ignore"):
            z = np.exp(-(y + a) / b) if self.name == "weibull" else (np.expm1(xi * y) / xi - a) / b
        return self.origin + self.width * z

    def _parts(self, x: Array, least: float) -> tuple[Array, Array, Array | float]:
        """y, y' and exp(-y); NaN where the density is as good as zero. A Weibull's z is at `least` this."""
        (a, b, xi), z = self._line, (x - self.origin) / self.width
        if self.name == "weibull":
            z = np.maximum(z, least)
            y, rate = -(a + b * np.log(z)), -b / z
        else:
            t = a + b * z
            stretched = np.where(xi * t > -1, xi * t, np.nan)
            y, rate = np.log1p(stretched) / xi, b / (1 + stretched)
        return y, rate / self.width, 0.0 if self.name == "pareto" else np.exp(np.where(y > -150, -y, np.nan))

    @np.errstate(all="ignore")
    def minus_log(self, x: Array, derivative: int = 0) -> Array:
        """The member's -log density, or a derivative; NaN past its ends."""
        (a, b, xi), (y, rate, rise) = self._line, self._parts(x, 1e-100 if derivative else 1e-300)
        if derivative == 0:
            return (1 + xi) * y + rise + np.log(self.width / b) - a / b * (self.name == "weibull")
        return (1 + xi - rise) * rate if derivative == 1 else (1 + xi) * (rise - xi) * rate**2

    @np.errstate(all="ignore")
    def pace(self, x: Array, derivative: int) -> Array:
        """The natural size of a derivative at `x`, which does not vanish where that changes sign."""
        _, rate, rise = self._parts(x, 1e-100)
        return (1 + rise) * np.abs(rate) ** derivative

    def rows(self, x: Array, derivative: int = 0, side: str = "left") -> Array:
        """The map from the coefficients to a derivative at `x`."""
        values = np.nan_to_num(self.minus_log(x[:, None], derivative), nan=0.0 if derivative else _BEYOND)
        return np.column_stack([np.full(len(x), float(not derivative)), values])

    def total(self, x: Array, counts: Array) -> Array:
        """counts @ rows(x); `IMPOSSIBLE` if a point lies past an end."""
        return np.append(counts.sum(), np.fmin(counts @ in_chunks(self.minus_log, x[:, None]), IMPOSSIBLE))

    @cached_property
    def landmarks(self) -> Array:
        """Points that stay put as the shape changes; or without a `bulk`, those that resolve the member."""
        if len(self.bulk):
            return np.union1d(self.bulk, self.poles)
        body = self.own_edges[np.abs(self.own_edges - self.origin) < 1e12 * self.width]
        return np.unique(np.hstack([body, self.poles, *(closing_in_on(at, self.width) for at in self.poles)]))

    @cached_property
    def own_edges(self) -> Array:
        """Panels that resolve the member. They move with its shape, and close in on its ends.

        Of many members, they follow the outermost at each level.
        """
        (_, _, xi), y = self._line, _LEVELS[_LEVELS >= 0] if self.name == "pareto" else _LEVELS
        # Toward an end, or along a heavy tail, the density is a power: no panel may span a factor over 3.
        y = subdivide(y, np.clip(np.ceil(np.diff(y) * abs(xi).max()), 1, 12).astype(int))
        if xi.max() > _NEAR_ZERO:  # a moment lies further out than the mass
            y = np.append(y, np.linspace(y[-1], max(min(190 / xi.max(), 600), y[-1]), 80))
        places = self._place(y[:, None])
        x = np.hstack([places.min(axis=1), places.max(axis=1), *self.ends])
        x = np.unique(x[np.abs(x - self.origin) < 1e85 * self.width])
        return x[np.append(True, np.diff(x) > 1024 * EPS * np.abs(x[1:]) + 1e-280) | np.isin(x, self.ends)]

    @cached_property
    def probes(self) -> Array:
        """Where the hazard is looked at."""
        return np.union1d(self.bulk, [pole + self.width * _GAPS for pole in self.poles])

    def breaks(self, derivative: int) -> Array:
        """A family is smooth."""
        return np.empty(0)

    def solved(self, coefficients: Array) -> ExtremeCurve:
        """The function with the family's coefficients."""
        return ExtremeCurve(replace(self, shape=coefficients[1:], bulk=np.empty(0)), coefficients)

    @np.errstate(all="ignore")
    def share(self, x: Array, way: int) -> Array:
        """The member's cdf (`way` -1) or survival function (1)."""
        first, last = self.ends
        y = self._parts(x, 0.0)[0]
        y = np.where(x <= first, self._first_level, np.where(x >= last, np.inf, y))
        if self.name == "weibull":  # there y falls as x rises
            y, way = np.where(x <= first, np.inf, np.where(np.isposinf(x), -np.inf, y)), -way
        nats, way = (y, -way) if self.name == "pareto" else (np.exp(-y), way)
        return np.exp(-nats) if way < 0 else -np.expm1(-nats)

    @property
    def _first_level(self) -> float:
        return 0.0 if self.name == "pareto" else -np.inf

    def quantile(self, shares: Array, way: int) -> Array:
        """The inverse of `share`."""
        nats = -np.log(shares) if (way > 0) == (self.name in ("weibull", "pareto")) else -np.log1p(-shares)
        return self._place(nats if self.name == "pareto" else -np.log(nats))

    def state(self) -> dict[str, Any]:
        """What `from_state` needs, beside the coefficients."""
        return {"family": self.name, "origin": self.origin, "width": self.width}


@dataclass(frozen=True, eq=False)
class ExtremeCurve:
    """The -log density of a member: call it on points."""

    basis: ExtremeBasis
    coefficients: Array

    def __call__(self, x: Any, derivative: int = 0) -> Any:
        points = as_floats(x, "x")
        values = in_chunks(lambda chunk: self.basis.minus_log(chunk, derivative), points.ravel())
        if not derivative:
            values = np.where(
                np.isnan(values) & ~np.isnan(points.ravel()), np.inf, values + self.coefficients[0]
            )
        return values.reshape(points.shape)[()]

    @property
    def parameters(self) -> dict[str, float]:
        """The arguments of SciPy's weibull_min, gumbel_r, genextreme or genpareto."""
        basis = self.basis
        a, b, xi = map(float, basis._line)
        origin, width = float(basis.origin), float(basis.width)
        if basis.name == "weibull":
            return {"c": b, "loc": origin, "scale": width * float(np.exp(-a / b))}
        xi *= xi != _NEAR_ZERO
        shape = {"gumbel": {}, "gev": {"c": -xi}, "pareto": {"c": xi}}[basis.name]
        return {**shape, "loc": origin - width * a / b, "scale": width / b}

    def to_scipy(self) -> PPoly:
        raise InputError(f"a {self.basis.name} density's logarithm is not a spline; see the fit's parameters")

    def __repr__(self) -> str:
        return f"-log {self.basis.name}({', '.join(f'{k}={v:.6g}' for k, v in self.parameters.items())})"


def family_matching(
    name: str, support: tuple[float, float], mean: float, deviation: float, bulk: Array
) -> tuple[FamilyBasis | ExtremeBasis, Array]:
    """Any family on `support`, and the coefficients of a member with about these moments."""
    return (ExtremeBasis if name in LIMITS else FamilyBasis).matching(name, support, mean, deviation, bulk)


def family_from_state(state: dict[str, Any]) -> FamilyBasis | ExtremeBasis:
    """Any family's basis, as it was saved."""
    if state["family"] not in LIMITS:
        return FamilyBasis.from_state(state)
    shape = np.array(state["coefficients"], float)[1:]
    return ExtremeBasis(state["family"], state["origin"], state["width"], np.empty(0), shape)
