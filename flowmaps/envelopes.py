"""Density bounds in the paper's weak form: E phi(X) against the integral of phi * height, for bumps phi."""

from functools import reduce
from itertools import product

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from episplines.constraints.facts import Facts, names, sources
from episplines.constraints.records import Envelope, Measurement, StatisticBound
from episplines.errors import InfeasibleError
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from flowmaps.integration.gauge import Nodes

_CELLS = {1: 80, 2: 12}
_DEGREE = 2


def weak_form(envelope: Envelope, facts: Facts, nodes: Nodes) -> list[StatisticBound]:
    """One statistic for each B-spline on a grid that follows the quantiles of the `nodes`."""
    lower = np.maximum(envelope.region.lower, facts.lower)
    upper = np.minimum(envelope.region.upper, facts.upper)
    if np.any(lower >= upper):
        return []
    edges = [_edges(nodes, axis, lower[axis], upper[axis]) for axis in range(facts.dimension)]
    knots = [np.pad(edge, _DEGREE, mode="edge") for edge in edges]
    rules = [gauss(edge, 6) for edge in edges]
    grid = np.array(list(product(*(points for points, _ in rules))))
    limits = np.clip(envelope.height(grid), 0, 1e150) * facts.allows(grid)
    for own, (points, weights) in zip(knots, rules, strict=True):
        limits = limits.reshape(len(points), -1).T @ (
            BSpline.design_matrix(points, own, _DEGREE) * weights[:, None]
        )
    if envelope.weight is None:
        _check_room(envelope, facts, lower, upper, limits.sum())
    corners = product(*(range(len(own) - _DEGREE - 1) for own in knots))
    return [
        _bound(envelope, [own[at : at + _DEGREE + 2] for own, at in zip(knots, corner, strict=True)], limit)
        for corner, limit in zip(corners, limits.ravel(), strict=True)
        if (limit > 0 if envelope.is_floor else limit < 1)
    ]


def _check_room(envelope: Envelope, facts: Facts, lower: Array, upper: Array, integral: float) -> None:
    """Raise InfeasibleError if the bound's `integral` over the bumps rules out a total mass of one."""
    is_bounded = bool(np.isfinite([lower, upper]).all())
    if envelope.is_floor:
        clashes = integral > 1.001 or (envelope.constant and integral > 0 and not is_bounded)
    else:
        clashes = (
            integral < 0.999 and is_bounded and np.array_equal([lower, upper], [facts.lower, facts.upper])
        )
    if clashes:
        conflict = sources(facts.supports, facts.exclusions, [envelope])
        raise InfeasibleError(f"no density of total mass one meets {names(conflict)}", conflict)


def _edges(nodes: Nodes, axis: int, lower: float, upper: float) -> Array:
    """Cells that are finest where the mass is, and widen outward to any finite end of the interval."""
    column, cells = nodes.gauge.x[:, axis], _CELLS[nodes.gauge.x.shape[1]]
    levels = special.ndtr(np.linspace(-3.2, 3.2, 200))
    marks = np.quantile(column, levels, weights=nodes.reading.probabilities, method="inverted_cdf")
    width = np.ptp(marks)
    start = lower if np.isfinite(lower) else min(marks[0], upper - width / 2)
    end = upper if np.isfinite(upper) else max(marks[-1], lower + width / 2)
    fine = np.linspace(start, end, 2000)
    progress = np.linspace(0, 1, len(fine)) + np.interp(fine, marks, levels)
    edges = np.interp(np.linspace(progress[0], progress[-1], cells + 1), progress, fine)
    beyond = width * np.geomspace(0.1, 10, cells // 4)  # or the mass under a cap would pile up just outside
    return np.unique(np.clip([*(start - beyond), *edges, *(end + beyond)], lower, upper))


def _bound(envelope: Envelope, knots: list[Array], limit: float) -> StatisticBound:
    factors = [BSpline.basis_element(own, extrapolate=False) for own in knots]
    lower, upper = np.array(knots)[:, [0, -1]].T

    def bump(points: Array) -> Array:
        inside, values = np.all((points > lower) & (points < upper), axis=1), np.zeros(len(points))
        values[inside] = reduce(np.multiply, (f(x) for f, x in zip(factors, points[inside].T, strict=True)))
        return values

    def measure(points: Array, probabilities: Array) -> Measurement:
        return Measurement(float(probabilities @ bump(points)), bump(points))

    limits = (limit, np.inf) if envelope.is_floor else (-np.inf, limit)
    return StatisticBound(
        envelope.source, envelope.weight, measure, bump, *limits, np.empty((0, len(knots) + 1)), False
    )


def worst_ratio(envelope: Envelope, x: Array, density: Array) -> float:
    """The largest factor by which the density at the points x passes the bound; below 1 if it never does."""
    inside = envelope.region.surrounds(x) & (density > 0)
    with np.errstate(divide="ignore"):
        ratios = envelope.height(x[inside]) / density[inside]
        return float(np.max(ratios if envelope.is_floor else 1 / ratios, initial=0))
