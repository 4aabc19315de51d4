"""Random 2-D problems that are feasible by construction, solved by each solver.

    python examples/benchmarks/plane_random.py [count] [solver ...]

Each problem states its support and one to four true facts about a known density, with each axis at its own
scale from 1e-6 to 1e6, and 3 to 10,000 draws. Every fit is measured again by `plane_checks`.
"""

import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from plane_checks import convexity_miss, pairs, quadrature

import episplines as es
from episplines.options import Spread

INF = np.inf
# -log density in (u, v), the support of each, and what is true of it. A "ridge" is sheared at random.
TRUTHS = {
    "normal": (lambda u, v: (u * u + v * v) / 2, (-INF, INF), (-INF, INF), "ridge logconcave point smooth"),
    "skewed": (
        lambda u, v: u + np.exp(-u) + np.hypot(v, 2),
        (-INF, INF),
        (-INF, INF),
        "ridge logconcave smooth",
    ),
    "student": (
        lambda u, v: 5 * np.log1p((u * u + v * v) / 8),
        (-INF, INF),
        (-INF, INF),
        "ridge point smooth",
    ),
    "bimodal": (
        lambda u, v: u * u - np.logaddexp(2.6 * u, -2.6 * u) + v * v,
        (-INF, INF),
        (-INF, INF),
        "mirror smooth",
    ),
    "banana": (lambda u, v: u * u / 2 + 2 * (v - u * u / 3) ** 2, (-INF, INF), (-INF, INF), "mirror"),
    "cut normal": (lambda u, v: ((u - 1) ** 2 + v * v) / 2, (0, INF), (0, INF), "ridge logconcave"),
    "gammas": (lambda u, v: u + v - np.log(u) - 2 * np.log(v), (0, INF), (0, INF), "logconcave"),
    "falling": (
        lambda u, v: u + v + (u * u + u * v + v * v) / 6,
        (0, INF),
        (0, INF),
        "logconcave falling smooth",
    ),
    "slide": (lambda u, v: 3 * np.log1p(u + v + u * v / 4), (0, 3), (0, 2), "falling convex smooth"),
    "dome": (lambda u, v: -np.log(2.3 - u * u - v * v), (-1, 1), (-1, 1), "logconcave concave point smooth"),
    "strip": (lambda u, v: (v - u) ** 2 / 2 - np.log(u * (3 - u)), (0, 3), (-INF, INF), "logconcave"),
    "holed": (lambda u, v: (u * u + v * v) / 2, (-INF, INF), (-INF, INF), "hole"),
}
HOLE = np.array([[0.25, -0.5], [1.0, 0.5]])


class Truth:
    """One of `TRUTHS` in random units, as probabilities on a fine grid."""

    def __init__(self, rng):
        self.name = str(rng.choice(list(TRUTHS)))
        self.energy, *support, traits = TRUTHS[self.name]
        self.traits, self.box = traits.split(), np.transpose(support).astype(float)
        self.scales = (
            10 ** rng.uniform(-6, 6, 2) if rng.random() < 0.6 else np.full(2, 10 ** rng.uniform(-6, 6))
        )
        self.origin = self.scales * rng.choice([0, 3, 1000]) * rng.normal(size=2)
        self.shear = rng.choice([0, 0.7, 2, 22]) * rng.choice([1, 1 if self.name == "cut normal" else -1])
        self.shear *= "ridge" in self.traits
        ends = np.clip(self.box, -16, 16)
        if self.shear:
            ends[:, 1] = -16, 16
        edges = [np.linspace(*ends[:, axis], 385) for axis in (0, 1)]
        self.cell = np.ptp(ends, axis=0) / 384
        z = np.stack(np.meshgrid(*((axis[1:] + axis[:-1]) / 2 for axis in edges)), axis=-1).reshape(-1, 2)
        self.z, self.points, self.total = z, self.place(z), 1.0
        heights = self.pdf(self.points)
        self.total = heights.sum() * np.prod(self.cell * self.scales)
        self.shares, self.peak = heights / heights.sum(), heights.max() / self.total

    def place(self, z):
        return self.origin + self.scales * (z + np.outer(z[:, 0], [0, self.shear]))

    def pdf(self, x):
        w = (x - self.origin) / self.scales
        inside = np.all((w > self.box[0]) & (w < self.box[1]), axis=1)
        inside &= ~(("hole" in self.traits) & np.all((w > HOLE[0]) & (w < HOLE[1]), axis=1))
        with np.errstate(all="ignore"):
            return (
                np.where(inside, np.exp(-self.energy(w[:, 0], w[:, 1] - self.shear * w[:, 0])), 0)
                / self.total
            )

    def sample(self, size, rng):
        z = self.z[rng.choice(len(self.z), 2 * size + 9, p=self.shares)]
        x = self.place(z + self.cell * rng.uniform(-0.5, 0.5, z.shape))
        return x[self.pdf(x) > 0][:size]

    def setting(self):
        """The support, and the hole."""
        lower, upper = self.origin + self.scales * self.box
        holes = [es.Excluded(*map(tuple, self.origin + self.scales * HOLE))] * ("hole" in self.traits)
        return [es.Support(tuple(lower), tuple(upper)), *holes]


