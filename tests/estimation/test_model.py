import cvxpy as cp
import numpy as np
import pytest

import episplines as es

DATA = np.random.default_rng(0).beta(1, 2.5, 40)
UNIT, X = es.Support(0, 1), np.linspace(0, 1, 50)


@pytest.mark.parametrize("solver", [None, "SCS"])
def test_a_users_cvxpy_constraints_hold_with_unit_mass(solver):
    model = es.Model(DATA, [UNIT, es.Decreasing(), es.Mean(0.38)])
    s = model.spline
    model.subject_to(s(0.0) >= -np.log(1.6), cp.norm(s(np.array([0.4, 0.5]))) <= 0.1)
    fit = model.solve(solver)
    fine = np.linspace(0, 1, 20_001)
    assert np.trapezoid(fit.pdf(fine), fine) == pytest.approx(1, abs=1e-6)
    assert fit.pdf(0) <= 1.6 + 1e-6
    assert np.linalg.norm(fit.logpdf([0.4, 0.5])) <= 0.1 + 1e-6
    assert fit.mean() == pytest.approx(0.38)
    assert s.value(X) == pytest.approx(-fit.logpdf(X))


def test_contradictory_cvxpy_constraints_are_an_error():
    model = es.Model(DATA, UNIT)
    with pytest.raises(es.SolverError):
        model.subject_to(model.spline(0.5) >= 1, model.spline(0.5) <= 0).solve()
    with pytest.raises(es.InputError, match="convex"):
        model.subject_to(cp.abs(model.spline(0.5)) >= 1)


@pytest.mark.parametrize(
    ("constraints", "options"),
    [
        ([UNIT, es.LogConcave()], {"order": 2, "mesh": 8, "smoothing": 0.1}),
        ([es.Support(0), es.Decreasing()], {}),
        (
            [UNIT, es.Convex(), es.Mean(0.3), es.FisherInformation(6)],
            {"order": 2, "mesh": 8, "smoothing": 0.1},
        ),
        ([UNIT, es.Symmetric(0.5), es.Quantile(0.2, 0.1).soft(50)], {"link": "identity"}),
    ],
)
@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
def test_the_exported_problem_has_the_same_solution(constraints, options):
    model = es.Model(DATA, constraints, **options)
    model.to_cvxpy().solve(solver="CLARABEL")
    direct = model.spline.value(X)
    assert direct == pytest.approx(model.solve().spline(X), abs=2e-3)


def test_a_problem_that_is_not_convex_is_not_exported():
    with pytest.raises(es.InputError, match=r"Mean\(0.3\).*identity"):
        es.Model(DATA, [UNIT, es.Mean(0.3)]).to_cvxpy()
    with pytest.raises(es.InputError, match="mode"):
        es.Model(DATA, [UNIT, es.Unimodal()]).to_cvxpy()
