import pickle
import runpy

import jump_surfaces as jumps
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import episplines as es
from episplines.options import implied_surface

STRIKES = np.arange(70, 141, 5.0)


def black_chain(years, volatility, strikes=STRIKES, width=0.01):
    forward, deviation = 100 * np.exp(0.05 * years), volatility * np.sqrt(years)
    upper = np.log(forward / strikes) / deviation + deviation / 2
    calls = forward * stats.norm.cdf(upper) - strikes * stats.norm.cdf(upper - deviation)
    calls *= (discount := np.exp(-0.05 * years))
    spreads = {"call_bid": np.maximum(calls - width, 0), "call_ask": calls + width}
    return {"strikes": strikes, **spreads, "forward": forward, "discount": discount}


@pytest.fixture(scope="module")
def flat():
    return implied_surface({years: black_chain(years, 0.25) for years in (1, 0.25, 0.5)})


def test_a_jump_model_gives_a_surface_without_the_arbitrage_of_separate_fits():
    found = jumps.trial(1)
    assert found["price outside its spread"] < 1e-7
    assert found["calendar arbitrage"] < 1e-13 < 1e-5 < found["calendar arbitrage of separate fits"]
    assert found["negative probability between expiries"] < 1e-9
    assert found["error in volatility at the thin expiries"] < min(found["the same for separate fits"], 0.01)


def test_black_prices_give_a_flat_surface_at_all_times(flat):
    strikes, years = np.array([85, 100, 118]), np.array([[0.1], [0.25], [0.4], [0.8], [1]])
    assert list(flat) == [0.25, 0.5, 1]
    assert flat.implied_volatility(strikes, years) == pytest.approx(np.full((5, 3), 0.25), abs=2e-3)
    assert flat.forward(years) == pytest.approx(100 * np.exp(0.05 * years))
    assert flat.call(strikes, 0.7) == pytest.approx(black_chain(0.7, 0.25, strikes, 0)["call_ask"], abs=0.02)
    assert flat.put(strikes, 0.5) == pytest.approx(flat[0.5].put(strikes))
    assert flat.implied_volatility(100, 1) == pytest.approx(flat[1].implied_volatility(100, 1))
    with pytest.raises(es.InputError, match="last expiry"):
        flat.implied_volatility(100, 1.5)


def test_a_surface_is_saved_pickled_and_plotted(flat, tmp_path):
    flat.save(tmp_path / "surface.json")
    for copy in (es.load(tmp_path / "surface.json"), pickle.loads(pickle.dumps(flat))):
        assert np.array_equal(copy.call(STRIKES, 0.3), flat.call(STRIKES, 0.3))
    assert len(flat.plot().lines) == 3


def test_calendar_arbitrage_is_named_or_dropped():
    late = black_chain(0.3, 0.25, np.array([80.0, 100, 120]))
    late["call_bid"][1], late["call_ask"][1] = 5.0, 5.1
    chains = {0.25: black_chain(0.25, 0.25), 0.3: late}
    with pytest.raises(es.InfeasibleError, match=r"0\.25 years.*100 call at 5/5\.1 for 0\.3 years.*calendar"):
        implied_surface(chains)
    surface = implied_surface(chains, drop_stale=True)
    assert surface[0.3].report.dropped == "the 100 call at 5/5.1"
    assert jumps.calendar_arbitrage(surface.values()) < 1e-13


def test_facts_that_need_the_log_link_hold_too():
    chains = {years: black_chain(years, 0.2, STRIKES[4:9], 0.1) for years in (0.25, 0.26)}
    chains[0.26]["constraints"] = es.LogConcave()
    surface = implied_surface(chains)
    assert np.diff(surface[0.26].logpdf(np.linspace(20, 300, 500)), 2).max() < 1e-9
    assert jumps.calendar_arbitrage(surface.values()) < 1e-12


def test_one_frame_is_a_surface_too():
    chain = pd.DataFrame(jumps.Market(0).chain(0.5, 25))
    assert implied_surface({0.5: chain})[0.5].cdf(90) == pytest.approx(
        es.options.implied_density(**chain).cdf(90), abs=1e-3
    )


@pytest.mark.parametrize(
    ("chains", "cause"),
    [
        ({}, "must map"),
        ({0: black_chain(1, 0.2)}, "above zero"),
        ({0.5: {"strike": STRIKES}}, "0.5 years: a chain has 'strikes'"),
        ({0.5: black_chain(1, 0.2) | {"call_ask": [1]}}, "0.5 years: call_ask has shape"),
    ],
)
def test_bad_input_is_named(chains, cause):
    with pytest.raises(es.InputError, match=cause):
        implied_surface(chains)


def test_the_examples(monkeypatch, tmp_path, request):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(request.config.rootpath / "examples/option_surface.py"))
    assert found["price"] == pytest.approx(found["true_price"], abs=0.05)
    found = runpy.run_path(str(request.config.rootpath / "examples/option_chain.py"))
    assert found["fit"].cdf(80) == pytest.approx(found["truth"].cdf(80), abs=0.005)
