"""Does a true fact ever hurt? The error with one more true fact, over the error without it.

python examples/benchmarks/accuracy_facts.py [samples]
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from accuracy_cases import LINE, TUNING
from scipy.stats import gmean

import episplines as es

SIZES = (10, 100, 1000)
SYMMETRIC = {"normal": 0.0, "t5": 0.0, "bimodal": 0.0, "claw": 0.0, "uniform": 0.5}


def true_facts(case):
    """Each fact by name, with the facts that it is added to."""
    support = [] if case.bounds == LINE else [es.Support(*case.bounds)]
    x, widths = case.rule
    masses = case.truth.pdf(x) * widths
    mean = masses @ x
    facts = [*case.shapes, es.Mean(mean), es.Quantile(0.5, case.truth.ppf(0.5))]
    if case.name != "lomax3":  # the rule stops too soon to measure its variance
        facts.append(es.Variance(masses @ (x - mean) ** 2))
    if case.name in SYMMETRIC:
        facts.append(es.Symmetric(SYMMETRIC[case.name]))
    return [(fact, []) for fact in support] + [(fact, support) for fact in facts]


def main(samples):
    found = defaultdict(list)
    for case in TUNING:
        for size in SIZES:
            without = {}
            for fact, known in true_facts(case):
                if len(known) not in without:
                    without[len(known)] = case.our_errors(size, samples, known)
                before, after = without[len(known)], case.our_errors(size, samples, [*known, fact])
                noise = np.std(after - before, ddof=1) / samples**0.5 / before.mean()
                found[type(fact).__name__].append((after.mean() / before.mean(), noise, case.name, size))
    print("| fact | cells | geometric mean | worst cell | cells worse by two standard errors |")
    for name, cells in found.items():
        ratio, noise, density, size = max(cells)
        worse = sum(cell[0] > 1 + 2 * cell[1] for cell in cells)
        mean = gmean([cell[0] for cell in cells])
        worst = f"{ratio:.2f} ± {noise:.2f} ({density}, n = {size})"
        print(f"| {name} | {len(cells)} | {mean:.2f} | {worst} | {worse} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", es.DataConflictWarning)  # a few true facts in thousands look false
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
