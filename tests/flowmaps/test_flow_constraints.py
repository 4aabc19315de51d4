"""Constraints under the default method, measured again by quadrature in x or by draws."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import episplines as es
import flowmaps
from episplines.options import Call, Put
from examples.benchmarks.flow_problems import PROBLEMS, gauss_rule, line_rule, plane_masses

pytestmark = pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning", "error::RuntimeWarning")

LINE = np.random.default_rng(0).standard_normal(400)
PLANE = np.random.default_rng(1).standard_normal((400, 2)) @ [[1, 0.5], [0, 0.8]]


def masses(density, lower, upper, kinks=()):
    x, w = gauss_rule(np.union1d(np.linspace(lower, upper, 3001), kinks), 5)
    return x, w * density.pdf(x)


@pytest.mark.parametrize(
    ("name", "most_kl", "most_withheld"),
    [
        ("exponential", 0.005, None),
        ("uniform", 0.001, None),
        ("mixture", 0.015, None),
        ("spread", 0.005, 2e-4),
        ("lognormal_spread", 0.02, 1e-3),
        ("martingale", 0.02, None),
    ],
)
def test_problems_with_known_answers(name, most_kl, most_withheld):
    problem, rng = PROBLEMS[name](), np.random.default_rng(0)
    density, test = flowmaps.fit(problem.draw(rng, 1000), problem.constraints), problem.draw(rng, 20_000)
    assert np.abs(problem.misses(density.pdf)).max() < 1e-5
    assert np.mean(problem.logpdf(test) - density.logpdf(test)) < most_kl
    if most_withheld:
        assert abs(problem.withheld(density.pdf)) < most_withheld


def test_every_kind_of_expectation_on_the_line():
    constraints = [
        es.Mean(0.1),
        es.Variance(1.2),
        es.Moment(3, 0.5),
        es.Quantile(0.9, 1.5),
        es.Probability(-0.5, 0.5, 0.35),
        Call(1, 0.125),
        Put(-1, at_least=0.08),
        es.Expectation(lambda x: np.sin(x) > 0.3, 0.4),  # jumps that are not declared
    ]
    density = flowmaps.fit(LINE, constraints)
    jumps = np.add.outer([np.arcsin(0.3), np.pi - np.arcsin(0.3)], 2 * np.pi * np.arange(-1, 2)).ravel()
    x, p = masses(density, -15, 15, jumps)
    found = p @ np.transpose(
        [x**0, x, (x - 0.1) ** 2, x**3, x < 1.5, abs(x) < 0.5, (x - 1).clip(0), np.sin(x) > 0.3]
    )
    np.testing.assert_allclose(found, [1, 0.1, 1.2, 0.5, 0.9, 0.35, 0.125, 0.4], atol=1e-5)
    assert p @ (-1 - x).clip(0) > 0.08 - 1e-6
    assert density.report[es.Quantile(0.9, 1.5)].achieved == pytest.approx(1.5, abs=1e-4)


def test_every_kind_of_expectation_in_the_plane():
    constraints = [
        es.Correlation(0.4),
        es.Variance(1.1, axis=0),
        es.Moment((2, 1), 0.1),
        es.Quantile(0.3, -0.5, axis=1),
    ]
    density = flowmaps.fit(PLANE, constraints)
    rule = line_rule(0, [-0.5], cells=120)
    p = plane_masses(density.pdf, rule, rule).ravel()
    x = np.stack(np.meshgrid(rule[0], rule[0], indexing="ij")).reshape(2, -1)
    cov = np.cov(x, aweights=p, ddof=0)
    found = [
        p.sum(),
        cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]),
        cov[0, 0],
        p @ (x[0] ** 2 * x[1]),
        p @ (x[1] < -0.5),
    ]
    np.testing.assert_allclose(found, [1, 0.4, 1.1, 0.1, 0.3], atol=1e-5)
    np.testing.assert_allclose(density.cov(), cov, atol=2e-5)
    np.testing.assert_allclose(density.mean(), x @ p, atol=1e-5)
    assert density.report[3].achieved == pytest.approx(-0.5, abs=1e-3)
    assert all(0 < entry.error < 1e-5 for entry in density.report)


@pytest.mark.parametrize("dimension", [5, 10])
def test_many_dimensions(dimension):
    data = np.random.default_rng(2).standard_normal((500, dimension))
    data[:, 1] += 0.5 * data[:, 0] ** 2
    means = [es.Mean(0.5 * (axis == 1), axis=axis) for axis in range(dimension)]
    density = flowmaps.fit(data, [*means, es.Covariance(0.1, axes=(2, 3)), Call(1, 0.09, axis=0)])
    x = density.inverse_transform(
        special.ndtri(stats.qmc.Sobol(dimension, seed=5).random(1 << 18) + 2.0**-31)
    )
    table = np.column_stack(
        [x - 0.5 * np.eye(dimension)[1], x[:, 2] * x[:, 3] - 0.1, (x[:, 0] - 1).clip(0) - 0.09]
    )
    assert np.abs(table.mean(axis=0) / table.std(axis=0)).max() < 1e-3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(mean=st.floats(0.2, 0.8), share=st.floats(0.05, 0.45), size=st.integers(5, 200))
def test_any_feasible_mean_and_variance_on_an_interval(mean, share, size):
    variance, data = share * mean * (1 - mean), np.random.default_rng(size).beta(2, 2, size)
    density = flowmaps.fit(data, [es.Support(0, 1), es.Mean(mean), es.Variance(variance)])
    x, w = gauss_rule(np.linspace(0, 1, 2001), 5)
    above = w * density.sf(x)  # by parts, since the density may be unbounded at an end
    assert above.sum() == pytest.approx(mean, abs=3e-6)
    assert 2 * x @ above - above.sum() ** 2 == pytest.approx(variance, abs=2e-6)


def test_a_slack_inequality_changes_nothing_and_a_tight_one_binds():
    free, slack = flowmaps.fit(LINE), flowmaps.fit(LINE, es.Mean(at_most=1))
    np.testing.assert_allclose(slack.logpdf(LINE), free.logpdf(LINE))
    tight = flowmaps.fit(LINE, [es.Mean(at_least=0.2), es.Quantile(0.5, at_least=0.05)])
    assert tight.mean() == pytest.approx(0.2, abs=1e-5)
    assert [entry.binds for entry in (*slack.report, *tight.report)] == [False, True, False]
    # For a normal, the log-likelihood falls at the rate n (mean - sample mean) / variance.
    assert tight.report[0].multiplier == pytest.approx(-400 * (0.2 - LINE.mean()) / LINE.var(), rel=0.05)


@pytest.mark.parametrize("weight", [40, 400, 4000])
def test_a_soft_mean_is_worth_its_weight_in_observations(weight):
    density = flowmaps.fit(LINE, es.Mean(0.5).soft(weight))
    assert density.mean() == pytest.approx((LINE.sum() + 0.5 * weight) / (400 + weight), abs=0.005)
    assert density.report[0].miss == pytest.approx(0.5 - density.mean(), abs=1e-4)


def test_soft_constraints_may_contradict_each_other():
    density = flowmaps.fit(LINE - LINE.mean(), [es.Mean(-1).soft(400), es.Mean(1).soft(1200)])
    assert density.mean() == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(("mean", "variance"), [(10, 1), (-30, 1), (0, 100), (3, 1e-3)])
def test_distant_targets_move_the_whole_density(mean, variance):
    with pytest.warns(es.DataConflictWarning):
        density = flowmaps.fit(LINE, [es.Mean(mean), es.Variance(variance)])
    truth = stats.norm(mean, np.sqrt(variance))
    x, p = masses(density, *truth.interval(1 - 1e-15))
    assert p @ x == pytest.approx(mean, abs=1e-5 * truth.std())
    assert p @ (x - mean) ** 2 == pytest.approx(variance, rel=1e-5)
    assert np.abs(density.cdf(x) - truth.cdf(x)).max() < 0.01


@pytest.mark.parametrize(("level", "share"), [(7, 1e-3), (20, 0.5), (-40, 0.99)])
def test_a_distant_event_is_reached_by_one_tail(level, share):
    density = flowmaps.fit(LINE, es.Probability(level, None, share))
    x, p = masses(density, -80, 60, [level])
    assert p[x > level].sum() == pytest.approx(share, abs=2e-5 * share * (1 - share))
    assert density.pdf(1) / density.pdf(0) == pytest.approx(np.exp(-0.5), rel=0.3)  # the bulk keeps its shape


def test_true_constraints_draw_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        flowmaps.fit(LINE, [es.Mean(0), es.Variance(1), es.Quantile(0.5, 0)])


def test_an_exclusion_on_the_line():
    data = LINE[np.abs(LINE - 1) > 0.3]
    density = flowmaps.fit(data, [es.Excluded(0.7, 1.3), es.Mean(-0.2)])
    x, p = masses(density, -10, 10, [0.7, 1.3])
    assert not density.pdf(np.linspace(0.7001, 1.2999)).any()
    np.testing.assert_allclose([p.sum(), p @ x], [1, -0.2], atol=1e-5)
    assert density.pdf(0.699) > 0.8 * stats.norm.pdf(0.699)  # no sag towards the hole
    np.testing.assert_allclose(density.inverse_transform(density.transform(data)), data, atol=1e-8)
    assert stats.kstest(density.transform(density.rvs(2000, 0)), "norm").pvalue > 0.01


def test_an_excluded_box():
    density = flowmaps.fit(
        PLANE[np.abs(PLANE).max(axis=1) > 0.5], [es.Excluded(-0.5, 0.5), es.Mean(0.1, axis=0)]
    )
    rule = line_rule(0, [-0.5, 0.5], cells=100)
    p = plane_masses(density.pdf, rule, rule).sum(axis=1)
    np.testing.assert_allclose([p.sum(), p @ rule[0]], [1, 0.1], atol=1e-5)
    assert np.abs(density.rvs(5000, 0)).max(axis=1).min() >= 0.5


@pytest.mark.parametrize(("symmetry", "flip"), [(es.Symmetric(0, axis=0), [-1, 1]), (es.Symmetric(0), -1)])
def test_symmetry_is_exact(symmetry, flip):
    data = np.column_stack([PLANE[:, 0] + 0.1, PLANE[:, 1] + 0.3 * PLANE[:, 0] ** 2])
    density = flowmaps.fit(data, [symmetry, es.Variance(1.2, axis=0)])
    np.testing.assert_allclose(density.logpdf(data), density.logpdf(data * flip), rtol=1e-13)
    rule = line_rule(0, cells=100)
    p = plane_masses(density.pdf, rule, rule).sum(axis=1)
    np.testing.assert_allclose([p.sum(), p @ rule[0] ** 2], [1, 1.2], atol=2e-5)


def test_supports_on_some_axes():
    data = np.column_stack([-np.exp(PLANE[:, 0]), special.expit(PLANE[:, 1])])
    density = flowmaps.fit(data, [es.Support(upper=0, axis=0), es.Support(0, 1, axis=1)])
    draws = density.rvs(5000, 0)
    assert np.all((draws < [0, 1]) & (draws > [-np.inf, 0]))
    assert not density.pdf([[0.1, 0.5], [-1, 1.1], [-1, -0.1]]).any()
    assert np.isnan(density.transform([0.1, 0.5])).all()


@pytest.mark.parametrize(("data", "cap", "slack"), [(LINE, 0.3, 1.01), (PLANE, 0.15, 1.1)])
def test_a_density_cap_in_the_weak_form(data, cap, slack):
    density = flowmaps.fit(data, es.DensityBound(at_most=cap))
    highest = density.pdf(density.rvs(5000, 0)).max()
    assert cap * 0.99 < highest < cap * slack
    assert density.report.density_bound_ratio == pytest.approx(highest / cap, rel=0.01)


def test_a_bound_that_holds_only_on_average_draws_a_warning():
    data = np.random.default_rng(0).beta(2, 2, 500)
    with pytest.warns(flowmaps.MissedConstraintWarning, match="on average"):
        density = flowmaps.fit(data, [es.Support(0, 1), es.DensityBound(at_least=0.6)])
    assert np.diff(density.cdf(np.linspace(0, 1, 11))).min() > 0.059


@pytest.mark.filterwarnings("ignore::flowmaps.MissedConstraintWarning")
def test_a_floor_given_as_a_function():
    density = flowmaps.fit(
        LINE, es.DensityBound(at_least=lambda x: 0.5 * stats.norm.pdf(x, 0, 2), on=(-4, 4))
    )
    edges = np.linspace(-4, 4, 17)
    ratios = np.diff(density.cdf(edges)) / np.diff(0.5 * stats.norm.cdf(edges, 0, 2))
    assert 0.995 < ratios.min() < 1.005


def test_a_users_own_constraint():
    class GeometricMean(es.Constraint):
        def declare(self, facts):
            facts.restrict_support(0)
            facts.bound_expectation(np.log, 0.1, 0.1)

    density = flowmaps.fit(np.exp(LINE), GeometricMean())
    found = integrate.quad(lambda u: u * np.exp(u) * density.pdf(np.exp(u)), -12, 12, limit=200)[0]
    assert found == pytest.approx(0.1, abs=1e-5)


def test_tails_are_kept_light_enough_for_the_constraints():
    data = np.random.default_rng(3).standard_t(1.5, 1000)
    assert flowmaps.fit(data).var() == np.inf
    assert flowmaps.fit(data, es.Variance(30)).var() == pytest.approx(30, rel=1e-4)


def test_prices_stay_finite_on_positive_data_with_a_power_tail():
    data = np.exp(0.3 * np.random.default_rng(4).standard_t(3, 1000))
    density = flowmaps.fit(data, [es.Support(0), Call(1.5, 0.08)])
    assert density.expect(lambda x: (x - 1.5).clip(0)) == pytest.approx(0.08, abs=1e-5)


CLASHES = [
    (LINE, [es.Mean(0), es.Mean(1)], [es.Variance(at_most=9)]),
    (np.exp(LINE), [es.Support(0), es.Mean(-1)], []),
    (special.expit(LINE), [es.Support(0, 1), es.Mean(0.3), es.Variance(0.23)], []),
    (LINE, [es.Symmetric(0), es.Mean(1)], []),
    (LINE, [es.Symmetric(0), es.Symmetric(1)], []),
    (special.expit(LINE), [es.Support(0, 1), es.DensityBound(at_most=0.9)], []),
    (LINE, [es.DensityBound(at_least=0.01)], []),
    (PLANE, [Call(0, 0.3, axis=1), Call(1, 0.4, axis=1)], [es.Mean(0, axis=0)]),
]


@pytest.mark.parametrize(("data", "clash", "bystanders"), CLASHES)
def test_contradictions_are_named(data, clash, bystanders):
    with pytest.raises(es.InfeasibleError) as caught:
        flowmaps.fit(data, bystanders + clash)
    assert caught.value.conflict == clash


def test_what_is_out_of_reach_raises():
    with pytest.raises(es.SolverError, match="Quantile"):
        flowmaps.fit(LINE, es.Quantile(0.5, 5000))
    with pytest.raises(es.SolverError, match="grows too fast"):
        flowmaps.fit(LINE, es.Expectation(lambda x: np.exp(x**2), 2))
    with pytest.raises(es.InputError, match="NaN"):
        flowmaps.fit(LINE, es.Expectation(np.log, 0))


@pytest.mark.parametrize(
    "constraint",
    [
        es.Decreasing(),
        es.LogConcave(),
        es.Unimodal(),
        es.FisherInformation(at_most=3),
        es.Atom(np.inf),
        es.Jump(0),
        es.Bathtub(),
        es.Bound("hazard", at_most=3),
    ],
)
def test_what_a_flow_cannot_honour_is_refused_by_name(constraint):
    with pytest.raises(es.InputError, match=rf"{type(constraint).__name__}.*episplines"):
        flowmaps.fit(LINE, constraint)


def normal_calls(count, axis):
    z = np.linspace(-1.8, 1.8, count)
    prices = 1.1 * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    return 1.1 * z, prices, [Call(1.1 * k, price, axis=axis) for k, price in zip(z, prices, strict=True)]


def test_as_many_prices_as_the_limit_on_one_axis():
    strikes, prices, calls = normal_calls(500, 0)
    x, w = masses(flowmaps.fit(LINE, calls), -9, 9, strikes)
    payoffs = np.maximum(x - strikes[:, None], 0)
    assert np.all(np.abs(payoffs @ w - prices) < 1e-5 * np.abs(payoffs - prices[:, None]) @ w)


def test_too_many_kinks_in_the_plane_are_refused_with_the_limit(monkeypatch):
    monkeypatch.setattr("flowmaps.integration.integrate._MOST_ENTRIES", 1 << 20)
    with pytest.raises(es.SolverError, match=r"the limit is 24385 points for 40 expectations"):
        flowmaps.fit(PLANE, normal_calls(20, 0)[2] + normal_calls(20, 1)[2])
