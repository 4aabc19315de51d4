"""What the driver asks of a problem, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, Protocol

import numpy as np

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, Square
from episplines.solvers.cones import Cones


class Rows(NamedTuple):
    """lower <= matrix @ x <= upper, on behalf of `owner`.

    With a finite `softness` they may be missed, at a cost of softness * (the worst miss)^2 / 2.
    """

    matrix: Matrix
    lower: Array | float
    upper: Array | float
    owner: Any = None
    softness: float = np.inf


@dataclass(frozen=True)
class Region:
    """The convex part of the constraints. `ties` are rows that x must keep at exactly zero.

    With `sparse_rows` they are too many to make dense, though the Hessian is.
    """

    rows: Sequence[Rows]
    cones: Cones | None = None
    ties: Matrix | None = None
    sparse_rows: bool = False


class Point(Protocol):
    """A problem evaluated at `x`: its objective and the `values` of its smooth constraints."""

    x: Array
    objective: float
    values: Array

    def derivatives(self) -> tuple[Array, Array]:
        """The objective's gradient and the smooth constraints' Jacobian."""

    def hessians(self, multipliers: Array) -> tuple[Square, Square | None]:
        """The Lagrangian's Hessian as a positive semidefinite part and a remainder, if any.

        If the first is a `SparseForm`, the default back end takes time linear in the size.
        """


class Program(Protocol):
    """Minimise a smooth objective of about unit size, with lower <= point.values <= upper.

    `scale` is the size of a notable change in each variable. `softness` is as in `Rows`, for each smooth
    constraint. `firmness` is the relative price of missing a hard one on the way; infinite if never.
    """

    @property
    def scale(self) -> Array: ...
    @property
    def lower(self) -> Array: ...
    @property
    def upper(self) -> Array: ...
    @property
    def softness(self) -> Array: ...
    @property
    def firmness(self) -> Array: ...

    def at(self, x: Array) -> Point:
        """Evaluate at `x`, or at an equivalent point that the problem prefers."""


class Outcome(Enum):
    """How a solve ended. Only a proof elsewhere can turn BLOCKED into a claim of infeasibility."""

    SOLVED = "converged"
    FEASIBLE = "met the constraints, but stopped short of the optimum"
    BLOCKED = "found no way to meet all the constraints"
    STALLED = "stopped making progress"


class Solution(NamedTuple):
    """The last point, with the multipliers of each `Rows`, of the smooth constraints and of the cones.

    `miss` is the worst miss of a hard smooth constraint.
    """

    outcome: Outcome
    point: Any
    cost: float
    row_multipliers: list[Array]
    multipliers: Array
    cone_multipliers: Array
    steps: int
    miss: float

    @property
    def is_feasible(self) -> bool:
        """Whether the solver believes that the point meets the constraints."""
        return self.outcome in (Outcome.SOLVED, Outcome.FEASIBLE)
