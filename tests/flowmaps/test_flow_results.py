"""The methods of a fitted flow, and its saved form."""

import json
import pickle
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import episplines as es
import flowmaps
from examples.benchmarks.flow_problems import line_rule, plane_masses

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

Z = np.random.default_rng(0).standard_normal((300, 3))
CLUSTERS = Z[:, 0] + 5 * (Z[:, 1] > 0.3)
BANANA = np.column_stack([Z[:, 0], 0.5 * Z[:, 1] + Z[:, 0] ** 2])
CASES = {
    "clusters": (CLUSTERS, [es.Mean(1.9)], "spline"),
    "positive": (np.exp(Z[:, 0]), [es.Support(0), es.Quantile(0.5, 1)], "spline"),
    "mirrored": (Z[np.abs(Z[:, 0]) > 0.2, 0], [es.Symmetric(0), es.Excluded(-0.2, 0.1)], "spline"),
    "heavy": (Z[:, 0] / np.hypot(Z[:, 1], Z[:, 2]), [], "spline"),
    "radial": (CLUSTERS, [], flowmaps.RadialMethod(steps=100)),
    "banana": (BANANA, [es.Mean(1, axis=1)], "spline"),
    "solid": (np.column_stack([BANANA, np.exp(Z[:, 2])]), [es.Support(0, axis=2)], "spline"),
}
LINES = [name for name, (data, *_) in CASES.items() if data.ndim == 1]


@pytest.fixture(scope="module")
def fits():
    return {name: flowmaps.fit(data, facts, method=method) for name, (data, facts, method) in CASES.items()}


@pytest.mark.parametrize("name", LINES)
def test_methods_on_the_line_agree(fits, name):
    density, q = fits[name], np.array([1e-9, 0.01, 0.3, 0.9])
    x = density.ppf(q)
    np.testing.assert_allclose(density.cdf(x), q, rtol=1e-7)
    np.testing.assert_allclose(density.sf(density.isf(q)), q, rtol=1e-7)
    assert integrate.quad(density.pdf, x[1], x[3], points=[-0.2, 0.2], limit=200)[0] == pytest.approx(
        0.89, abs=1e-6
    )
    assert density.expect(np.ones_like) == pytest.approx(1, abs=1e-7)
    assert stats.kstest(density.rvs(1000, 1), density.cdf).pvalue > 0.01
    np.testing.assert_array_equal(density.cdf([-np.inf, -1e308, 1e308, np.inf, np.nan]), [0, 0, 1, 1, np.nan])
    assert not density.pdf([-np.inf, -1e308, 1e308, np.inf]).any()


def test_unit_mass_in_the_plane_and_in_space(fits):
    rule = line_rule(0, cells=220)
    assert plane_masses(fits["banana"].pdf, rule, rule).sum() == pytest.approx(1, abs=1e-6)
    z = np.random.default_rng(1).standard_normal((200_000, 3))
    x = np.column_stack([z[:, 0], 0.5 * z[:, 1] + z[:, 0] ** 2, np.exp(z[:, 2])])
    proposal = stats.norm.logpdf(z).sum(axis=1) - np.log(0.5) - z[:, 2]
    assert np.exp(fits["solid"].logpdf(x) - proposal).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", CASES)
def test_transform_normalises_and_keeps_the_shape(fits, name):
    density, data = fits[name], CASES[name][0]
    y = density.transform(data)
    assert stats.kstest(y.ravel(), "norm").pvalue > 0.01
    for part in (data, data[0], data[:0], data[:6].reshape(2, 3, *data.shape[1:])):
        assert np.shape(density.transform(part)) == np.shape(part)
        np.testing.assert_allclose(density.inverse_transform(density.transform(part)), part, atol=1e-7)


