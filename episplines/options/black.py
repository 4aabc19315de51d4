"""Black's formula and its inverse. Prices are undiscounted, and a deviation is volatility * sqrt(time)."""

from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr

from episplines.inputs import Array

_DEVIATIONS = (1e-9, 15.0)


def black_price(forward: Any, strike: Any, deviation: Any, sign: Any) -> Array:
    """A call's (`sign` 1) or a put's (-1) expected payoff under a lognormal."""
    upper = np.log(forward / strike) / deviation + deviation / 2
    return sign * (forward * ndtr(sign * upper) - strike * ndtr(sign * (upper - deviation)))


def black_deviation(forward: float, strike: Array, price: Array, sign: Any) -> Array:
    """The deviation that gives each price; NaN where none does, as at or below the intrinsic value."""
    time_value = price - np.maximum(sign * (forward - strike), 0)

    def excess(log_deviation: Array, strike: Array, time_value: Array) -> Array:
        out_of_the_money = np.where(strike >= forward, 1, -1)
        return black_price(forward, strike, np.exp(log_deviation), out_of_the_money) / time_value - 1

    with np.errstate(all="ignore"):
        found = find_root(
            excess, tuple(np.log(_DEVIATIONS)), args=(strike, time_value), tolerances={"xatol": 1e-13}
        )
    return np.where(found.success & (time_value > 0), np.exp(found.x), np.nan)
