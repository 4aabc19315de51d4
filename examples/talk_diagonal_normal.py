"""A normal with a diagonal covariance from twenty points, in two spaces of splines: after Wets's talk."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

truth = stats.multivariate_normal(cov=np.diag([4, 1]))
sample = truth.rvs(20, random_state=np.random.default_rng(1))
fits = {
    "first version": es.fit(sample, es.LogConcave(), order="first-version"),
    "cubic": es.fit(sample, es.LogConcave()),
}

figure = plt.figure(figsize=(10, 4), layout="constrained")
ax = figure.add_subplot(121)
for (name, fit), colour in zip(fits.items(), ("C1", "C0"), strict=True):
    table = fit.to_table()
    error = table["pdf"] - truth.pdf(np.column_stack([table["x0"], table["x1"]]))
    print(f"{name:14} largest error {abs(error).max():.4f}, deviations {fit.std().round(2)}")
    fit.plot(ax, data=sample, probabilities=[0.5, 0.9], color=colour)
    ax.plot([], color=colour, label=name)
ax.legend(frameon=False, loc="upper center", ncols=2)
ax.set_ylim(-3, 3)
fits["first version"].plot_surface(figure.add_subplot(122, projection="3d"), spline=True).set_title(
    "-log density"
)
figure.savefig("talk_diagonal_normal.png")
