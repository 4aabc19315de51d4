"""Marginals, martingales and slanted supports in two dimensions."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import episplines as es

SKEWED = stats.lognorm(0.25, scale=100), stats.gamma(3, loc=8, scale=4)
TRIANGLE = [es.Support(0), es.LinearSupport([1, 1], at_most=1)]
IN_TRIANGLE = np.random.default_rng(1).dirichlet([1, 1, 1], 300)[:, :2]


def coupled(size, seed):
    scores = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, -0.65], [-0.65, 1]], size)
    return np.column_stack([law.ppf(u) for law, u in zip(SKEWED, stats.norm.cdf(scores.T), strict=True)])


def test_stated_marginals_hold_and_predict_better():
    table = pd.DataFrame(coupled(500, 0), columns=["spot", "vol"])
    fit = es.fit(table, [es.Marginal(SKEWED[0], "spot"), es.Marginal(SKEWED[1], "vol")])
    draws, unseen = fit.rvs(20_000, 0), coupled(5000, 1)
    for axis, law in enumerate(SKEWED):
        corners = np.full((50, 2), np.inf)
        corners[:, axis] = law.ppf(np.linspace(0.001, 0.999, 50))
        np.testing.assert_allclose(fit.cdf(corners), law.cdf(corners[:, axis]), atol=1e-3)
    assert stats.spearmanr(draws)[0] == pytest.approx(stats.spearmanr(table)[0], abs=0.03)
    assert fit.logpdf(unseen).mean() > es.fit(table).logpdf(unseen).mean()


def test_a_martingale_of_two_lognormals_prices_a_forward_start(tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "examples" / "martingale_coupling.py"
    monkeypatch.chdir(tmp_path)
    exact = 100 * (2 * stats.norm.cdf(np.sqrt(0.3**2 - 0.2**2) / 2) - 1)
    assert runpy.run_path(str(script))["price"] == pytest.approx(exact, rel=0.005)


def test_a_martingale_removes_the_drift_of_data():
    x = np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=1)
    x[:, 1] += 0.1 - 0.1 * x[:, 0]
    fit = es.fit(x, es.Martingale())
    for start in (-2, -0.7, 0.4, 2):
        assert fit.conditional(0, start).mean() == pytest.approx(start, abs=0.005)


def test_a_triangle_without_data_is_uniform(tmp_path):
    es.fit(None, TRIANGLE).save(tmp_path / "triangle.json")
    fit = es.load(tmp_path / "triangle.json")
    np.testing.assert_allclose(fit.pdf([[0.1, 0.1], [0.5, 0.499], [0.5, 0.501]]), [2, 2, 0], atol=1e-3)
    np.testing.assert_allclose(fit.cdf([[0.5, 0.4], [0.7, 0.8], [2, 2]]), [0.4, 0.87, 1], atol=1e-4)
    assert fit.marginal(1).cdf(0.5) == pytest.approx(0.75, abs=1e-4)
    np.testing.assert_allclose(fit.conditional(0, 0.4).ppf([0.5, 1]), [0.3, 0.6], atol=1e-4)
    assert fit.rvs(2000, 0).sum(axis=1).max() <= 1


def test_uniform_points_in_a_triangle_are_flat_up_to_its_edge():
    along = np.linspace(0.05, 0.95, 7)
    np.testing.assert_allclose(es.fit(IN_TRIANGLE, TRIANGLE).pdf(np.c_[along, 0.999 - along]), 2, rtol=0.1)


def test_an_open_half_plane_has_the_cdf_of_its_draws():
    fit = es.fit(
        np.sort(np.random.default_rng(0).normal(size=(100, 2))), es.LinearSupport([1, -1], at_most=0)
    )
    draws, corners = fit.rvs(100_000, 0), np.array([[0, 0.5], [1, -0.5], [-1, 2]])
    assert np.all(draws[:, 0] <= draws[:, 1])
    np.testing.assert_allclose(
        fit.cdf(corners), np.all(draws[:, None] < corners, axis=2).mean(axis=0), atol=0.005
    )


def test_the_mesh_follows_many_prices():
    x, facts = coupled(500, 0), []
    for axis, law in enumerate(SKEWED):
        facts.append(es.Mean(law.mean(), axis=axis))
        for strike in law.ppf(np.linspace(0.1, 0.9, 9)):
            price = law.expect(lambda v, strike=strike: v - strike, lb=strike)
            facts.append(es.options.Call(strike, price, axis=axis))
    fit = es.fit(x, facts)
    assert fit.cov()[0, 1] / fit.std().prod() == pytest.approx(np.corrcoef(x.T)[0, 1], abs=0.03)


@pytest.mark.parametrize(
    ("facts", "error", "words"),
    [
        (
            es.Expectation(lambda x: 1.0 * (x.sum(1) > 1), 0, kinks=[(1, 1, 1)]),
            es.InputError,
            "LinearSupport",
        ),
        ([es.options.Call(k, at_most=1, axis=0) for k in range(101)], es.InputError, "at most 100"),
        (es.Atom(0, axis=0), es.InputError, "Atom.*flowmaps"),
        (es.Marginal(stats.poisson(2), 0), es.InputError, "Marginal.*flowmaps"),
        ([es.Marginal(stats.norm(), 0), es.Marginal(stats.norm(1), 0)], es.InfeasibleError, "only one"),
        (
            [es.Marginal(stats.norm(0, 2), 0), es.Marginal(stats.norm(), 1), es.Martingale()],
            es.InfeasibleError,
            "spread more widely",
        ),
    ],
)
def test_what_cannot_hold_is_refused_by_name(facts, error, words):
    with pytest.raises(error, match=words):
        es.fit(IN_TRIANGLE, facts)


@pytest.mark.parametrize("shape", [es.LogConcave(), es.Decreasing()], ids=repr)
def test_a_fine_mesh_gives_about_the_same_fit(shape):
    coarse, fine = (es.fit(IN_TRIANGLE, [es.Support(0), shape], mesh=cells) for cells in (14, 21))
    np.testing.assert_allclose(fine.cdf(IN_TRIANGLE), coarse.cdf(IN_TRIANGLE), atol=0.01)


@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
def test_a_reference_far_wider_than_the_data_is_reached_in_a_few_steps():
    reference = stats.multivariate_normal([0, 0], 100)
    fit = es.fit(IN_TRIANGLE[:3], es.Near(reference, 0.2, "hellinger"))
    np.testing.assert_allclose(fit.std(), 10, rtol=0.3)
    assert fit.report.steps < 25


def test_walls_that_leave_no_room_are_refused():
    with pytest.raises(es.InfeasibleError, match="no room"):
        es.fit(None, [es.Support(0), es.LinearSupport([1, 2], at_most=-1)])
