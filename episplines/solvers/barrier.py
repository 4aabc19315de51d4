"""A step that has cones or a great many rows, by an interior-point method with Nesterov-Todd scaling.

A library's solver would start each of a fit's steps afresh, and factor a system with a row for every cone.
Here a step starts from the last one's multipliers, and its system has only the unknowns' size. An inequality
is the cone (t, 0, 0). Vectors over the cones are (3, cones), and s @ J @ s is t^2 - u^2 - v^2.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, dense, scaled
from episplines.numerics.quadrature import EPS
from episplines.solvers.cones import Cones
from episplines.solvers.step import Move, Step

_MOST_ITERATIONS = 80
_TO_BOUNDARY = 0.99
_PROBES = 8
_START = 0.1
"""Each slack times its multiplier at a cold start, for a step of unit length. Too little jams the path."""
_NARROW = 48
"""The most entries of a row that is worth treating as sparse."""
_ROUGH, _LEAST_GAP = 2e-2, 1e-10
"""The duality gap that ends a step which may be rough: a share of its squared length, or else this."""
_PRECISE = 1e-10
_J = np.array([[1.0], [-1.0], [-1.0]])
_E = np.array([[1.0], [0.0], [0.0]])


class _Tiles:
    """Some cones' rows as small dense blocks: cones that start in the same column share most of the rest."""

    def __init__(self, rows: sparse.csr_array, cones: Array, keys: Array) -> None:
        order, self.size = np.argsort(keys, kind="stable"), rows.shape[1]
        cones, keys = cones[order], keys[order]
        rank = np.arange(len(keys)) - np.searchsorted(keys, keys)
        slot = rank % -(-len(keys) // np.count_nonzero(rank == 0))
        tile = np.cumsum(slot == 0) - 1
        own = (
            rows
            if len(cones) * 3 == rows.shape[0]
            else rows[np.add.outer(3 * np.sort(cones), [0, 1, 2]).ravel()]
        )
        counts, back = np.diff(own.indptr), np.argsort(cones).repeat(3)
        cells = np.repeat(tile[back] * self.size, counts) + own.indices
        used = np.zeros((tile[-1] + 1, self.size), bool)
        used.ravel()[cells] = True
        places = np.cumsum(used, axis=1, dtype=np.int32) - 1
        shape = len(used), slot.max() + 1, 3, places[:, -1].max() + 1
        self.values, self.cones = np.zeros(shape), np.zeros(shape[:2], int)
        starts = ((tile * shape[1] + slot)[back] * 3 + np.arange(len(back)) % 3) * shape[3]
        self.values.ravel()[np.repeat(starts, counts) + places.ravel()[cells]] = own.data
        self.cones[tile, slot] = cones
        columns, (tile, column) = np.zeros((len(used), shape[3]), int), used.nonzero()
        columns[tile, places[used]] = column
        self.places = (columns[:, :, None] * self.size + columns[:, None]).ravel()

    def add_gram(self, total: Array, scaling: Array) -> None:
        """Add A.T @ A to `total`, where A has each cone's rows times its 3 x 3 `scaling`."""
        rows = (scaling[self.cones] @ self.values).reshape(len(self.values), -1, self.values.shape[3])
        np.add.at(total.ravel(), self.places, (rows.transpose(0, 2, 1).copy() @ rows).ravel())


class _Program(NamedTuple):
    """Minimise gradient @ y + y @ hessian @ y / 2 with rows @ y + offset in the cones, and ties @ y fixed."""

    hessian: Array
    gradient: Array
    rows: sparse.csr_array
    offset: Array
    ties: Array


def solve_with_barrier(step: Step) -> Move | None:
    """Solve a step; None if it is infeasible or not convex."""
    hessian, matrix = dense(step.hessian), step.matrix
    cones = step.cones or Cones(sparse.csr_array((0, len(hessian))), np.empty(0))
    root, failed = lapack.dpotrf(hessian)
    if failed or not np.isfinite(matrix.sum() + step.gradient.sum()):
        return None

    def whitened(forces: Array) -> Array:
        return lapack.dtrtrs(root, forces, trans=1)[0] if forces.size else forces

    equal, count = step.lower == step.upper, len(cones.offset) // 3
    sides = [np.flatnonzero(np.isfinite(limit) & ~equal) for limit in (step.lower, step.upper)]
    source, signs = np.concatenate(sides), np.repeat([1.0, -1.0], list(map(len, sides)))
    limits = np.concatenate([step.lower[sides[0]], -step.upper[sides[1]]])
    rows, offset = _as_cones(cones, scaled(matrix[source], signs[:, None]), limits)

    # Equalities may repeat each other, so they give way to combinations that are orthonormal when whitened.
    ties = dense(matrix[equal])
    across = whitened(ties.T)
    norms = np.linalg.norm(across, axis=0) + 1e-300
    axes, sizes, turn = np.linalg.svd(across / norms, full_matrices=False)
    axes, mixing = axes[:, sizes > 1e-9], turn[sizes > 1e-9] / sizes[sizes > 1e-9, None] / norms
    nearest, target = axes @ (mixing @ step.upper[equal]), -whitened(step.gradient)
    target -= axes @ (target @ axes)
    # Whitened noise shows how far each cone moves in a step of unit length.
    noise = np.random.default_rng(0).standard_normal((len(hessian), _PROBES))
    moves = lapack.dtrtrs(root, np.column_stack([nearest, target, noise]))[0]
    reached = (rows @ moves).reshape(-1, 3, _PROBES + 2).swapaxes(0, 1)
    lengths = np.sqrt(np.sum(reached[..., 2:] ** 2, axis=(0, 2)) / _PROBES) + 1e-150
    y, slack, pulls = moves[:, 0], offset + reached[..., 0], np.zeros_like(offset)
    distance = np.max(_misses(slack) / lengths, initial=0)
    size = max(np.linalg.norm(target), np.linalg.norm(nearest), distance)
    if np.any(np.abs(nearest @ across - step.upper[equal]) > 1e-8 * size * norms + 1e-14):
        return None

    if _misses(slack + reached[..., 1]).max(initial=0) <= 0:
        y = y + moves[:, 1]
    else:
        level = _START * size**2
        if cones.guess is not None and len(cones.guess):
            pulls[:, :count] = _apart(cones.guess)
        if step.may_be_rough and step.guess is not None:
            pulls[0, count:] = np.maximum(-signs * step.guess[source], 0)
        if pulls.any():
            last_length = abs(np.vdot(pulls, slack)) / _ROUGH
            level = min(level, max(last_length / len(lengths), _START * distance**2, 1e-16))
        slack, pulls = _centred(slack / lengths - pulls * lengths, level)
        program = _Program(hessian, step.gradient, rows, offset, mixing @ ties)
        tolerance = (_ROUGH, _LEAST_GAP) if step.may_be_rough else (_PRECISE, 1e-4 * _PRECISE * size**2)
        with np.errstate(all="ignore"):
            found = _follow_path(program, y, slack * lengths, pulls / lengths, *tolerance)
        if found is None:
            return None
        y, pulls = found
    multipliers = np.zeros(len(equal))
    np.add.at(multipliers, source, -signs * pulls[0, count:])
    multipliers[equal] = whitened(rows.T @ pulls.T.ravel() - step.gradient - hessian @ y) @ axes @ mixing
    return Move(y, multipliers, pulls[:, :count].T.ravel())


def _as_cones(cones: Cones, matrix: Matrix, lower: Array) -> tuple[sparse.csr_array, Array]:
    """The rows and the offsets of `cones`, and then of matrix @ y >= lower."""
    own, linear = cones.matrix, sparse.csr_array(matrix)
    starts = np.append(own.indptr, own.nnz + linear.indptr[1:].repeat(3))
    entries = np.append(own.data, linear.data), np.append(own.indices, linear.indices), starts
    offset = _apart(np.append(cones.offset, np.outer(-lower, _E)))
    return sparse.csr_array(entries, (len(starts) - 1, matrix.shape[1])), offset


def _apart(entries: Array) -> Array:
    """The rows' values, which come cone by cone, as a vector over the cones."""
    return entries.reshape(-1, 3).T.copy()


def _radius(x: Array) -> Array:
    return np.sqrt(x[1] * x[1] + x[2] * x[2])


def _misses(x: Array) -> Array:
    return _radius(x) - x[0]


def _times(matrices: Array, x: Array) -> Array:
    return np.einsum("ijm,jm->im", matrices, x)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("i...,i...->...", first, second)


def _centred(difference: Array, level: float) -> tuple[Array, Array]:
    """The slacks and multipliers on the central path at `level` that have this difference."""
    radius = _radius(difference)
    values, axis = difference[0] + radius * _J[:2], difference[1:] / (radius + 1e-300)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 * level)) / 2

    def vector(is_larger: Array) -> Array:
        high, low = np.where(is_larger, larger, level / larger)
        return np.vstack([(high + low) * (1 + 1e-13), (high - low) * axis]) / 2  # inside, despite rounding

    return vector(values > 0), vector(values <= 0)


