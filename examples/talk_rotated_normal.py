"""A rotated normal from ten points, known only to have one peak: after Wets's talk."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import episplines as es

turn = np.array([[np.cos(np.pi / 6), -np.sin(np.pi / 6)], [np.sin(np.pi / 6), np.cos(np.pi / 6)]])
truth = stats.multivariate_normal(cov=turn @ np.diag([4, 1]) @ turn.T)
sample = truth.rvs(10, random_state=np.random.default_rng(0))
fit = es.fit(sample, es.Unimodal())
print(fit.report)

x, y, heights = fit.to_grid(np.linspace(-8, 8, 161))
points = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
kernel = stats.gaussian_kde(sample.T)(points.reshape(-1, 2).T).reshape(heights.shape)
for name, error in (("epi-spline", heights - truth.pdf(points)), ("kernel", kernel - truth.pdf(points))):
    print(
        f"{name:10} integrated squared error {np.sum(error**2) * 0.1**2:.4f}, largest {abs(error).max():.4f}"
    )

figure = plt.figure(figsize=(13, 4), layout="constrained")
ax = fit.plot(figure.add_subplot(131), data=sample, probabilities=[0.5, 0.9])
ax.contour(
    x, y, truth.pdf(points).T, truth.pdf([0, 0]) * np.array([0.1, 0.5]), colors="0.5", linestyles="dashed"
)
ax.set(title="estimate, and the truth (dashed)", xlim=(-8, 8), ylim=(-5, 5))
fit.plot_surface(figure.add_subplot(132, projection="3d")).set_title("the density")
fit.plot_gradient(figure.add_subplot(133)).set_title("the gradient of its log")
figure.savefig("talk_rotated_normal.png")
