"""The sinc function from a few values: SciPy's cubic spline, and epi-splines that know some of its shape."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.interpolate import CubicSpline

import episplines as es

x, t = np.array([-8, -6.6, -5, -3.2, -1.7, 0.8, 2.4, 3.5, 5.2, 6.8, 8]), np.linspace(-8, 8, 801)
y, truth = np.sinc(x / 2), np.sinc(t / 2)  # sin(pi x / 2) / (pi x / 2)
shapes = es.Symmetric(0), es.Concave(on=(-1, 1)), es.DensityBound(at_most=1)
curves = {
    "SciPy's cubic spline": CubicSpline(x, y),
    "epi-spline of order 2": es.fit_curve(x, y, loss="exact", order=2, mesh=80),
    "the same, symmetric and at most 1": es.fit_curve(x, y, shapes, loss="exact", order=2, mesh=80),
}

figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.plot(t, truth, color="0.85", linewidth=5, label="sinc")
for name, curve in curves.items():
    print(f"{name:34} largest error {abs(curve(t) - truth).max():.3f}")
    ax.plot(t, curve(t), linewidth=1.2, label=name)
ax.plot(x, y, "o", color="0.2")
ax.legend(frameon=False, fontsize="small", loc="upper left")
figure.savefig("talk_sinc.png")
