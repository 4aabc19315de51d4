"""Conditions on a 2-D spline's parameters that make a shape hold everywhere, tails included.

On a cell, any derivative is an average of its Bernstein coefficients, with weights that depend only on
the point. At one common degree the three second derivatives share those weights, so the Hessian is an
average of finitely many 2 x 2 blocks. If each block is positive semidefinite, so is the Hessian.
"""

from collections.abc import Callable, Iterator, Sequence
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, dense, scaled, stack
from episplines.splines.line import LineBasis
from episplines.splines.plane import PlaneBasis, kron

Box = tuple[Array, Array]
WHOLE_PLANE = np.full(2, -np.inf), np.full(2, np.inf)
_FAR = 1e9
_CANCELLED = 1e-11


class Bounds(NamedTuple):
    """lower <= matrix @ parameters <= upper."""

    matrix: Any
    lower: Array | float
    upper: Array | float


def stacked(
    bounds: Sequence[Bounds], size: int, form: Callable[[Matrix], Matrix] = dense
) -> tuple[Matrix, Array, Array]:
    """Several bounds on `size` parameters as one matrix of that `form`, with each row's limits."""
    lower, upper = (
        np.concatenate([[], *(np.broadcast_to(part[end], part.matrix.shape[0]) for part in bounds)])
        for end in (1, 2)
    )
    return stack([np.empty((0, size)), *(form(part.matrix) for part in bounds)]), lower, upper


class Blocks(NamedTuple):
    """The matrices [[a, b], [b, c]] @ parameters - [[shift[0], shift[1]], [shift[1], shift[2]]]."""

    a: sparse.csr_array
    b: sparse.csr_array
    c: sparse.csr_array
    shift: Array = np.zeros(3)

    def as_cones(self, like: "Blocks | None" = None) -> tuple[sparse.csr_array, Array]:
        """(matrix, offset), each three rows (t, u, v) of which have hypot(u, v) <= t if a block is PSD.

        They are scaled as the blocks `like` would be.
        """
        # Scaling rows and columns alike keeps a block's sign, and evens out those of long thin cells.
        sizes = [_absolute_sums(entries) for entries in ((like or self).a, (like or self).c)]
        factors = 1 / sizes[0], 1 / np.sqrt(sizes[0] * sizes[1]), 1 / sizes[1]
        a, b, c = (scaled(rows, factor[:, None]) for factor, rows in zip(factors, self[:3], strict=True))
        p, q, r = (-factor * shift for factor, shift in zip(factors, self.shift, strict=True))
        order = np.arange(3 * len(p)).reshape(3, -1).T.ravel()
        matrix = sparse.vstack([a + c, a - c, 2 * b], format="csr")
        return matrix[order], np.concatenate([p + r, p - r, 2 * q])[order]


def hessian_blocks(basis: PlaneBasis, region: Box = WHOLE_PLANE) -> Blocks:
    """The distinct blocks of which the Hessian in u is an average, at every point of a box in x."""
    first, second = _nets(basis, 2, (0, 0), region)
    entries = [_lifted(basis, kron(first[2 - j], second[j])) for j in range(3)]
    keep = _distinct(*entries)
    return Blocks(*(rows[keep] for rows in entries))


def curvature_conditions(
    basis: PlaneBasis, limits: tuple[float, float], region: Box
) -> tuple[list[Bounds], list[Blocks]]:
    """Conditions that keep the eigenvalues of the Hessian in x within `limits`, across cell edges too."""
    a, b, c, _ = hessian_blocks(basis, region)
    metric = (basis.frame.inverse.T @ basis.frame.inverse)[[0, 0, 1], [0, 1, 1]]
    bounds, blocks = list(_kink_conditions(basis, 2, np.ones(2), limits, region)), []
    has_a, has_b, has_c = (np.diff(rows.indptr) > 0 for rows in (a, b, c))
    # In the corner between two decaying tails a block is singular whatever the parameters.
    p, q, r = (rows @ np.random.default_rng(0).random(basis.size) for rows in (a, b, c))
    rank_one = np.abs(p * r - q * q) < 1e-12 * q * q
    for sign, limit in zip((1, -1), limits, strict=True):
        if np.isinf(limit):
            continue
        shift = limit * metric
        # A block with an entry that is always zero has no interior, which cone solvers need.
        pinched = (~has_a & (shift[0] == 0)) | (~has_c & (shift[2] == 0))
        whole = ~pinched & (has_b | (shift[1] != 0)) & has_a & has_c & ~(rank_one & (limit == 0))
        bounds += [
            _tidy(sign * rows[~whole], sign * at, np.inf) for rows, at in ((a, shift[0]), (c, shift[2]))
        ]
        bounds.append(_tidy(b[pinched], shift[1], shift[1]))
        lopsided = ~whole & ~pinched & ~(has_a & has_c)
        if lopsided.any():
            bounds += _lopsided(
                Blocks(sign * a[lopsided], sign * b[lopsided], sign * c[lopsided], sign * shift)
            )
        if whole.any():
            blocks.append(Blocks(sign * a[whole], sign * b[whole], sign * c[whole], sign * shift))
    return [bound for bound in bounds if bound.matrix.shape[0]], blocks


def _lopsided(blocks: Blocks) -> list[Bounds]:
    """Diagonal dominance, in proportion to the shift, for blocks that have a constant on their diagonal."""
    a, b, c, (p, q, r) = blocks
    ratio = np.sqrt(p / r)
    pairs = [
        (rows, at, sign * factor)
        for rows, at, factor in ((a, p, ratio), (c, r, 1 / ratio))
        for sign in (1, -1)
    ]
    return [_tidy(rows + factor * b, at + factor * q, np.inf) for rows, at, factor in pairs]


