"""Fits in bulk equal the same fits made one at a time."""

import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import episplines as es

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 30), "hours": RNG.exponential(size=90)})
X = np.linspace(0, 3, 7)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_groups_are_fitted_as_they_would_be_alone(backend):
    def facts(site):
        return [es.Support(0), es.Expectation(lambda x: x, {"a": 1, "b": 1.1, "c": 0.2}[site])]

    with (
        joblib.parallel_config(backend, n_jobs=2),
        pytest.warns(es.DataConflictWarning, match="group 'c'") as caught,
    ):
        fits = es.fit_many(TABLE.groupby("site")["hours"], facts)
    alone = es.fit(TABLE["hours"][TABLE["site"] == "b"], facts("b"))
    assert (list(fits), len(caught)) == (["a", "b", "c"], 1)
    assert fits["b"].pdf(X) == pytest.approx(alone.pdf(X))
    assert np.allclose(fits["b"].bands(X), alone.bands(X))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_a_named_solver_runs_on_any_back_end_and_changes_no_filter(backend):
    groups, facts = RNG.exponential(size=(6, 12)), [es.Support(0), es.Decreasing()]
    alone = es.fit(groups[5], facts, solver="CLARABEL")
    filters = list(warnings.filters)
    with joblib.parallel_config(backend, n_jobs=2):
        fits = es.fit_many(groups, facts, solver="CLARABEL")
    assert warnings.filters == filters
    assert fits[5].pdf(X) == pytest.approx(alone.pdf(X))


@pytest.mark.parametrize(
    "groups",
    [
        TABLE.groupby("site"),
        pl.from_pandas(TABLE[::-1]).group_by("site"),
        pl.DataFrame({site: hours.to_numpy() for site, hours in TABLE.groupby("site")["hours"]}),
    ],
    ids=["pandas", "polars", "wide"],
)
def test_every_kind_of_frame_gives_the_same_groups(groups):
    fits = es.fit_many(groups, es.Support(0))
    assert list(fits) == ["a", "b", "c"]
    assert fits["c"].pdf(X) == pytest.approx(es.fit(TABLE["hours"][60:], es.Support(0)).pdf(X))


def test_a_bad_group_is_named_or_kept(capsys):
    groups = [[1, 2, 3.5], [-1, 2, 3.5]]
    with pytest.raises(es.InputError, match=r"group 1: .*-1"):
        es.fit_many(groups, es.Support(0))
    fits = es.fit_many(groups, es.Support(0), errors="keep", progress=True)
    assert fits[0].cdf(0) == 0
    assert isinstance(fits[1], es.InputError)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize("smoothing", ["auto", 0])
def test_the_bootstrap_matches_normal_theory(smoothing):
    data = RNG.normal(size=100)
    ensemble = es.bootstrap(data, es.Family("normal"), smoothing=smoothing, random_state=0)
    expected = stats.norm.interval(0.95, data.mean(), stats.sem(data))
    assert len(ensemble) == 199
    assert ensemble.interval(lambda density: density.mean()) == pytest.approx(expected, abs=0.05)


def test_the_bootstrap_of_binned_counts_keeps_the_facts_and_its_seed():
    bins, facts = es.Intervals(np.arange(6), np.arange(1, 7)), [es.Support(0), es.Decreasing()]
    first, second = (
        es.bootstrap(bins, facts, weights=[19, 12, 7, 3, 1, 3], resamples=9, random_state=1, n_jobs=jobs)
        for jobs in (1, 2)
    )
    assert np.allclose(first.bands(X), second.bands(X))
    assert np.all(np.diff(first.bands(X)) <= 1e-12)
    assert np.all(np.ptp(first.bands(X), axis=0) > 0)


def test_relative_weights_are_resampled_by_rows_and_aligned_by_label():
    values, weights = pd.Series(stats.norm.ppf(np.arange(1, 61) / 61)), pd.Series(np.tile([1e-3, 3e-3], 30))
    first, second = (
        es.bootstrap(values, es.Family("normal"), weights=w, resamples=39, random_state=0)
        for w in (weights, weights[::-1])
    )
    means = [density.mean() for density in first]
    assert means == pytest.approx([density.mean() for density in second])
    assert np.std(means) == pytest.approx(np.sqrt(weights @ weights) / weights.sum(), rel=0.3)


def test_a_slow_solve_shows_a_bar_unless_told_not_to(monkeypatch, capsys):
    monkeypatch.setattr("episplines.progress._PATIENCE", -1)
    for progress in (False, True):
        es.fit_many(TABLE.groupby("site")["hours"], es.Support(0), ordered="hazard", progress=progress)
        printed = capsys.readouterr().err
        assert ("solving" in printed) == ("ordering [" in printed) == progress


def test_resampling_makes_no_spikes():
    hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    refits = es.bootstrap(hours, es.Support(0), resamples=19, random_state=0)
    assert refits.bands(np.arange(40, 500))[1].max() < 0.04


def test_too_many_failed_resamples_are_an_error():
    with pytest.raises(es.InputError, match="resamples could not be fitted"):
        es.bootstrap([1.0, 2.5], resamples=20, random_state=0)
