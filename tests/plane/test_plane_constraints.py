"""Each constraint binds a 2-D fit, and holds when measured by a quadrature that is not the package's."""

import cvxpy as cp
import numpy as np
import pytest
from plane_checks import convexity_miss, pairs, quadrature
from plane_random import attempt, make_problem
from scipy import stats

import episplines as es
from episplines.options import Spread

RNG = np.random.default_rng(0)
ROUND = RNG.normal(size=(40, 2)) @ [[1, 0.5], [0, 0.8]]
POSITIVE = RNG.gamma(1.5, size=(40, 2))
UNIT = RNG.beta(2, 3, size=(40, 2))
TWO_PEAKS = RNG.normal(size=(30, 2)) * 0.6 + RNG.choice([-1, 1], (30, 1))
SOLVERS = [name for name in ("ECOS", "SCS", "CLARABEL") if name in cp.installed_solvers()]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::episplines.DataConflictWarning")


def central(x, p, i, j):
    return p @ ((x[:, i] - p @ x[:, i]) * (x[:, j] - p @ x[:, j]))


def inside(x, lower, upper):
    return np.all((x >= lower) & (x <= upper), axis=1)


BOX = [(1, 0, -0.3), (1, 0, 0.8), (0, 1, 0.1)]
NUMBERS = [
    (es.Mean(0.5, axis=1), lambda x, p: p @ x[:, 1], 0.5, ()),
    (es.Variance(at_most=0.5, axis=0), lambda x, p: central(x, p, 0, 0), 0.5, ()),
    (es.Moment((2, 1), 0.7), lambda x, p: p @ (x[:, 0] ** 2 * x[:, 1]), 0.7, ()),
    (es.Covariance(0.1), lambda x, p: central(x, p, 0, 1), 0.1, ()),
    (
        es.Correlation(0.85),
        lambda x, p: central(x, p, 0, 1) / np.sqrt(central(x, p, 0, 0) * central(x, p, 1, 1)),
        0.85,
        (),
    ),
    (
        es.Probability((-0.3, 0.1), (0.8, None), 0.4),
        lambda x, p: p @ inside(x, (-0.3, 0.1), (0.8, np.inf)),
        0.4,
        BOX,
    ),
    (es.Quantile(0.25, 0.1, axis=1), lambda x, p: p @ (x[:, 1] <= 0.1), 0.25, BOX),
    (Spread(0.3, 0.45), lambda x, p: p @ np.maximum(x[:, 1] - x[:, 0] - 0.3, 0), 0.45, [(-1, 1, 0.3)]),
    (es.Expectation(lambda x: np.cos(x.sum(axis=1)), 0.5), lambda x, p: p @ np.cos(x.sum(axis=1)), 0.5, ()),
]


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize(
    ("constraint", "measure", "value", "lines"), NUMBERS, ids=[type(n[0]).__name__ for n in NUMBERS]
)
def test_a_number_is_met(constraint, measure, value, lines, link):
    fit = es.fit(ROUND, constraint, link=link)
    x, p = quadrature(fit, lines)
    assert p.sum() == pytest.approx(1, abs=1e-6)
    assert measure(x, p) == pytest.approx(value, abs=3e-6)
    assert fit.report[0].binds


@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_log_concavity_holds_on_the_whole_plane_with_every_solver(solver):
    fit = es.fit(TWO_PEAKS, es.LogConcave(), solver=solver)
    first, second = pairs(fit, 100_000, np.random.default_rng(1))
    assert np.abs(first).max() > 1e4
    assert np.isfinite(fit.logpdf(first)).all()
    assert convexity_miss(lambda x: -fit.logpdf(x), first, second) < 1e-12
    assert quadrature(fit)[1].sum() == pytest.approx(1, abs=1e-6)
    assert fit.report[0].binds
    default = es.fit(TWO_PEAKS, es.LogConcave()).pdf(TWO_PEAKS)
    np.testing.assert_allclose(fit.pdf(TWO_PEAKS), default, atol=1e-3 * default.max())


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"order": 4, "mesh": 4},
        {"order": "first-version"},
        {"order": "first-version", "mesh": es.Mesh.uniform(-3, 3, 6), "smoothing": 0.1},
        {"mesh": (es.Mesh.uniform(-2, 2, 4), es.Mesh([-1, 0, 3])), "smoothing": 1},
    ],
    ids=str,
)
def test_other_spaces_stay_convex_beyond_their_mesh(options):
    fit = es.fit(TWO_PEAKS, es.LogConcave(), **options)
    assert convexity_miss(lambda x: -fit.logpdf(x), *pairs(fit, 20_000, np.random.default_rng(1))) < 1e-11
    assert fit.spline.order == options.get("order", 3)
    np.testing.assert_allclose(fit.cov(), np.cov(TWO_PEAKS.T), rtol=0.45)


