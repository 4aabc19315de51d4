"""The integrated squared error as the sample grows to a million.

python examples/benchmarks/accuracy_growth.py [samples]
"""

import sys

from accuracy_cases import TUNING, UNSEEN

SIZES = [10**power for power in range(2, 7)]
NAMES = {"normal", "exponential", "claw", "trapezoid", "cusp", "spike on a slope", "three peaks"}

if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 3
    print("| density | " + " | ".join(f"n = {size:,}" for size in SIZES) + " |")
    for case in TUNING + UNSEEN:
        if case.name in NAMES:
            errors = (case.our_errors(size, samples, case.constraints).mean() for size in SIZES)
            print(f"| {case.name} | " + " | ".join(f"{error:.1e}" for error in errors) + " |", flush=True)
