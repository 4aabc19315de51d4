"""A lognormal from only four draws, known to be positive and to have one peak: after Wets's talk."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

truth, x = stats.lognorm(0.5), np.linspace(-1, 4, 1001)
sample = truth.rvs(4, random_state=np.random.default_rng(0))
estimates = {
    "kernel": stats.gaussian_kde(sample),
    "Support(0) & Unimodal()": es.fit(sample, es.Support(0) & es.Unimodal()),
}

figure, ax = plt.subplots(layout="constrained")
ax.fill_between(x, truth.pdf(x), color="0.87", label="truth")
for name, estimate in estimates.items():
    print(f"{name:24} integrated squared error {np.trapezoid((estimate.pdf(x) - truth.pdf(x)) ** 2, x):.4f}")
    ax.plot(x, estimate.pdf(x), label=name)
ax.plot(sample, np.full(4, 0.03), "|", color="0.2")
ax.set(xlabel="x", ylabel="density", ylim=(0, None))
ax.legend(frameon=False)
figure.savefig("talk_lognormal.png")
