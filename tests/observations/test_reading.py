import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import episplines as es
from episplines.observations.reading import read_observations as read

HOURS = np.array([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487.0])
SHARES = [0.1, 0.5, 0.9, 0.99]


def atoms(data, **options):
    return read(data, find_atoms=True, **options).sample.atom_places.tolist()


@pytest.mark.parametrize(
    ("noisy", "clean", "facts"),
    [
        ([0.1 + 0.2, 0.3, 0.5, 0.5, 0.7, 1.1, 1.6], [0.3, 0.3, 0.5, 0.5, 0.7, 1.1, 1.6], []),
        ([1e-15, *[0] * 7, 2, 2], [*[0] * 8, 2, 2], [es.Support(0)]),
        ([0.3 - 0.1 - 0.2, 0.4, 1.3, 2.9], [0, 0.4, 1.3, 2.9], [es.Support(0)]),
    ],
)
def test_noise_in_the_last_digits_changes_no_fit(noisy, clean, facts):
    assert es.fit(noisy, facts).ppf(SHARES) == pytest.approx(es.fit(clean, facts).ppf(SHARES), rel=1e-4)


@pytest.mark.parametrize("columns", [1, 2])
def test_differences_of_rounded_columns_are_rounded_too(columns):
    before, after = np.random.default_rng(0).normal(900, 1, (2, 200, columns)).round(1)
    found, expected = read(after - before), read((after - before).round(9))
    assert found.steps == pytest.approx([0.1] * columns)
    assert found.sample.size == 200
    counts = [
        seen.sample.counts if columns > 1 else seen.sample.intervals.counts for seen in (found, expected)
    ]
    assert np.array_equal(*counts)


@pytest.mark.parametrize(
    "values", [1e12 + np.arange(20) ** 0.5, [*1e12 + np.arange(20) ** 0.5, 0], 10.0 ** -np.arange(30)]
)
def test_real_differences_are_kept_however_small(values):
    assert len(read(values).sample.points) == len(values)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(1e-6, 1e6), st.sampled_from([-1, 1]), st.sampled_from([0, 32.0]))
