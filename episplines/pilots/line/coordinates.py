"""Coordinates that suit the support: x itself, the log distance from an edge, and the logit."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import gaps_of
from episplines.pilots.line.likelihood import Likelihood

EDGE_POINTS = 6  # an edge is read off the gaps between this many of the outermost values
EDGE_OFFSET, EDGE_BLUR = 0.8, 0.55  # in such gaps
INWARD = np.array([[1.0], [-1.0]])  # from the left and from the right


@dataclass(frozen=True, eq=False)
class Coordinate:
    """u(x) on the grid, and log |du/dx|.

    A *bound* is stated, and an *edge* is read off the sample, at the cost `log_prior`. `tags` name the
    learned constants that every family in this coordinate adds to its log prior.
    """

    kind: str
    values: Array
    log_slope: Array
    log_prior: float = 0.0
    tags: tuple[str, ...] = ()


def coordinates_for(likelihood: Likelihood, facts: Facts) -> list[Coordinate]:
    """The coordinates for a sample. Mirroring the data and the facts only puts them in another order."""
    grid, x, weights = likelihood.grid, likelihood.grid.x, likelihood.rough
    for circle in facts.periods:
        rate = 2 * np.pi / (circle.upper[0] - circle.lower[0])
        turns = np.exp(1j * rate * (x - circle.lower[0]))
        angles = np.angle(turns * np.conj(weights @ turns + 1e-9))
        return [Coordinate("angle", angles, np.full(len(x), np.log(rate)))]
    centred = x - x[weights.argmax()]
    centred -= weights @ centred
    span = weights @ np.abs(centred)
    flat, ends = np.full(len(x), -np.log(span)), (facts.lower[0], facts.upper[0])
    stated = [bool(end == knot) for end, knot in zip(ends, (grid.knots[0], grid.knots[-1]), strict=True)]
    centred /= span
    found = [Coordinate("x", centred, flat, 0, ("x, beside a bound",) * any(stated))]
    sides = []
    for side, edge in enumerate(zip(*_from_edges(centred, span, likelihood), strict=True)):
        way = 1 - 2 * side
        # Beside one bound, most samples are skewed away from it.
        context = (f"from {'a bound' if stated[side] else 'the open side'}",) * any(stated)
        tags = tuple(f"outward, {name}" for name in context)
        found.append(Coordinate("outward", way * centred, flat, 0, tags))
        sides.append([Coordinate("edge", *edge, tuple(f"edge, {name}" for name in context))])
        if stated[side]:
            logs = np.log(way * (x - ends[side]) / span)
            sides[-1].append(Coordinate("bound", logs, flat - logs, 0, ("bound, of two",) * all(stated)))
    for pair in product(*sides):
        near, far = sorted(pair, key=lambda side: side.kind)
        kind = f"{near.kind}s" if near.kind == far.kind else "bound and edge"
        slope = np.logaddexp(near.log_slope, far.log_slope)
        tags = ("edges, beside a bound",) * (kind == "edges" and any(stated))
        found.append(Coordinate(kind, near.values - far.values, slope, near.log_prior + far.log_prior, tags))
    return found + sides[0] + sides[1]


def outside_in(sides: Array) -> Array:
    """A row for the left side and one for the right, with the second reversed."""
    return np.array([sides[0], sides[1, ::-1]])


def outermost(x: Array, counts: Array, ranks: Array) -> Array:
    """In each row, the mean of as many of the first values as each of `ranks`. They have `counts` at x."""
    taken = np.minimum(counts.cumsum(axis=1)[:, None], ranks[..., None])
    return x[:, -1:] - np.vecdot(taken[..., :-1], gaps_of(x)[:, None]) / taken[..., -1]


def _from_edges(x: Array, span: float, likelihood: Likelihood) -> tuple[Array, Array, list[float]]:
    """For each side, the log distance from an edge just beyond the sample, its log slope and its log prior.

    `x` is in units of `span`. An edge is blurred by its own uncertainty: past it the coordinate goes on as
    a straight line.
    """
    known, u = max(likelihood.known, 2), INWARD * x
    rank, counts = min(EDGE_POINTS, known), likelihood.rough * known
    first, inner = outermost(outside_in(u), np.array([counts, counts[::-1]]), np.array([[1, rank]])).T
    least = np.interp(INWARD[:, 0] * first, x, likelihood.grid.widths) / (2 * span)
    gap = np.maximum((inner - first) * (2 / (rank - 1)), least)
    blur = EDGE_BLUR * gap[:, None]
    z = (u - first[:, None]) / blur + EDGE_OFFSET / EDGE_BLUR
    softened = np.logaddexp(0, z)
    logs = np.where(z < -30, z, np.log(softened + 1e-300))
    # A handful of values shows no edge, and neither does the end of a truncation window or of a test.
    outside = INWARD[:, 0] * (first - 2 * gap)
    in_sight = np.maximum(np.interp(outside, x, likelihood.visibility), 0.01)
    beyond = likelihood.size * np.abs(np.interp(outside, x, likelihood.levels) - (0, 1))
    log_priors = np.log(gap / 4 * in_sight) - beyond - (EDGE_POINTS / known) ** 3
    return (
        logs,
        np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z))) - logs - np.log(blur * span),
        log_priors.tolist(),
    )
