"""Bands against classical intervals, and against the constraints."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats

import episplines as es
from episplines.estimation import projection

RNG = np.random.default_rng(1)
NORMAL, EXPONENTIAL = RNG.normal(size=200), RNG.exponential(size=40)
X = np.linspace(0, 5, 101)


@pytest.fixture(scope="module")
def informed():
    facts = [es.Support(0), es.Decreasing(), es.DensityBound(at_most=1.3), es.Expectation(lambda x: x, 1)]
    return es.fit(EXPONENTIAL, facts)


def test_intervals_match_normal_theory():
    density = es.fit(NORMAL)
    error = stats.sem(NORMAL)
    assert density.expect_interval() == pytest.approx(
        stats.t.interval(0.95, 199, NORMAL.mean(), error), abs=error / 2
    )
    # Between the widths that a known normal form and the bare sample would give.
    assert (
        0.8 * np.sqrt(1 / 2 / np.pi / 200)
        < np.ptp(density.bands(0, of="cdf")) / 3.92
        < 1.1 * np.sqrt(0.25 / 200)
    )
    assert 0.8 * error < np.ptp(density.quantile_interval(0.5)) / 3.92 < 1.4 * error
    wide, narrow = density.bands(X - 2), density.bands(X - 2, level=0.5)
    assert np.all((wide[0] <= narrow[0]) & (narrow[0] <= density.pdf(X - 2)) & (narrow[1] <= wide[1]))


@pytest.mark.parametrize("limit", [np.inf, 1.0])
def test_a_family_has_its_exact_interval_even_when_censored(limit):
    times = np.random.default_rng(2).exponential(size=150)
    seen = np.minimum(times, limit)
    density = es.fit(es.Intervals(seen, np.where(times < limit, times, np.inf)), es.Family("exponential"))
    exact = stats.gamma(np.sum(times < limit), scale=1 / seen.sum()).interval(0.95)
    assert density.bands(0.0) == pytest.approx(exact, rel=0.05)


def test_every_draw_meets_the_constraints(informed):
    lower, upper = informed.bands(X)
    assert np.all(lower < upper)
    assert max(np.diff(lower).max(), np.diff(upper).max()) <= 1e-12
    assert informed.bands(-1) == (0, 0)
    assert informed.bands(0, of="cdf") == (0, 0)
    for draw in informed.ensemble:
        assert draw.pdf(0) <= 1.3 * (1 + 1e-9)
        assert (draw.expect(np.ones_like), draw.mean()) == pytest.approx((1, 1), abs=1e-5)


def test_knowledge_narrows_the_bands(informed):
    bare = es.fit(EXPONENTIAL, es.Support(0))
    assert (
        np.ptp(informed.bands(X, of="cdf"), axis=0).sum()
        < 0.8 * np.ptp(bare.bands(X, of="cdf"), axis=0).sum()
    )


def test_the_band_has_width_where_there_are_no_data():
    lower, upper = es.fit([1, 1.4, 1.9, 2.2, 8, 8.5], es.Support(0, 10)).bands(5)
    assert 0 < lower < upper / 2


def test_a_histogram_lies_within_its_bands():
    density = es.fit(EXPONENTIAL, es.Support(0, 8), order=0, mesh=4, smoothing=1.0)
    lower, upper = density.bands(X)
    assert np.all((lower <= density.pdf(X)) & (density.pdf(X) <= upper))


def test_counts_have_bands_for_their_probabilities():
    density = es.fit(np.random.default_rng(3).poisson(3, 150), [es.Discrete(), es.Support(0)])
    lower, upper = density.bands(np.arange(8), of="pmf")
    true = stats.poisson(3).pmf(np.arange(8))
    assert np.sum((lower < true) & (true < upper)) >= 7
    assert np.all(upper - lower < 0.16)
    assert len(density.plot_bands().collections) == 1


def test_copies_give_the_same_bands_and_files_hold_no_data(tmp_path):
    density = es.fit(EXPONENTIAL, [es.Support(0), es.Expectation(lambda x: x, at_most=1)])
    copies = [pickle.loads(pickle.dumps(density)), copy.deepcopy(density)]
    density.save(tmp_path / "fit.json")
    for other in [*copies, es.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(density))]:
        assert np.array_equal(other.bands(X), density.bands(X))
    text = (tmp_path / "fit.json").read_text()
    assert not any(repr(value) in text for value in np.sort(EXPONENTIAL)[1:-1].tolist())
    density.save(tmp_path / "fit.json", bands=False)
    with pytest.raises(es.InputError, match="saved without bands"):
        es.load(tmp_path / "fit.json").bands(1)


def test_the_plot_shades_the_bands(informed):
    outline = informed.plot_bands(level=0.8, data=EXPONENTIAL).collections[0].get_paths()[0].vertices
    lower, upper = informed.bands(outline[:, 0], 0.8)
    assert np.all((outline[:, 1] == lower) | (outline[:, 1] == upper))


def test_what_has_no_bands_says_why(informed):
    with pytest.raises(es.InputError, match="without data"):
        es.fit(None, [es.Mean(0), es.Variance(1)]).bands(0)
    with pytest.raises(es.InputError, match="between 0 and 1"):
        informed.bands(1, level=95)
    with pytest.raises(es.InputError, match="'cdf'"):
        informed.bands(1, of="pmf")


def test_draws_on_a_wide_lattice_stay_near_the_data():
    counts = (5000 * np.random.default_rng(0).gamma(2, size=15)).round()
    low, high = es.fit(counts, [es.Support(0), es.Discrete()]).quantile_interval(0.5)
    assert counts.min() < low < np.median(counts) < high < counts.max()


@pytest.mark.parametrize("seed", range(3))
def test_a_true_hazard_shape_leaves_the_seen_part_of_censored_data_alone(seed):
    rng = np.random.default_rng(seed)
    lives, ends = rng.gamma(3, size=100), rng.uniform(0, 2 + 3 * seed, 100)
    data = es.Intervals.right_censored(np.minimum(lives, ends), lives < ends)
    free, rising = (es.fit(data, [es.Support(0), *more]) for more in ([], [es.Increasing(of="hazard")]))
    x = np.quantile(lives[lives < ends], [0.5, 0.9])
    assert np.ravel(rising.bands(x, of="cdf")) == pytest.approx(np.ravel(free.bands(x, of="cdf")), rel=0.4)
    assert len(rising.ensemble) > 190


@pytest.mark.parametrize("family", ["gamma", "weibull", "gev", "pareto"])
def test_every_draw_of_a_family_meets_the_facts(family):
    facts = [es.Family(family), es.Quantile(0.9, 2.3), *[es.Support(0)] * (family == "pareto")]
    draws = es.fit(EXPONENTIAL, facts).ensemble
    assert len(draws) == 199
    assert [draw.cdf(2.3) for draw in draws.members[::9]] == pytest.approx([0.9] * 23, abs=1e-5)
    assert np.ptp(draws.bands(0.5, of="cdf")) > 0.1


@pytest.mark.parametrize(
    "fact", [es.Quantile(0.5, 0.3), es.Variance(0.5), es.Increasing(on=(0, 1))], ids=repr
)
def test_the_bands_of_a_soft_fact_lie_between_those_of_none_and_of_the_hard_one(fact):
    def band(*facts):
        return np.ravel(es.fit(NORMAL[:60], facts).bands(np.linspace(-2, 2, 9), of="cdf"))

    free, hard = band(), band(fact)
    assert np.abs(band(fact.soft(1e-3)) - free).max() < 0.02 < np.abs(hard - free).max()
    assert np.abs(band(fact.soft(1e6)) - hard).max() < np.abs(hard - free).max() / 4


def test_draws_reach_facts_that_leave_little_room():
    facts = [es.Mean(0), es.Variance(1), es.FisherInformation(1.15), es.LogConcave()]
    draws = es.fit(NORMAL[:5], facts).ensemble
    assert len(draws) > 190
    assert [draw.var() for draw in draws.members[:10]] == pytest.approx([1] * 10, abs=1e-5)


@pytest.mark.parametrize("family", ["weibull", "gev"])
@pytest.mark.parametrize("size", [15, 100])
def test_bands_do_not_depend_on_how_the_draws_are_batched(family, size, monkeypatch):
    data, bands = np.random.default_rng(0).gamma(3, size=size), []
    for entries in (1 << 15, 1 << 17, 1 << 24):
        monkeypatch.setattr(projection, "_ENTRIES", entries)
        bands.append(es.fit(data, [es.Family(family), es.Mean(3.2)]).bands([1, 3, 7], of="cdf"))
    assert np.ptp(bands, axis=0).max() < 1e-4
