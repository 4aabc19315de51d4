"""Random feasible problems for the default flow method: python flow_random.py dimension [count] [first seed]

The facts are read off a large sample from a random mixture, perhaps mapped to a bounded support. Half the
time the data come from a distorted copy of it. Every fit is then measured again here: up to two dimensions
by Gauss panels in x, and above by fresh Sobol points. Misses are in standard deviations of a fact's function.
"""

import sys
import time
import warnings

import numpy as np
from flow_problems import gauss_rule
from scipy import special, stats

import episplines as es
import flowmaps
from episplines.options import Call

SUPPORTS = [
    (None, None, np.positive),
    (0, None, lambda z: np.exp(z / 3)),
    (0, 1, lambda z: special.expit(z / 2)),
]


def random_fact(rng, truth):
    """A constraint, the function of (points, probabilities) whose mean it fixes, the value, and any kink."""
    axis, other = rng.permutation(max(truth.shape[1], 2))[:2] % truth.shape[1]
    share = rng.uniform(0.05, 0.95)
    level = np.quantile(truth[:, axis], share)

    def centred(x, p, j):
        return x[:, j] - p @ x[:, j]

    kinds = [
        (lambda v: es.Mean(v, axis=axis), lambda x, p: x[:, axis]),
        (lambda v: es.Variance(v, axis=axis), lambda x, p: centred(x, p, axis) ** 2),
        (lambda v: es.Quantile(v, level, axis=axis), lambda x, p: 1.0 * (x[:, axis] <= level)),
        (lambda v: Call(level, v, axis=axis), lambda x, p: np.maximum(x[:, axis] - level, 0)),
        (
            lambda v: es.Expectation(lambda x: np.sin(x).reshape(len(x), -1).prod(axis=1), v),
            lambda x, p: np.sin(x).prod(axis=1),
        ),
        (
            lambda v: es.Covariance(v, axes=(axis, other)),
            lambda x, p: centred(x, p, axis) * centred(x, p, other),
        ),
    ]
    make, function = kinds[rng.integers(len(kinds) - (axis == other))]
    value = function(truth, np.full(len(truth), 1 / len(truth))).mean()
    return make(value), function, value, (axis, level)


def random_problem(seed, dimension):
    rng = np.random.default_rng([seed, dimension])
    parts = rng.integers(1, 4)
    centres, shapes = (
        rng.normal(0, 1.5, (parts, dimension)),
        rng.normal(0, 0.6 / np.sqrt(dimension), (parts, dimension, dimension)),
    )
    lower, upper, squash = SUPPORTS[rng.integers(3)]
    freedom = rng.choice([8, 1000]) if lower is None else 1000

    def draw(count):
        part, z = rng.integers(parts, size=count), rng.standard_t(freedom, (count, dimension))
        return centres[part] + 0.5 * rng.standard_normal(z.shape) + np.einsum("ni,nij->nj", z, shapes[part])

    truth, data = squash(draw(20_000)), draw(rng.choice([10 + 3 * dimension, 100, 1000]))
    if rng.random() < 0.5:
        data = data * rng.uniform(0.7, 1.3, dimension) + rng.normal(0, 0.5, dimension)
    return squash(data), (lower, upper), [random_fact(rng, truth) for _ in range(rng.integers(1, 7))]


def gauss_points(density, facts, support):
    draws, rules = density.rvs(4000, 0).reshape(4000, -1), []
    for axis, column in enumerate(draws.T):
        cells = 3000 if draws.shape[1] == 1 else 60
        outward = np.ptp(column) * np.geomspace(0.01, 1e4, cells // 2)
        near_bounds = [
            end + side * np.geomspace(1e-13, 0.01, 14)
            for end, side in zip(support, (1, -1), strict=True)
            if end is not None
        ]
        edges = [
            np.quantile(column, np.linspace(0, 1, cells)),
            np.linspace(column.min(), column.max(), cells),
            column.min() - outward,
            column.max() + outward,
            [level for *_, (own, level) in facts if own == axis],
            *near_bounds,
        ]
        rules.append(gauss_rule(np.unique(np.clip(np.concatenate(edges), *support)), 5))
    x, weights = (
        np.stack(np.meshgrid(*part), axis=-1).reshape(-1, len(rules)) for part in zip(*rules, strict=True)
    )
    yield x, density.pdf(x).ravel() * weights.prod(axis=1)


def sobol_points(density, facts, support):
    for seed in range(8):
        z = special.ndtri(stats.qmc.Sobol(density.dimension, seed=seed).random(1 << 17) + 2.0**-31)
        weights = np.exp(-0.5 * (1.1**2 - 1) * np.sum(z * z, axis=1))
        yield density.inverse_transform(1.1 * z), weights / weights.sum()


def worst_miss(density, facts, support):
    """The largest miss, and the standard error of this measurement of it."""
    misses = []
    for x, p in (gauss_points if density.dimension <= 2 else sobol_points)(density, facts, support):
        table = np.array([function(x, p) for _, function, *_ in facts])
        means = table @ p
        misses.append(
            (means - [value for _, _, value, _ in facts]) / np.sqrt((table - means[:, None]) ** 2 @ p)
        )
    worst = np.abs(np.mean(misses, axis=0)).argmax()
    return abs(np.mean(misses, axis=0)[worst]), np.std(misses, axis=0)[worst] / np.sqrt(
        max(len(misses) - 1, 1)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", es.DataConflictWarning)
    dimension, count, first = map(int, [*sys.argv[1:], *["2", "20", "0"][len(sys.argv) - 1 :]])
    misses, times = [], []
    for seed in range(first, first + count):
        data, support, facts = random_problem(seed, dimension)
        started = time.process_time()
        try:
            density = flowmaps.fit(data, [es.Support(*support), *(fact[0] for fact in facts)])
        except (es.SolverError, es.InfeasibleError) as error:
            print(f"seed {seed}: {error!r}", flush=True)
            continue
        times.append(time.process_time() - started)
        miss, error = worst_miss(density, facts, support)
        misses.append(miss)
        if miss > (1e-5 if dimension <= 2 else 1e-3):
            print(f"seed {seed}: missed by {miss:.2g} ± {error:.1g}", flush=True)
    print(
        f"d = {dimension}: {len(misses)} of {count} solved; miss median {np.median(misses):.1g}, largest "
        f"{max(misses):.2g}; CPU s median {np.median(times):.2g}, largest {max(times):.2g}"
    )
