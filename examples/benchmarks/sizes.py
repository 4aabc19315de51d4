"""CPU time and peak memory of 1-D fits, groups, surfaces and curves, up to the stated limits.

    python examples/benchmarks/sizes.py [a pattern for the jobs' names]

Each job runs in a forked process that is capped at 4 GB of address space, so it needs Linux. Its memory
includes the interpreter's and the data's.
"""

import multiprocessing
import re
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from jump_surfaces import Market
from scipy import stats

import episplines as es
from episplines.options import Call, implied_density, implied_surface

TRUTH, POSITIVE = stats.gamma(3), es.Support(0)
SHAPED = [POSITIVE, es.LogConcave()]
Jobs = Iterator[tuple[str, Callable[[], object]]]


def fits(rng: np.random.Generator) -> Jobs:
    for size in (10**4, 10**7):
        yield f"n = {size}", partial(es.fit, rng.gamma(3, size=size), SHAPED)
    x = rng.gamma(3, size=10**6)
    yield "n = 1000000", partial(es.fit, x, SHAPED)
    yield "n = 1000000, weighted", partial(es.fit, x, POSITIVE, weights=rng.uniform(1, 2, len(x)))
    yield "n = 1000000, given smoothing", partial(es.fit, x, POSITIVE, smoothing=1)
    spans = es.Intervals(x * rng.uniform(0.5, 1, len(x)), x + rng.random(len(x)))
    yield "n = 1000000, interval-censored", partial(es.fit, spans, POSITIVE)
    fit = partial(es.fit, x[:1000])
    for cells in (100, 500, 1000, 2000):
        yield f"{cells} cells", partial(fit, SHAPED, mesh=cells, smoothing=1)
    yield "2000 cells, automatic", partial(fit, [*SHAPED, es.Mean(3)], mesh=2000)
    yield "2000 cells, no smoothing", partial(fit, es.LogConcave(), mesh=2000, smoothing=0)
    yield "2000 cells, identity", partial(fit, POSITIVE, mesh=2000, smoothing=1, link="identity")
    yield "2000 cells, identity, automatic", partial(fit, [POSITIVE, es.Convex(on=(4, 30))], mesh=2000)
    yield "2000 cells, unimodal", partial(fit, [POSITIVE, es.Unimodal()], mesh=2000, smoothing=1)
    yield "600 cells, hazard", partial(fit, [POSITIVE, es.Increasing(of="hazard")], mesh=600)
    yield "600 cells, bound", partial(fit, [POSITIVE, es.Bound("hazard", at_most=0.8)], mesh=600)
    ends = es.Intervals(*np.sort(rng.gamma(3, size=(2, 10_000)), axis=0))
    yield "20000 interval ends", partial(es.fit, ends, POSITIVE, smoothing=1)
    yield "20000 interval ends, Weibull", partial(es.fit, ends, es.Family("weibull"))
    counts = np.append(rng.geometric(2e-5, 999).clip(max=500_000), [0, 500_000])
    yield "500000 steps", partial(es.fit, counts, [POSITIVE, es.Discrete()])
    yield "order 10", partial(fit, SHAPED, order=10)
    strikes = np.linspace(0.5, 9, 999)
    prices = 3 * stats.gamma(4).sf(strikes) - strikes * TRUTH.sf(strikes)
    calls = [
        Call(k, at_least=0.99 * price, at_most=1.01 * price) for k, price in zip(strikes, prices, strict=True)
    ]
    yield "999 prices", partial(fit, [POSITIVE, *calls])
    quantiles = [es.Quantile(p, at_most=1.02 * TRUTH.ppf(p)) for p in np.arange(1, 1000) / 1000]
    yield "999 quantiles", partial(fit, [POSITIVE, *quantiles])


def related(rng: np.random.Generator) -> Jobs:
    groups = [rng.gamma(3, 1 + index / 40, 50) for index in range(20)]
    for order in ("stochastic", "hazard", "likelihood"):
        yield f"20 groups, {order}", partial(es.fit_many, groups, POSITIVE, ordered=order)
    market, expiries = Market(0), np.arange(1, 13) / 12
    for count in (25, 120, 900):
        yield f"chain of {count} strikes", partial(implied_density, **market.chain(1.0, count))
    yield "surface of 12 by 120", partial(implied_surface, {t: market.chain(t, 120) for t in expiries})


def curves(rng: np.random.Generator) -> Jobs:
    x = rng.uniform(0, 3, 100_000)
    y, rising = np.sqrt(x) + rng.normal(0, 0.2, len(x)), [es.Increasing(), es.Concave()]
    for size in (100, 100_000):
        for loss in ("squared", "absolute", "maximum"):
            yield f"curve, {loss}, n = {size}", partial(es.fit_curve, x[:size], y[:size], rising, loss=loss)
    levels, even = np.linspace(0.04, 0.96, 25), np.linspace(1, 9, 1500)
    yield "25 curves", partial(es.fit_curve, x[:4000], y[:4000], rising, loss="quantile", quantile=levels)
    yield "curve, 1599 cells", partial(es.fit_curve, x[:5000], y[:5000], rising, mesh=1599)
    yield "curve, 1500 interpolated", partial(es.fit_curve, even, np.log(even), rising, loss="exact")


def measure(name: str, job: Callable[[], object]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    start = time.process_time()
    job()
    spent, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name:34}{spent:8.3f} s{peak / 1e3:8.0f} MB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", es.DataConflictWarning)
    for kind in (fits, related, curves):
        for name, job in kind(np.random.default_rng(0)):
            if re.search("".join(sys.argv[1:]), name):
                process = multiprocessing.get_context("fork").Process(target=measure, args=(name, job))
                process.start()
                process.join()
