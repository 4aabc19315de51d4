"""The map that normalises a Gaussian mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from episplines.inputs import Array
from episplines.numerics.mixtures import log_sum
from flowmaps.maps.base import Map, solve_increasing, squared_norms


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
        return self.means.shape[1] * (2 + len(self.shares)) // 2

    @cached_property
    def regressions(self) -> tuple[Array, Array]:
        """In each component, the slopes and intercept of each coordinate's mean given the earlier ones."""
        scales = np.diagonal(self.factors, axis1=1, axis2=2)
        slopes = -np.tril(scales[..., None] * np.linalg.inv(self.factors), -1)
        return slopes, self.means - np.matvec(slopes, self.means)

    def forward(self, x: Array) -> tuple[Array, Array]:
        given = _Conditionals(self, x)
        y, log_density = np.empty(x.shape, order="F"), np.zeros(len(x))
        for axis in range(x.shape[1]):
            z = given.standardised(axis)
            y[:, axis] = _scores(z, given.shares, given.log_shares)
            log_density += given.update(z)
        return y, log_density + 0.5 * squared_norms(y)

    def inverse(self, y: Array) -> Array:
        x = np.zeros(y.shape, order="F")
        given = _Conditionals(self, x)
        for axis in range(y.shape[1]):
            at_zero = given.standardised(axis)
            x[:, axis] = given.quantiles(at_zero, y[:, axis])
            given.update(at_zero + x[:, axis] / given.scales)
        return x


class _Conditionals:
    """At the m points `x`, the 1-D mixture of one coordinate given the earlier ones; arrays are (k, m)."""

    def __init__(self, mixture: Rosenblatt, x: Array) -> None:
        self._mixture, self._x = mixture, x
        self.shares = np.repeat(mixture.shares[:, None], len(x), axis=1)
        self.log_shares = np.repeat(np.log(mixture.shares)[:, None], len(x), axis=1)

    def standardised(self, axis: int) -> Array:
        """Turn to a coordinate, and give its standard scores in each component."""
        (slopes, intercepts), self.scales = (
            self._mixture.regressions,
            self._mixture.factors[:, axis, axis, None],
        )
        row = np.column_stack([-slopes[:, axis, :axis], np.ones(len(slopes))])
        z = row / self.scales @ self._x[:, : axis + 1].T
        z -= intercepts[:, axis, None] / self.scales
        return z

    def update(self, z: Array) -> Array:
        """Condition on the coordinate. Gives its log density, less the normal's constant."""
        self.log_shares -= 0.5 * z * z + np.log(self.scales)
        top = self.log_shares.max(axis=0)
        self.log_shares -= top
        self.shares = np.exp(np.maximum(self.log_shares, -700))
        total = self.shares.sum(axis=0)
        self.shares /= total
        self.log_shares -= np.log(total)
        return top + np.log(total)

    def quantiles(self, at_zero: Array, y: Array) -> Array:
        """The values of the coordinate whose normal scores are `y`, given the standard scores of zero."""

        def equation(x: Array, rows: Array) -> tuple[Array, Array, Array]:
            z, shares, logs = (
                part if len(rows) == len(y) else part.take(rows, axis=1)
                for part in (at_zero, self.shares, self.log_shares)
            )
            z = z + x / self.scales
            scores = _scores(z, shares, logs)
            parts = np.exp(np.clip(logs + (scores**2 - z * z) / 2, -300, 300))
            slope = 1 / self.scales[:, 0] @ parts
            return scores, slope, scores * slope**2 - self.scales[:, 0] ** -2 @ (z * parts)

        # A mixture's quantile lies among those of its components.
        own = (y - at_zero) * self.scales
        return solve_increasing(equation, y, np.sum(self.shares * own, axis=0), own.min(0), own.max(0))


def _scores(z: Array, shares: Array, log_shares: Array) -> Array:
    """The normal scores under mixtures, from the standard scores in their components."""
    # Work in the nearer tail, whose probability keeps its digits.
    side = np.copysign(1.0, -np.einsum("km,km->m", shares, np.clip(z, -1, 1)))
    tail = np.einsum("km,km->m", shares, special.ndtr(side * z))
    y = special.ndtri(tail)
    if len(faint := np.flatnonzero(tail < 1e-250)):
        logs = log_shares[:, faint] + special.log_ndtr(side[faint] * z[:, faint])
        y[faint] = special.ndtri_exp(log_sum(logs))
    return side * y
