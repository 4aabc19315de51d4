"""How often 95% bands and intervals hold the truth. Usage: band_coverage.py [samples for each row]"""

import sys

import numpy as np
from scipy import stats

import episplines as es

TWO_PEAKS = stats.Mixture(
    [stats.Normal(mu=-1.5, sigma=0.6), stats.Normal(mu=1.0, sigma=0.8)], weights=[0.4, 0.6]
)
SHARES = np.linspace(0.025, 0.975, 20)
QUANTILES = np.array([0.1, 0.5, 0.9])


def new_style(distribution, **parameters):
    return stats.make_distribution(distribution)(**parameters)


# Each case: the truth, what is stated about it, and whether a third of the values are right-censored.
CASES = {
    "normal": (stats.Normal(), [], False),
    "Student t(4)": (new_style(stats.t, df=4), [], False),
    "Laplace, log-concave": (new_style(stats.laplace), [es.LogConcave()], False),
    "two peaks": (TWO_PEAKS, [], False),
    "exponential, decreasing": (new_style(stats.expon), [es.Support(0), es.Decreasing()], False),
    "lognormal, unimodal": (new_style(stats.lognorm, s=0.6), [es.Support(0), es.Unimodal()], False),
    "beta(2, 5), variance known": (
        new_style(stats.beta, a=2, b=5),
        [es.Support(0, 1), es.Variance(10 / 392)],
        False,
    ),
    "triangular": (new_style(stats.triang, c=0.3), [es.Support(0, 1)], False),
    "Weibull(1.5), censored": (new_style(stats.weibull_min, c=1.5), [es.Support(0)], True),
    "gamma(3), as a Family": (new_style(stats.gamma, a=3), [es.Family("gamma")], False),
    "Weibull(1.5), censored, rising hazard": (
        new_style(stats.weibull_min, c=1.5),
        [es.Support(0), es.Increasing(of="hazard")],
        True,
    ),
    "normal, variance known": (stats.Normal(), [es.Variance(1)], False),
}


def hits(truth, constraints, censored, size, rng):
    """The shares of the pdf, the cdf, three quantiles and the mean that one sample's intervals cover."""
    data = truth.sample(size, rng=rng)
    if censored:
        ends = rng.uniform(0, 3 * truth.mean(), size)
        data = es.Intervals(np.minimum(data, ends), np.where(data < ends, data, np.inf))
    fit, x = es.fit(data, constraints), truth.icdf(SHARES)
    pairs = [
        (fit.bands(x), truth.pdf(x)),
        (fit.bands(x, of="cdf"), SHARES),
        (fit.quantile_interval(QUANTILES), truth.icdf(QUANTILES)),
        (fit.expect_interval(), truth.mean()),
    ]
    return [np.mean((lower <= true) & (true <= upper)) for (lower, upper), true in pairs]


def row(name, size, shares):
    print(f"| {name} | {size} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |", flush=True)


def main(samples=40):
    print("| truth | n | pdf | cdf | quantiles | mean |\n|---|---|---|---|---|---|")
    for size in (20, 200):
        means = []
        for seed, (name, case) in enumerate(CASES.items()):
            rng = np.random.default_rng([seed, size, samples])
            means.append(np.mean([hits(*case, size, rng) for _ in range(samples)], axis=0))
            row(name, size, means[-1])
        row("**average**", size, np.mean(means, axis=0))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
