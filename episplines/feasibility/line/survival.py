"""Rows about the probability beyond each edge: limits on the cdf, and on the hazard."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.feasibility.line.implied import hard
from episplines.feasibility.line.masses import Masses
from episplines.feasibility.rows import Rows
from episplines.inputs import Array


class Limits(NamedTuple):
    """lower <= P(X > at) <= upper; or the same of P(X >= at), where it `is_closed`."""

    at: Array
    is_closed: Array | bool
    lower: Array | float
    upper: Array | float
    owners: tuple[object, ...] = ()

    @property
    def table(self) -> Array:
        """Three rows: `at`, `lower` and `upper`."""
        return np.array(np.broadcast_arrays(self.at, self.lower, self.upper))


class Survival:
    """One more variable for each edge: the mass at or beyond it, without the declared atoms."""

    def __init__(self, masses: Masses) -> None:
        self.masses, self.cells, self.edges = masses, masses.cells, masses.cells.edges
        self.columns = masses.size + np.arange(len(self.edges))
        self._has_point = np.isin(self.edges, masses.points)
        self._point = np.where(self._has_point, self.cells.size - 1 + np.cumsum(self._has_point), 0)

    def definition(self) -> Rows:
        """Each variable is the next one, plus the masses in between."""
        cells, count = self.cells, self.cells.degree + 1
        has_cell = np.append(cells.kept, False)
        own = (np.cumsum(has_cell)[:, None] - 1).clip(0) * count + np.arange(count)
        tail = self.masses.tail_mass(1)
        following = np.append(self.columns[1:], tail or [0])
        has_next = np.append(np.ones(len(self.edges) - 1), bool(tail))
        values = [-np.ones(len(self.edges)), has_next, self._has_point, np.outer(has_cell, np.ones(count))]
        return Rows(
            np.column_stack(values), np.column_stack([self.columns, following, self._point, own]), 0, 0
        )

    def limited(self, limits: Limits) -> Rows:
        """The rows for limits at edges. Those elsewhere lie outside the support, and see only atoms."""
        at, masses = limits.at, self.masses
        edge = np.searchsorted(self.edges, at - 32 * np.spacing(np.abs(at)))
        is_before, edge = edge < len(self.edges), edge.clip(max=len(self.edges) - 1)
        is_open = np.logical_not(limits.is_closed) & is_before & (at >= self.edges[0])
        atoms = (masses.atoms > at[:, None]) | ((masses.atoms == at[:, None]) & np.c_[limits.is_closed])
        first = self.cells.size + len(masses.points)
        values = np.column_stack([is_before, -1.0 * (is_open & self._has_point[edge]), atoms])
        others = np.tile(first + np.arange(len(masses.atoms)), (len(at), 1))
        columns = np.column_stack([self.columns[edge], self._point[edge], others])
        return Rows(values, columns, limits.lower, limits.upper, 1.0, limits.owners)

    def stated(self) -> Iterator[Limits]:
        """The facts about the cdf, at the edges. For a witness, they hold between the edges too."""
        facts = self.masses.frame.facts
        for margin in facts.margins:
            beyond = 1 - margin.cdf(self.edges)
            yield Limits(self.edges, False, beyond, beyond, (margin.source,))
        for curve in hard(facts.curves):
            if curve.of == "hazard":
                continue
            x = self.edges[(self.edges >= curve.region.lower[0]) & (self.edges <= curve.region.upper[0])]
            heights = curve.height(x[:, None])
            heights, is_floor = (
                (heights, curve.is_floor) if curve.of == "sf" else (1 - heights, not curve.is_floor)
            )
            if self.cells.is_inner and is_floor:
                heights = np.append(heights[:1], np.maximum(heights[1:], heights[:-1]))
            elif self.cells.is_inner:
                heights = np.append(np.minimum(heights[1:], heights[:-1]), heights[-1:])
            heights = np.nan_to_num(heights, nan=not is_floor).clip(-1, 2)
            yield Limits(
                x, False, heights if is_floor else -np.inf, np.inf if is_floor else heights, (curve.source,)
            )

    @cached_property
    def hazard_terms(self) -> tuple[Array, Array, Array]:
        """Columns, and values that integrate the density and the survival against polynomials.

        These are one degree below the cells', which makes both exact. Their ratios are local averages of
        the hazard, and are monotone wherever it is.
        """
        cells, degree, atoms = self.cells, self.cells.degree, self.masses.atoms
        j, k = np.arange(degree)[:, None], np.arange(degree + 2 + len(atoms))
        failures = ((k == j) * (degree - j) + (k == j + 1) * (j + 1)) / degree
        exposure = cells.widths[:, None, None] / degree * (k > j)
        exposure[..., degree + 2 :] *= atoms >= cells.ends[:, None, None]
        at_atoms = np.tile(cells.size + len(self.masses.points) + np.arange(len(atoms)), (len(cells.ends), 1))
        own = np.arange(cells.size).reshape(-1, degree + 1)
        columns = np.repeat(np.column_stack([own, self.columns[1:][cells.kept], at_atoms]), degree, axis=0)
        return columns, np.tile(failures, (len(own), 1)), exposure.reshape(-1, len(k))

    def averages_within(self, lower: float, upper: float) -> Array:
        """Which averages of the hazard lie inside [lower, upper]."""
        return np.repeat(self.cells.within(lower, upper), self.cells.degree)

    def stated_hazards(self) -> tuple[Array, Array]:
        """The floor and the ceiling of each average of the hazard."""
        facts, cells = self.masses.frame.facts, self.cells
        floor, ceiling = np.zeros(len(cells.starts)), np.full(len(cells.starts), np.inf)
        for curve in hard(facts.curves):
            if curve.of == "hazard" and not facts.lattices:
                heights = curve.height(cells.samples.reshape(-1, 1)).reshape(cells.samples.shape)
                inside = cells.within(*span(curve.region, facts)) & np.isfinite(heights).all(axis=1)
                lower, upper = cells.enclosure(np.where(inside[:, None], heights, 0)[None])
                if curve.is_floor:
                    floor = np.maximum(floor, lower.reshape(len(floor), -1).min(axis=1))
                else:
                    most = upper.reshape(len(floor), -1).max(axis=1)
                    ceiling = np.where(inside, np.minimum(ceiling, most), ceiling)
        return np.repeat(floor, cells.degree), np.repeat(ceiling, cells.degree)

    def stated_decays(self) -> Iterator[tuple[float, float]]:
        """Places, and rates that the stated floors keep the hazard above from there on for ever."""
        facts, cells = self.masses.frame.facts, self.cells
        far = [tail.x for side, tail, _ in self.masses.tails if side == 1]
        for curve in [] if facts.lattices or not far else hard(facts.curves):
            if curve.of == "hazard" and curve.is_floor and np.isinf(curve.region.upper[0]):
                starts = cells.starts[cells.starts >= curve.region.lower[0]]
                for start in starts[:1] if curve.constant else starts[::4]:
                    x = np.append(cells.samples[cells.starts >= start], far)
                    if (rate := float(curve.height(x[:, None]).min())) > 0:
                        yield start, rate

    def ageing_floors(self, limits: Sequence[Limits], start: float) -> tuple[Array, Array]:
        """Places, and floors for a hazard that rises from `start`: its least average before each."""
        at, lower, upper = np.hstack([some.table for some in limits])
        first, last = (at >= start) & (lower > 0), (upper > 0) & (upper < 1)
        spans = at[last] - at[first, None]
        rates = np.log(lower[first, None] / upper[last]) / np.where(spans > 0, spans, np.inf)
        return at[last], rates.max(axis=0, initial=0)

    def hazard_rows(self, floor: Array, ceiling: Array, owners: Sequence[object]) -> Iterator[Rows]:
        """The rows that keep each average of the hazard within its limits."""
        columns, failures, exposure = self.hazard_terms
        yield Rows(
            failures - floor[:, None] * exposure, columns, np.where(floor > 0, 0, -np.inf), owners=owners
        )
        is_set = np.isfinite(ceiling)
        values = failures - np.where(is_set, ceiling, 0)[:, None] * exposure
        yield Rows(values, columns, upper=np.where(is_set, 0, np.inf), owners=owners)
