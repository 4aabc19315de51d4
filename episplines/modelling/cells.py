"""The splines on a mesh as densities: their standard units, their quadratures and their distributions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from episplines.constraints import Constraint, Declarations, Facts, records
from episplines.constraints.base import frozen
from episplines.constraints.coupling import martingale_statistics
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.cubature import NO_LINES, crossings, grid_points, product_rule, refine
from episplines.numerics.frame import Frame
from episplines.numerics.quadrature import gauss, resolve
from episplines.splines.domains import Domain, Interval, Rectangle
from episplines.splines.grid import Design, Grid
from episplines.splines.mesh import Mesh
from episplines.splines.plane import PlaneBasis

_WIDTH = 6.0
"""A mesh is taken to span this many standard deviations."""
_NODES = 8


@frozen
class OnMesh(Constraint):
    """What a mesh says by itself: the density is zero beyond it, and may break at its jumps."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    jumps: tuple[float, ...]

    def declare(self, facts: Declarations) -> None:
        facts.restrict_support(self.lower, self.upper)
        for at in self.jumps:
            facts.permit_jump(at)

    def __repr__(self) -> str:
        lower, upper = (end[0] if len(end) == 1 else end for end in (self.lower, self.upper))
        return f"the mesh from {lower} to {upper}"


class Cells:
    """The splines of `given`, in a `domain` with the same parameters whose units suit a density."""

    def __init__(self, given: Domain, labels: tuple[str, ...] | None) -> None:
        self.given, self.labels, self.ends = given, labels, given.ends
        self.dimension, self.size = len(given.lines), given.basis.size
        self.centre, self.widths = self.ends.mean(axis=0), np.ptp(self.ends, axis=0)
        self.volume = float(self.widths.prod())
        self.order = given.lines[0].space.order
        self.masses = given.masses()
        self.sizes = 1 / (self.masses * self.size)
        """The parameters of the density that has the same mass in each."""
        jumps = given.lines[0].space.jumps.tolist() if self.dimension == 1 else []
        self.fact = OnMesh(tuple(self.ends[0].tolist()), tuple(self.ends[1].tolist()), tuple(jumps))

    @cached_property
    def domain(self) -> Domain:
        if self.dimension == 1:
            return Interval(self.given.basis, self.volume / _WIDTH)
        frame = Frame(self.centre, np.diag(_WIDTH / self.widths))
        first, second = (
            Mesh((line.landmarks - self.centre[axis]) * frame.matrix[axis, axis])
            for axis, line in enumerate(self.given.lines)
        )
        return Rectangle(PlaneBasis((first, second), self.given.basis.order, frame=frame))

    def facts(self, constraints: Any, tunable: bool = False) -> Facts:
        """What the constraints say of a density on this mesh."""
        return Facts.collect([constraints, self.fact], self.dimension, self.labels, tunable)

    def slopes(self, points: Array, axis: int) -> sparse.csr_array:
        """The map from parameters to the derivative along an axis."""
        return self.given.rows(points, 1 if self.dimension == 1 else (1 - axis, axis))

    def rule(self, count: int, edges: Sequence[Array] = (), kinks: Array = NO_LINES) -> tuple[Array, Array]:
        """The (m, d) points and weights of Gauss's rule on each cell, or on each panel between `edges`."""
        edges = edges or [line.landmarks for line in self.given.lines]
        if self.dimension == 1:
            nodes, weights = gauss(edges[0], count)
            return nodes[:, None], weights
        rule = product_rule((edges[0], edges[1]), count, kinks, lambda points: np.ones(len(points), bool))
        return rule.points, rule.weights

    def grid(self, points: Array, weights: Array) -> Grid:
        """A quadrature as the driver takes it."""
        design = Design(self.given.rows(points))
        return Grid(points, weights, design, lambda axis: Design(self.slopes(points, axis)))

    def panels(
        self, function: Callable[[Array], Array], kinks: Array, tolerance: float = 1e-12
    ) -> list[Array]:
        """The cells, cut until polynomials follow `function`, which may bend on the planes `kinks`."""
        edges = []
        for axis, line in enumerate(self.given.lines):
            upright = kinks[np.count_nonzero(kinks[:, :-1], axis=1) == 1]
            upright = upright[upright[:, axis] != 0]
            cuts = np.clip(upright[:, -1] / upright[:, axis], *self.ends[:, axis])
            edges.append(np.union1d(line.landmarks, cuts))
        if self.dimension == 1:
            return [resolve(lambda x: function(x[:, None]), edges[0], tolerance).edges]

        def on_panels(pair: tuple[Array, Array]) -> Array:
            nodes = gauss(pair[0], _NODES)[0], gauss(pair[1], _NODES)[0]
            smooth = ~crossings(pair, kinks)[1].any(axis=2).repeat(_NODES, 0).repeat(_NODES, 1)
            return (function(grid_points(nodes)).reshape(smooth.shape) * smooth)[None]

        return list(refine(on_panels, (edges[0], edges[1]), _NODES, tolerance))

    def expectation(
        self, function: Callable[[Array], Array], kinks: Array, name: str
    ) -> tuple[Array, float, float]:
        """(row, mean, deviation), where the function less its mean integrates to row @ parameters.

        The mean and the deviation are under the uniform density.
        """
        points, weights = self.rule(_NODES + self.order // 2, self.panels(function, kinks), kinks)
        values = function(points)
        if not np.isfinite(values).all():
            point = points[~np.isfinite(values)][0].squeeze().tolist()
            raise InputError(f"{name} is not finite at {point}; use a mesh that avoids that")
        mean = float(weights @ values / self.volume)
        deviation = float(np.linalg.norm(np.sqrt(weights / self.volume) * (values - mean)))
        is_constant = deviation <= 1e-14 * abs(mean)
        row = (weights * (values - mean) * (not is_constant)) @ self.given.rows(points)
        return row, mean, (abs(mean) or 1.0) if is_constant else deviation

    def drifts(self, facts: Facts) -> tuple[records.StatisticBound, ...]:
        """The expectations that stand for the martingales, about one for each cell of the earlier column."""
        lines = self.given.lines
        found = (martingale_statistics(fact, lines[fact.earlier].landmarks, 2) for fact in facts.martingales)
        return tuple(bound for bounds in found for bound in bounds)

    def moment(self, *axes: int) -> Array:
        """The row that integrates the product of these coordinates, each as (x - centre) / width."""
        factors = []
        for axis, line in enumerate(self.given.lines):
            nodes, weights = gauss(line.landmarks, self.order // 2 + 2)
            powers = ((nodes - self.centre[axis]) / self.widths[axis]) ** axes.count(axis)
            factors.append((weights * powers) @ line.space.local(nodes).sparse())
        return reduce(np.kron, factors) @ self.given.lift

    def shares(self, axis: int, x: Array, above: bool = False) -> Array:
        """The rows of the probability that one coordinate lies below each x, or above it."""
        rows = self.partial_masses(axis, x, above)
        return rows @ self.onto(axis)

    def partial_masses(self, axis: int, x: Array, above: bool = False) -> Array:
        """The integral of each function of one axis, below each x or above it."""
        space = self.given.lines[axis].space
        x = np.clip(x, *self.ends[:, axis])
        cell = space.mesh.locate(x)
        starts, ends = space.mesh.breakpoints[:-1], space.mesh.breakpoints[1:]
        unit_nodes, unit_weights = gauss(np.array([0.0, 1.0]), self.order // 2 + 1)

        def within(cell: Array, lower: Array, upper: Array) -> Array:
            t = (lower - starts[cell])[:, None] + (upper - lower)[:, None] * unit_nodes
            powers = (t / space.mesh.widths[cell, None])[..., None] ** np.arange(space.order + 1)
            values = np.einsum("q,mqj,jrm->mr", unit_weights, powers, space.powers[..., cell])
            rows = np.zeros((len(cell), space.size))
            np.put_along_axis(rows, space.columns[cell], values * (upper - lower)[:, None], axis=1)
            return rows

        whole = within(np.arange(space.mesh.cells), starts, ends)
        padded = np.vstack([np.zeros(space.size), whole[::-1] if above else whole]).cumsum(axis=0)
        if above:
            return padded[space.mesh.cells - 1 - cell] + within(cell, x, ends[cell])
        return padded[cell] + within(cell, starts[cell], x)

    def onto(self, axis: int) -> sparse.csr_array:
        """The map from parameters to the coefficients of one coordinate's density."""
        factors = [
            sparse.eye_array(line.size) if other == axis else sparse.csr_array(line.space.masses[None])
            for other, line in enumerate(self.given.lines)
        ]
        return sparse.csr_array(reduce(sparse.kron, factors)) @ self.given.lift
