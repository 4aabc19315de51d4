"""The hard facts as rows over `Masses`. Within a `Branch`, all of them are linear."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.constraints.facts import sources
from episplines.constraints.kinds import Payoff, Power, Rank, Share
from episplines.feasibility.line import implied
from episplines.feasibility.line.cells import CLOSE_SAMPLES, SAMPLES, Cells
from episplines.feasibility.line.convex_sums import convex_sums
from episplines.feasibility.line.frame import Frame
from episplines.feasibility.line.implied import Range, Slope, hard
from episplines.feasibility.line.masses import Integrand, Masses
from episplines.feasibility.line.survival import Limits, Survival
from episplines.feasibility.line.tails import HUGE
from episplines.feasibility.rows import Rows, Variables, between
from episplines.inputs import Array

_MANY_MARKS = 60
_STEEPEST = np.log(1e7)
"""The greatest log ratio between linked masses that a row can state accurately."""


@dataclass(frozen=True, eq=False)
class Branch:
    """A part of the set of distributions, cut out by linear rows."""

    least_steps: Array
    most_steps: Array
    """Limits on the log ratio of each of the cells' masses to the one before."""
    mean: Range
    turns: tuple[Range, ...] = ()
    """Where each shape of the hazard changes its sign."""
    least_hazard: Array | None = None
    most_hazard: Array | None = None
    decays: tuple[tuple[float, float], ...] = ()
    """Pairs (start, rate): the mass beyond x is at most exp(-rate (x - start)); leftward if rate < 0."""
    tail_cuts: tuple[int, int] = (0, 0)


