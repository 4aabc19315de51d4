"""Solving with only the constraints that turn out to matter: of thousands, few ever bind."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from episplines.inputs import Array

Answer = TypeVar("Answer")
BATCH = 150


def worst(excess: Array, count: int) -> Array:
    """A mask of the `count` largest entries of `excess`. Minus infinity is never among them."""
    mask = np.zeros(excess.size, bool)
    mask[np.argsort(-excess, axis=None)[:count]] = True
    return mask.reshape(excess.shape) & (excess > -np.inf)


def solve_lazily(
    solve: Callable[[Array], Answer | None],
    excess: Callable[[Answer], Array],
    chosen: Array,
    batch: int = BATCH,
) -> Answer | None:
    """The first answer of `solve(chosen)` that breaks none of the constraints left out; None if it has none.

    `chosen` is a mask of the constraints to start with. `excess` says by how much an answer breaks each of
    them all, and is negative where there is room. Each round adds the worst, and the nearest of those that
    still hold, until there are twice as many: so all the rounds together cost little more than the last.
    """
    while (answer := solve(chosen)) is not None and not chosen.all():
        left = np.where(chosen, -np.inf, excess(answer))
        if not (left > 0).any():
            break
        chosen = chosen | worst(left, max(batch, int(chosen.sum())))
    return answer
