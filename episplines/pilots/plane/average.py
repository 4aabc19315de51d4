"""The 2-D pilot: its models, weighted by how well each predicts, and tilted to the sample's mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.cubature import product_rule
from episplines.numerics.mixtures import log_sum
from episplines.observations.cloud import Cloud, moments, robust_moments, whitening
from episplines.pilots.fading import ramp
from episplines.pilots.plane.candidate import Candidate, Part, pruned
from episplines.pilots.plane.guide import Guide
from episplines.pilots.plane.mixtures import mixture_candidates
from episplines.pilots.plane.normals import Normals
from episplines.pilots.plane.prior import SHAPES, WEIGHTS, Shapes, Weights
from episplines.pilots.plane.smooth import smooth_candidates
from episplines.pilots.plane.strays import parted
from episplines.pilots.plane.views import plain_view, warped_view

_LEAST_SIZE = 3
_LEAST_RIDGE = 0.01
"""Across a thin cloud the tilt has hardly any effect, and this keeps it from trying."""
_HALO_WIDTHS = 2.0, 5.0, 15.0
"""In the bulk's deviations. The halos hold what a sample has not shown yet."""


class Models:
    """Everything that the pilot averages, for points that do not lie on a line."""

    def __init__(self, cloud: Cloud, area: SupportRegion, shapes: Shapes = SHAPES) -> None:
        self.cloud = cloud = replace(cloud, counts=cloud.counts * max(_LEAST_SIZE / cloud.size, 1))
        self.area, self.shapes, self.moments = area, shapes, robust_moments(cloud.points, cloud.counts)
        self.bulk, self._strays = parted(cloud, *self.moments)
        self._plain = plain_view(area, self.bulk.frame)

    @cached_property
    def mixtures(self) -> list[Candidate]:
        """The normals, Student t's and mixtures."""
        views = self._plain, warped_view(self.bulk, self.area, self.shapes)
        return list(mixture_candidates(self.bulk, views, self.shapes))

    @cached_property
    def surfaces(self) -> list[Candidate]:
        """The penalised log-splines."""
        return list(smooth_candidates(self.bulk, self.area, self.shapes))

    @cached_property
    def uniform(self) -> list[Candidate]:
        """The uniform density, if the support is bounded."""
        if not np.isfinite([self.area.lower, self.area.upper]).all():
            return []
        part = _Uniform(self.area)
        return [Candidate("a uniform", part, -self.bulk.size * part.log_area, 0.0)]

    @property
    def candidates(self) -> list[Candidate]:
        """All that are weighed by how they predict. Any uniform comes last."""
        return self.mixtures + self.surfaces + self.uniform

    @property
    def outline(self) -> tuple[Array, Array]:
        """Robust moments for a mesh's frame, without a correlation whose shear would make a hump a needle."""
        mean, covariance = self.moments
        variances = np.diagonal(self._strays.covariances, axis1=1, axis2=2) / np.diag(covariance)
        stretch = (
            np.max(variances / variances[:, ::-1], initial=1)
            * covariance[0, 1] ** 2
            / np.diag(covariance).prod()
        )
        return mean, covariance * np.maximum(1 - ramp(np.sqrt(stretch), 2, 5), np.eye(2))

    @cached_property
    def halos(self) -> list[Normals]:
        """Wide normals around the bulk."""
        mean, covariance = moments(self.bulk.frame.to_frame(self.bulk.points), self.bulk.counts)
        covariances = np.multiply.outer(np.square(_HALO_WIDTHS), covariance)
        masses = Normals(self._plain, np.ones(3), np.tile(mean, (3, 1)), covariances).masses
        return [
            Normals(self._plain, 1 / (mass[None] + 1e-100), mean[None], one[None])
            for mass, one in zip(masses, covariances, strict=True)
        ]

    @cached_property
    def humps(self) -> list[Normals]:
        """The strays' humps, if there are any, which hold their share of the mass."""
        strays, frame = self._strays, whitening(*self.moments, None)
        if not strays.counts.any():
            return []
        covariances = frame.matrix @ strays.covariances @ frame.matrix.T
        humps = Normals(
            plain_view(self.area, frame), strays.counts, frame.to_frame(strays.means), covariances
        )
        return [replace(humps, weights=strays.counts / self.cloud.size / (humps.masses + 1e-100))]


class _Uniform:
    def __init__(self, area: SupportRegion) -> None:
        first, second = np.linspace(area.lower, area.upper, 4).T
        self._rule = product_rule((first, second), 3, area.borders, area.allows)
        with np.errstate(over="ignore"):
            self.log_area = float(np.log(self._rule.weights.sum()))

    def logpdf(self, x: Array) -> Array:
        return np.full(len(x), -self.log_area)

    def nodes(self) -> tuple[Array, Array]:
        return self._rule.points, self._rule.weights / self._rule.weights.sum()


