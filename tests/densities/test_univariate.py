import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import episplines as es
from episplines.densities.audit import audit
from episplines.densities.survey import survey_line
from episplines.densities.univariate import Univariate


class Known(Univariate):
    """A SciPy distribution seen only through its log density."""

    def __init__(self, truth, factor=1.0):
        self.truth, self.shift = truth, np.log(factor)

    def _logpdf(self, points):
        return self.truth.logpdf(points) + self.shift

    def support(self):
        return self.truth.support()

    def landmarks(self):
        return self.truth.ppf([0.01, 0.3, 0.5, 0.99])


@pytest.mark.parametrize(
    "truth",
    [stats.gamma(3, 0, 1e-9), stats.norm(1e3, 2), stats.t(4.5, 1), stats.beta(2, 5), stats.laplace(1)],
)
def test_every_method_matches_scipys(truth):
    known, q = Known(truth), np.array([[1e-12, 1e-3], [0.5, 0.9]])
    x = truth.ppf(q)
    for method, at in {
        "pdf": x,
        "cdf": x,
        "sf": x,
        "logcdf": x,
        "ppf": q,
        "isf": q,
        "interval": 0.9,
        "moment": 3,
    }.items():
        assert np.array(getattr(known, method)(at)) == pytest.approx(
            np.array(getattr(truth, method)(at)), rel=1e-8, abs=0
        )
    for method in ("mean", "var", "std", "median", "entropy"):
        assert getattr(known, method)() == pytest.approx(getattr(truth, method)(), rel=1e-9, abs=0)
    assert known.hazard(x) == pytest.approx(truth.pdf(x) / truth.sf(x))
    assert known.pdf(known.mode()) >= truth.pdf(truth.ppf(np.linspace(0.01, 0.99, 999))).max() * (1 - 1e-12)
    assert known.expect(lb=x[1, 0], conditional=True) == pytest.approx(
        truth.ppf(0.5 + (np.arange(1e5) + 0.5) / 2e5).mean(), rel=1e-4
    )
    for size in (2000, 100_000):
        assert stats.kstest(known.rvs(size, random_state=1), truth.cdf).pvalue > 0.01


def test_divergent_moments_are_not_given_a_number():
    assert Known(stats.t(2.1)).var() == pytest.approx(21)
    assert Known(stats.t(2)).var() == Known(stats.lomax(1)).mean() == np.inf
    assert np.isnan(Known(stats.cauchy()).mean())


def test_edge_arguments_follow_scipy():
    known = Known(stats.expon())
    assert known.pdf([-np.inf, -1, np.inf]).tolist() == [0, 0, 0]
    assert known.cdf([-np.inf, np.inf]).tolist() == [0, 1] == known.sf([np.inf, -np.inf]).tolist()
    assert known.ppf([0, 1]).tolist() == [0, np.inf]
    assert np.isnan([known.pdf(np.nan), known.cdf(np.nan), known.ppf(1.5), known.isf(np.nan)]).all()
    assert np.ndim(known.pdf(1)) == np.ndim(known.rvs()) == 0
    assert known.rvs((2, 3)).shape == (2, 3)
    assert known.pdf([]).shape == known.cdf([]).shape == known.ppf([]).shape == known.rvs(0).shape == (0,)
    assert np.array_equal(known.rvs(5, np.random.RandomState(1)), known.rvs(5, np.random.RandomState(1)))


@pytest.mark.parametrize(
    ("truth", "true", "false"),
    [
        (stats.gamma(3), es.Mean(3), es.Mean(3.00001)),
        (
            stats.gamma(3),
            es.Quantile(1e-8, stats.gamma(3).ppf(1e-8)),
            es.Quantile(1e-8, stats.gamma(3).ppf(2e-8)),
        ),
        (stats.t(3), es.Variance(3), es.Moment(4, at_least=1)),
        (stats.gamma(1.001), es.Unimodal(), es.Decreasing()),
        (stats.t(400), es.LogConcave(on=(-19, 19)), es.LogConcave()),
        (stats.dgamma(2), es.Symmetric(0), es.Unimodal()),
        (stats.norm(), es.Curvature(at_least=1), es.Symmetric(1e-5)),
        (stats.norm(0.123), es.DensityBound(at_most=0.398943), es.DensityBound(at_most=0.398942)),
    ],
    ids=lambda item: repr(item) if isinstance(item, es.Constraint) else "",
)
def test_the_audit_tells_true_from_nearly_true(truth, true, false):
    def passes(density, constraint):
        facts = es.Facts.collect([constraint, es.Support(*truth.support())], 1)
        return audit(density, facts, survey_line(density, facts)[0]).passed

    assert passes(Known(truth), true)
    assert not passes(Known(truth), false)
    assert not passes(Known(truth, 1 + 1e-7), true)


HOURS = pd.Series([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487], name="=hours <b>$")
FACTS = [es.Support(0), es.Decreasing(), es.Mean(at_most=100)]


def test_a_fit_works_with_scipy_and_pickle():
    fit, x = es.fit(HOURS, FACTS), np.array([1.0, 50, 300])
    assert stats.kstest(HOURS, fit.cdf).pvalue > 0.1
    assert stats.probplot(HOURS, dist=fit)[1][2] > 0.95
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).cdf(x), fit.cdf(x))
    days = fit.to_distribution() / 24
    assert (days.mean(), *days.cdf(x / 24)) == pytest.approx((100 / 24, *fit.cdf(x)))
    assert np.exp(-fit.spline.to_scipy()(x)) == pytest.approx(fit.pdf(x))


def test_exports_keep_the_label_as_text(tmp_path):
    fit = es.fit(HOURS, FACTS)
    table = pd.DataFrame(fit.to_table())
    assert list(table) == [HOURS.name, "pdf", "cdf"]
    assert np.trapezoid(table.pdf, table[HOURS.name]) == pytest.approx(1, abs=2e-3)
    fit.to_csv(tmp_path / "fit.csv")
    header, *rows = csv.reader((tmp_path / "fit.csv").read_text().splitlines())
    assert header[0] == "'" + HOURS.name
    assert np.array_equal(np.array(rows, float), table)
    assert "<b>$" not in fit._repr_html_()
    assert "Mean(at_most=100)" in fit._repr_html_() and "binds" in str(fit.report)
    ax = fit.plot(data=HOURS)
    assert np.array_equal(ax.lines[0].get_ydata(), fit.pdf(ax.lines[0].get_xdata()))
    assert "hours" in ax.get_xlabel()
