"""Random 1-D problems that are feasible by construction, solved by each solver.

    python examples/benchmarks/random_problems.py [count] [solver ...]

Each problem states one to five true facts about a known density, at a scale from 1e-9 to 1e9, with 2 to
10,000 draws from it. Every fit is measured again here, by a quadrature that shares nothing with the package.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import episplines as es

Check = Callable[[Any], bool]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)
_TAIL_SHARES = np.geomspace(1e-40, 0.01, 80)


def rule(density: Any, kinks: Any = ()) -> tuple[np.ndarray, np.ndarray]:
    """Points and probabilities, on panels between a density's quantiles."""
    with np.errstate(all="ignore"):
        quantiles = [
            density.ppf(_TAIL_SHARES),
            density.ppf(np.linspace(0.01, 0.99, 200)),
            density.isf(_TAIL_SHARES),
        ]
    edges = np.concatenate([*quantiles, kinks])
    edges = np.unique(edges[np.isfinite(edges)])
    halves = np.diff(edges)[:, None] / 2
    x = (edges[:-1, None] + halves * (1 + NODES)).ravel()
    return x, (halves * WEIGHTS).ravel() * density.pdf(x)


def fitted_rule(fit: Any, kinks: Any = ()) -> tuple[np.ndarray, np.ndarray]:
    """The same for a fit, whose breakpoints are kinks too."""
    return rule(fit, np.concatenate([fit.landmarks(), kinks]))


@dataclass
class Truth:
    """A known density, the shapes that it has, and the index of each power-law tail."""

    name: str
    density: Any
    shapes: str = ""
    index: float = np.inf
    information: float | None = None
    mode: float = 0.0


def draw_truth(rng: np.random.Generator, loc: float, scale: float) -> Truth:
    """One of a dozen families, with random parameters."""
    at, u = {"loc": loc, "scale": scale}, rng.uniform
    k, a, b, nu, sigma = u(3, 9), u(1.2, 6), u(1.2, 6), u(3, 10), u(0.3, 1.2)
    steps = stats.rv_histogram((np.array([3.0, 1.0]), np.array([0, 0.4, 1])), density=True)
    gapped = stats.rv_histogram((np.array([2.0, 0, 1.0]), np.array([0, 0.4, 0.6, 1])), density=True)
    makers = [
        lambda: Truth(
            "normal", stats.norm(**at), "logconcave unimodal symmetric curved normal", information=1
        ),
        lambda: Truth(
            "logistic", stats.logistic(**at), "logconcave unimodal symmetric sloped", information=1 / 3
        ),
        lambda: Truth("gumbel", stats.gumbel_r(**at), "logconcave unimodal", information=1),
        lambda: Truth("t", stats.t(nu, **at), "unimodal symmetric both", nu, (nu + 1) / (nu + 3)),
        lambda: Truth(
            "exponential",
            stats.expon(**at),
            "logconcave unimodal decreasing convex sloped exponential",
            information=1,
        ),
        lambda: Truth(
            "halfnormal", stats.halfnorm(**at), "logconcave unimodal decreasing curved normal", information=1
        ),
        lambda: Truth(
            "gamma",
            stats.gamma(k, **at),
            "logconcave unimodal vanishing gamma",
            information=1 / (k - 2),
            mode=k - 1,
        ),
        lambda: Truth(
            "lognormal", stats.lognorm(sigma, **at), "unimodal lognormal", mode=np.exp(-(sigma**2))
        ),
        lambda: Truth("lomax", stats.lomax(nu, **at), "unimodal decreasing convex right", nu),
        lambda: Truth("beta", stats.beta(a, b, **at), "logconcave unimodal beta", mode=(a - 1) / (a + b - 2)),
        lambda: Truth("parabola", stats.beta(2, 2, **at), "logconcave unimodal symmetric concave", mode=0.5),
        lambda: Truth(
            "power", stats.powerlaw(u(2.2, 4), **at), "logconcave unimodal increasing convex", mode=1
        ),
        lambda: Truth("two humps", stats.dweibull(u(2.5, 4), **at), "symmetric"),
        lambda: Truth("steps", steps(**at), "decreasing unimodal jump"),
        lambda: Truth("gapped", gapped(**at), "gap"),
    ]
    return makers[rng.integers(len(makers))]()