@pytest.mark.parametrize("name", ["clusters", "banana", "solid"])
def test_an_estimate_and_its_error(fits, name):
    def wave(x):
        return np.cos(x.reshape(len(x), -1).sum(axis=1))

    value, error = fits[name].estimate(wave)
    draws = wave(fits[name].rvs(100_000, 0))
    assert 0 < error < 3e-4
    assert value == pytest.approx(draws.mean(), abs=4 * stats.sem(draws))
    assert fits[name].expect(wave) == pytest.approx(value, abs=5 * error)


def test_moments_that_do_not_exist():
    density = flowmaps.fit(Z[:, :2] / np.abs(Z[:, 2:]))
    assert np.isinf(np.diag(density.cov())).all()
    assert np.isnan(density.expect(lambda x: x[:, 0] ** 4))


def test_shapes_of_draws(fits):
    assert [fits["solid"].rvs(size, 0).shape for size in (None, 0, 4, (2, 5))] == [
        (3,),
        (0, 3),
        (4, 3),
        (2, 5, 3),
    ]


def test_fits_repeat_for_a_seed(fits):
    data, facts, _ = CASES["banana"]
    np.testing.assert_array_equal(flowmaps.fit(data, facts).logpdf(data), fits["banana"].logpdf(data))
    first, second = (
        flowmaps.fit(CLUSTERS, es.Mean(2), random_state=np.random.default_rng(5)) for _ in range(2)
    )
    assert first.pdf(1) == second.pdf(1)


def test_history_ends_at_the_fit(fits):
    history = fits["banana"].history
    assert history.log_likelihood[-1] == pytest.approx(fits["banana"].logpdf(BANANA).mean())
    assert history.cost[-1] < 1e-9


@pytest.mark.parametrize("name", CASES)
def test_saving_and_pickling_change_nothing(fits, name, tmp_path):
    density, data = fits[name], CASES[name][0]
    density.save(tmp_path / "flow.json")
    for copy in (flowmaps.load(tmp_path / "flow.json"), pickle.loads(pickle.dumps(density))):
        np.testing.assert_array_equal(copy.logpdf(data), density.logpdf(data))
        np.testing.assert_array_equal(copy.rvs(5, 0), density.rvs(5, 0))
        np.testing.assert_array_equal(copy.history, density.history)
        assert repr(copy.report) == repr(density.report)


def test_a_damaged_file_is_refused(fits, tmp_path):
    path = tmp_path / "flow.json"
    fits["banana"].save(path)
    with pytest.raises(es.InputError, match=r"flowmaps\.load"):
        es.load(path)
    document = json.loads(path.read_text())
    document["fit"]["maps"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(es.InputError, match="damaged"):
        flowmaps.load(path)


def test_labels_name_the_axes_and_order_the_columns(tmp_path):
    frame = pd.DataFrame(Z[:, :2] * [1, 5], columns=["crude", "refined"])
    flowmaps.fit(frame).save(tmp_path / "flow.json")
    density = flowmaps.load(tmp_path / "flow.json")
    np.testing.assert_array_equal(
        density.logpdf(frame[["refined", "crude"]]), density.logpdf(frame.to_numpy())
    )
    assert density.plot(data=frame, axes=(1, 0)).get_xlabel() == "refined"


@pytest.mark.parametrize("name", ["clusters", "solid"])
def test_plots(fits, name):
    density = fits[name]
    assert density.plot().has_data()
    assert len(density.plot_normalised(CASES[name][0]).patches) == density.dimension
    np.testing.assert_array_equal(density.plot_history().lines[0].get_ydata(), density.history.log_likelihood)
    matplotlib.pyplot.close("all")


def test_importing_loads_no_heavy_library():
    heavy = {"scipy.stats", "cvxpy", "matplotlib", "sklearn", "pandas"}
    code = f"import sys, flowmaps; print(*{heavy} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_a_reported_quantile_is_as_exact_as_its_error_says():
    data = np.random.default_rng(0).standard_normal((100, 4))
    entry = flowmaps.fit(data, es.Quantile(0.8, 0.9, axis=1)).report[0]
    assert entry.achieved == pytest.approx(0.9, abs=1.5e-3)
    assert entry.error < 1e-3
