"""What a log-concave density implies for stated probabilities and option prices.

Integrating keeps log-concavity (Prekopa's theorem), so P(X <= k), P(X > k), E max(k - X, 0) and
E max(X - k, 0) are all log-concave in k. A rising hazard implies the second and the last.
"""

from collections.abc import Iterator

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Payoff, Rank, Share
from episplines.constraints.records import Source
from episplines.feasibility.explanation import Proof
from episplines.feasibility.line.implied import hard, humps, support
from episplines.inputs import Array

_CLEAR_MISS = 1e-6
_Point = tuple[float, float, float, Source]
"""A k, the two limits on a curve there, and their constraint."""


def prove_by_log_concavity(facts: Facts) -> Proof | None:
    """A proof that no log-concave curve passes between the stated limits on one of those four, or None."""
    whole = support(facts)
    shapes = [hump.source for hump in humps(facts) if hump.is_log_concave and hump.stretch == whole]
    ageing = [h.source for h in hard(facts.hazards) if h.signs == (1,) and span(h.region, facts) == whole]
    if facts.atoms or facts.lattices or not (shapes or ageing):
        return None
    curves: dict[str, list[_Point]] = {}
    for name, point in _points(facts):
        if shapes or name in ("sf", "call"):
            curves.setdefault(name, []).append(point)
    worst = max(map(_excess, curves.values()), key=lambda proof: proof.miss, default=Proof(0.0))
    return Proof(worst.miss, [*worst.suspects, *(shapes or ageing)]) if worst.miss > _CLEAR_MISS else None


def _points(facts: Facts) -> Iterator[tuple[str, _Point]]:
    """The curve that each statistic bounds, if any."""
    for bound in hard(facts.statistics):
        limits, others = (bound.lower, bound.upper), (1 - bound.upper, 1 - bound.lower)
        match bound.kind:
            case Payoff((sign,), strike):
                yield "call" if sign > 0 else "put", (sign * strike, *limits, bound.source)
                continue
            case Rank(value=at):
                pass
            case Share(lower, upper) if lower[0] <= facts.lower[0] and upper[0] < np.inf:
                at = upper[0]
            case Share(lower, upper) if upper[0] >= facts.upper[0] and lower[0] > -np.inf:
                at, limits, others = lower[0], others, limits
            case _:
                continue
        yield "cdf", (at, *limits, bound.source)
        yield "sf", (at, *others, bound.source)


def _excess(points: list[_Point]) -> Proof:
    """How far the least concave curve above the log floors rises over a log ceiling."""
    points = sorted(points, key=lambda point: point[:2])
    at, lower, upper = np.array([point[:3] for point in points]).T
    floors = np.log(lower, where=lower > 0, out=np.full(len(at), -np.inf))
    if len(hull := upper_hull(at, floors)) < 2:
        return Proof(0.0)
    excess = np.interp(at, at[hull], floors[hull], -np.inf, -np.inf) - np.log(np.maximum(upper, 1e-300))
    worst = int(np.argmax(excess))
    after = int(np.searchsorted(at[hull], at[worst]))
    return Proof(float(excess[worst]), [points[k][3] for k in (worst, *hull[max(after - 1, 0) : after + 1])])


def upper_hull(x: Array, y: Array) -> list[int]:
    """The indices of the corners of the least concave function above the finite points."""
    hull: list[int] = []
    xs, ys = x.tolist(), y.tolist()
    for k in np.flatnonzero(np.isfinite(y)).tolist():
        while len(hull) > 1:
            i, j = hull[-2:]
            if (ys[j] - ys[i]) * (xs[k] - xs[i]) > (ys[k] - ys[i]) * (xs[j] - xs[i]):
                break
            hull.pop()
        hull.append(k)
    return hull
