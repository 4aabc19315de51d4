"""Measuring every fact again on a finished density. A solver's status is not evidence."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from episplines.constraints import records
from episplines.constraints.coupling import (
    MARGINAL_TOLERANCE,
    MARTINGALE_TOLERANCE,
    marginal_miss,
    martingale_miss,
)
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Rank
from episplines.densities.base import Density
from episplines.densities.hazard_audit import CURVE_TOLERANCE, curve_misses
from episplines.densities.report import Entry
from episplines.inputs import Array
from episplines.numerics.quadrature import EPS

TOLERANCE = 1e-6
"""For integral facts on splines, relative to each one's scale."""
MASS_TOLERANCE = 1e-8
_ROUNDING = 1e-11
"""The error allowed in one value of the log density, when shapes are checked by differences."""


class Line(NamedTuple):
    """Sorted distances `t` along a line, from `origin` (d,) in the unit `direction` (d,)."""

    origin: Array
    direction: Array
    t: Array


@dataclass(frozen=True)
class Survey:
    """An estimator-independent look at a density: its own quadrature, and lines for checking shapes.

    `probabilities` are the density times the weights at `points` (m, d), not renormalised. `noise` is
    their relative error from the rounding of the points. `score` is the gradient of the log density.
    `elsewhere` is, for each integral fact, the part of its integral that the points do not see:
    infinite if it diverges in a tail.
    """

    points: Array
    probabilities: Array
    lines: Iterable[Line] = ()
    noise: float = 0.0
    score: Callable[[Array], Array] | None = None
    elsewhere: Mapping[records.Fact, float] = field(default_factory=dict)


class Finding(NamedTuple):
    """How one fact fared: it lies `miss` outside its limits, of which `allowed` is put down to rounding."""

    fact: records.Fact
    miss: float
    allowed: float
    achieved: float | None = None
    error: float | None = None

    @property
    def holds(self) -> bool:
        """Whether the fact is true of the density."""
        return bool(self.miss <= self.allowed)


@dataclass(frozen=True)
class Audit:
    """The total mass, and a finding for each fact that has something to measure."""

    mass: float
    mass_allowed: float
    findings: list[Finding]

    @property
    def failures(self) -> list[Finding]:
        """The findings against hard facts."""
        return [found for found in self.findings if not found.holds and found.fact.weight is None]

    @property
    def passed(self) -> bool:
        """Whether the density may be returned."""
        return abs(self.mass - 1) <= self.mass_allowed and not self.failures

    def complaint(self) -> str:
        """Why it did not pass."""
        misses = [f"{found.fact.source!r} is missed by {found.miss:.3g}" for found in self.failures]
        return "; ".join(misses) or f"the total mass is {self.mass:.10g}"

    def entries(
        self, density: Density, facts: Facts, multipliers: Mapping[records.Fact, float] | None = None
    ) -> tuple[Entry, ...]:
        """The report's rows. A fact with a non-zero multiplier binds."""
        by_source: dict[int, list[Finding]] = {}
        for found in self.findings:
            by_source.setdefault(id(found.fact.source), []).append(found)
        return tuple(
            _entry(density, constraint, by_source.get(id(constraint), []), multipliers)
            for constraint in facts.constraints
        )


def _entry(
    density: Density,
    constraint: Any,
    findings: list[Finding],
    multipliers: Mapping[records.Fact, float] | None,
) -> Entry:
    if not findings:
        return Entry(repr(constraint))
    pulls = multipliers or {}
    main = max(findings, key=lambda found: (not found.holds, abs(pulls.get(found.fact, 0.0))))
    pull, miss = float(pulls.get(main.fact, 0.0)), 0.0 if main.holds else float(main.miss)
    if main.achieved is None:
        return Entry(repr(constraint), None, main.holds, pull != 0, None, miss)
    achieved, multiplier = constraint.restate(density, float(main.achieved), pull)
    limits = getattr(constraint, "limits", None)
    if miss and limits:
        miss = _outside(achieved, *limits)
    shown = None if multipliers is None else multiplier + 0.0
    return Entry(repr(constraint), achieved, main.holds, pull != 0, shown, miss, main.error)


