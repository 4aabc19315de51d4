"""What can be said of 1-D facts before solving: plain contradictions, and what cannot be expressed."""

from collections.abc import Iterator
from math import isinf
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.admissible.hazards import check_hazards, keeping_hazard_up
from episplines.constraints.facts import Facts, clash, names, sources
from episplines.constraints.kinds import Rank
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.vectors import distinct

SIDES = ("left", "right")


def span(region: records.Box, facts: Facts) -> tuple[float, float]:
    """The part of a region that lies within the support's bounds."""
    return float(max(region.lower[0], facts.lower[0])), float(min(region.upper[0], facts.upper[0]))


def stretches(region: records.Box, facts: Facts) -> Iterator[tuple[float, float]]:
    """The intervals of a region on which the density can be positive."""
    start, end = span(region, facts)
    for hole in sorted(facts.exclusions, key=lambda hole: hole.lower[0]):
        if start < min(hole.lower[0], end):
            yield start, float(min(hole.lower[0], end))
        start = max(start, float(hole.upper[0]))
    if start < end:
        yield start, end


def on_tail(shapes: Any, facts: Facts, side: int) -> list[Any]:
    """The shape facts that hold all the way out on the left (0) or right (1)."""
    return [shape for shape in shapes if isinf(span(shape.region, facts)[side])]


def must_be_light(facts: Facts, side: int) -> bool:
    """Whether a tail must fall at least as fast as an exponential."""
    bounds = [(bound.order, bound.outward_limits(side)) for bound in on_tail(facts.derivatives, facts, side)]
    shaped = any(limits and (limits[0] > 0 or (order == 2 and limits[0] == 0)) for order, limits in bounds)
    return shaped or bool(side and keeping_hazard_up(facts))


def unsettled_peaks(facts: Facts) -> list[records.Peak]:
    """The peaks whose mode must be searched for: it is not given, and no other shape ensures one peak."""

    def ensures(bound: records.DerivativeBound, peak: records.Peak) -> bool:
        (start, end), (lower, upper) = span(bound.region, facts), span(peak.region, facts)
        monotone = bound.order == 1 and (bound.lower >= 0 or bound.upper <= 0)
        humped = bound.order == 2 and (bound.lower >= 0 if bound.of_log else bound.upper <= 0)
        return (
            bound.weight is None
            and bound.through_jumps
            and start <= lower
            and upper <= end
            and (monotone or humped)
        )

    unknown = [peak for peak in facts.peaks if peak.mode is None]
    return [peak for peak in unknown if not any(ensures(bound, peak) for bound in facts.derivatives)]


def growth(bound: records.StatisticBound, start: float, step: float) -> float:
    """The power of the distance at which a statistic's function grows, from `start` along `step`."""
    points = start + step * np.array([[0], [1], [1e8], [1e12]])
    with np.errstate(all="ignore"):
        influence = bound.measure(points, np.array([0.5, 0.5, 0, 0])).influence
        nearer, further = np.abs(influence[2:])
        power = np.log10(further / nearer) / 4 if nearer and further else 0.0
    return max(round(float(power), 2), 0.0) if np.isfinite(power) else np.inf


