"""Forty units on test for 1,000 hours: those still running are censored, and the hazard is known to rise."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

truth = stats.weibull_min(2, scale=900)
life = truth.rvs(40, random_state=np.random.default_rng(0))
running, seen = life > 1000, np.minimum(life, 1000)

# A log-concave density has a rising hazard.
fit = es.fit(es.Intervals(seen, np.where(running, np.inf, seen)), [es.Support(0), es.LogConcave()])
print(f"{running.sum()} still running; 10% fail within {fit.ppf(0.1):.0f} hours (truly {truth.ppf(0.1):.0f})")

hours = np.linspace(0, 2000, 400)
low, high = fit.bands(hours, of="sf")
figure, ax = plt.subplots(layout="constrained")
ax.fill_between(hours, low, high, alpha=0.2, label="95% band")
ax.plot(hours, fit.sf(hours), label="fit")
stats.ecdf(stats.CensoredData.right_censored(seen, running)).sf.plot(ax, label="Kaplan-Meier")
ax.plot(hours, truth.sf(hours), ":", color="0.2", label="truth")
ax.set(xlabel="hours", ylabel="share surviving", xlim=(0, 2000))
ax.legend(frameon=False)
figure.savefig("censored_lifetimes.png")
