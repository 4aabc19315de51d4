"""Three-dimensional second-order cones, the form of a positive semidefinite 2 x 2 block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from episplines.inputs import Array, in_chunks
from episplines.numerics.matrices import scaled

_DUST = 1e-6
_REACH = 10


@dataclass(frozen=True)
class Cones:
    """Each three entries (t, u, v) of matrix @ x + offset satisfy hypot(u, v) <= t."""

    matrix: sparse.csr_array
    offset: Array
    owners: Sequence[tuple[Any, int]] = ()
    """Who asked for each run of cones, and how many it has."""
    guess: Array | None = None
    """The multipliers of a similar step, three for each cone."""

    @classmethod
    def joined(cls, parts: Sequence[tuple[Any, Array, Any]], scale: Array) -> Cones:
        """One set from several (matrix, offset, owner), for variables whose notable change is `scale`."""
        matrix = sparse.vstack([part[0] for part in parts], format="csr")
        sizes = np.repeat((abs(matrix) @ scale).reshape(-1, 3).max(axis=1), 3)
        offset = np.concatenate([part[1] for part in parts]) / sizes
        owners = [(owner, len(part) // 3) for _, part, owner in parts]
        return cls(scaled(matrix, 1 / sizes[:, None]), offset, owners)

    def hold(self, x: Array) -> bool:
        """Whether `x` lies in every cone, to rounding."""
        return bool(np.all(self.misses(x) <= 1e-13 * self.rounding(x)))

    def pulls(self, multipliers: Array) -> Iterator[tuple[Any, float]]:
        """The owners whose cones bind, each with the sum of their multipliers."""
        ends = np.cumsum([count for _, count in self.owners])
        for (owner, _), run in zip(self.owners, np.split(multipliers[::3], ends), strict=False):
            if run.sum() > _DUST:
                yield owner, float(run.sum())

    def narrowed(self, margin: float) -> Cones:
        """The cones with each t less by `margin`."""
        return Cones(self.matrix, self.offset - np.resize([margin, 0, 0], len(self.offset)))

    def receding(self, slack: float) -> Cones:
        """The cones on the directions in which x can go for ever, widened by `slack`."""
        return Cones(self.matrix, 0 * self.offset).narrowed(-slack)

    def misses(self, x: Array) -> Array:
        """How far each cone is from holding at `x`; zero or less where it holds."""
        t, u, v = (self.matrix @ x + self.offset).reshape(-1, 3).T
        return np.hypot(u, v) - t

    def rounding(self, x: Array) -> Array:
        """The size of the terms that add up to each cone's t."""
        return apart(self._magnitudes @ np.abs(x) + np.abs(self.offset), 3).max(axis=0)

    @cached_property
    def _magnitudes(self) -> sparse.csr_array:
        return abs(self.matrix)

    def for_step(
        self, origin: Array, directions: Array, slack: Array | float = 0.0, guess: Array | None = None
    ) -> Cones:
        """The same cones, widened by `slack`, in y where x = origin + directions @ y."""
        offset = self.matrix @ origin + self.offset
        offset[::3] += slack
        return Cones(self.matrix @ sparse.csr_array(directions), offset, guess=guess)

    def distance(self, back: Array) -> float:
        """About how long a z must be for y = back @ z to bring every cone to hold."""
        rows = np.arange(len(self.offset))
        squares = in_chunks(lambda some: np.sum((self.matrix[some] @ back) ** 2, axis=1), rows, 2048)
        return float(np.max(self.misses(np.zeros(len(back))) / _lengths(squares)))

    def in_cvxpy(self, z: Any, back: Array) -> tuple[Any, Array]:
        """One CVXPY constraint on z, where y = back @ z, and the factor on each cone's multiplier.

        A block that is large one way and nearly singular the other hides a miss in its rounding. So each
        turns to its own axes at z = 0, and each axis is scaled by itself, which keeps the block's sign.
        """
        import cvxpy as cp

        matrix = self.matrix @ sparse.csr_array(back)
        t, u, v = self.offset.reshape(-1, 3).T
        radius, angle, least = np.hypot(u, v), np.arctan2(v, u), _lengths((matrix**2).sum(axis=1))
        wide, thin = (np.maximum(np.abs(axis) / _REACH, least) for axis in (t + radius, t - radius))
        along = scaled(matrix[1::3], np.cos(angle)[:, None]) + scaled(matrix[2::3], np.sin(angle)[:, None])
        across = scaled(matrix[2::3], np.cos(angle)[:, None]) - scaled(matrix[1::3], np.sin(angle)[:, None])
        first, second = (
            scaled(matrix[::3] + sign * along, 1 / unit[:, None]) @ z + (t + sign * radius) / unit
            for sign, unit in ((1, wide), (-1, thin))
        )
        third = scaled(across, (wide**-0.5 * thin**-0.5)[:, None]) @ z
        return cp.SOC((first + second) / 2, cp.vstack([(first - second) / 2, third])), 1 / thin


def _lengths(squares: Array) -> Array:
    return np.sqrt(squares.reshape(-1, 3).sum(axis=1)) + 1e-300


def apart(entries: Array, width: int) -> Array:
    """Values that come a cone of that `width` at a time, as (width, cones)."""
    return entries.reshape(-1, width).T.copy()


def times(matrices: Array, vectors: Array) -> Array:
    """Each cone's matrix times its vector, with the cones along the last axes."""
    return np.einsum("ijm,jm->im", matrices, vectors)
