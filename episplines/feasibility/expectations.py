"""The hard facts about several coordinates that are plain expectations, or imply some."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from episplines.constraints import records
from episplines.constraints.facts import Facts, sources
from episplines.constraints.kinds import CentralProduct, Power
from episplines.constraints.records import Source
from episplines.inputs import Array


class Expected(NamedTuple):
    """lower <= E function(X) <= upper, on behalf of `owners`."""

    function: Callable[[Array], Array]
    lower: float
    upper: float
    owners: list[Source]


def central_products(facts: Facts) -> list[tuple[records.StatisticBound, CentralProduct]]:
    """The hard facts about variances, covariances and correlations."""
    return [(b, b.kind) for b in facts.statistics if isinstance(b.kind, CentralProduct) and b.weight is None]


def known_means(facts: Facts) -> dict[int, tuple[float, records.Fact]]:
    """For each axis whose mean is settled, that mean and the fact that settles it."""
    means: dict[int, tuple[float, records.Fact]] = _of_margins(facts, "mean")
    for bound in facts.statistics:
        if isinstance(bound.kind, Power) and sum(bound.kind.powers) == 1 and _is_exact(bound):
            means[bound.kind.powers.index(1)] = bound.lower, bound
    return means


def expectations(facts: Facts, centre: Array) -> Iterator[tuple[Expected, bool]]:
    """Each expectation, and whether it says all that its fact does. `centre` is any point near the mass."""
    for bound in facts.statistics:
        if bound.function and bound.weight is None:
            yield Expected(bound.function, bound.lower, bound.upper, [bound.source]), True
    means, products = known_means(facts), central_products(facts)
    variances = _of_margins(facts, "var") if any(kind.scaled for _, kind in products) else {}
    variances |= {
        kind.axes[0]: (b.lower, b) for b, kind in products if len(set(kind.axes)) == 1 and _is_exact(b)
    }
    origin = np.array([means[axis][0] if axis in means else at for axis, at in enumerate(centre)])
    spread = {kind.axes[0]: b for b, kind in products if len(set(kind.axes)) == 1 and b.upper < np.inf}
    for fact in facts.martingales:  # with a finite variance, the move is uncorrelated with the start
        if fact.later in spread:
            yield (
                Expected(
                    partial(_start_times_move, origin, fact), 0.0, 0.0, sources([fact, spread[fact.later]])
                ),
                True,
            )
    for bound, kind in products:
        function, needed = partial(_product, origin, list(kind.axes)), [means, variances][: 1 + kind.scaled]
        if all(axis in known for known in needed for axis in kind.axes):
            unit = np.prod([variances[axis][0] for axis in kind.axes]) ** 0.5 if kind.scaled else 1.0
            owners = sources([bound, *(known[axis][1] for known in needed for axis in kind.axes)])
            yield Expected(function, unit * bound.lower, unit * bound.upper, owners), True
        elif len(set(kind.axes)) == 1:  # the mean square about any point is at least the variance
            yield Expected(function, bound.lower, np.inf, [bound.source]), False


def _is_exact(bound: records.StatisticBound) -> bool:
    return bound.weight is None and bound.lower == bound.upper


def _product(origin: Array, axes: list[int], points: Array) -> Array:
    return (points[:, axes] - origin[axes]).prod(axis=1)


def _start_times_move(origin: Array, fact: records.Driftless, points: Array) -> Array:
    return (points[:, fact.earlier] - origin[fact.earlier]) * (
        points[:, fact.later] - points[:, fact.earlier]
    )


def _of_margins(facts: Facts, moment: str) -> dict[int, tuple[float, records.Fact]]:
    """The finite "mean" or "var" of each stated marginal that offers it."""
    found = {}
    for margin in facts.margins:
        offered = getattr(margin.distribution, moment, None) or getattr(
            margin.distribution, f"{moment}iance", None
        )
        if offered and np.isfinite(value := float(offered())):
            found[margin.axis] = value, margin
    return found  # type: ignore[return-value]
