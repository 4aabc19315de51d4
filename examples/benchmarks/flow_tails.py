"""CPU seconds for a probability or a tail moment in 5 to 10 dimensions: python flow_tails.py

The tables are synthetic or real. Each is read off a free fit with `estimate`,
and then stated as a fact at the sample's value.
"""

import time

import numpy as np
from flow_likelihood import CASES, real
from flow_neural import SIZES, TABLES

import episplines as es
import flowmaps

NAMES = ("banana", "clusters", "student", "quakes", "breast cancer")


def questions(data):
    middle, high = np.quantile(data[:, 1], [0.5, 0.95])
    total = np.quantile(data.sum(axis=1), 0.9)
    return {
        "P(x1 > median)": lambda x: x[:, 1] > middle,
        "P(sum > 90% point)": lambda x: x.sum(axis=1) > total,
        "E (x1 - 95% point)+": lambda x: np.maximum(x[:, 1] - high, 0),
    }


def tables():
    for name, case in CASES:
        if name in NAMES:
            yield name, case(np.random.default_rng(0))[0]
    for name, load in TABLES.items():
        yield from ((name, real(load, np.random.default_rng(0))[0][:size]) for size in SIZES)


def seconds(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


if __name__ == "__main__":
    heads = " | ".join(f"{name}: read, stated" for name in questions(np.eye(2)))
    print(f"| data | n, d | free fit | {heads} |\n" + "|---" * 6 + "|")
    for name, data in tables():
        if 5 <= data.shape[1] <= 10:
            free, fitting = seconds(flowmaps.fit, data)
            cells = []
            for function in questions(data).values():
                fact = es.Expectation(function, function(data).mean())
                cells.append(
                    f"{seconds(free.estimate, function)[1]:.1f}, {seconds(flowmaps.fit, data, fact)[1]:.1f}"
                )
            print(f"| {name} | {data.shape} | {fitting:.1f} | {' | '.join(cells)} |", flush=True)
