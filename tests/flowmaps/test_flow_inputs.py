"""Awkward data, and the accuracy of fits without constraints."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import episplines as es
import flowmaps

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

A = np.array([0.02, 0.05, 0.11, 0.2, 0.34, 0.55, 0.9, 1.6])
NORMAL = np.random.default_rng(0).standard_normal((4500, 2))
DATA, TEST = NORMAL[:500], NORMAL[500:]


def divergence_from_normal(density, test=TEST):
    return np.mean(stats.norm.logpdf(test).reshape(len(test), -1).sum(axis=1) - density.logpdf(test))


def test_a_bound_is_exact():
    density = flowmaps.fit(A, es.Support(0))
    assert density.cdf(0) == 0
    assert density.rvs(5000, 0).min() >= 0
    assert np.isfinite(density.logpdf([0, 40, 1e4])).all()


def test_even_data_stay_flat_up_to_both_ends():
    density = flowmaps.fit((np.arange(20) + 0.5) / 20, es.Support(0, 1))
    np.testing.assert_allclose(density.pdf([0, 0.01, 0.5, 0.99, 1]), 1, atol=0.05)


@pytest.mark.parametrize("data", [[0, 0, 0, 0, 0.1, 0.25, 0.6, 1], [0, 0.0731, 0.2917, np.sqrt(0.5), 1]])
def test_points_on_a_bound(data):
    assert np.isfinite(flowmaps.fit(data, es.Support(0, 1)).logpdf(data)).all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([0.2, 0.5, 0.7, 1.3], {"constraints": es.Support(0, 1)}, "1.3"),
        ([1, 2, np.nan], {}, "NaN"),
        ([1, 2, np.inf], {}, "infinite"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), {}, "masked"),
        (["1", "2"], {}, "text"),
        ([], {}, "empty"),
        (None, {}, "episplines.fit"),
        (es.Intervals([0, 1], [1, 2]), {}, "episplines.fit"),
        ([7.5] * 4, {}, "resolution"),
        ([7.5], {}, "resolution"),
        (np.column_stack([DATA[:, 0], np.ones(500)]), {}, "column 1"),
        (np.column_stack([DATA, DATA[:, 1] * 3 + 1]), {}, r"columns \[1, 2\] are collinear"),
        (DATA[:2], {}, "cannot fill 2 dimensions"),
        (DATA[:10].T, {}, "transpose"),
        (DATA.T, {}, "at most 50 columns"),
        (A, {"weights": [1, 2]}, "weights"),
        (A, {"resolution": -1}, "resolution"),
        (A + 1e9, {"resolution": [1, 2]}, "resolution"),
        (A, {"method": "neural"}, "method"),
        (A, {"random_state": "seed"}, "random_state"),
        (DATA, {"constraints": es.Mean(0)}, "axis"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(es.InputError, match=message):
        flowmaps.fit(data, **options)


def test_a_constraint_or_a_resolution_supplies_the_scale():
    assert flowmaps.fit([7.5] * 4, es.Variance(4)).std() == pytest.approx(2, rel=1e-5)
    assert flowmaps.fit([0.3], es.Support(0, 1)).std() > 0.1
    assert flowmaps.fit([7.5], resolution=0.1).interval(0.9) == pytest.approx((7.45, 7.55), abs=0.02)
    line = np.outer(np.arange(30), [1, 2])
    assert np.isfinite(flowmaps.fit(line, resolution=1).logpdf(line)).all()


def test_ties_make_no_spike():
    assert flowmaps.fit([3] * 7 + [4, 9]).pdf(3) < 1.2


@pytest.mark.parametrize("test", [TEST[:, 0], TEST])
def test_rounding_is_detected(test):
    density = flowmaps.fit(np.round(2 * (DATA if test.ndim == 2 else DATA[:, 0])) / 2)
    assert divergence_from_normal(density, test) < 0.02
    if test.ndim == 1:
        assert len(signal.find_peaks(density.pdf(np.linspace(-4, 4, 800)))[0]) == 1


def test_ties_off_any_lattice():
    data = np.log(np.random.default_rng(0).poisson(6, 800) + 1.0)
    assert flowmaps.fit(data).pdf(data).max() < 2


@pytest.mark.filterwarnings("ignore::episplines.DataConflictWarning")
@pytest.mark.parametrize("constraints", [[], [es.Mean(0, axis=0), es.Variance(1, axis=0)]])
def test_one_gross_outlier(constraints):

    density = flowmaps.fit(np.vstack([DATA, [1e6, 0]]), constraints)
    assert divergence_from_normal(density) < 0.05


@pytest.mark.parametrize("support", [es.Support(0), es.Support(0, 1e7)])
def test_one_gross_outlier_far_from_a_bound(support):
    density = flowmaps.fit(np.append(100 + DATA[:, 0], 1e6), support)
    assert np.mean(stats.norm.logpdf(TEST[:, 0]) - density.logpdf(100 + TEST[:, 0])) < 0.1


def test_an_outlier_in_a_tiny_sample():
    density = flowmaps.fit([1, 1.3, 1.8, 2.2, 3, 4.5, 9, 800])
    assert density.cdf(10) - density.cdf(0) > 0.5


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-12, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    plain = flowmaps.fit(A, [es.Support(0), es.Mean(0.6)])
    moved = flowmaps.fit(A * scale + shift, [es.Support(shift), es.Mean(0.6 * scale + shift)])
    np.testing.assert_allclose(moved.pdf(A * scale + shift) * scale, plain.pdf(A), rtol=1e-3)


def test_a_large_offset_in_the_plane():
    density = flowmaps.fit(DATA + 1e9, [es.Mean(1e9, axis=0), es.Variance(1, axis=1)])
    assert abs(np.mean(stats.norm.logpdf(TEST).sum(axis=1) - density.logpdf(TEST + 1e9))) < 0.01
    assert density.cov()[1, 1] == pytest.approx(1, abs=2e-5)


@pytest.mark.parametrize("data", [np.array([1.0, 2, 4]), DATA[:60]])
def test_weights_are_counts(data):
    counts = np.resize([5, 1, 2], len(data))
    weighted, repeated = flowmaps.fit(data, weights=counts), flowmaps.fit(np.repeat(data, counts, axis=0))
    np.testing.assert_array_equal(weighted.logpdf(data), repeated.logpdf(data))


def test_importance_weights_of_any_size():
    x = 2 * DATA[:, 0]
    weights = stats.norm.pdf(x, 1) / stats.norm.pdf(x, 0, 2)
    for factor in (1 / weights.sum(), 1, 1e6):
        assert divergence_from_normal(flowmaps.fit(x - 1, weights=weights * factor), TEST[:, 0]) < 0.03


def test_a_zero_weight_drops_its_row():
    with_row = flowmaps.fit([*A, -5], es.Support(0), weights=[1] * 8 + [0])
    assert with_row.pdf(1) == flowmaps.fit(A, es.Support(0)).pdf(1)


@pytest.mark.parametrize("convert", [list, tuple, np.float32, np.int32, pd.Series, pd.DataFrame, np.vstack])
def test_containers(convert):
    data = np.array([2.0, 3, 5, 8])
    assert flowmaps.fit(convert(data)).pdf(4) == flowmaps.fit(data).pdf(4)


def test_curved_data_halve_the_error_of_a_kernel_estimate():
    z = np.random.default_rng(1).standard_normal((4000, 4))
    x = z.copy()
    x[:, 1] = 0.5 * z[:, 1] + z[:, 0] ** 2
    x[:, 2] = z[:, 2] * np.exp(0.5 * z[:, 0])
    x = x @ stats.ortho_group.rvs(4, random_state=0)
    truth = np.mean((stats.norm.logpdf(z).sum(axis=1) - np.log(0.5) - 0.5 * z[:, 0])[1000:])
    kernel = truth - stats.gaussian_kde(x[:1000].T).logpdf(x[1000:].T).mean()
    assert truth - flowmaps.fit(x[:1000]).logpdf(x[1000:]).mean() < kernel / 2


def test_noise_earns_no_layers():
    z = np.random.default_rng(2).standard_normal((5000, 8))
    parameters = 8 * 11 / 2
    assert divergence_from_normal(flowmaps.fit(z[:500]), z[500:]) < parameters / 2 / 500


def test_a_sample_larger_than_every_subsample():
    z = np.random.default_rng(3).standard_normal((30_000, 2))
    x = np.column_stack([z[:, 0], 0.5 * z[:, 1] + z[:, 0] ** 2])
    truth = stats.norm.logpdf(z).sum(axis=1) - np.log(0.5)
    assert np.mean((truth - flowmaps.fit(x[:22_000]).logpdf(x))[22_000:]) < 0.005
