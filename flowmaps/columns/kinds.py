"""Which columns are counts and which have point masses: as stated, or as the data plainly show."""

from typing import Any, cast

import numpy as np

from episplines.constraints import Discrete, Support
from episplines.constraints.base import Constraint
from episplines.constraints.facts import Facts
from episplines.constraints.records import Margin
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.observations.cloud import Cloud
from episplines.observations.lattice import Lattice
from episplines.observations.reading import Observed
from episplines.observations.tallying import atom_places
from flowmaps.cells import Cells
from flowmaps.region import tied_axes

_ROWS_FOR_TWO_KINDS = 20  # fewer rows than this can show only two values by chance


def leaves_kinds_open(facts: Facts) -> bool:
    """Whether no fact describes a density in a way that counts or point masses would contradict."""
    return not (tied_axes(facts) or facts.envelopes or facts.margins or facts.martingales)


def apparent_facts(observed: Observed) -> list[Constraint]:
    """The facts that a mixed table shows: one with a column that is discrete, binary, a count or piled.

    There whole numbers are discrete, and none is negative unless one was seen to be. A binary column keeps
    to its two values, and a pile at the end of a column is its bound.
    """
    facts, stated = observed.facts, _stated_steps(observed.facts)
    points, counts = cast(Cloud, observed.sample).points, cast(Cloud, observed.sample).counts
    found: list[Constraint] = []
    is_mixed = bool(facts.lattices or facts.atoms)
    for axis, column in enumerate(points.T):
        low, high, places = column.min(), column.max(), atom_places(facts, axis)
        on = facts.labels[axis] if facts.labels and _is_named(facts) else axis
        is_whole = np.all(column == np.rint(column))
        has_two_values = low < high and np.all((column == low) | (column == high))
        is_binary = has_two_values and ((low, high) == (0, 1) or counts.sum() >= _ROWS_FOR_TWO_KINDS)
        is_mixed |= bool(is_binary or (is_whole and low == 0 and counts[column == 0].sum() > 1))
        if (is_binary or (is_whole and low < high)) and not stated[axis]:
            found.append(_Apparent(float(high - low) if is_binary else 1.0, axis=on))
        lower = low if is_binary or low in places else 0.0 if is_whole and low >= 0 else -np.inf
        upper = high if is_binary or high in places else np.inf
        if lower < upper and (lower > facts.lower[axis] or upper < facts.upper[axis]):
            found.append(Support(float(lower), float(upper), axis=on))
    return found if is_mixed else []


class _Apparent(Discrete):
    """A lattice that was read off the data, so that a value between its points is not ruled out."""

    def __repr__(self) -> str:
        return repr(Discrete(self.step, axis=self.axis))


def _is_named(facts: Facts) -> bool:
    return len(set(facts.labels or ())) == facts.dimension


def _stated_steps(facts: Facts) -> Array:
    steps = np.zeros(facts.dimension)
    for lattice in facts.lattices:
        axes = slice(None) if lattice.axis is None else [lattice.axis]
        if np.any((steps[axes] != 0) & (steps[axes] != lattice.step)):
            facts.refuse(facts.lattices, because="a column can lie on one lattice only")
        steps[axes] = lattice.step
    return steps


def cells_of(facts: Facts, points: Array) -> Cells:
    """The lattices through the data, and a gap for each atom that lies on none."""
    steps, strict, anchors, gaps = _stated_steps(facts), np.ones(facts.dimension), points[0].copy(), []
    strict[[lattice.axis or 0 for lattice in facts.lattices if isinstance(lattice.source, _Apparent)]] = 0
    stated: list[Any] = [*facts.lattices, *facts.atoms, *facts.margins]
    places = [atom_places(facts, axis) for axis in range(facts.dimension)]
    for margin in facts.margins:
        steps[margin.axis] = steps[margin.axis] or _step_of(margin)
        places[margin.axis] = np.union1d(places[margin.axis], list(getattr(margin.distribution, "atoms", {})))
    for axis, column in enumerate(points.T):
        about = [fact for fact in stated if fact.axis in (axis, None)]
        if not (steps[axis] or len(places[axis])):
            continue
        if axis in tied_axes(facts) or facts.envelopes:
            because = "no symmetry, exclusion, slanted support or density bound can involve such a column"
            facts.refuse(about, because=f"in a flow, {because}; use episplines.fit")
        ends = np.nan_to_num([facts.lower[axis], facts.upper[axis]])
        if np.any((places[axis] < ends[0]) | (places[axis] > ends[1])):
            facts.refuse(about, because="a flow's atoms are finite and in its support; use episplines.fit")
        if steps[axis]:
            anchors[axis] = _anchor(np.append(column, places[axis]), steps[axis], about[0].source)
        else:
            rest = column[~np.isin(column, places[axis])]
            if not len(rest):
                facts.refuse(about, because=f"every value of column {axis} is on an atom; use Discrete")
            middle = np.quantile(rest, 0.5, method="lower")
            gaps += [
                (axis, at, np.copysign(np.ptp(column) or abs(at - middle), at - middle))
                for at in places[axis]
            ]
    return Cells(steps, anchors, strict, np.reshape(gaps, (-1, 3)))


def _step_of(margin: Margin) -> float:
    """That of a lattice fit, or 1 for a distribution on whole numbers, as SciPy's discrete ones are."""
    quantiles = margin.ppf(np.arange(1, 40) / np.sqrt(1601))
    return float(getattr(margin.distribution, "step", 0) or np.all(quantiles == np.rint(quantiles)))


def _anchor(values: Array, step: float, source: object) -> float:
    anchor = 0.0 if Lattice(0.0, step).holds(values[0]) else float(values[0])
    if len(stray := values[~Lattice(anchor, step).holds(values)]):
        raise InputError(
            f"{source!r}: the values {values[0]} and {stray[0]} are not a whole number of steps apart"
        )
    return anchor
