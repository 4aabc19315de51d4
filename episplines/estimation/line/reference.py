"""The simple density that best suits the facts alone: the guide of a fit without data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from episplines.constraints import records
from episplines.constraints.facts import Facts
from episplines.densities.survey import fact_landmarks
from episplines.errors import InputError
from episplines.estimation.line.guide import Guide
from episplines.inputs import Array
from episplines.quadrature import gauss, log_integral, subdivide

_MOST_STATISTICS = 16
_EXACT = 1e-10
_RANGE_WEIGHT, _HINT_WEIGHT = 0.05, 1e-3


@dataclass(frozen=True)
class _Form:
    """The densities of x for which z = (forward(x) - location) / spread has a fixed -log density `shape`."""

    name: str
    shape: Callable[[Array], Array]
    scores: Array
    tails: tuple[str, str]
    location: float | None = None
    forward: Callable[[Array], Array] = np.positive
    back: Callable[[Array], Array] = np.positive
    log_stretch: Callable[[Array], Array] = np.zeros_like

    def guide(self, location: float, spread: float, lower: float, upper: float) -> Guide:
        """One member, cut to [lower, upper] and not normalised."""

        def logpdf(x: Array) -> Array:
            return self.log_stretch(x) - self.shape((self.forward(x) - location) / spread)

        low, high = (self.forward(np.array([lower, upper])) - location) / spread
        nearest = np.clip(0, low, high)  # a member cut off beyond its peak falls faster from there
        points = self.back(location + spread * (nearest + self.scores / max(1, abs(nearest) / 3)))
        return Guide(logpdf, np.unique(np.clip(points, lower, upper)), f"nearest to {self.name}", self.tails)


def _forms(facts: Facts) -> Iterator[_Form]:
    """The forms that suit the support, simplest first."""
    lower, upper = float(facts.lower[0]), float(facts.upper[0])
    scores = np.linspace(-5.5, 5.5, 23)
    far = np.sinh(np.linspace(-9, 9, 41))
    index = min((tail.index or 5.0 for tail in facts.tails), default=None)
    heavy = [any(tail.side == side for tail in facts.tails) for side in (0, 1)]
    powers = ("power" if heavy[0] else "linear", "power" if heavy[1] else "linear")
    bound, direction = (lower, 1) if np.isfinite(lower) else (upper, -1)
    half_line = np.isfinite(lower) != np.isfinite(upper)

    def bell(z: Array) -> Array:
        return z * z / 2

    def gap(x: Array) -> Array:
        return np.maximum(direction * (x - bound), 1e-300)

    if half_line and index:
        yield _Form(
            "a Lomax density", lambda z: (index + 1) * np.log1p(np.abs(z) / index), far, powers, bound
        )
    elif half_line:
        yield _Form("an exponential", np.abs, np.sinh(np.linspace(-3.5, 3.5, 41)), powers, bound)
    if index:

        def student(z: Array) -> Array:
            return np.where(np.take(heavy, z > 0), (index + 1) / 2 * np.log1p(z * z / (index + 1)), bell(z))

        reach = np.concatenate(
            [(far if heavy[0] else scores)[: 20 if heavy[0] else 11], (far[20:] if heavy[1] else scores[11:])]
        )
        yield _Form("a Student t", student, reach, powers)
        return
    yield _Form("a normal", bell, scores, ("quadratic", "quadratic"))
    if half_line:
        back = lambda u: bound + direction * np.exp(direction * u)  # noqa: E731
        forward = lambda x: direction * np.log(gap(x))  # noqa: E731
        yield _Form(
            "a lognormal",
            bell,
            np.linspace(-5, 5, 41),
            powers,
            None,
            forward,
            back,
            lambda x: -np.log(gap(x)),
        )
    elif np.isfinite(lower):

        def room(x: Array) -> Array:
            return np.maximum(upper - x, 1e-300)

        yield _Form(
            "a logit-normal",
            bell,
            np.linspace(-5, 5, 41),
            powers,
            None,
            lambda x: np.log(gap(x)) - np.log(room(x)),
            lambda u: lower + (upper - lower) * expit(u),
            lambda x: -np.log(gap(x)) - np.log(room(x)),
        )


class _Matcher:
    """Measures how far a guide is from the facts.

    If `lenient`, a limit counts only where it is broken. Otherwise a range stands for its middle and a
    bound for itself, which lets them fix a scale.
    """

    def __init__(self, facts: Facts, hint: tuple[float, float | None] | None, lenient: bool) -> None:
        self.facts, self.lower, self.upper = facts, float(facts.lower[0]), float(facts.upper[0])
        self.statistics = facts.statistics[:: -(-len(facts.statistics) // _MOST_STATISTICS) or 1]
        self.marks = fact_landmarks(facts)
        centres = [
            *(s.centre for s in facts.symmetries),
            *(p.mode for p in facts.peaks if p.mode is not None),
        ]
        self.centres = [(float(centre[0]), _RANGE_WEIGHT) for centre in centres]
        self.lenient = lenient
        self.spreads = [] if lenient else [(spread, _HINT_WEIGHT) for spread in implied_spreads(facts)]
        if hint:
            self.centres.append((hint[0], _HINT_WEIGHT))
        if hint and hint[1]:
            self.spreads = [
                (max([hint[1], *(bound.upper**-0.5 for bound in facts.informations)]), _HINT_WEIGHT)
            ]

    def residuals(self, guide: Guide) -> Array:
        ends = guide.breakpoints[[0, -1]]
        margin = np.clip(
            ends + np.ptp(ends) * np.array([[0.15], [0.4], [1.5]]) * [-1, 1], self.lower, self.upper
        )
        marks = self.marks[(self.marks > self.lower) & (self.marks < self.upper)]
        x, weights = gauss(np.unique(np.concatenate([guide.breakpoints, margin.ravel(), marks])), 4)
        count = len(self.statistics) + len(self.facts.divergences) + len(self.centres) + len(self.spreads)
        if not len(x) or not np.isfinite(x).all():
            return np.full(count, 1e3)
        log_density = np.where(self.facts.allows(x[:, None]), guide.logpdf(x), -np.inf)
        log_density -= log_integral(log_density, weights)
        shares = weights * np.exp(log_density)
        mean = x[0] + shares @ (x - x[0])
        deviation = np.sqrt(shares @ (x - mean) ** 2)
        found = [_residual(bound, x[:, None], shares, self.lenient) for bound in self.statistics]
        found += [
            np.sqrt(np.log1p(weights @ near.term(x[:, None], log_density)[0]))
            for near in self.facts.divergences
        ]
        sharpened = weights * np.exp(6 * (log_density - log_density.max()))
        top = x[0] + sharpened @ (x - x[0]) / sharpened.sum()  # about the mode, and smooth in the guide
        found += [weight * np.arcsinh((top - centre) / deviation) for centre, weight in self.centres]
        found += [weight * np.log(deviation / spread) for spread, weight in self.spreads]
        return np.nan_to_num(found, nan=1e3, posinf=1e3, neginf=-1e3)

    def guesses(self, form: _Form) -> Iterator[tuple[float, float]]:
        """Locations and spreads made from the numbers that the facts mention."""
        targets = np.array([_target(bound)[0] for bound in self.statistics if not len(bound.kinks)])
        roots = np.abs(targets[:, None]) ** (1 / np.array([1, 2, 3, 4]))
        marks: Any = (
            np.quantile(self.marks, [0, 0.25, 0.5, 0.75, 1], method="nearest") if len(self.marks) else []
        )
        places = np.concatenate(
            [marks, targets, [centre for centre, _ in self.centres], [self.lower, self.upper]]
        )
        places = np.unique(places[np.isfinite(places) & (places >= self.lower) & (places <= self.upper)])
        spreads = np.concatenate([np.diff(places) / 2, roots.ravel(), [spread for spread, _ in self.spreads]])
        if form.forward is not np.positive:
            places = np.concatenate([places, self.lower + spreads, self.upper - spreads])
            places, spreads = (
                form.forward(places[(places > self.lower) & (places < self.upper)]),
                np.array([0.7]),
            )
        spreads = spreads[spreads > 0]
        spreads = spreads[np.unique(np.rint(np.log(spreads)), return_index=True)[1]]
        locations = [form.location] if form.location is not None else places if len(places) else [0.0]
        return product(locations, spreads if len(spreads) else [1.0])

    def best(self, form: _Form) -> tuple[float, Guide] | None:
        """A form's best member and its misfit; None if the facts leave its location or spread open."""

        def misfit(guess: tuple[float, float]) -> Array:
            return self.residuals(form.guide(*guess, self.lower, self.upper))

        location, spread = min(
            self.guesses(form), key=lambda guess: np.sum(misfit(guess) ** 2), default=(0.0, 1.0)
        )
        free = 1 + (form.location is None)

        def member(v: Array) -> tuple[float, float]:
            return location + spread * v[1:].sum(), spread * np.exp(np.clip(v[0], -25, 25))

        if len(misfit((location, spread))) < free:
            return None
        step = 1e-6 + 1e-13 * abs(location) / spread
        found = least_squares(
            lambda v: misfit(member(v - 1)),
            np.ones(free),
            diff_step=step,
            xtol=1e-13,
            gtol=1e-14,
            max_nfev=60,
        )
        scaled = found.jac * [1, member(found.x - 1)[1] / spread][:free]
        if np.linalg.svd(scaled, compute_uv=False)[-1] < 1e-5:
            return None
        return float(found.cost), form.guide(*member(found.x - 1), self.lower, self.upper)


