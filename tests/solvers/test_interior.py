"""The interior-point method for cones, against Clarabel and the conditions of optimality."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from episplines.solvers.cones import Cones
from episplines.solvers.interior import solve_by_interior
from episplines.solvers.step import Step


def random_step(seed, size=60, count=90):
    """A feasible step with narrow and wide cones, two-sided rows and equalities that repeat each other."""
    rng = np.random.default_rng(seed)
    inside, root = rng.normal(size=size), rng.normal(size=(size, size)) * 10 ** rng.uniform(-2, 0, size)
    columns = np.arange(size) - rng.integers(size, size=count).repeat(3)[:, None]
    rows = rng.normal(size=columns.shape) * (abs(columns) < rng.choice([3, size], count).repeat(3)[:, None])
    cones = Cones(sparse.csr_array(rows), np.resize([rng.uniform(0.1, 2), 0, 0], 3 * count) - rows @ inside)
    matrix = rng.normal(size=(7, size))[[0, 0, 1, 2, 3, 4, 5, 6]]
    room = np.array([[0, 0, 0, 0.1, 0.1, np.inf, 1, np.inf], [0, 0, 0, 0.1, np.inf, 0.1, 1, np.inf]])
    limits = matrix @ inside - room[0], matrix @ inside + room[1]
    return Step(root.T @ root, 10 * rng.normal(size=size), matrix, *limits, cones, 0 * inside, np.eye(size))


@pytest.mark.parametrize("seed", range(8))
def test_the_answer_is_optimal(seed):
    step = random_step(seed)
    y, multipliers, pulls = solve_by_interior(step)
    assert step.cones.misses(y).max() < 1e-10
    assert step.excess(y).max() < 1e-9
    t, u, v = pulls.reshape(-1, 3).T
    assert np.all(np.hypot(u, v) <= t)
    forces = step.gradient + step.hessian @ y + multipliers @ step.matrix - pulls @ step.cones.matrix
    assert abs(forces).max() < 1e-3 * abs(step.gradient).max()  # a multiplier is a quotient by a tiny slack
    x = cp.Variable(len(y))
    entries, values = step.cones.matrix @ x + step.cones.offset, step.matrix @ x
    rules = [cp.SOC(entries[::3], cp.vstack([entries[1::3], entries[2::3]]))]
    rules += [values >= np.maximum(step.lower, -1e4), values <= np.minimum(step.upper, 1e4)]
    cost = step.gradient @ x + cp.quad_form(x, step.hessian, assume_PSD=True) / 2
    least = cp.Problem(cp.Minimize(cost), rules).solve("CLARABEL")
    assert step.gradient @ y + y @ step.hessian @ y / 2 == pytest.approx(least, rel=1e-7)


def test_an_infeasible_step_has_no_answer():
    step = random_step(0)
    assert solve_by_interior(replace(step, cones=step.cones.narrowed(1e3))) is None
    shift = np.eye(8)[0]
    assert solve_by_interior(replace(step, lower=step.lower + shift, upper=step.upper + shift)) is None