def _limits(rng: np.random.Generator, value: float, spread: float) -> dict[str, float]:
    """An equality, a bound or a range that `value` meets."""
    low, high = value - spread * rng.uniform(0.01, 0.3), value + spread * rng.uniform(0.01, 0.3)
    forms = [
        {"value": value},
        {"value": value},
        {"at_least": low},
        {"at_most": high},
        {"at_least": low, "at_most": high},
    ]
    return forms[rng.integers(len(forms))]


def _expectation_holds(f: Any, limits: tuple[float, float], kinks: Any = ()) -> Check:
    def check(fit: Any) -> bool:
        x, p = fitted_rule(fit, kinks)
        values = f(x, p)
        mean = p @ values / p.sum()
        slack = 1e-6 * np.sqrt(p @ (values - mean) ** 2) + 1e-13 * abs(mean)
        return bool(limits[0] - slack <= mean <= limits[1] + slack)

    return check


def _shape_holds(test: Callable[[np.ndarray], bool], on: Any = (-np.inf, np.inf), log: bool = False) -> Check:
    def check(fit: Any) -> bool:
        for ends in (fit.ppf([0.01, 0.99]), np.array([fit.ppf(1e-12), fit.isf(1e-12)])):
            x = np.linspace(*np.clip(ends, *on), 2003)[1:-1]
            values = (
                -fit.logpdf(x) / (1 + np.abs(fit.logpdf(x)).max())
                if log
                else fit.pdf(x) / (fit.pdf(x).max() or 1)
            )
            if not test(values):
                return False
        return True

    return check


def _one_peak(v: np.ndarray) -> bool:
    steps = np.diff(v)
    return bool(np.all(steps[: v.argmax()] >= -1e-10) and np.all(steps[v.argmax() :] <= 1e-10))


