"""Surfaces from the noisy quotes of Merton's jump model, at six expiries of which two have three strikes.

    python examples/benchmarks/jump_surfaces.py [trials]

Arbitrage is sought on 2,000 strikes, at the expiries and at 40 times between them.
"""

import sys
import time

import numpy as np
from scipy import stats

from episplines.options import implied_density, implied_surface
from episplines.options.black import black_deviation, black_price

EXPIRIES = np.array([16, 23, 30, 91, 182, 365]) / 365
THIN = (1, 4)
RATIOS = np.geomspace(0.1, 5, 2000)


class Market:
    """Merton's model with random parameters, a spot of 100, and rates of 3% less a dividend of 1%."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.volatility, self.rate = rng.uniform(0.1, 0.3), rng.uniform(0.3, 2)
        self.jump, self.jump_deviation = rng.uniform(-0.15, -0.02), rng.uniform(0.05, 0.15)

    def price(self, strike, years, sign):
        """Without the discount."""
        jumps, growth = np.arange(30)[:, None], self.jump + self.jump_deviation**2 / 2
        forwards = forward(years) * np.exp(jumps * growth - self.rate * years * np.expm1(growth))
        deviations = np.sqrt(self.volatility**2 * years + jumps * self.jump_deviation**2)
        return stats.poisson.pmf(jumps.T[0], self.rate * years) @ black_price(
            forwards, strike, deviations, sign
        )

    def implied_volatility(self, strike, years):
        sign = np.where(strike > forward(years), 1, -1)
        return black_deviation(forward(years), strike, self.price(strike, years, sign), sign) / np.sqrt(years)

    def strikes(self, years, scores):
        ticks = 2 if len(scores) < 50 else 100
        width = self.implied_volatility(np.array([100.0]), years) * np.sqrt(years)
        return np.unique(np.round(ticks * forward(years) * np.exp(width * scores)) / ticks)

    def chain(self, years, count):
        """Spreads on a tick of 0.01, with the true price somewhere inside."""
        chain = {"strikes": self.strikes(years, np.linspace(*(-1, 1) if count == 3 else (-4, 2.5), count))}
        for kind, sign in (("call", 1), ("put", -1)):
            price = np.exp(-0.03 * years) * self.price(chain["strikes"], years, sign)
            width = 0.04 + 0.02 * price
            bid = price - width * self.rng.uniform(0.1, 0.9, len(price))
            chain[f"{kind}_bid"] = np.maximum(np.floor(100 * bid) / 100, 0)
            chain[f"{kind}_ask"] = np.ceil(100 * (bid + width)) / 100
        return chain

    def chains(self):
        return {years: self.chain(years, 3 if index in THIN else 25) for index, years in enumerate(EXPIRIES)}


def forward(years):
    return 100 * np.exp(0.02 * years)


def calendar_arbitrage(densities):
    """The largest fall in an option's price from one expiry to the next, as a share of the forward."""
    prices = [
        np.where(RATIOS > 1, fit.call(RATIOS * fit.forward), fit.put(RATIOS * fit.forward))
        / fit.forward
        / fit.discount
        for fit in densities
    ]
    return max(-np.diff(prices, axis=0).min(), 0)


def outside(densities, chains):
    """The furthest that a price lies outside its spread."""
    return max(
        np.maximum(chain[f"{kind}_bid"] - price, price - chain[f"{kind}_ask"]).max(initial=0)
        for fit, chain in zip(densities, chains.values(), strict=True)
        for kind, price in (("call", fit.call(chain["strikes"])), ("put", fit.put(chain["strikes"])))
    )


def butterfly_arbitrage(surface):
    """Between expiries, the most negative probability that the prices imply, in all."""
    times = np.geomspace(EXPIRIES[0] / 2, EXPIRIES[-1], 40)[:, None]
    strikes = RATIOS[::4] * surface.forward(times)
    slopes = np.diff(surface.call(strikes, times) / surface.discount(times)) / np.diff(strikes)
    return np.maximum(-np.diff(slopes), 0).sum(axis=1).max()


def thin_error(market, densities):
    """The mean error in volatility at the thin expiries, from 2.5 deviations down to 1.5 up."""
    errors = []
    for index in THIN:
        strikes, years = market.strikes(EXPIRIES[index], np.linspace(-2.5, 1.5, 17)), EXPIRIES[index]
        errors += [
            *densities[index].implied_volatility(strikes, years) - market.implied_volatility(strikes, years)
        ]
    return np.abs(errors).mean()


def trial(seed):
    market = Market(seed)
    chains, start = market.chains(), time.process_time()
    surface = implied_surface(chains)
    seconds, joint = time.process_time() - start, list(surface.values())
    separate = [implied_density(**chain) for chain in chains.values()]
    return {
        "CPU seconds for a surface": seconds,
        "price outside its spread": outside(joint, chains),
        "calendar arbitrage": calendar_arbitrage(joint),
        "calendar arbitrage of separate fits": calendar_arbitrage(separate),
        "negative probability between expiries": butterfly_arbitrage(surface),
        "error in volatility at the thin expiries": thin_error(market, joint),
        "the same for separate fits": thin_error(market, separate),
    }


if __name__ == "__main__":
    trials = [trial(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 30)]
    print("| | median | worst |\n|---|---|---|")
    for name in trials[0]:
        values = [found[name] for found in trials]
        print(f"| {name} | {np.median(values):.2g} | {max(values):.2g} |")
