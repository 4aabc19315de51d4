"""Where in its cell a latent point lies, by a Gaussian copula: to fit a flow, and to sum it over cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from flowmaps.maps.flow import Flow
from flowmaps.region import Region

_SWEEPS = 30
_WIDENING = 1.2  # a proposal must be wider than what it stands for


def cell_scores(head: Flow, region: Region, x: Array) -> tuple[Array, Array]:
    """The corners of the values' cells, with the axes that have cells carried through the `head`."""
    lower, upper = region.cells.around(x)
    for axis in region.cells.axes:
        is_cell = lower[:, axis] < upper[:, axis]
        for corner, bound, end in ((lower, region.support.lower, -1), (upper, region.support.upper, 1)):
            reaches = is_cell & (end * (corner[:, axis] - bound[axis]) >= -1e-6 * region.cells.steps[axis])
            corner[:, axis] = np.where(reaches, end * np.inf, head.head_of(axis).on_line(corner[:, axis]))
    return lower, upper


def from_scores(head: Flow, axes: list[int], scores: Array, x: Array) -> Array:
    """The latent points with these `scores` on some axes, and the values `x` on the others."""
    latent = x.copy()
    for axis in axes:
        latent[:, axis] = head.head_of(axis).inverse(scores[:, [axis]])[:, 0]
    return latent


def truncated_normal(lower: Array, upper: Array, shares: Array) -> tuple[Array, Array]:
    """Quantiles of the standard normal on intervals, and the logs of the intervals' probabilities."""
    side = np.where(lower > -upper, -1, 1)  # the left tail keeps its digits
    far = special.log_ndtr(np.minimum(side * lower, side * upper))
    near = special.log_ndtr(np.maximum(side * lower, side * upper))
    kept = -np.expm1(far - near)
    with np.errstate(divide="ignore"):
        z = side * special.ndtri_exp(near + np.log1p(-kept * np.where(side > 0, 1 - shares, shares)))
        return np.clip(z, lower, upper), near + np.log(kept)


def rank_scores(column: Array, weights: Array) -> Array:
    """The normal scores of the values' ranks."""
    position = np.unique(column, return_inverse=True)[1]
    masses = np.bincount(position, weights)
    return special.ndtri(mid_levels(masses) / masses.sum())[position]


def imputed(x: Array, weights: Array, head: Flow, region: Region, rng: np.random.Generator) -> Array:
    """A latent point for each row, by Gibbs sampling in turn with the copula's covariance.

    Spreading values evenly over their cells would hide much of the dependence between coarse columns.
    """
    axes, (lower, upper) = region.cells.axes, cell_scores(head, region, x)
    z = np.column_stack([rank_scores(column, weights) for column in x.T])
    z[:, axes] = np.clip(z, lower, upper)[:, axes]
    for _ in range(_SWEEPS):
        precision = np.linalg.inv(((z.T * weights) @ z + np.eye(z.shape[1])) / (weights.sum() + 1))
        for axis in axes:
            rows, scale = np.flatnonzero(lower[:, axis] < upper[:, axis]), precision[axis, axis] ** -0.5
            mean = (z[:, axis] - z @ precision[axis] * scale**2)[rows]
            low, high = ((corner[rows, axis] - mean) / scale for corner in (lower, upper))
            z[rows, axis] = mean + scale * truncated_normal(low, high, rng.random(len(rows)))[0]
    return np.clip(from_scores(head, axes, z, x), *region.cells.around(x))


@dataclass(frozen=True, eq=False)
class CellSampler:
    """Weighted points in cells, one coordinate after another, after Geweke, Hajivassiliou and Keane.

    The coordinates come in `order`, finest cells first, and `factor` is the Cholesky factor of their scores'
    covariance. An axis without cells is scored by rank among its column of sorted `marks`.
    """

    axes: list[int]
    order: Array
    mean: Array
    factor: Array
    marks: Array

    @classmethod
    def of(cls, head: Flow, region: Region, latent: Array) -> Self:
        """The sampler that suits these draws from the flow."""
        axes, weights = region.cells.axes, np.ones(len(latent))
        z = np.column_stack([rank_scores(column, weights) for column in latent.T])
        z[:, axes] = head.forward(latent)[0][:, axes]
        lower, upper = special.ndtr(cell_scores(head, region, region.observed(latent)))
        order = np.argsort(np.mean(upper - lower, axis=0))
        covariance = np.cov(z[:, order].T) + 1e-4 * np.eye(len(order))
        return cls(axes, order, z.mean(axis=0), np.linalg.cholesky(covariance), np.sort(latent, axis=0))

    def points(self, lower: Array, upper: Array, shares: Array) -> tuple[Array, Array]:
        """For m `cell_scores` and k uniform `shares`: points (m, k, d), and the log of the volume of each."""
        points = np.repeat(lower[:, None], len(shares), axis=1)
        noise, volumes = np.zeros(points.shape), np.zeros(points.shape[:2])
        columns, levels = iter(shares.T), special.ndtri((np.arange(len(self.marks)) + 0.5) / len(self.marks))
        for k, axis in enumerate(self.order):
            mean, scale = self.mean[axis] + noise[..., :k] @ self.factor[k, :k], self.factor[k, k]
            if axis not in self.axes:
                noise[..., k] = (np.interp(lower[:, [axis]], self.marks[:, axis], levels) - mean) / scale
                continue
            rows, wide = lower[:, axis] < upper[:, axis], _WIDENING * scale
            low, high = ((corner[rows, axis, None] - mean[rows]) / wide for corner in (lower, upper))
            t, log_mass = truncated_normal(low, high, next(columns))
            points[rows, :, axis] = mean[rows] + wide * t
            volumes[rows] += log_mass + t * t / 2 + np.log(wide * np.sqrt(2 * np.pi))
            noise[..., k] = (points[..., axis] - mean) / scale
        return points, volumes - np.log(len(shares))
