"""The uniform, the exponential and the bell that best match the facts, and how each may bend to meet them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from episplines.inputs import Array
from episplines.numerics.warps import Identity, Log, NormalScore, Warp
from episplines.pilots.line.guide import Guide
from episplines.pilots.references.curves import BENDS, KNOTS, SCORES, STEP, Curves, exponential_warp
from episplines.pilots.references.matching import HARD, Matcher, Reading

_USUAL_INDEX = 5.0
_FAR = 1e6
"""A bound this many spreads away is as good as none, and measuring from it would cost the digits."""
_MOST_STARTS = 5
_NO_LUMPS = 30.0
_ANCHOR = 0.03
"""The weight that settles whatever the facts and the prior leave open."""
_BENDING = slice(*SCORES.searchsorted([KNOTS[0] - 1e-9, KNOTS[-1] + 1e-9]))
_TURNS = np.diff(np.delete(np.eye(BENDS + 1), BENDS // 2, 0))
_WORST = 1e3 * HARD


class Habits(NamedTuple):
    """A prior on w(z) = log dx/dz, which is constant for a normal and straight for a lognormal.

    The cost is the integral of huber(w'' + thinning) + |z|^(2 outward) (widening^2 a^2 + narrowing^2 b^2).
    Here a is the rate at which w rises outward, toward a far lump, and b the rate at which log du/dz falls
    outward, toward a cliff that no bound explains. Of the widening that the warp itself makes, as in a
    lognormal's long tail, only the share `doubt` counts.
    """

    thinning: float
    widening: float
    narrowing: float
    outward: float
    doubt: float


REAL_COLUMNS = Habits(1.0, 1.2, 1.25, 1.5, 0.5)
"""Chosen by the losses of examples/benchmarks/expert_prior.py, which are flat around here."""


@dataclass(frozen=True)
class Form:
    """A member of a family with `size` parameters: its curve's location, log spread and bends."""

    name: str
    size: int
    matcher: Matcher
    warp: Warp
    numbers: Array
    misfit: float = 0.0
    is_fixed: bool = True
    """Whether the facts leave none of the family's parameters open."""

    def curves(self, numbers: Array) -> Curves:
        """The curves for each row of `numbers`."""
        return _with_tails(self.matcher, Curves.bent(self.warp, numbers[:, 0], numbers[:, 1], numbers[:, 2:]))

    @property
    def is_finite(self) -> bool:
        """Whether its quantiles are distinct floats, which facts at the edge of the possible can spoil."""
        curves = self.curves(self.numbers[None])
        return bool(np.isfinite([curves.x, curves.log_width]).all() and len(np.unique(curves.x)) > 20)

    def guide(self) -> Guide:
        """The member as a density."""
        left, right = (bool(index) for index in _indices(self.matcher))
        moved = self.numbers if self.size < 2 else self.numbers[2:]
        bent = ", bent to the facts" * bool(np.abs(moved).max() > 1e-3)
        name = self.name + " with a power tail" * (left or right)
        return self.curves(self.numbers[None]).guide(f"nearest to {name}{bent}", (left, right))

    def bent(self, habits: Habits | None = None) -> "Form":
        """The least costly curve that meets the facts. A straight one costs nothing without `habits`."""
        step = np.append([np.exp(self.numbers[1]), 1], np.ones(BENDS))
        matcher = replace(self.matcher, reading=Reading.VALUES)  # a limit may place a form, but not shape it

        def residuals(firmness: float, start: Array, rows: Array) -> Array:
            changes = start + rows
            numbers = self.numbers + step * changes
            plain = Curves.bent(self.warp, numbers[:, 0], numbers[:, 1], numbers[:, 2:])
            turns = numbers[:, 2:] @ _TURNS
            prior = [_ANCHOR * np.arcsinh(changes[:, :2]), turns * (_ANCHOR if habits else 0.1)]
            prior += [3 * turns] if self.size < 2 else _roughness(plain, habits or Habits(0, 0, 0, 0, 0))
            return np.concatenate([firmness * matcher.residuals(_with_tails(matcher, plain)), *prior], axis=1)

        changes = np.zeros(len(step))
        for firmness in (0.02, 1.0):  # steps along the facts at their full weight would have to be tiny
            change, misfit, _ = _least_squares(partial(residuals, firmness, changes), len(step))
            changes = changes + change
            if misfit < 1e-14:
                break
        return replace(self, numbers=self.numbers + step * changes)