def _target(bound: records.StatisticBound) -> tuple[float, float]:
    limits = [limit for limit in (bound.lower, bound.upper) if np.isfinite(limit)]
    firm = bound.lower == bound.upper and bound.weight is None
    return float(np.mean(limits)), 1.0 if firm else _RANGE_WEIGHT


def _residual(bound: records.StatisticBound, points: Array, shares: Array, lenient: bool) -> float:
    value, influence, *_ = bound.measure(points[shares > 0], shares[shares > 0])
    shares = shares[shares > 0]
    target, weight = _target(bound)
    if lenient:
        target, weight = (
            float(np.clip(value, bound.lower, bound.upper)),
            1.0 if bound.weight is None else _RANGE_WEIGHT,
        )
    if bound.positive:
        return weight * float(np.log(value / target)) if target > 0 else 0.0
    excess = influence - shares @ influence + value - target
    above, below = shares @ np.maximum(excess, 0), shares @ np.maximum(-excess, 0)
    return weight * float(
        np.arcsinh((above - below) / (np.sqrt(above * below) + 1e-9 * (above + below) + 1e-300))
    )


def implied_spreads(facts: Facts) -> Iterator[float]:
    """The widths that limits on information, slopes and heights suggest."""
    yield from (bound.upper**-0.5 for bound in facts.informations)
    for bound in facts.derivatives:
        sizes = [abs(limit) for limit in (bound.lower, bound.upper) if 0 < abs(limit) < np.inf]
        yield from (size ** (-1 / bound.order) for size in sizes if bound.of_log)
    heights = [envelope.height(np.zeros((1, 1)))[0] for envelope in facts.envelopes if envelope.constant]
    yield from (0.5 / height for height in heights if height > 0)