def limits(rng, value, spread):
    """An equality, a bound or a range that `value` meets."""
    low, high = value + spread * rng.uniform(0.01, 0.3, 2) * [-1, 1]
    return [{"value": value}, {"at_least": low}, {"at_most": high}, {"at_least": low, "at_most": high}][
        rng.integers(4)
    ]


def statistics(rng, truth):
    """(constraint, its quantity as a function of points and probabilities, its scale, its kinks)."""
    x, p = truth.points, truth.shares
    mean = p @ x
    sd, axis = np.sqrt(p @ (x - mean) ** 2), int(rng.integers(2))

    def covariance(x, p):
        return (x - p @ x).T * p @ (x - p @ x)

    def correlation(x, p):
        return covariance(x, p)[0, 1] / np.sqrt(np.prod(np.diag(covariance(x, p))))

    def stated(make, quantity, spread, kinks=()):
        return make(**limits(rng, quantity(x, p), spread)), quantity, spread, kinks

    for k in (0, 1):
        yield stated(lambda k=k, **b: es.Mean(axis=k, **b), lambda x, p, k=k: p @ x[:, k], sd[k])
    yield stated(
        lambda **b: es.Variance(axis=axis, **b), lambda x, p: covariance(x, p)[axis, axis], sd[axis] ** 2
    )
    yield stated(es.Covariance, lambda x, p: covariance(x, p)[0, 1], sd.prod())
    yield stated(es.Correlation, correlation, 1 - abs(correlation(x, p)))
    if np.all(np.abs(mean) < 20 * sd):
        yield stated(
            lambda **b: es.Moment((1, 1), **b), lambda x, p: p @ x.prod(axis=1), np.prod(sd + abs(mean))
        )
    low, high = mean - sd * rng.uniform(0.3, 1.5, 2), mean + sd * rng.uniform(0.3, 1.5, 2)
    faces = [(1 - k, k, end[k]) for end in (low, high) for k in (0, 1)]
    share = p @ np.all((x >= low) & (x <= high), axis=1)
    yield stated(
        lambda **b: es.Probability(tuple(low), tuple(high), **b),
        lambda x, p: p @ np.all((x >= low) & (x <= high), axis=1),
        min(share, 1 - share),
        faces,
    )
    cut = mean[axis] + sd[axis] * rng.uniform(-0.8, 1)
    level = p @ np.clip((cut - x[:, axis]) / truth.cell[axis] / truth.scales[axis] + 0.5, 0, 1)
    below = es.Probability(None, cut, level, axis=axis)
    yield (
        es.Quantile(level, cut, axis=axis),
        lambda x, p: p @ (x[:, axis] <= cut),
        0.4,
        [(1 - axis, axis, cut)],
        below.limits,
    )
    gaps = x[:, 1] - x[:, 0]
    width = np.sqrt(p @ (gaps - p @ gaps) ** 2)
    strike = p @ gaps + width * rng.uniform(-1, 0.7)
    yield stated(
        lambda **b: Spread(strike, **b),
        lambda x, p: p @ np.maximum(x[:, 1] - x[:, 0] - strike, 0),
        0.1 * width,
        [(-1, 1, strike)],
    )

    def wave(x):
        return np.tanh((x - mean) @ (1 / sd) / 2 - 0.3)

    yield stated(lambda **b: es.Expectation(wave, **b), lambda x, p: p @ wave(x), 0.2)


