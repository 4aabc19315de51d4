"""The error analysis of Wets's talk: ten exponential draws, known to be positive and decreasing.

python examples/benchmarks/talk_errors.py [samples]
"""

import sys

import numpy as np
from scipy import stats

import episplines as es

EDGES = np.concatenate([np.linspace(-8, 0, 201)[:-1], np.linspace(0, 4, 1001)[:-1], np.linspace(4, 24, 201)])
X, WIDTHS = (EDGES[1:] + EDGES[:-1]) / 2, np.diff(EDGES)


def error_ratios(samples: int) -> tuple[float, float]:
    """The mean integrated squared error and the mean maximum error, as shares of `gaussian_kde`'s."""
    totals = np.zeros((2, 2))
    for sample in np.random.default_rng(0).exponential(size=(samples, 10)):
        estimates = es.fit(sample, [es.Support(0), es.Decreasing()]), stats.gaussian_kde(sample)
        misses = np.abs([estimate.pdf(X) - stats.expon.pdf(X) for estimate in estimates])
        totals += misses**2 @ WIDTHS, misses.max(axis=1)
    return tuple(totals[:, 0] / totals[:, 1])


if __name__ == "__main__":
    squared, maximum = error_ratios(int(sys.argv[1]) if sys.argv[1:] else 10_000)
    print(f"of gaussian_kde's: mean integrated squared error {squared:.3f}, mean maximum error {maximum:.3f}")
