"""What the hard facts imply, in the few forms that the relaxation has rows for."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from episplines.constraints import records
from episplines.constraints.admissible.line import span
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import CentralProduct, Power, Rank
from episplines.constraints.records import Source
from episplines.inputs import Array

Range = tuple[float, float]
_LOG_CONCAVE_FAMILIES = ("exponential", "normal", "gumbel")
_UNIMODAL_FAMILIES = ("gamma", "lognormal", "weibull")


class Spread(NamedTuple):
    """Limits on the variance that `fact` states or implies."""

    fact: records.Fact
    lower: float
    upper: float


class Slope(NamedTuple):
    """On `stretch`, but not across the `breaks`, the slope of -log density lies within `rates`."""

    stretch: Range
    rates: Range
    breaks: Array | None
    source: Source


class Hump(NamedTuple):
    """On `stretch` the density has one peak; if it `is_log_concave`, so has its product with any exp(r x)."""

    stretch: Range
    is_log_concave: bool
    source: Source


def hard(facts: Iterable[Any]) -> list[Any]:
    """The facts that are not soft."""
    return [fact for fact in facts if fact.weight is None]


def support(facts: Facts) -> Range:
    """The ends of the support."""
    return float(facts.lower[0]), float(facts.upper[0])


def means(facts: Facts) -> list[records.StatisticBound]:
    """The hard facts about the mean."""
    return [bound for bound in hard(facts.statistics) if bound.kind == Power((1,))]


def mean_range(facts: Facts) -> Range:
    """Where the mean lies. The ends cross if the facts about it clash."""
    atoms = [atom.at for atom in facts.atoms]
    ranges = [(min([facts.lower[0], *atoms]), max([facts.upper[0], *atoms]))]
    ranges += [(bound.lower, bound.upper) for bound in means(facts)]
    if facts.symmetries and not atoms:
        ranges.append((facts.symmetries[0].centre[0],) * 2)
    low, high = float(max(low for low, _ in ranges)), float(min(high for _, high in ranges))
    return (low, high) if low - high > 1e-12 * abs(low) else (min(low, high), high)


def mean_range_given_spread(facts: Facts) -> Range:
    """The same, narrowed: a variance ties the mean to each quantile (Cantelli), and to a mode at an end."""
    (low, high), variance = mean_range(facts), min((s.upper for s in spreads(facts)), default=np.inf)
    for bound in hard(facts.statistics):
        if isinstance(rank := bound.kind, Rank) and variance < np.inf:
            odds = rank.p / (1 - rank.p)
            low = max(low, rank.value - 1.001 * (variance * odds) ** 0.5) if bound.upper < 1 else low
            high = min(high, rank.value + 1.001 * (variance / odds) ** 0.5) if bound.lower > 0 else high
    for slope in slopes(facts) if variance < np.inf and not facts.atoms else ():
        if slope.breaks is None:  # of all that fall from a place on, the uniform's mean is furthest from it
            (start, end), furthest = slope.stretch, (3.01 * variance) ** 0.5
            if slope.rates[0] >= 0 and end == facts.upper[0] and np.isfinite(start):
                high = min(high, start + furthest)
            if slope.rates[1] <= 0 and start == facts.lower[0] and np.isfinite(end):
                low = max(low, end - furthest)
    return (float(low), float(high)) if low <= high else mean_range(facts)


def spreads(facts: Facts) -> list[Spread]:
    """The stated variances, and the limits that other facts put on the variance wherever the mean is."""
    stated = [bound for bound in hard(facts.statistics) if bound.kind == CentralProduct((0, 0))]
    found = [Spread(bound, bound.lower, bound.upper) for bound in stated]
    if facts.atoms or facts.lattices:
        return found
    for bound in informations(facts):  # Cramer and Rao, where the density has no edge to jump at
        if not (facts.jumps or facts.exclusions) and (np.isinf(support(facts)).all() or bound.vanishing):
            found.append(Spread(bound, 1 / bound.upper, np.inf))
    for bend in _log_concave(facts):  # Brascamp and Lieb
        if bend.lower > 0 and span(bend.region, facts) == support(facts):
            found.append(Spread(bend, 0.0, 1 / bend.lower))
    for envelope in hard(facts.envelopes) if found else ():  # no density under a ceiling beats the uniform
        is_everywhere = span(envelope.region, facts) == support(facts)
        if envelope.constant and is_everywhere and not envelope.is_floor:
            found.append(Spread(envelope, 1 / (12 * envelope.height(np.zeros((1, 1)))[0] ** 2), np.inf))
    return found


def informations(facts: Facts) -> list[records.InformationBound]:
    """The limits on the Fisher information. On the whole line it is the mean curvature of -log density."""
    found = [] if facts.lattices or facts.atoms else hard(facts.informations)
    if not (facts.lattices or facts.jumps or facts.exclusions):
        for bound in hard(facts.derivatives):
            if (
                bound.order == 2
                and bound.of_log
                and 0 < bound.upper < np.inf
                and np.isinf(span(bound.region, facts)).all()
            ):
                found.append(records.InformationBound(bound.source, None, bound.upper, False, None))
    return found


def _log_concave(facts: Facts) -> list[records.DerivativeBound]:
    unbroken = not (facts.jumps or facts.exclusions)
    bends = [b for b in hard(facts.derivatives) if b.order == 2 and b.of_log and b.lower >= 0]
    return [bound for bound in bends if bound.through_jumps or unbroken]


def humps(facts: Facts) -> list[Hump]:
    """The facts that allow only one peak, at a place that they do not give."""
    if facts.lattices or facts.periods:
        return []
    found = [Hump(span(bound.region, facts), True, bound.source) for bound in _log_concave(facts)]
    found += [
        Hump(span(peak.region, facts), False, peak.source)
        for peak in facts.peaks
        if peak.mode is None and not _is_centred(peak, facts)
    ]
    for family in () if facts.exclusions else facts.families:
        if family.name in _LOG_CONCAVE_FAMILIES + _UNIMODAL_FAMILIES:
            found.append(Hump(support(facts), family.name in _LOG_CONCAVE_FAMILIES, family.source))
    return found


def _is_centred(peak: records.Peak, facts: Facts) -> bool:
    """Whether a symmetry puts the mode at its centre."""
    return bool(facts.symmetries) and span(peak.region, facts) == support(facts)


def hazard_shapes(facts: Facts) -> list[records.HazardShape]:
    """The shapes of the hazard that no atom interrupts."""
    is_whole = not facts.lattices and not any(
        facts.lower[0] < atom.at < facts.upper[0] for atom in facts.atoms
    )
    return hard(facts.hazards) if is_whole else []


def around_mode(stretch: Range, mode: float, source: Source) -> list[Slope]:
    """A rise to `mode` and a fall after it."""
    return [
        Slope((stretch[0], mode), (-np.inf, 0.0), None, source),
        Slope((mode, stretch[1]), (0.0, np.inf), None, source),
    ]


def slopes(facts: Facts) -> Iterator[Slope]:
    """The limits on the density's slope. On a lattice, shapes say nothing about a density."""
    if facts.lattices:
        return
    jumps = np.array([jump.at for jump in facts.jumps])
    for bound in hard(facts.derivatives):
        stretch, breaks = span(bound.region, facts), None if bound.through_jumps else jumps
        if bound.order == 1 and bound.of_log:
            yield Slope(stretch, (bound.lower, bound.upper), breaks, bound.source)
        elif bound.order == 1:
            rates = 0.0 if bound.upper <= 0 else -np.inf, 0.0 if bound.lower >= 0 else np.inf
            yield Slope(stretch, rates, breaks, bound.source)
        elif bound.lower >= 0 and bound.through_jumps and not bound.of_log:  # a convex tail falls outward
            rates = 0.0 if np.isinf(stretch[1]) else -np.inf, 0.0 if np.isinf(stretch[0]) else np.inf
            yield Slope(stretch, rates, None, bound.source)
    for peak in () if facts.periods else facts.peaks:
        if peak.mode is not None:
            yield from around_mode(span(peak.region, facts), peak.mode[0], peak.source)
        elif _is_centred(peak, facts):
            yield from around_mode(support(facts), facts.symmetries[0].centre[0], peak.source)
    for shape in hazard_shapes(facts):  # the density is the hazard times the survival, which falls too
        start, end = span(shape.region, facts)
        if shape.signs == (-1,) or (len(shape.signs) == 2 and shape.turn is not None):
            turn = end if shape.turn is None else shape.turn
            stretch = (start, min(turn, end)) if shape.signs[0] < 0 else (max(turn, start), end)
            yield Slope(stretch, (0.0, np.inf), None, shape.source)


def has_density_at(facts: Facts, x: Array) -> Array:
    """At which points some fact speaks of the density, and so rules out an atom that is not declared."""
    if facts.families or hard([*facts.informations, *facts.divergences]):
        return np.ones(len(x), bool)
    ceilings = [envelope for envelope in facts.envelopes if not envelope.is_floor]
    rates = [curve for curve in facts.curves if curve.of == "hazard" and not curve.is_floor]
    covered = np.zeros(len(x), bool)
    for fact in hard([*facts.derivatives, *facts.peaks, *facts.hazards, *ceilings, *rates]):
        covered |= (x >= fact.region.lower[0]) & (x <= fact.region.upper[0])
    return covered
