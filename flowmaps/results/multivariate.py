"""A fitted flow in two or more dimensions."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from episplines.constraints.moments import Covariance, Mean, Variance
from episplines.densities.base import draw_shape
from episplines.inputs import Array
from flowmaps.results import plots
from flowmaps.results.base import FittedFlow


class MultivariateFlow(FittedFlow):
    """A flow whose points have shape (..., d)."""

    kind = "multivariate flow"

    def support(self) -> tuple[Array, Array]:
        """The lower and upper corners of the support."""
        return self.region.lower.copy(), self.region.upper.copy()

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Random draws, of shape (*size, d). `random_state` is a seed or a NumPy generator."""
        shape, rng = draw_shape(size), np.random.default_rng(random_state)
        count, draws = int(np.prod(shape)), np.empty((0, self.dimension))
        while len(draws) < count:
            wanted = int(np.ceil((count - len(draws)) / self._share_kept))
            x = self._inverse_transform(rng.standard_normal((wanted, self.dimension)))
            flips = self.region.flips[rng.integers(len(self.region.flips), size=wanted)]
            x = self.region.interior(np.where(flips, 2 * self.region.centre - x, x))
            draws = np.vstack([draws, x[~self.region.in_hole(x)]])
        return draws[:count].reshape(*shape, self.dimension)

    def expect(self, func: Callable[[Array], Any]) -> float:
        """E func(X), where `func` maps (m, d) points to (m,). `estimate` also gives the standard error."""
        return self.estimate(func).value

    def mean(self) -> Array:
        """E X; NaN on an axis whose tails are too heavy for it."""
        return self._mean.copy()

    def cov(self) -> Array:
        """The covariance matrix; infinite on the diagonal, and NaN off it, where the tails are too heavy."""
        return self._cov.copy()

    @cached_property
    def _mean(self) -> Array:
        return self._measure([Mean(0, axis=axis) for axis in range(self.dimension)])[0]

    @cached_property
    def _cov(self) -> Array:
        axes = range(self.dimension)
        pairs = [Covariance(0, axes=pair) for pair in combinations(axes, 2)]
        values = self._measure([*pairs, *(Variance(1, axis=axis) for axis in axes)])[0]
        matrix = np.diag(np.nan_to_num(values[len(pairs) :], nan=np.inf))
        rows, columns = np.triu_indices(self.dimension, 1)
        matrix[rows, columns] = matrix[columns, rows] = values[: len(pairs)]
        return matrix

    def plot(self, ax: Any = None, *, data: Any = None, axes: tuple[int, int] = (0, 1), **style: Any) -> Any:
        """Draw the contours that hold 99% to 10% of the probability, and `data` if given; return the axes.

        Above two dimensions they are those of a smoothed histogram of draws, on the two `axes`.
        """
        return plots.contours(self, axes, None if data is None else self._read(data)[0], ax, style)