def _follow_path(
    program: _Program, y: Array, slack: Array, pulls: Array, rough: float, least: float
) -> tuple[Array, Array] | None:
    """The least point and its multipliers, to a gap of `least` + `rough` y @ hessian @ y."""
    hessian, gradient, rows, offset, ties = program
    count, columns, tied = offset.shape[1], rows.T, ties @ y
    narrow = _apart(np.diff(rows.indptr)).max(axis=0) <= _NARROW
    firsts = np.minimum.reduceat(np.append(rows.indices, len(y)), rows.indptr[:-1:3]) * narrow
    tiles = [_Tiles(rows, np.flatnonzero(some), firsts[some]) for some in (narrow, ~narrow) if some.any()]

    def direction(push: Array) -> tuple[Array, Array, Array, float]:
        """Newton's step in y, in the slacks, and scaled in those and the multipliers; the share inside."""
        assert solve
        dy = solve(columns @ _times(scaling, push - scaled_miss).T.ravel() - residual)
        dslack, both = _apart(rows @ dy) + missed, np.empty((3, 2, count))
        both[:, 0] = _times(scaling, dslack)
        both[:, 1] = push - point - both[:, 0]
        along = _dot(_J * unit, both)
        aside = both - (along + both[0]) / (unit[0] + 1) * unit[:, None]
        return dy, dslack, both, 1 / max(np.max((_radius(aside) - along) / length), 1e-9)

    unmet, best = 1.0, None
    for _ in range(_MOST_ITERATIONS):
        values, bent = _apart(rows @ y) + offset, hessian @ y
        # No path gets nearer to a cone's edge than the rounding of the slack itself.
        rounding = 200 * EPS * count * np.max(slack[0] * pulls[0])
        gap, enough = np.vdot(slack, pulls), least + rough * (y @ bent) + rounding
        if unmet < 1e-12 or (unmet < 1e-2 and _misses(values).max() <= 0):
            if gap < enough:
                return y, pulls
            if gap < 1e3 * (least + rounding) + 1e-6 * (y @ bent):
                best = y, pulls  # it stands if rounding ends the path early
        scaling, point, length = _scaling(slack, pulls)
        system = hessian.copy()
        for part in tiles:
            part.add_gram(system, scaling.transpose(2, 0, 1))
        if not (np.isfinite(length.sum()) and (solve := _factored(system, ties, ties @ y - tied))):
            break
        missed, unit, residual = values - slack, point / length, gradient + bent
        scaled_miss = _times(scaling, missed)
        *_, both, share = direction(0 * point)
        # Mehrotra's correction. Aiming no lower than is needed lets a whole step end the misses exactly.
        first, second = both[:, 0], both[:, 1]
        wanted = -(first[0] * second + second[0] * first)
        wanted[0] = max((1 - share) ** 3 * gap, enough / 10) / count - _dot(first, second)
        head = _dot(_J * unit, wanted) / length
        push = (wanted - head * point) / point[0]
        push[0] = head  # its Jordan product with the point is what is wanted
        dy, dslack, both, share = direction(push)
        share = min(_TO_BOUNDARY * share, 1)
        y, slack, pulls = y + share * dy, slack + share * dslack, pulls + share * _times(scaling, both[:, 1])
        unmet *= 1 - share
    return best


