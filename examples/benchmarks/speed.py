"""CPU time of 1-D fits and of their methods, as ratios to peers in the same run.

    python examples/benchmarks/speed.py [methods given_mesh many_groups default_fits]

It runs the peers that are installed: the gibbus package, and R with logspline and logcondens.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import stats

import episplines as es

SIZES = {100: 60, 10_000: 9}
TRUTHS = (stats.gamma(3), stats.weibull_min(2), stats.chi(4))
R_FITS = {"logspline": "logspline(x, lbound=0)", "logcondens": "logConDens(x, smoothed=FALSE)"}
R_TIME_LIMIT = 120


def seconds(call: Callable[[Any], Any], inputs: Iterable[Any]) -> float:
    """The mean CPU time of `call` on each input, after one call to warm up."""
    inputs = list(inputs)
    call(inputs[0][:100] if np.ndim(inputs[0]) else inputs[0])
    start = time.process_time()
    for item in inputs:
        call(item)
    return (time.process_time() - start) / len(inputs)


def r_seconds(package: str, samples: list[np.ndarray]) -> float | None:
    """The same for an R package; None if it is missing, fails, or runs past the time limit."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples")
        np.concatenate(samples).tofile(path)
        numbers = path.stat().st_size // 8
        script = f"""
            library({package})
            m <- matrix(readBin('{path.as_posix()}', 'double', {numbers}), ncol={len(samples)})
            t <- system.time(for (j in 1:ncol(m)) {{x <- m[, j]; {R_FITS[package]}}})
            cat('', t[[1]] + t[[2]])"""
        try:
            done = subprocess.run(
                ["Rscript", "-e", script], capture_output=True, text=True, timeout=R_TIME_LIMIT
            )
        except subprocess.TimeoutExpired:
            return None
    return None if done.returncode else float(done.stdout.split()[-1]) / len(samples)


def show(job: str, ours: float, peer: str, theirs: float | None) -> None:
    verdict = f"{1e3 * theirs:9.1f} ms  {theirs / ours:6.2f} times ours" if theirs else "did not finish"
    print(f"{job:28}{1e3 * ours:8.1f} ms   {peer:18}{verdict}", flush=True)


def default_fits(rng: np.random.Generator) -> None:
    for size, repeats in SIZES.items():
        samples = [TRUTHS[i % 3].rvs(size, random_state=rng) for i in range(repeats)]
        job, ours = (
            f"log-concave, n = {size}",
            seconds(lambda x: es.fit(x, [es.Support(0), es.LogConcave()]), samples),
        )
        if importlib.util.find_spec("gibbus"):
            import gibbus

            show(job, ours, "gibbus", seconds(lambda x: gibbus.Distribution().fit(x), samples))
        for package in R_FITS if shutil.which("Rscript") else ():
            show(job, ours, package, r_seconds(package, samples))


def many_groups(rng: np.random.Generator) -> None:
    groups = list(rng.gamma(3, size=(1000, 30)))
    start = time.process_time()
    es.fit_many(groups, es.Support(0), n_jobs=1, progress=False)
    ours = (time.process_time() - start) / len(groups)
    if shutil.which("Rscript"):
        show("each of 1000 groups of 30", ours, "logspline", r_seconds("logspline", groups))


def with_exponential_cones(x: np.ndarray) -> None:
    """The model of `given_mesh`, written directly in CVXPY."""
    s = es.EpiSpline(es.Mesh.uniform(0, 12, 40), order=2)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    points, weights = (0.3 * (np.arange(40)[:, None] + (nodes + 1) / 2)).ravel(), np.tile(0.15 * weights, 40)
    roughness = x.std() ** 5 * s.roughness(3) / len(x)
    cost = cp.sum(s(x)) / len(x) + weights @ cp.exp(-s(points)) + roughness
    cp.Problem(cp.Minimize(cost), s.constraints(es.Increasing(), es.Convex())).solve(solver="CLARABEL")


def given_mesh(rng: np.random.Generator) -> None:
    facts = [es.Support(0, 12), es.Decreasing(), es.LogConcave()]
    for size in (40, 10_000):
        samples = stats.truncexpon(12).rvs((20, size), random_state=rng)
        ours = seconds(lambda x: es.fit(x, facts, order=2, mesh=40, smoothing=1), samples)
        show(f"given mesh, n = {size}", ours, "exponential cones", seconds(with_exponential_cones, samples))


def methods(rng: np.random.Generator) -> None:
    gamma = stats.gamma(3)
    fit = es.fit(gamma.rvs(200, random_state=rng), es.Support(0))
    x, q = gamma.rvs((3, 10**6), random_state=rng), rng.random((3, 10**6))
    for name, inputs in {"pdf": x, "cdf": x, "ppf": q, "rvs": [10**6] * 3}.items():
        show(
            f"{name}, a million points",
            seconds(getattr(fit, name), inputs),
            "scipy gamma",
            seconds(getattr(gamma, name), inputs),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark in (methods, given_mesh, many_groups, default_fits):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark(np.random.default_rng(0))
