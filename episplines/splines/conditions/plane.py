"""What makes a 2-D spline a density."""

from itertools import product

import numpy as np

from episplines.numerics.matrices import by_size
from episplines.solvers.problem import Rows
from episplines.splines.links import Link
from episplines.splines.plane import PlaneBasis

_LEAST_BEND = 1e-3


def density_conditions(basis: PlaneBasis, link: Link, least_decay: float) -> list[Rows]:
    """Coefficients that are not negative; or tails that fall by `least_decay` nats over their length."""
    if not link.is_log:
        return [Rows(by_size(basis.lift), 0.0, np.inf)]
    rows, twist = [], np.eye(1, basis.size, basis.size - 1)[0] * basis.twist
    middles = [line.rows(np.clip([0.0], *line.landmarks[[0, -1]]))[0] for line in basis.lines]
    for axis, side in product((0, 1), (0, 1)):
        if tail := basis.lines[axis].tails[side]:
            table = np.multiply.outer(basis.lines[axis].end_rows[side, 1:], middles[1 - axis])
            slope, bend = basis.pulled(table.swapaxes(1, 1 + axis).reshape(2, -1))
            rows.append(Rows(slope[None] * tail.length, least_decay, np.inf))
            if tail.kind == "quadratic":  # a dominant diagonal keeps the corners' Hessians definite
                bends = np.array([bend - twist, bend + twist])[: 1 + basis.twist]
                rows.append(Rows(bends * tail.length**2, _LEAST_BEND, np.inf))
    return rows
