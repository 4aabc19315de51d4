"""The Gaussian mixture that predicts best, grown by splitting its components."""

import numpy as np

from episplines.inputs import Array
from episplines.numerics.mixtures import NORMAL, Mixtures, monomials
from flowmaps.likelihood.draft import Draft
from flowmaps.likelihood.scaling import whitening
from flowmaps.maps.base import normal_logpdf, squared_norms
from flowmaps.maps.flow import Cloud
from flowmaps.maps.mixture import Rosenblatt

_MOST_COMPONENTS = 20
_SEARCH_POINTS, _MOST_POINTS = 4000, 20_000
_TRIAL_SWEEPS, _SWEEPS = 2, 6
_PRICE = 0.6  # nats for each parameter that the data fix: leaving one out does not undo the search
_STRAYS = 0.5  # points for each component, which a faint wide one is worth
_LEAST_COUNT = 2.5  # a component with fewer points is a speck of mass, which belongs in a long tail


class _Gaussians(Mixtures):
    """Each component predicts as a normal, whose Rosenblatt map has a closed form."""

    def log_terms(self, distances: Array, less: Array | float = 0.0) -> Array:
        shares, _, factors = self.student(less)
        volumes = self.log_determinants[..., None] + self.means.shape[-1] * np.log(2 * np.pi * factors)
        return np.log(shares) - volumes / 2 - distances * (0.5 / factors)


class _Points:
    """The first of the data, whitened. A faint component, `width` times as wide as they are, holds strays."""

    def __init__(self, data: Cloud, count: int, width: float) -> None:
        data, dimension = data.rows(slice(count)), data.y.shape[1]
        self.frame, self.weights = whitening(data), data.weights
        self.z = self.frame.forward(data.y)[0]
        self.features = monomials(self.z)
        self._stray = normal_logpdf(self.z / width) - dimension * np.log(width)
        self._kind = [2 + 0.5 * dimension, NORMAL, 1 + 0.5 * dimension]

    def settled(self, shares: Array, sweeps: int) -> _Gaussians:
        """The mixtures that EM reaches from shares, (mixture, component, point), of the first points."""
        kinds, known = np.array([self._kind] * len(shares)), slice(shares.shape[-1])
        if shares.shape[-1] < len(self.z):
            shares = _Gaussians.settled(
                kinds, self.features[:, known], self.weights[known], shares, 0
            ).assign(self.features)[0]
        return _Gaussians.settled(kinds, self.features, self.weights, shares, sweeps)

    def faint(self, batch: Mixtures) -> float:
        return _STRAYS * batch.counts.shape[1] / (self.weights.sum() + batch.counts.shape[1])

    def likelihood(self, batch: Mixtures, logs: Array) -> float:
        faint = self.faint(batch)
        return self.weights @ np.logaddexp(logs[0] + np.log1p(-faint), self._stray + np.log(faint))

    def score(self, batch: Mixtures) -> float:
        """The log-likelihood with each point left out in turn, less the price of the components."""
        held_out = self.likelihood(batch, batch.held_out(self.features, np.minimum(self.weights, 1)))
        counts, dimension = np.append(batch.counts, self.weights.sum()), self.z.shape[1]
        fixed = counts / (counts + 3 * dimension) * dimension * (dimension + 3) / 2
        return held_out - _PRICE * (fixed[:-1].sum() - fixed[-1]) - 2 * (len(counts) - 2)


def clusters(data: Cloud) -> Array:
    """The shares of the first points in the components of the best mixture: (component, point)."""
    points = _Points(data, _SEARCH_POINTS, 1)
    most = min(_MOST_COMPONENTS, points.weights.sum() / (2 * data.y.shape[1] + 4))
    best = batch = points.settled(np.ones((1, 1, len(points.z))), 0)
    best_score, misses = points.score(batch), 0
    while misses < 2 and batch.counts.shape[1] < most:
        batch = points.settled(
            _split(batch, points, int(np.ceil(most)) - batch.counts.shape[1])[None], _SWEEPS
        )
        score = points.score(batch) if batch.counts.min() >= _LEAST_COUNT else -np.inf
        best, best_score, misses = (batch, score, 0) if score > best_score else (best, best_score, misses + 1)
    return best.assign(points.features)[0][0]


def _split(batch: Mixtures, points: _Points, most: int) -> Array:
    """Shares with the component that gains most cut in two, and up to `most` in all if the cuts pay.

    Each kind of cut is tried on all the components at once, and each is credited with its own points' gain.
    """
    shares = batch.assign(points.features)[0][0]
    sides = np.stack([_sides(points.z, own * points.weights) for own in shares], axis=1)
    trials = points.settled(np.concatenate([shares * sides, shares * ~sides], axis=1), _TRIAL_SWEEPS)
    gains = (trials.logpdf(points.features) - batch.logpdf(points.features)) @ (shares * points.weights).T
    gains[trials.counts.reshape(len(sides), 2, -1).min(axis=1) < _LEAST_COUNT] = -np.inf
    dimension, order = points.z.shape[1], np.argsort(-gains.max(axis=0))
    paying = np.sum(gains.max(axis=0) > max(dimension * (dimension + 5) / 2, 0.25 * gains.max()))
    chosen, halves = order[: np.clip(paying, 1, most)], trials.assign(points.features)[0] + 1e-100
    first, second = (halves[gains.argmax(axis=0)[chosen], chosen + offset] for offset in (0, len(shares)))
    parts = shares[chosen] * np.array([first, second]) / (first + second)
    return np.vstack([np.delete(shares, chosen, axis=0), *parts])


def _sides(z: Array, weights: Array) -> Array:
    """Cuts of one component: across its widest direction, across its most two-humped, and core from rim."""
    shares = (weights + 1e-100) / (weights + 1e-100).sum()
    centred = z - shares @ z
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    white = centred @ axes / np.sqrt(np.maximum(variances, 1e-12))
    radii = squared_norms(white)
    flattest = np.linalg.eigh((white.T * (shares * radii)) @ white)[1][:, 0]
    return np.array([radii > z.shape[1], white[:, -1] > 0, white @ flattest > 0][: z.shape[1] + 1])


def mixture(draft: Draft, shares: Array, width: float) -> Draft:
    """The draft followed by the map of the mixture that starts from the `clusters`, and a faint component."""
    points = _Points(draft.data, _MOST_POINTS, width)
    batch, dimension = points.settled(shares[None], _SWEEPS), draft.data.y.shape[1]
    weights, _, factors = (part[0] for part in batch.student())
    covariances = np.concatenate([batch.scatters[0] * factors[..., None], [width**2 * np.eye(dimension)]])
    faint, means = points.faint(batch), np.vstack([batch.means[0], np.zeros(dimension)])
    step = Rosenblatt(np.append((1 - faint) * weights, faint), means, np.linalg.cholesky(covariances))
    optimism = points.likelihood(batch, batch.logpdf(points.features)) - points.score(batch)
    optimism = optimism * draft.data.weights.sum() / points.weights.sum()
    return draft.then([points.frame, step], optimism).tightened()
