"""A quadrature and shape checks for 2-D fits that use `logpdf`, and none of the package's own rules."""

import numpy as np

NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
SCORES = np.sinh(np.linspace(-7.5, 7.5, 161))
NEAR_A_BOUND = 2.0 ** np.arange(-18, 0)


def _gauss(edges):
    """Nodes and weights between the sorted edges on the last axis."""
    widths = np.diff(edges)[..., None]
    nodes, weights = edges[..., :-1, None] + widths * (1 + NODES) / 2, widths * WEIGHTS / 2
    return nodes.reshape(*edges.shape[:-1], -1), weights.reshape(*edges.shape[:-1], -1)


def _edges(centres, spread, lower, upper, cuts):
    fixed = np.concatenate([lower + spread * NEAR_A_BOUND, upper - spread * NEAR_A_BOUND, [lower, upper]])
    fixed = np.tile(fixed[np.isfinite(fixed)], (len(centres), 1))
    return np.sort(np.clip(np.hstack([centres[:, None] + spread * SCORES, fixed, cuts]), lower, upper))


def quadrature(fit, lines=()):
    """(m, 2) points and their probabilities, cut along `lines` (a, b, c), where a x + b y = c."""
    (mean_x, mean_y), ((xx, xy), (_, yy)), (lower, upper) = fit.mean(), fit.cov(), fit.support()
    frame, meshes = fit.spline.basis.frame, fit.spline.basis.meshes  # a cell or a tail may start with a kink
    ends = [
        (*row, at + row @ frame.centre)
        for row, m in zip(frame.matrix, meshes, strict=True)
        for at in m.breakpoints
    ]
    lines, slope, spread = np.array([*lines, *ends]), xy / xx, np.sqrt(yy - xy**2 / xx)
    upright, others = lines[lines[:, 1] == 0], lines[lines[:, 1] != 0]
    cuts = [upright[:, 2] / upright[:, 0]]
    borders = [(0, 1, at) for at in (lower[1], upper[1]) if np.isfinite(at)]
    for a, b, c in [*others, *borders]:  # a thin ridge crosses a line within a short stretch of x
        rate = a / b + slope
        if abs(rate) * np.sqrt(xx) > 2 * spread:
            cuts.append(mean_x + (c / b - a / b * mean_x - mean_y + spread * SCORES[40:-40:2]) / rate)
    x, along_x = (
        a[0]
        for a in _gauss(_edges(np.array([mean_x]), np.sqrt(xx), lower[0], upper[0], np.hstack(cuts)[None]))
    )
    x, along_x = x[along_x > 0], along_x[along_x > 0]
    crossings = (others[:, 2] - x[:, None] * others[:, 0]) / others[:, 1]
    y, along_y = _gauss(_edges(mean_y + slope * (x - mean_x), spread, lower[1], upper[1], crossings))
    points = np.column_stack([np.broadcast_to(x[:, None], y.shape)[along_y > 0], y[along_y > 0]])
    probabilities = (along_x[:, None] * along_y)[along_y > 0] * fit.pdf(points)
    return points[probabilities > 0], probabilities[probabilities > 0]


def pairs(fit, count, rng):
    """Pairs of points of the support, near and far from each other, out to a million deviations."""
    root = np.linalg.cholesky(fit.cov())
    first = fit.mean() + rng.normal(size=(count, 2)) @ root.T * 10 ** rng.exponential(0.6, (count, 1)).clip(
        0, 6
    )
    second = first + rng.normal(size=(count, 2)) @ root.T * 10 ** rng.uniform(-1.5, 2, (count, 1))
    return np.clip(first, *fit.support()), np.clip(second, *fit.support())


def convexity_miss(function, first, second):
    """The most by which a function lies above a chord at its middle, relative to its size there."""
    ends, middle = np.array([function(first), function(second)]), function((first + second) / 2)
    return float(np.max((middle - ends.mean(axis=0)) / (1 + np.abs(ends).max(axis=0))))
