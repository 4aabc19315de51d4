"""fit_curve against SciPy's splines, linear programs and the definitions of its losses."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, optimize

import episplines as es

RNG = np.random.default_rng(3)
X = np.sort(RNG.uniform(0, 3, 400))
NOISY = np.sin(2 * X) + RNG.normal(0, 0.2, len(X))
GRID = np.linspace(X[0], X[-1], 2001)
KNOTS = np.array([0, 0.4, 1, 1.3, 2.2, 3, 3.5, 5])
SQUARE = RNG.uniform(0, 1, (300, 2))


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_exact_interpolation_is_the_natural_cubic_spline():
    t = np.linspace(0, 5, 200)
    natural = interpolate.CubicSpline(KNOTS, np.cos(KNOTS), bc_type="natural")
    np.testing.assert_allclose(es.fit_curve(KNOTS, np.cos(KNOTS), loss="exact")(t), natural(t), atol=1e-9)


def test_a_given_smoothing_is_scipys_smoothing_spline():
    weights = np.array([1, 2, 0.5, 1, 0.5, 1, 1.5, 0.5])
    t, y = np.linspace(0, 5, 200), 50 + 7 * np.cos(2 * KNOTS)
    expected = interpolate.make_smoothing_spline(KNOTS, y, weights, lam=0.03)(t)
    np.testing.assert_allclose(
        es.fit_curve(KNOTS, y, weights=weights, smoothing=0.03)(t), expected, rtol=1e-8
    )


def test_steps_without_smoothing_are_isotonic_regression():
    x, y = X[::10], NOISY[::10] + X[::10]
    mesh = es.Mesh([-1, *x])
    fitted = es.fit_curve(x, y, es.Increasing(), order=0, mesh=mesh, smoothing=0)
    np.testing.assert_allclose(fitted(x), optimize.isotonic_regression(y).x, atol=1e-8)


def test_the_maximum_loss_finds_chebyshevs_polynomial():
    x = np.cos(np.linspace(0, np.pi, 201))
    fitted = es.fit_curve(x, x**4, loss="maximum", mesh=1, smoothing=0)
    np.testing.assert_allclose(fitted(x), x**2 - 1 / 8, atol=1e-6)


@pytest.mark.parametrize(("loss", "error"), [("squared", 0.05), ("absolute", 0.06), ("maximum", 0.15)])
def test_automatic_smoothing_recovers_the_curve(loss, error):
    assert rms(es.fit_curve(X, NOISY, loss=loss)(GRID) - np.sin(2 * GRID)) < error


def test_the_absolute_loss_ignores_outliers():
    spoiled = NOISY + 30 * (np.arange(len(X)) % 20 == 0)
    assert rms(es.fit_curve(X, spoiled, loss="absolute")(GRID) - np.sin(2 * GRID)) < 0.08


@pytest.mark.parametrize(("share", "score"), [(0.1, -1.2816), (0.75, 0.6745)])
def test_a_quantile_curve_has_its_share_below_it(share, score):
    fitted = es.fit_curve(X, NOISY, loss="quantile", quantile=share)
    assert np.mean(fitted(X) - 1e-6 > NOISY) <= share <= np.mean(fitted(X) + 1e-6 > NOISY)
    assert rms(fitted(GRID) - np.sin(2 * GRID) - 0.2 * score) < 0.08


@pytest.mark.parametrize("solver", [None, "SCS", "CLARABEL"])
@pytest.mark.parametrize("loss", ["squared", "absolute", "maximum"])
def test_shapes_hold_to_rounding_with_any_solver(loss, solver):
    shapes = es.Concave(on=(None, 1.5)), es.Decreasing(on=(0.5, None)), es.DensityBound(at_least=-0.7)
    fitted = es.fit_curve(X[::4], NOISY[::4], shapes, loss=loss, mesh=15, solver=solver)
    t = np.linspace(X[0], X[::4][-1], 999)
    assert fitted(t[t < 1.5], 2).max() < 1e-8
    assert fitted(t[t > 0.5], 1).max() < 1e-9
    assert fitted(t).min() > -0.7 - 1e-10


@given(st.lists(st.sampled_from([0, 0.01, 1, 30]), min_size=2, max_size=7), st.sampled_from([1e-8, 1, 1e8]))
def test_rising_points_have_a_rising_interpolant(rises, unit):
    y = unit * (5 + np.cumsum([0, *rises]))
    x = KNOTS[: len(y)] / unit
    fitted = es.fit_curve(x, y, es.Increasing(), loss="exact")
    np.testing.assert_allclose(fitted(x), y, rtol=1e-8)
    assert np.diff(fitted(np.linspace(0, x[-1], 500))).min() > -1e-9 * unit


def test_a_mode_is_searched_for_and_a_jump_is_kept():
    slopes = es.fit_curve(X[:280], NOISY[:280], es.Unimodal(), smoothing=0, mesh=20)(X[:280], 1)
    peak = X[np.flatnonzero(slopes > 1e-8)[-1]]
    assert slopes[X[:280] < peak].min() > -1e-8
    assert peak == pytest.approx(np.pi / 4, abs=0.25)
    stepped = es.fit_curve(X, NOISY + 2 * (X > 1), es.Jump(1))
    assert stepped(1 + 1e-9) - stepped(1) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(("loss", "order"), [("squared", 3), ("absolute", 2), ("squared", "first-version")])
def test_a_convex_surface_in_unlike_units(loss, order):
    def truth(z):
        return np.hypot(z[:, 0] - 0.4, 0.5) + (z[:, 0] - z[:, 1]) ** 2

    units = np.array([1e4, 1e-3])
    y = truth(SQUARE) + np.random.default_rng(0).normal(0, 0.1, 300)
    fitted = es.fit_curve(SQUARE * units, y, es.Convex(), loss=loss, order=order, mesh=6)
    assert rms(fitted(SQUARE * units) - truth(SQUARE)) < 0.03
    p, q = SQUARE[RNG.integers(300, size=(2, 20_000))] * units
    assert np.min(fitted(p) + fitted(q) - 2 * fitted((p + q) / 2)) > -1e-12


def test_a_surface_interpolates_scattered_points():
    y = np.sin(3 * SQUARE[:, 0]) * SQUARE[:, 1]
    fitted = es.fit_curve(SQUARE[:80], y[:80], loss="exact")
    np.testing.assert_allclose(fitted(SQUARE[:80]), y[:80], atol=1e-9)
    assert np.nanmedian(np.abs(fitted(SQUARE[80:]) - y[80:])) < 2e-3


def test_points_against_the_shape_cannot_be_interpolated():
    with pytest.raises(es.InfeasibleError, match="passing through the points") as caught:
        es.fit_curve([0, 1, 2], [0, 1, 0.5], es.Increasing(), loss="exact")
    assert caught.value.conflict == [es.Increasing()]


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        ([0, 1, 2], [0, 1], {}, "shape"),
        ([0, 1, 2], [0, np.nan, 1], {}, "NaN"),
        ([1, 1, 1], [0, 1, 2], {}, "two different values"),
        ([0, 1, 1], [0, 1, 2], {"loss": "exact"}, "two values of y"),
        ([0, 1, 2], [0, 1, 2], {"loss": "huber"}, "loss must be one of"),
        ([0, 1, 2], [0, 1, 2], {"quantile": 0.9}, "goes with"),
        ([0, 1, 2], [0, 1, 2], {"mesh": es.Mesh([0, 1])}, "outside the mesh"),
        ([0, 1, 2], [0, 1, 2], {"constraints": es.Mean(1)}, "about a density"),
        ([[0, 0], [1, 1], [2, 2]], [0, 1, 2], {}, "lie on a line"),
    ],
)
def test_bad_input_names_its_cause(x, y, options, cause):
    with pytest.raises(es.InputError, match=cause):
        es.fit_curve(x, y, **options)


@pytest.mark.parametrize("digits", [0, 9])
@pytest.mark.parametrize("loss", ["absolute", "maximum"])
def test_a_line_through_many_points_is_the_linear_programs(loss, digits):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 1000)
    y = np.round(np.sin(2 * x) + x * rng.standard_t(3, len(x)), digits)
    fitted = es.fit_curve(x, y, loss=loss, order=1, mesh=1, smoothing=0)
    line, order = cp.Variable(2), 1 if loss == "absolute" else np.inf
    least = cp.Problem(cp.Minimize(cp.norm(y - line[0] - line[1] * x, order))).solve("HIGHS")
    assert np.linalg.norm(y - fitted(x), order) == pytest.approx(least, rel=1e-7)
