"""Several problems as one: their coefficients side by side, and the order's bonds between neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from episplines.estimation.problem import Evaluation, Problem
from episplines.estimation.related.bonds import Bond, Nodes, Profile, bonds_of
from episplines.estimation.related.orders import Order
from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, dense, stack
from episplines.solvers.backends import Backend
from episplines.solvers.driver import minimise
from episplines.solvers.problem import Region, Solution
from episplines.solvers.step import Move, Step, screened

_DUST = 1e-9


class _DenseWhereNeeded:
    """Gives a back end the few rows that matter, as an array: they are too full for its sparse method."""

    def __init__(self, backend: Backend) -> None:
        self.name, self.has_extras, self._backend = backend.name, backend.has_extras, backend

    def solve(self, step: Step) -> Move | None:
        return screened(step, lambda part: self._backend.solve(replace(part, matrix=dense(part.matrix))))


@dataclass(frozen=True, eq=False)
class Stack:
    """Minimise the members' objectives, each weighed by its observations: see `solvers.problem.Program`."""

    members: Sequence[Problem]
    order: Order
    nodes: Nodes
    margin: float

    @cached_property
    def is_linear(self) -> bool:
        """Whether the bonds are rows, rather than smooth constraints."""
        return self.order.is_linear and not any(member.link.is_log for member in self.members)

    @cached_property
    def weights(self) -> Array:
        sizes = np.array([member.size for member in self.members], float)
        return sizes / sizes.mean()

    @cached_property
    def _offsets(self) -> Array:
        return np.cumsum([0, *(len(member.start) for member in self.members)])

    def split(self, x: Array) -> list[Array]:
        """Each member's coefficients."""
        return np.split(x, self._offsets[1:-1])

    def placed(self, matrix: Matrix, first: int) -> Matrix:
        """Rows on the coefficients from the `first` member's on, as rows on all."""
        rows, shape = sparse.csr_array(matrix), (matrix.shape[0], self._offsets[-1])
        return sparse.csr_array((rows.data, rows.indices + self._offsets[first], rows.indptr), shape)

    def profiles(self, points: Iterable[Evaluation]) -> Iterator[Profile]:
        for places, point in zip(self.nodes.places, points, strict=True):
            yield Profile(self.order, self.nodes.z, places, point.field)

    def _first_profiles(self) -> Iterator[Profile]:
        return self.profiles(member.at(member.start) for member in self.members)

    @cached_property
    def bonds(self) -> list[Bond]:
        return bonds_of(self.order, self._first_profiles(), self.nodes, self.margin)

    @property
    def smooth_bonds(self) -> list[Bond]:
        return [] if self.is_linear else self.bonds

    @property
    def _limited(self) -> list[Problem | Bond]:
        return [*self.members, *self.smooth_bonds]

    @cached_property
    def scale(self) -> Array:
        return np.concatenate([member.scale for member in self.members])

    @cached_property
    def lower(self) -> Array:
        return np.hstack([part.lower for part in self._limited])

    @cached_property
    def upper(self) -> Array:
        return np.hstack([part.upper for part in self._limited])

    def _then_bonds(self, own: list[Array], value: float) -> Array:
        return np.concatenate([*own, np.full(len(self.lower) - sum(map(len, own)), value)])

    @cached_property
    def softness(self) -> Array:
        return self._then_bonds(
            [w * part.softness for w, part in zip(self.weights, self.members, strict=True)], np.inf
        )

    @cached_property
    def firmness(self) -> Array:
        # One bond can hold back a whole run of members.
        return self._then_bonds([member.firmness for member in self.members], len(self.members) / 2)

    @cached_property
    def region(self) -> Region:
        regions = [member.whole_region for member in self.members]
        rows = [
            block._replace(matrix=self.placed(block.matrix, index), softness=weight * block.softness)
            for index, (weight, region) in enumerate(zip(self.weights, regions, strict=True))
            for block in region.rows
        ]
        if self.is_linear:
            pairs = enumerate(zip(self.bonds, pairwise(self._first_profiles()), strict=True))
            for index, (bond, pair) in pairs:
                block = bond.as_rows(self.order, *pair)
                rows.append(block._replace(matrix=self.placed(block.matrix, index)))
        ties = [self.placed(own.ties, index) for index, own in enumerate(regions) if own.ties is not None]
        return Region(rows, ties=stack(ties) if ties else None, sparse_rows=True)

    def at(self, x: Array) -> StackEvaluation:
        return StackEvaluation(
            self, [part.at(own) for part, own in zip(self.members, self.split(x), strict=True)]
        )

    def solve(self, backend: Backend, start: Array | None = None) -> Solution:
        """A local optimum, by sequential quadratic programming."""
        first = np.concatenate([member.start for member in self.members]) if start is None else start
        runs = [1] * sum(len(part.lower) for part in self.members) + [len(b.lower) for b in self.smooth_bonds]
        return minimise(self, self.region, first, _DenseWhereNeeded(backend), np.array(runs, int))

    def split_pulls(self, multipliers: Array) -> tuple[list[Array], list[Array]]:
        """The multipliers of each member's smooth constraints, and of each bond's."""
        runs = np.split(multipliers, np.cumsum([len(part.lower) for part in self._limited]))
        return runs[: len(self.members)], runs[len(self.members) : -1]

    def parts(self, solution: Solution) -> Iterator[Solution]:
        """The solution as each member's own, with multipliers on the scale of its own objective."""
        rows, own = iter(solution.row_multipliers), self.split_pulls(solution.multipliers)[0]
        for member, weight, point, pulls in zip(
            self.members, self.weights, solution.point.parts, own, strict=True
        ):
            row_pulls = [next(rows) / weight for _ in member.whole_region.rows]
            yield solution._replace(point=point, row_multipliers=row_pulls, multipliers=pulls / weight)

    def binding(self, solution: Solution) -> list[bool]:
        """For each pair of neighbours, whether the order shaped them."""
        rows, smooth = (
            solution.row_multipliers[len(self.region.rows) - len(self.bonds) :],
            self.split_pulls(solution.multipliers)[1],
        )
        return [bool(np.abs(pulls).sum() > _DUST) for pulls in (rows if self.is_linear else smooth)]


