"""The normal, cut to the support, that best suits the facts: the guide where there are no data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from episplines.constraints import records
from episplines.constraints.facts import Facts
from episplines.constraints.region import SupportRegion
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.cubature import NO_LINES, product_rule
from episplines.numerics.frame import Frame
from episplines.observations.cloud import Cloud, moments, whitening
from episplines.pilots.plane.guide import Guide

_EDGES = np.array([-7, -4.5, -3, -1.5, 0, 1.5, 3, 4.5, 7])
_RANGE_WEIGHT, _HINT_WEIGHT, _DEFAULT_WEIGHT = 0.05, 1e-2, 1e-3
_MOST_STATISTICS = 24


def as_numbers(mean: Array, covariance: Array) -> Array:
    """A normal as five free numbers: the means, the logs of the deviations, and Fisher's z."""
    deviations = np.sqrt(np.diag(covariance))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.clip(covariance[0, 1] / deviations[0] / deviations[1], -1, 1)
        return np.array([*mean, *np.log(deviations), np.arctanh(correlation)])


def _frame(numbers: Array) -> Frame:
    deviations, correlation = np.exp(np.clip(numbers[2:4], -150, 150)), np.tanh(np.clip(numbers[4], -12, 12))
    return whitening(numbers[:2], np.outer(deviations, deviations) * [[1, correlation], [correlation, 1]])


def _miss(bound: records.StatisticBound, points: Array, shares: Array, lenient: bool) -> float:
    """How far a statistic is from its limits (unless `lenient`, their middle), in its own deviations."""
    with np.errstate(all="ignore"):
        value, influence, *_ = bound.measure(points, shares)
        target = np.clip(value, bound.lower, bound.upper) if lenient else _middle(bound)
        weight = 1.0 if bound.weight is None and (lenient or bound.lower == bound.upper) else _RANGE_WEIGHT
        if bound.positive:
            return weight * float(np.log(value / target)) if target > 0 else 0.0
        spread = np.sqrt(shares @ (influence - shares @ influence) ** 2)
        return weight * float(np.arcsinh((value - target) / (spread + 1e-9 * abs(value - target) + 1e-300)))


def _middle(bound: records.StatisticBound) -> float:
    return float(np.mean([limit for limit in (bound.lower, bound.upper) if np.isfinite(limit)]))


