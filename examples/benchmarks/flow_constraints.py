"""Both flow methods on problems with known answers: python flow_constraints.py [seeds] [method ...]"""

import sys
import time
import warnings

import numpy as np
from flow_problems import PROBLEMS, SIZE

import flowmaps

# The radial method has thousands of maps to evaluate and misses by far more, so a coarser rule serves.
EFFORT = {"spline": {"order": 6, "cells": 100}, "radial": {"order": 2, "cells": 40}}


def measure(problem, method, seed):
    rng = np.random.default_rng(seed)
    data, test = problem.draw(rng, SIZE), problem.draw(rng, 100_000 if method == "spline" else 10_000)
    started = time.process_time()
    density = flowmaps.fit(data, problem.constraints, method=method, random_state=seed)
    seconds = time.process_time() - started
    log_ratios = density.logpdf(test) - problem.logpdf(test)
    divergence = np.mean(
        np.expm1(log_ratios) - log_ratios
    )  # the first term has mean zero, and cuts the noise
    misses = np.abs(problem.misses(density.pdf, **EFFORT[method]))
    withheld = abs(problem.withheld(density.pdf, **EFFORT[method])) if problem.withheld else np.nan
    return divergence, misses.max(), np.sqrt(np.mean(misses**2)), withheld, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", flowmaps.MissedConstraintWarning)
    seeds, methods = int((sys.argv[1:] or [5])[0]), sys.argv[2:] or list(EFFORT)
    print(
        "| problem | method | KL | worst miss | its maximum | RMS miss | withheld | CPU s |\n"
        + "|---" * 8
        + "|"
    )
    for name, make in PROBLEMS.items():
        for method in methods:
            rows = np.array([measure(make(), method, seed) for seed in range(seeds)])
            figures = np.insert(np.median(rows, axis=0), 2, rows[:, 1].max())
            cells = ["" if np.isnan(figure) else f"{figure:.2g}" for figure in figures]
            print("|", " | ".join([name, method, *cells]), "|", flush=True)