def audit(density: Any, facts: Facts, survey: Survey, tolerance: float = TOLERANCE) -> Audit:
    """Measure `facts` on `density`. A statistic's scale is the mean absolute deviation of its influence."""
    alive = survey.probabilities > 0
    mass = float(survey.probabilities.sum())
    points, probabilities = survey.points.compress(alive, 0), survey.probabilities[alive] / mass
    tolerance += survey.noise
    findings = []
    for statistic in facts.statistics:
        value, influence, *_ = statistic.measure(points, probabilities)
        scale = float(probabilities @ np.abs(influence - probabilities @ influence))
        if not np.isfinite(survey.elsewhere.get(statistic, 0.0)):
            value, scale = np.inf, 0.0
        miss = _outside(value, statistic.lower, statistic.upper) if np.isfinite(value) else np.inf
        findings.append(
            Finding(statistic, miss, tolerance * scale + 64 * EPS * min(abs(value), 1e300), value)
        )
    if not facts.lattices:  # there the records leave no room for a tie
        findings = _by_ppf(density, findings, 100 * tolerance)

    def logpdf(at: Array) -> Array:
        return density.logpdf(at[:, 0] if facts.dimension == 1 else at)

    integrals: list[tuple[Any, Any]] = []
    for information in facts.informations:
        assert survey.score, "a density whose Fisher information is bounded must give its score"
        score = survey.score(points)[:, slice(None) if information.axis is None else [information.axis]]
        integrals.append((information, probabilities @ np.sum(score**2, axis=1)))
    for divergence in facts.divergences:
        log_density = logpdf(points)
        term = divergence.term(points, log_density)[0]
        integrals.append((divergence, probabilities / np.exp(log_density) @ term))
    for fact, seen in integrals:
        value = float(seen) + survey.elsewhere.get(fact, 0.0)
        findings.append(Finding(fact, _outside(value, -np.inf, fact.upper), tolerance * fact.upper, value))
    for margin in facts.margins:
        miss = marginal_miss(margin, (density.marginal(margin.axis) if facts.dimension > 1 else density).cdf)
        findings.append(Finding(margin, miss, MARGINAL_TOLERANCE, error=miss))
    for martingale in facts.martingales:
        miss = martingale_miss(martingale, points, probabilities)
        findings.append(Finding(martingale, miss, MARTINGALE_TOLERANCE, error=miss))
    along: list[Any] = [*facts.hazards, *facts.curves]
    for fact in along:
        misses = curve_misses(density, facts, fact, next(iter(survey.lines)).t)[1]
        findings.append(Finding(fact, float(misses.max(initial=0)), CURVE_TOLERANCE + 100 * survey.noise))
    return Audit(mass, MASS_TOLERANCE + survey.noise, findings + _pointwise(logpdf, facts, survey))


def _by_ppf(density: Any, findings: list[Finding], tolerance: float) -> list[Finding]:
    """Quantiles that hold by the cdf, checked by `ppf`, which is far off if next to no mass lies between."""
    ranks = [
        (index, found.fact, found.fact.kind)
        for index, found in enumerate(findings)
        if found.holds
        and isinstance(found.fact, records.StatisticBound)
        and isinstance(found.fact.kind, Rank)
    ]
    findings = findings.copy()
    for axis in {rank.axis for *_, rank in ranks}:
        chosen = [row for row in ranks if row[2].axis == axis]
        line = density if density.dimension == 1 else density.marginal(axis)
        *quantiles, low, middle, high = line.ppf([*(rank.p for *_, rank in chosen), 0.1, 0.5, 0.9])
        for (index, fact, rank), quantile in zip(chosen, quantiles, strict=True):
            ends = np.where(np.isfinite([fact.upper, fact.lower]), rank.value, [-np.inf, np.inf])
            miss = _outside(quantile, *ends)
            allowed = tolerance * (high - low + abs(rank.value - middle)) + 64 * EPS * abs(rank.value)
            if miss > allowed:
                findings[index] = findings[index]._replace(miss=miss, allowed=allowed)
    return findings


def _outside(value: float, lower: float, upper: float) -> float:
    return float(np.maximum(np.maximum(lower - value, value - upper), 0.0))


def _pointwise(logpdf: Callable[[Array], Array], facts: Facts, survey: Survey) -> list[Finding]:
    jumps = np.array(sorted(jump.at for jump in facts.jumps))
    findings = [_check_symmetry(logpdf, symmetry, survey) for symmetry in facts.symmetries]
    shapes: list[Any] = [*facts.derivatives, *facts.peaks, *facts.envelopes]
    misses = dict.fromkeys(shapes, 0.0)
    if not shapes or not (lines := list(survey.lines)):
        return findings
    # The lines are taken end to end. A new stretch begins with each, and after each hole.
    t = np.concatenate([line.t for line in lines])
    owners = np.arange(len(lines)).repeat([len(line.t) for line in lines])
    at = np.concatenate([line.origin + line.t[:, None] * line.direction for line in lines])
    values, allowed = logpdf(at), facts.allows(at)
    stretches = owners * (len(jumps) + 1) + (~allowed).cumsum()
    for bound in facts.derivatives:
        keep = allowed & bound.region.surrounds(at)
        if facts.dimension > 1 and (bound.order != 2 or bound.axis is not None):
            axes = [line.direction.nonzero()[0] for line in lines]
            keep &= np.array([len(along) == 1 and bound.axis in (None, along[0]) for along in axes])[owners]
        stretch = stretches if bound.through_jumps else stretches + jumps.searchsorted(at[:, 0])
        misses[bound] = _derivative_miss(bound, t[keep], values[keep], stretch[keep])
    for peak in facts.peaks:
        keep = allowed & peak.region.surrounds(at)
        top = None if peak.mode is None or facts.dimension > 1 else float(peak.mode[0])
        on_lines = (keep & (owners == line) for line in range(len(lines)))
        misses[peak] = max(_peak_miss(at[on, 0], values[on], top) for on in on_lines)
    for envelope in facts.envelopes:
        keep = allowed & envelope.region.surrounds(at)
        misses[envelope] = _envelope_miss(logpdf, facts, envelope, at[keep], owners[keep])
    return findings + [Finding(fact, miss, 0.0) for fact, miss in misses.items()]


