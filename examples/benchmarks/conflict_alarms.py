"""How often true facts raise an alarm, and false ones a warning. Usage: conflict_alarms.py [samples]"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import stats

import episplines as es

SIZES = (5, 20, 100, 1000, 10_000)
NORMAL, EXPONENTIAL, LOGNORMAL = stats.norm(), stats.expon(), stats.lognorm(0.8)
POSITIVE = es.Support(0)
TRUE = {
    "normal: mean": (NORMAL, [es.Mean(0)]),
    "normal: mean, variance": (NORMAL, [es.Mean(0), es.Variance(1)]),
    "normal: three quantiles": (NORMAL, [es.Quantile(p, NORMAL.ppf(p)) for p in (0.05, 0.5, 0.9)]),
    "normal: family": (NORMAL, [es.Family("normal")]),
    "normal: Fisher information": (NORMAL, [es.FisherInformation(1)]),
    "t(5): symmetric, variance": (stats.t(5), [es.Symmetric(0), es.Variance(5 / 3)]),
    "Laplace: log-concave": (stats.laplace(), [es.LogConcave()]),
    "uniform: unimodal, bounded": (
        stats.uniform(),
        [es.Support(0, 1), es.Unimodal(), es.DensityBound(at_most=1.2)],
    ),
    "exponential: decreasing, log-concave": (EXPONENTIAL, [POSITIVE, es.Decreasing(), es.LogConcave()]),
    "exponential: convex": (EXPONENTIAL, [POSITIVE, es.Convex()]),
    "lognormal: mean, variance": (
        LOGNORMAL,
        [POSITIVE, es.Mean(LOGNORMAL.mean()), es.Variance(LOGNORMAL.var())],
    ),
    "Pareto(2.5): mean, decreasing": (stats.pareto(2.5), [es.Support(1), es.Mean(5 / 3), es.Decreasing()]),
    "double gamma(4): mean, median": (stats.dgamma(4), [es.Mean(0), es.Quantile(0.5, 0)]),
    "Poisson(3): mean, variance": (stats.poisson(3), [es.Discrete(), POSITIVE, es.Mean(3), es.Variance(3)]),
    "exponential, censored: mean, decreasing": (EXPONENTIAL, [POSITIVE, es.Mean(1), es.Decreasing()]),
}
FALSE = {
    "normal: mean 1": (NORMAL, [es.Mean(1)]),
    "normal: mean 5": (NORMAL, [es.Mean(5)]),
    "normal: variance 0.2": (NORMAL, [es.Variance(0.2)]),
    "normal: median 1": (NORMAL, [es.Quantile(0.5, 1)]),
    "exponential: symmetric about 1": (EXPONENTIAL, [es.Symmetric(1)]),
    "exponential: normal family": (EXPONENTIAL, [es.Family("normal")]),
    "gamma(6): decreasing": (stats.gamma(6), [POSITIVE, es.Decreasing()]),
    "double gamma(4): unimodal": (stats.dgamma(4), [es.Unimodal()]),
    "Cauchy: log-concave": (stats.cauchy(), [es.LogConcave()]),
}


def outcome(name, truth, constraints, size, rng):
    data = truth.rvs(size, random_state=rng)
    if "censored" in name:
        ends = rng.uniform(0, 3, size)
        data = es.Intervals(np.minimum(data, ends), np.where(data < ends, data, np.inf))
    with warnings.catch_warnings():
        warnings.simplefilter("error", es.DataConflictWarning)
        try:
            es.fit(data, constraints)
        except (es.DataConflictWarning, es.InfeasibleError, es.SolverError) as alarm:
            return type(alarm).__name__
    return "quiet"


def table(title, cases, samples):
    print(
        f"\n| {title} | "
        + " | ".join(f"n = {size}" for size in SIZES)
        + " |\n|---"
        + "|---" * len(SIZES)
        + "|"
    )
    total = Counter()
    for seed, (name, case) in enumerate(cases.items()):
        rng = np.random.default_rng([seed, samples])
        cells = [Counter(outcome(name, *case, size, rng) for _ in range(samples)) for size in SIZES]
        print(
            f"| {name} | " + " | ".join(str(cell["DataConflictWarning"]) for cell in cells) + " |", flush=True
        )
        total += sum(cells, Counter())
    print(f"\nIn all: {dict(total)}")


def main(samples=50):
    table(f"true facts: warnings in {samples} samples", TRUE, samples)
    table(f"false facts: warnings in {samples // 5} samples", FALSE, samples // 5)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
