"""Twelve failure times, and the knowledge that their density is positive and decreasing.

The hours between failures of an aircraft's air conditioning, from F. Proschan, "Theoretical Explanation
of Observed Decreasing Failure Rate" (1963).
"""

import matplotlib.pyplot as plt

import episplines as es

hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
density = es.fit(hours, [es.Support(0), es.Decreasing()])

for share in (0.1, 0.5, 0.9, 0.99):
    print(f"{share:.0%} of failures come within {density.ppf(share):.0f} hours")
print(f"\n{density.report}\n")

density.plot(data=hours).set(xlabel="hours between failures", xlim=(0, 600))
plt.savefig("failure_times.png")
density.to_csv("failure_times.csv")
print("wrote failure_times.png and failure_times.csv")
