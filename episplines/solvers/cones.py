"""Three-dimensional second-order cones, the form of a positive semidefinite 2 x 2 block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from episplines.inputs import Array

_DUST = 1e-6
_REACH = 10


@dataclass(frozen=True)
class Cones:
    """Each three entries (t, u, v) of matrix @ x + offset satisfy hypot(u, v) <= t."""

    matrix: Any
    offset: Array
    owners: Sequence[tuple[Any, int]] = ()
    """Who asked for each run of cones, and how many it has."""
    guess: Array | None = None
    """The last multipliers, in a series of steps. Each corrects the one before, and so may be rough."""

    @classmethod
    def joined(cls, parts: Sequence[tuple[Any, Array, Any]], scale: Array) -> Cones:
        """One set from several (matrix, offset, owner), for variables whose notable change is `scale`."""
        matrix = sparse.vstack([part[0] for part in parts], format="csr")
        sizes = np.repeat((abs(matrix) @ scale).reshape(-1, 3).max(axis=1), 3)
        offset = np.concatenate([part[1] for part in parts]) / sizes
        owners = [(owner, len(part) // 3) for _, part, owner in parts]
        return cls(sparse.diags_array(1 / sizes) @ matrix, offset, owners)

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
        return (abs(self.matrix) @ np.abs(x) + np.abs(self.offset)).reshape(-1, 3).max(axis=1)

    def for_step(
        self, origin: Array, directions: Array, slack: Array | float = 0.0, guess: Array | None = None
    ) -> Cones:
        """The same cones, widened by `slack`, in y where x = origin + directions @ y."""
        offset = self.matrix @ origin + self.offset
        offset[::3] += slack
        return Cones(sparse.csr_array(self.matrix) @ sparse.csr_array(directions), offset, guess=guess)

    def distance(self, back: Array) -> float:
        """About how long a z must be for y = back @ z to bring every cone to hold."""
        return float(np.max(self.misses(np.zeros(len(back))) / self._lengths(self.matrix @ back)))

    def balanced(self, back: Array) -> tuple[Cones, Array]:
        """The same cones on z, where y = back @ z, each of about unit size; and a factor for each multiplier.

        A block that is large one way and nearly singular the other hides a miss in its rounding. So each
        turns to its own axes at z = 0, and each axis is scaled by itself, which keeps the block's sign.
        """
        matrix = self.matrix @ back
        rows = np.column_stack([matrix, self.offset]).reshape(-1, 3, back.shape[1] + 1)
        t, u, v = rows.transpose(1, 0, 2)
        angle = np.arctan2(v[:, -1:], u[:, -1:])
        along, across = np.cos(angle) * u + np.sin(angle) * v, np.cos(angle) * v - np.sin(angle) * u
        across[:, -1] = 0
        least = self._lengths(matrix)[:, None]
        wide, thin = (np.maximum(np.abs(axis[:, -1:]) / _REACH, least) for axis in (t + along, t - along))
        first, second = (t + along) / wide, (t - along) / thin
        turned = np.stack(
            [(first + second) / 2, (first - second) / 2, across / np.sqrt(wide) / np.sqrt(thin)], axis=1
        )
        turned = turned.reshape(-1, turned.shape[2])
        return Cones(sparse.csr_array(without_dust(turned[:, :-1])), turned[:, -1]), 1 / thin[:, 0]

    def in_cvxpy(self, z: Any, back: Array) -> tuple[Any, Array]:
        """One CVXPY constraint on z, where y = back @ z, and the factor on each cone's multiplier."""
        import cvxpy as cp

        cones, factors = self.balanced(back)
        t, u, v = (cones.matrix[i::3] @ z + cones.offset[i::3] for i in range(3))
        return cp.SOC(t, cp.vstack([u, v])), factors

    @staticmethod
    def _lengths(matrix: Array) -> Array:
        return np.linalg.norm(matrix.reshape(len(matrix) // 3, -1), axis=1) + 1e-300


def without_dust(matrix: Array) -> Array:
    """A matrix with exact zeros in place of what rounding left of them."""
    return matrix * (np.abs(matrix) > 1e-14 * np.abs(matrix).max(axis=1, keepdims=True, initial=0))
