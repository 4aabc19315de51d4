"""What knowledge does to uncertainty: 95% bands from the same 25 values, with fewer and with more facts."""

import numpy as np
from matplotlib import pyplot as plt
from scipy import stats

import episplines as es

truth = stats.gamma(3)
data, x = truth.rvs(25, random_state=4), np.linspace(0, 10, 200)
knowledge = {
    "positive": [es.Support(0)],
    "positive, log-concave, mean 3": [es.Support(0), es.LogConcave(), es.Mean(3)],
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (title, facts) in zip(axes, knowledge.items(), strict=True):
    fit = es.fit(data, facts)
    low, high = fit.quantile_interval(0.9)
    print(f"{title}: the 90% quantile, truly {truth.ppf(0.9):.2f}, lies between {low:.2f} and {high:.2f}")
    fit.plot_bands(ax, data=data, label="fit")
    ax.plot(x, truth.pdf(x), "--", color="0.3", label="truth")
    ax.set(title=title, xlim=(0, 10))
    ax.legend()
figure.savefig("uncertainty_bands.png")