def check_facts(facts: Facts) -> None:
    """Raise if the facts plainly contradict each other, or cannot be expressed together."""
    facts.refuse(facts.margins, because="with one column this leaves nothing to fit; use Near")
    facts.refuse(facts.walls, facts.martingales, because="this needs two or more columns")
    check_hazards(facts)
    for side in (0, 1):
        _check_tail(facts, side)
    _check_quantiles(facts)
    for kind, key in ((facts.symmetries, "centre"), (facts.families, "name"), (facts.lattices, "step")):
        for other in kind[1:]:
            if np.any(getattr(other, key) != getattr(kind[0], key)):
                raise clash(f"a density has only one {key}", kind[0], other)
    for circle in facts.periods:
        if (circle.lower[0], circle.upper[0]) != (facts.lower[0], facts.upper[0]):
            raise InputError(f"{circle.source!r} sets the support itself; use Excluded for an arc inside it")
    for peak in facts.peaks:
        lower, upper = span(peak.region, facts)
        if peak.mode is not None and not lower <= peak.mode[0] <= upper:
            raise clash("the mode lies outside the support, or outside on=", peak, *facts.supports)
    shapes: list[Any] = [*(bound for bound in facts.derivatives if bound.through_jumps), *facts.peaks]
    shapes += [*facts.hazards, *(curve for curve in facts.curves if curve.of == "hazard" and curve.is_floor)]
    for shape in shapes + [
        envelope for envelope in facts.envelopes if envelope.is_floor and envelope.constant
    ]:
        lower, upper = span(shape.region, facts)
        holes = [hole for hole in facts.exclusions if hole.lower[0] < upper and hole.upper[0] > lower]
        if holes and lower < upper:
            raise InputError(
                f"{shape.source!r} cannot hold across the hole that {names(sources(holes))} leaves; "
                "state it with on=(a, b) on each side of the hole, or end the Support there"
            )
    if facts.lattices:
        facts.refuse(
            facts.divergences,
            because="compares densities, so it cannot be combined with Discrete; use Probability",
        )
    if facts.families:
        because = (
            f"cannot be combined with {facts.families[0].source!r}, which fixes the density's form; drop one"
        )
        facts.refuse(facts.jumps, facts.tails, facts.periods, because=because)
        if facts.symmetries and facts.families[0].name in ("weibull", "gumbel", "gev", "pareto"):
            raise clash("no member of that family is symmetric", facts.families[0], facts.symmetries[0])


def _check_quantiles(facts: Facts) -> None:
    """The quantile function never falls. A limit on the cdf alone could hide that with an empty stretch."""
    claims: tuple[list[Any], list[Any]] = [], []  # (p, value, facts) for ppf(p) <= value, and for >=
    mirrors = () if facts.exclusions or facts.lattices or facts.atoms else facts.symmetries[:1]
    for bound in facts.statistics:
        if isinstance(rank := bound.kind, Rank) and bound.weight is None and not facts.lattices:
            for hole in facts.exclusions if bound.lower == bound.upper and not facts.atoms else ():
                if hole.surrounds(np.array([[rank.value]]))[0]:
                    raise clash("a quantile cannot lie in a hole", bound, hole)
            for side in np.flatnonzero(np.isfinite([bound.lower, bound.upper])):
                claims[side].append((rank.p, rank.value, [bound]))
                claims[1 - side].extend(
                    (1 - rank.p, 2 * m.centre[0] - rank.value, [bound, m]) for m in mirrors
                )
    if not all(claims):
        return
    (p, most), (q, least) = (np.array([claim[:2] for claim in some]).T for some in claims)
    rounding = 1e-9 * np.ptp(np.append(most, least)) + 1e-14 * np.abs(least)
    for i, j in np.argwhere((q <= p[:, None] + 1e-15) & (least > most[:, None] + rounding))[:1]:
        reason = f"the {p[i]:g} quantile would be at most {most[i]:g} and at least {least[j]:g}"
        error = clash(reason, *claims[0][i][2], *claims[1][j][2])
        error.relaxation = {
            claim[2][0].source: float(least[j] - most[i]) for claim in (claims[0][i], claims[1][j])
        }
        raise error


