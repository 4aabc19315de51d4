"""The constants of the prior and of the estimate. examples/benchmarks/answers_tuning.py writes this table."""

from functools import cache

import numpy as np

from episplines.inputs import Array

CASES = "", ", when censored", ", with size"

LEARNED = {
    "unhidden values": 3.00,
    "leaning: height": -0.18,
    "leaning: width": -0.54,
    "leaning: tail weight": -3.03,
    "leaning: width, when hidden": -1.69,
    "leaning: tail weight, when hidden": 0.43,
    "leaning: odd width, when hidden": 0.03,
    "leaning: odd width, when hidden and light": -2.70,
    "x: normal": 0.43,
    "x: Laplace": -3.03,
    "x: log-F": -0.52,
    "x: Student t": 0.19,
    "x: skew t": -0.68,
    "x: flat-topped": -0.31,
    "outward: Gumbel": -1.63,
    "bound: exponential": -1.38,
    "bound: exponential power": -3.80,
    "bound: Pareto": 0.06,
    "bound: gamma": 0.99,
    "bound: lognormal": 1.81,
    "bound: half-normal": -1.76,
    "bound: Weibull": 1.20,
    "bound: generalised beta prime": -0.13,
    "bound: inverse gamma": -1.47,
    "edge: exponential": -2.23,
    "edge: exponential power": -1.49,
    "edge: Pareto": -1.97,
    "edge: gamma": -0.98,
    "edge: lognormal": -3.50,
    "bounds: uniform": 2.26,
    "bounds: beta": 4.46,
    "bounds: logit-F": -0.81,
    "bounds: logit-normal": -0.85,
    "bound and edge: uniform": -2.26,
    "bound and edge: beta": -0.71,
    "edges: uniform": -3.16,
    "edges: beta": -1.98,
    "angle: uniform": 0.00,
    "x, beside a bound": -2.76,
    "outward, from a bound": -2.62,
    "outward, from the open side": -1.45,
    "bound, of two": -3.11,
    "edges, beside a bound": -0.08,
    "edge, from a bound": -0.05,
    "edge, from the open side": -0.78,
    "mixture: normal in x": -2.00,
    "mixture: normal in bound": -2.53,
    "mixture: normal in bounds": -1.76,
    "mixture: normal in angle": -0.70,
    "mixture: each component past two": -1.38,
    "correction: 0 to 1": 1.29,
    "correction: 0.01 to 1": -0.52,
    "correction: 0.3 to 3": -1.93,
    "correction: 1.2 to 3": -2.67,
    "correction: 0.04 to 8": -2.16,
    "correction: 0.15 to 8": -2.39,
    "correction: 0.4 to 8": -1.95,
    "correction: 0.02 to 24": -3.04,
    "correction: 0.15 to 24": -2.54,
    "failures: early and chance failures": -0.06,
    "failures: chance failures and wear": -3.08,
    "failures: early failures and wear": -0.87,
    "failures: early and chance failures and wear": -0.91,
    "failures: a weak batch and chance failures": -1.48,
    "failures: a weak batch and wear": -4.16,
    "failures, when censored": 0.82,
    "correction: 0.01 to 1, with size": -0.49,
    "correction: 0.3 to 3, with size": 0.43,
    "correction: 1.2 to 3, with size": 0.41,
    "correction: 0.04 to 8, with size": 0.09,
    "correction: 0.15 to 8, with size": 0.29,
    "correction: 0.4 to 8, with size": 0.46,
    "correction: 0.02 to 24, with size": -0.03,
    "correction: 0.15 to 24, with size": 0.16,
    "mixture, with size": -0.63,
    "mixture: each component past two, with size": 0.30,
    "edge, with size": 1.00,
    "edges, with size": 0.25,
    "x: normal, with size": 0.59,
    "x: flat-topped, with size": -0.44,
    "x: Student t, with size": -0.18,
    "temperature of the corrections": 1.59,
    "bound: exponential, when monotone": 1.74,
    "bound: half-normal, when monotone": 1.64,
    "bound: exponential power, when monotone": 0.60,
    "bound: Pareto, when monotone": 0.69,
    "bound: Weibull, when light": -0.03,
    "bound: gamma, when light": 0.50,
    "bound: Weibull, when light, when censored": 1.48,
    "bound: exponential, when censored": -0.46,
    "bound: half-normal, when censored": -0.68,
    "bound: gamma, when censored": 2.07,
    "failures: early failures and wear, when bathtub": 8.01,
    "failures: early and chance failures and wear, when bathtub": 7.94,
    "x, when censored": -1.82,
    "outward, when censored": -1.31,
    "edge, when censored": 1.34,
    "bound and edge, when censored": -0.00,
    "edges, when censored": 0.00,
    "bound: Weibull, when censored": -1.09,
    "bound: lognormal, when censored": 0.27,
    "bound: Pareto, when censored": -1.32,
    "mixture: normal in x, when censored": -2.12,
    "mixture: normal in bound, when censored": 0.73,
    "correction, when censored": 0.24,
    "taper: last gaps, base": -3.71,
    "taper: last gaps, expected beyond": 0.18,
    "taper: last gaps, size": 0.26,
    "taper: last gaps, widening": 0.22,
    "taper: last gaps, hidden": -0.59,
    "taper: outer gaps, base": -3.60,
    "taper: outer gaps, expected beyond": 0.43,
    "taper: outer gaps, size": -0.03,
    "taper: outer gaps, widening": 0.88,
    "taper: outer gaps, hidden": -0.80,
    "taper: whole side, base": -2.25,
    "taper: whole side, expected beyond": -0.66,
    "taper: whole side, size": -0.01,
    "taper: whole side, widening": 0.55,
    "taper: whole side, hidden": -1.00,
    "pull: rank 0.05": 0.34,
    "lift: rank 0.05": 0.83,
    "pull: rank 0.3": 0.00,
    "lift: rank 0.3": 0.13,
    "pull: rank 1.2": 0.23,
    "lift: rank 1.2": 0.04,
    "pull: rank 4": 0.27,
    "lift: rank 4": 0.00,
    "pull: rank 12": 0.20,
    "lift: rank 12": 0.01,
    "flattening": 0.48,
    "flattening: decay with size": 0.93,
    "pull: log cushion": 1.37,
}


@cache
def with_variants(*tags: str) -> tuple[str, ...]:
    """Those of the tags, and of their variants for censored or large samples, that the table has."""
    return tuple(name for tag in tags for case in CASES if (name := tag + case) in LEARNED)


@cache
def prior_terms(tags: tuple[tuple[str, ...], ...]) -> Array:
    """For each candidate, the sum of the constants that it names in each of the `CASES`."""
    terms = np.zeros((len(tags), len(CASES)))
    for row, names in zip(terms, tags, strict=True):
        for name in names:
            row[case_of(name)] += LEARNED[name]
    return terms


def case_of(tag: str) -> int:
    """Which of the `CASES` a constant is for."""
    return max(index for index, case in enumerate(CASES) if tag.endswith(case))