class Relaxation:
    """What is known, on some cells. The `objective`, if any, has the rows `cost`."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        frame: Frame,
        cells: Cells,
        points: Array,
        limits: Sequence[Limits] = (),
        objective: Integrand | None = None,
    ) -> None:
        self.frame, self.facts, self.cells, self.limits = frame, frame.facts, cells, limits
        facts = frame.facts
        self.spreads, self.humps = implied.spreads(facts), implied.humps(facts)
        self.slopes = list(implied.slopes(facts))
        self.hazards = implied.hazard_shapes(facts)
        self._statistics = [bound for bound in hard(facts.statistics) if bound.function]
        self._integrands = [
            Integrand.about(b.function, frame, b.lower if np.isfinite(b.lower) else b.upper)
            for b in self._statistics
        ]
        stated = [limit for spread in self.spreads for limit in spread[1:] if 0 < limit < np.inf]
        self.deviation = min(stated, default=1.0) ** 0.5
        powers = [
            Integrand(lambda x, k=k: (x[:, 0] - frame.centre) ** k, 0.0, self.deviation**k)  # type: ignore[misc]
            for k in (1, 2)
            if self.spreads
        ]
        self.masses = Masses(frame, cells, points, [*self._integrands, *powers, *filter(None, [objective])])
        self.powers = slice(len(self._integrands), len(self._integrands) + len(powers))
        self._rates = [curve for curve in hard(facts.curves) if curve.of == "hazard"]
        is_cumulative = limits or self.hazards or hard(facts.curves) or facts.margins
        self.survival = Survival(self.masses) if is_cumulative else None
        self.size = self.masses.size + (len(cells.edges) if is_cumulative else 0)
        self.fixed = [*self._expectations(), *self._bends(), *self._envelopes(), *self._mirror_images()]
        for source, tangents in convex_sums(facts, self.masses):
            self.fixed += tangents.rows(self.size, source)
            self.size += len(tangents.columns)
        if survival := self.survival:
            self.fixed += [survival.definition(), *map(survival.limited, [*limits, *survival.stated()])]

    @classmethod
    def outer(
        cls,
        frame: Frame,
        edges: Array,
        points: Array,
        limits: Sequence[Limits] = (),
        objective: Integrand | None = None,
    ) -> Relaxation:
        """The relaxation that holds every distribution, on cells of a degree that its moments need."""
        facts, kept = frame.facts, Cells.allowed(edges, frame.facts)
        if lattice := frame.lattice:
            kept &= np.diff(edges) > 1.5 * lattice.step
        powers = [b.kind.powers[0] for b in hard(facts.statistics) if isinstance(b.kind, Power)]
        is_curved = any(power > 1 for power in powers) or bool(objective and not objective.is_straight)
        is_curved |= any(
            not isinstance(b.kind, Power | Share | Rank | Payoff) for b in hard(facts.statistics)
        )
        is_shaped = facts.derivatives or facts.peaks or facts.hazards or facts.curves or facts.envelopes
        is_plain = not (
            is_curved
            or facts.families
            or facts.informations
            or facts.divergences
            or (is_shaped and len(frame.marks) < _MANY_MARKS)
        )
        # A user's function gets a closer look, in case it hides something between the samples.
        samples = SAMPLES if all(bound.kind for bound in hard(facts.statistics)) else CLOSE_SAMPLES
        cells = Cells(edges, kept, 1 if is_plain else min(max([3, *powers]), 6), samples)
        return cls(frame, cells, points, limits, objective)

    @property
    def has_branches(self) -> bool:
        """Whether some fact is not linear in the masses."""
        return bool(self.humps or self.hazards or (self.spreads and self.root.mean[0] < self.root.mean[1]))

    def padded(self, row: Array) -> Array:
        """A row over the masses, as one over all the variables."""
        return np.append(row, np.zeros(self.size - len(row)))

    @cached_property
    def root(self) -> Branch:
        """All the distributions."""
        free = np.full(max(self.cells.size - 1, 0), np.inf)
        branch = Branch(-free, free, implied.mean_range_given_spread(self.facts))
        for slope in self.slopes:
            branch = self.sloped(branch, slope)
        return (
            self._with_hazards(branch, self.survival)
            if self.survival and (self.hazards or self._rates)
            else branch
        )

    def _with_hazards(self, branch: Branch, survival: Survival) -> Branch:
        (floor, ceiling), turns, decays = survival.stated_hazards(), [], list(survival.stated_decays())
        for shape in self.hazards:
            start, end = span(shape.region, self.facts)
            turn = end if len(shape.signs) == 1 else shape.turn
            turns.append((start, end) if turn is None else (turn, turn))
            if shape.signs == (1,) and self.limits and not self.facts.atoms:
                for place, rate in zip(*survival.ageing_floors(self.limits, start), strict=True):
                    is_after = survival.averages_within(place, end)
                    if is_after.any() and rate > floor[is_after].min():
                        floor = np.where(is_after, np.maximum(floor, rate), floor)
                        decays += [(place, rate)] * bool(np.isinf(end))
        return replace(
            branch,
            least_hazard=floor,
            most_hazard=ceiling,
            turns=tuple(turns),
            decays=(*branch.decays, *decays),
        )

    def sloped(self, branch: Branch, slope: Slope) -> Branch:
        """The part of `branch` that has this slope."""
        links, (start, end), (low, high) = self.cells.links(*slope.stretch, slope.breaks), *slope[:2]
        least, most, decays = branch.least_steps, branch.most_steps, branch.decays
        unbroken = [] if slope.breaks is None else list(slope.breaks)
        if np.isfinite(low):
            most = np.where(links, np.minimum(most, self.cells.steps(low)), most)
            decays += ((max([start, *unbroken]), low),) * bool(low > 0 and np.isinf(end))
        if np.isfinite(high):
            least = np.where(links, np.maximum(least, self.cells.steps(high)), least)
            decays += ((min([end, *unbroken]), high),) * bool(high < 0 and np.isinf(start))
        return replace(branch, least_steps=least, most_steps=most, decays=decays)

    @np.errstate(all="ignore")
    def program(self, branch: Branch) -> tuple[list[Rows], Variables]:
        """The rows and variables within a branch. They have one shape for all branches."""
        blocks = [*self.fixed, *self._links(branch), *self._given_mean(*branch.mean)]
        if self.survival and branch.least_hazard is not None and branch.most_hazard is not None:
            owners = sources(self.hazards, self._rates)
            blocks += self.survival.hazard_rows(branch.least_hazard, branch.most_hazard, owners)
        caps = np.append(self._caps(branch), np.ones(self.size - self.masses.size))
        return blocks, Variables(caps, self.padded(self.masses.are_masses).astype(bool), self._least_sizes)

    @cached_property
    def _least_sizes(self) -> Array:
        """Rows about bends compare heights, so there a mass is measured against its cell's width."""
        is_bent = any(bound.order == 2 and not bound.of_log for bound in hard(self.facts.derivatives))
        return np.clip(self.padded(is_bent * self.frame.detail / self.cells.areas), 1, 1e5)

    def _expectations(self) -> Iterator[Rows]:
        masses = self.masses
        yield Rows(1.0 * masses.are_masses[None], None, 1.0, 1.0, 1.0)
        for index, (bound, (_, origin, unit, _)) in enumerate(
            zip(self._statistics, self._integrands, strict=True)
        ):
            lower, upper = masses.lower[index : index + 1], masses.upper[index : index + 1]
            # A function that looks constant may hide a narrow bump between the samples.
            if masses.is_defined[index] and (
                len(bound.kinks) or bound.kind or np.ptp(upper[0, masses.are_masses]) > 0
            ):
                limits = (bound.lower - origin) / unit, (bound.upper - origin) / unit
                yield from between(lower, upper, *limits, [bound.source, *sources(self.facts.symmetries)])

    def _given_mean(self, low: float, high: float) -> Iterator[Rows]:
        """What limits on the variance imply if the mean lies in [low, high]."""
        if not self.spreads:
            return
        masses, one = self.masses, self.masses.are_masses
        (first_below, second_below), (first_above, second_above) = (
            rows[self.powers] for rows in (masses.lower, masses.upper)
        )
        a, b = ((end - self.frame.centre) / self.deviation for end in (low, high))

        def product(a: float, b: float, is_above: bool = False) -> Array:  # of z - a and z - b
            first = first_below if (a + b > 0) == is_above else first_above
            return (second_above if is_above else second_below) - (a + b) * first + a * b * one

        owners = sources([spread.fact for spread in self.spreads], implied.means(self.facts))
        least = max(spread.lower for spread in self.spreads) / self.deviation**2
        most = min(spread.upper for spread in self.spreads) / self.deviation**2
        if a == b or self.cells.is_inner:  # a witness's range is so narrow that its square does not count
            yield from between(first_below[None], first_above[None], a, b, owners)
            a = (a + b) / 2
            yield from between(product(a, a)[None], product(a, a, True)[None], least, most, owners)
            return
        is_bounded, outside = np.isfinite(b - a), np.zeros(masses.size)
        starts, ends = masses.places.copy(), masses.places.copy()
        starts[: self.cells.size], ends[: self.cells.size] = (
            edges[self.cells.cell_of] for edges in (self.cells.starts, self.cells.ends)
        )
        for end, is_beyond in ((a, ends <= low), (b, starts >= high)):
            if np.isfinite(end):
                outside = np.where(is_beyond, product(end, end), outside)
        middle = (a + b) / 2 if is_bounded else float(np.clip(0, a, b))
        rows = [first_below, first_above, product(middle, middle, True), outside]
        rows.append(product(a, b) if is_bounded else outside)
        lower, upper = [-np.inf, a, least, -np.inf, -np.inf], [b, np.inf, np.inf, most, most]
        yield Rows(np.array(rows), None, np.array(lower), np.array(upper), 1.0, owners)

    def _links(self, branch: Branch) -> Iterator[Rows]:
        if not (self.slopes or self.humps) or not self.cells.size:
            return
        owners = [slope.source for slope in self.slopes] + [hump.source for hump in self.humps]
        columns = np.arange(self.cells.size - 1)[:, None] + np.arange(2)
        has_rates = any(hump.is_log_concave for hump in self.humps)
        has_rates |= any(0 < abs(rate) < np.inf for slope in self.slopes for rate in slope.rates)
        widest = np.inf if self.cells.is_inner else _STEEPEST
        lower = np.where(branch.least_steps > -widest, 0, -np.inf)
        upper = np.where(branch.most_steps < widest, 0, np.inf)
        sides: list[Any] = [(branch.least_steps, lower, np.inf), (branch.most_steps, -np.inf, upper)]
        for steps, low, high in sides if has_rates else [(self.cells.steps(0), lower, upper)]:
            steps = np.clip(steps, -_STEEPEST - 9 * self.cells.is_inner, _STEEPEST + 9 * self.cells.is_inner)
            values = np.column_stack([-np.exp(np.minimum(steps, 0)), np.exp(-np.maximum(steps, 0))])
            yield Rows(values, columns, low, high, 0.0, owners)

    def _bends(self) -> Iterator[Rows]:
        facts = self.facts
        for bound in [] if facts.lattices else hard(facts.derivatives):
            if bound.order == 2 and not bound.of_log:
                breaks = None if bound.through_jumps else np.array([jump.at for jump in facts.jumps])
                links = self.cells.links(*span(bound.region, facts), breaks)
                if bound.upper <= 0 and not self.cells.is_inner:
                    yield Rows(*self.cells.feet(links), 0.0, np.inf, 0.0, [bound.source])
                values, columns, is_tie = self.cells.bends(links)
                lower = np.where(is_tie | (bound.lower >= 0), 0, -np.inf)
                upper = np.where(is_tie | (bound.upper <= 0), 0, np.inf)
                yield Rows(values, columns, lower, upper, 0.0, [bound.source])

    def _envelopes(self) -> Iterator[Rows]:
        cells = self.cells
        for envelope in [] if self.facts.lattices else hard(self.facts.envelopes):
            heights = envelope.height(cells.samples.reshape(-1, 1)).reshape(cells.samples.shape)
            heights = np.nan_to_num(heights, nan=0 if envelope.is_floor else HUGE).clip(0, HUGE)
            limits = cells.masses_beyond(heights, envelope.is_floor)
            inside = cells.within(*span(envelope.region, self.facts))[cells.cell_of]
            binds = np.flatnonzero(inside & (limits > 0 if envelope.is_floor else limits < 1))
            ones, owners = np.ones((len(binds), 1)), [envelope.source]
            if envelope.is_floor:
                floor = np.minimum(limits[binds], 2)
                yield Rows(ones, binds[:, None], floor, np.inf, floor, owners)
            elif heights.any():  # one that looks like zero may have room between the samples
                yield Rows(ones, binds[:, None], -np.inf, np.maximum(limits[binds], 0), 0.0, owners)

    def _mirror_images(self) -> Iterator[Rows]:
        cells, masses = self.cells, self.masses
        for symmetry in self.facts.symmetries[:1]:
            groups = [np.arange(cells.size), cells.size + np.arange(len(masses.points))]
            groups.append(np.array(masses.tail_mass(0) + masses.tail_mass(1), int))
            for columns in groups:
                pairs = np.column_stack([columns, columns[::-1]])[: len(columns) // 2]
                x = masses.places[pairs]
                if np.all(
                    np.abs(x.sum(axis=1) - 2 * symmetry.centre[0])
                    <= 1e-12 * (np.abs(x).sum(axis=1) + self.frame.detail)
                ):
                    yield Rows(np.tile([1.0, -1.0], (len(pairs), 1)), pairs, 0.0, 0.0, 0.0, [symmetry.source])

    def _caps(self, branch: Branch) -> Array:
        """The most that each mass can be, going by how fast the tails must fall."""
        masses, cells = self.masses, self.cells

        def beyond(starts: Array, ends: Array) -> Array:
            decays = [rate * ((starts if rate > 0 else ends) - start) for start, rate in branch.decays]
            return np.exp(-np.max([0 * starts, *decays], axis=0))

        caps = np.ones(masses.size)
        if branch.decays:  # near the body, rows say the same more sharply
            far = beyond(cells.starts, cells.ends)[cells.cell_of]
            caps[: cells.size] = np.where(far < 1e-3, far, 1)
        caps[masses.undefined] = 0
        ceilings = [e for e in hard(self.facts.envelopes) if not (e.is_floor or self.facts.lattices)]
        for _, tail, columns in masses.tails:
            caps[columns[~masses.are_masses[columns]]] = np.inf
            if len(columns) and (branch.decays or ceilings):
                starts, ends = np.sort([tail.x[:-1], tail.x[1:]], axis=0)
                shells = beyond(starts, ends)
                for ceiling in ceilings:
                    if ceiling.region.lower[0] <= starts.min() and ends.max() <= ceiling.region.upper[0]:
                        heights = ceiling.height(tail.x[:, None])
                        shells = np.fmin(shells, np.maximum(heights[1:], heights[:-1]) * (ends - starts))
                caps[columns] = np.minimum(caps[columns], tail.caps(shells))
        if cells.is_inner and cells.size:  # a witness comes down to zero before its cells end
            for cell, end in zip(cells.cell_of[[0, -1]], implied.support(self.facts), strict=True):
                caps[: cells.size][(cells.cell_of == cell) & np.isinf(end)] = 0
        return np.maximum(caps, 1e-200)
