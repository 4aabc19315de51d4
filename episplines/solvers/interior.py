"""A step that is large or has cones, by Mehrotra's interior-point method with Nesterov and Todd's scaling.

Unlike a library's solver, it can start from the last step's multipliers and stop at a rough answer.
Vectors over the cones are (3, cones), where an inequality is the cone (t, 0, 0); or (1, rows) with no cones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from episplines.inputs import Array
from episplines.numerics.matrices import SparseForm, Square, scaled
from episplines.numerics.quadrature import EPS
from episplines.solvers.banded_system import BandedSystem
from episplines.solvers.cones import apart, times
from episplines.solvers.dense_system import DenseSystem
from episplines.solvers.step import Move, Step

_MOST_ITERATIONS = 80
_TO_BOUNDARY = 0.99
_PROBES = 8
_PRECISE, _ROUGH = 1e-11, 0.1
"""The duality gap that ends a step, as a share of its squared length in the Hessian's own norm."""
_LEAST_GAP = 1e-10
"""In the objective's own units, the gap that ends a rough step however short it is."""
_SIGNS = np.array([[1.0], [-1.0], [-1.0]])


class System(Protocol):
    """The linear algebra for a Hessian H, equalities E, and rows G that come a cone at a time."""

    start: float
    """Each slack times its multiplier at a cold start. Too much costs a few iterations; too little jams."""
    end: float
    """The gap that ends any step. Both are for a program whose step, were it free, has unit length."""

    @classmethod
    def probed(cls, hessian: Any, gradient: Array, count: int) -> Array:
        """Newton's steps, as columns: for `gradient`, then for noise whose covariance is about H."""

    def factored(self, scaling: Array) -> Callable[..., tuple[Array, Array, Array, Array]] | None:
        """For the scaling W, the map from (force, tied, push, missed) to (y, v, s, z), if there is one.

        H y + E.T v - G.T W z = force, E y = tied, W s + z = push and s = G y + missed.
        """


class _Program(NamedTuple):
    """Minimise gradient @ y + y @ hessian @ y / 2 with ties @ y = tied and rows @ y + offset in the cones."""

    hessian: Square
    gradient: Array
    ties: sparse.csr_array
    tied: Array
    rows: sparse.csr_array
    offset: Array


def newton_step(hessian: Square, gradient: Array) -> Array:
    """-hessian^-1 @ gradient, for a vector or for columns; NaN if the matrix is singular."""
    if isinstance(hessian, SparseForm):
        return BandedSystem.newton_step(hessian, gradient)
    *_, step, failed = lapack.dgesv(hessian, -gradient)
    return gradient * np.nan if failed else step


