"""The relaxation's rows, read on densities that are straight in each cell: what meets them is a witness."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from episplines.constraints.admissible.line import span
from episplines.constraints.facts import Facts, sources
from episplines.constraints.kinds import CentralProduct
from episplines.feasibility.line.branching import Leaf
from episplines.feasibility.line.cells import Cells, bernstein
from episplines.feasibility.line.implied import around_mode, hard
from episplines.feasibility.line.masses import Integrand
from episplines.feasibility.line.relaxation import Relaxation
from episplines.feasibility.line.splits import mean_of
from episplines.feasibility.line.survival import Limits
from episplines.feasibility.program import Solver
from episplines.guarantees.witness import Witness
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss

_NODES, _WEIGHTS = gauss(np.array([0.0, 1.0]), 8)
_LEEWAY = 3e-4
"""How many deviations a witness's mean may move. Its variance is then right to the square of that."""
_FAR = 300
"""How many times the frame's reach a witness goes out after an infinite end."""
_BEYOND = np.array([10, 100, 1000])
"""Further edges for it, as multiples of the last."""
_SLIVER = 1e-4
"""The share of a cell that is cut off beside a kink or a mode, to hold a spike."""


class Ramps(Cells):
    """Cells whose two masses are those of a falling and a rising triangle."""

    is_inner = True

    def __init__(self, edges: Array, kept: Array) -> None:
        super().__init__(edges, kept, 1)
        self.places = self.controls
        self._outline = Cells(edges, kept, 1)
        self.samples = np.hstack([self._outline.samples, self.at(_NODES)])

    def means(self, values: Array) -> tuple[Array, Array]:
        exact = values[..., -len(_NODES) :] @ (2 * bernstein(1, _NODES) * _WEIGHTS[:, None])
        return (exact.reshape(len(values), self.size),) * 2

    def masses_beyond(self, heights: Array, is_floor: bool) -> Array:
        return self._outline.enclosure(heights[None, :, : -len(_NODES)])[is_floor][0] * self.areas

    def bends(self, links: Array) -> tuple[Array, Array, Array]:
        columns = 2 * np.flatnonzero(links[1::2])[:, None] + np.arange(4)
        before, after = self.widths[self.cell_of[columns[:, 1:3]]].T
        turns = np.column_stack([after, -after, -before, before])
        values = np.vstack([turns, np.tile([0, 1, -1, 0], (len(columns), 1))])
        columns = np.vstack([columns, columns])
        return values / self.areas[columns], columns, np.arange(len(columns)) >= len(turns)


def beyond_ramps(facts: Facts) -> list[object]:
    """The hard constraints that the rows hold only in part, so that their witnesses need a fit."""
    curved = [b for b in facts.derivatives if not b.is_sign or (b.order == 2 and b.of_log)]
    unknown = [b for b in facts.statistics if not (b.function or b.kind == CentralProduct((0, 0)))]
    rates = [curve for curve in facts.curves if curve.of == "hazard"]
    others = [*facts.informations, *facts.divergences, *facts.families, *facts.hazards, *facts.margins]
    on_lattice = [*facts.derivatives, *facts.peaks, *facts.envelopes] if facts.lattices else []
    on_circle = facts.peaks if facts.periods else ()
    return sources(hard([*curved, *unknown, *rates, *others, *on_lattice, *on_circle]))


