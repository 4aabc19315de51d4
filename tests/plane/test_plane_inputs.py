"""Two-column data that are thin, far off, tied, degenerate or malformed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import episplines as es

RNG = np.random.default_rng(1)
Z = RNG.normal(size=(200, 2))
PROBES = RNG.normal(size=(4000, 2))
LINE = np.arange(6.0)[:, None] * [1, 2] + [0, 1]
pytestmark = pytest.mark.filterwarnings("error")


def divergence(fit, matrix, offset=0):
    """KL from the normal that `matrix` makes of a standard one."""
    truth = stats.norm.logpdf(PROBES).sum(axis=1) - np.log(abs(np.linalg.det(matrix)))
    return np.mean(truth - fit.logpdf(offset + PROBES @ matrix))


@pytest.mark.parametrize("support", [[], es.Support(0), es.Support(0, axis=1), es.Support(0, 10)], ids=repr)
@pytest.mark.parametrize("correlation", [0.999, -0.999999])
def test_a_thin_ridge_fits_as_well_as_round_data(correlation, support):
    ridge = np.array([[1, correlation], [0, np.sqrt(1 - correlation**2)]])
    round_error = divergence(es.fit(Z, es.LogConcave()), np.eye(2))
    assert divergence(es.fit(5 + Z @ ridge, [es.LogConcave(), support]), ridge, 5) < round_error + 0.015


def test_a_ridge_that_the_support_cuts():
    def cut(z):
        x = 0.5 + z @ [[1, 0.999], [0, np.sqrt(1 - 0.999**2)]]
        return x[np.all(x > 0, axis=1)]

    fit, probes = es.fit(cut(Z), es.Support(0)), cut(PROBES)
    truth = stats.multivariate_normal([0.5, 0.5], [[1, 0.999], [0.999, 1]]).logpdf(probes)
    assert np.mean(truth - np.log(len(probes) / len(PROBES)) - fit.logpdf(probes)) < 0.05
    assert fit.rvs(5000, 0).min() > 0


@settings(max_examples=3)
@given(st.sampled_from([1e-9, 1, 1e6]), st.sampled_from([1e-7, 1e9]), st.sampled_from([0, 1e8]))
def test_units_and_origin_do_not_matter(first, second, offset):
    def fitted(units, origin):
        facts = [es.Support(tuple(origin)), es.Decreasing(axis=0), es.Mean(origin[1] + units[1], axis=1)]
        return (
            es.fit(origin + units * np.abs(Z[:15]), facts).pdf(origin + units * np.abs(Z[15:])) * units.prod()
        )

    units = np.array([first, second])
    np.testing.assert_allclose(fitted(units, offset * units), fitted(np.ones(2), np.zeros(2)), atol=2e-4)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_units_do_not_matter_under_the_identity_link(unit):
    def fitted(unit):
        return es.fit(unit * Z[:15], link="identity").pdf(unit * Z[15:]) * unit**2

    np.testing.assert_allclose(fitted(unit), fitted(1), atol=1e-6)


def test_weights_are_repeats_and_order_is_nothing():
    counts = np.array([5, 1, 2, 1, 3, 1, 0])
    repeated = es.fit(np.repeat(Z[:7], counts, axis=0)[::-1])
    np.testing.assert_allclose(es.fit(Z[:7], weights=counts).pdf(PROBES), repeated.pdf(PROBES), rtol=1e-9)
    assert repeated.pdf(Z[0]) < 1


def test_rounded_values_give_one_smooth_peak():
    fit = es.fit(np.round(2 * RNG.normal(size=(2000, 2))) / 2)
    assert "rounded" in str(fit.report)
    assert divergence(fit, np.eye(2)) < 0.01


def test_an_outlier_leaves_the_bulk_alone():
    fit = es.fit(np.vstack([Z[:30], [800, -300]]))
    assert np.mean(np.abs(fit.rvs(2000, 0)).max(axis=1) < 5) > 0.85
    assert np.isfinite(fit.logpdf([1e7, 1e7]))


def test_a_flat_square_stays_flat_to_its_edges_and_takes_points_on_them():
    grid = stats.qmc.Halton(2, rng=0).random(144)
    heights = es.fit(np.vstack([grid, [[0, 0], [1, 0.5]]]), es.Support(0, 1)).to_grid(np.linspace(0, 1, 21))[
        2
    ]
    assert 0.75 < heights.min() < heights.max() < 1.35


def test_many_points_find_a_small_narrow_peak():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(95_000, 2)), rng.normal([1, 0.5], 0.1, (5000, 2))])
    truth = 0.95 * stats.norm.pdf([1, 0.5]).prod() + 0.05 / (2 * np.pi * 0.01)
    assert es.fit(x).pdf([1, 0.5]) == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    ("data", "cause", "remedy"),
    [
        (LINE, "lie on one line", es.Correlation(0.8)),
        (LINE, "lie on one line", es.Variance(3, axis=0) & es.Variance(12, axis=1)),
        (LINE[:2], "lie on one line", es.Support(-5, 20)),
        (np.column_stack([Z[:9, 0], np.full(9, 7.5)]), "column 1 is constant", es.Variance(0.04, axis=1)),
        ([[7.5, 2.0]] * 4, r"every observation is \(7.5, 2.0\)", es.Support(0, 10)),
    ],
)
@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
def test_points_without_width_need_a_fact_or_a_resolution(data, cause, remedy):
    with pytest.raises(es.InputError, match=f"{cause}.*resolution="):
        es.fit(data)
    for fit in (es.fit(data, remedy), es.fit(data, resolution=0.5)):
        assert np.all(np.abs(fit.mean() - np.mean(data, axis=0)) < fit.std())
        assert np.linalg.eigvalsh(fit.cov()).min() > 1e-3


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (Z.T, {}, "transpose"),
        (np.ones((9, 3)), {}, "flowmaps"),
        ([[1, 2], [np.nan, 3], [0, 1]], {}, "NaN"),
        ([[0.2, 0.3], [0.5, 1.3], [0.7, 0.1]], {"constraints": es.Support(0, 1)}, r"\(0.5, 1.3\)"),
        (Z, {"truncation": (0, 1)}, "one dimension"),
        (Z, {"resolution": (1, 2, 3)}, "resolution"),
        (Z, {"mesh": 500}, "from 1 to 40"),
        (Z, {"mesh": [3, 4, 5]}, "a pair"),
        (Z, {"order": 1, "constraints": es.LogConcave()}, "order 2 or more"),
        (Z, {"mesh": es.Mesh.uniform(-1, 1, 2), "smoothing": 0}, "outside the mesh"),
    ],
)
def test_bad_input_names_its_cause(data, options, cause):
    with pytest.raises(es.InputError, match=cause):
        es.fit(data, **options)


def test_containers_and_dtypes_agree():
    whole = np.rint(Z[:12] * 1000)
    expected = es.fit(whole).pdf(whole)
    for data in (
        whole.tolist(),
        whole.astype(np.int32),
        np.asfortranarray(whole, np.float32),
        pd.DataFrame(whole),
    ):
        np.testing.assert_array_equal(es.fit(data).pdf(whole), expected)