def log_odds(sizes: Array | float, scores: Array, odds: Array, weights: Weights) -> Array:
    """Those of models whose `scores` are (..., 3): log-likelihood, optimism and the log of their `share`."""
    growth, (fitted, optimism, log_share) = np.log(sizes / 100), np.moveaxis(scores, -1, 0)
    sharpness, caution = (np.exp(a + b * growth) for a, b in (weights.sharpness, weights.caution))
    priors = log_share + odds[..., 0] + odds[..., 1] * np.minimum(growth, 2.3)
    return priors + sharpness * (fitted - caution * optimism)


def halo_shares(sizes: Array | float, weights: Weights) -> Array:
    """Each halo's share of the bulk, along a last axis."""
    odds = np.exp(np.array(weights.halos) + weights.halo_fading * np.log(sizes / 100))
    return odds / (1 + odds.sum(axis=-1, keepdims=True))


def estimate_pilot(cloud: Cloud, area: SupportRegion) -> Guide:
    """The pilot for observations that do not lie on a line."""
    return averaged(Models(cloud, area), WEIGHTS)


def averaged(models: Models, weights: Weights) -> Guide:
    """The pilot that these weights make of the models."""
    candidates, size, cloud = models.candidates, models.bulk.size, models.cloud
    scores = np.array([(c.fitted, c.optimism, np.log(c.share)) for c in candidates])
    odds = log_odds(size, scores, np.array([weights.odds.get(c.kind, (0, 0)) for c in candidates]), weights)
    shares, halos = pruned(np.exp(odds - odds.max())), halo_shares(size, weights)
    parts = [*(c.part for c in candidates), *models.halos, *models.humps]
    portions = np.append(shares * (1 - halos.sum()), halos) * size / cloud.size
    merged = _merged(parts, np.append(portions, np.ones(len(models.humps))))
    # A uniform that is right has the right mean, so the tilt fades as it takes over.
    level = shares[-1] * len(models.uniform)
    average = _Tilted(
        merged, cloud, _LEAST_RIDGE + models.shapes.loyalty / cloud.size + level / (1 + 1e-9 - level)
    )
    count, best = int(np.count_nonzero(shares)), candidates[int(shares.argmax())]
    description = f"an average of {count} models, led by " * (count > 1) + best.kind
    freedom = max(float(shares @ scores[:, 1]), 5.0)
    smoothing = models.surfaces[0].smoothing if models.surfaces else 0.0
    return Guide(average.logpdf, average.nodes, cloud, *models.outline, description, freedom, smoothing)


def _merged(parts: Sequence[Part], shares: Array) -> list[tuple[Part, float]]:
    """The parts that have a share, with each view's normals as one."""
    kept = [(part, share) for part, share in zip(parts, shares, strict=True) if share]
    normals = [(part, share) for part, share in kept if isinstance(part, Normals)]
    merged = [(part, share) for part, share in kept if not isinstance(part, Normals)]
    for view in dict.fromkeys(part.view for part, _ in normals):
        alike, portions = zip(*(pair for pair in normals if pair[0].view is view), strict=True)
        merged.append((Normals.joined(alike, portions), 1.0))
    return merged


class _Tilted:
    """A sum of `parts` with their shares, tilted toward the `cloud`'s mean.

    Robust and warped models miss that mean, which is hard to beat on real columns. The tilt is the
    exponential of a multiple of arcsinh: it grows only like a power, and cannot lift a far halo.
    """

    def __init__(self, parts: list[tuple[Part, float]], cloud: Cloud, ridge: float) -> None:
        nodes = [(*part.nodes(), share) for part, share in parts]
        self._points = np.concatenate([x for x, _, _ in nodes])
        masses = np.concatenate([own * share for _, own, share in nodes])
        self._parts, self._mean, self._units = parts, cloud.moments[0], np.sqrt(np.diag(cloud.moments[1]))
        z = np.ascontiguousarray(((self._points - self._mean) / self._units).T)
        features, self._slopes = np.arcsinh(z), np.zeros(2)
        for _ in range(30):
            tilted = masses * np.exp(self._slopes @ features)
            self._level, self._masses = -np.log(tilted.sum()), tilted / tilted.sum()
            miss = z @ self._masses
            response = (z - miss[:, None]) * self._masses @ features.T
            step = np.linalg.solve(response + ridge * np.eye(2), miss + ridge * self._slopes)
            if np.abs(step).max() < 1e-6:
                break
            self._slopes -= step / max(np.abs(step).max(), 1)

    def logpdf(self, x: Array) -> Array:
        terms = np.array([part.logpdf(x) + np.log(share) for part, share in self._parts])
        return log_sum(terms) + self._level + np.arcsinh((x - self._mean) / self._units) @ self._slopes

    def nodes(self) -> tuple[Array, Array]:
        return self._points, self._masses
