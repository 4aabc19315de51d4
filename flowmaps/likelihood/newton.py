"""The coefficients of one layer, by Newton's method on its penalised likelihood."""

import numpy as np
from scipy import linalg, special

from episplines.inputs import Array
from flowmaps.likelihood.priors import Prior, bounded
from flowmaps.maps.spline import REACH, SplineLayer, evaluate

_MOST_STEPS = 10
_MOST_FEATURES = 100
_HESSIAN_POINTS = 5000


def layer_gains(layer: SplineLayer, y: Array) -> Array:
    """What the layer adds to the log-likelihood of each point."""
    pushed, log_jacobian = layer.forward(y)
    return log_jacobian + special.huber(REACH, y @ layer.along) - special.huber(REACH, pushed @ layer.along)


def posterior_mode(
    u: Array, v: Array, weights: Array, prior: Prior, toll: float
) -> tuple[Array, float] | None:
    """The spline's coefficients and Laplace's Occam factor; None once the evidence cannot reach the toll.

    The prior's amplitude is tuned along the way, by MacKay's rule.
    """
    variances = prior.variances.ravel()
    kept = np.argsort(-variances)[: min(_MOST_FEATURES, np.sum(variances * weights.sum() > 1e-3))]
    likelihood, variances = _Likelihood(u, v, weights, prior, kept), variances[kept]
    theta = np.zeros(len(kept))
    start = value = likelihood.value(theta)
    for _ in range(_MOST_STEPS):
        gradient, information = likelihood.derivatives(theta)
        scale = np.sqrt(variances)
        factor = np.linalg.cholesky(np.eye(len(theta)) + information * np.outer(scale, scale))
        inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
        ascent = inverse @ (scale * gradient - theta / scale)
        current, occam = value - 0.5 * theta**2 @ (1 / variances), np.log(np.diag(factor)).sum()
        if current - start + 2 * ascent @ ascent - occam < toll - 2:
            return None
        for length in 0.5 ** np.arange(30):
            trial = theta + length * scale * (ascent @ inverse)
            if (trial_value := likelihood.value(trial)) - 0.5 * trial**2 @ (1 / variances) >= current:
                theta, value = trial, trial_value
                break
        size = theta**2 @ (1 / variances)
        if ascent @ ascent < 1:
            break
        if length == 1:
            variances = variances * np.clip(size / (len(theta) - np.sum(inverse**2)), 0.3, 10)
    coefficients = prior.along.coefficients @ likelihood.as_matrix(theta) @ prior.across.coefficients.T
    return coefficients, 0.5 * size + occam


class _Likelihood:
    """The log-likelihood after a layer, which is concave in the weights `theta` of the `kept` features."""

    def __init__(self, u: Array, v: Array, weights: Array, prior: Prior, kept: Array) -> None:
        self._u, self._weights, self._shape = u, weights, prior.variances.shape
        self._kept = first, second = np.unravel_index(kept, self._shape)
        self._values, self._slopes = evaluate(u, prior.along.coefficients)
        self._across = evaluate(v, prior.across.coefficients)[0]
        # Newton's method needs only an approximate Hessian, so a large sample lends it some rows.
        self._rows = rows = slice(None, None, 1 + len(u) // _HESSIAN_POINTS)
        root_weights = np.sqrt(weights[rows] * weights.sum() / weights[rows].sum())
        across = (self._across[rows].T * root_weights)[second]
        self._slope_design = self._slopes[rows].T[first] * across
        push_design = self._values[rows].T[first] * across
        self._push_information = push_design @ push_design.T

    def as_matrix(self, theta: Array) -> Array:
        matrix = np.zeros(self._shape)
        matrix[self._kept] = theta
        return matrix

    def _pushed(self, theta: Array) -> tuple[Array, Array]:
        shaped = self._across @ self.as_matrix(theta).T
        push, slope = (np.einsum("ij,ij->i", part, shaped) for part in (self._values, self._slopes))
        return self._u + push, 1 + slope

    def value(self, theta: Array) -> float:
        u, slope = self._pushed(theta)
        return self._weights @ (np.log(slope) - special.huber(REACH, u)) if slope.min() > 0 else -np.inf

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        """The gradient, and minus the Hessian."""
        u, slope = self._pushed(theta)
        scores = self._slopes / slope[:, None] - self._values * bounded(u)[:, None]
        scaled = self._slope_design / slope[self._rows]
        gradient = (scores.T * self._weights) @ self._across
        return gradient[self._kept], self._push_information + scaled @ scaled.T
