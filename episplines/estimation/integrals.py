"""Unit mass and the integral facts, compiled for one grid: rows where they are linear, terms where not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import norm

from episplines.constraints import records
from episplines.constraints.facts import Facts, clash
from episplines.constraints.kinds import Rank, Share
from episplines.errors import InputError
from episplines.estimation import soft_shares, terms
from episplines.estimation.prices import Prices
from episplines.estimation.terms import Balance, Field, Local, Term
from episplines.inputs import Array
from episplines.solvers.problem import Rows


@dataclass(frozen=True)
class Integrals:
    """`units` says how much each fact's row changes for one unit of the user's quantity."""

    rows: tuple[Rows, ...]
    terms: tuple[Term, ...]
    units: Mapping[records.Fact, float]

    @classmethod
    def compile(
        cls,
        facts: Facts,
        start: Field,
        size: float,
        elsewhere: Mapping[records.Fact, float],
        panels: Array | None,
    ) -> Integrals:
        """Each is scaled by its spread at `start`. `elsewhere` is each divergence's part off the grid.

        `panels` are given if the grid is a plain Gauss rule on a line, in which a quantile can be located.
        """
        grid, is_log = start.grid, start.link.is_log
        rows = [] if is_log else [Rows(grid.design.pull(grid.weights)[None], 1.0, 1.0)]
        smooth: list[Term] = [terms.Mass()] if is_log else []
        shares, units = start.mass / start.total, dict[records.Fact, float]()
        balances: list[Balance] = []
        prices = Prices.among(facts.statistics, grid) if is_log and facts.dimension == 1 else []
        priced = {fact for term in prices for fact in term.facts}
        for bound in (bound for bound in facts.statistics if bound not in priced):
            value, influence = _measured(bound, grid.points, shares)
            limits, hard = (bound.lower, bound.upper), bound.weight is None
            scale = _typical_miss(bound, value, influence, shares)
            if bound.function and not is_log:
                row = grid.design.pull(grid.weights * (influence - value)) / scale
                lower, upper = ((limit - value) / scale for limit in limits)
                rows.append(Rows(row[None], lower, upper, bound, bound.softness(size)))
                units[bound] = 1 / scale
            elif bound.function and hard:
                balances += _balances(bound, influence)
            elif isinstance(bound.kind, Rank) and panels is not None:
                quantile = soft_shares.Quantile(bound, bound.kind, panels)
                smooth.append(replace(quantile, scale=quantile.error(start)))
            elif isinstance(bound.kind, Rank | Share) and not {0.0, 1.0} & set(limits):
                for side in _balances(bound, influence):  # the log odds count in standard errors
                    smooth.append(terms.Balances([side], np.sqrt(side.limit * (1 - side.limit))))
            else:
                logged = bound.positive and hard
                quantity = partial(terms.statistic, bound)
                smooth.append(terms.Rescaled(bound, quantity, limits, 0.0 if logged else scale, logged))
        if balances:
            smooth.append(terms.Balances(balances))
        return cls(tuple(rows), (*smooth, *prices, *_ceilings(facts, elsewhere)), units)


def _ceilings(facts: Facts, elsewhere: Mapping[records.Fact, float]) -> Iterator[Term]:
    quantities: list[tuple[Any, Callable[[Field], Local]]] = [
        *((bound, partial(terms.information, bound)) for bound in facts.informations),
        *((near, partial(terms.divergence, near, elsewhere.get(near, 0.0))) for near in facts.divergences),
    ]
    for bound, quantity in quantities:
        if not bound.upper:  # it is in the objective
            continue
        hard = bound.weight is None
        scale = bound.upper * (0.05 if hard else 1)
        yield terms.Rescaled(bound, quantity, (-np.inf, bound.upper), scale, logged=hard)


def _measured(bound: records.StatisticBound, points: Array, shares: Array) -> tuple[float, Array]:
    """The value and the influence. A function may overflow where there is no mass, but nowhere else."""
    value, influence, *_ = bound.measure(points, shares)
    if np.isfinite(influence).all():
        return value, influence
    wild = np.isnan(influence) | (np.isinf(influence) & (shares > 1e-30))
    if wild.any():
        point = points[np.argmax(wild * (1 + shares))].squeeze().tolist()
        advice = "an Atom lies there" if np.isinf(point).any() else "add a Support that avoids that"
        raise InputError(f"the function of {bound.source!r} is not finite at {point}; {advice}")
    influence = np.clip(influence, -1e150, 1e150)
    return float(shares @ influence), influence


def off_support(facts: Facts, outside: Callable[[records.DivergenceBound], float]) -> dict[Any, float]:
    """The part of each divergence that lies `outside` the support, where no fit can change it."""
    parts = {near: outside(near) for near in facts.divergences}
    for near, part in parts.items():
        if near.weight is None and not part < near.upper:
            raise clash(
                "too much of the reference lies outside the support", near, *facts.supports, *facts.exclusions
            )
    return parts


def _typical_miss(bound: records.StatisticBound, value: float, influence: Array, shares: Array) -> float:
    """The statistic's standard deviation for one observation, or its miss if the start barely sees it."""
    spread = float(norm(np.sqrt(shares) * (influence - shares @ influence), check_finite=False))
    gap = max(bound.lower - value, value - bound.upper)
    return max(spread, gap / 1e3 if bound.weight else gap * (gap > 1e3 * spread)) or 1.0


def _balances(bound: records.StatisticBound, values: Array) -> list[Balance]:
    """A balance for each limit, but none for one that every density on the grid meets."""
    least, most = values.min(), values.max()
    if bound.lower == bound.upper:
        return [] if least == most == bound.lower else [Balance(bound, values, bound.lower, 0.0, 0.0)]
    floor = [Balance(bound, values, bound.lower, 0.0, np.inf)] if bound.lower > least else []
    return floor + ([Balance(bound, values, bound.upper, -np.inf, 0.0)] if bound.upper < most else [])