def axis_conditions(
    basis: PlaneBasis, axis: int, derivative: int, limits: tuple[float, float], region: Box
) -> list[Bounds]:
    """Conditions that keep a derivative along one axis of x within `limits`, across cell edges too."""
    terms = basis.frame.chain((derivative, 0) if axis == 0 else (0, derivative))
    least = np.min([orders for orders, _ in terms], axis=0)
    first, second = _nets(basis, derivative, (least[0], least[1]), region)
    parts = [factor * kron(first[i], second[j]) for (i, j), factor in terms]
    bounds = [_tidy(_lifted(basis, sum(parts[1:], parts[0])), *limits)]
    bounds += _kink_conditions(basis, derivative, basis.frame.matrix[:, axis], limits, region)
    return [bound for bound in bounds if bound.matrix.shape[0]]


def _kink_conditions(
    basis: PlaneBasis, derivative: int, direction: Array, limits: tuple[float, float], region: Box
) -> Iterator[Bounds]:
    """Where the derivative below jumps at an edge, this one is infinite: only an open limit permits it."""
    low, high = basis.frame.box(*region)
    for axis in np.flatnonzero(direction):
        line, other = basis.lines[axis], 1 - axis
        for below in range(derivative):
            at = line.breaks(below)
            at = at[(at > low[axis]) & (at < high[axis])]
            if len(at):
                jumps = (line.rows(at, below, "right") - line.rows(at, below)) * np.sign(
                    direction[axis]
                ) ** derivative
                along = _net(basis.lines[other], derivative, 0, low[other], high[other])[0]
                rows = _lifted(basis, kron(along, jumps) if axis else kron(jumps, along))
                yield _tidy(
                    rows, *(limit if np.isinf(limit) and below == derivative - 1 else 0.0 for limit in limits)
                )


def _nets(basis: PlaneBasis, top: int, least: tuple[int, int], region: Box) -> list[dict[int, Array]]:
    low, high = basis.frame.box(*region)
    return [_net(line, top, least[axis], low[axis], high[axis]) for axis, line in enumerate(basis.lines)]


def _net(line: LineBasis, top: int, least: int, lower: float, upper: float) -> dict[int, Array]:
    """For each derivative from `least` to `top`, its rows at the same control points of [lower, upper]."""
    space, derivatives = line.space, range(least, top + 1)
    edges, degree = space.mesh.between(lower, upper), max(space.order - least, 0)
    net = {j: [np.empty((0, line.size))] for j in derivatives}
    if len(edges):
        distinct = np.ones((len(edges) - 1, degree + 1), bool)
        if space.order > top and degree:
            distinct[1:, 0] = np.isin(edges[1:-1], space.breaks(top))
        for j in derivatives:
            pieces = space.bernstein(edges, j).dense().reshape(len(distinct), -1, line.size)
            net[j].append((_elevation(pieces.shape[1] - 1, degree) @ pieces)[distinct])
    for side, tail in enumerate(line.tails):
        outward = 2 * side - 1
        near, far = sorted(outward * (np.array([lower, upper]) - line.landmarks[-side]))
        if tail and far > 0:
            distances = np.array([max(near, 0), min(far, _FAR * tail.length)])
            for j in derivatives:
                # A lower derivative is differentiated along the edge as well, which removes its growth.
                at = distances if j == top or tail.kind == "decay" else np.zeros(2)
                net[j].append(tail.shapes(at, j) * outward**j @ line.end_rows[side])
    return {j: np.concatenate(rows) for j, rows in net.items()}


def _elevation(degree: int, to: int) -> Array:
    """The map from Bernstein coefficients to those of the same polynomial at a higher degree."""
    return np.array(
        [
            [
                comb(degree, j) * comb(to - degree, i - j) / comb(to, i) if j <= i else 0
                for j in range(degree + 1)
            ]
            for i in range(to + 1)
        ]
    )


def _lifted(basis: PlaneBasis, rows: sparse.csr_array) -> sparse.csr_array:
    """Rows on the product as rows on the parameters, with exact zeros where the terms cancel."""
    lifted = rows @ basis.lift
    sizes, reach = np.repeat(_absolute_sums(rows), np.diff(lifted.indptr)), np.zeros(basis.size)
    np.maximum.at(reach, basis.lift.indices, np.abs(basis.lift.data))
    lifted.data[np.abs(lifted.data) <= _CANCELLED * sizes * reach[lifted.indices]] = 0
    lifted.eliminate_zeros()
    return lifted


def _absolute_sums(rows: sparse.csr_array) -> Array:
    count = rows.shape[0]
    return np.bincount(np.arange(count).repeat(np.diff(rows.indptr)), np.abs(rows.data), count)


def _distinct(*parts: sparse.csr_array) -> Array:
    """The index of the first of each set of rows that are equal in all the `parts`."""
    rng = np.random.default_rng(0)
    mantissa, exponent = np.frexp(sum(rows @ rng.random(rows.shape[1]) for rows in parts))
    return np.sort(np.unique(np.ldexp(mantissa.round(11), exponent), return_index=True)[1])


def _tidy(rows: sparse.csr_array, lower: float, upper: float) -> Bounds:
    """Bounds without repeated rows, or empty ones that always hold."""
    kept = _distinct(rows)
    return Bounds(rows[kept[np.diff(rows.indptr)[kept] > 0] if lower <= 0 <= upper else kept], lower, upper)
