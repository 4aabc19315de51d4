"""Choosing the mesh and the tails of a 1-D fit."""

from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from episplines.constraints.admissible.hazards import allowed_decay, allowed_tail
from episplines.constraints.admissible.line import fact_landmarks, growth, must_be_light, on_tail
from episplines.constraints.facts import Facts
from episplines.constraints.records import StatisticBound
from episplines.errors import InputError
from episplines.estimation.options import Options
from episplines.inputs import Array, as_count
from episplines.numerics.quadrature import EPS, subdivide
from episplines.numerics.vectors import distinct, gaps_of
from episplines.observations.sample import Sample
from episplines.pilots.line.guide import Guide, thinned
from episplines.splines.line import LineBasis
from episplines.splines.links import Link
from episplines.splines.mesh import Mesh
from episplines.splines.solved import Spline
from episplines.splines.space import SplineSpace
from episplines.splines.tails import Tail

MAX_CELLS = 2000
_PRECEDENCE = ("decay", "linear", "quadratic", "power")
_LONGEST_FALL = 300.0
"""Nats, over a tail's length."""
_REFINED_CELLS = 400
"""Past this many cells, a mesh is refined no further."""


def read_mesh(mesh: Any) -> Mesh | int | None:
    """The user's `mesh` argument, checked."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh) and np.ndim(np.array(mesh, object)):
        raise InputError("mesh must be a number of cells or a Mesh; for breakpoints, use Mesh(breakpoints)")
    cells = as_count(
        mesh.cells if isinstance(mesh, Mesh) else mesh, "the mesh's number of cells", 1, MAX_CELLS
    )
    return mesh if isinstance(mesh, Mesh) else cells


def lay_out(
    guide: Guide, sample: Sample | None, facts: Facts, options: Options, link: Link, level: int
) -> LineBasis:
    """The basis for one attempt. Each further `level` has a finer mesh that reaches further."""
    lower, upper, order = float(facts.lower[0]), float(facts.upper[0]), options.degree
    mesh = read_mesh(options.mesh)
    if isinstance(mesh, Mesh):
        points = mesh.between(lower, upper)
        if not len(points):
            raise InputError(f"{mesh!r} lies outside the support ({lower:g}, {upper:g})")
    elif mesh and options.smoothing is not None and sample:
        ends = np.where(np.isfinite([lower, upper]), [lower, upper], sample.stand_ins[0][[0, -1]])
        points = subdivide(ends, mesh)
    else:
        points = covering(guide.breakpoints, np.array([lower, upper]))
        if mesh:
            points = np.interp(np.linspace(0, len(points) - 1, mesh + 1), np.arange(len(points)), points)
    confined = options.is_plain and not facts.tails and (isinstance(mesh, Mesh) or order == 0)
    if not confined:
        points = distinct(points, [end for end in (lower, upper) if isfinite(end)])
    if mesh is not None and level:  # the user's mesh was too coarse for the facts
        points = thinned(np.union1d(points, guide.breakpoints))
    if mesh is None or level:
        points = _adapted(points, guide, facts, link, order, level)
    jumps = np.array([jump.at for jump in facts.jumps if lower < jump.at < upper])
    for symmetry in facts.symmetries[:1]:
        jumps = np.union1d(jumps, 2 * symmetry.centre[0] - jumps)
        points = _mirrored(points, float(symmetry.centre[0]), keep_all=mesh is not None)
        points = np.unique(np.clip(points, lower, upper))
    if len(jumps):
        points = _through(points if confined else _beyond(points, jumps, lower, upper), jumps, mesh is None)
    space = SplineSpace(Mesh(points), order, jumps.tolist())
    kinds = ("quadratic", "quadratic") if options.is_plain else guide.tails
    tails = [
        None if confined or isfinite(end) else _tail(space, guide, facts, link, side, kinds[side])
        for side, end in enumerate((lower, upper))
    ]
    if facts.symmetries and tails[0] and tails[1]:
        tails = [max(tails[0], tails[1], key=lambda tail: _PRECEDENCE.index(tail.kind))] * 2
    return LineBasis(space, (tails[0], tails[1]))


def sharpened(spline: Spline, link: Link, is_symmetric: bool) -> LineBasis:
    """Cut up the cells where a near miss bends most: some facts hold only with a corner or a step."""
    space = spline.basis.space
    s = spline(subdivide(space.mesh.breakpoints, 3))
    bends = np.abs(np.diff(s, 2)) * np.abs(link.density(s[1:-1])[1])
    sharpness = bends[::3] + bends[1::3]
    if is_symmetric:
        sharpness += sharpness[::-1].copy()
    points = subdivide(space.mesh.breakpoints, np.where(sharpness >= np.sort(sharpness)[-4:][0], 3, 1))
    return LineBasis(SplineSpace(Mesh(points), space.order, space.jumps.tolist()), spline.basis.tails)


def covering(points: Array, marks: Array) -> Array:
    """`points`, continued in growing steps out to the furthest finite `marks`."""
    finite, pieces = [mark for mark in marks.tolist() if isfinite(mark)], [points]
    for end, step, goal in (
        (points[0], points[0] - points[1], min(finite, default=np.inf)),
        (points[-1], points[-1] - points[-2], max(finite, default=-np.inf)),
    ):
        steps = (goal - end) / step
        if steps > 0:
            count = int(min(np.ceil(np.log1p(steps) / np.log(1.5)), 30))
            pieces += [end + step * (np.geomspace(1, 1 + steps, count + 1)[1:-1] - 1), np.array([goal])]
    return thinned(np.unique(np.concatenate(pieces))) if len(pieces) > 1 else points


def _beyond(points: Array, marks: Array, lower: float, upper: float) -> Array:
    """`points`, continued until every mark lies well inside, or the support ends."""
    if not len(marks):
        return points
    middle = points[len(points) // 2]
    goals = np.array([marks.min(), marks.max()])
    return covering(points, np.clip(middle + 1.5 * (goals - middle), lower, upper))


def _through(points: Array, required: Array, move: bool = True) -> Array:
    """`points` with the `required` ones among them, in place of any that were very near if `move`."""
    required = required[(required > points[0]) & (required < points[-1])]
    position = np.interp(required, points, np.arange(len(points)))
    nearest = np.rint(position).astype(int)
    displaced = nearest[
        (np.abs(position - nearest) < 0.3 * move) & (nearest > 0) & (nearest < len(points) - 1)
    ]
    return np.union1d(np.delete(points, displaced), required)


def _graded(points: Array) -> Array:
    """`points`, with cells halved until none is much wider than a neighbour: sharp detail needs a run-up."""
    for _ in range(12):
        widths = np.diff(points)
        neighbours = np.minimum(np.append(np.inf, widths[:-1]), np.append(widths[1:], np.inf))
        points = subdivide(points, 1 + (widths > 4.1 * neighbours))
    return points


def _adapted(points: Array, guide: Guide, facts: Facts, link: Link, order: int, level: int) -> Array:
    """A mesh made for a cubic -log density, adapted to the order, the link and the facts."""
    lower, upper = float(facts.lower[0]), float(facts.upper[0])
    pressing = tuple(bound for bound in facts.statistics if level or not _is_slack(bound, guide))
    marks = fact_landmarks(replace(facts, statistics=pressing), with_references=False)
    marks = marks[(marks > lower) & (marks < upper)]
    points = _beyond(points, marks, lower, upper)
    for near in facts.divergences:
        points = covering(points, np.clip(near.landmarks[:, 0], lower, upper))
    if level:
        points = _beyond(
            points, points[len(points) // 2] + 2.0**level * (points - points[len(points) // 2]), lower, upper
        )
    parts = np.full(len(points) - 1, max(4 - order, 1))
    if not link.is_log:  # a polynomial follows a density through a fall of about one nat
        log_density = guide.tempered(points)
        notable = np.maximum(log_density[1:], log_density[:-1]) > np.median(log_density) - 10
        parts = np.maximum(parts, np.ceil(np.minimum(np.abs(np.diff(log_density)), 3)).astype(int) * notable)
    points = subdivide(points, parts)
    cell = points.searchsorted(marks)
    crowded = marks[np.bincount(cell, minlength=1)[cell] > (0 if level else 1)]
    if len(crowded):
        points = _graded(_through(points, crowded[:: -(-len(crowded) // (60 << level))]))
    for _ in range(level):
        if len(points) <= _REFINED_CELLS // 2:
            points = subdivide(points, 2)
    # A second derivative in a sliver of a cell is all rounding error.
    sliver = 1e-5 * guide.frame[1] if any(bound.order == 2 for bound in facts.derivatives) else 0.0
    keep = gaps_of(points) > sliver + 1e3 * EPS * np.abs(points[1:])
    return np.concatenate(
        [points[:1], points[1:-1][keep[1:] & (points[1:-1] > points[0] + sliver)], points[-1:]]
    )


def _is_slack(bound: StatisticBound, guide: Guide) -> bool:
    """Whether the guide meets a one-sided limit with a kink. If so, the mesh ignores the limit."""
    if np.isfinite([bound.lower, bound.upper]).all() or not len(bound.kinks):
        return False
    x, masses = guide.nodes
    return bool(bound.lower <= bound.measure(x[:, None], masses).value <= bound.upper)


def _mirrored(points: Array, centre: float, keep_all: bool) -> Array:
    distances = np.sort(np.abs(points - centre))[::-1]
    if keep_all:
        distances = distances[np.append(True, -np.diff(distances) > 1e-9 * distances[0])]
        distances = np.where(distances > 1e-9 * distances[0], distances, 0)
    else:
        distances = thinned(np.union1d(distances[::2], 0))
    mirrored = np.unique([centre - distances, centre + distances])
    far_end = np.argmax(np.abs(points[[0, -1]] - centre))
    mirrored[-far_end], mirrored[far_end - 1] = points[-far_end], 2 * centre - points[-far_end]
    if np.isclose(mirrored[far_end - 1], points[far_end - 1], 0, 1e-9 * distances.max()):
        mirrored[far_end - 1] = points[far_end - 1]
    return mirrored


def _tail(space: SplineSpace, guide: Guide, facts: Facts, link: Link, side: int, preferred: str) -> Tail:
    """The preferred kind of tail, unless some fact calls for another."""
    end, direction = space.mesh.breakpoints[-side], 2 * side - 1
    centre, spread = guide.frame
    length = max(direction * (end - centre), spread)
    # The whole density can dwarf the detail at one of its ends.
    cell = space.mesh.widths[-side]
    fall = gaps_of(guide.tempered(np.array([end, end - direction * cell])))[0]
    length = min(length, _LONGEST_FALL * cell / max(fall, 1e-9))
    if not link.is_log:
        near, far = guide.tempered(end + direction * length * np.array([0, 0.1]))
        usual = float(0.1 * length / np.clip(near - far, 0.1, 3))
        return Tail("decay", allowed_decay(facts, side, usual, length))
    bounds = [(bound.order, bound.outward_limits(side)) for bound in on_tail(facts.derivatives, facts, side)]
    limits = [(order, *pair) for order, pair in bounds if pair]
    functions = [envelope for envelope in on_tail(facts.envelopes, facts, side) if not envelope.constant]
    far_heights = [
        (envelope.is_floor, envelope.height(np.array([[end + 2e3 * direction * length]]))[0])
        for envelope in functions
    ]
    fastest = max((growth(bound, end, direction * length) for bound in facts.statistics), default=0.0)
    may_bend = space.order >= 2 and all(
        upper == np.inf if order == 1 else upper > 0 for order, _, upper in limits
    )
    must_bend = np.isinf(fastest) or any(order == 2 and lower > 0 for order, lower, _ in limits)
    must_bend |= any(not is_floor and height <= 0 for is_floor, height in far_heights)
    if any(tail.side == side for tail in facts.tails) or any(
        is_floor and height > 0 for is_floor, height in far_heights
    ):
        kind = "power"
    elif may_bend and (
        must_bend or (preferred == "quadratic" and not any(is_floor for is_floor, _ in far_heights))
    ):
        kind = "quadratic"
    else:
        kind = (
            "power"
            if preferred == "power" and not (np.isinf(fastest) or must_be_light(facts, side) or functions)
            else "linear"
        )
    return Tail(allowed_tail(facts, side, kind, end, length), float(length))
