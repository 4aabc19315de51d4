"""The exponential from 5, 10 and 200 draws, with more and more known: the test case of Wets's talk."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

KNOWLEDGE = {
    "support": es.Support(0),
    "support, decreasing": es.Support(0) & es.Decreasing(),
    "exponential family": es.Family("exponential"),
}
rng, x = np.random.default_rng(2), np.linspace(-1, 5, 1201)
figure, axes = plt.subplots(3, 4, figsize=(11, 7), sharex=True, sharey=True, layout="constrained")
for row, size in zip(axes, (5, 10, 200), strict=True):
    sample = rng.exponential(size=size)
    estimates = {"kernel": stats.gaussian_kde(sample)} | {
        name: es.fit(sample, facts) for name, facts in KNOWLEDGE.items()
    }
    for ax, (name, estimate) in zip(row, estimates.items(), strict=True):
        error = np.trapezoid((estimate.pdf(x) - stats.expon.pdf(x)) ** 2, x)
        print(f"n = {size:3}  {name:20} integrated squared error {error:.4f}")
        ax.fill_between(x, stats.expon.pdf(x), color="0.87")
        ax.plot(x, estimate.pdf(x))
        ax.plot(sample, np.full(size, 0.03), "|", color="0.2")
        ax.set(title=f"n = {size}: {name}", xlim=(-1, 5), ylim=(0, 1.5))
figure.savefig("talk_exponential.png")
