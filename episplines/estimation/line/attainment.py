"""Without smoothing the likelihood may rise for ever, as the density spikes or drains from a stretch."""

import numpy as np
from scipy.optimize import linprog

from episplines.constraints.facts import Facts
from episplines.estimation.result import Result


def check_attained(result: Result, facts: Facts) -> None:
    """Raise InputError unless `result` is the maximum of an unsmoothed likelihood."""
    if not result.passed or (result.program.link.is_log and _can_drain(result)):
        raise result.unattained(bool(facts.has_integrals or facts.derivatives or facts.envelopes))


def _can_drain(result: Result) -> bool:
    """Whether some part of the fit has all but vanished, and s can go on rising there at no cost."""
    program, field = result.program, result.solution.point.field
    if np.min(program.grid.design.pull(field.mass)) > 1e-7 or not result.density:
        return False
    basis = result.density.spline.basis
    rises = basis.hull(0, *basis.landmarks[[0, -1]])[0]
    at_data = result.solution.point.derivatives()[0] - program.grid.design.pull(field.rate)
    costs = [np.where(np.abs(at_data) > 1e-8, at_data, 0)[None], -rises]
    for rows in result.region.rows:
        matrix = rows.matrix / (np.abs(rows.matrix).max(axis=1, keepdims=True) + 1e-300)
        finite_lower, finite_upper = (
            np.broadcast_to(np.isfinite(end), len(matrix)) for end in (rows.lower, rows.upper)
        )
        costs += [-matrix[finite_lower], matrix[finite_upper]]
    limits = np.concatenate(costs)
    found = linprog(-rises.sum(axis=0), limits, np.zeros(len(limits)), bounds=(-1, 1))
    return bool(found.success and found.fun < -1e-3)
