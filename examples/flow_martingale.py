"""Turn prices that drift into a martingale: a joint density with E[g(x0) (x1 - x0)] = 0 for nine bumps g."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from benchmarks.flow_problems import SIZE, martingale

import episplines as es
import flowmaps

warnings.simplefilter("ignore", es.DataConflictWarning)  # the drift is real, and is removed on purpose
problem = martingale()
data = problem.draw(np.random.default_rng(0), SIZE)
data[:, 1] += 0.1 - 0.1 * data[:, 0]
today, moves = np.linspace(-2, 2, 81), np.linspace(-5, 5, 801)
grid = np.stack(np.broadcast_arrays(today[:, None], today[:, None] + moves), axis=-1)

figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for ax, (name, constraints) in zip(
    axes, {"data alone": [], "martingale": problem.constraints}.items(), strict=False
):
    density = flowmaps.fit(data, constraints)
    density.plot(ax, data=data).set_title(name)
    pdf = density.pdf(grid)
    axes[2].plot(today, pdf @ moves / pdf.sum(axis=1), label=name)
axes[2].axhline(0, color="k", linewidth=0.5)
axes[2].set(xlabel="x0", ylabel="E[x1 - x0 | x0]")
axes[2].legend()
figure.savefig("flow_martingale.png", dpi=100)