@dataclass(frozen=True, eq=False)
class _Matcher:
    """Measures how far a normal is from the facts, and from those of the five `hints` that are finite."""

    facts: Facts
    hints: Array

    @cached_property
    def area(self) -> SupportRegion:
        return self.facts.support

    @cached_property
    def lines(self) -> Array:
        return np.vstack(
            [
                NO_LINES,
                self.area.borders,
                *(bound.kinks for bound in self.facts.statistics[:_MOST_STATISTICS]),
            ]
        )

    def cloud(self, frame: Frame) -> tuple[Array, Array, Array]:
        """Points of the cut normal, its log density there, and their weights."""
        rule = product_rule(
            (_EDGES, _EDGES), 4, frame.lines(self.lines), lambda u: self.area.allows(frame.to_user(u))
        )
        log_density, weights = -np.sum(rule.points**2, axis=1) / 2, rule.weights / frame.area
        return frame.to_user(rule.points), log_density - np.log(weights @ np.exp(log_density)), weights

    def residuals(self, numbers: Array) -> Array:
        facts, deviations = self.facts, np.exp(np.clip(numbers[2:4], -150, 150))
        points, log_density, weights = self.cloud(_frame(numbers))
        if not len(points):
            points, log_density, weights = numbers[None, :2], np.full(1, np.nan), np.ones(1)
        shares, lenient = weights * np.exp(log_density), bool(np.isfinite(self.hints[:4]).all())
        some = facts.statistics[:: len(facts.statistics) // _MOST_STATISTICS + 1]
        found = [_miss(bound, points, shares, lenient) for bound in some]
        found += [
            np.sqrt(np.log1p(weights @ near.term(points, log_density)[0])) for near in facts.divergences
        ]
        for wanted, weight in self.wishes:
            gaps = np.arcsinh((numbers - wanted) / [*deviations, 1, 1, 1])
            found += list(weight * gaps[np.isfinite(wanted)])
        # With nothing else to say, the peak is at a lone bound.
        bounds = np.where(np.isfinite(facts.lower), facts.lower, facts.upper)
        lone = np.isfinite(facts.lower) != np.isfinite(facts.upper)
        found += list(_DEFAULT_WEIGHT * np.arcsinh((numbers[:2] - bounds)[lone] / deviations[lone]))
        return np.nan_to_num(found, nan=1e3, posinf=1e3, neginf=-1e3)

    @cached_property
    def wishes(self) -> list[tuple[Array, float]]:
        """Values for some of the five numbers, each with a weight."""
        facts, unknown = self.facts, np.full(3, np.nan)
        # Left to itself, a bounded axis is all but uniform.
        widths = (facts.upper - facts.lower) * (1 if facts.has_integrals else 100)
        with np.errstate(invalid="ignore"):
            box = np.array([*(facts.lower + facts.upper) / 2, *np.log(widths), np.nan])
        wishes = [(self.hints, _HINT_WEIGHT), (box, _DEFAULT_WEIGHT)]
        centres = [np.where(np.isin([0, 1], fact.axes), fact.centre, np.nan) for fact in facts.symmetries]
        centres += [peak.mode for peak in facts.peaks if peak.mode is not None]
        wishes += [(np.append(centre, unknown), _RANGE_WEIGHT) for centre in centres]
        for axis, spread in _implied_spreads(facts):
            wanted = np.full(5, np.nan)
            wanted[[2, 3] if axis is None else [2 + axis]] = np.log(spread)
            wishes.append((wanted, _DEFAULT_WEIGHT))
        return wishes

    def start(self) -> Array:
        """The best of the places and spreads that the facts mention, an axis at a time."""
        wished = np.array([wanted for wanted, _ in self.wishes])
        best = np.array([next(iter(column[np.isfinite(column)]), 0.0) for column in wished.T])
        targets = np.array(
            [_middle(bound) for bound in self.facts.statistics[:_MOST_STATISTICS] if not len(bound.kinks)]
        )
        for axis in (0, 1, 0):
            upright = self.lines[self.lines[:, 1 - axis] == 0]
            places = np.unique([*upright[:, 2] / upright[:, axis], *targets, best[axis]])
            places = places[(places >= self.facts.lower[axis]) & (places <= self.facts.upper[axis])]
            spreads = np.concatenate([np.diff(places) / 2, np.abs(targets), np.abs(targets) ** 0.5])
            logs = np.unique([*np.rint(np.log(spreads[spreads > 0]) / 1.5) * 1.5, best[2 + axis]])
            guesses = np.tile(best, (len(places) * len(logs), 1))
            guesses[:, [axis, 2 + axis]] = np.reshape(list(product(places, logs)), (-1, 2))
            best = min(
                [best, *guesses[:: len(guesses) // 60 + 1]],
                key=lambda guess: np.sum(self.residuals(guess) ** 2),
            )
        return best


def _implied_spreads(facts: Facts) -> Iterator[tuple[int | None, float]]:
    yield from ((bound.axis, (2 / bound.upper) ** 0.5) for bound in facts.informations)
    for bound in facts.derivatives:
        sizes = [abs(limit) for limit in (bound.lower, bound.upper) if 0 < abs(limit) < np.inf]
        yield from ((bound.axis, size ** (-1 / bound.order)) for size in sizes if bound.of_log)
    heights = [envelope.height(np.zeros((1, 2)))[0] for envelope in facts.envelopes if envelope.constant]
    yield from ((None, (0.2 / height) ** 0.5) for height in heights if height > 0)


def reference_guide(facts: Facts, hints: Array) -> Guide | None:
    """The best normal, or None if the facts and the `hints` (see `as_numbers`) leave some number open."""
    matcher = _Matcher(facts, hints)
    with np.errstate(all="ignore"):
        numbers = matcher.start()
        for _ in range(2):  # the second search has the first one's scale
            start, units = numbers, np.append(np.exp(numbers[2:4]), np.ones(3))
            step = 1e-6 + 1e-13 * np.max(np.abs(start / units))
            if len(matcher.residuals(start)) < 5:
                return None
            found = least_squares(
                lambda v, start=start, units=units: matcher.residuals(start + units * (v - 1)),
                np.ones(5),
                diff_step=step,
                gtol=1e-13,
                ftol=1e-5,
                max_nfev=40,
            )
            numbers = start + units * (found.x - 1)
        frame = _frame(numbers)
        points, log_density, weights = matcher.cloud(frame)
    if np.linalg.svd(found.jac, compute_uv=False)[-1] < 1e-5 or not len(points):
        return None
    level = log_density[0] + np.sum(frame.to_frame(points[0]) ** 2) / 2
    shares = weights * np.exp(log_density)
    cloud = Cloud(points[shares > 1e-7], shares[shares > 1e-7])
    return Guide(
        lambda x: level - np.sum(frame.to_frame(x) ** 2, axis=1) / 2,
        lambda: (points, shares),
        cloud,
        *moments(points, shares),
        "nearest to a normal",
    )


def borrow_scale(cloud: Cloud, facts: Facts) -> Array:
    """Points on a line give the density no width, so the facts must: a step for each axis."""
    seen = as_numbers(*cloud.moments)
    constant = np.isinf(seen[2:4])
    lean = 0.0 if constant.any() else np.sign(seen[4]) * np.log(max(cloud.size, 1)) / 2
    # On a slanted line the facts may give the deviations, or the correlation.
    options = (
        [[*seen[:4], 0.0]] if constant.any() else [[*seen[:2], np.nan, np.nan, lean], [*seen[:4], np.nan]]
    )
    for hints in options:
        if guide := reference_guide(facts, np.array(hints)):
            across = 1 / np.sqrt(np.diag(np.linalg.inv(guide.covariance)))
            return 3 * across * (constant if constant.any() else 0.7)
    if constant.all():
        trouble = f"every observation is {tuple(cloud.points[0].tolist())}"
    elif constant.any():
        trouble = f"column {constant.argmax()} is constant"
    else:
        trouble = "the points lie on one line"
    raise InputError(
        f"{trouble}, so the data give the density no width; add resolution= (the step to which they were "
        "rounded), or facts that set a scale, such as a Variance, a Correlation or a Support with both ends"
    )