def _signed(values: Array, of_log: bool) -> tuple[Array, Array]:
    """The density, or minus its log, and the rounding error in each value."""
    if of_log:
        values = np.where(np.isfinite(values), -values, np.nan)
        return values, _ROUNDING * (1 + np.abs(values))
    density = np.exp(values)
    return density, _ROUNDING * (
        density * (1 + np.abs(np.maximum(values, -1e3))) + 0.1 * density.max(initial=0)
    )


def _derivative_miss(bound: records.DerivativeBound, t: Array, log_density: Array, stretch: Array) -> float:
    """Divided differences are averages of the derivative, so they must keep its limits at every spacing."""
    # The points at each spacing follow one another, as stretches of their own.
    strides = [np.arange(0, len(t), stride) for stride in (1, 16, 256)]
    rows, spacing = np.concatenate(strides), np.arange(3).repeat(list(map(len, strides)))
    at, stretch = t[rows], 3 * stretch[rows] + spacing
    values, error = _signed(log_density[rows], bound.of_log)
    with np.errstate(all="ignore"):
        for k in range(1, bound.order + 1):
            spans = (at[k:] - at[:-k]) / k
            values, error = (values[1:] - values[:-1]) / spans, (error[1:] + error[:-1]) / spans
        excess = np.maximum(bound.lower - values, values - bound.upper)
    joined = stretch[bound.order :] == stretch[: len(values)]
    return float(excess[joined & (excess > error)].max(initial=0))


def _peak_miss(x: Array, log_density: Array, mode: float | None) -> float:
    if not len(x):
        return 0.0
    density, error = _signed(log_density, of_log=False)
    top = int(np.argmax(density) if mode is None else np.searchsorted(x, mode, "right"))
    dips = [np.maximum.accumulate(side) - side for side in (density[:top], density[top:][::-1])]
    dip = np.concatenate([dips[0], dips[1][::-1]])
    return float(dip[dip > 2 * error].max(initial=0))


def _envelope_miss(
    logpdf: Callable[[Array], Array], facts: Facts, envelope: records.Envelope, at: Array, lines: Array
) -> float:
    if not len(at):
        return 0.0

    def excesses(points: Array) -> tuple[Array, Array]:
        density, height = np.exp(logpdf(points)) * facts.allows(points), envelope.height(points)
        excess = np.where(
            facts.allows(points), height - density if envelope.is_floor else density - height, 0
        )
        with np.errstate(invalid="ignore"):
            return excess, np.nan_to_num(excess / (np.maximum(density, height) + 1e-280), nan=-1.0)

    _, relative = excesses(at)
    near_misses = np.flatnonzero(
        (np.maximum(relative[:-1], relative[1:]) > -1e-3) & (lines[:-1] == lines[1:])
    )
    closer = at[near_misses] + np.linspace(0, 1, 9)[:, None, None] * np.diff(at, axis=0)[near_misses]
    excess, relative = excesses(np.concatenate([at, *closer]))
    floor = _ROUNDING * np.exp(logpdf(at).max()) * 0.1
    return float(excess[(relative > 100 * _ROUNDING) & (excess > floor)].max(initial=0))


def _check_symmetry(logpdf: Callable[[Array], Array], symmetry: records.Symmetry, survey: Survey) -> Finding:
    """The mass that the mirror image misplaces."""
    heavy = survey.probabilities > 1e-14
    points = survey.points[heavy]
    with np.errstate(over="ignore"):
        change = np.expm1(logpdf(symmetry.mirror(points)) - logpdf(points))
    # Rounding can mirror a point beside a jump onto its far side, which the median of five ignores.
    miss = np.median([np.abs(change[shift:][: len(change) - 4]) for shift in range(5)], axis=0)
    return Finding(symmetry, float(survey.probabilities[heavy][2:-2] @ miss), 1e-9 + 4 * survey.noise)
