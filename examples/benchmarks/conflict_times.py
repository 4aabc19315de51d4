"""CPU seconds until a conflict in 1-D is named or given up on: python conflict_times.py [count] [first seed]

Each problem joins true facts about one density to facts about another, which lies elsewhere and is narrower
or wider. Half have data. The mixtures that turn out to be feasible, or bad input, are not counted.
"""

import sys
import time
import warnings
from collections import defaultdict

import hazard_problems
import numpy as np
from random_problems import draw_truth, true_facts
from scipy import stats

import episplines as es

NUMBERS = (es.Mean, es.Variance, es.Moment, es.Expectation, es.Probability, es.Quantile)
KINDS = ("statistics", "shapes", "Near", "FisherInformation", "hazards", "lattices")


def some(rng, facts, least, most):
    return [facts[i] for i in rng.permutation(len(facts))[: rng.integers(least, most + 1)]]


def two_densities(rng, kind):
    scale = 10 ** rng.uniform(-4, 4)
    wanted = []
    while not wanted:
        places = [(0, scale), (scale * rng.normal(0.3, 0.7), scale * np.exp(rng.normal(0, 0.8)))]
        truth, other = (draw_truth(rng, *place) for place in places)
        pools = [
            [fact for fact, _ in true_facts(rng, one, *place)]
            for one, place in zip((truth, other), places, strict=True)
        ]
        named = [fact for fact in pools[0] if not isinstance(fact, NUMBERS)]
        shapes = [fact for fact in named if type(fact).__name__ not in KINDS]
        wanted = {"statistics": pools[0][:7], "shapes": shapes}.get(kind) or [
            fact for fact in named if type(fact).__name__ == kind
        ]
    ends = truth.density.support()
    facts = [es.Support(*ends)] * bool(np.isfinite(ends).any()) + some(rng, wanted, 1, 2)
    facts += some(rng, [fact for fact in pools[0][:7] if fact not in facts], 1, 2)
    facts += some(rng, pools[1][:7], 1, 3)
    return truth.density.rvs(int(10 ** rng.uniform(0.7, 3)), random_state=rng), facts, {}


def lifetimes(rng):
    data, facts, options, *_ = hazard_problems.problem(int(rng.integers(1 << 30)))
    seen = np.asarray(getattr(data, "lower", data))
    scale = np.median(seen[seen > 0])
    other = stats.lognorm(np.exp(rng.normal(0, 0.8)), scale=scale * np.exp(rng.normal(0, 0.5)))
    others = [es.Quantile(p, other.ppf(p)) for p in rng.uniform(0.03, 0.97, 3)]
    others += [es.Mean(other.mean()), es.Variance(other.var())]
    return data, facts + some(rng, others, 2, 3), options


def counts(rng):
    mean = 10 ** rng.uniform(-0.5, 1.5)
    truth, other = (
        stats.poisson(mean),
        stats.nbinom(k := rng.uniform(0.3, 5), k / (k + mean * rng.uniform(0.3, 3))),
    )
    facts = [es.Support(0), es.Discrete(), es.Mean(mean)]
    facts += some(rng, [es.Unimodal(), es.LogConcave(), es.Decreasing()], 0, 1)
    cut = other.median() + 0.5
    others = [
        es.Variance(other.var() * 10 ** rng.uniform(-2, 0.5)),
        es.Probability(None, cut, other.cdf(cut)),
    ]
    others += [es.Quantile(p, other.ppf(p)) for p in rng.uniform(0.03, 0.97, 2)]
    return truth.rvs(int(10 ** rng.uniform(1, 3)), random_state=rng), facts + some(rng, others, 1, 3), {}


def problem(seed):
    """Its kind, and the arguments of `fit`."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    make = {"hazards": lifetimes, "lattices": counts}.get(kind)
    data, facts, options = make(rng) if make else two_densities(rng, kind)
    return (kind, data, facts, options) if seed // len(KINDS) % 2 else (kind, None, facts, {})


def outcome(data, facts, options):
    started = time.process_time()
    try:
        found = es.fit(data, facts, **options)
    except (es.InfeasibleError, es.SolverError, es.InputError) as error:
        found = error
    return found, time.process_time() - started


def main(count=360, first=0):
    warnings.simplefilter("ignore", es.DataConflictWarning)
    outcome(None, [es.Support(0, 1), es.Mean(0.3), es.Variance(0.23)], {})  # for the imports
    rows = defaultdict(list)
    for seed in range(first, first + count):
        kind, *arguments = problem(seed)
        found, seconds = outcome(*arguments)
        if isinstance(found, es.InfeasibleError | es.SolverError):
            is_named = isinstance(found, es.InfeasibleError)
            for name in (kind, "all"):
                rows[name].append((seconds, is_named, is_named and bool(found.relaxation)))
    print("| facts | conflicts | named | with a way out | CPU s: median | 90% | worst | over 1 s |")
    print("|---" * 8 + "|")
    for name in (*KINDS, "all"):
        seconds, named, eased = np.transpose(rows[name])
        times = " | ".join(f"{figure:.2f}" for figure in np.quantile(seconds, [0.5, 0.9, 1]))
        counted = f"{len(seconds)} | {named.sum():.0f} | {eased.sum():.0f}"
        print(f"| {name} | {counted} | {times} | {sum(seconds > 1)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
