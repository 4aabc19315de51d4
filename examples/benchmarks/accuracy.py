"""Mean integrated squared errors of default 1-D fits, as ratios to every installed peer's.

python examples/benchmarks/accuracy.py [tuning|unseen] [--samples 20] [--cache DIRECTORY]
"""

import argparse
from collections import defaultdict

import joblib
import numpy as np
from accuracy_cases import SIZES, TUNING, UNSEEN
from accuracy_peers import installed
from scipy.stats import gmean

SETS = {"tuning": TUNING, "unseen": UNSEEN}
CASES = {case.name: case for case in TUNING + UNSEEN}


def peer_errors(peer, name, size, samples):
    case = CASES[name]
    drawn = np.array([case.sample(size, replicate) for replicate in range(samples)])
    return case.errors(installed()[peer](drawn, case, case.rule[0]))


def cell_ratios(case, size, samples, errors_of):
    """Our mean error over each peer's, on the samples for which that peer gave an estimate."""
    ours = case.our_errors(size, samples, case.constraints)
    ratios = {}
    for peer in installed():
        if peer == "gaussian_kde_reflect" and np.isinf(case.bounds).all():
            continue
        theirs = errors_of(peer, case.name, size, samples)
        done = np.isfinite(theirs)
        if done.any():
            ratios[peer] = ours[done].mean() / theirs[done].mean()
    return ratios


def compare(cases, samples, errors_of):
    by_peer = defaultdict(list)
    print("| density | " + " | ".join(f"n = {size}" for size in SIZES) + " |")
    for case in cases:
        cells = []
        for size in SIZES:
            ratios = cell_ratios(case, size, samples, errors_of)
            best = max(ratios, key=ratios.get)
            cells.append(f"{ratios[best]:.2f} {best}")
            for peer, ratio in {**ratios, "the best in each cell": ratios[best]}.items():
                by_peer[peer].append(ratio)
        print(f"| {case.name} | " + " | ".join(cells) + " |", flush=True)
    for peer in sorted(by_peer, key=lambda peer: -gmean(by_peer[peer])):
        print(f"{gmean(by_peer[peer]):.2f} of {peer} (worst cell {max(by_peer[peer]):.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("densities", nargs="?", choices=SETS, default="unseen")
    parser.add_argument("--samples", type=int, default=20, help="for each density and size")
    parser.add_argument("--cache", help="a directory in which to keep the peers' errors")
    arguments = parser.parse_args()
    cached = joblib.Memory(arguments.cache, verbose=0).cache(peer_errors)
    compare(SETS[arguments.densities], arguments.samples, cached)
