"""Scrambled Sobol points in the normal's space: rough work in any dimension, and all work above two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from episplines.inputs import Array
from flowmaps.integration.gauge import Estimate, Integrands, Nodes
from flowmaps.integration.layout import Draw, Layout
from flowmaps.integration.points import Scrambles, in_units, sobol_normals, sobol_uniforms
from flowmaps.integration.terms import Read, Reweighted, Term, terms_of, whole
from flowmaps.maps.flow import Flow

_FIRST_POINTS, _LESSON_POINTS = 1 << 9, 1 << 12
_LESSON_SHARE = 12  # lessons are given once the points needed are this many times those of one
_RIVAL_POINTS = 2 * _LESSON_SHARE * _LESSON_POINTS  # another form is tried if the work would buy so many
_LARGEST_PART, _MOST_ENTRIES = 1 << 14, 1 << 23
_MOST_CHEAP_POINTS = 1 << 20  # a term that costs less than the whole flow may pass the budget, up to this
_POINTS_PER_ERROR = 10  # times deviation / error wanted: an event that so many points all miss is negligible


def sobol_nodes(
    flow: Flow, integrands: Integrands, count: int, rng: np.random.Generator, frame: Array | None = None
) -> Nodes:
    """Integration points. Sobol's best coordinates go to the frame's first rows."""
    dimension = integrands.region.dimension
    y, masses = sobol_normals(count, np.full(dimension, tail_width(dimension)), rng)
    return integrands.nodes(flow, y if frame is None else y @ frame, masses)


def tail_width(dimension: int) -> float:
    return 1 + min(0.4, 1 / dimension)


def largest_part(integrands: Integrands) -> int:
    """The most points whose tables may be held at one time."""
    rows = max(len(integrands.statistics) + 1, integrands.region.flips.size)
    return 1 << int(np.log2(_MOST_ENTRIES // rows))


def frame_along(y: Array, quantities: Array) -> Array:
    """Orthonormal rows, of which the first follow the ways in which the (k, m) quantities grow with y."""
    ranks = np.argsort(np.argsort(quantities)) - len(y) / 2
    return np.linalg.qr(np.column_stack([(ranks @ y).T, np.eye(y.shape[1])]))[0].T


def integrate_by_sobol(
    flow: Flow, integrands: Integrands, pilot: Nodes, wanted: Array, budget: int, rng: np.random.Generator
) -> Estimate:
    """Add up the terms, each averaged over independent scrambles until the errors are as `wanted`.

    The last entry of `wanted` is for the share of the flow's mass that misses the holes.
    """
    dimension, largest = integrands.region.dimension, min(_LARGEST_PART, largest_part(integrands))
    deviations = np.append(pilot.reading.deviations, 0)

    def searched(term: Term, frames: list[Array], may_turn: bool) -> _Trial:
        even = Layout.even(term.mixture.shares, dimension, tail_width(dimension))
        most = max(budget, min(budget * flow.cost // term.cost, _MOST_CHEAP_POINTS))
        return _Search(term, wanted, most, largest, rng).best([even.framed(own) for own in frames], may_turn)

    plan: list[_Trial] = []
    for term, *others in terms_of(flow, integrands, pilot):
        frames = [plan[0].layout.frames if plan else np.eye(dimension)]
        trial = searched(term, frames, not plan)
        for other in others:
            if trial.work > _RIVAL_POINTS * other.cost:
                trial = min(trial, searched(other, frames, False), key=_work)
        plan.append(trial)
    if not plan or (len(plan) > 1 and _work(*plan) > 4 * _RIVAL_POINTS * flow.cost):
        single = searched(whole(flow, integrands), _frames(pilot, wanted)[bool(plan) :], True)
        plan = plan if plan and _work(*plan) < _work(single) else [single]
    values, errors, count = np.zeros(len(wanted)), np.zeros(len(wanted)), 0
    least = _POINTS_PER_ERROR * np.max(in_units(deviations, wanted))
    plan.sort(key=_work)
    for at, trial in enumerate(plan):
        # The total work is least if each term's share of the variance goes as the root of its work.
        share = np.sqrt((trial.work + 1) / _work(*plan[at:])).clip(0.1, 1)
        left = np.sqrt(np.maximum(wanted**2 - errors**2, wanted**2 / 2) * share)
        search, _, found = trial
        found.refined(left, search.budget, 0 if isinstance(search.term, Reweighted) else least)
        values, errors, count = values + found.mean, np.hypot(errors, found.errors), count + found.count
    # Scrambles can all agree on which side of a flat jump their nearest points lie.
    errors = np.maximum(errors, 2 * deviations / count)
    return Estimate(values[:-1], errors[:-1], values[-1], pilot, count)


def _frames(pilot: Nodes, wanted: Array) -> list[Array]:
    """The axes, which suit sums of functions of a few each; and the directions on which most depends."""
    urgency = in_units(pilot.reading.deviations, wanted[:-1]) ** 2
    matrix = np.tensordot(urgency, pilot.sensitivities, 1)
    return [np.eye(len(matrix))[np.argsort(-np.diag(matrix))], np.linalg.eigh(matrix)[1].T[::-1]]


class _Trial(NamedTuple):
    search: "_Search"
    layout: Layout
    found: Scrambles

    @property
    def needed(self) -> float:
        """The points that the errors wanted would take at the rate of plain Monte Carlo."""
        return self.found.count * self.found.shortfall(self.search.wanted) ** 2

    @property
    def work(self) -> float:
        return self.needed * self.search.term.cost


def _work(*plan: _Trial) -> float:
    """That of a sum of terms, when they share its error in the best way."""
    return sum(np.sqrt(trial.work + 1) for trial in plan) ** 2


@dataclass(frozen=True, eq=False)
class _Search:
    """For the layout on which a term reaches the errors `wanted` soonest."""

    term: Term
    wanted: Array
    budget: int
    largest: int
    rng: np.random.Generator

    def best(self, layouts: list[Layout], may_turn: bool) -> _Trial:
        """The last layout if it needs few points; else the best after lessons, which turn only the last."""
        first = self._tried(layouts[-1], _FIRST_POINTS)
        lessons, errors = min(first.needed, self.budget) / _LESSON_POINTS, first.found.errors
        if not lessons > _LESSON_SHARE:
            return first
        size = min(_LESSON_POINTS * (2 if lessons > _LESSON_SHARE**2 else 1), self.largest)
        urgency = (in_units(errors, self.wanted) / first.found.shortfall(self.wanted)) ** 2
        taught = (self._taught(own, 3 * (may_turn and own is layouts[-1]), urgency, size) for own in layouts)
        return min((self._tried(own, _FIRST_POINTS * len(layouts) ** 2) for own in taught), key=_work)

    def _read(self, layout: Layout, draws: list[Draw]) -> Iterator[Read]:
        u = [layout.placed(draw, self.term.mixture.means, self.term.mixture.factors) for draw in draws]
        return self.term.read(np.array(u), np.array([draw.masses.ravel() for draw in draws]))

    def _tried(self, layout: Layout, size: int) -> _Trial:
        def values(parts: Array) -> Array:
            draws = [layout.draw(part) for part in parts]
            return np.array([read.values for read in self._read(layout, draws)])

        return _Trial(self, layout, Scrambles(values, layout.frames.shape[1], size, self.largest, self.rng))

    def _taught(self, layout: Layout, turns: int, urgency: Array, size: int) -> Layout:
        """Each lesson turns the frames or cuts the slabs anew, or both, for the most urgent integrands."""
        for lesson in range(turns + 1):
            draw = layout.draw(sobol_uniforms(size, layout.frames.shape[1], self.rng))
            values = next(self._read(layout, [draw])).integrands()
            spreads = np.sqrt(values**2 @ draw.masses.ravel())
            worst = np.abs(values[urgency.argmax()])
            values = (values * (urgency / (spreads + 1e-300))[:, None]).reshape(-1, *draw.masses.shape)
            frames = layout.turned(draw, values) if lesson < turns else layout.frames
            layout = (layout.focused(draw, values) if lesson or not turns else layout).framed(frames)
            # Widening tames what grows without bound, and only adds noise to what has a flat top.
            layout = replace(layout, width=1.0) if np.sum(worst == worst.max()) > 1 else layout
        return layout
