"""One face for the spline bases of both dimensions, for those who model with the spline itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from episplines.constraints import records
from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_finite
from episplines.splines.blocks import Blocks, Bounds, axis_conditions, curvature_conditions
from episplines.splines.certificates import derivative_conditions
from episplines.splines.line import LineBasis
from episplines.splines.mesh import Mesh
from episplines.splines.plane import PlaneBasis, local_rows
from episplines.splines.solved import Spline
from episplines.splines.space import MAX_ORDER, SplineSpace
from episplines.splines.surface import Surface, read_pairs, read_partial

MAX_PARAMETERS = 5000


class Domain(ABC):
    """A basis, seen through (m, d) points in the user's x. It is a product of `lines`, then `lift`ed."""

    basis: Any
    lines: Sequence[LineBasis]
    lift: sparse.csr_array

    @abstractmethod
    def read(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        """A user's points as (m, d), and the shape that one result for each should take."""

    @abstractmethod
    def rows(self, points: Array, derivative: Any = None) -> sparse.csr_array:
        """The map from parameters to the values, or to a derivative, at `points`."""

    @abstractmethod
    def integral(self, lower: Array, upper: Array) -> Array:
        """The row that integrates over a box within the mesh."""

    @abstractmethod
    def roughness_root(self, derivative: int) -> sparse.csr_array:
        """R such that |R @ parameters|^2 is the roughness."""

    @abstractmethod
    def solved(self, parameters: Array) -> Any:
        """The spline with these parameters."""

    @abstractmethod
    def bound(
        self, bound: records.DerivativeBound, jumps: Sequence[float]
    ) -> tuple[list[Bounds], list[Blocks]]:
        """The conditions for a bound on a derivative of the spline."""

    def to_mesh(self, points: Array) -> Array:
        """Points x in the coordinates of `lines`."""
        return points

    def from_mesh(self, points: Array) -> Array:
        """The inverse of `to_mesh`."""
        return points

    def box(self, region: records.Box) -> tuple[Array, Array]:
        """A box in the coordinates of `lines` that holds `region`."""
        return region.lower, region.upper

    def check_inside(self, points: Array, tails: bool = True) -> None:
        """Raise InputError for a point beyond the mesh, unless `tails` count and there is one."""
        for at, line in zip(self.to_mesh(points).T, self.lines, strict=True):
            slack = 1e-12 * np.abs(line.landmarks).max()
            for side, tail in enumerate(line.tails):
                beyond = (2 * side - 1) * (at - line.landmarks[-side]) > slack
                if beyond.any() and not (tails and tail):
                    ends = self.from_mesh(np.array([line.landmarks[[0, -1]] for line in self.lines]).T)
                    point, lower, upper = (p.squeeze().tolist() for p in (points[beyond.argmax()], *ends))
                    raise InputError(
                        f"the point {point} lies outside the mesh, which runs from {lower} to {upper}"
                    )


class Interval(Domain):
    """A basis on the line."""

    def __init__(self, basis: LineBasis) -> None:
        self.basis, self.lines, self.lift = basis, [basis], sparse.eye_array(basis.size, format="csr")

    def read(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        points = as_finite(x, "x")
        return points.reshape(-1, 1), points.shape

    def rows(self, points: Array, derivative: Any = None) -> sparse.csr_array:
        return local_rows(
            self.basis, points[:, 0], as_count(derivative or 0, "the derivative's order")
        ).sparse()

    def integral(self, lower: Array, upper: Array) -> Array:
        return self.basis.space.integral(lower[0], upper[0])

    def roughness_root(self, derivative: int) -> sparse.csr_array:
        return self.basis.space.roughness_root(derivative)

    def solved(self, parameters: Array) -> Spline:
        return self.basis.solved(parameters)

    def bound(
        self, bound: records.DerivativeBound, jumps: Sequence[float]
    ) -> tuple[list[Bounds], list[Blocks]]:
        region = float(bound.region.lower[0]), float(bound.region.upper[0])
        exempt = () if bound.through_jumps else jumps
        found = derivative_conditions(self.basis, bound.order, (bound.lower, bound.upper), region, exempt)
        return [Bounds(sparse.csr_array(found.matrix), found.lower, found.upper)], []


class Rectangle(Domain):
    """A basis on the plane."""

    def __init__(self, basis: PlaneBasis) -> None:
        self.basis, self.lines, self.lift = basis, basis.lines, basis.lift

    def read(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        points = read_pairs(as_finite(x, "x"))
        return points.reshape(-1, 2), points.shape[:-1]

    def rows(self, points: Array, derivative: Any = None) -> sparse.csr_array:
        return self.basis.rows(points, (0, 0) if derivative is None else read_partial(derivative))

    def integral(self, lower: Array, upper: Array) -> Array:
        return self.basis.integral(lower, upper)

    def roughness_root(self, derivative: int) -> sparse.csr_array:
        return self.basis.roughness_root(derivative)

    def solved(self, parameters: Array) -> Surface:
        return Surface(self.basis, parameters)

    def bound(
        self, bound: records.DerivativeBound, jumps: Sequence[float]
    ) -> tuple[list[Bounds], list[Blocks]]:
        return shape_conditions(self.basis, bound, (bound.lower, bound.upper))

    def to_mesh(self, points: Array) -> Array:
        return self.basis.frame.to_frame(points)

    def from_mesh(self, points: Array) -> Array:
        return self.basis.frame.to_user(points)

    def box(self, region: records.Box) -> tuple[Array, Array]:
        return self.basis.frame.box(region.lower, region.upper)


def shape_conditions(
    basis: PlaneBasis, bound: records.DerivativeBound, limits: tuple[float, float]
) -> tuple[list[Bounds], list[Blocks]]:
    """The conditions that keep the derivative of a 2-D spline that `bound` names within `limits`."""
    region = bound.region.lower, bound.region.upper
    if bound.order == 2 and bound.axis is None:
        return curvature_conditions(basis, limits, region)
    axes = (0, 1) if bound.axis is None else (bound.axis,)
    return [rows for axis in axes for rows in axis_conditions(basis, axis, bound.order, limits, region)], []


_DOMAINS: dict[type, Callable[[Any], Domain]] = {LineBasis: Interval, PlaneBasis: Rectangle}


def domain_of(basis: LineBasis | PlaneBasis) -> Domain:
    """The domain that wraps a basis of either dimension."""
    return _DOMAINS[type(basis)](basis)


def make_basis(mesh: Any, order: Any, jumps: Any = ()) -> LineBasis | PlaneBasis:
    """The basis on a user's mesh or pair of meshes, with no tails."""
    meshes = tuple(mesh) if isinstance(mesh, list | tuple) else (mesh,)
    if len(meshes) not in (1, 2) or not all(isinstance(item, Mesh) for item in meshes):
        raise InputError("mesh must be a Mesh or a pair of them; for breakpoints, use Mesh(breakpoints)")
    extra = 1 if isinstance(order, str) and len(meshes) == 2 else as_count(order, "order", 0, MAX_ORDER)
    size = np.prod([item.cells + extra for item in meshes])
    if size > MAX_PARAMETERS:
        raise InputError(f"this spline would have {size} parameters, and the limit is {MAX_PARAMETERS}")
    at = as_finite(jumps, "jumps").ravel()
    if len(meshes) == 2:
        if len(at):
            raise InputError("jumps are for splines in one dimension")
        return PlaneBasis((meshes[0], meshes[1]), order)
    stray = np.setdiff1d(at, meshes[0].breakpoints)
    if len(stray):
        raise InputError(f"the jump at {stray[0]} is not a breakpoint of the mesh")
    return LineBasis(SplineSpace(meshes[0], order, at.tolist()))