class StackEvaluation:
    """A stack at one set of coefficients: see `solvers.problem.Point`."""

    def __init__(self, stack: Stack, parts: list[Evaluation]) -> None:
        self.stack, self.parts = stack, parts
        self.x = np.concatenate([part.x for part in parts])
        self.objective = float(stack.weights @ [part.objective for part in parts])
        self._profiles = [] if stack.is_linear else list(stack.profiles(parts))
        self._bonded = list(zip(stack.smooth_bonds, pairwise(self._profiles), strict=True))
        self.values = np.hstack(
            [*(part.values for part in parts), *(b.values(*pair) for b, pair in self._bonded)]
        )

    def derivatives(self) -> tuple[Array, Array]:
        gradients, jacobians = zip(*(part.derivatives() for part in self.parts), strict=True)
        blocks = [*enumerate(jacobians), *enumerate(bond.jacobian(*pair) for bond, pair in self._bonded)]
        jacobian = np.vstack([dense(self.stack.placed(block, index)) for index, block in blocks])
        return np.concatenate(
            [w * part for w, part in zip(self.stack.weights, gradients, strict=True)]
        ), jacobian

    def hessians(self, multipliers: Array) -> tuple[Array, Array | None]:
        own, on_bonds = self.stack.split_pulls(multipliers)
        convex, remainders = [], []
        for weight, part, pulls in zip(self.stack.weights, self.parts, own, strict=True):
            first, rest = part.hessians(pulls / weight)
            convex.append(weight * dense(first))
            remainders.append(0 * convex[-1] if rest is None else weight * dense(rest))
        on_profiles = np.zeros((len(self._profiles), len(self.stack.nodes.z)))
        for index, (bond, pulls) in enumerate(zip(self.stack.smooth_bonds, on_bonds, strict=True)):
            on_profiles[index : index + 2, bond.chosen] += np.outer([-1, 1], pulls / bond.units)
        for remainder, profile, pulls in zip(remainders, self._profiles, on_profiles, strict=False):
            if pulls.any():
                remainder += profile.curvature(pulls)
        return block_diag(*convex), block_diag(*remainders) if any(map(np.any, remainders)) else None
