"""The rows of a linear program over masses, and the check of its certificates.

The solver's word is never taken. Any prices y on the rows l <= A v <= u give, for 0 <= v <= caps,

    cost @ v >= min(y l, y u) + min(cost - y A, 0) @ caps,

and only that number, computed here from the unscaled rows, is reported. With no cost, a positive value
proves that the rows cannot hold.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from episplines.inputs import Array

_CANCELLATION = 1e-10
"""The share of a sum's terms that the check puts down to rounding. The bound gives way by as much."""


class Rows(NamedTuple):
    """lower - give * miss <= sum(values * v[columns]) <= upper + give * miss, on behalf of `owners`.

    `values` is (rows, entries). Without `columns`, the entries are those of the first variables. With `rows`,
    both are flat lists of entries, sorted by row, and `lower` has one number for each row.
    """

    values: Array
    columns: Array | None = None
    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    give: Array | float = 0.0
    owners: Sequence[object] = ()
    rows: Array | None = None


def between(
    lower: Array, upper: Array, least: float, most: float, owners: Sequence[object]
) -> Iterator[Rows]:
    """least <= an expectation <= most, given rows that bound it from below and from above."""
    if np.array_equal(lower, upper):
        yield Rows(lower, None, least, most, 1.0, owners)
        return
    if np.isfinite(most):
        yield Rows(lower, None, -np.inf, most, 1.0, owners)
    if np.isfinite(least):
        yield Rows(upper, None, least, np.inf, 1.0, owners)


class Variables(NamedTuple):
    """Numbers from zero to `caps`. Those that `are_masses` add up to 1 at most."""

    caps: Array
    are_masses: Array
    least_sizes: Array | float = 1.0
    """How much a unit of each must count for at least, where rows compare masses that are all small."""


class Matrix:
    """Blocks of rows as one list of entries, sorted by row."""

    def __init__(self, blocks: Sequence[Rows], variables: Variables) -> None:
        self.blocks, self.variables, self.width = blocks, variables, len(variables.caps)
        counts = [len(block.values) if block.rows is None else np.size(block.lower) for block in blocks]
        self.height, self.block_of = sum(counts), np.repeat(np.arange(len(blocks)), counts)
        self.lower, self.upper, self.give = np.empty((3, self.height))
        entries, start = [], 0
        for block, count in zip(blocks, counts, strict=True):
            part = slice(start, start + count)
            self.lower[part], self.upper[part], self.give[part] = block.lower, block.upper, block.give
            used = np.nonzero(block.values)
            rows = used[0] if block.rows is None else block.rows[used]
            entries.append(
                (start + rows, used[1] if block.columns is None else block.columns[used], block.values[used])
            )
            start += count
        self.rows, self.columns, self.values = map(np.concatenate, zip(*entries, strict=True))
        self.is_dense = np.repeat([block.columns is None for block in blocks], counts)

    @cached_property
    def caps_and_reach(self) -> tuple[Array, Array]:
        """The caps, lowered by what each dense row allows on its own; and each column's largest entry."""
        caps, are_masses = self.variables.caps.copy(), self.variables.are_masses
        dense = np.zeros((self.is_dense.sum(), self.width))
        within = self.is_dense[self.rows]
        dense[np.cumsum(self.is_dense)[self.rows[within]] - 1, self.columns[within]] = self.values[within]
        limits = np.concatenate([self.upper[self.is_dense], -self.lower[self.is_dense]])
        rows = np.vstack([dense, -dense])[np.isfinite(limits)]
        others = rows[:, ~are_masses]
        room = limits[np.isfinite(limits)] - rows[:, are_masses].min(axis=1, initial=0)
        room -= np.where(others < 0, others * caps[~are_masses], 0).sum(axis=1)
        allowed = np.where(rows > 0, np.maximum(room, 1e-9)[:, None] / rows, np.inf)
        return np.minimum(caps, allowed.min(axis=0, initial=np.inf)), np.abs(dense).max(axis=0, initial=0)

    def caps_and_sizes(self, cost: Array) -> tuple[Array, Array]:
        """The caps, and scales for the columns that keep both a far mass and its moments in sight."""
        caps, reach = self.caps_and_reach
        sizes = np.where(np.isinf(caps), np.maximum(reach, np.abs(cost)), np.maximum(1 / caps, reach / 1e6))
        return caps, np.maximum(sizes, self.variables.least_sizes)

    def proven(self, cost: Array, prices: Array, caps: Array, masses: Array) -> tuple[float, Array]:
        """The bound that `prices` prove, and by how much they undercut each cost.

        A price that is mere noise ruins the bound if it pays for an unlimited variable, so such go.
        """
        bound, short = self._proven(cost, prices, caps, masses)
        if bound == -np.inf:
            pays = (np.isinf(caps) & (short > 0))[self.columns] & (prices[self.rows] * self.values > 0)
            kept = np.bincount(self.rows[pays], minlength=self.height) == 0
            bound = self._proven(cost, prices * kept, caps, masses)[0]
        return bound, short

    def _proven(self, cost: Array, prices: Array, caps: Array, masses: Array) -> tuple[float, Array]:
        limits = np.where(prices > 0, self.lower, self.upper)
        prices, limits = np.where(np.isfinite(limits), [prices, limits], 0)
        terms = prices[self.rows] * self.values
        sizes = np.abs(cost) + np.bincount(self.columns, np.abs(terms), self.width)
        short = np.maximum(np.bincount(self.columns, terms, self.width) - cost - _CANCELLATION * sizes, 0)
        losses, are_masses = np.where(short > 0, short * caps, 0), self.variables.are_masses
        loss = min(losses[are_masses].sum(), short[are_masses].max(initial=0)) + losses[~are_masses].sum()
        rounding = _CANCELLATION * (np.minimum(sizes, 1e3) @ masses + 10 * np.abs(prices) @ np.abs(limits))
        return float(prices @ limits - loss - rounding), short

    def slacks(self, cost: Array, prices: Array) -> Array:
        """Each variable's cost, less what the prices pay for it."""
        return cost - np.bincount(self.columns, prices[self.rows] * self.values, self.width)

    def restricted(self, kept: Array) -> "Matrix":
        """The same rows over some of the variables."""
        part = self._with_entries(kept[self.columns])
        part.columns, part.width = (np.cumsum(kept) - 1)[part.columns], int(kept.sum())
        part.variables = Variables(self.variables.caps[kept], self.variables.are_masses[kept])
        return part

    def without(self, is_dropped: Array) -> "Matrix":
        """The same, with some rows emptied."""
        part = self._with_entries(~is_dropped[self.rows])
        part.lower, part.upper = np.where(is_dropped, [[-np.inf], [np.inf]], [self.lower, self.upper])
        part.give = self.give * ~is_dropped
        return part

    def _with_entries(self, used: Array) -> "Matrix":
        part = copy(self)
        part.rows, part.columns, part.values = self.rows[used], self.columns[used], self.values[used]
        vars(part).pop("caps_and_reach", None)
        return part

    def blamed(self, prices: Array) -> list[object]:
        """The owners of the rows that have a price."""
        return [owner for at in np.unique(self.block_of[prices != 0]) for owner in self.blocks[at].owners]


def slacks(cost: Array, blocks: Sequence[Rows], variables: Variables, prices: Array) -> tuple[Array, Array]:
    """Each variable's cost less what the prices pay for it, and about the most that the variable can be."""
    with np.errstate(all="ignore"):
        matrix = Matrix(blocks, variables)
        return matrix.slacks(cost, prices), variables.caps / np.maximum(matrix.caps_and_reach[1], 1)