def reference_guide(facts: Facts, hint: tuple[float, float | None] | None = None) -> Guide:
    """The simplest density that matches the facts. `hint` is a centre and a spread to fall back on."""
    for near in facts.divergences:
        within = np.sum(facts.allows(near.landmarks))
        if near.reference and within > 8 and not (hint and facts.statistics):
            return _normalised(_stated_guide(near, facts))
    # Beside data, the facts should move the density only as far as they must.
    beside_data = bool(hint and hint[1])
    candidates = _candidates(_Matcher(facts, hint, lenient=True))
    if not beside_data and not any(cost <= _EXACT for cost, _ in candidates):
        candidates = _candidates(_Matcher(facts, hint, lenient=False))
    if not candidates:
        raise InputError(
            "the facts fix no scale (or no location) for the density; add data, or facts such as "
            "a Mean and a Variance, two Quantiles, or a Support with both ends"
        )
    least = min(cost for cost, _ in candidates)
    return _normalised(next(guide for cost, guide in candidates if cost <= 1.5 * least + _EXACT))


def _candidates(matcher: _Matcher) -> list[tuple[float, Guide]]:
    """Each form's misfit and best member, simplest first, up to one that is exact."""
    candidates = []
    with np.errstate(all="ignore"):
        if np.isfinite([matcher.lower, matcher.upper]).all():
            flat = Guide(
                np.zeros_like,
                subdivide(np.array([matcher.lower, matcher.upper]), 24),
                "nearest to the uniform",
            )
            candidates.append((float(np.sum(matcher.residuals(flat) ** 2)) / 2, flat))
        for form in _forms(matcher.facts):
            if not any(cost <= _EXACT for cost, _ in candidates):
                candidates += filter(None, [matcher.best(form)])
    return candidates


def _stated_guide(near: records.DivergenceBound, facts: Facts) -> Guide:
    """The reference that the user named, raised a little wherever it is zero."""
    marks = np.unique(near.landmarks[:, 0])
    centre, spread = np.median(marks), np.ptp(np.quantile(marks, [0.3, 0.7])) / 3

    def logpdf(x: Array) -> Array:
        assert near.reference
        heights = np.minimum(near.reference(x[:, None]), 1e6 / spread)
        return np.logaddexp(
            np.log(heights + 1e-300), -40 - np.log(spread) - 5 * np.log1p(((x - centre) / spread) ** 2)
        )

    return Guide(
        logpdf,
        subdivide(np.unique(np.clip(marks[2:-2], facts.lower[0], facts.upper[0])), 2),
        "nearest to the stated reference",
    )


def _normalised(guide: Guide) -> Guide:
    x, weights = gauss(guide.breakpoints, 4)
    total = log_integral(guide.logpdf(x), weights)
    return Guide(lambda at: guide.logpdf(at) - total, guide.breakpoints, guide.description, guide.tails)