def true_facts(
    rng: np.random.Generator, truth: Truth, loc: float, scale: float
) -> Iterator[tuple[Any, Check | None]]:
    """Constraints that the truth meets, each with a check of it on a fit, where one is simple."""
    density, shapes, u = truth.density, truth.shapes.split(), rng.uniform
    mean, sd = density.mean(), density.std()
    x, p = rule(density, loc + scale * np.array([0, 0.4, 0.6]))
    mode = loc + scale * truth.mode
    height = max(density.pdf(x).max(), density.pdf(mode))

    def numeric(
        kind: Any, arguments: tuple[Any, ...], f: Any, value: float, spread: float, kinks: Any = ()
    ) -> Any:
        constraint = kind(*arguments, **_limits(rng, value, spread))
        return constraint, _expectation_holds(f, constraint.limits, kinks)

    yield numeric(es.Mean, (), lambda x, p: x, mean, sd)
    yield numeric(es.Variance, (), lambda x, p: (x - p @ x / p.sum()) ** 2, sd**2, sd**2)
    yield numeric(es.Moment, (2,), lambda x, p: x**2, sd**2 + mean**2, sd**2)

    def wave(x: np.ndarray) -> np.ndarray:
        return np.tanh((x - mean) / sd - 0.5)

    yield numeric(es.Expectation, (wave,), lambda x, p: wave(x), p @ wave(x) / p.sum(), 0.3)
    shares = np.sort(u(0.03, 0.97, 2)) + np.array([-0.02, 0.02])
    a, b = density.ppf(shares)
    share = shares[1] - shares[0]
    yield numeric(
        es.Probability, (a, b), lambda x, p: (x >= a) & (x <= b), share, min(share, 1 - share), (a, b)
    )
    for level in (u(0.02, 0.48), u(0.52, 0.98)):
        quantile = es.Quantile(level, **_limits(rng, density.ppf(level), sd))
        yield (
            quantile,
            lambda fit, q=quantile: bool(
                fit.cdf(q.limits[0]) <= q.p + 1e-6 and fit.cdf(q.limits[1]) >= q.p - 1e-6
            ),
        )
    top = height * u(1.02, 1.5)
    yield (
        es.DensityBound(at_most=top),
        lambda fit: bool(fit.pdf(fitted_rule(fit)[0]).max() <= top * (1 + 1e-9)),
    )
    floor = density.pdf(np.linspace(a, b, 500)).min() * u(0.5, 0.95)
    if floor and "gap" not in shapes:
        yield (
            es.DensityBound(at_least=floor, on=(a, b)),
            lambda fit: bool(fit.pdf(np.linspace(a, b, 999)).min() >= floor * (1 - 1e-9)),
        )
    if not {"jump", "gap"} & set(shapes):
        metric = str(rng.choice(["kl", "l2", "hellinger"]))
        yield (
            es.Near(
                density, u(0.05, 0.3) * {"kl": 0.2, "l2": np.sqrt(height), "hellinger": 1}[metric], metric
            ),
            None,
        )
    if truth.information:
        vanishing = "vanishing" in shapes and u() < 0.5
        yield es.FisherInformation(truth.information / scale**2 * u(1.05, 2), vanishing=vanishing), None
    falls = _shape_holds(lambda v: bool(np.diff(v).max() <= 1e-10))
    by_name = {
        "logconcave": (
            es.LogConcave(),
            _shape_holds(lambda v: bool(np.diff(v, 2).min() >= -1e-10), log=True),
        ),
        "unimodal": (
            es.Unimodal(min(mode, density.support()[1]) if u() < 0.3 else None),
            _shape_holds(_one_peak),
        ),
        "decreasing": (es.Decreasing(), falls),
        "increasing": (es.Increasing(), _shape_holds(lambda v: bool(np.diff(v).min() >= -1e-10))),
        "convex": (es.Convex(), _shape_holds(lambda v: bool(np.diff(v, 2).min() >= -1e-10))),
        "concave": (es.Concave(), _shape_holds(lambda v: bool(np.diff(v, 2).max() <= 1e-10))),
        "symmetric": (
            es.Symmetric(density.median()),
            lambda fit: abs(fit.cdf(mean - sd) - fit.sf(mean + sd)) < 1e-8,
        ),
        "curved": (es.Curvature(at_least=u(0.3, 0.95) / scale**2, at_most=u(1.05, 3) / scale**2), None),
        "sloped": (es.Slope(at_least=-u(1.02, 2) / scale, at_most=u(1.02, 2) / scale), None),
        "jump": (es.Jump(loc + 0.4 * scale), None),
        "gap": (es.Excluded(loc + 0.4 * scale, loc + 0.6 * scale), lambda fit: fit.pdf(loc + scale / 2) == 0),
        **{
            side: (es.HeavyTail(side, truth.index if u() < 0.5 and truth.index < np.inf else None), None)
            for side in ("right", "both")
        },
    }
    yield from (by_name.get(name) or (es.Family(name), None) for name in shapes if name != "vanishing")
    if "unimodal" in shapes and mode < b:
        on = (max(mode + 0.05 * sd, a), np.inf)
        yield es.Decreasing(on=on), _shape_holds(lambda v: bool(np.diff(v).max() <= 1e-10), on)


def _one_link(constraints: list[Any]) -> bool:
    """The docs' rule: facts that need the log link do not mix with facts that need the identity link."""
    kinds = {type(constraint) for constraint in constraints}
    identity = kinds & {es.Convex, es.Concave} or any(getattr(c, "vanishing", False) for c in constraints)
    return not (identity and kinds & {es.LogConcave, es.Slope, es.Curvature, es.HeavyTail, es.Family})


