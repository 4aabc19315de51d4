"""The modelling layer on the line, against closed forms and SciPy."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import episplines as es

ORDERS = range(7)
UNEVEN = es.Mesh([-1, -0.7, 0, 0.2, 0.9, 1.1, 2])
GRID = np.linspace(-1, 2, 3001)


def closest(s, x, y, constraints=(), solver="CLARABEL"):
    cp.Problem(cp.Minimize(cp.norm(s(x) - y)), s.constraints(*constraints)).solve(solver=solver)
    return s.value


@pytest.mark.parametrize("order", ORDERS)
def test_a_polynomial_of_the_order_is_reproduced_with_its_calculus(order):
    p = np.polynomial.Polynomial(np.arange(1.0, order + 2) * (-1) ** np.arange(order + 1))
    s = es.EpiSpline(UNEVEN, order)
    x = GRID[::20]
    closest(s, x, p(x))
    assert s.parameters.size == UNEVEN.cells + order
    for k in range(order + 2):
        assert s.derivative(k)(x).is_affine()
        np.testing.assert_allclose(s.derivative(k)(x).value, p.deriv(k)(x), rtol=1e-4, atol=1e-3)
    area = p.integ()
    np.testing.assert_allclose(s.integral(1.5, [-0.3, 2]).value, area([-0.3, 2]) - area(1.5), rtol=1e-6)
    assert s.integral().value == pytest.approx(area(2) - area(-1), rel=1e-6)
    squared = (p.deriv(min(order, 2)) ** 2).integ()
    assert s.roughness(min(order, 2)).value == pytest.approx(squared(2) - squared(-1), rel=1e-5)


@pytest.mark.parametrize("order", ORDERS)
def test_the_error_shrinks_at_the_order_plus_one(order):
    x, errors = np.linspace(0, 1, 801), []
    for cells in (12, 24):
        s = es.EpiSpline(es.Mesh.uniform(0, 1, cells), order)
        errors.append(np.std(closest(s, x, np.sin(9 * x))(x) - np.sin(9 * x)))
    assert order + 0.8 < np.log2(errors[0] / errors[1]) < order + 1.9


def test_the_talks_parameters_rebuild_the_spline():
    s = es.EpiSpline(UNEVEN, 2)
    s.parameters.value = np.random.default_rng(0).normal(size=s.parameters.size)
    ramps = np.maximum(GRID[:, None] - UNEVEN.breakpoints, 0) ** 2 / 2
    rebuilt = s.s0.value + s.v0.value * (GRID + 1) - np.diff(ramps) @ s.z.value
    np.testing.assert_allclose(s.value(GRID), rebuilt, atol=1e-11)


def test_steps_belong_to_the_cell_on_their_left_and_give_isotonic_regression():
    y = np.random.default_rng(1).normal(np.arange(12) / 4)
    s = es.EpiSpline(es.Mesh.uniform(0, 12, 12), 0)
    x = np.arange(1.0, 13)
    np.testing.assert_allclose(closest(s, x, y, [es.Increasing()])(x), isotonic_regression(y).x, atol=1e-4)


@pytest.mark.parametrize("solver", ["ECOS", "SCS", "CLARABEL"])
@pytest.mark.parametrize("order", ORDERS[1:])
def test_shapes_hold_between_the_breakpoints(order, solver):
    if solver not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")
    x = GRID[::30]
    shapes = [es.Increasing(), es.Convex(on=(0.1, None)), es.DensityBound(at_most=1.5)]
    values = closest(es.EpiSpline(UNEVEN, order), x, x + np.sin(5 * x), shapes, solver)(GRID)
    slack = 1e-3 if solver == "SCS" else 1e-7
    assert np.diff(values).min() > -slack * 1e-2
    assert np.diff(values[GRID > 0.1], 2).min() > -slack * 1e-3
    assert values.max() == pytest.approx(1.5, abs=slack)


def test_slope_curvature_peak_symmetry_and_a_moving_floor():
    x = GRID[::10]
    y = np.cos(4 * x) + x
    s = es.EpiSpline(es.Mesh.uniform(-1, 2, 24), 3)
    fit = closest(s, x, y, [es.Slope(at_most=2), es.Curvature(at_least=-3)])
    assert fit(GRID, 1).max() == pytest.approx(2, abs=1e-2)
    assert fit(GRID, 2).min() == pytest.approx(-3, rel=1e-6)
    slopes = closest(s, x, y, [es.Unimodal(1.3)])(GRID, 1)
    assert (slopes * np.sign(1.3 - GRID)).min() > -1e-6  # the solver's 1e-8, on rows of size 1 / width
    fit = closest(s, x, y, [es.Symmetric(0.25)])
    np.testing.assert_allclose(fit(GRID[:2400]), fit(0.5 - GRID[:2400]), atol=1e-7)
    gap = closest(s, x, y, [es.DensityBound(at_least=np.sin)])(GRID) - np.sin(GRID)
    assert -1e-8 < gap.min() < 1e-3


def test_a_permitted_jump_is_free():
    s = es.EpiSpline(UNEVEN, 3, jumps=[0.2])
    x = GRID[::7]
    np.testing.assert_allclose(closest(s, x, x + (x > 0.2))([0.2, 0.2001]), [0.2, 1.2001], atol=1e-6)
    assert s.roughness(2).value < 1e-8


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda s: s(2.5), "2.5 lies outside the mesh"),
        (lambda s: s([0, np.nan]), "NaN"),
        (lambda s: s.integral(0, 3), "outside the mesh"),
        (lambda s: s.derivative(-1), "whole number"),
        (lambda s: s.hessian_blocks(), "for surfaces"),
        (lambda s: s.constraints(es.Mean(1)), r"Mean\(1\): this is about a density"),
        (lambda s: s.constraints(es.LogConcave()), "Convex"),
        (lambda s: s.constraints(es.Unimodal()), "give Unimodal its mode"),
        (lambda s: s.constraints(es.Increasing().soft()), "cannot be soft"),
        (lambda s: es.EpiSpline([0, 1, 2]), "Mesh"),
        (lambda s: es.EpiSpline(UNEVEN, 2, jumps=[0.5]), "not a breakpoint"),
        (lambda s: es.EpiSpline(es.Mesh.uniform(0, 1, 50_000)), "limit"),
    ],
)
def test_misuse_names_its_cause(use, cause):
    s = es.EpiSpline(UNEVEN)
    assert s.value is None
    with pytest.raises(es.InputError, match=cause):
        use(s)
