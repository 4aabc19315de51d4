"""The map that normalises a Gaussian mixture."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from episplines.inputs import Array
from episplines.numerics.mixtures import log_sum
from flowmaps.maps.base import Map, solve_increasing, squared_norms

_BEND = 4.0  # t = _BEND / (_BEND + |z|) takes the half line to where the normal's tail is nearly a polynomial


@dataclass(frozen=True, eq=False)
class Rosenblatt(Map):
    """y[j] is the normal score of x[j] given x[:j], under a mixture of k Gaussians.

    `shares` is (k,), `means` (k, d), and `factors` (k, d, d) holds the covariances' lower Cholesky factors.
    """

    shares: Array
    means: Array
    factors: Array

    @property
    def cost(self) -> int:
        return self.means.shape[1] * (4 + len(self.shares)) // 6

    @cached_property
    def rough(self) -> "Rosenblatt":
        return Rosenblatt(*(field.astype(np.float32) for field in (self.shares, self.means, self.factors)))

    @cached_property
    def regressions(self) -> tuple[Array, Array]:
        """In each component, the slopes and intercept of each coordinate's mean given the earlier ones."""
        scales = np.diagonal(self.factors, axis1=1, axis2=2)
        slopes = -np.tril(scales[..., None] * np.linalg.inv(self.factors), -1)
        return slopes, self.means - np.matvec(slopes, self.means)

    def forward(self, x: Array) -> tuple[Array, Array]:
        given = _Conditionals(self, x.astype(self.means.dtype, copy=False))
        y, log_density = np.empty(x.shape, order="F"), np.zeros(len(x))
        for axis in range(x.shape[1]):
            z = given.standardised(axis)
            y[:, axis] = _scores(z, given.shares, given.log_shares)[0]
            log_density += given.update(z)
        return y, log_density + 0.5 * squared_norms(y)

    def inverse(self, y: Array) -> Array:
        x, y = np.zeros(y.shape, self.means.dtype, "F"), y.astype(self.means.dtype, copy=False)
        given = _Conditionals(self, x)
        for axis in range(y.shape[1]):
            at_zero = given.standardised(axis)
            x[:, axis] = given.quantiles(at_zero, y[:, axis])
            given.update(at_zero + x[:, axis] / given.scales)
        return x.astype(float, copy=False)


class _Conditionals:
    """At the m points `x`, the 1-D mixture of one coordinate given the earlier ones; arrays are (k, m)."""

    def __init__(self, mixture: Rosenblatt, x: Array) -> None:
        self._mixture, self._x = mixture, x
        self.shares = np.repeat(mixture.shares[:, None], len(x), axis=1)
        self.log_shares = np.repeat(np.log(mixture.shares)[:, None], len(x), axis=1)

    def standardised(self, axis: int) -> Array:
        """Turn to a coordinate, and give its standard scores in each component."""
        (slopes, intercepts) = self._mixture.regressions
        self.scales = self._mixture.factors[:, axis, axis, None]
        row = np.column_stack([-slopes[:, axis, :axis], np.ones(len(slopes), slopes.dtype)])
        z = row / self.scales @ self._x[:, : axis + 1].T
        z -= intercepts[:, axis, None] / self.scales
        return z

    def update(self, z: Array) -> Array:
        """Condition on the coordinate. Gives its log density, less the normal's constant."""
        self.log_shares -= 0.5 * z * z + np.log(self.scales)
        top = self.log_shares.max(axis=0)
        self.log_shares -= top
        self.shares = np.exp(np.maximum(self.log_shares, _least_log(z)))
        total = self.shares.sum(axis=0)
        self.shares /= total
        self.log_shares -= np.log(total)
        return top + np.log(total)

    def quantiles(self, at_zero: Array, y: Array) -> Array:
        """The values of the coordinate whose normal scores are `y`, given the standard scores of zero."""

        def equation(x: Array, rows: Array) -> tuple[Array, Array, Array]:
            given = at_zero, self.shares, self.log_shares
            z, shares, logs = given if len(rows) == len(y) else (part.take(rows, axis=1) for part in given)
            z = z + x / self.scales
            scores, parts = _scores(z, shares, logs)
            slope = 1 / self.scales[:, 0] @ parts
            return scores, slope, scores * slope**2 - self.scales[:, 0] ** -2 @ (z * parts)

        # A mixture's quantile lies among those of its components.
        own = (y - at_zero) * self.scales
        return solve_increasing(equation, y, np.sum(self.shares * own, axis=0), own.min(0), own.max(0))


def _scores(z: Array, shares: Array, log_shares: Array) -> tuple[Array, Array]:
    """The normal scores under mixtures, from their components' standard scores; and their slopes in those."""
    least = _least_log(z)
    densities = z * z
    densities *= -0.5
    densities += log_shares
    np.exp(np.maximum(densities, least, out=densities), out=densities)
    beyond = np.einsum("km,km->m", densities, _tail_ratios(z))
    # Work in the nearer tail, whose probability keeps its digits.
    is_low = np.signbit(z)
    lower = np.einsum("km,km->m", shares, (~is_low).astype(z.dtype)) - beyond
    upper = np.einsum("km,km->m", shares, is_low.astype(z.dtype)) + beyond
    side, tail = np.copysign(1, upper - lower), np.minimum(lower, upper)
    y = special.ndtri(tail)
    densities *= np.exp(np.minimum(y * y / 2, -least))
    if len(faint := np.flatnonzero(tail < np.exp(0.8 * least))):
        z, logs = z[:, faint].astype(float), log_shares[:, faint]
        y[faint] = far = special.ndtri_exp(log_sum(logs + special.log_ndtr(side[faint] * z)))
        densities[:, faint] = np.exp(np.clip(logs + (far**2 - z * z) / 2, least / 2, -least / 2))
    return side * y, densities


def _least_log(like: Array) -> float:
    """The log of a number that is negligible in this precision, and still far from underflow."""
    return 0.7 * float(np.log(np.finfo(like.dtype).tiny))


def _tail_ratios(z: Array) -> Array:
    """The normal's mass beyond z over exp(-z^2 / 2), signed as z. SciPy's gains nothing from float32."""
    t = np.abs(z)
    t += _BEND
    np.divide(_BEND, t, out=t)
    centred, (*others, last) = t - 0.5, _tail_series(z.dtype)
    ratios = last * centred
    for coefficient in others[:0:-1]:
        ratios += coefficient
        ratios *= centred
    ratios += others[0]
    ratios *= t
    return np.copysign(ratios, z, out=ratios)


@cache
def _tail_series(dtype: np.dtype) -> Array:
    """That ratio over t, in powers of t - 1/2. A term adds about three quarters of a digit."""

    def ratio(t: Array) -> Array:
        return special.erfcx((_BEND / t - _BEND) / np.sqrt(2)) / (2 * t)

    series = Chebyshev.interpolate(ratio, int(1.4 * np.finfo(dtype).precision), (0, 1))
    return series.convert((0, 1), Polynomial, (-0.5, 0.5)).coef.astype(dtype)
