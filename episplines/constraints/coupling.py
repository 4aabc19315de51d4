"""`Marginal` and `Martingale` in any dimension: linear statistics for a solver, and misses for the audit.

Each is infinitely many conditions, of which a fit can meet only some. So each holds to a stated tolerance.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtr, softmax

from episplines.constraints import records
from episplines.constraints.facts import Facts, clash
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss

MARGINAL_TOLERANCE = 1e-3
"""The most by which the column's cdf may differ from the stated one."""
MARTINGALE_TOLERANCE = 1e-3
"""The most that |E[(later - earlier); earlier <= t]| may be for any t, as a share of E|later - earlier|."""
_LEVELS = np.arange(1, 1000) / 1000
_SLICES = 100


def knot_levels(count: int) -> Array:
    """Probabilities whose quantiles make good knots: they close up in the tails, as far as those count."""
    return ndtr(np.linspace(-3.2, 3.2, count))


def marginal_statistics(margin: records.Margin, knots: Array, dimension: int) -> list[records.StatisticBound]:
    """The stated cdf, averaged over each quadratic B-spline on the sorted `knots`: len(knots) - 3 bounds."""
    bounds = []
    for step in _steps(knots):
        nodes, weights = gauss(np.unique(step.t), 12)
        function = partial(_below, step, margin.axis)
        bounds.append(
            _equal(margin, function, float(weights * step(nodes, 1) @ margin.cdf(nodes)), dimension)
        )
    return bounds


def martingale_statistics(
    fact: records.Driftless, knots: Array, dimension: int
) -> list[records.StatisticBound]:
    """No drift under any of len(knots) - 2 smooth humps of the earlier column, which sum to 1."""

    def drift(lower: BSpline | None, upper: BSpline | None, points: Array) -> Array:
        top = 1.0 if upper is None else _below(upper, fact.earlier, points)
        hump = top - (0.0 if lower is None else _below(lower, fact.earlier, points))
        return hump * (points[:, fact.later] - points[:, fact.earlier])

    return [
        _equal(fact, partial(drift, *pair), 0.0, dimension) for pair in pairwise([None, *_steps(knots), None])
    ]


def marginal_miss(margin: records.Margin, cdf: Callable[[Array], Array]) -> float:
    """The largest gap between a fit's marginal `cdf` and the stated one, at 999 of its quantiles."""
    x = margin.ppf(_LEVELS)
    return float(np.abs(cdf(x) - margin.cdf(x)).max())


def martingale_miss(fact: records.Driftless, points: Array, probabilities: Array) -> float:
    """The largest drift below a level, as a share of the mean move, from a quadrature's (m, d) points.

    Each level is blurred over the next percentile on either side, since a quadrature cannot see a step.
    """
    earlier = points[:, fact.earlier]
    moves, shares = probabilities * (points[:, fact.later] - earlier), np.linspace(0, 1, _SLICES + 1)
    knots = np.unique(np.quantile(earlier, shares, weights=probabilities, method="inverted_cdf"))
    places = np.interp(earlier, knots, np.arange(len(knots)))
    whole, part = places.astype(int), places % 1
    drifts = np.bincount(whole, moves * (1 - part), len(knots) + 1)
    drifts += np.bincount(whole + 1, moves * part, len(knots) + 1)
    return float(np.abs(np.cumsum(drifts)).max() / np.abs(moves).sum())


def check_couplings(facts: Facts) -> None:
    """Raise InfeasibleError for two marginals of one column, or for two that no martingale joins.

    By Strassen's theorem one does if and only if the later is a mean-preserving spread of the earlier.
    """
    scores, margins = np.linspace(-6, 6, 2001), {margin.axis: margin for margin in facts.margins}
    for margin in facts.margins:
        if (
            margin is not (last := margins[margin.axis])
            and marginal_miss(margin, last.cdf) > MARGINAL_TOLERANCE
        ):
            raise clash("a column has only one distribution", margin, last)
    for fact in facts.martingales:
        if fact.earlier in margins and fact.later in margins:
            earlier, later = (margins[axis].ppf(ndtr(scores)) for axis in (fact.earlier, fact.later))
            masses = softmax(-(scores**2) / 2)
            gaps = np.cumsum(masses * (later - earlier))
            slack = 2 * MARTINGALE_TOLERANCE * (masses @ np.abs(later - masses @ later))
            if max(gaps.max(), -gaps[-1]) > slack:
                why = "the later column is not spread more widely than the earlier"
                if abs(gaps[-1]) > slack:
                    why = f"the means are {masses @ earlier:.6g} and {masses @ later:.6g}"
                raise clash(why, margins[fact.earlier], margins[fact.later], fact)


def _steps(knots: Array) -> list[BSpline]:
    """Cubics that rise from 0 to 1, each across three intervals."""
    windows = (np.pad(knots[k : k + 4], 3, "edge") for k in range(len(knots) - 3))
    return [BSpline(window, np.repeat([0.0, 1.0], 3), 3) for window in windows]


def _below(step: BSpline, axis: int, points: Array) -> Array:
    x = np.ascontiguousarray(points[:, axis])
    below, rising = 1.0 * (x <= step.t[0]), np.flatnonzero(~((x <= step.t[0]) | (x >= step.t[-1])))
    below[rising] = 1 - step(x[rising])
    return below


def _equal(
    fact: records.Fact, function: Callable[[Array], Array], value: float, dimension: int
) -> records.StatisticBound:
    def measure(points: Array, probabilities: Array) -> records.Measurement:
        values = function(points)
        return records.Measurement(float(probabilities @ values), values)

    no_kinks = np.empty((0, dimension + 1))
    return records.StatisticBound(fact.source, None, measure, function, value, value, no_kinks, False)
