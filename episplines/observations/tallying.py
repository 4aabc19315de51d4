"""From rows to a `Sample`: checked against the facts, sorted by kind, and with equal rows counted once."""

import numpy as np

from episplines.constraints.facts import Facts, names, sources
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.vectors import among
from episplines.observations.noise import Noise
from episplines.observations.rows import Rows
from episplines.observations.sample import Sample, Spans, tally


def atom_places(facts: Facts, axis: int = 0) -> Array:
    """The distinct places of the atoms on one axis, in order."""
    return np.array(sorted({atom.at for atom in facts.atoms if atom.axis == axis}), float)


def tallied(rows: Rows, facts: Facts, is_relative: bool = False) -> Sample:
    """The sample of some rows whose counts are above zero, and whose exact values the facts allow."""
    noise, places = None, atom_places(facts)
    if (noisy := rows.scales > 0).any():
        noise, rows = _measurements(rows[noisy], facts), rows[~noisy]
    exact, truncated = rows.is_exact, rows.is_truncated
    values = rows[exact]
    points, counts = tally(values.lower, values.counts)
    ties = points[np.unique(values.lower, return_counts=True)[1] > 1] if is_relative else None
    on_atom = among(points, places)
    atom_counts = np.bincount(places.searchsorted(points[on_atom]), counts[on_atom], len(places))
    if on_atom.any():
        points, counts = points[~on_atom], counts[~on_atom]
    starts = rows.start[truncated]
    starts = np.where(among(starts, places), np.nextafter(starts, -np.inf), starts)  # a window is closed
    sample = Sample(
        points,
        counts,
        _within_support(rows.lower[~exact], rows.upper[~exact], rows.counts[~exact], facts),
        _within_support(starts, rows.end[truncated], rows.counts[truncated], facts),
        places,
        atom_counts.astype(float),
        noise,
        ties,
    )
    if not sample.size:
        raise InputError("no observation says anything: every interval covers the whole support")
    return sample


def _measurements(rows: Rows, facts: Facts) -> Noise:
    facts.refuse(facts.lattices, facts.periods, because="noise= is for values on a line")
    cut = rows[rows.is_truncated]
    columns = zip(
        (rows.lower, rows.upper, rows.scales, rows.counts),
        (cut.start, cut.end, cut.scales, -cut.counts),
        strict=True,
    )
    lower, upper, scales, counts = map(np.concatenate, columns)
    return Noise(lower, upper, scales, counts, rows.law, (facts.lower[0], facts.upper[0])).merged()


def _within_support(lower: Array, upper: Array, counts: Array, facts: Facts) -> Spans:
    """Spans cut to the support and the atoms. One that covers them all has probability 1 and adds nothing."""
    if not len(counts):
        return Spans(lower, upper, counts)
    places = atom_places(facts)
    first = min(facts.lower[0], np.nextafter(places.min(initial=np.inf), -np.inf))
    last = max(facts.upper[0], places.max(initial=-np.inf))
    impossible = np.maximum(lower, facts.lower[0]) >= np.minimum(upper, facts.upper[0])
    low, high = np.maximum(lower, first), np.minimum(upper, last)
    for hole in facts.exclusions:
        impossible |= (low >= hole.lower[0]) & (high <= hole.upper[0])
    impossible &= ~np.any((lower[:, None] < places) & (places <= upper[:, None]), axis=1)
    if impossible.any():
        row = impossible.argmax()
        culprits = names(sources(facts.supports, facts.exclusions))
        raise InputError(f"the interval ({lower[row]}, {upper[row]}] is ruled out by {culprits}")
    telling = (low > first) | (high < last)
    return Spans.merged(low[telling], high[telling], counts[telling])
