"""Where to put the next layers: the directions in which the data look least normal."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from episplines.inputs import Array
from flowmaps.likelihood.newton import layer_gains
from flowmaps.likelihood.priors import evidence, grid_index, search_features, tempered_scores
from flowmaps.maps.flow import Cloud
from flowmaps.maps.spline import SplineLayer

_MOST_POINTS = 4000
_AMPLITUDE = 0.1
_SUMMITS = 3
_TOLL_PER_ANGLE = 1.5


@dataclass(frozen=True, eq=False)
class Direction:
    """A push `along`, shaped by `across` too if given. `toll` is the evidence that the search alone finds."""

    along: Array
    across: Array | None
    toll: float


def likely_partners(data: Cloud, count: int) -> Array:
    """For each axis, the `count` others that most seem to shape it."""
    dimension = data.y.shape[1]
    gains = _pair_evidence(data.rows(slice(_MOST_POINTS)), np.eye(dimension))
    return np.argsort(-gains, axis=1)[:, : min(count, dimension - 1)]


def regression_gain(promise: Array | float) -> Array:
    """A point's gain in a regression whose scores promise this much: -log(1 - R^2) / 2 for R^2 / 2."""
    return -0.5 * np.log1p(-np.clip(2 * promise, 0, 0.95))


def pairs_promise(data: Cloud) -> float:
    """Roughly what a sweep of layers on pairs of axes would gain."""
    sample, dimension = data.rows(slice(_MOST_POINTS)), data.y.shape[1]
    gains = regression_gain(_pair_evidence(sample, np.eye(dimension)) / sample.weights.sum())
    return (
        0.0 - csgraph.minimum_spanning_tree(-np.triu(np.maximum(gains, gains.T))).sum() * data.weights.sum()
    )


def searched_pairs(data: Cloud, rng: np.random.Generator) -> list[Direction]:
    """Pairs in any orientation, reached by climbing from the best pairs of a few frames."""
    dimension, sample = data.y.shape[1], data.rows(slice(_MOST_POINTS))
    if dimension == 1:
        return []
    frames = [np.linalg.qr(rng.standard_normal((dimension, dimension)))[0], _kurtosis_frame(sample)]
    starts = [*(_best_pairs(sample, frame, 2) for frame in frames), _bends(sample, frames[0][:3])]
    found = []
    for along, across in zip(*_climb(sample, *np.concatenate(starts, axis=1)), strict=True):
        found.append(Direction(along, across, 2 + _TOLL_PER_ANGLE * (2 * dimension - 3)))
        found.append(Direction(along, None, 2 + _TOLL_PER_ANGLE * (dimension - 1)))
    return found


def aimed(layer: SplineLayer, data: Cloud) -> tuple[Array, Array, float]:
    """The layer's directions after a scoring step on its likelihood, and what that gains."""
    pair = np.stack([layer.along, layer.across], axis=1)
    plane = data.y @ pair
    gains = layer_gains(layer, *plane.T)
    by_u, by_v = ((layer_gains(layer, *(plane + 1e-5 * e).T) - gains) / 1e-5 for e in np.eye(2))
    rest = data.y - plane @ pair.T
    spin = by_u * plane[:, 1] - by_v * plane[:, 0]
    scores = np.column_stack([by_u[:, None] * rest, by_v[:, None] * rest, spin])
    information = (scores.T * data.weights) @ scores + 10 * np.eye(scores.shape[1])
    step = np.linalg.solve(information, data.weights @ scores)
    turn = step[:-1].reshape(2, -1).T + step[-1] * pair[:, ::-1] * [1, -1]
    options = [(layer.along, layer.across, 0.0)]
    for length in (1, 2, 4):
        frame, triangle = np.linalg.qr(pair + length * turn)
        along, across = (frame * np.sign(np.diag(triangle))).T
        turned = layer_gains(layer, data.y @ along, data.y @ across)
        options.append((along, across, data.weights @ (turned - gains)))
    return max(options, key=lambda option: option[2])


def _kurtosis_frame(data: Cloud) -> Array:
    """The eigenvectors of E[|y|^2 y y'], which line up with clusters and with long tails."""
    y = np.clip(data.y, -4, 4)
    return np.linalg.eigh((y.T * (data.weights * np.sum(y * y, axis=1))) @ y)[1].T