def shapes(rng, truth):
    """(constraint, a check of it on a fit and some pairs of points)."""
    traits, top = truth.traits, truth.peak * rng.uniform(1.05, 1.5)
    yield es.DensityBound(at_most=top), lambda fit, a, b: fit.pdf(a).max() <= top
    if "hole" not in traits:
        metric = str(rng.choice(["l2", "hellinger"]))
        yield (
            es.Near(truth.pdf, rng.uniform(0.1, 0.3) * (np.sqrt(top) if metric == "l2" else 1), metric),
            None,
        )
    if "logconcave" in traits:
        for _ in range(2):
            kind = es.LogConcave if rng.random() < 0.6 else es.Unimodal
            yield kind(), lambda fit, a, b: convexity_miss(lambda x: -fit.logpdf(x), a, b) < 1e-9
    if "falling" in traits:
        yield es.Decreasing(), lambda fit, a, b: np.all(fit.pdf(np.maximum(a, b)) <= fit.pdf(a) + 1e-11 * top)
    for trait, kind, sign in (("convex", es.Convex, 1), ("concave", es.Concave, -1)):
        if trait in traits:
            yield (
                kind(),
                lambda fit, a, b, s=sign: convexity_miss(lambda x: s * fit.pdf(x) / top, a, b) < 1e-9,
            )
    for trait, flips in (("point", [1, 1]), ("mirror", [1, 0])):
        if trait in traits:
            symmetric = (
                es.Symmetric(tuple(truth.origin)) if all(flips) else es.Symmetric(truth.origin[0], axis=0)
            )
            yield (
                symmetric,
                lambda fit, a, b, f=flips: np.allclose(
                    fit.pdf(a) / top, fit.pdf(a + 2 * (truth.origin - a) * f) / top, atol=1e-7
                ),
            )
    if "smooth" in traits:
        (u, v), step = truth.z.T, 1e-5
        slopes = (truth.energy(u, v + step) - truth.energy(u, v - step)) / 2 / step / truth.scales[1]
        yield es.FisherInformation(truth.shares @ slopes**2 * rng.uniform(1.05, 2), axis=1), None
    if truth.name == "normal" and truth.scales[0] == truth.scales[1]:
        bends = (
            np.linalg.eigvalsh([[1 + truth.shear**2, -truth.shear], [-truth.shear, 1]]) / truth.scales[0] ** 2
        )
        yield (
            es.Curvature(at_least=bends[0] * rng.uniform(0.3, 0.9), at_most=bends[1] * rng.uniform(1.1, 3)),
            None,
        )


@dataclass
class Problem:
    """Data and constraints, with independent checks of a fit."""

    truth: Truth
    data: np.ndarray
    constraints: list
    numbers: list
    checks: list

    def accepts(self, fit):
        lines = [line for number in self.numbers for line in number[3]]
        if "hole" in self.truth.traits:
            lines += [
                (1 - k, k, end[k]) for end in self.truth.origin + self.truth.scales * HOLE for k in (0, 1)
            ]
        x, p = quadrature(fit, lines)
        for constraint, quantity, spread, _, *ends in self.numbers:
            value = quantity(x, p / p.sum())
            if abs(np.clip(value, *(ends[0] if ends else constraint.limits)) - value) > 2e-5 * spread:
                return False
        points = pairs(fit, 2000, np.random.default_rng(0))
        return abs(p.sum() - 1) < 1e-6 and all(check(fit, *points) for check in self.checks)


def make_problem(seed):
    """The problem with this number."""
    rng = np.random.default_rng([2, seed])
    truth = Truth(rng)
    data = truth.sample(int(3 * (10_000 / 3) ** rng.random() ** 1.5), rng)
    numbers, forms = list(statistics(rng, truth)), list(shapes(rng, truth))
    count = int(rng.integers(1, 5))
    forms = [forms[k] for k in rng.permutation(len(forms))[: rng.binomial(count, 0.5)]]
    if any(type(form) in (es.Convex, es.Concave) for form, _ in forms):  # these need the other link
        forms = [(form, check) for form, check in forms if type(form) not in (es.LogConcave, es.Unimodal)]
    numbers = [numbers[k] for k in rng.permutation(len(numbers))[: count - len(forms)]]
    constraints = [*truth.setting(), *(item[0] for item in (*forms, *numbers))]
    return Problem(truth, data, constraints, numbers, [check for _, check in forms if check])


def attempt(problem, solver):
    """The fit, if any, and how it ended."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", es.DataConflictWarning)
            fit = es.fit(problem.data, problem.constraints, solver=solver)
    except (es.SolverError, es.InputError, es.InfeasibleError) as error:
        return None, type(error).__name__
    return fit, "solved" if problem.accepts(fit) else "WRONG"


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    solvers = [None, *(sys.argv[2:] if len(sys.argv) > 2 else ["ECOS", "SCS", "CLARABEL"])]
    outcomes, seconds, gaps = ({solver: kind() for solver in solvers} for kind in (Counter, list, list))
    for seed in range(count):
        problem, fits = make_problem(seed), {}
        probes = np.vstack([problem.data, problem.truth.sample(2000, np.random.default_rng(0))])
        for solver in solvers:
            start = time.process_time()
            fits[solver], outcome = attempt(problem, solver)
            seconds[solver].append(time.process_time() - start)
            outcomes[solver][outcome] += 1
            if outcome != "solved":
                print(f"problem {seed} ({problem.truth.name}), {solver}: {outcome}", flush=True)
            elif fits[None]:
                heights = [fit.pdf(probes) for fit in (fits[None], fits[solver])]
                gaps[solver].append(np.abs(heights[0] - heights[1]).max() / heights[0].max())
        if seed % 25 == 24 or seed == count - 1:
            print(f"after {seed + 1} problems:")
            for solver in solvers:
                near, median = np.sum(np.array(gaps[solver]) < 1e-3), np.median(seconds[solver])
                line = f"{dict(outcomes[solver])}, {near} within 1e-3 of the default's peak"
                print(f"  {solver or 'default':9} {line}; median {median:.2f} s with the check", flush=True)