def test_unimodal_puts_the_mode_where_it_is_told_and_says_how():
    fit = es.fit(ROUND, es.Unimodal((0.4, -0.1)))
    np.testing.assert_allclose(fit.mode(), [0.4, -0.1], atol=1e-5)
    assert "Hessian blocks" in str(fit.report)
    np.testing.assert_allclose(
        es.fit(POSITIVE, es.Support(0) & es.Unimodal((0, 1))).mode(), [0, 1], atol=1e-3
    )


@pytest.mark.parametrize("link", ["log", "identity"])
def test_monotone_along_one_axis(link):
    fit = es.fit(
        POSITIVE, [es.Support(0), es.Decreasing(axis=0), es.Increasing(axis=1, on=(0, 1.5))], link=link
    )
    heights = fit.to_grid(np.geomspace(1e-4, 300, 400), np.geomspace(1e-4, 300, 400))[2]
    assert np.diff(heights, axis=0).max() < 1e-12
    assert np.diff(heights[:, np.geomspace(1e-4, 300, 400) < 1.5], axis=1).min() > -1e-12
    assert np.diff(heights, axis=1).min() < -1e-4


@pytest.mark.parametrize(
    ("shape", "sign", "data", "upper"), [(es.Concave(), -1, UNIT, 1), (es.Convex(), 1, POSITIVE, None)]
)
def test_a_convex_or_concave_density(shape, sign, data, upper):
    fit = es.fit(data, [es.Support(0, upper), shape])
    assert fit.report.link == "identity"
    assert convexity_miss(lambda x: sign * fit.pdf(x), *pairs(fit, 20_000, np.random.default_rng(1))) < 1e-11


@pytest.mark.parametrize("link", ["log", "identity"])
def test_an_excluded_box_holds_no_mass(link):
    lower, upper = (-0.4, -0.2), (0.3, 0.5)
    fit = es.fit(ROUND[~inside(ROUND, lower, upper)], es.Excluded(lower, upper), link=link)
    assert not inside(fit.rvs(5000, 0), lower, upper).any()
    assert quadrature(fit, [(1 - k, k, end[k]) for end in (lower, upper) for k in (0, 1)])[
        1
    ].sum() == pytest.approx(1, abs=1e-6)
    assert (
        np.diff(np.diff(fit.cdf(np.stack(np.meshgrid(*zip(lower, upper, strict=True)), -1))), axis=0) < 1e-9
    )


@pytest.mark.parametrize("order", [3, "first-version"])
@pytest.mark.parametrize(
    ("constraint", "flip"), [(es.Symmetric((0.2, 0.1)), [1, 1]), (es.Symmetric(0.1, axis=1), [0, 1])]
)
def test_symmetry(constraint, flip, order):
    fit = es.fit(ROUND, constraint, order=order)
    x = 4 * ROUND
    np.testing.assert_allclose(fit.logpdf(x + 2 * ([0.2, 0.1] - x) * flip), fit.logpdf(x), atol=1e-9)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_bounds_on_the_density(link):
    def ceiling(x):
        return 0.16 - 0.05 * np.tanh(x[:, 0])

    floor = es.DensityBound(at_least=0.03, on=((1, -2), (2, -1)))
    fit = es.fit(ROUND, [es.DensityBound(at_most=ceiling), floor], link=link)
    x = RNG.uniform(-3, 3, (200_000, 2))
    assert 0.97 < np.max(fit.pdf(x) / ceiling(x)) <= 1
    assert 0.03 <= fit.pdf(x[inside(x, *floor.on)]).min() < 0.033


