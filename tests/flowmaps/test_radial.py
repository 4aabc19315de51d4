import numpy as np
import pytest
from scipy import stats

import episplines as es
import flowmaps
from examples.benchmarks.flow_problems import PROBLEMS, gauss_rule
from flowmaps import RadialMethod

pytestmark = pytest.mark.filterwarnings("ignore::flowmaps.MissedConstraintWarning", "error::RuntimeWarning")

RNG = np.random.default_rng(0)
LINE, SKEWED = RNG.standard_normal(300), RNG.gamma(3, size=4600)
QUICK = {"steps": 120, "importance_points": 1024}
X, W = gauss_rule(np.linspace(-12, 30, 1200), 4)


@pytest.mark.parametrize("profile", ["arctan", "erf", "compact"])
@pytest.mark.parametrize("second_pass", [False, True])
def test_l_steps_learn_a_skewed_density(profile, second_pass):
    data, test = SKEWED[:600], SKEWED[600:]
    density = flowmaps.fit(
        data, method=RadialMethod(profile, steps=400, points_per_map=300, second_pass=second_pass)
    )
    truth = stats.gamma(3).logpdf(test).mean()
    normal = stats.norm(data.mean(), data.std()).logpdf(test).mean()
    assert truth - density.logpdf(test).mean() < (truth - normal) / 2
    assert W @ density.pdf(X) == pytest.approx(1, abs=1e-4)
    assert len(density.history.cost) == 400 * (1 + second_pass)
    assert density.history.log_likelihood[-1] == pytest.approx(density.logpdf(data).mean())


@pytest.mark.parametrize("proposal", ["gaussian", "student", "per-constraint"])
def test_c_steps_meet_a_mean_and_the_report_is_true(proposal):
    density = flowmaps.fit(LINE, es.Mean(0.2), method=RadialMethod(proposal=proposal, **QUICK))
    mean = W @ (X * density.pdf(X))
    assert mean == pytest.approx(0.2, abs=0.01)
    assert density.report[0].achieved == pytest.approx(mean, abs=4 * density.report[0].error)


def test_inequalities_count_only_while_broken():
    slack = flowmaps.fit(LINE, es.Mean(at_most=1), method=RadialMethod(**QUICK))
    assert not slack.history.cost.any()
    assert slack.report[0].holds
    tight = flowmaps.fit(LINE, es.Mean(at_least=0.2), method=RadialMethod(**QUICK))
    assert W @ (X * tight.pdf(X)) > 0.19


def test_the_users_factors_decide_between_costs():
    data = (LINE - LINE.mean()) / LINE.std()
    for factors, sign in (((1, 3), 1), ((3, 1), -1)):
        costs = [es.Mean(mean).soft(factor) for mean, factor in zip((-0.2, 0.2), factors, strict=True)]
        density = flowmaps.fit(data, costs, method=RadialMethod(**QUICK))
        assert W @ (X * density.pdf(X)) == pytest.approx(
            0.1 * sign, abs=0.025
        )  # the weighted mean of the two


def test_a_zero_probability_as_a_cost_thins_the_tail_without_wrecking_the_fit():
    data, test = np.random.default_rng(1).exponential(size=(2, 1000))
    method = RadialMethod(proposal="gaussian", steps=500, importance_points=1024, second_pass=False)
    density = flowmaps.fit(data, es.Probability(None, 0, 0).soft(1), method=method)
    assert density.cdf(0) < 0.02
    assert np.mean(-test - density.logpdf(test)) < 0.15


def test_the_spread_option_beats_the_papers_error():
    problem = PROBLEMS["spread"]()
    method = RadialMethod(steps=300, second_pass=False, importance_points=2048)
    with pytest.warns(flowmaps.MissedConstraintWarning, match="misses"):
        density = flowmaps.fit(
            problem.draw(np.random.default_rng(0), 1000), problem.constraints, method=method
        )
    assert np.sqrt(np.mean(problem.misses(density.pdf, order=2, cells=30) ** 2)) < 0.0205


def test_contradictions_raise():
    with pytest.raises(es.InfeasibleError):
        flowmaps.fit(LINE, [es.Mean(0), es.Mean(1)], method=RadialMethod(steps=5))


@pytest.mark.parametrize(
    "setting", [{"profile": "box"}, {"proposal": "t"}, {"steps": 0}, {"points_per_map": -1}]
)
def test_bad_settings(setting):
    with pytest.raises(es.InputError, match=next(iter(setting))):
        RadialMethod(**setting)
