"""Solving with only the rows of a bound on the density that matter: it has thousands, and few ever bind."""

from dataclasses import replace

import numpy as np

from episplines.estimation.program import Program
from episplines.inputs import Array
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Region, Solution

_BATCH = 150


def solve_screened(
    program: Program, region: Region, backend: Backend, start: Array | None = None
) -> tuple[Region, Solution]:
    """A solution within all of `region`, and the part of it that the solver needed."""
    x = program.start if start is None else start
    chosen = {
        index: np.zeros(len(rows.matrix), bool)
        for index, rows in enumerate(region.rows)
        if rows.owner in program.facts.envelopes
    }
    while True:
        blocks = list(region.rows)
        for index, kept in chosen.items():
            rows = region.rows[index]
            room = np.where(kept, np.inf, rows.matrix @ x - rows.lower)
            kept[np.argsort(room)[: max(_BATCH, kept.sum())]] = True
            blocks[index] = rows._replace(matrix=rows.matrix[kept], lower=np.asarray(rows.lower)[kept])
        part = replace(region, rows=blocks)
        solution = program.solve(part, backend, x)
        x = solution.point.x
        broken = (
            np.any((region.rows[i].matrix @ x < region.rows[i].lower)[~kept]) for i, kept in chosen.items()
        )
        if not solution.is_feasible or not any(broken):
            return part, solution
