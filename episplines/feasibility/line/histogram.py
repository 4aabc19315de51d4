"""A distribution on a lattice as its histogram, which is a density and has the same shape."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import CentralProduct, Power, Rank, Share
from episplines.constraints.records import Peak, StatisticBound
from episplines.feasibility.line.implied import hard, support
from episplines.inputs import Array
from episplines.observations.lattice import Lattice


def of_histogram(facts: Facts, lattice: Lattice) -> Facts | None:
    """What the facts say of X plus a uniform step; None if they give it no shape."""
    shapes = [
        fact
        for fact in hard([*facts.derivatives, *facts.peaks])
        if span(fact.region, facts) == support(facts)
    ]
    if not shapes or facts.atoms or facts.periods or facts.jumps or facts.exclusions:
        return None
    bare = replace(
        Facts.declared((), 1), lower=lattice.edge_below(facts.lower), upper=lattice.edge_above(facts.upper)
    )
    whole = replace(shapes[0].region, lower=bare.lower, upper=bare.upper)
    slopes = [
        replace(b, region=whole) for b in facts.derivatives if b in shapes and b.order == 1 and b.is_sign
    ]
    bends = [b for b in facts.derivatives if b in shapes and b.order == 2 and b.of_log and b.lower >= 0]
    peaks = [Peak(fact.source, None, None, whole) for fact in [*bends, *facts.peaks] if fact in shapes]
    if not (slopes or peaks):
        return None
    return replace(
        bare,
        supports=facts.supports,
        derivatives=tuple(slopes),
        peaks=tuple(peaks),
        statistics=tuple(_statistics(facts, lattice)),
    )


def _statistics(facts: Facts, lattice: Lattice) -> Iterator[StatisticBound]:
    def nearest(x: Array) -> Array:
        return lattice.anchor + lattice.step * np.rint((x - lattice.anchor) / lattice.step)

    def on_nearest(function: Callable[[Array], Array], x: Array) -> Array:
        return function(nearest(x))

    for bound in hard(facts.statistics):
        if bound.kind == Power((1,)):
            yield bound
        elif bound.kind == CentralProduct((0, 0)):
            yield replace(
                bound, lower=bound.lower + lattice.step**2 / 12, upper=bound.upper + lattice.step**2 / 12
            )
        elif isinstance(bound.kind, Rank | Share):
            edges = np.add.outer(
                nearest(bound.kinks[:, 1] / bound.kinks[:, 0]), [-lattice.step / 2, lattice.step / 2]
            )
            kinks = np.column_stack([np.ones(edges.size), edges.ravel()])
            yield replace(bound, function=partial(on_nearest, bound.function), kinks=kinks, kind=None)
