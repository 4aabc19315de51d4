"""CPU time and memory of 2-D fits, beside R's LogConcDEAD if it is installed.

python examples/benchmarks/plane_speed.py
"""

import time
import tracemalloc

import numpy as np
from plane_accuracy import in_r, r_packages

import episplines as es


def seconds(job, repeats=5):
    """The median CPU time of `job(seed)`."""
    times = []
    for seed in range(repeats):
        start = time.process_time()
        job(seed)
        times.append(time.process_time() - start)
    return np.median(times)


def normal(size, seed):
    return np.random.default_rng(seed).normal(size=(size, 2)) @ [[2, 1], [0, 1]]


def gammas(size, seed):
    return np.random.default_rng(seed).gamma([2, 3], size=(size, 2))


for size in (100, 1000):
    print(f"free    n = {size:<7} {seconds(lambda seed, size=size: es.fit(normal(size, seed)), 9):.3f} s")
    for draw, facts in ((normal, es.LogConcave()), (gammas, es.Support(0) & es.LogConcave())):
        ours = seconds(lambda seed, draw=draw, size=size, facts=facts: es.fit(draw(size, seed), facts))
        line = f"{draw.__name__:7} n = {size:<7} {ours:.3f} s"
        if "LogConcDEAD" in r_packages():
            theirs = in_r("LogConcDEAD", [draw(size, 0)], np.zeros((2, 2)))[1]
            line += f"; LogConcDEAD {theirs:.2f} s, {theirs / ours:.0f} times as long"
        print(line, flush=True)

data = normal(1_000_000, 0)
took = seconds(lambda _: es.fit(data, es.LogConcave()), 1)
tracemalloc.start()
fit = es.fit(data, es.LogConcave())
print(f"normal  n = 1000000 {took:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB beyond the data")
tracemalloc.stop()
for name, job in {
    "pdf at a million points": lambda _: fit.pdf(data),
    "a million draws": lambda _: fit.rvs(1_000_000, 0),
    "cdf at 10,000 points": lambda _: fit.cdf(data[:10_000]),
    "a marginal's median": lambda _: fit.marginal(1).median(),
    "a conditional's median": lambda _: fit.conditional(0, 1).median(),
}.items():
    print(f"{name:24} {seconds(job, 1):.3f} s")
