"""The pilot's curve against closed forms."""

import numpy as np
import pytest
from scipy import stats

import episplines as es
from episplines.constraints.facts import Facts
from episplines.pilots.line.curves import Curve
from episplines.pilots.line.grid import Grid
from episplines.pilots.line.outline import Outline

POINTS = stats.norm.ppf(np.linspace(0.02, 0.98, 40))


def curve_through(log_density, constraints, ends, heavy=(False, False)):
    facts = Facts.collect(constraints, 1)
    grid = Grid.around(Outline(POINTS, np.ones(len(POINTS)), np.zeros(2)), facts, 1)
    return Curve.through(
        log_density(grid.x), grid, facts, np.clip(ends, *grid.x[[0, -1]]), np.array(heavy), 0.0
    )


@pytest.mark.parametrize("jumps", [[], [0.3], [-1.0, 0.3, 0.6]])
def test_parabolas_between_jumps_are_kept_exactly(jumps):
    def log_density(x):
        return np.array([[1], [2]]) * (np.searchsorted(jumps, x) / 3 - x**2 / 2)

    x = np.linspace(-2.99, 2.99, 301)
    curve = curve_through(log_density, [es.Support(-3, 3), *map(es.Jump, jumps)], [-3, 3])
    assert np.ptp(curve(x) - log_density(x), axis=1) == pytest.approx(0, abs=1e-4)
    fine = np.linspace(-3, 3, 600_001)
    assert np.trapezoid(np.exp(curve(fine)), fine) == pytest.approx(1, abs=1e-4)


def test_a_tail_goes_on_straight_or_as_a_power():
    curve = curve_through(lambda x: np.maximum(-(x**2) / 2, -40), [], [-2, 2], heavy=(False, True))
    at_ends = curve(np.array([-2.0, 2.0]))
    assert curve(np.array([-12.0, 20.0])) - at_ends == pytest.approx([-20, -4 * np.log(10)], rel=1e-3)
