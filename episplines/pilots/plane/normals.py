"""A weighted sum of normals in some view, cut to the support."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from episplines.inputs import Array, in_chunks
from episplines.numerics.mixtures import monomials
from episplines.numerics.quadrature import gauss
from episplines.pilots.plane.views import View

_REACH = 4.5
_NODES, _WEIGHTS = gauss(np.array([0.0, 1.0]), 11)


@dataclass(frozen=True, eq=False)
class Normals:
    """`weights` (k,), `means` (k, 2) and `covariances` (k, 2, 2), in the coordinates of `view`."""

    view: View
    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def joined(cls, parts: Sequence[Normals], shares: Sequence[float]) -> Normals:
        """The sum of some `parts` in one view, each times its share."""
        weights = np.concatenate([share * part.weights for part, share in zip(parts, shares, strict=True)])
        means, covariances = zip(*((part.means, part.covariances) for part in parts), strict=True)
        return cls(parts[0].view, weights, np.concatenate(means), np.concatenate(covariances))

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        """The first coordinate's deviation; the second's slope on it, and deviation given it."""
        (a, b), (_, c) = self.covariances.transpose(1, 2, 0)
        return np.sqrt(a), b / a, np.sqrt(np.maximum(c - b * b / a, 1e-14 * c))

    @cached_property
    def _terms(self) -> Array:
        """Each normal's log density as multiples of the `monomials`."""
        (first, slope, second), (u, v) = self._factors, self.means.T
        a, c, level = first**-2, second**-2, v - slope * u
        height = np.log(self.weights / (2 * np.pi * first * second) + 1e-300) - (a * u * u + c * level**2) / 2
        square = -(a + c * slope**2) / 2
        return np.column_stack([height, a * u - c * slope * level, c * level, square, c * slope, -c / 2])

    def logpdf(self, x: Array) -> Array:
        """The log density at (m, 2) points, to the six digits that a pilot can use."""

        def log_sum(z: Array) -> Array:
            with np.errstate(over="ignore"):
                terms = (self._terms @ monomials(np.clip(z, -1e100, 1e100))).astype(np.float32)
            top = terms.max(axis=0, initial=-1e38)
            terms -= top
            return top.astype(float) + np.log(np.exp(terms, out=terms).sum(axis=0, initial=1e-30))

        z, log_stretch = self.view.warp(x)
        return in_chunks(log_sum, z, 60_000 // len(self.weights) + 1) + log_stretch

    def _strips(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each box: nodes of the first x and their probabilities, (k, nodes); the second t's mean there;
        and its limits in deviations, (2, k, nodes).
        """
        view, (first, slope, second) = self.view, (factor[:, None] for factor in self._factors)
        along, across = view.blends
        unit, _, lean, other = view.frame.inverse.ravel()
        middle = view.frame.to_user(self.means).T[..., None]
        for box in view.area.boxes():
            ends = along.forward(box[:, 0])[0][:, None, None]
            scores, shares = _between(*(ends - middle[0]) / (unit * first))
            x = along.inverse(middle[0] + unit * first * scores)
            lower, upper = box[:, 1, None, None] + 0 * x
            for a, b, c in view.area.walls:
                if b:
                    height = (c - a * x) / b
                    lower, upper = (
                        (lower, np.minimum(upper, height)) if b > 0 else (np.maximum(lower, height), upper)
                    )
                else:
                    shares = shares * (a * x <= c)
            means = middle[1] + (lean + other * slope) * first * scores
            limits = across.forward(np.array([lower, np.maximum(upper, lower)]))[0]
            yield x, shares, means, (limits - means) / (other * second)

    @cached_property
    def masses(self) -> Array:
        """Each normal's mass on the support, without its weight."""
        if not len(self.view.area.borders):
            return np.ones(len(self.weights))
        return np.sum(
            [shares * (ndtr(top) - ndtr(foot)) for _, shares, _, (foot, top) in self._strips()], (0, 2)
        )

    def nodes(self) -> tuple[Array, Array]:
        """A rough quadrature: (m, 2) points and their probabilities."""
        points, masses = [], []
        deviations = (self.view.frame.inverse[1, 1] * self._factors[2])[:, None, None]
        for x, shares, means, limits in self._strips():
            scores, within = _between(*limits[..., None])
            y = self.view.blends[1].inverse(means[..., None] + deviations * scores)
            points.append(np.column_stack([x.repeat(len(_NODES)), y.ravel()]))
            masses.append(np.ravel((self.weights[:, None] * shares)[..., None] * within))
        return np.concatenate(points), np.concatenate(masses)


def _between(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Nodes and probabilities of a standard normal between two limits, along their last axis, of length 1."""
    start, end = np.clip(lower, -_REACH, _REACH), np.clip(upper, -_REACH, _REACH)
    scores = start + (end - start) * _NODES
    heights = _WEIGHTS * np.exp(-scores * scores / 2)
    return scores, heights * ((ndtr(upper) - ndtr(lower)) / heights.sum(axis=-1, keepdims=True))
