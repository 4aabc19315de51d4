"""The one reader of observations, for every estimator and every dimension."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from episplines.constraints import Atom, Support
from episplines.constraints.admissible.line import on_tail
from episplines.constraints.admissible.plane import is_about_a_plane
from episplines.constraints.base import flatten
from episplines.constraints.facts import Facts
from episplines.errors import InputError
from episplines.inputs import Array, aligned, read_labels, read_weights
from episplines.observations.cloud import Cloud
from episplines.observations.digits import snapped
from episplines.observations.intervals import Intervals
from episplines.observations.lattice import Lattice
from episplines.observations.piles import find_piles
from episplines.observations.rounding import detect_resolution, read_steps
from episplines.observations.rows import LARGEST, Rows, index_of, read_values
from episplines.observations.sample import Sample, tally
from episplines.observations.tallying import atom_places, tallied
from episplines.observations.weights import Weighting, are_relative, as_effective_counts, read_weighting

_FURTHEST = 1e24


@dataclass(frozen=True, eq=False)
class Observed:
    """Observations, and the facts that they were read under, with any that the reading added."""

    facts: Facts
    sample: Sample | Cloud | None = None
    """A `Sample` for one column, a `Cloud` for several, and None without data."""
    labels: tuple[str, ...] | None = None
    lattice: Lattice | None = None
    """Under `Discrete` in one dimension. The sample and the support then consist of whole cells."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What the reading assumed, for the report."""
    steps: Array = field(default_factory=lambda: np.zeros(1))
    """The width to which each column was rounded, or zero. A `Sample` already holds the cells."""


def read_observations(
    data: Any,
    constraints: Any = (),
    *,
    weights: Any = None,
    weighting: Weighting = None,
    resolution: Any = None,
    truncation: Any = None,
    noise: Any = None,
    guess_rounding: bool = True,
    find_atoms: bool = False,
    as_cloud: bool = False,
    most_columns: int = 2,
) -> Observed:
    """Check what the user passed to a fit, and tally it.

    Args:
        guess_rounding: Without `resolution`, take values with ties on a lattice as rounded to it.
            A family's likelihood takes ties as they are.
        find_atoms: Add an estimated `Atom` for each pile that rounding cannot explain. For several
            columns it takes `as_cloud` too.
        as_cloud: Give a `Cloud` for one column too, and so refuse all but exact values.
        most_columns: Refuse wider data.
    """
    constraints = flatten(constraints)
    if data is None:
        if any(argument is not None for argument in (weights, weighting, resolution, truncation, noise)):
            raise InputError(
                "weights, resolution, truncation and noise describe data, but no data were given"
            )
        facts = Facts.collect(constraints, 2 if is_about_a_plane(constraints) else 1)
        if facts.lattices and facts.dimension == 1:
            lattice, facts = Lattice.settle(facts, np.empty(0))
            return Observed(facts, lattice=lattice)
        return Observed(facts, steps=np.zeros(facts.dimension))
    values, index = read_values(data), index_of(data)
    labels = values.labels if isinstance(values, Intervals) else read_labels(data)
    dimension = 1 if isinstance(values, Intervals) else _count_columns(values, most_columns)
    facts = Facts.collect(constraints, dimension, labels)
    if dimension == 1 and not as_cloud:
        rows = Rows.read(values, index, weights, truncation, noise)
        return _read_line(rows, facts, weighting, resolution, guess_rounding, find_atoms)
    if isinstance(values, Intervals):
        raise InputError("this estimator needs exact observations; for intervals, use episplines.fit")
    if truncation is not None:
        raise InputError("truncation is for one dimension; for a window shared by all points, use Support")
    if noise is not None:
        raise InputError("noise is for one dimension")
    counts = read_weights(aligned(weights, index, "weights"), len(values))
    return _read_cloud(values, counts, facts, weighting, resolution, guess_rounding, find_atoms and as_cloud)


def _count_columns(points: Array, most: int) -> int:
    rows, columns = points.shape
    if columns > most:
        turned = "; if each column is an observation, transpose the data" * (rows <= most)
        limit = f"episplines fits one or two{turned}. For more dimensions use flowmaps.fit"
        raise InputError(
            f"the data have shape {points.shape}, so {columns} columns, and "
            + (limit if most == 2 else f"this fit takes at most {most} columns{turned}")
        )
    return columns


def _read_line(
    rows: Rows, facts: Facts, weighting: Weighting, resolution: Any, guess_rounding: bool, find_atoms: bool
) -> Observed:
    if (rows.counts == 1).all() and read_weighting(weighting) != "relative":
        rows, weighting = rows.merged(), "counts"
    rows = _wrapped(rows.snapped(_marks(facts, 0)), facts).within_windows()
    rows = rows[rows.counts > 0]
    notes, lattice, step = dict[str, str](), None, 0.0
    exact = rows.is_exact & (rows.scales == 0)
    values, counts = rows[exact].lower, rows[exact].counts
    if is_relative := are_relative(rows.counts, weighting, values[:, None], counts):
        rows = replace(rows, counts=as_effective_counts(rows.counts))
        notes["weights"] = _relative_note(rows.counts)
    facts.check_data((values[~np.isin(values, atom_places(facts))] if facts.atoms else values)[:, None])
    if facts.lattices:
        lattice, facts = Lattice.settle(facts, values)
        rows = lattice.as_cells(_wrapped(rows, facts))
    else:
        repeats = np.ones(len(values)) if is_relative else counts
        facts, step = _read_ties(values, repeats, facts, 0, find_atoms, notes)
        if resolution is None and guess_rounding and step and not facts.families:
            notes["rounding"] = f"the values appear to be rounded to {step:.6g}"
            resolution = step
    if resolution is not None:
        rows = rows.rounded(resolution, atom_places(facts))
    sample = replace(tallied(rows, facts, is_relative), step=resolution and float(resolution))
    if not (lattice or len(sample.points) or "rounding" in notes):
        facts = _ended_at_bins(facts, sample)
    return Observed(facts, sample, facts.labels, lattice, notes, np.array([sample.step or 0.0]))