def _scaling(slack: Array, pulls: Array) -> tuple[Array, Array, Array]:
    """For each cone the symmetric W with W @ slack = inv(W) @ pulls; that point; and its length under J."""
    first, second = (np.sqrt((x[0] - (radius := _radius(x))) * (x[0] + radius)) for x in (slack, pulls))
    s, z = slack / first, pulls / second
    q = (z + _J * s) / np.sqrt(2 + 2 * _dot(s, z)) + _E
    factor = np.sqrt(second / first)
    scaling = q[:, None] * (q * (factor / q[0]))
    scaling.reshape(9, -1)[::4] -= _J * factor
    return scaling, _times(scaling, slack), np.sqrt(first * second)


def _factored(system: Array, ties: Array, drift: Array) -> Callable[[Array], Array] | None:
    """The map from a force to the move that balances it while ties @ move = -drift."""
    system.flat[:: len(system) + 1] *= 1 + 1e-14
    root, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return None
    if not len(ties):
        return lambda force: lapack.dpotrs(root, force, lower=True)[0]
    reach = lapack.dpotrs(root, ties.T, lower=True)[0]
    schur = lapack.dgetrf(ties @ reach)[:2]

    def solve(force: Array) -> Array:
        move = lapack.dpotrs(root, force, lower=True)[0]
        return move - reach @ lapack.dgetrs(*schur, ties @ move + drift)[0]

    return solve
