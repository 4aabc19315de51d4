"""Marginals and conditionals, on flows whose distributions are known in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import episplines as es
import flowmaps
from flowmaps.maps.flow import Flow
from flowmaps.maps.mixture import Rosenblatt
from flowmaps.maps.spline import SplineLayer
from flowmaps.problem import History
from flowmaps.region import Region

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COVARIANCE = linalg.toeplitz(0.6 ** np.arange(5))
MIXTURES = {"normal": ([1.0], [np.arange(5.0)]), "mixture": ([0.6, 0.4], [np.arange(5.0), [3, 5, -1, 4, 0]])}


def exact(name):
    shares, means = map(np.array, MIXTURES[name])
    step = Rosenblatt(shares, means, np.array([np.linalg.cholesky(COVARIANCE)] * len(shares)))
    region = Region.box(np.full(5, -np.inf), np.full(5, np.inf))
    return flowmaps.MultivariateFlow(Flow((step,)), region, 1.0, History(np.empty(0), np.empty(0)))


def moments(name, given, values):
    """The means and deviations of the other columns."""
    (shares, means), rest = map(np.array, MIXTURES[name]), np.delete(np.arange(5), given)
    seen, cross = COVARIANCE[np.ix_(given, given)], COVARIANCE[np.ix_(given, rest)]
    slopes, offsets = np.linalg.solve(seen, cross), values - means[:, given]
    shares = shares * stats.multivariate_normal(cov=seen).pdf(offsets)
    centres, shares = means[:, rest] + offsets @ slopes, shares / shares.sum()
    return shares @ centres, np.sqrt(
        1 - np.sum(cross * slopes, axis=0) + shares @ (centres - shares @ centres) ** 2
    )


@pytest.mark.parametrize("name", MIXTURES)
@pytest.mark.parametrize(
    ("given", "values"), [([0, 3], [1.5, 3.5]), ([2], [-7.0]), ([0, 1, 2, 3], [1.5, 3, 0.5, 3.5])]
)
def test_conditional_moments_match_closed_forms(name, given, values):
    found, (mean, deviation) = exact(name).conditional(given, values), moments(name, given, values)
    np.testing.assert_allclose(found.mean(), mean, atol=3e-3)
    np.testing.assert_allclose(found.std(), deviation, rtol=3e-3)
    draws = found.rvs(10_000, 0).reshape(10_000, -1)
    assert np.all(np.abs(draws.mean(axis=0) - mean) < 0.04 * deviation)
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.03)


def test_a_fit_conditions_as_its_truth_does():
    density = flowmaps.fit(exact("mixture").rvs(3000, 0)).conditional([0, 3], [1.5, 3.5])
    np.testing.assert_allclose(
        [density.mean(), density.std()], moments("mixture", [0, 3], [1.5, 3.5]), atol=0.25
    )


def test_a_marginal_is_a_full_distribution():
    line, x = exact("mixture").marginal(1), np.linspace(-2, 8, 41)
    np.testing.assert_allclose(
        line.cdf(x), 0.6 * stats.norm.cdf(x, 1) + 0.4 * stats.norm.cdf(x, 5), atol=5e-4
    )
    np.testing.assert_allclose(
        line.pdf(x), 0.6 * stats.norm.pdf(x, 1) + 0.4 * stats.norm.pdf(x, 5), atol=5e-3
    )


def test_sections_nest_and_are_saved(tmp_path):
    whole = exact("normal")
    whole.labels = tuple("abcde")
    some = whole.marginal(["e", "a", "d"])
    np.testing.assert_allclose(some.cov(), COVARIANCE[np.ix_([4, 0, 3], [4, 0, 3])], atol=3e-3)
    some.conditional("d", 3.5).save(tmp_path / "flow.json")
    pair = flowmaps.load(tmp_path / "flow.json")
    assert pair.axis_names == ("e", "a")
    assert pair.expect(lambda x: x[:, 0]) == pytest.approx(4.3, abs=2e-3)
    assert pair.conditional(1, 1.5).mean() == pytest.approx(
        moments("normal", [0, 3], [1.5, 3.5])[0][-1], abs=3e-3
    )


def test_in_the_plane_they_multiply_to_the_joint_density():
    z = np.random.default_rng(0).standard_normal((300, 2))
    frame = pd.DataFrame({"u": z[:, 0], "v": np.exp(z[:, 0] ** 2 / 4 + z[:, 1] / 2)})
    frame = frame[~((frame.u > 0.5) & frame.v.between(1, 1.2))]
    density = flowmaps.fit(frame, [es.Support(0, axis="v"), es.Excluded((0.5, 1), (None, 1.2))])
    v = np.linspace(0.41, 3, 14)
    product = density.marginal("u").pdf(0.9) * density.conditional("u", 0.9).pdf(v)
    np.testing.assert_allclose(product, density.pdf(np.column_stack([0 * v + 0.9, v])), rtol=0.02)
    with pytest.raises(es.InputError, match="zero"):
        density.conditional("v", -1)


@pytest.mark.parametrize(
    ("axis", "value", "message"),
    [
        (5, 0, "axis"),
        ("x", 0, "named"),
        ([0, 0], [1, 1], "different"),
        ([0, 1], 1, "values"),
        (0, np.nan, "NaN"),
        (range(5), range(5), "every column"),
    ],
)
def test_bad_questions_are_named(axis, value, message):
    with pytest.raises(es.InputError, match=message):
        exact("normal").conditional(axis, value)


@pytest.mark.parametrize("push", [0.0, 0.1, 1.0])
def test_probabilities_match_closed_forms_within_their_errors(push):
    """A layer after the mixture's map bends the first column alone, so its cdf is still known."""
    density, first = exact("mixture"), np.eye(5)[0]
    layer = SplineLayer(first, 0 * first, push * np.sin(np.linspace(-4, 4, 41))[:, None])
    density.flow = density.flow.then([layer])
    for level in (-1.0, 1.5, 4.5):
        score = stats.norm.ppf(0.6 * stats.norm.cdf(level) + 0.4 * stats.norm.cdf(level - 3))
        truth = stats.norm.cdf(layer.forward(score * first[None])[0][0, 0])
        value, error = density.estimate(lambda x, level=level: x[:, 0] < level)
        assert abs(value - truth) < 4 * error < 1e-3 * np.sqrt(truth * (1 - truth))


def test_a_slanted_probability_matches_its_closed_form():
    shares, means = MIXTURES["mixture"]
    truth = shares @ stats.norm.sf(16, np.sum(means, axis=1), np.sqrt(COVARIANCE.sum()))
    value, error = exact("mixture").estimate(lambda x: x.sum(axis=1) > 16)
    assert abs(value - truth) < 4 * error < 1e-3 * np.sqrt(truth)
