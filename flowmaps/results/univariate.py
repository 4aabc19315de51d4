"""A fitted flow on the line."""

import numpy as np
from scipy import special

from episplines.densities.univariate import Univariate
from episplines.inputs import Array
from flowmaps.results.base import FittedFlow


class UnivariateFlow(FittedFlow, Univariate):
    """A flow with the methods of a frozen SciPy distribution.

    They are closed forms in the maps, unless holes or symmetry part the density from its flow's.
    """

    kind = "univariate flow"

    def support(self) -> tuple[float, float]:
        """The ends of the support."""
        return float(self.region.lower[0]), float(self.region.upper[0])

    def landmarks(self) -> Array:
        """The points that go to evenly spaced normal scores, their mirror images, and the holes' ends."""
        quantiles = self._point(np.linspace(-8, 8, 129))[:, None]
        marks = np.append(self.region.images(quantiles), self.region.holes)
        return np.unique(marks[np.isfinite(marks)])

    def _score(self, x: Array) -> Array:
        """The flow's image of x, infinite from the bounds outwards."""
        with np.errstate(all="ignore"):
            y = self.flow.forward(x[:, None])[0][:, 0]
            overflowed = (
                np.sign(x - self.flow.inverse(np.zeros((1, 1)))[0]) * np.inf if np.isnan(y).any() else y
            )
        lower, upper = self.support()
        return np.select([x <= lower, x >= upper, np.isnan(y)], [-np.inf, np.inf, overflowed], y)

    def _point(self, y: Array) -> Array:
        with np.errstate(over="ignore"):
            return super()._inverse_transform(y[:, None])[:, 0]

    def _cdf(self, x: Array) -> Array:
        return special.ndtr(self._score(x)) if self.region.is_plain else super()._cdf(x)

    def _sf(self, x: Array) -> Array:
        return special.ndtr(-self._score(x)) if self.region.is_plain else super()._sf(x)

    def _ppf(self, q: Array) -> Array:
        return self._point(special.ndtri(q)) if self.region.is_plain else super()._ppf(q)

    def _isf(self, q: Array) -> Array:
        return self._point(-special.ndtri(q)) if self.region.is_plain else super()._isf(q)

    def _transform(self, x: Array) -> Array:
        if self.region.is_plain:
            return super()._transform(x)
        below, above = self.cdf(x), self.sf(x)
        scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        return np.where(self.region.in_support(x)[:, None], scores, np.nan)

    def _inverse_transform(self, y: Array) -> Array:
        if self.region.is_plain:
            return super()._inverse_transform(y)
        return np.where(y < 0, self.ppf(special.ndtr(y)), self.isf(special.ndtr(-y)))