def _roughness(curves: Curves, habits: Habits) -> list[Array]:
    """The prior's residuals, and the depth of any dip between two peaks."""
    w, z = curves.log_width[:, _BENDING], SCORES[_BENDING][1:-1]
    of_x, of_u = (
        np.sign(z) * (v[:, 2:] - v[:, :-2]) / (2 * STEP) for v in (w, curves.log_slope[:, _BENDING])
    )
    heights = -(SCORES[_BENDING] ** 2) / 2 - w
    rims = np.minimum(np.maximum.accumulate(heights, 1), np.maximum.accumulate(heights[:, ::-1], 1)[:, ::-1])
    bend = np.diff(w, 2) / STEP**2 + habits.thinning
    further = np.abs(z) ** habits.outward
    costs = [
        bend / np.sqrt((1 + np.hypot(1, bend)) / 2),  # Huber's, or a sharp turn would throw the tails far out
        habits.widening * further * np.maximum(of_u + habits.doubt * (of_x - of_u), 0),
        habits.narrowing * further * np.minimum(of_u, 0),
        _NO_LUMPS * (rims - heights),
    ]
    return [np.sqrt(STEP) * cost for cost in costs]


def _indices(matcher: Matcher) -> tuple[float | None, float | None]:
    facts = matcher.facts
    left, right = (
        min(
            (t.index or _USUAL_INDEX for t in facts.tails if t.side == side or facts.symmetries), default=None
        )
        for side in (0, 1)
    )
    return left, right


def _with_tails(matcher: Matcher, curves: Curves) -> Curves:
    return curves.with_power_tails(_indices(matcher)) if matcher.facts.tails else curves


def _straight(matcher: Matcher, warp: Warp, location: Array, log_spread: Array) -> Array:
    curves = Curves.bent(warp, location, log_spread, np.zeros((len(location), BENDS)))
    return matcher.residuals(_with_tails(matcher, curves))


def _costs(residuals: Array) -> Array:
    return np.sum(np.nan_to_num(residuals, nan=_WORST) ** 2, axis=1)


def _least_squares(residuals: Callable[[Array], Array], size: int) -> tuple[Array, float, Array]:
    """From zero, the best numbers, their misfit and the Jacobian. `residuals` takes many rows at once."""

    nudges = 1e-6 * np.eye(size + 1, size) - 1  # from ones, as SciPy's first step is relative to the start

    @lru_cache(1)  # nearly every trial is kept, and one batch costs little more than one row
    def around(numbers: bytes) -> tuple[Array, Array]:
        found = residuals(np.frombuffer(numbers) + nudges)
        values = np.zeros((size + 1, found.shape[1] + 1))
        values[:, :-1] = np.maximum(np.fmin(found, _WORST), -_WORST)
        return values[-1], (values[:-1] - values[-1]).T / 1e-6

    value, jacobian = (lambda v: around(v.tobytes())[0].copy()), (lambda v: around(v.tobytes())[1].copy())
    found = least_squares(value, np.ones(size), jacobian, ftol=1e-7, gtol=1e-8, max_nfev=60)
    return found.x - 1, float(np.sqrt(2 * found.cost)) / HARD, found.jac


def _fixes(jacobian: Array) -> bool:
    sizes = np.linalg.svd(jacobian, compute_uv=False)
    return len(sizes) == jacobian.shape[1] and bool(sizes[-1] > 1e-3 + 1e-6 * sizes[0])


