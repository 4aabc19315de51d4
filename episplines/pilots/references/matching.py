"""How far quantile curves are from the facts, as residuals for least squares."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from math import isfinite
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from episplines.constraints import records
from episplines.constraints.admissible.line import fact_landmarks, implied_spreads
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Rank
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss
from episplines.numerics.vectors import gaps_of
from episplines.pilots.references.curves import MIDDLE, SCORES, STEP, Curves

HARD = 1e3
"""A hard fact's weight, beside the prior's of about 1. The solver removes what is left of its miss."""
_SHAPE, _STAND_IN, _HINT = 10.0, 0.1, 0.01
_MOST_STATISTICS = 16
_PANELS = SCORES[::8]


class Reading(IntEnum):
    """What may fix the location and the scale. Each reading is needed only if those before leave one open."""

    VALUES = 0
    RANGES = 1
    """A range stands for its middle."""
    BOUNDS = 2
    """A bound stands for itself, as far as the others let it."""
    HINTS = 3
    """Limits on heights and slopes suggest a width, and the caller a centre."""


class Target(NamedTuple):
    """A statistic, or the quantile `p` if that is given, lies from `lower` to `upper`."""

    fact: records.StatisticBound
    lower: float
    upper: float
    p: float | None = None

    @property
    def reading(self) -> Reading:
        """The first reading in which it counts as a value."""
        return Reading((self.lower != self.upper) + (not isfinite(self.upper - self.lower)))

    @property
    def middle(self) -> float:
        return fmean(end for end in (self.lower, self.upper) if isfinite(end))

    @property
    def weight(self) -> float:
        """A soft fact counts as its weight in observations."""
        weight = self.fact.weight
        return HARD if weight is None else float(HARD**-2 + 1 / (weight + _HINT)) ** -0.5


def read_targets(facts: Facts) -> list[Target]:
    """The statistics, with each quantile's one or two records as a range of values."""
    of_atoms = {id(atom.source) for atom in facts.atoms}
    others = [b for b in facts.statistics if not isinstance(b.kind, Rank) and id(b.source) not in of_atoms]
    targets = [Target(bound, bound.lower, bound.upper) for bound in others if bound.lower == bound.upper]
    limits = [Target(bound, bound.lower, bound.upper) for bound in others if bound.lower < bound.upper]
    targets = [t for some in (targets, limits) for t in some[:: -(-len(some) // _MOST_STATISTICS) or 1]]
    ranks = [(bound, bound.kind) for bound in facts.statistics if isinstance(bound.kind, Rank)]
    for (_, p), group in groupby(ranks, lambda pair: (id(pair[0].source), pair[1].p)):
        pairs = list(group)
        lower = max((rank.value for bound, rank in pairs if np.isfinite(bound.upper)), default=-np.inf)
        upper = min((rank.value for bound, rank in pairs if np.isfinite(bound.lower)), default=np.inf)
        if upper - lower < 1e-3 * (facts.step or 0):  # one point of a lattice
            lower = upper = (lower + upper) / 2
        targets.append(Target(pairs[0][0], lower, upper, p))
    return [target for target in targets if np.isfinite([target.lower, target.upper]).any()]


@dataclass(frozen=True)
class Matcher:
    """The facts under one `reading`. `hint` is a centre, and perhaps a spread, to fall back on."""

    facts: Facts
    reading: Reading
    hint: tuple[float, float | None] | None

    @cached_property
    def targets(self) -> list[Target]:
        return read_targets(self.facts)

    @cached_property
    def count(self) -> int:
        """How many different things are given a value. Two experts' medians are one."""
        values = [target for target in self.targets if target.reading <= min(self.reading, Reading.RANGES)]
        kinds = {target.p or target.fact.kind or id(target.fact) for target in values}
        return len(kinds) + bool(self.facts.symmetries and kinds)

    @cached_property
    def modes(self) -> Array:
        modes = np.array([peak.mode[0] for peak in self.facts.peaks if peak.mode is not None])
        return modes[(modes > self.facts.lower[0]) & (modes < self.facts.upper[0])]

    @cached_property
    def spreads(self) -> list[float]:
        if self.hint and self.hint[1]:
            return [max([self.hint[1], *(bound.upper**-0.5 for bound in self.facts.informations)])]
        return list(implied_spreads(self.facts)) if self.reading >= Reading.HINTS else []

    @cached_property
    def _atoms(self) -> tuple[Array, Array]:
        """The places and the stated masses that the curves leave out."""
        stated = {a.at: (a.lower + a.upper) / 2 for a in self.facts.atoms if a.lower > 0 or a.upper < 1}
        masses = np.array(list(stated.values()))
        return np.array(list(stated)), masses * min(1, 0.999 / (masses.sum() or 1))

    @cached_property
    def _marks(self) -> Array:
        marks = fact_landmarks(self.facts)
        return marks[(marks > self.facts.lower[0]) & (marks < self.facts.upper[0])]

    def residuals(self, curves: Curves) -> Array:
        """A row for each curve."""
        columns = [self._quantiles(curves), self._integrals(curves), *self._shapes(curves)]
        if self.hint or self.spreads:
            one = round(1 / STEP)
            low, median, high = curves.x[:, [MIDDLE - one, MIDDLE, MIDDLE + one]].T[..., None]
            columns.append(_HINT * np.log((high - low) / 2 / np.array(self.spreads)))
            if self.hint and (self.hint[1] or self.reading >= Reading.HINTS):
                columns.append(_HINT * np.arcsinh(2 * (median - self.hint[0]) / (high - low)))
        return np.concatenate(columns, axis=1)

    def _stands_in(self, target: Target) -> bool:
        return Reading.VALUES < target.reading <= self.reading

    @cached_property
    def _ranks(self) -> tuple[Array, Array, Array, Array]:
        """The quantiles' levels beside the atoms; their ends and middles; their weights; which stand in."""
        targets = [target for target in self.targets if target.p]
        table = np.array([(t.p, t.lower, t.upper, t.middle, t.weight) for t in targets]).reshape(-1, 5).T
        places, masses = self._atoms
        p = np.clip((table[0] - (places <= table[3, :, None]) @ masses) / (1 - masses.sum()), 1e-9, 1 - 1e-9)
        return p, table[1:4], table[4], np.array([self._stands_in(target) for target in targets])

    def _quantiles(self, curves: Curves) -> Array:
        """Misses in the warp's coordinate, where quantiles that disagree are averaged."""
        p, ends, weight, stands_in = self._ranks
        if not len(p):
            return curves.u[:, :0]
        z = special.ndtri(self._levels(curves, p))
        u, below, above = np.split(curves.at(np.concatenate([z, z - 0.5, z + 0.5], axis=-1)), 3, axis=1)
        unit, is_open = above - below, np.isinf(ends)
        lower, upper, middle = np.where(
            is_open, ends, curves.warp.forward(np.where(is_open, ends[2], ends))[0]
        )
        for hole in sorted(self.facts.exclusions, key=lambda hole: -hole.lower[0]):
            # Closed up, or a quantile would jump across it.
            first, last = curves.warp.forward(np.nan_to_num(np.append(hole.lower, hole.upper)))[0]
            if self.facts.lower[0] < hole.lower[0] and hole.upper[0] < self.facts.upper[0]:
                u, lower, upper, middle = (
                    v - 0.999 * np.clip(v - first, 0, last - first) for v in (u, lower, upper, middle)
                )
        # In units of the curve's own slope, a wider curve would seem to settle any disagreement.
        firm = ((weight == HARD) & (lower == upper)).nonzero()[0]
        firm = firm[p[firm].argsort()]
        slopes = np.concatenate([[0], gaps_of(middle[firm]) / gaps_of(special.ndtri(p[firm])), [0]])
        slopes = np.where(slopes > 0, slopes, np.inf)
        unit[:, firm] = np.minimum(unit[:, firm], 3 * np.minimum(slopes[1:], slopes[:-1])[: len(firm)])
        pooled = (weight < HARD) & (lower == upper)
        if len(set(middle[pooled])) > 1:
            unit[:, pooled] = middle[pooled].std() / 3
        miss = (u - u.clip(lower, upper)) / unit
        miss = weight * np.where(pooled, miss, np.arcsinh(miss))
        return np.concatenate(
            [miss, _STAND_IN * np.arcsinh((u - middle) / curves.spread)[:, stands_in]], axis=1
        )

    def _levels(self, curves: Curves, p: Array) -> Array:
        """The curves' own levels at which a share `p` of what the exclusions leave lies below."""
        if not self.facts.exclusions or not len(self._marks):
            return p
        ends = np.concatenate([self._marks[:1] - np.ptp(self._marks) - 1, self._marks])
        kept = np.append(self.facts.allows((ends[1:, None] + ends[:-1, None]) / 2), True)
        kept[0] = True
        levels = np.pad(special.ndtr(curves.scores(self._marks)), ((0, 0), (1, 1)), constant_values=(0, 1))
        shares = np.pad(np.cumsum(np.diff(levels) * (kept + 1e-12), axis=1), ((0, 0), (1, 0)))
        return np.array([np.interp(p * row[-1], row, own) for row, own in zip(shares, levels, strict=True)])

    def _integrals(self, curves: Curves) -> Array:
        targets = [target for target in self.targets if not target.p]
        if not (targets or self.facts.divergences):
            return curves.u[:, :0]
        cuts = curves.scores(self._marks) if len(self._marks) else curves.u[:, :0]
        z, shares = gauss(np.sort(np.hstack([np.tile(_PANELS, (len(cuts), 1)), cuts])), 5)
        x = curves.warp.inverse(curves.at(z))
        shares *= np.exp(-(z**2) / 2) * self.facts.allows(x.reshape(-1, 1)).reshape(z.shape)
        totals = shares.sum(axis=1, keepdims=True)
        width = sum(1 + self._stands_in(target) for target in targets) + len(self.facts.divergences)
        rows, sound = np.full((len(z), width), np.nan), (totals[:, 0] > 0) & np.isfinite(x).all(axis=1)
        if not sound.any():
            return rows
        # A point of no weight gives way to one at which every function is defined.
        x = np.where(shares > 0, x, np.take_along_axis(x, shares.argmax(axis=1, keepdims=True), 1))[sound]
        z, shares, totals, (places, masses) = (
            z[sound],
            shares[sound] / totals[sound],
            totals[sound],
            self._atoms,
        )
        points = np.hstack([x, np.tile(places, (len(x), 1))])
        whole = np.hstack([shares * (1 - masses.sum()), np.tile(masses, (len(x), 1))])
        columns = []
        for target in targets:
            values, influences = _measured(target.fact, points, whole)
            goals: list[tuple[float, Any]] = [(target.weight, values.clip(target.lower, target.upper))]
            goals += [(_STAND_IN, target.middle)] if self._stands_in(target) else []
            columns += [w * _miss(target.fact, values, influences, whole, goal) for w, goal in goals]
        for near in self.facts.divergences:
            widths = [np.interp(at, SCORES, row) for at, row in zip(z, curves.log_width[sound], strict=True)]
            log_density = -(z**2) / 2 - widths - np.log(totals)
            terms = near.term(x.reshape(-1, 1), log_density.ravel())[0].reshape(x.shape)
            columns.append(_SHAPE * np.sqrt(np.log1p(np.vecdot(shares / np.exp(log_density), terms))))
        rows[sound] = np.transpose(columns)
        return rows

    def _shapes(self, curves: Curves) -> list[Array]:
        """The density is level at a stated mode, and its quantiles pair off about a stated centre."""
        columns = []
        if len(self.modes):
            u = curves.warp.forward(self.modes)[0]
            z = curves.scores(self.modes)
            widening = np.gradient(curves.log_width, STEP, axis=1)
            level = z + [np.interp(at, SCORES, row) for at, row in zip(z, widening, strict=True)]
            columns.append(_SHAPE * np.arcsinh(level + (u - curves.at(z)) / curves.spread))
        for symmetry in self.facts.symmetries[:1]:
            middles = (curves.u + curves.u[:, ::-1])[:, MIDDLE : MIDDLE + 29 : 4] / 2
            columns.append(
                HARD * np.arcsinh((middles - curves.warp.forward(symmetry.centre)[0]) / curves.spread)
            )
        return columns

    def guesses(self) -> tuple[Array, Array]:
        """Places and widths made from the numbers that the facts mention, to start a search from."""
        facts = self.facts
        values = np.array([t.middle for t in self.targets if not (t.p or len(t.fact.kinks))])
        roots = np.abs(values[:, None]) ** (1 / np.arange(1, 5))
        marks: Any = (
            np.quantile(self._marks, np.linspace(0, 1, 5), method="nearest") if len(self._marks) else []
        )
        centres = [symmetry.centre[0] for symmetry in facts.symmetries] + list((self.hint or ())[:1])
        places = np.concatenate([marks, values, centres, facts.lower, facts.upper])
        places = np.unique(places[np.isfinite(places) & (places >= facts.lower) & (places <= facts.upper)])
        widths = np.concatenate([np.diff(places) / 2, roots.ravel(), self.spreads])
        widths = np.sort(widths[widths > 0])
        widths = widths[np.unique(np.rint(np.log(widths / widths[:1])), return_index=True)[1]]
        return places if len(places) else np.zeros(1), widths if len(widths) else np.ones(1)


def _measured(bound: records.StatisticBound, points: Array, shares: Array) -> tuple[Array, Array]:
    """A statistic's value and influence for each row of points."""
    if bound.function:
        influences = bound.function(points.reshape(-1, 1)).reshape(points.shape)
        return np.vecdot(shares, influences), influences
    found = [bound.measure(x[:, None], row) for x, row in zip(points, shares, strict=True)]
    return np.array([one.value for one in found]), np.array([one.influence for one in found])


def _miss(bound: records.StatisticBound, values: Array, influences: Array, shares: Array, goal: Any) -> Array:
    """How far a statistic is from `goal`, on a scale that is nearly linear however far that is."""
    if bound.positive:
        return np.where(goal > 0, np.log(values / goal), 0.0)
    excess = influences + (values - goal - np.vecdot(shares, influences))[:, None]
    above, below = np.vecdot(shares, np.maximum(excess, 0)), np.vecdot(shares, np.maximum(-excess, 0))
    return np.arcsinh((values - goal) / (np.sqrt(above * below) + 1e-9 * (above + below) + 1e-300))
