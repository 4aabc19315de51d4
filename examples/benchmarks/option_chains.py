"""Fit real option chains. Usage: option_chains.py chain.csv ...

A file has the columns strike, call_bid, call_ask, put_bid and put_ask; or else type (C or P), strike and
settlement, which is then met within a tolerance of 0.01.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from episplines.options import implied_density

PRICES = ["call_bid", "call_ask", "put_bid", "put_ask"]


def read(path):
    table = pd.read_csv(path)
    if "settlement" not in table:
        return table, 0.0
    calls, puts = (table["settlement"].where(table["type"] == kind) for kind in "CP")
    return table.assign(call_bid=calls, call_ask=calls, put_bid=puts, put_ask=puts), 0.01


def fit(table, tolerance):
    return implied_density(table["strike"], **table[PRICES], tolerance=tolerance)


def outside(density, table, tolerance):
    """How many of the table's quotes the density prices outside their spreads."""
    count, slack = 0, tolerance + 1e-7
    for kind, price in (("call", density.call(table["strike"])), ("put", density.put(table["strike"]))):
        count += np.sum((price < table[f"{kind}_bid"] - slack) | (price > table[f"{kind}_ask"] + slack))
    return count


def peaks(density):
    heights = density.pdf(np.linspace(0, density.isf(1e-9), 20_001))
    steps = np.diff(heights, prepend=0)
    return np.sum(np.diff(np.sign(steps[np.abs(steps) > 1e-13 * heights.max()])) < 0)


print("| chain | quotes | outside | peaks | forward | discount | CPU seconds | outside, from half |")
print("|---" * 8 + "|")
for path in sys.argv[1:]:
    chain, tolerance = read(path)
    start = time.process_time()
    density = fit(chain, tolerance)
    seconds = time.process_time() - start
    rank = chain["strike"].rank(method="dense")
    halves = [outside(fit(chain[rank % 2 == odd], tolerance), chain, tolerance) for odd in (1, 0)]
    print(
        f"| {Path(path).stem} | {len(density.quotes)} | {outside(density, chain, tolerance)} "
        f"| {peaks(density)} | {density.forward:.2f} | {density.discount:.5f} | {seconds:.2f} "
        f"| {halves[0]} or {halves[1]} |"
    )
