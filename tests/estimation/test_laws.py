"""Laws that every 1-D fit obeys: it is equivariant, continuous, and deaf to slack facts."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import episplines as es

pytestmark = pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
seeded = settings(max_examples=10, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
TRUTH = stats.gamma(3)
X = TRUTH.ppf(np.linspace(0.01, 0.99, 25))


@st.composite
def samples(draw):
    """The ends of 10 to 150 observations: exact, tied, or censored."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    x = TRUTH.rvs(draw(st.sampled_from([10, 30, 150])), random_state=rng)
    kind = draw(st.sampled_from(["exact", "tied", "censored"]))
    if kind == "censored":
        limits = rng.uniform(2, 7, len(x))
        return np.minimum(x, limits), np.where(x > limits, np.inf, x)
    return (np.ceil(2 * x) / 2 if kind == "tied" else x,) * 2


def facts_in(unit, which):
    """True facts about `unit` times the truth."""
    return [
        [es.Support(*sorted([0, unit * np.inf]))],
        [es.Mean(3 * unit)],
        [es.LogConcave(), es.Variance(3 * unit**2)],
        [es.Support(*sorted([0, unit * np.inf])), es.Unimodal(), es.Quantile(0.5, TRUTH.median() * unit)],
    ][which]


def fitted(ends, facts, unit=1.0):
    lower, upper = np.sort([ends[0] * unit, ends[1] * unit], axis=0)
    return es.fit(lower if np.all(lower == upper) else es.Intervals(lower, upper), facts)


def assert_no_jump(curves):
    """No step between neighbours in a sweep is much larger than both of those beside it."""
    steps = np.abs(np.diff(curves, axis=0)).max(axis=1)
    assert np.all(steps[1:-1] < 2.5 * np.maximum(steps[2:], steps[:-2]) + 1e-4)


@seeded
@given(samples(), st.integers(0, 3), st.sampled_from([2.54, 1e-7, 3e8, -1.0, -0.37]))
def test_other_units_or_a_mirror_image_give_the_same_fit(ends, which, unit):
    plain, other = fitted(ends, facts_in(1, which)), fitted(ends, facts_in(unit, which), unit)
    assert (other.cdf if unit > 0 else other.sf)(unit * X) == pytest.approx(plain.cdf(X), abs=1e-4)


@seeded
@given(samples(), st.integers(0, 3))
def test_noise_in_the_last_digits_changes_nothing(ends, which):
    noise = 1 + 4e-16 * np.random.default_rng(0).integers(-2, 3, len(ends[0]))
    plain, noisy = (fitted(np.multiply(ends, factor), facts_in(1, which)) for factor in (1, noise))
    assert noisy.cdf(X) == pytest.approx(plain.cdf(X), abs=1e-6)


@seeded
@given(samples(), st.integers(0, 3))
def test_a_limit_far_from_binding_changes_nothing(ends, which):
    facts = facts_in(1, which)
    slack = [es.Mean(at_most=1e6), es.Variance(at_most=1e5), es.Quantile(0.99, at_most=1e4)]
    limited = fitted(ends, [facts, slack])
    assert limited.cdf(X) == pytest.approx(fitted(ends, facts).cdf(X), abs=1e-6)
    assert not any(limited.report[fact].binds for fact in slack)


def test_a_slack_mean_leaves_a_power_tail_alone():
    x = stats.pareto(2.5).rvs(2000, random_state=0)
    free, limited = es.fit(x, es.Support(1)), es.fit(x, es.Support(1) & es.Mean(at_most=1e6))
    assert limited.sf(1000) == pytest.approx(free.sf(1000), rel=1e-3)


@settings(seeded, max_examples=6)
@given(
    samples(),
    st.sampled_from([(es.Mean, 2, 7), (es.Variance, 1, 25), (lambda v: es.Quantile(0.9, v), 3, 15)]),
)
def test_sweeping_a_fact_makes_no_jump(ends, sweep):
    kind, first, last = sweep
    assert_no_jump([fitted(ends, [es.Support(0), kind(v)]).cdf(X) for v in np.geomspace(first, last, 14)])


@settings(seeded, max_examples=4)
@given(samples(), st.integers(0, 3))
def test_sweeping_one_observation_makes_no_jump(ends, which):
    values = np.geomspace(4.01, 300, 16)
    assert_no_jump([fitted(np.c_[ends, [v, v]], facts_in(1, which)).cdf(X) for v in values])


