"""Fits whose answer is known by other means."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import episplines as es

RNG = np.random.default_rng(7)
POSITIVE, REAL, UNIT = RNG.gamma(2, 3, 40), RNG.normal(5, 2, 40), RNG.beta(0.7, 3, 40)


@pytest.mark.parametrize(
    ("data", "arguments", "expected"),
    [
        (POSITIVE, {"constraints": es.Family("exponential")}, stats.expon(0, POSITIVE.mean())),
        (
            POSITIVE,
            {"constraints": es.Support(0), "order": 1, "mesh": 1, "smoothing": 0},
            stats.expon(0, POSITIVE.mean()),
        ),
        (REAL, {"constraints": es.Family("normal")}, stats.norm(REAL.mean(), REAL.std())),
        (REAL, {"order": 2, "mesh": 1, "smoothing": 0}, stats.norm(REAL.mean(), REAL.std())),
        (
            REAL,
            {"constraints": es.Family("normal") & es.Mean(4)},
            stats.norm(4, np.sqrt(np.mean((REAL - 4) ** 2))),
        ),
        (POSITIVE, {"constraints": es.Family("gamma")}, stats.gamma(*stats.gamma.fit(POSITIVE, floc=0))),
        (
            POSITIVE,
            {"constraints": es.Family("lognormal")},
            stats.lognorm(*stats.lognorm.fit(POSITIVE, floc=0)),
        ),
        (UNIT, {"constraints": es.Family("beta")}, stats.beta(*stats.beta.fit(UNIT, floc=0, fscale=1))),
    ],
)
@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
def test_maximum_likelihood_in_a_family(data, arguments, expected):
    x = expected.ppf([1e-9, 0.01, 0.3, 0.7, 0.99, 1 - 1e-9])
    assert es.fit(data, **arguments).logpdf(x) == pytest.approx(expected.logpdf(x), abs=1e-5)


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_order_zero_on_the_data_is_grenanders_estimator(link, solver):
    x = np.sort(np.random.default_rng(1).exponential(size=60))
    widths = np.diff(x, prepend=0)
    expected = optimize.isotonic_regression(1 / 60 / widths, weights=widths, increasing=False).x
    plain = {"order": 0, "mesh": es.Mesh([0, *x]), "smoothing": 0}
    fit = es.fit(x, [es.Support(0), es.Decreasing()], link=link, solver=solver, **plain)
    assert fit.pdf(x) == pytest.approx(expected, rel=1e-5)


def test_order_one_on_the_data_meets_the_log_concave_optimality_conditions():
    """Duembgen and Rufibach: the integrated cdf stays below the empirical one, and touches it at knots."""
    x = np.sort(np.random.default_rng(2).normal(size=50))
    fit = es.fit(x, es.LogConcave(), order=1, mesh=es.Mesh(x), smoothing=0)
    fitted = np.cumsum([0] + [integrate.quad(fit.cdf, a, b)[0] for a, b in pairwise(x)])
    gaps = np.maximum(x[:, None] - x, 0).mean(axis=1) - fitted
    is_knot = np.diff(np.diff(fit.logpdf(x)) / np.diff(x)) < -1e-6
    assert gaps.min() > -1e-8
    assert is_knot.any()
    assert np.abs(gaps[1:-1][is_knot]).max() < 1e-8
    assert fit.mean() == pytest.approx(x.mean(), abs=1e-8)


@pytest.mark.parametrize("order", range(5))
def test_the_error_falls_with_the_mesh_at_the_splines_order(order):
    x, weights = np.polynomial.legendre.leggauss(8)
    x, weights = ((np.arange(64)[:, None] + (x + 1) / 2) / 64).ravel(), np.tile(weights, 64) / 128
    truth = np.sin(5 * x) - np.log(weights @ np.exp(np.sin(5 * x)))
    errors = [
        np.abs(fit.logpdf(x) - truth).max()
        for cells in (16, 32)
        for fit in [
            es.fit(x, es.Support(0, 1), weights=weights * np.exp(truth), order=order, mesh=cells, smoothing=0)
        ]
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order + 1, abs=0.35)


def test_a_multiplier_is_the_gain_in_likelihood_for_a_unit_of_the_limit():
    def fitted(limit):
        return es.fit(REAL, [es.Family("normal"), es.Mean(at_most=limit)])

    gain = (fitted(4.001).logpdf(REAL).sum() - fitted(3.999).logpdf(REAL).sum()) / 0.002
    entry = fitted(4).report[es.Mean(at_most=4)]
    assert (entry.binds, entry.achieved) == (True, pytest.approx(4))
    assert entry.multiplier == pytest.approx(gain, rel=1e-3)
    assert not fitted(9).report[1].binds


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize(
    "make", [lambda v: es.Quantile(0.3, v), es.Variance, es.Mean], ids=["quantile", "variance", "mean"]
)
@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
def test_multipliers_are_in_the_users_units(make, link):
    def fitted(value):
        return es.fit(REAL, [es.Support(-2, 12), make(value)], order=2, mesh=1, smoothing=0, link=link)

    value = 11.0 if make is es.Variance else 4.9 if make is es.Mean else 3.2
    gain = (fitted(value + 1e-3).logpdf(REAL).sum() - fitted(value - 1e-3).logpdf(REAL).sum()) / 2e-3
    assert fitted(value).report[1].multiplier == pytest.approx(gain, rel=1e-2)


@pytest.mark.parametrize(
    ("support", "quantiles"),
    [(es.Support(), (10, 40, 100)), (es.Support(0), (5, 9, 11)), (es.Support(0, 1), (0.2, 0.3, 0.7))],
)
def test_three_lopsided_quantiles_give_one_peak_unasked(support, quantiles):
    fit = es.fit(None, [support, *map(es.Quantile, (0.1, 0.5, 0.9), quantiles)])
    slopes = np.sign(np.diff(fit.pdf(fit.ppf(np.linspace(0.001, 0.999, 999)))))
    assert fit.ppf([0.1, 0.5, 0.9]) == pytest.approx(quantiles)
    assert np.count_nonzero(np.diff(slopes)) == 1


def test_a_soft_mean_is_worth_its_weight_in_observations():
    data = np.random.default_rng(3).normal(size=400)
    target = data.mean() + 0.1
    for weight in (40, 400, 1e9):
        fit = es.fit(data, [es.Family("normal"), es.Mean(target).soft(weight)])
        assert (fit.mean() - data.mean()) / 0.1 == pytest.approx(weight / (weight + 400), abs=0.1)
    entry = es.fit(data, es.Mean(target).soft(40)).report[0]
    assert not entry.holds
    assert entry.miss == pytest.approx(target - entry.achieved)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ([es.Mean(3), es.Variance(4)], stats.norm(3, 2)),
        ([es.Support(0), es.Mean(3e6)], stats.expon(0, 3e6)),
        ([es.Support(upper=1), es.Mean(0)], stats.weibull_max(1, 1)),
        ([es.Support(2, 5)], stats.uniform(2, 3)),
        ([es.Quantile(0.5, 1), es.Quantile(stats.norm.cdf(1), 3)], stats.norm(1, 2)),
        ([es.Near(stats.gamma(4), 0.1), es.Support(0)], stats.gamma(4)),
    ],
)
def test_without_data_the_facts_give_the_simplest_density(constraints, expected):
    x = expected.ppf([1e-3, 0.1, 0.5, 0.9, 1 - 1e-3])
    tolerance = 1e-2 if isinstance(constraints[0], es.Near) else 1e-5
    assert es.fit(None, constraints).pdf(x) == pytest.approx(expected.pdf(x), rel=tolerance)


@pytest.mark.parametrize(
    "constraints", [[], [es.Mean(1)], [es.Support(0)], [es.Quantile(0.5, 1), es.Unimodal()], [es.Variance(1)]]
)
def test_without_data_or_a_scale_the_error_says_so(constraints):
    with pytest.raises(es.InputError, match="no scale"):
        es.fit(None, constraints)