def solve_by_interior(step: Step) -> Move | None:
    """Solve a step; None if it is infeasible or not convex. One with a `SparseForm` can have no cones."""
    hessian, matrix = step.hessian, sparse.csr_array(step.matrix)
    kind: Any = BandedSystem if isinstance(hessian, SparseForm) else DenseSystem
    own = step.cones.matrix if step.cones else matrix[:0]
    width, count = 3 if step.cones else 1, own.shape[0] // 3
    # The noise shows how far each row moves in a step of unit length, which becomes that row's unit.
    moves = kind.probed(hessian, step.gradient, _PROBES)
    norms = np.sqrt(np.mean((matrix @ moves[:, 1:]) ** 2, axis=1)) + 1e-150
    lengths = (
        np.sqrt(np.sum((own @ moves[:, 1:]).reshape(count, 3 * _PROBES) ** 2, axis=1) / _PROBES) + 1e-150
    )
    equal = np.flatnonzero(step.lower == step.upper)
    sides = [
        np.flatnonzero(np.isfinite(end) & (step.lower != step.upper)) for end in (step.lower, step.upper)
    ]
    source = np.concatenate(sides)
    factors = np.repeat([1.0, -1.0], list(map(len, sides))) / norms[source]
    limits = np.append(step.lower[sides[0]], step.upper[sides[1]]) * factors
    linear, units = sparse.csr_array(scaled(matrix[source], factors[:, None])), (1 / lengths).repeat(3)
    starts = np.append(own.indptr, own.nnz + linear.indptr[1:].repeat(width))
    entries = np.append(own.data * units.repeat(np.diff(own.indptr)), linear.data)
    rows = sparse.csr_array(
        (entries, np.append(own.indices, linear.indices), starts), (len(starts) - 1, len(moves))
    )
    offset = np.append(step.cones.offset * units if step.cones else [], np.outer(-limits, np.eye(1, width)))
    ties, tied, offset = (
        scaled(matrix[equal], 1 / norms[equal, None]),
        step.upper[equal] / norms[equal],
        apart(offset, width),
    )
    distance = max(_misses(offset).max(initial=0), np.abs(tied).max(initial=0))
    size = np.max([np.sqrt(abs(step.gradient @ moves[:, 0])), distance]) or 1.0
    if not np.isfinite(size + rows.data.sum()):
        return None

    program = _Program(hessian, step.gradient / size, ties, tied / size, rows, offset / size)
    pulls, level, tolerance = np.zeros_like(offset), kind.start, (_PRECISE, kind.end)
    if step.may_be_rough and kind is DenseSystem:
        assert step.guess is not None
        pulls[0, count:], tolerance = (
            np.maximum(-step.guess[source] / factors, 0),
            (_ROUGH, _LEAST_GAP / size**2),
        )
        if step.cones and step.cones.guess is not None and len(step.cones.guess):
            pulls[:, :count] = apart(step.cones.guess, 3) * lengths
        if pulls.any():  # the gap that the last step left tells its length
            last = abs(np.vdot(pulls, offset)) / _ROUGH / offset.shape[1]
            level = min(level, max(last, level * distance**2, 1e-16) / size**2)
    with np.errstate(all="ignore"):
        found = _solve(program, kind, pulls / size, level, tolerance)
    if found is None:
        return None
    y, holds, pulls = (part * size for part in found)
    multipliers = np.zeros(len(norms))
    multipliers[equal] = holds / norms[equal]
    np.subtract.at(multipliers, source, factors * pulls[0, count:])
    return Move(y, multipliers, (pulls[:, :count] / lengths).T.ravel())


def _solve(
    program: _Program, kind: Any, pulls: Array, level: float, tolerance: tuple[float, float]
) -> tuple[Array, Array, Array] | None:
    """The least point and the multipliers of the ties and the cones, from a guess at the last."""
    hessian, gradient, ties, tied, rows, offset = program
    nothing = np.empty((1, 0))
    if not (solve := kind(hessian, ties, rows[:0], 1).factored(nothing[None])):
        return None
    y, holds, *_ = solve(-gradient, tied, nothing, nothing)
    if not np.all(abs(ties @ y - tied) < 1e-8):
        return None
    if np.all(_misses(apart(rows @ y, len(offset)) + offset) <= 0):
        return y, holds, 0 * offset
    y = solve(0 * gradient, tied, nothing, nothing)[0]
    slack, pulls = _centred(apart(rows @ y, len(offset)) + offset - pulls, level)
    return _follow_path(program, kind(hessian, ties, rows, len(offset)), y, holds, slack, pulls, *tolerance)