def test_ties_are_read_alike_in_any_units(seed, scale, sign, offset):
    rng = np.random.default_rng(seed)
    x = (rng.gamma(rng.uniform(0.5, 4), rng.uniform(1, 40), rng.integers(4, 300))).round(rng.integers(2))
    x[: rng.choice([0, len(x) // 2])] = 0
    jitter = 1 + 2e-16 * rng.integers(-2, 3, len(x))
    plain, moved = (read(v, find_atoms=True) for v in (x, sign * scale * (x + offset) * jitter))
    assert moved.steps / scale == pytest.approx(plain.steps)
    assert sorted(moved.sample.atom_counts) == sorted(plain.sample.atom_counts)
    assert np.array_equal(moved.sample.intervals.counts[::sign], plain.sample.intervals.counts)


def test_rounded_values_give_the_same_fit_in_any_units():
    x = np.array([0, 0, 0, 1, 2, 2, 5, 6, 7, 8, 12, 13, 15, 17, 18, 20, 21, 23, 36, 36, 44, 62, 92, 105, 131])
    inches, centimetres = (es.fit(x * unit, es.Support(0)).cdf(x * unit) for unit in (1, 2.54))
    assert centimetres == pytest.approx(inches, abs=1e-4)


def test_a_pile_keeps_its_share_and_equal_values_keep_their_place():
    losses = np.random.default_rng(0).gamma(2, 20, 50)
    fit = es.fit([*np.zeros(950), *losses], es.Support(0))
    assert (fit.atoms[0], fit.cdf(1)) == pytest.approx((0.95, 0.95), abs=0.002)
    assert fit.mean() == pytest.approx(losses.sum() / 1000, rel=0.1)
    assert "point mass at 0" in repr(fit.report)
    assert es.fit([7.5] * 4, es.Support(0, 10)).interval(0.8) == pytest.approx((7.5, 7.5), abs=1)


def test_piles_become_atoms():
    rng = np.random.default_rng(0)
    losses = rng.gamma(2, 20, 50)
    observed = read([*np.zeros(950), *losses], es.Support(0), find_atoms=True)
    assert observed.sample.atom_counts.tolist() == [950]
    assert np.array_equal(observed.sample.points, np.sort(losses))
    assert "point mass at 0" in observed.notes["atoms"]
    assert atoms([*np.zeros(950), *np.ceil(losses)]) == [0]
    assert atoms(np.minimum(losses, 55)) == [55]
    assert atoms(np.clip(rng.normal(50, 40, 400), 0, 100).round()) == [0, 100]
    assert atoms([*losses, 30.0], weights=[*[1] * 50, 20]) == [30]


def test_no_atom_is_found_that_the_facts_rule_out():
    piled = [*np.zeros(30), *np.random.default_rng(0).normal(size=60)]
    assert atoms(piled, constraints=es.Symmetric(0)) == [0]
    assert not atoms(piled, constraints=es.Symmetric(0.2))
    assert not atoms(piled, constraints=es.Near(stats.norm(), 0.5))


@pytest.mark.parametrize("size", [30, 1000, 100_000])
def test_rounding_heaping_poles_and_resampling_make_no_atom(size):
    rng = np.random.default_rng(size)
    ages = rng.normal(45, 12, size)
    assert not atoms(ages.round())
    assert not atoms(np.where(rng.random(size) < 0.5, ages.round(), 5 * (ages / 5).round()))
    assert not atoms(rng.gamma(0.3, 10, size).round())
    assert not atoms(rng.poisson(0.1, size))
    assert not atoms(rng.normal(0, 0.3, size).round())
    assert not atoms(rng.choice(ages, size))
    assert not atoms(np.log(1 + rng.poisson(1, size)))
    assert not atoms(ages, weights=rng.lognormal(0, 2, size))


def test_failures_noted_when_a_test_stopped_came_before_it_stopped():
    lives = es.Intervals.right_censored([3, 7, 10, 24, 24], [1, 1, 1, 1, 0])
    assert "rounding" not in read(lives, weights=[1, 8, 6, 10, 80]).notes
    for resolution in (None, 8):
        fit = es.fit(lives, es.Support(0), weights=[1, 8, 6, 10, 80], resolution=resolution)
        assert fit.cdf(24) == pytest.approx(25 / 105, abs=0.03)


def test_a_rounding_cell_ends_with_its_truncation_window():
    assert read([5, 6, 9], resolution=1, truncation=(5, None)).sample.intervals.lower.tolist() == [
        5,
        5.5,
        8.5,
    ]


@pytest.mark.parametrize("total", [1e-3, 1, 1e7 + 0.5])
def test_weights_that_are_not_whole_are_relative(total):
    x = np.random.default_rng(0).uniform(-10, 10, 3000)
    weights = stats.norm(0, 0.5).pdf(x)
    weights *= total / weights.sum()
    observed = read(x, weights=weights)
    assert observed.sample.size == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert es.fit(x, weights=weights).std() == pytest.approx(np.sqrt(np.cov(x, aweights=weights)), rel=0.05)


def test_large_counts_on_scattered_values_are_ambiguous():
    for data in (HOURS, np.c_[HOURS, np.arange(12)]):
        with pytest.raises(es.InputError, match="weighting='relative'"):
            es.fit(data, weights=np.full(12, 1e12))
    survey = es.fit(HOURS, weights=np.full(12, 100_000), weighting="relative")
    assert survey.ppf(SHARES) == pytest.approx(es.fit(HOURS).ppf(SHARES))
    assert read(HOURS, weights=np.full(12, 1000), weighting="counts").sample.size == 12_000
    assert read(np.arange(12), weights=np.full(12, 1000)).sample.size == 12_000


@pytest.mark.parametrize("value", [1.79e308, -3.4e38])
def test_a_value_that_floats_cannot_handle_is_named(value):
    for data in ([*HOURS, value], np.c_[[*HOURS, value], np.arange(13)]):
        with pytest.raises(es.InputError) as error:
            es.fit(data)
        assert f"{value:g}" in str(error.value)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_any_library(frame):
    one, two = read(frame({"hours": HOURS})), read(frame({"hours": HOURS, "unit": np.arange(12)}))
    assert (one.labels, two.labels) == (("hours",), ("hours", "unit"))
    assert np.array_equal(one.sample.points, HOURS)
    assert np.array_equal(two.sample.points, np.c_[HOURS, np.arange(12)])
    with pytest.raises(es.InputError, match="durations"):
        read(frame({"hours": HOURS, "wait": HOURS.astype("timedelta64[us]")}))
    with pytest.raises(es.InputError, match="missing"):
        read(frame({"hours": [1, None, 3]}))


def test_labelled_columns_are_aligned_with_the_data():
    table = pd.DataFrame({"t": HOURS, "w": np.arange(1, 13), "failed": HOURS < 99, "entry": HOURS / 2})
    other = table[::-1]

    def sample(columns):
        lives = es.Intervals.right_censored(table["t"], columns["failed"])
        return read(lives, weights=columns["w"], truncation=(columns["entry"], None), noise=None).sample

    assert repr(sample(other)) == repr(sample(table))
    with pytest.raises(es.InputError, match="row labels of weights"):
        read(table["t"], weights=table["w"].set_axis(range(5, 17)))


def test_a_labelled_row_or_frame_is_read_by_its_names():
    fit = es.fit(pd.DataFrame({"a": HOURS, "b": np.sin(HOURS)}))
    for point in (pd.Series({"b": 0.1, "a": 50}), pl.DataFrame({"b": [0.1], "a": [50]})):
        assert fit.pdf(point) == fit.pdf([50, 0.1])
    with pytest.raises(es.InputError, match="labels"):
        fit.pdf(pd.Series({"b": 0.1, "c": 50}))


def test_censoring_in_other_forms_is_pointed_to_intervals():
    with pytest.raises(es.InputError, match=r"Intervals\.right_censored"):
        es.fit(stats.CensoredData(uncensored=[1, 2], right=[3]))
    with pytest.raises(es.InputError, match="status == 2"):
        es.Intervals.right_censored([1, 2], [1, 2])


@pytest.mark.parametrize("seed", range(3))
def test_chance_neighbours_among_a_million_values_are_no_tie(seed):
    assert len(read(np.random.default_rng(seed).gamma(3, size=10**6)).sample.points) == 10**6


def test_a_lattice_is_found_among_thousands_of_distinct_values():
    x = np.random.default_rng(0).normal(size=30_000)
    assert read(x.round(3)).steps == pytest.approx([1e-3])
    assert not read(np.append(x, x[:50])).steps.any()
