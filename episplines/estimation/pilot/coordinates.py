"""Coordinates that suit the support: x itself, the log distance from a bound, and the logit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array


class Coordinate(NamedTuple):
    """u(x) on the grid, log |du/dx|, and the sample's mean, deviation, median and robust width in u."""

    values: Array
    log_slope: Array
    mean: float
    deviation: float
    median: float
    width: float


def coordinates_for(likelihood: Likelihood, facts: Facts) -> dict[str, Coordinate]:
    """The coordinates by name. Each runs the way in which the sample is skewed, so that mirroring
    the data mirrors the fit exactly."""
    x, weights = likelihood.grid.x, likelihood.rough
    for circle in facts.periods:
        rate = 2 * np.pi / (circle.upper[0] - circle.lower[0])
        turns = np.exp(1j * rate * (x - circle.lower[0]))
        return {
            "angle": _measured(
                np.angle(turns * np.conj(weights @ turns + 1e-9)), np.full(len(x), np.log(rate)), weights
            )
        }
    centred = x - x[weights.argmax()]
    centred = (centred - weights @ centred) / (x[-1] - x[0])
    sign = 1 if weights @ centred**3 >= 0 else -1
    maps = {"x": (sign * centred, np.full(len(x), -np.log(x[-1] - x[0])))}
    # A bound far beyond the grid changes nothing.
    ends = zip((facts.lower[0], facts.upper[0]), likelihood.grid.knots[[0, -1]], strict=True)
    logs = [np.log(np.abs(x - bound)) for bound, end in ends if bound == end][::sign]
    if logs:
        maps["log"] = (logs[0], -logs[0])
    if len(logs) == 2:
        maps["logit"] = (logs[0] - logs[1], np.logaddexp(-logs[0], -logs[1]))
    return {name: _measured(values, log_slope, weights) for name, (values, log_slope) in maps.items()}


def _measured(values: Array, log_slope: Array, weights: Array) -> Coordinate:
    mean = weights @ values
    deviation = np.sqrt(weights @ (values - mean) ** 2)
    low, median, high = np.interp([0.2, 0.5, 0.8], np.cumsum(weights) - weights / 2, values)
    return Coordinate(values, log_slope, mean, deviation, median, abs(high - low) / 1.68)