def _read_cloud(
    points: Array,
    counts: Array,
    facts: Facts,
    weighting: Weighting,
    resolution: Any,
    guess_rounding: bool,
    find_atoms: bool,
) -> Observed:
    notes = dict[str, str]()
    if not counts.all():
        points, counts = points[counts > 0], counts[counts > 0]
    columns = [snapped(column, _marks(facts, axis)) for axis, column in enumerate(points.T.copy())]
    points = np.column_stack(columns)
    if is_relative := are_relative(counts, weighting, points, counts):
        counts = as_effective_counts(counts)
        notes["weights"] = _relative_note(counts)
    facts.check_data(points)
    steps = np.zeros(facts.dimension) if resolution is None else read_steps(resolution, facts.dimension)
    if resolution is None and guess_rounding:
        discrete = [lattice.axis for lattice in facts.lattices]
        for axis, column in enumerate(columns):
            if axis not in discrete and None not in discrete:
                repeats = np.ones(len(counts)) if is_relative else counts
                facts, steps[axis] = _read_ties(column, repeats, facts, axis, find_atoms, notes)
        if steps.any():
            shown = (f"column {axis} to {step:.6g}" for axis, step in enumerate(steps) if step)
            notes["rounding"] = f"the values appear to be rounded: {', '.join(shown)}"
    return Observed(facts, Cloud.tallied(points, counts, is_relative), facts.labels, None, notes, steps)


def _read_ties(
    column: Array, repeats: Array, facts: Facts, axis: int, find_atoms: bool, notes: dict[str, str]
) -> tuple[Facts, float]:
    """The facts with an atom at each pile, and the step to which the other values were rounded, or zero."""
    values, totals = tally(column, repeats)
    _check_range(values)
    if totals.max(initial=0) < 2:
        return facts, 0.0
    free = ~np.isin(values, atom_places(facts, axis))
    if find_atoms and len(piles := _permitted(find_piles(values[free], totals[free]), facts, axis)):
        on = None if facts.dimension == 1 else axis
        found = [Atom(float(at), axis=on) for at in piles]
        facts = Facts.collect([*facts.constraints, *found], facts.dimension, facts.labels)
        free &= ~np.isin(values, piles)
        notes["atoms" if on is None else f"atoms of column {axis}"] = (
            f"a point mass at {', '.join(f'{at:.6g}' for at in piles)}, where more values are equal than "
            "rounding explains"
        )
    return facts, detect_resolution(values[free], totals[free]) or 0.0


def _permitted(piles: Array, facts: Facts, axis: int) -> Array:
    """The piles that can be atoms: none near a reference density, and under a symmetry only its centre."""
    for symmetry in facts.symmetries:
        piles = piles[(piles == symmetry.centre[axis]) | (axis not in symmetry.axes)]
    return piles[:0] if facts.divergences else piles


def _check_range(values: Array) -> None:
    """Refuse sorted, distinct values whose variance, or whose bulk beside an outlier, floats cannot hold."""
    if len(values) < 2:
        return
    values = np.concatenate([values[: -1 : len(values) // 1000 + 1], values[-1:]])
    distances = np.abs(values - values[len(values) // 2])
    bulk, furthest = np.sort(distances)[[len(values) // 2, -1]]
    if furthest < 1 / LARGEST:
        raise InputError(f"the values differ by only {furthest:g}; express them in smaller units")
    if furthest > _FURTHEST * bulk:
        raise InputError(
            f"the value {values[distances.argmax()]:g} is too far from the rest, which spread over about "
            f"{bulk:.3g}. If it stands for a missing value, remove it; else fit the values' logarithms"
        )


def _marks(facts: Facts, axis: int) -> Array:
    """The stated values that an observation may be meant to equal."""
    return np.concatenate([facts.support.cuts(axis), atom_places(facts, axis)])


def _relative_note(counts: Array) -> str:
    return f"relative, worth {counts.sum():.4g} observations"


def _wrapped(rows: Rows, facts: Facts) -> Rows:
    """On a circle, values a whole turn apart are the same value."""
    for circle in facts.periods:
        start, end = circle.lower[0], circle.upper[0]
        outside = rows.is_exact & ((rows.lower < start) | (rows.lower >= end))
        turned = start + (np.where(outside, rows.lower, start) - start) % (end - start)
        rows = replace(
            rows, lower=np.where(outside, turned, rows.lower), upper=np.where(outside, turned, rows.upper)
        )
    return rows


def _ended_at_bins(facts: Facts, sample: Sample) -> Facts:
    """A monotone density needs a bound to start from. Binned data have one: their outer edge."""
    spans = sample.intervals
    for side, edge in enumerate((spans.lower.min(initial=np.inf), spans.upper.max(initial=-np.inf))):
        bounds = on_tail(facts.derivatives, facts, side)
        rising = any(b.order == 1 and (b.outward_limits(side) or (0, 1))[1] <= 0 for b in bounds)
        if rising and np.isfinite(edge):
            support = Support(*(edge, None)[:: 1 - 2 * side])
            facts = Facts.collect([*facts.constraints, support], 1, facts.labels)
    return facts