def _follow_path(
    program: _Program,
    system: System,
    y: Array,
    holds: Array,
    slack: Array,
    pulls: Array,
    rough: float,
    least: float,
) -> tuple[Array, Array, Array] | None:
    """Go on until the duality gap is `least` + `rough` y @ hessian @ y."""
    hessian, gradient, ties, tied, rows, offset = program
    (width, count), columns, tie_columns = offset.shape, rows.T, ties.T
    signs = _SIGNS[:width]

    def direction(push: Array) -> tuple[Array, Array, Array, Array, float]:
        """Newton's step, with the slacks' and the multipliers' parts scaled as well; and its share inside."""
        assert solve
        both = np.empty((width, 2, count))
        dy, dholds, dslack, both[:, 1] = solve(force, untied, push, missed)
        both[:, 0] = push - both[:, 1]
        along = _dot(signs * unit, both)
        aside = both - (along + both[0]) / (unit[0] + 1) * unit[:, None]
        return dy, dholds, dslack, both, 1 / max(np.max((_radius(aside) - along) / length), 1e-9)

    unmet, best = 1.0, None
    for _ in range(_MOST_ITERATIONS):
        values, bent = apart(rows @ y, width) + offset, hessian @ y
        # No path gets nearer to a cone's edge than the rounding of the slack itself.
        rounding, square = 200 * EPS * count * np.max(slack[0] * pulls[0]), abs(y @ bent)
        gap, enough = np.vdot(slack, pulls), least + rough * square + rounding
        if gap < enough and (unmet < system.end or _misses(values).max() <= 0):
            return y, holds, pulls * (rough == _ROUGH or pulls[0] > -_misses(slack))
        if gap < 1e3 * (least + rounding) + 1e-6 * square and unmet < 1e-10:
            best = y, holds, pulls  # it stands if rounding, or cones with no inside, end the path early
        scaling, point, length = _scaling(slack, pulls)
        diverges = not (
            gap < 1e24 and np.isfinite(length.sum()) and np.all(abs(holds) < 1e8)
        )  # if infeasible
        if diverges or not (solve := system.factored(scaling)):
            break
        force = columns @ pulls.T.ravel() - gradient - bent - tie_columns @ holds
        missed, untied, unit = values - slack, tied - ties @ y, point / length
        *_, both, share = direction(-point)
        # Mehrotra's correction. Aiming no lower than is needed lets a whole step end the misses exactly.
        first, second = both[:, 0], both[:, 1]
        wanted = -(first[0] * second + second[0] * first)
        wanted[0] = max((1 - share) ** 3 * gap, enough / 10) / count - _dot(first, second)
        head = _dot(signs * unit, wanted) / length
        push = (wanted - head * point) / point[0]
        push[0] = head  # its Jordan product with the point is what is wanted
        dy, dholds, dslack, both, share = direction(push - point)
        if (share := min(_TO_BOUNDARY * share, 1)) < 0.01 and best:
            break
        y, holds, slack = y + share * dy, holds + share * dholds, slack + share * dslack
        pulls, unmet = pulls + share * times(scaling, both[:, 1]), unmet * (1 - share)
    return best


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("i...,i...->...", first, second)


def _radius(x: Array) -> Array:
    return np.sqrt(_dot(x[1:], x[1:]))


def _misses(x: Array) -> Array:
    return _radius(x) - x[0]


def _centred(difference: Array, level: float) -> tuple[Array, Array]:
    """The slacks and multipliers on the central path at `level` that have this difference."""
    radius = _radius(difference)
    values, axis = difference[0] + radius * _SIGNS[:2], difference[1:] / (radius + 1e-300)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 * level)) / 2

    def vector(is_larger: Array) -> Array:
        high, low = np.where(is_larger, larger, level / larger)
        return np.vstack([(high + low) * (1 + 1e-13), (high - low) * axis]) / 2  # inside, despite rounding

    return vector(values > 0), vector(values <= 0)


def _scaling(slack: Array, pulls: Array) -> tuple[Array, Array, Array]:
    """For each cone the symmetric W with W @ slack = inv(W) @ pulls; that point; its hyperbolic length."""
    first, second = (np.sqrt((x[0] - (radius := _radius(x))) * (x[0] + radius)) for x in (slack, pulls))
    s, z, signs, factor = slack / first, pulls / second, _SIGNS[: len(slack)], np.sqrt(second / first)
    q = (z + signs * s) / np.sqrt(2 + 2 * _dot(s, z))
    q[0] += 1
    scaling = q[:, None] * (q * (factor / q[0]))
    scaling.reshape(len(q) ** 2, -1)[:: len(q) + 1] -= signs * factor
    return scaling, times(scaling, slack), np.sqrt(first * second)
