"""Proofs of infeasibility for masses on given points, whose rows are dense and one-sided."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from episplines.feasibility.program import Solver
from episplines.feasibility.rows import Rows, Variables
from episplines.inputs import Array


class Block(NamedTuple):
    """matrix @ masses <= limit + give * miss, on behalf of the constraints in `owners`."""

    matrix: Array
    limit: Array | float = 0.0
    give: Array | float = 0.0
    owners: Sequence[object] = ()


class Verdict(NamedTuple):
    """A proven lower bound on the miss, the masses that come nearest, and whom the proof rests on."""

    miss: float
    masses: Array
    suspects: list[Any]


def unit_mass(count: int) -> Block:
    """The rows that make `count` masses a distribution."""
    return Block(np.ones(count) * np.array([[1.0], [-1.0]]), np.array([1.0, -1.0]), 1.0)


def least_miss(blocks: Sequence[Block], floor: float = 0.0) -> Verdict:
    """The least miss, down to `floor`, with which non-negative masses of total about 1 meet `blocks`.

    Only as much of a positive miss is returned as its certificate proves.
    """
    rows = [Rows(np.atleast_2d(b.matrix), None, -np.inf, b.limit, b.give, b.owners) for b in blocks]
    count = rows[0].values.shape[1]
    found = Solver().least_miss(rows, Variables(np.ones(count), np.ones(count, bool)), floor)
    return Verdict(found.bound, found.masses, found.suspects)
