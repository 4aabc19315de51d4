"""The parametric families whose -log density is linear in a few fixed functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from episplines.errors import InputError
from episplines.inputs import Array, as_floats, in_chunks
from episplines.numerics.quadrature import EPS, subdivide

_FUNCTIONS: dict[str, tuple[Any, Any, Any]] = {  # of z and w = 1 - z, each with two derivatives in z
    "1": (lambda z, w: 1, lambda z, w: 0, lambda z, w: 0),
    "z": (lambda z, w: z, lambda z, w: 1, lambda z, w: 0),
    "z^2": (lambda z, w: z * z, lambda z, w: 2 * z, lambda z, w: 2),
    "log z": (lambda z, w: np.log(z), lambda z, w: 1 / z, lambda z, w: -1 / z**2),
    "log(z)^2": (
        lambda z, w: np.log(z) ** 2,
        lambda z, w: 2 * np.log(z) / z,
        lambda z, w: 2 * (1 - np.log(z)) / z**2,
    ),
    "log(1 - z)": (lambda z, w: np.log(w), lambda z, w: -1 / w, lambda z, w: -1 / w**2),
}
_RATE, _POLE = (1e-9, np.inf), (-np.inf, 0.97)
# Each family's functions after the constant, with the range of coefficients that keeps the mass finite.
_FAMILIES = {
    "exponential": {"z": _RATE},
    "normal": {"z": (-np.inf, np.inf), "z^2": _RATE},
    "gamma": {"z": _RATE, "log z": _POLE},
    "lognormal": {"log z": (-np.inf, np.inf), "log(z)^2": (2e-3, np.inf)},
    "beta": {"log z": _POLE, "log(1 - z)": _POLE},
}
_CLOSING_IN = np.concatenate([2.0 ** -np.arange(60), 4.0 ** -np.arange(30, 480)])
_FAR_OUT = np.concatenate([2.0 ** np.arange(0, 20, 0.5), 4.0 ** np.arange(10, 140)])


def closing_in_on(pole: float, width: float) -> Array:
    """Points from `pole` + `width` toward the pole, as near as floats allow."""
    gaps = width * _CLOSING_IN
    return pole + gaps[np.abs(gaps) > max(256 * EPS * abs(pole), 1e-290)]


class FamilyBasis:
    """A family's functions of z = (x - origin) / (end - origin), with the methods of a `LineBasis`.

    `bulk` are points that resolve the density's body.
    """

    tails = (None, None)

    def __init__(self, name: str, origin: float, end: float, bulk: Array) -> None:
        self.name, self.origin, self.end, self.bulk = name, origin, end, bulk
        self.functions = ["1", *_FAMILIES[name]]
        self.limits = np.array(list(_FAMILIES[name].values())).T
        self.size = len(self.functions)
        self.constant = np.eye(self.size)[0]
        self.poles = [at for at, term in ((origin, "log z"), (end, "log(1 - z)")) if term in self.functions]
        marks = [bulk, np.array(self.poles)]
        for pole, direction in zip(self.poles, (1, -1), strict=False):
            marks.append(closing_in_on(pole, direction * (end - origin)))
        self.landmarks = np.unique(np.concatenate(marks))
        near = [
            pole + way * (end - origin) * _CLOSING_IN[2:14:2]
            for pole, way in zip(self.poles, (1, -1), strict=False)
        ]
        self.probes = np.unique(np.concatenate([bulk, *near]))
        """Where the hazard is looked at."""
        self.own_edges = origin + (end - origin) * _FAR_OUT[: {"lognormal": None, "beta": 0}.get(name, 40)]
        """Further panels. Under heavy censoring, nearly all the mass can lie far beyond the data."""

    @classmethod
    def matching(
        cls, name: str, support: tuple[float, float], mean: float, deviation: float, bulk: Array
    ) -> tuple["FamilyBasis", Array]:
        """The family on `support`, and the coefficients of a member with about these moments."""
        if name == "normal":
            return cls(name, mean, mean + deviation, bulk), np.array([0, 0, 0.5])
        basis = cls(name, support[0], support[1] if name == "beta" else mean, bulk)
        shape, share = max(((mean - support[0]) / deviation) ** 2, 0.5), (mean - support[0]) / np.ptp(support)
        left = max(shape * (1 - share) - share, 0.5)
        starts: dict[str, list[Any]] = {
            "exponential": [1],
            "gamma": [shape, 1 - shape],
            "lognormal": [1.5, 0.5 / np.log1p(1 / shape)],
            "beta": [1 - left, 1 - max(left * (1 - share) / (share or 1), 0.5)],
        }
        return basis, np.array([0.0, *starts[name]])

    def rows(self, x: Array, derivative: int = 0, side: str = "left") -> Array:
        """The map from coefficients to a derivative at `x`."""
        width, least = self.end - self.origin, 1e-100 if derivative else 1e-300
        z, w = (x - self.origin) / width, np.maximum((self.end - x) / width, least)
        z = np.maximum(z, least) if self.poles else z
        matrix = np.empty((len(x), self.size))
        for column, name in enumerate(self.functions):
            matrix[:, column] = _FUNCTIONS[name][derivative](z, w)
        return matrix / width**derivative

    def total(self, x: Array, counts: Array) -> Array:
        """counts @ rows(x)."""
        pairs = np.column_stack([x, counts])
        return in_chunks(lambda chunk: chunk[None, :, 1] @ self.rows(chunk[:, 0]), pairs).sum(axis=0)

    def hull(self, derivative: int, lower: float, upper: float, parts: int = 1) -> tuple[Array, Array]:
        """A derivative at close points that reach far along [lower, upper]. The audit checks between them."""
        far = (self.end - self.origin) * 10.0 ** np.array([1, 2, 3, 6, 20, 100])
        near = np.concatenate(
            [pole + np.array([[-1], [1]]) * far[0] ** 2 / far for pole in self.poles] or [[[]]], None
        )
        inner = subdivide(self.bulk, 4 * parts)
        at = np.concatenate([inner, near, self.bulk[0] - far, self.bulk[-1] + far, [lower, upper]])
        at = np.unique(at[np.isfinite(at) & (at >= lower) & (at <= upper)])
        matrix = self.rows(at, derivative)
        return matrix, at

    def breaks(self, derivative: int) -> Array:
        """A family is smooth."""
        return np.empty(0)

    def working(self, shape: Array) -> Array:
        """The coefficients after the constant, as coordinates in which a censored likelihood is concave."""
        first, last = shape[0], shape[-1]
        rate = np.sqrt(2 * abs(last))
        return np.array(
            {
                "exponential": lambda: [np.log(first)],
                "normal": lambda: [first / rate, rate],
                "gamma": lambda: [(1 - last) * np.log(first / (1 - last)), np.sqrt(1 - last)],
                "lognormal": lambda: [(first - 1) / rate, rate],
                "beta": lambda: np.log(1 - shape),
            }[self.name]()
        )

    def natural(self, working: Array) -> Array:
        """The inverse of `working`, for a column or many; NaN outside its range."""
        first, last = working[0], np.where(working[-1] > 0, working[-1], np.nan)
        return np.array(
            {
                "exponential": lambda: [np.exp(first)],
                "normal": lambda: [first * last, last**2 / 2],
                "gamma": lambda: [last**2 * np.exp(first / last**2), 1 - last**2],
                "lognormal": lambda: [1 + first * last, last**2 / 2],
                "beta": lambda: 1 - np.exp(working),
            }[self.name]()
        )

    def solved(self, coefficients: Array) -> "FamilyCurve":
        """The function with these coefficients."""
        return FamilyCurve(self, coefficients)

    def state(self) -> dict[str, Any]:
        """What `from_state` needs."""
        return {"family": self.name, "origin": self.origin, "end": self.end, "bulk": self.bulk}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FamilyBasis":
        """The basis that `state` describes."""
        return cls(state["family"], state["origin"], state["end"], np.array(state["bulk"], float))


@dataclass(frozen=True, eq=False)
class FamilyCurve:
    """The -log density of a family's member: call it on points."""

    basis: FamilyBasis
    coefficients: Array

    def __call__(self, x: Any, derivative: int = 0) -> Any:
        points = as_floats(x, "x")
        values = in_chunks(
            lambda chunk: self.basis.rows(chunk, derivative) @ self.coefficients, points.ravel()
        )
        return values.reshape(points.shape)[()]

    @property
    def parameters(self) -> dict[str, float]:
        """The arguments of SciPy's expon, norm, gamma, lognorm or beta."""
        origin, width = self.basis.origin, self.basis.end - self.basis.origin
        first, last = self.coefficients[[1, -1]]
        found = {
            "exponential": lambda: {"loc": origin, "scale": width / first},
            "normal": lambda: {"loc": origin - width * first / last / 2, "scale": width / np.sqrt(2 * last)},
            "gamma": lambda: {"a": 1 - last, "loc": origin, "scale": width / first},
            "lognormal": lambda: {
                "s": (2 * last) ** -0.5,
                "loc": origin,
                "scale": width * np.exp((1 - first) / last / 2),
            },
            "beta": lambda: {"a": 1 - first, "b": 1 - last, "loc": origin, "scale": width},
        }[self.basis.name]()
        return {name: float(value) for name, value in found.items()}

    def to_scipy(self) -> PPoly:
        """The polynomial of an exponential or a normal. The other families are not splines."""
        basis = self.basis
        if basis.poles:
            raise InputError(f"a {basis.name} density's logarithm is not a spline: it is {self!r}")
        terms = self.coefficients / (basis.end - basis.origin) ** np.arange(basis.size)
        return PPoly(terms[::-1, None], [basis.origin, basis.end])

    def __repr__(self) -> str:
        basis = self.basis
        terms = " ".join(
            f"{c:+.6g} {name}" for c, name in zip(self.coefficients[1:], basis.functions[1:], strict=True)
        )
        z = f"(x - {basis.origin:.6g}) / {basis.end - basis.origin:.6g}"
        return f"{self.coefficients[0]:.6g} {terms}, z = {z}"
