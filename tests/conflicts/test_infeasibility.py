"""Conflicts are checked against closed-form limits, and true facts must never be accused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import episplines as es
from episplines.estimation.fit import prepare
from episplines.estimation.options import AUTOMATIC
from episplines.estimation.solving import solve
from episplines.feasibility import cloud
from episplines.feasibility.explanation import Proof, minimal_conflict
from episplines.feasibility.line.families import FamilySearch
from episplines.feasibility.line.proof import LineProver, refuse_if_proven
from episplines.observations.lattice import Lattice
from episplines.options import Call
from episplines.solvers.backends import DefaultBackend

SAMPLE = np.random.default_rng(0).beta(2, 4, 30)


def refusal(constraints, data=None):
    with pytest.raises(es.InfeasibleError) as caught:
        es.fit(data, constraints)
    return caught.value


def proven(constraints):
    with pytest.raises(es.InfeasibleError) as caught:
        refuse_if_proven(es.Facts.collect(constraints, 1))
    return caught.value


@pytest.mark.parametrize(("start", "unit"), [(0, 1e-9), (1e9, 1e3)])
def test_a_variance_too_large_for_its_support_and_mean_in_any_units(start, unit):
    clash = [es.Support(start, start + unit), es.Mean(start + 0.3 * unit), es.Variance(0.23 * unit**2)]
    error = proven([*clash, es.Quantile(0.1, at_most=start + 0.5 * unit)])
    assert [id(constraint) for constraint in error.conflict] == [id(constraint) for constraint in clash]
    assert error.relaxation[clash[2]] == pytest.approx(0.02 * unit**2, rel=5e-3)  # 0.3 * 0.7 is the most
    assert all(repr(constraint) in str(error) for constraint in clash)


# The last constraint of each is beyond a classical limit, by the amount given.
LIMITS = {
    "two means": ([es.Mean(1), es.Mean(2)], 1),
    "a mean outside the support": ([es.Support(0), es.Mean(-1)], 1),
    "quantiles out of order": ([es.Quantile(0.3, 5), es.Quantile(0.6, 4)], 1),
    "Markov": ([es.Support(0), es.Mean(1), es.Quantile(0.5, 10)], 8),
    "Jensen": ([es.Mean(3), es.Moment(2, 8)], 1),
    "Cramer and Rao": ([es.FisherInformation(0.5), es.Variance(1)], 1),
    "Khinchin": ([es.Support(0), es.Decreasing(), es.Mean(1), es.Variance(0.1)], 1 / 3 - 0.1),
    "a low ceiling": ([es.Support(0, 1), es.DensityBound(at_most=0.4)], 0.6),
    "symmetry": ([es.Symmetric(0), es.Mean(1)], 1),
    "a steep slope": ([es.Support(0), es.Slope(at_least=2), es.Mean(1)], 0.5),
    "convexity": ([es.Support(0, 1), es.Convex(), es.Probability(0.4, 0.6, 0.5)], 0.3),
    "a hazard that would fall": (
        [es.LogConcave(), es.Quantile(0.5, 40), es.Quantile(0.6, 41), es.Quantile(0.9, 100)],
        100 - 41 - np.log(4) / np.log(1.25),
    ),
    "a family's variance": ([es.Family("exponential"), es.Mean(1), es.Variance(2)], 1),
    "a family's quantile": (
        [es.Family("lognormal"), es.Quantile(0.1, 10), es.Quantile(0.5, 15), es.Quantile(0.9, 40)],
        17.5,
    ),
    "a ceiling's least variance": ([es.DensityBound(at_most=0.1), es.Variance(6.67)], 100 / 12 - 6.67),
    "Lyapunov": ([es.Moment(2, 100), es.Moment(4, 8000)], 2000),
    "Vysochanskij and Petunin": (
        [es.Unimodal(), es.Mean(0), es.Variance(1), es.Quantile(0.9, 2.5)],
        2.5 - (31 / 9) ** 0.5,
    ),
    "a hazard's floor": ([es.Bound("hazard", at_least=2, on=(0, None)), es.Mean(1)], 0.5),
    "a share that never fails": ([es.Atom(np.inf, 0.3), es.Probability(None, 5, 0.8)], 0.1),
    "a limit on the cdf": ([es.Support(0), es.Bound("sf", at_least=0.5, on=(1, 4)), es.Mean(1)], 1),
}
THROUGH_FIT = (
    "quantiles out of order",
    "Markov",
    "a family's variance",
    "a ceiling's least variance",
    "Lyapunov",
)


@pytest.mark.parametrize("name", LIMITS)
def test_the_relaxation_is_the_distance_to_the_classical_limit(name):
    constraints, excess = LIMITS[name]
    error = refusal(constraints) if name in THROUGH_FIT else proven(constraints)
    assert set(error.conflict) == set(constraints)
    assert error.relaxation[constraints[-1]] == pytest.approx(excess, rel=0.02)


def test_with_data_the_conflict_is_minimal_and_its_relaxation_fits():
    clash = [es.Support(0, 1), es.Decreasing(), es.Mean(0.6)]
    error = refusal([es.Variance(at_most=1), *clash, es.Probability(0, 0.5, at_least=0.1)], SAMPLE)
    assert error.conflict == clash
    eased = 0.6 - 1.1 * error.relaxation[clash[2]]
    assert es.fit(None, [*clash[:2], es.Mean(eased)]).mean() == pytest.approx(eased)


def test_curvature_caps_the_variance_as_brascamp_and_lieb_showed():
    clash = [es.Curvature(at_least=1), es.Variance(2)]
    error = refusal([es.Mean(0), *clash])
    assert error.conflict == clash
    assert error.relaxation[clash[1]] == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize(
    "clash",
    [
        [es.Support(0), es.LogConcave(), es.Mean(1), es.Variance(2)],
        [es.Support(0), es.Increasing(of="hazard"), es.Mean(1), es.Variance(2)],
        [es.Support(0), es.Decreasing(of="hazard"), es.Mean(1), es.Variance(0.5)],
        [es.FisherInformation(1), es.Probability(0, 1, 0.8)],
        [es.Curvature(at_most=1), es.Probability(0, 1, 0.8)],
        [es.Near(stats.norm(), 0.1, "hellinger"), es.Probability(0, None, 0.9)],
        [es.Near(stats.norm(), 0.1, "l2"), es.Probability(0, 1, 0.7)],
    ],
)
def test_curved_facts_are_proven_to_clash(clash):
    assert LineProver()(clash)


def test_one_wrong_price_among_hundreds_is_named():
    prices = [Call(strike, np.exp(-strike)) for strike in np.linspace(0.01, 5, 300)]
    prices[101] = Call(prices[101].strike, prices[101].value + 0.01)
    conflict = proven([es.Support(0), *prices]).conflict
    assert prices[101] in conflict and len(conflict) <= 4


def test_a_harmless_fact_is_not_blamed():
    clash = [es.Support(0), es.Mean(10), es.Expectation(np.log, np.log(10) + 0.2)]
    error = proven([*clash, es.Probability(500, 600, at_most=0.4)])
    assert error.conflict == clash
    assert error.relaxation == pytest.approx({clash[2]: 0.2, clash[1]: 10 * np.exp(0.2) - 10}, rel=0.01)


def test_an_expectation_is_not_taken_for_a_mean():
    truth, levels = stats.lognorm(0.8, scale=1000), np.linspace(0.03, 0.97, 28)
    capped = es.Expectation(lambda x: np.minimum(x, 1000), truth.expect(lambda x: x, ub=1000) + 500)
    facts = [es.Support(0), capped, es.Mean(truth.mean()), es.Variance(truth.var())]
    assert LineProver()([*facts, *map(es.Quantile, levels, truth.ppf(levels))]) is None


def test_atoms_escape_the_shapes_and_stay_when_a_conflict_is_narrowed():
    shapes = [es.Support(0, 1), es.Unimodal(), es.Atom(0), es.Atom(1)]
    assert LineProver()([*shapes, es.Variance(0.24)]) is None
    too_wide = es.Variance(0.3)
    assert proven([*shapes, too_wide]).relaxation[too_wide] == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("normal", stats.norm(1e6, 0.1)),
        ("gamma", stats.gamma(0.2, scale=1e-6)),
        ("gamma", stats.gamma(4000)),
        ("lognormal", stats.lognorm(2.5)),
        ("weibull", stats.weibull_min(12)),
        ("beta", stats.beta(0.3, 40)),
        ("gev", stats.genextreme(-0.4, 50, 3)),
        ("pareto", stats.genpareto(-0.6)),
    ],
)
def test_a_true_member_of_a_family_is_not_accused(name, truth):
    quantiles = [es.Quantile(p, truth.ppf(p)) for p in (0.1, 0.5, 0.99)]
    facts = es.Facts.collect(
        [es.Family(name), es.Mean(truth.mean()), es.Variance(truth.var()), *quantiles], 1
    )
    assert FamilySearch()(facts)[0] is None


def test_one_peak_cannot_fill_two_separate_stretches():
    clash = [es.Unimodal(), es.Probability(0, 1, 0.4), es.Probability(2, 3, 0.4)]
    assert LineProver()(clash)
    assert not LineProver()([es.Unimodal(), es.Probability(0, 1, 0.33), es.Probability(2, 3, 0.33)])


def test_a_mean_on_the_bound_needs_a_point_mass():
    assert refusal([es.Support(0), es.Mean(0)]).conflict == [es.Support(0), es.Mean(0)]


def test_soft_facts_never_conflict():
    assert es.fit(SAMPLE, [es.Support(0, 1), es.Mean(0.3), es.Mean(2).soft()]).mean() == pytest.approx(0.3)


def test_a_failing_solver_is_not_infeasibility():
    class Broken(DefaultBackend):
        def solve(self, step):
            return None

    facts = [es.Support(0, 1), es.LogConcave(), es.Mean(0.3), es.Variance(0.03)]
    with pytest.raises(es.SolverError):
        solve(prepare(SAMPLE, facts, AUTOMATIC), Broken())


def test_a_coarse_mesh_is_refined():
    facts = [es.Support(0, 1), es.Quantile(0.25, 0.2), es.Quantile(0.5, 0.3), es.Quantile(0.75, 0.45)]
    assert es.fit(SAMPLE, facts, order=1, mesh=1).ppf([0.25, 0.5, 0.75]) == pytest.approx(
        [0.2, 0.3, 0.45], abs=1e-5
    )


def test_a_saddle_is_not_infeasibility():
    # A symmetric log-concave density has a kurtosis of 6 at most, but a skewed one can reach 9.
    fit = es.fit(None, [es.LogConcave(), es.Mean(0), es.Variance(1), es.Moment(4, 7.5)])
    assert fit.moment(4) == pytest.approx(7.5, rel=1e-5)


def test_a_function_that_hides_between_samples_is_not_accused():
    assert not LineProver()([es.Mean(500), es.Expectation(lambda x: np.abs(x - 517.3) < 1e-3, 0.4)])


def true_facts(shape, start, unit):
    """Facts of a SciPy distribution, many of them at the very limit of what the others allow."""
    family, arguments, shapes = shape
    truth = family(*arguments, loc=start, scale=unit)
    low, middle, high = truth.ppf([0.02, 0.4, 0.995])
    return [es.Support(*truth.support())], [
        *shapes(start, unit),
        es.Mean(truth.mean()),
        es.Variance(truth.var()),
        es.Moment(2, truth.var() + truth.mean() ** 2),
        es.Quantile(0.02, low),
        es.Quantile(0.4, middle),
        es.Quantile(0.995, high),
        es.Probability(low, middle, 0.38),
        es.DensityBound(at_least=truth.pdf, at_most=truth.pdf),
        es.Expectation(lambda x: np.cos((x - start) / unit), family(*arguments).expect(np.cos)),
    ]


SHAPES = [
    (stats.norm, (), lambda a, s: [es.LogConcave(), es.Symmetric(a), es.FisherInformation(s**-2)]),
    (stats.expon, (), lambda a, s: [es.Convex(), es.LogConcave(), es.Slope(at_least=1 / s, at_most=1 / s)]),
    (stats.uniform, (), lambda a, s: [es.Increasing(), es.Concave(), es.DensityBound(at_most=1 / s)]),
    (stats.triang, (0.0,), lambda a, s: [es.Concave(), es.Convex(), es.Decreasing()]),
    (stats.laplace, (), lambda a, s: [es.LogConcave(), es.Unimodal(a), es.Convex(on=(a, None))]),
    (stats.beta, (0.5, 0.5), lambda a, s: [es.Convex(), es.Symmetric(a + s / 2)]),
    (stats.lognorm, (1.0,), lambda a, s: [es.Unimodal(), es.Decreasing(on=(a + s, None))]),
    (stats.t, (2.5,), lambda a, s: [es.Unimodal(), es.Symmetric(a), es.HeavyTail("both", 2.5)]),
]


@settings(max_examples=15)
@given(st.sampled_from(SHAPES), st.sampled_from([0, -3, 1e4]), st.integers(-9, 9), st.randoms())
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_true_facts_are_never_proven_to_clash(shape, offset, exponent, random):
    support, others = true_facts(shape, offset * 10.0**exponent, 10.0**exponent)
    constraints = support + random.sample(others, random.randint(1, 6))
    assert LineProver()(constraints) is None
    cloud.refuse_if_proven(es.Facts.collect(constraints, 1), np.array([[0.0], [1.0]]))


def test_the_filter_finds_three_culprits_among_many_in_few_tests():
    tests = []

    def prove(some):
        tests.append(some)
        return Proof(1.0) if {3, 350, 699} <= set(some) else None

    assert minimal_conflict(list(range(700)), Proof(1.0), prove) == [3, 350, 699]
    assert len(tests) < 100


def in_space(constraints, dimension):
    typical = np.random.default_rng(0).normal(size=(50, dimension))
    cloud.refuse_if_proven(es.Facts.collect(constraints, dimension), typical)


@pytest.mark.parametrize(
    ("constraints", "dimension", "excess"),
    [
        ([es.Support(0, 1), es.Mean(2, axis=1)], 2, 1),
        ([es.Variance(1, axis=0), es.Variance(4, axis=1), es.Covariance(3)], 2, 1),
        ([es.Probability((0, 0), (1, 1), 0.7), es.Probability((2, 2), (3, 3), 0.7)], 2, 0.4),
        ([es.Support(0), es.LinearSupport((1, 1), at_most=1), es.Mean(2, axis=1)], 2, 1),
        ([es.Martingale(), es.Mean(1, axis=0), es.Mean(3, axis=1)], 3, 2),
        ([es.Marginal(stats.norm(), 1), es.Probability(0, None, 0.9, axis=1)], 2, 0.4),
        ([es.Atom(1, 0.7, axis=1), es.Atom(2, 0.7, axis=1)], 2, 0.4),
        ([es.Correlation(0.9), es.Correlation(0.9, axes=(1, 2)), es.Correlation(0, axes=(0, 2))], 3, 0.62),
    ],
)
def test_conflicts_in_more_dimensions(constraints, dimension, excess):
    with pytest.raises(es.InfeasibleError) as caught:
        in_space([*constraints, es.Mean(at_least=0, axis=0)], dimension)
    assert caught.value.conflict == constraints
    assert caught.value.relaxation[constraints[-1]] == pytest.approx(excess, rel=0.01)


@pytest.mark.parametrize(
    "constraints",
    [
        [es.Mean(1e4, axis=0), es.Variance(1e-4, axis=0), es.Correlation(0.99)],
        [es.Variance(1e16, axis=1), es.Mean(1e9, axis=0)],
        [es.Probability((50, 50), (50.001, 50.001), 0.7)],
        [es.Mean(1e9, axis=0), es.Variance(1e18, axis=0)],
        [es.Moment(2, 1e24, axis=0), es.Moment(4, 3e48, axis=0)],
        [es.Atom(0, 0.3, axis=0), es.Atom(5, 0.9, axis=1), es.Symmetric(0), es.Mean(4, axis=1)],
        [es.Discrete(), es.Probability(0, 1, 0.8, axis=0), es.Probability(1, 2, 0.8, axis=0)],
        [
            es.Marginal(stats.lognorm(1), 0),
            es.Marginal(stats.lognorm(2, scale=np.exp(-1.5)), 1),
            es.Martingale(),
        ],
        [es.Support(0), es.Expectation(lambda p: p.sum(axis=1) > 1, 0, kinks=[(1, 1, 1)])],
    ],
)
def test_facts_far_from_the_data_are_not_accused(constraints):
    assert in_space(constraints, 2) is None


@pytest.mark.parametrize(
    ("clash", "amount"),
    [
        ([es.Discrete(), es.Mean(0.5), es.Variance(0.2)], 0.05),  # a coin has the least variance
        ([es.Support(0), es.Discrete(), es.Decreasing(), es.Mean(3), es.Variance(3)], 1),  # and here a die
    ],
)
def test_a_conflict_that_only_the_lattice_makes(clash, amount):
    error = refusal(clash)
    assert list(error.conflict) == clash
    assert error.relaxation[clash[-1]] == pytest.approx(amount, rel=0.02)


@pytest.mark.parametrize(
    "truth", [stats.poisson(0.4), stats.poisson(30), stats.geom(0.1, -1), stats.randint(0, 7)]
)
def test_true_facts_about_counts_are_not_accused(truth):
    cut = truth.median()
    facts = [es.Support(0), es.Discrete(), es.LogConcave(), es.Mean(truth.mean()), es.Variance(truth.var())]
    facts += [es.Probability(0, cut, truth.cdf(cut)), es.Quantile(0.9, truth.ppf(0.9))]
    assert LineProver(es.Facts.collect(facts, 1), Lattice(0.0, 1.0))(facts) is None


def test_an_idle_moment_does_not_hide_a_conflict():
    clash = [es.Near(stats.norm(), 0.02), es.Quantile(0.6, at_least=7)]
    assert list(proven([*clash, es.Variance(at_least=10)]).conflict) == clash