@pytest.mark.parametrize("link", ["log", "identity"])
def test_fisher_information_and_nearness(link):
    reference = stats.multivariate_normal([0.5, 0], 2)
    fit = es.fit(ROUND, es.FisherInformation(1.5), link=link)
    x, p = quadrature(fit)
    x, p = x[p > 1e-13], p[p > 1e-13]
    slopes = [(fit.logpdf(x + step) - fit.logpdf(x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert p @ np.sum(np.square(slopes), axis=0) == pytest.approx(1.5, rel=1e-4)
    fit = es.fit(ROUND, es.Near(reference, 0.1, "hellinger"), link=link)
    x, p = quadrature(fit)
    assert 1 - p @ np.sqrt(reference.pdf(x) / fit.pdf(x)) == pytest.approx(0.01, abs=1e-6)


def test_vanishing_information_brings_the_density_to_zero_at_the_bounds():
    fit = es.fit(UNIT, [es.Support(0, 1), es.FisherInformation(100, vanishing=True)])
    assert fit.pdf([[0, 0.4], [0.3, 1], [0.3, 0]]).max() < 1e-12


def test_curvature_and_slope_bound_the_derivatives_everywhere():
    x = pairs(fit := es.fit(TWO_PEAKS, es.Curvature(at_least=0.4, at_most=1.2)), 5000, RNG)[0]
    bends = np.linalg.eigvalsh(fit.spline.hessian(x))
    assert 0.4 - 1e-9 < bends.min() < 0.41 < 1.19 < bends.max() < 1.2 + 1e-9
    slopes = es.fit(ROUND, es.Slope(at_least=-1.5, at_most=1, axis=0)).score(x)[:, 0]
    assert -1 - 1e-9 < slopes.min() < -0.99 < 1.4 < slopes.max() < 1.5 + 1e-9


def test_soft_facts_pull_in_proportion_to_their_weight():
    means = [es.fit(ROUND, es.Mean(0.8, axis=0).soft(weight)).mean()[0] for weight in (4, 40, 4000)]
    assert ROUND[:, 0].mean() < means[0] < means[1] < means[2] < 0.8 < means[2] + 0.02
    x = RNG.normal(size=(2000, 2))
    dents = [
        np.linalg.eigvalsh(es.fit(TWO_PEAKS, c).spline.hessian(x)).min()
        for c in ([], es.LogConcave().soft(1e4))
    ]
    assert dents[0] < -0.5 < -0.1 < dents[1]


def test_without_data_the_moments_give_the_normal():
    facts = [
        es.Mean(2e6, axis=0),
        es.Mean(-1, axis=1),
        es.Variance(25e10, axis=0),
        es.Variance(4, axis=1),
        es.Correlation(0.6),
    ]
    z = RNG.normal(size=(50, 2))
    truth = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).pdf(z) / 1e6
    np.testing.assert_allclose(es.fit(None, facts).pdf([2e6, -1] + z * [5e5, 2]), truth, rtol=1e-3)


def test_heavy_smoothing_gives_the_normal_of_maximum_likelihood():
    fit = es.fit(ROUND, smoothing=1e6)
    truth = stats.multivariate_normal(ROUND.mean(axis=0), np.cov(ROUND.T, bias=True))
    np.testing.assert_allclose(fit.pdf(ROUND), truth.pdf(ROUND), rtol=1e-4)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_unsmoothed_steps_are_the_histogram(link):
    edges = [0, 0.3, 0.5, 1]
    fit = es.fit(UNIT, order=0, mesh=es.Mesh(edges), smoothing=0, link=link)
    expected = np.histogram2d(*UNIT.T, [edges, edges], density=True)[0]
    np.testing.assert_allclose(fit.to_grid([0.1, 0.4, 0.8])[2], expected, rtol=1e-5)


def test_a_likelihood_without_a_maximum_is_refused():
    for shapes in ([], es.LogConcave()):
        with pytest.raises(es.InputError, match="no maximum"):
            es.fit(ROUND[:10], shapes, order=2, mesh=es.Mesh.uniform(-9, 9, 5), smoothing=0)


def test_a_model_takes_cvxpy_constraints_and_exports_itself():
    model = es.Model(ROUND, es.LogConcave())
    fit = model.subject_to(model.spline([0, 0]) >= 2.2).solve()
    assert fit.logpdf([0, 0]) == pytest.approx(-2.2, abs=1e-6)
    model = es.Model(UNIT, [es.Support(0, 1), es.Concave()], mesh=2, smoothing=0.1)
    model.to_cvxpy().solve(solver="CLARABEL")
    np.testing.assert_allclose(model.spline.value(UNIT), model.solve().pdf(UNIT), atol=1e-3)


@pytest.mark.parametrize(
    ("constraints", "error", "cause"),
    [
        (es.Decreasing(axis=1), es.InfeasibleError, r"add Support\(lower=..., axis=1\)"),
        (
            [es.Variance(1, axis=0), es.Variance(1, axis=1), es.Covariance(2)],
            es.InfeasibleError,
            "Covariance",
        ),
        (es.Mean(0), es.InputError, "needs axis="),
        (es.HeavyTail("right"), es.InputError, "for one dimension"),
        ([es.LogConcave(), es.Excluded((5, 5), (6, 6))], es.InputError, "across the hole"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(constraints, error, cause):
    with pytest.raises(error, match=cause):
        es.fit(ROUND, constraints)


@pytest.mark.filterwarnings("default::episplines.DataConflictWarning")
def test_a_fact_far_from_the_data_holds_and_warns():
    with pytest.warns(es.DataConflictWarning, match="Mean"):
        fit = es.fit(ROUND, es.Mean(8, axis=0))
    assert fit.mean()[0] == pytest.approx(8, abs=1e-5)


@pytest.mark.parametrize("seed", range(2, 9))
def test_a_slice_of_the_random_problems(seed):
    assert attempt(make_problem(seed), None)[1] == "solved"


def test_without_data_a_box_is_uniform():
    np.testing.assert_allclose(es.fit(None, es.Support((0, 0), (1, 2))).pdf(UNIT), 0.5, rtol=1e-4)
