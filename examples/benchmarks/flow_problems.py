"""Problems with known answers for the flow estimator, and a quadrature that shares nothing with it.

The first four are those of Laurence, Pignol and Tabak, "Constrained density estimation".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import episplines as es
from episplines.options import Call, Spread

SIZE = 1000
STRIKES = np.linspace(8, 12, 11), np.linspace(10, 14, 11)
SPREAD_STRIKES, WITHHELD = (0, 1, 2, 3, 3.7, 4), 3.3


class Problem(NamedTuple):
    """`misses(pdf)` gives each constraint's residual, and `withheld(pdf)` the error in a price not given."""

    draw: Callable
    logpdf: Callable
    constraints: list
    misses: Callable
    withheld: Callable | None = None


def gauss_rule(edges, order):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + widths * (nodes + 1)).ravel(), (widths * weights).ravel()


def line_rule(centre, kinks=(), order=5, cells=60, reach=3000):
    """Gauss panels of about unit scale near `centre`, widening outward, with an edge at each kink."""
    edges = centre + np.sinh(
        np.linspace(-1, 1, cells + 1) ** 3 * (np.arcsinh(reach) - 2) + np.linspace(-2, 2, cells + 1)
    )
    return gauss_rule(np.union1d(edges, kinks), order)


def plane_masses(pdf, first, second, shear=0.0):
    """The mass at each node of the product of two rules, the second being for x1 - shear * x0."""
    x0, x1 = np.meshgrid(first[0], second[0], indexing="ij")
    return pdf(np.stack([x0, x1 + shear * x0], axis=-1)) * np.outer(first[1], second[1])


def exponential():
    x, w = gauss_rule(np.linspace(-10, 0, 101), 5)
    return Problem(
        lambda rng, n: rng.exponential(size=n),
        stats.expon.logpdf,
        [es.Support(0)],
        lambda pdf, **_: [w @ pdf(x)],
    )


def uniform():
    """Calls and puts on exp(x), by turns, at 50 strikes."""
    logs = np.arange(1, 51) / 51
    payoffs = [
        lambda x, k=k, s=(-1) ** i: np.maximum(s * (np.exp(x) - k), 0) for i, k in enumerate(np.exp(logs))
    ]
    ends = np.geomspace(1e-12, 0.01, 20)
    x, w = gauss_rule(np.unique([0, 1, *logs, *ends, *(1 - ends)]), 8)
    prices = [w @ payoff(x) for payoff in payoffs]
    options = [es.Expectation(f, price, kinks=[k]) for f, price, k in zip(payoffs, prices, logs, strict=True)]

    def misses(pdf, **_):
        return np.array([payoff(x) for payoff in payoffs]) @ (w * pdf(x)) - prices

    return Problem(lambda rng, n: rng.random(n), stats.uniform.logpdf, [es.Support(0, 1), *options], misses)


def mixture():
    parts = [stats.multivariate_normal([centre, 0], 0.2) for centre in (-1, 1)]

    def draw(rng, n):
        return rng.normal(0, np.sqrt(0.2), (n, 2)) + np.outer(rng.choice([-1, 1], n), [1, 0])

    def misses(pdf, **effort):
        rule = line_rule(0, **effort)
        return [rule[0] @ plane_masses(pdf, rule, rule).sum(axis=1)]

    return Problem(
        draw, lambda x: np.logaddexp(*(p.logpdf(x) for p in parts)) - np.log(2), [es.Mean(0, axis=0)], misses
    )


def option_prices(pdf, **effort):
    """The 22 calls, the six spreads, and last the withheld spread."""
    rules = [line_rule(strikes.mean(), strikes, **effort) for strikes in STRIKES]
    masses = plane_masses(pdf, *rules)
    spread_rule = line_rule(2, [*SPREAD_STRIKES, WITHHELD], **effort)
    spread_masses = plane_masses(pdf, rules[0], spread_rule, shear=1).sum(axis=0)
    marginals = zip(
        [rules[0][0], rules[1][0], spread_rule[0]],
        [masses.sum(axis=1), masses.sum(axis=0), spread_masses],
        [*STRIKES, [*SPREAD_STRIKES, WITHHELD]],
        strict=True,
    )
    return np.array([mass @ np.maximum(x - k, 0) for x, mass, strikes in marginals for k in strikes])


def _spread_problem(draw, logpdf, extra=()):
    *prices, withheld = option_prices(lambda x: np.exp(logpdf(x)), order=8)
    quotes = iter(prices)
    calls = [Call(k, next(quotes), axis=axis) for axis in (0, 1) for k in STRIKES[axis]]
    spreads = [Spread(k, next(quotes)) for k in SPREAD_STRIKES]
    return Problem(
        draw,
        logpdf,
        [*extra, *calls, *spreads],
        lambda pdf, **effort: option_prices(pdf, **effort)[:-1] - prices,
        lambda pdf, **effort: option_prices(pdf, **effort)[-1] - withheld,
    )


def spread():
    """Two assets under a Student t with five degrees of freedom."""
    truth = stats.multivariate_t([10, 12], [[1, 0.6], [0.6, 1]], df=5)
    return _spread_problem(lambda rng, n: truth.rvs(n, rng), truth.logpdf)


def lognormal_spread():
    """The same options under a calm and a stressed lognormal regime, which no start matches."""
    shares = [0.75, 0.25]
    regimes = [
        stats.multivariate_normal(np.log([10.3, 12.2]), 0.07**2 * np.array([[1, 0.4], [0.4, 1]])),
        stats.multivariate_normal(np.log([9.0, 11.2]), 0.17**2 * np.array([[1, 0.75], [0.75, 1]])),
    ]

    def draw(rng, n):
        return np.exp(np.where(rng.random((n, 1)) < shares[0], *(regime.rvs(n, rng) for regime in regimes)))

    def logpdf(x):
        logs = np.log(np.maximum(x, 1e-30))
        parts = [np.log(share) + regime.logpdf(logs) for share, regime in zip(shares, regimes, strict=True)]
        return special.logsumexp(parts, axis=0) - logs.sum(axis=-1)

    return _spread_problem(draw, logpdf)


def martingale():
    """A price today and tomorrow, with E[g(x0) (x1 - x0)] = 0 for nine bumps g."""
    bumps = [lambda x, c=c: np.exp(-2 * (x - c) ** 2) for c in np.linspace(-2, 2, 9)]
    constraints = [es.Expectation(lambda x, g=g: g(x[:, 0]) * (x[:, 1] - x[:, 0]), 0) for g in bumps]

    def volatility(x0):
        return 0.5 - 0.2 * np.tanh(x0)

    def draw(rng, n):
        x0 = rng.standard_normal(n)
        return np.column_stack([x0, x0 + volatility(x0) * rng.standard_normal(n)])

    def logpdf(x):
        return stats.norm.logpdf(x[..., 0]) + stats.norm.logpdf(x[..., 1], x[..., 0], volatility(x[..., 0]))

    def misses(pdf, **effort):
        rule = line_rule(0, **effort)
        drifts = plane_masses(pdf, rule, rule, shear=1) @ rule[0]
        return [g(rule[0]) @ drifts for g in bumps]

    return Problem(draw, logpdf, constraints, misses)


PROBLEMS = {
    make.__name__: make for make in (exponential, uniform, mixture, spread, lognormal_spread, martingale)
}