def uniform(matcher: Matcher) -> Form:
    """The uniform density between two bounds."""
    warp = NormalScore(float(matcher.facts.lower[0]), float(matcher.facts.upper[0]))
    misfit = np.sqrt(_costs(_straight(matcher, warp, np.zeros(1), np.zeros(1)))[0]) / HARD
    return Form("the uniform", 0, matcher, warp, np.zeros(2 + BENDS), float(misfit))


def exponential(matcher: Matcher) -> Form:
    """The best exponential from a bound; between two, it may rise or fall."""
    lower, upper = float(matcher.facts.lower[0]), float(matcher.facts.upper[0])
    width, widths = upper - lower, matcher.guesses()[1]

    levelling = _ANCHOR * (np.isfinite(width) and not matcher.count)  # as flat as the limits allow

    def warp(number: float) -> Warp:
        scale = np.exp(number) if np.isinf(width) else width / (np.sinh(number) or 1e-300)
        return exponential_warp(lower, upper, float(scale))

    def residuals(numbers: Array) -> Array:
        misses = [_straight(matcher, warp(v), np.zeros(1), np.zeros(1)) for v in numbers.ravel()]
        return np.column_stack([np.vstack(misses), levelling * numbers])

    starts = np.log(widths) if np.isinf(width) else np.outer([-1, 1], np.arcsinh(width / widths)).ravel()
    start = starts[np.argmin(_costs(residuals(starts)))]
    change, misfit, jacobian = _least_squares(lambda rows: residuals(start + rows), 1)
    return Form(
        "an exponential", 1, matcher, warp(start + change[0]), np.zeros(2 + BENDS), misfit, _fixes(jacobian)
    )


def bell(matcher: Matcher) -> Form:
    """The best normal: in x, in the log of the distance from one bound, or in the logit between two."""
    bounds = np.array([matcher.facts.lower[0], matcher.facts.upper[0]])
    places, widths = matcher.guesses()
    place, width = (grid.ravel() for grid in np.meshgrid(places, widths))
    place = np.where(place == bounds[0], place + width, np.where(place == bounds[1], place - width, place))
    place = np.where((place > bounds[0]) & (place < bounds[1]), place, bounds.mean())
    near = np.abs(place[:, None] - bounds) < _FAR * width[:, None]
    starts = []
    for kept in np.unique(near, axis=0):
        rows = np.all(near == kept, axis=1)
        lower, upper = np.where(kept, bounds, [-np.inf, np.inf])
        gap = np.abs(place[rows, None] - bounds).min(axis=1).mean()
        warp = Log(lower, upper, gap) if kept.any() else Identity(*bounds)
        location, log_warp = warp.forward(place[rows])
        log_spread = np.minimum(np.log(width[rows]) + log_warp, 0.0 if kept.any() else np.inf)
        costs = _costs(_straight(matcher, warp, location, log_spread))
        for size in np.unique(width[rows]):
            best = np.argmin(np.where(width[rows] == size, costs, np.inf))
            starts.append((costs[best], warp, np.array([location[best], log_spread[best]]), int(kept.sum())))
    # A far too wide curve misses quantiles only so much, and from there the search sees no slope.
    for _, warp, start, bounded in sorted(starts, key=lambda found: found[0])[:_MOST_STARTS]:
        form = _bell_from(matcher, warp, start, ("a normal", "a lognormal", "a logit-normal")[bounded])
        if form.is_fixed:
            break
    return form


def _bell_from(matcher: Matcher, warp: Warp, start: Array, name: str) -> Form:
    step = np.array([np.exp(start[1]), 1])
    change, misfit, jacobian = _least_squares(
        lambda rows: _straight(matcher, warp, *(start + step * rows).T), 2
    )
    numbers = np.pad(start + step * change, (0, BENDS))
    return Form(name, 2, matcher, warp, numbers, misfit, _fixes(jacobian * [np.exp(change[1]), 1]))