def _bends(data: Cloud, along: Array) -> tuple[Array, Array]:
    """Pairs at which E[u v^2] peaks, by maximising over each of the two in turn, from the rows of `along`."""
    y = np.clip(data.y, -4, 4)
    third = np.stack([(y.T * (data.weights * column)) @ y for column in y.T])
    for _ in range(5):
        others = np.eye(y.shape[1]) - along[:, :, None] * along[:, None]
        values, vectors = np.linalg.eigh(others @ np.tensordot(along, third, 1) @ others)
        across = vectors[np.arange(len(along)), :, np.abs(values).argmax(axis=1)]
        pull = np.einsum("ijk,nj,nk->ni", third, across, across)
        across, along = np.linalg.qr(np.stack([across, pull], axis=2))[0].transpose(2, 0, 1)
    return along, across


def _variances() -> Array:
    return _AMPLITUDE * np.outer(
        search_features(along=True).variances, search_features(along=False).variances
    )


def _pair_evidence(data: Cloud, frame: Array) -> Array:
    """The evidence for a push along row i of the frame shaped by row j; one product scores them all."""
    dimension, index, size = len(frame), grid_index(data.y @ frame.T), data.weights.sum()
    along = search_features(along=True).values[index].reshape(len(index), -1)
    across = search_features(along=False).values[index].reshape(len(index), -1)
    scores = tempered_scores(along, across, data.weights)[0].reshape(
        dimension, -1, dimension, len(_variances())
    )
    gains = evidence(scores.transpose(0, 2, 1, 3), _variances(), size)
    np.fill_diagonal(gains, -np.inf)
    return gains


def _best_pairs(data: Cloud, frame: Array, count: int) -> tuple[Array, Array]:
    along, across = np.divmod(np.argsort(-_pair_evidence(data, frame), axis=None)[:count], len(frame))
    return frame[along], frame[across]


def _climb(data: Cloud, along: Array, across: Array) -> tuple[Array, Array]:
    """Turn each pair up the gradient of its evidence, by an angle that shrinks when it overshoots."""
    pairs = np.stack([along, across], axis=2)
    gains, gradients = _evidence_and_gradient(data, pairs)
    angles = np.full(len(pairs), 0.3)
    for step in range(4 + min(along.shape[1], 12)):
        if step == 3:  # by now the high ground is plain
            kept = np.argsort(-gains)[:_SUMMITS]
            pairs, gains, gradients, angles = pairs[kept], gains[kept], gradients[kept], angles[kept]
        lengths = np.linalg.norm(gradients, axis=(1, 2)) + 1e-300
        left, _, right = np.linalg.svd(
            pairs + (angles / lengths)[:, None, None] * gradients, full_matrices=False
        )
        trial = left @ right
        trial_gains, trial_gradients = _evidence_and_gradient(data, trial)
        better = trial_gains > gains
        pairs[better] = trial[better]
        gains[better] = trial_gains[better]
        gradients[better] = trial_gradients[better]
        angles *= np.where(better, 1.1, 0.4)
    order = np.argsort(-gains)
    return pairs[order, :, 0], pairs[order, :, 1]


def _evidence_and_gradient(data: Cloud, pairs: Array) -> tuple[Array, Array]:
    """For orthonormal pairs (k, d, 2): the evidence, and its gradient among such pairs."""
    first, second, size = search_features(along=True), search_features(along=False), data.weights.sum()
    u, v = grid_index(pairs[:, :, 0] @ data.y.T), grid_index(pairs[:, :, 1] @ data.y.T)
    along, across = first.values.take(u, axis=0), second.values.take(v, axis=0)
    scores, noise = tempered_scores(along, across, data.weights)
    fitted = scores * _variances() / (1 + size * _variances()) / noise
    by_u = np.einsum("kmj,kmj->km", first.slopes.take(u, axis=0) @ fitted, across)
    by_v = np.einsum("kmj,kmj->km", along @ fitted, second.slopes.take(v, axis=0))
    gradients = np.stack([(by_u * data.weights) @ data.y, (by_v * data.weights) @ data.y], axis=2)
    overlap = pairs.transpose(0, 2, 1) @ gradients
    tangents = gradients - pairs @ (overlap + overlap.transpose(0, 2, 1)) / 2
    return evidence(scores, _variances(), size), tangents