def witness_near(
    outer: Relaxation,
    leaf: Leaf,
    edges: Array,
    limits: Sequence[Limits],
    objective: Integrand,
    solver: Solver,
    jump: tuple[float, float] | None = None,
) -> tuple[Witness, float] | None:
    """The witness of least `objective`, with the mean and the modes of the `leaf`; and that least value.

    If the objective is a step, `jump` holds the edge at which the leaf had it, and the place that it has now.
    """
    frame, cells, masses = outer.frame, outer.cells, leaf.solution.masses
    far = frame.centre + _FAR * frame.reach * np.array([-1, 1])
    # Of equal heights, as when all the mass has left for a tail, the peak is the one nearest the centre.
    heights = masses[: cells.size] / cells.areas * (masses[: cells.size] > 1e-9)
    order = np.lexsort((np.abs(cells.controls - frame.centre), -heights))
    peaks = [order[cells.within(*hump.stretch)[cells.cell_of][order].argmax()] for hump in outer.humps]
    modes: list[float] = np.clip(cells.controls[np.array(peaks, int)], *far).tolist()
    if jump:  # a spike against the step moves with it
        modes = [jump[1] if np.isclose(mode, jump[0], 1e-14, 0) else mode for mode in modes]
    mean, variance = mean_of(outer, masses) if outer.spreads else (frame.centre, 0.0)
    mean, deviation = float(np.clip(mean, *far)), max(variance, 1e-2 * outer.deviation**2) ** 0.5
    if abs(mean - frame.centre) > 3 * frame.reach:
        modes, deviation = [mean] * len(modes), outer.deviation
        edges = np.append(edges, mean + deviation * np.linspace(-4, 4, 17))
    # What the relaxation leaves in a tail needs room too, unless it runs after an infinite end or a step.
    for side, tail, columns in outer.masses.tails if np.isfinite(leaf.solution.bound) and not jump else ():
        if side >= 0 and masses[columns] @ leaf.solution.sizes[columns] > 1e-9:
            edges = np.append(edges, frame.centre + (tail.x[0] - frame.centre) * _BEYOND)
    inner = _on_ramps(outer, edges, modes, jump[1:] if jump else (), limits, objective)
    branch, cost = inner.root, inner.padded(inner.masses.lower[-1])
    for hump, mode in zip(outer.humps, modes, strict=True):
        for slope in around_mode(hump.stretch, mode, hump.source):
            branch = inner.sloped(branch, slope)

    def solved(mean: float, leeway: float) -> Array | None:
        low, high = np.clip(mean + deviation * leeway * np.array([-1, 1]), *branch.mean)
        found = solver.attained(cost, *inner.program(replace(branch, mean=(low, high))))
        return found[0] if found else None

    found = solved(mean, _LEEWAY)
    # The relaxation's mean may lie just outside those that are possible. A looser solve finds one that is.
    for leeway in (10 * _LEEWAY, 100 * _LEEWAY, 1000 * _LEEWAY) if outer.spreads else ():
        if found is None and (rough := solved(mean, leeway)) is not None:
            found = solved(mean_of(inner, rough)[0], _LEEWAY)
    if found is None:
        return None
    ramps, alone = inner.cells, np.append(inner.masses.points, inner.masses.atoms)
    on_ramps, on_points, _ = np.split(found, [ramps.size, inner.masses.size])
    shares = np.vstack([on_ramps.reshape(-1, 2), np.outer(on_points, [0.5, 0.5])])
    return Witness(np.append(ramps.starts, alone), np.append(ramps.ends, alone), shares), float(cost @ found)


def _on_ramps(
    outer: Relaxation,
    edges: Array,
    modes: list[float],
    jumps: Sequence[float],
    limits: Sequence[Limits],
    objective: Integrand,
) -> Relaxation:
    frame = replace(outer.frame, extra_marks=np.concatenate([outer.frame.extra_marks, modes, jumps]))
    edges, facts = frame.completed(edges), frame.facts
    if frame.lattice:
        points = edges[frame.lattice.holds(edges) & facts.allows(edges[:, None])]
        return Relaxation(frame, Ramps(edges, np.zeros(len(edges) - 1, bool)), points, limits, objective)
    edges = _with_slivers(edges, frame.marks, facts, modes)
    points = edges[np.isin(edges, outer.masses.points)]
    return Relaxation(frame, Ramps(edges, Cells.allowed(edges, facts)), points, limits, objective)


def _with_slivers(edges: Array, marks: Array, facts: Facts, modes: list[float]) -> Array:
    """The edges, with a narrow cell on each side of each mark at which the density may have a spike."""
    modes = modes + [peak.mode[0] for peak in facts.peaks if peak.mode is not None]
    modes += [symmetry.centre[0] for symmetry in facts.symmetries]
    for shape in hard([*facts.derivatives, *facts.peaks]):
        start, end = span(shape.region, facts)
        marks = marks[(marks <= start) | (marks >= end) | (np.isin(marks, modes) & (shape in facts.peaks))]
    at = np.searchsorted(edges, marks).clip(max=len(edges) - 1)
    beside = edges[np.clip([at - 1, at + 1], 0, len(edges) - 1)] - marks
    beside = np.where(np.abs(beside) * _SLIVER > 1e3 * np.spacing(np.abs(marks)), beside * _SLIVER, 0)
    return np.union1d(edges, marks + beside)
