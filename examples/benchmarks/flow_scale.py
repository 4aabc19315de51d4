"""A large constrained flow, with its time and peak memory: python flow_scale.py [n] [dimension]"""

import resource
import sys
import time

import numpy as np
from scipy import stats

import episplines as es
import flowmaps

size, dimension = map(int, sys.argv[1:] or (100_000, 20))
z = np.random.default_rng(0).standard_normal((size + 20_000, dimension))
x = z.copy()
x[:, 1::2] = 0.5 * z[:, 1::2] + z[:, :-1:2] ** 2 - 1
truth = stats.norm.logpdf(z[size:]).sum(axis=1) - dimension // 2 * np.log(0.5)

started = time.process_time()
density = flowmaps.fit(x[:size], [es.Mean(0, axis=axis) for axis in range(dimension)])
print(f"CPU s: {time.process_time() - started:.0f}")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB (on Linux)")
print(f"KL: {np.mean(truth - density.logpdf(x[size:])):.3f}")
print(f"largest miss in the report: {max(abs(entry.achieved) for entry in density.report):.1g}")