@dataclass
class Problem:
    """Data and constraints, with independent checks of a fit."""

    truth: Truth
    data: np.ndarray
    constraints: list[Any]
    checks: list[Check]

    def accepts(self, fit: Any) -> bool:
        """Whether the fit has unit mass and meets the facts."""
        return abs(fitted_rule(fit)[1].sum() - 1) < 2e-8 and all(check(fit) for check in self.checks)


def make_problem(seed: int) -> Problem:
    """Every twentieth is a normal at n = 5 with its mean, variance, a Fisher bound and log-concavity."""
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-9, 9)
    loc = scale * rng.choice([0, 0, rng.normal(0, 3)])
    if seed % 20 == 0:
        truth, size = Truth("normal", stats.norm(loc, scale), "logconcave", information=1), 5
        wanted = (es.Mean, es.Variance, es.FisherInformation, es.LogConcave)
        facts = [fact for fact in true_facts(rng, truth, loc, scale) if isinstance(fact[0], wanted)]
        facts[:2] = [(es.Mean(loc), facts[0][1]), (es.Variance(scale**2), facts[1][1])]
    else:
        truth, size = draw_truth(rng, loc, scale), int(2 * 5000 ** rng.uniform() ** 1.5)
        pool, facts = list(true_facts(rng, truth, loc, scale)), []
        while not facts or not _one_link([fact[0] for fact in facts]):
            facts = [pool[i] for i in rng.permutation(len(pool))[: rng.integers(1, 6)]]
    support = truth.density.support()
    constraints = [es.Support(*support)] * bool(np.isfinite(support).any()) + [fact[0] for fact in facts]
    data = truth.density.rvs(size=size, random_state=rng)
    return Problem(truth, data, constraints, [check for _, check in facts if check])


def disagreement(one: Any, other: Any) -> float:
    """The largest difference between two densities, as a share of the peak."""
    x = np.union1d(one.ppf(np.linspace(0.001, 0.999, 300)), np.linspace(*one.ppf([0.001, 0.999]), 300))
    return float(np.abs(one.pdf(x) - other.pdf(x)).max() / one.pdf(x).max())


def main(seeds: Any, solvers: list[str]) -> None:
    warnings.simplefilter("ignore", es.DataConflictWarning)
    tally: dict[Any, Counter[str]] = {solver: Counter() for solver in (None, *solvers)}
    seconds, worst = Counter[Any](), 0.0
    for seed in seeds:
        problem, default = make_problem(seed), None
        for solver, counts in tally.items():
            start = time.process_time()
            try:
                fit = es.fit(problem.data, problem.constraints, solver=solver)
            except (es.SolverError, es.InfeasibleError, es.InputError) as error:
                outcome, note = type(error).__name__, str(error)
            else:
                seconds[solver] += time.process_time() - start
                default = fit if solver is None else default
                gap = disagreement(default, fit) if default and solver else 0.0
                outcome = "wrong" if not problem.accepts(fit) else "differs" if gap > 1e-3 else "solved"
                note, worst = f"by {gap:.2g}" if gap else "", max(worst, gap)
            counts[outcome] += 1
            if time.process_time() - start > 2:
                print(seed, solver or "default", f"took {time.process_time() - start:.0f} s", flush=True)
            if outcome != "solved":
                kinds = " ".join(type(constraint).__name__ for constraint in problem.constraints)
                print(
                    seed,
                    solver or "default",
                    outcome,
                    problem.truth.name,
                    len(problem.data),
                    kinds,
                    note,
                    flush=True,
                )
    for solver, counts in tally.items():
        print(f"{solver or 'default':9}{dict(counts)}  {1e3 * seconds[solver] / counts.total():.0f} ms a fit")
    print(f"largest difference between solvers: {worst:.1e} of the peak")


if __name__ == "__main__":
    main(range(int(sys.argv[1]) if sys.argv[1:] else 2000), sys.argv[2:] or ["ECOS", "SCS", "CLARABEL"])
