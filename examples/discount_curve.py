"""A discount curve from the prices of coupon bonds, with forward rates that are never negative.

A bond's price is linear in the discount curve, and the forward rate has the sign of minus its slope.
The prices are made up: they come from a known curve that starts near a zero rate, plus noise.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import episplines as es

rng = np.random.default_rng(4)
maturities = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20])
dates, t = np.arange(0.5, 20.1, 0.5), np.linspace(0, 20, 401)
flows = rng.uniform(0.25, 2.5, (len(maturities), 1)) * (dates <= maturities[:, None])
flows += 100 * (dates == maturities[:, None])
prices = flows @ np.exp(-0.04 * (dates - 5 * np.tanh(dates / 5))) + rng.normal(0, 0.2, len(maturities))

discount = es.EpiSpline(es.Mesh.uniform(0, 20, 40), order=3)
cost = cp.sum_squares(flows @ discount(dates) - prices) + 4000 * discount.roughness(2)
figure, ax = plt.subplots(layout="constrained")
ax.plot(t, 4 * np.tanh(t / 5) ** 2, color="0.85", linewidth=5, label="truth")
for name, shapes in (("unconstrained", []), ("Decreasing()", [es.Decreasing()])):
    cp.Problem(cp.Minimize(cost), [discount(0) == 1, *discount.constraints(shapes)]).solve(solver="CLARABEL")
    curve = discount.value
    forward, misses = -100 * curve(t, derivative=1) / curve(t), flows @ curve(dates) - prices
    print(
        f"{name:14} lowest forward rate {forward.min():+.3f}%, largest pricing error {abs(misses).max():.2f}"
    )
    ax.plot(t, forward, label=name)
ax.axhline(0, color="0.2", linewidth=0.5)
ax.set(xlabel="years", ylabel="forward rate, %")
ax.legend(frameon=False)
figure.savefig("discount_curve.png")
