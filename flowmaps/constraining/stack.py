"""The layers of one C-step, and how each statistic responds to their coefficients."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import linalg

from episplines.inputs import Array
from flowmaps.integration.gauge import Nodes, moments
from flowmaps.maps.affine import Affine
from flowmaps.maps.base import Map
from flowmaps.maps.spline import REACH, SplineLayer, normal_grams, score_matrix, spacing

_LEAST_SLOPE, _MOST_STRAIN, _BULK = 0.25, 0.5, 4.0
_SUPPLE, _STIFF = 1e-3, 2e-2  # Sobol points cannot guide as fine a layer as cubature can
_ALIGNED = 0.97  # the cosine above which two directions count as one


@dataclass(frozen=True, eq=False)
class _SplineMove:
    along: Array
    across: Array
    shape: tuple[int, int]

    def slopes(self, y: Array, weights: Array) -> Array:
        """The statistics' slopes in the coefficients, (q, k), from their weighted influences (q, m)."""
        return (score_matrix(y @ self.along, y @ self.across, self.shape) @ weights.T).T

    def changes(self, slopes: Array) -> Array:
        """The smallest change of the coefficients that follows each slope."""
        stiffness = _SUPPLE if len(self.along) <= 2 else _STIFF
        along = _compliance(self.shape[0], True, stiffness)
        across = _compliance(self.shape[1], False, stiffness)
        return (along @ np.ascontiguousarray(slopes).reshape(-1, *self.shape) @ across).reshape(slopes.shape)

    def strain(self, change: Array) -> float:
        """The most by which the layer's slope differs from one, away from the far tails and corners."""
        u, v = (np.linspace(-REACH, REACH, count) * (count > 1) for count in self.shape)
        slopes = np.diff(change.reshape(self.shape), axis=0) / spacing(self.shape[0])
        return np.abs(slopes[np.hypot(u[1:, None], v) < _BULK]).max()

    def build(self, change: Array) -> Map:
        mass = np.exp(-(np.linspace(-REACH, REACH, self.shape[0])[:, None] ** 2) / 2)
        return SplineLayer.floored(self.along, self.across, change.reshape(self.shape), _LEAST_SLOPE, mass)


@dataclass(frozen=True, eq=False)
class _LinearMove:
    dimension: int

    def slopes(self, y: Array, weights: Array) -> Array:
        return -moments(y, weights).reshape(len(weights), -1)

    def changes(self, slopes: Array) -> Array:
        return slopes * np.tile(np.append(np.full(self.dimension, 0.5), 1), self.dimension)

    def strain(self, change: Array) -> float:
        return 0.0

    def build(self, change: Array) -> Map:
        change = change.reshape(self.dimension, -1)
        return Affine(-change[:, -1], linalg.expm(change[:, :-1]))


@cache
def _compliance(count: int, along: bool, stiffness: float) -> Array:
    """The inverse of information plus roughness, in one direction.

    The roughness is not weighted by the normal, so the tails are stiff: a moment cannot be met by
    sending a speck of mass far away. Across a push the constant is left out, since a ridge supplies it.
    """
    if count == 1:
        return np.ones((1, 1))
    bends = np.diff(np.eye(count), 2, axis=0)
    gram = normal_grams(count)[along]
    inverse = np.linalg.inv(gram + stiffness * bends.T @ bends / spacing(count) ** 3)
    return inverse if along else inverse - 1


@dataclass(frozen=True, eq=False)
class Stack:
    """The moves of a C-step, each with its coefficients."""

    moves: list[_SplineMove | _LinearMove]
    coefficients: list[Any]

    @classmethod
    def identity(cls, nodes: Nodes, urgency: Array) -> "Stack":
        """Moves in the directions on which the statistics depend, the most urgent first."""
        moves = _moves(nodes.sensitivities, urgency)
        return cls(moves, [0.0] * len(moves))

    @classmethod
    def linear(cls, dimension: int) -> "Stack":
        """One affine map, which unlike a layer stretches the whole of the tails."""
        return cls([_LinearMove(dimension)], [0.0])

    @property
    def is_gentle(self) -> bool:
        """Whether its slopes stay clear of their floor, which would leave a cliff in the density."""
        pairs = zip(self.moves, self.coefficients, strict=True)
        return all(move.strain(own) < _MOST_STRAIN for move, own in pairs)

    @cached_property
    def maps(self) -> list[Map]:
        return [move.build(own) for move, own in zip(self.moves, self.coefficients, strict=True)]


class Linearisation:
    """How the statistics, in the given `units`, respond to a change of a stack that is near the identity.

    A pull `tilt` moves them by `kernel @ tilt`, at a cost in relative entropy of half `tilt @ kernel @ tilt`.
    """

    def __init__(self, stack: Stack, nodes: Nodes, units: Array) -> None:
        slopes: list[Any] = [0.0] * len(stack.moves)
        for part, centred, shares in nodes.reading.blocks():
            weights = np.multiply(centred, shares, order="F")  # as sparse products want them
            for at, move in enumerate(stack.moves):
                slopes[at] += move.slopes(nodes.cloud.y[part], weights)
        slopes = [own / units[:, None] for own in slopes]
        self.stack, self._changes = stack, [m.changes(s) for m, s in zip(stack.moves, slopes, strict=True)]
        self.kernel = sum(own @ changes.T for own, changes in zip(slopes, self._changes, strict=True))

    def pulled(self, tilt: Array) -> Stack:
        pairs = zip(self.stack.coefficients, self._changes, strict=True)
        return Stack(self.stack.moves, [own + tilt @ changes for own, changes in pairs])


def _moves(matrices: Array, urgency: Array) -> list[_SplineMove | _LinearMove]:
    """A ridge along one direction, and a surface across it, are orthogonal and span their whole plane."""
    dimension = matrices.shape[1]
    none = np.zeros(dimension)
    if dimension == 1:
        return [_SplineMove(np.ones(1), none, (321, 1))]
    if dimension == 2:
        second, first = np.linalg.eigh(matrices[np.argmax(urgency)])[1].T
        ridge_moves = [_SplineMove(along, none, (129, 1)) for along in (second, first)]
        return [_SplineMove(second, first, (49, 49)), *ridge_moves]
    ridges: list[Array] = []
    planes: list[Array] = []
    for matrix in matrices[np.argsort(-urgency)]:
        values, vectors = np.linalg.eigh(matrix)
        plane = vectors.T[:-3:-1]
        is_curved = values[-2] > 0.1 * values[-1]
        if is_curved and all(np.linalg.norm(plane @ old.T, -2) < _ALIGNED for old in planes):
            planes.append(plane)
        ridges += [a for a in plane[: 1 + is_curved] if all(abs(a @ old) < _ALIGNED for old in ridges)]
    crowded = len(ridges) > 2 * dimension or len(planes) > dimension
    return [
        *(_SplineMove(second, first, (25, 25)) for first, second in planes[:dimension]),
        *(_SplineMove(a, none, (65, 1)) for a in ridges[: 2 * dimension]),
        *[_LinearMove(dimension)] * crowded,
    ]
