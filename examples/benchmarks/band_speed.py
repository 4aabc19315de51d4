"""CPU time of the first 95% band at 100 points, beside that of the fit, for each kind of 1-D fit.

python examples/benchmarks/band_speed.py [part of a kind's name]
"""

import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

import episplines as es

SIZE, SAMPLES, POSITIVE = 100, 5, es.Support(0)
RISING = es.Increasing(of="hazard")


def kinds(rng: np.random.Generator) -> Iterator[tuple[str, Any, list[Any], dict[str, Any]]]:
    """A name, and the data, constraints and options of a fit."""
    x, ends = rng.gamma(3, size=SIZE), rng.uniform(0, 9, SIZE)
    censored = es.Intervals.right_censored(np.minimum(x, ends), x < ends)
    early = es.Intervals.right_censored(np.minimum(x, 1.2), x < 1.2)
    yield "no shape", x, [POSITIVE], {}
    yield "log-concave", x, [POSITIVE, es.LogConcave()], {}
    yield "unimodal", x, [POSITIVE, es.Unimodal()], {}
    yield "convex", rng.exponential(size=SIZE), [POSITIVE, es.Decreasing(), es.Convex()], {}
    yield "given smoothing", x, [POSITIVE, es.LogConcave()], {"smoothing": 1}
    yield "mean", x, [POSITIVE, es.Mean(3)], {}
    yield "quantile", x, [POSITIVE, es.Quantile(0.9, 5.32)], {}
    yield "two moments, log-concave", x, [POSITIVE, es.Mean(3), es.Variance(3), es.LogConcave()], {}
    yield "density bound", x, [POSITIVE, es.DensityBound(at_most=0.28)], {}
    yield "soft mean", x, [POSITIVE, es.Mean(3).soft(10)], {}
    yield "soft shape", x, [POSITIVE, es.LogConcave().soft(10)], {}
    yield "censored", censored, [POSITIVE, es.LogConcave()], {}
    yield "truncated", x[x > 1], [POSITIVE, es.LogConcave()], {"truncation": (1, np.inf)}
    yield "binned", es.Intervals(np.floor(x), np.floor(x) + 1), [POSITIVE, es.LogConcave()], {}
    yield "discrete", rng.poisson(x), [POSITIVE, es.Discrete(), es.Unimodal()], {}
    yield "atom", x * (ends > 2), [POSITIVE, es.Atom(0), es.LogConcave()], {}
    yield "noise", x + rng.normal(0, 0.5, SIZE), [POSITIVE, es.LogConcave()], {"noise": 0.5}
    yield "hazard", x, [POSITIVE, RISING], {}
    yield "hazard, censored", censored, [POSITIVE, RISING], {}
    yield "hazard, 88% censored", early, [POSITIVE, RISING], {}
    yield "hazard, unknown turn", rng.lognormal(size=SIZE), [POSITIVE, es.Unimodal(of="hazard")], {}
    yield "hazard bound", x, [POSITIVE, es.Bound("hazard", at_most=0.9)], {}
    yield "family: gamma", x, [es.Family("gamma")], {}
    yield "family: gamma, mean", x, [es.Family("gamma"), es.Mean(3)], {}
    yield "family: lognormal, censored", censored, [es.Family("lognormal")], {}
    yield "family: Weibull", x, [es.Family("weibull")], {}
    yield "family: Weibull, 88% censored", early, [es.Family("weibull")], {}
    yield "family: Weibull, mean", x, [es.Family("weibull"), es.Mean(3)], {}
    yield "family: GEV", stats.genextreme.rvs(-0.1, 3, size=SIZE, random_state=rng), [es.Family("gev")], {}


def seconds(data: Any, constraints: list[Any], options: dict[str, Any]) -> tuple[float, float, int]:
    """Of the fit and of its band; and the number of draws."""
    start = time.process_time()
    fit = es.fit(data, constraints, **options)
    fitted = time.process_time()
    fit.bands(np.linspace(0.1, 10, 100))
    return fitted - start, time.process_time() - fitted, len(fit.ensemble)


if __name__ == "__main__":
    warnings.simplefilter("ignore", es.DataConflictWarning)
    print("| kind | fit, ms | bands, ms | in fits | slowest, ms | fewest draws |\n|---|---|---|---|---|---|")
    for jobs in zip(*(kinds(np.random.default_rng(seed)) for seed in range(SAMPLES)), strict=True):
        if "".join(sys.argv[1:]) in (name := jobs[0][0]):
            fits, bands, counts = np.transpose([seconds(*job[1:]) for job in jobs]) * [[1e3], [1e3], [1]]
            fit, band = np.median(fits), np.median(bands)
            figures = f"{fit:.0f} | {band:.0f} | {band / fit:.1f} | {bands.max():.0f} | {counts.min():.0f}"
            print(f"| {name} | {figures} |", flush=True)
