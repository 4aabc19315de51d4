"""A prior from an expert's three quantiles, and the same facts once five observations arrive."""

import matplotlib.pyplot as plt

import episplines as es

known = es.Support(0) & es.Unimodal()
expert = es.Quantile(0.1, 20) & es.Quantile(0.5, 35) & es.Quantile(0.9, 80)
days = [44, 51, 58, 63, 90]

ax = es.fit(None, known & expert).plot(label="the expert alone")
updated = es.fit(days, known & expert.soft(5))
updated.plot(ax, data=days, label="five observations, the expert worth five more")
print(updated.report)
ax.set(xlabel="days to deliver", xlim=(0, 160))
ax.legend(frameon=False)
plt.savefig("expert_quantiles.png")