def _check_tail(facts: Facts, side: int) -> None:
    tails = [tail for tail in facts.tails if tail.side == side]
    if np.isfinite((facts.lower, facts.upper)[side][0]):
        if tails:
            raise clash(f"the support has no {SIDES[side]} tail", *tails, *facts.supports, *facts.exclusions)
        return
    indices = {tail.index for tail in tails} - {None}
    if len(indices) > 1:
        raise clash("a tail has only one index", *tails)
    add = f"Support({('lower', 'upper')[side]}=...)"
    endless = (
        f"going on for ever to the {SIDES[side]}, the density would have no finite mass; add {add} or on="
    )
    for bound in on_tail(facts.derivatives, facts, side):
        lower, upper = bound.outward_limits(side) or (-np.inf, np.inf)
        if bound.weight is not None:
            continue
        if (
            upper <= 0
            if bound.order == 1
            else upper < 0
            if bound.of_log
            else bound.upper <= 0 or bound.lower > 0
        ):
            raise clash(endless, bound)
        if (
            not bound.of_log
            and bound.order == 2
            and bound.lower == 0
            and np.isinf(span(bound.region, facts)).all()
        ):
            raise clash(f"no density is convex on the whole line; add {add} or on=", bound)
        if tails and (lower > 0 if bound.order == 1 else lower >= 0):
            raise clash("a power law falls more slowly than any exponential", bound, *tails)
    for envelope in on_tail(facts.envelopes, facts, side):
        if (
            envelope.is_floor
            and envelope.constant
            and envelope.weight is None
            and envelope.height(np.zeros((1, 1))) > 0
        ):
            raise clash(endless, envelope)


def check_order(facts: Facts, order: int) -> None:
    """Refuse facts that a spline of this order cannot express."""
    needs: list[tuple[Any, int]] = [(bound, bound.order - bound.is_sign) for bound in facts.derivatives]
    needs += [(shape, 1) for shape in facts.hazards if -1 in shape.signs]
    for fact, least in [*needs, *((bound, 1) for bound in facts.informations)]:
        if order < least:
            raise InputError(f"{fact.source!r} needs a spline of order {least} or more, not order={order}")


def needing_zeros(facts: Facts) -> list[records.Fact]:
    """The facts that make the density zero at a bound, which exp(-s) never is."""
    bounds = np.array([[end[0]] for end in (facts.lower, facts.upper) if np.isfinite(end[0])]).reshape(-1, 1)
    found: list[records.Fact] = [bound for bound in facts.informations if bound.vanishing and len(bounds)]
    for envelope in facts.envelopes:
        covered = bounds[((bounds >= envelope.region.lower) & (bounds <= envelope.region.upper))[:, 0]]
        if not envelope.is_floor and len(covered) and np.any(envelope.height(covered) <= 0):
            found.append(envelope)
    return found


def fact_landmarks(facts: Facts, with_references: bool = True) -> Array:
    """The finite points at which a 1-D fact has a kink or an end, or its reference has some weight."""
    shapes: list[Any] = [*facts.derivatives, *facts.peaks, *facts.envelopes, *facts.hazards, *facts.curves]
    boxes = [*facts.exclusions, *(shape.region for shape in shapes)]
    marks = np.concatenate(
        [
            [jump.at for jump in facts.jumps],
            [shape.turn for shape in facts.hazards if shape.turn is not None],
            *(statistic.kinks[:, 1] / statistic.kinks[:, 0] for statistic in facts.statistics),
            *(divergence.landmarks[:, 0] for divergence in facts.divergences if with_references),
            *(corner for box in boxes for corner in (box.lower, box.upper)),
            *(peak.mode for peak in facts.peaks if peak.mode is not None),
        ]
    )
    return distinct(marks[np.isfinite(marks)])


def implied_spreads(facts: Facts) -> Iterator[float]:
    """The widths that limits on information, slopes and heights suggest."""
    yield from (bound.upper**-0.5 for bound in facts.informations)
    for bound in facts.derivatives:
        sizes = [abs(limit) for limit in (bound.lower, bound.upper) if 0 < abs(limit) < np.inf]
        yield from (size ** (-1 / bound.order) for size in sizes if bound.of_log)
    heights = [envelope.height(np.zeros((1, 1)))[0] for envelope in facts.envelopes if envelope.constant]
    yield from (0.5 / height for height in heights if height > 0)
    rates = [
        curve.height(np.zeros((1, 1)))[0] for curve in facts.curves if curve.of == "hazard" and curve.constant
    ]
    yield from (0.85 / rate for rate in rates if rate > 0)
