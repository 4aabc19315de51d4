"""What two facts gain over a kernel estimate, on the same ten exponential draws, in three samples."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

x = np.linspace(-1.5, 4.5, 1201)
figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, sample in zip(axes, np.random.default_rng(0).exponential(size=(3, 10)), strict=True):
    ax.fill_between(x, stats.expon.pdf(x), color="0.87", label="truth")
    ax.plot(x, stats.gaussian_kde(sample)(x), "--", color="C1", label="kernel estimate")
    fit = es.fit(sample, [es.Support(0), es.Decreasing()])
    ax.plot(x, fit.pdf(x), color="C0", label="Support(0) & Decreasing()")
    ax.plot(sample, np.full(10, 0.03), "|", color="0.2")
    ax.set(xlim=(-1.5, 4.5), ylim=(0, 1.5), xlabel="x")
axes[0].set_ylabel("density")
axes[-1].legend(frameon=False)
figure.savefig("facts_against_kernel.png")
