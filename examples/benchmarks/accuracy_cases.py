"""The densities of the accuracy benchmarks, their samples, and the integrated squared error."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, stats

import episplines as es

SIZES = (10, 30, 100, 1000)
LINE, POSITIVE, UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
DECREASING, LOG_CONCAVE, UNIMODAL = es.Decreasing(), es.LogConcave(), es.Unimodal()


class Mixture:
    def __init__(self, weights, parts):
        self.weights, self.parts = np.array(weights) / sum(weights), parts

    def pdf(self, x):
        return self.weights @ [part.pdf(x) for part in self.parts]

    def cdf(self, x):
        return self.weights @ [part.cdf(x) for part in self.parts]

    def ppf(self, level):
        return optimize.brentq(lambda x: self.cdf(x) - level, -1e4, 1e4)

    def rvs(self, size, random_state):
        chosen = random_state.choice(len(self.parts), size=size, p=self.weights)
        draws = np.stack([part.rvs(size=size, random_state=random_state) for part in self.parts])
        return draws[chosen, np.arange(size)]


@dataclass
class Case:
    """A density, and the facts about it that every estimator is told."""

    name: str
    truth: object
    bounds: tuple = LINE
    shapes: tuple = ()

    @property
    def constraints(self):
        return [*self.shapes] if self.bounds == LINE else [es.Support(*self.bounds), *self.shapes]

    def sample(self, size, replicate):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), size, replicate])
        return self.truth.rvs(size=size, random_state=rng)

    @cached_property
    def rule(self):
        """Midpoints and widths: 2000 equal cells over the bulk, and 300 growing ones on each side."""
        ends = zip(self.bounds, (0.005, 0.995), strict=True)
        a, b = (bound if np.isfinite(bound) else self.truth.ppf(level) for bound, level in ends)
        ratio = optimize.brentq(lambda r: (r**300 - 1) / (r - 1) - 10000, 1.001, 1.1)
        tail = np.cumsum((b - a) / 2000 * ratio ** np.arange(300))
        edges = np.concatenate([a - tail[::-1], np.linspace(a, b, 2001), b + tail])
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    def errors(self, densities):
        """The integrated squared error of each row of density values on the rule's midpoints."""
        x, widths = self.rule
        return (np.asarray(densities) - self.truth.pdf(x)) ** 2 @ widths

    def our_errors(self, size, samples, constraints):
        """The errors of default fits to the first `samples` samples."""
        fits = (es.fit(self.sample(size, replicate), constraints) for replicate in range(samples))
        return self.errors([fit.pdf(self.rule[0]) for fit in fits])


norm, beta = stats.norm, stats.beta

TUNING = [
    Case("exponential", stats.expon(), POSITIVE, (DECREASING,)),
    Case("halfnormal", stats.halfnorm(), POSITIVE, (DECREASING, LOG_CONCAVE)),
    Case("normal", norm(), LINE, (LOG_CONCAVE,)),
    Case("gamma3", stats.gamma(3), POSITIVE, (LOG_CONCAVE,)),
    Case("beta25", beta(2, 5), UNIT, (LOG_CONCAVE,)),
    Case("gumbel", stats.gumbel_r(), LINE, (LOG_CONCAVE,)),
    Case("lognormal05", stats.lognorm(0.5), POSITIVE, (UNIMODAL,)),
    Case("lognormal1", stats.lognorm(1.0), POSITIVE, (UNIMODAL,)),
    Case("t5", stats.t(5), LINE, (UNIMODAL,)),
    Case("uniform", stats.uniform(), UNIT),
    Case("lomax3", stats.lomax(3), POSITIVE, (DECREASING,)),
    Case("bimodal", Mixture([1, 1], [norm(-1, 0.45), norm(1, 0.45)])),
    Case("claw", Mixture([5, 1, 1, 1, 1, 1], [norm(), *(norm(k / 2 - 1, 0.1) for k in range(5))])),
]

# None of these belongs to a family that the estimator knows, and none was used to choose its settings.
UNSEEN = [
    Case("moyal", stats.moyal(), LINE, (LOG_CONCAVE,)),
    Case("fatigue life", stats.fatiguelife(0.8), POSITIVE, (UNIMODAL,)),
    Case("gompertz", stats.gompertz(0.3), POSITIVE, (LOG_CONCAVE,)),
    Case("trapezoid", stats.trapezoid(0.15, 0.6), UNIT, (LOG_CONCAVE,)),
    Case("log-Laplace", stats.loglaplace(3), POSITIVE, (UNIMODAL,)),
    Case("semicircle", stats.semicircular()),
    Case("cusp", stats.gennorm(0.7), LINE, (UNIMODAL,)),
    Case("spike on a slope", Mixture([4, 1], [beta(1.5, 2.5), stats.laplace(0.6, 0.015)])),
    Case("Johnson SU", stats.johnsonsu(-1, 1)),
    Case("Pareto with a shoulder", Mixture([3, 1], [stats.lomax(1.5), stats.gamma(6, 0, 0.4)]), POSITIVE),
    Case("two skewed peaks", Mixture([2, 1], [stats.skewnorm(4), stats.gumbel_l(4.5, 0.5)])),
    Case(
        "three peaks", Mixture([3, 4, 2], [stats.logistic(-3, 0.3), stats.cosine(0, 0.6), stats.t(4, 3, 0.4)])
    ),
]
