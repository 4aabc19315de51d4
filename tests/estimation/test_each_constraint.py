"""Each fact holds on a fit to data that do not meet it, as measured by SciPy's quadrature or on a grid."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

import episplines as es
from episplines.options import Call, Put

pytestmark = pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
RNG = np.random.default_rng(11)
HUMPS = np.concatenate([RNG.normal(2, 0.4, 25), RNG.normal(5, 0.6, 15)])
BOX = es.Support(0, 8)
GRID = np.linspace(0, 8, 4001)
WIDE = np.linspace(-60, 60, 12001)


def quad(f, fit, kinks=()):
    edges = np.unique([*fit.support(), *fit.landmarks(), *kinks])
    return sum(integrate.quad(f, a, b, epsabs=1e-12)[0] for a, b in pairwise(edges))


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize(
    ("constraint", "f", "value"),
    [
        (es.Mean(3.6), lambda x: x, 3.6),
        (es.Mean(at_most=2.5), lambda x: x, 2.5),
        (es.Moment(3, at_least=90, at_most=100), lambda x: x**3, 90),
        (es.Probability(3, 4, 0.25), lambda x: 3 < x < 4, 0.25),
        (es.Quantile(0.999, at_least=9), lambda x: x < 9, 0.999),
        (es.Expectation(np.exp, 30), lambda x: np.exp(min(x, 700)), 30),
        (es.Expectation(lambda x: x > np.pi, 0.6), lambda x: x > np.pi, 0.6),
        (Call(4, 0.2), lambda x: max(x - 4, 0), 0.2),
        (Put(3, at_most=0.3), lambda x: max(3 - x, 0), 0.3),
    ],
    ids=lambda item: repr(item) if isinstance(item, es.Constraint) else "",
)
def test_an_expectation_binds_at_its_limit(constraint, f, value, link):
    fit = es.fit(HUMPS, constraint, link=link)
    assert quad(fit.pdf, fit) == pytest.approx(1, abs=1e-8)
    assert quad(lambda x: f(x) * fit.pdf(x), fit, [3, np.pi, 4, 9]) == pytest.approx(value, rel=1e-6)
    assert fit.report[0].binds


@pytest.mark.parametrize("order", [1, 2, 3, 6])
@pytest.mark.parametrize(
    ("shape", "violation"),
    [
        (es.Decreasing(), lambda fit: np.diff(fit.pdf(GRID))),
        (es.Increasing(), lambda fit: -np.diff(fit.pdf(GRID))),
        (es.Decreasing(on=(2.5, 7)), lambda fit: np.diff(fit.pdf(np.linspace(2.5, 7, 3000)))),
        (es.Convex(), lambda fit: -np.diff(fit.pdf(GRID), 2)),
        (es.Concave(), lambda fit: np.diff(fit.pdf(GRID), 2)),
        (es.LogConcave(), lambda fit: np.diff(fit.logpdf(GRID), 2)),
        (es.Unimodal(4), lambda fit: np.diff(fit.pdf(GRID)) * np.sign(GRID[1:] - 4.001)),
        (es.Symmetric(4), lambda fit: fit.pdf(GRID + 1e-4)[:-1] - fit.pdf(8 - GRID - 1e-4)[:-1]),
        (es.DensityBound(at_least=0.05, at_most=0.2), lambda fit: np.abs(fit.pdf(GRID) - 0.125) - 0.075),
        (
            es.DensityBound(at_most=lambda x: 0.1 + np.abs(x - 2.1) / 9),
            lambda fit: fit.pdf(GRID) - 0.1 - np.abs(GRID - 2.1) / 9,
        ),
        (
            es.Slope(at_least=-1, at_most=0.5),
            lambda fit: np.abs(np.diff(fit.logpdf(GRID)) - 0.25 * 0.002) - 0.75 * 0.002,
        ),
    ],
    ids=lambda item: repr(item) if isinstance(item, es.Constraint) else "",
)
def test_a_shape_holds_between_the_mesh_points(shape, violation, order):
    assert violation(es.fit(HUMPS, BOX)).max() > 1e-7
    assert violation(es.fit(HUMPS, [BOX, shape], order=order)).max() < 1e-11


def test_shapes_hold_far_out_in_the_tails():
    assert np.diff(es.fit(HUMPS, es.LogConcave()).logpdf(WIDE), 2).max() < 1e-11
    bends = -np.diff(es.fit(HUMPS, es.Curvature(at_least=0.2, at_most=1)).logpdf(WIDE), 2) / 0.01**2
    assert 0.2 - 1e-6 < bends.min() < bends.max() < 1 + 1e-6
    ceiling = stats.norm(3, 2)
    fit = es.fit(HUMPS, es.DensityBound(at_most=lambda x: 1.3 * ceiling.pdf(x)))
    assert np.max(fit.logpdf(WIDE) - ceiling.logpdf(WIDE)) < np.log(1.3)


def test_the_searched_mode_is_at_the_larger_hump_and_a_heavy_tail_survives():
    fit = es.fit(HUMPS, es.Unimodal())
    assert np.count_nonzero(np.diff(np.diff(fit.pdf(WIDE)) > 1e-13)) <= 2
    assert fit.mode() == pytest.approx(2, abs=0.4)
    heavy = es.fit(stats.t(2).rvs(2000, random_state=0), es.Unimodal())
    assert heavy.sf(10) == pytest.approx(stats.t(2).sf(10), rel=0.5)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_fisher_information_binds(link):
    fit = es.fit(HUMPS, [BOX, es.FisherInformation(at_most=0.8)], link=link)
    fine = np.linspace(0, 8, 200_001)
    assert 4 * np.sum(np.diff(np.sqrt(fit.pdf(fine))) ** 2) / (fine[1] - fine[0]) == pytest.approx(
        0.8, rel=1e-5
    )


def test_the_least_information_on_an_interval_is_a_squared_cosine():
    least = 4 * np.pi**2 / 8**2
    fit = es.fit(HUMPS, [BOX, es.FisherInformation(at_most=1.001 * least, vanishing=True)])
    assert fit.pdf(GRID) == pytest.approx(np.sin(np.pi * GRID / 8) ** 2 / 4, abs=0.01)
    assert fit.pdf([0, 8]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("metric", "integrand", "power"),
    [
        ("kl", lambda r, log_p: r * (np.log(r + 1e-300) - log_p), 1),
        ("l2", lambda r, log_p: (r - np.exp(log_p)) ** 2, 2),
        ("hellinger", lambda r, log_p: (np.sqrt(r) - np.exp(log_p / 2)) ** 2 / 2, 2),
    ],
)
@pytest.mark.parametrize("link", ["log", "identity"])
def test_near_binds_in_each_metric(metric, integrand, power, link):
    reference = stats.norm(3.5, 1.5)
    fit = es.fit(HUMPS, es.Near(reference, 0.05, metric=metric), link=link)
    distance = quad(lambda x: integrand(reference.pdf(x), fit.logpdf(x)), fit) ** (1 / power)
    assert distance == pytest.approx(0.05, rel=1e-5) == fit.report[0].achieved


def test_a_heavy_tail_has_its_index_and_its_moments():
    fit = es.fit(HUMPS, [es.HeavyTail("right", 2.5), es.Variance(4)])
    assert np.log10(fit.sf(1e8) / fit.sf(1e9)) == pytest.approx(2.5, abs=1e-5)
    assert (fit.var(), fit.moment(3)) == (pytest.approx(4), np.inf)


def test_an_exclusion_is_empty_and_a_jump_is_used():
    fit = es.fit(HUMPS[(HUMPS < 3) | (HUMPS > 4)], es.Excluded(3, 4))
    assert fit.pdf(3.5) == 0 == fit.cdf(4) - fit.cdf(3)
    assert not np.any(np.abs(fit.rvs(50_000, random_state=0) - 3.5) < 0.5)
    steps = np.concatenate([RNG.uniform(0, 1, 600), RNG.uniform(1, 2, 150)])
    jumped = es.fit(steps, [es.Support(0, 2), es.Jump(1), es.Decreasing()])
    assert jumped.pdf([0.999, 1.001]) == pytest.approx([0.8, 0.2], abs=0.08)


def test_a_moment_is_not_met_by_a_distant_speck():
    data = np.random.default_rng(0).normal(size=1000)
    for shift in (0.3, 1, 3):
        assert es.fit(data, es.Mean(shift)).isf(1e-4) < 8 * (1 + shift)
    rare = es.fit(data, es.Probability(10, None, 0.01))
    assert rare.ppf([0.16, 0.84]) == pytest.approx([-1, 1], abs=0.25)


class Skewness(es.Constraint):
    def declare(self, facts):
        def measure(points, shares):
            x = points[:, 0] - shares @ points[:, 0]
            z = x / np.sqrt(shares @ x**2)
            skew = shares @ z**3
            return es.Measurement(skew, z**3 - 3 * z - 1.5 * skew * z**2)

        facts.bound_statistic(measure, -0.2, -0.2)
        es.LogConcave().declare(facts)


def test_a_user_defines_a_constraint_from_the_verbs():
    fit = es.fit(HUMPS, Skewness() & es.Mean(3))
    assert quad(lambda x: ((x - 3) / fit.std()) ** 3 * fit.pdf(x), fit) == pytest.approx(-0.2, abs=1e-6)
    assert np.diff(fit.logpdf(WIDE), 2).max() < 1e-11
    assert fit.report["Skewness()"].holds


def test_a_soft_shape_gives_way_by_its_weight():
    misses = [es.fit(HUMPS, [BOX, es.Decreasing().soft(weight)]).report[1].miss for weight in (0.1, 10, 1e5)]
    assert misses[0] > misses[1] > 10 * misses[2]


@pytest.mark.parametrize(
    ("constraints", "options", "error", "words"),
    [
        (
            [BOX, es.Convex(), es.LogConcave()],
            {},
            es.InputError,
            r"Convex\(\) cannot be combined with LogConcave\(\)",
        ),
        ([BOX, es.Convex()], {"link": "log"}, es.InputError, "link='identity'"),
        ([es.LogConcave()], {"order": 0}, es.InputError, "order 1 or more"),
        ([es.Unimodal(), es.Excluded(3.5, 3.51)], {}, es.InputError, "on="),
        ([es.Family("normal"), es.Jump(3)], {}, es.InputError, r"Jump\(3\)"),
        ([es.Decreasing()], {}, es.InfeasibleError, "Support"),
        ([es.Support(0), es.Concave()], {}, es.InfeasibleError, "right"),
        ([es.LogConcave(), es.HeavyTail("right")], {}, es.InfeasibleError, "power law"),
        ([es.HeavyTail("right", 1.5), es.Variance(3)], {}, es.InfeasibleError, "infinite"),
        ([es.Support(0), es.Near(stats.norm(), 5)], {}, es.InfeasibleError, "outside the support"),
        ([], {"order": 2, "mesh": 60, "smoothing": 0}, es.InputError, "smoothing"),
        ([BOX], {"order": 0, "mesh": 16, "smoothing": 0}, es.InputError, "no maximum"),
        ([], {"order": 1, "mesh": es.Mesh([2, 5]), "smoothing": 0}, es.InputError, "outside the mesh"),
        ([], {"order": 11}, es.InputError, "0 to 10"),
        ([], {"mesh": 10**9}, es.InputError, "cells"),
        ([es.Mean(at_most=k + 9) for k in range(1001)], {}, es.InputError, "limit is 1000"),
        ([], {"smoothing": -1}, es.InputError, "smoothing"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(constraints, options, error, words):
    with pytest.raises(error, match=words):
        es.fit(HUMPS, constraints, **options)