@pytest.mark.parametrize("seed", range(162, 166))
def test_a_stiff_soft_fact_far_from_the_data_is_reached_without_crawling(seed):
    x = np.ceil(2 * TRUTH.rvs(150, random_state=np.random.default_rng(seed))) / 2
    hard, soft = (
        es.fit(x, [es.Support(0), f]) for f in (es.Quantile(0.99, 40), es.Quantile(0.99, 40).soft(1e7))
    )
    assert soft.report.details["steps"] < 50
    assert soft.cdf(X) == pytest.approx(hard.cdf(X), abs=1e-5)


@settings(seeded, max_examples=6)
@given(samples(), st.sampled_from([es.Mean(4.5), es.Quantile(0.99, 40), es.Probability(15, None, 0.05)]))
def test_a_soft_fact_tends_steadily_to_the_hard_one(ends, fact):
    hard = fitted(ends, [es.Support(0), fact])
    softer = [fitted(ends, [es.Support(0), fact.soft(weight)]) for weight in (0.1, 3, 100, 3e3, 1e7)]
    assert np.all(np.diff([fit.report[1].miss for fit in softer]) < 0)
    assert softer[-1].cdf(X) == pytest.approx(hard.cdf(X), abs=1e-4)


def test_two_experts_are_pooled_between_them():
    shares, experts = (0.1, 0.5, 0.9), [(10, 15, 20), (40, 60, 90)]
    facts = [es.Quantile(p, v).soft(10) for values in experts for p, v in zip(shares, values, strict=True)]
    assert es.fit(None, facts).ppf(shares) == pytest.approx(np.mean(experts, axis=0), rel=0.1)


@seeded
@given(
    samples(),
    st.sampled_from([(es.Mean, 3.7), (es.Variance, 2.0), (lambda v: es.Quantile(0.8, v), 5.5)]),
    st.sampled_from([[], [es.LogConcave()]]),
)
def test_a_multiplier_is_the_slope_of_the_objective(ends, fact, shapes):
    kind, value = fact
    lower, middle, upper = (
        fitted(ends, [kind(value + step), es.Support(0), shapes]).report for step in (-1e-3, 0, 1e-3)
    )
    assert middle[0].multiplier == pytest.approx(
        (upper.objective - lower.objective) / 2e-3, rel=0.02, abs=2e-3
    )


def test_with_a_numeric_smoothing_the_objective_is_the_penalised_log_likelihood():
    x = TRUTH.rvs(200, random_state=0)
    fit = es.fit(x, es.Support(0) & es.Mean(3.2), mesh=3, smoothing=0)
    assert fit.report.objective == pytest.approx(fit.logpdf(x).sum())


def test_true_facts_lower_the_error_of_the_answers():
    rng, shares = np.random.default_rng(0), np.array([0.1, 0.5, 0.9, 0.99])
    drawn = [TRUTH.rvs(15, random_state=rng) for _ in range(12)]

    def loss(*facts):
        quantiles = np.array([es.fit(x, [es.Support(0), facts]).ppf(shares) for x in drawn])
        return np.mean((TRUTH.cdf(quantiles) - shares) ** 2 / shares / (1 - shares))

    without = loss()
    for fact in es.Mean(3), es.Variance(3), es.Quantile(0.9, TRUTH.ppf(0.9)):
        assert loss(fact) < without
    assert loss(es.LogConcave()) < 1.05 * without


@pytest.mark.parametrize("shape", [0.5, 1.0, 2.0])
def test_a_fact_leaves_the_fit_where_the_data_speak(shape):
    truth = stats.weibull_min(shape)
    ends = np.append(truth.ppf((np.arange(30) + 0.5) / 4030), truth.ppf(30 / 4030))
    data, weights = es.Intervals.right_censored(ends, np.arange(31) < 30), [1] * 30 + [4000]
    for fact in es.Unimodal(), es.Mean(truth.mean()), es.Quantile(0.5, truth.median()):
        fit = es.fit(data, [es.Support(0), fact], weights=weights, weighting="counts")
        assert fit.cdf(ends[-1]) == pytest.approx(30 / 4030, rel=0.18)  # one standard error


@pytest.mark.parametrize("family", ["beta", "gamma"])
def test_a_soft_shape_that_a_pole_would_miss_without_limit_acts_as_a_hard_one(family):
    x = np.random.default_rng(0).beta(0.6, 0.8, 30)
    hard, soft = (
        es.fit(x, [es.Family(family), shape]) for shape in (es.LogConcave(), es.LogConcave().soft())
    )
    assert soft.cdf(x) == pytest.approx(hard.cdf(x), abs=1e-6)
