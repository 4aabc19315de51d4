"""The one compiler from pointwise facts to conditions on a spline's parameters, in either dimension."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from episplines.constraints import records
from episplines.constraints.admissible.line import stretches
from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.cubature import grid_points
from episplines.numerics.matrices import DENSE_SIZE, Matrix, by_size, dense, row_sizes, scaled, stack
from episplines.numerics.quadrature import gauss, subdivide
from episplines.solvers.cones import Cones
from episplines.solvers.problem import Region, Rows
from episplines.splines.blocks import Blocks, Bounds, hessian_blocks, stacked
from episplines.splines.domains import Domain
from episplines.splines.heights import floor_conditions
from episplines.splines.plane import kron

Reading = Literal["log", "identity", "spline"]
"""What the facts are about: the density exp(-s), the density s, or a spline that is no density."""

_SOFT_DIRECTIONS = np.pi * np.arange(6) / 6
_AS_GOOD_AS_HARD = 1e8
"""No soft row is larger. Beside a pole one can be so large that the square of its miss overflows."""
_TAIL_PIECES = 2.0 ** np.arange(-2, 5)


class Condition(NamedTuple):
    """What makes one fact hold. Times `unit`, a miss of its `bounds` is in standard units."""

    fact: records.Fact | None
    bounds: Sequence[Bounds]
    blocks: Sequence[Blocks] = ()
    unit: float = 1.0


@dataclass(frozen=True, eq=False)
class Compiler:
    """Limits that are checked only at points are tightened by the share `margin`.

    A fit on the line gives its quadrature's `edges`, between which a bound that is a function is sampled.
    """

    domain: Domain
    facts: Facts
    reading: Reading
    margin: float = 0.0
    edges: Array | None = None

    @property
    def is_log(self) -> bool:
        return self.reading == "log"

    def conditions(self) -> Iterator[Condition]:
        """One for each bound on a derivative or on the height, and for each peak whose mode is known."""
        yield from map(self.derivative, self.facts.derivatives)
        yield from map(self.envelope, self.facts.envelopes)
        yield from (self.peak(peak) for peak in self.facts.peaks if peak.mode is not None)

    def ties(self, form: Callable[[Matrix], Matrix] = dense) -> Matrix | None:
        """Rows that the parameters must keep at exactly zero."""
        ties = [*map(self._symmetry, self.facts.symmetries), *self._periodicity(), *self._vanishing()]
        return stack([form(rows) for rows in ties]) if ties else None

    def region(self, first: Sequence[Rows], scale: Array, size: float) -> Region:
        """`first` and the conditions, for a driver whose objective is an average over `size` observations."""
        many = len(self.domain.lines) == 2 and (len(scale) > DENSE_SIZE or bool(self.facts.envelopes))
        form = sparse.csr_array if many else by_size
        region = as_region(list(self.conditions()), self.ties(form), scale, size, form)
        rows = [*(rows for rows in first if rows.matrix.shape[0]), *region.rows]
        return replace(region, rows=rows, sparse_rows=many)

    def boxes(self, region: records.Box) -> Iterator[records.Box]:
        """The parts of a region in which the density can be positive. In 2-D, holes are left in."""
        if self.facts.dimension == 1:
            for lower, upper in stretches(region, self.facts):
                yield replace(region, lower=np.array([lower]), upper=np.array([upper]))
            return
        low, high = np.maximum(region.lower, self.facts.lower), np.minimum(region.upper, self.facts.upper)
        if np.all(low < high):
            yield replace(region, lower=low, upper=high)

    def derivative(self, bound: records.DerivativeBound) -> Condition:
        """A bound on a derivative, which must be linear in the spline."""
        domain = self.domain
        limits = (bound.lower, bound.upper) if self.reading == "spline" else bound.limits_on(self.is_log)
        assert limits
        lower, upper = limits
        if self.facts.families and lower < upper:
            lower, upper = limits + np.nan_to_num(np.abs(limits), posinf=0) * [self.margin, -self.margin]
        exempt = [] if bound.through_jumps else [jump.at for jump in self.facts.jumps]
        bounds: list[Bounds] = []
        blocks: list[Blocks] = []
        for box in self.boxes(bound.region):
            linear, curved = domain.bound(replace(bound, lower=lower, upper=upper, region=box), exempt)
            bounds += linear
            if curved and bound.weight is not None:
                bounds += self._curvatures(box, lower, upper)
            else:
                blocks += curved
        is_hessian = bound.order == 2 and bound.axis is None and len(domain.lines) == 2  # standard already
        length = 1.0 if is_hessian else domain.lengths[bound.axis if bound.axis is not None else ...].min()
        return Condition(bound, bounds, blocks, self._height_unit * length**bound.order)

    def _curvatures(self, box: records.Box, lower: float, upper: float) -> Iterator[Bounds]:
        """Cones cannot give way, so a soft bound on the Hessian is one on the curvature in six directions."""
        a, b, c, _ = hessian_blocks(self.domain.basis, (box.lower, box.upper))
        for u, v in zip(np.cos(_SOFT_DIRECTIONS), np.sin(_SOFT_DIRECTIONS), strict=True):
            length = np.sum((self.domain.basis.frame.inverse @ [u, v]) ** 2)
            yield Bounds(u * u * a + 2 * u * v * b + v * v * c, lower * length, upper * length)

    @property
    def _height_unit(self) -> float:
        return self.domain.volume if self.reading == "identity" else 1.0

    def peak(self, peak: records.Peak) -> Condition:
        """On the line, a rise and then a fall. In 2-D the spline is convex, so it need only be level."""
        assert peak.mode is not None
        region = peak.region
        if len(self.domain.lines) == 2:
            box = next(self.boxes(region), region)
            slopes = sparse.vstack([self.domain.rows(peak.mode[None], k) for k in ((1, 0), (0, 1))])
            lower = np.where(peak.mode >= box.upper, -np.inf, 0)  # at a bound it may rise inward
            return Condition(peak, [Bounds(slopes, lower, np.where(peak.mode <= box.lower, np.inf, 0))])
        found = [self.derivative(bound) for bound in peak.slopes()]
        return Condition(peak, [*found[0].bounds, *found[1].bounds], (), found[0].unit)

    def envelope(self, envelope: records.Envelope) -> Condition:
        """A floor or a ceiling. For a spline that is no density, it holds on the mesh."""
        bounds = [self._heights(envelope, box) for box in self.boxes(envelope.region)]
        return Condition(envelope, [found for found in bounds if found], (), self._height_unit)

    def _heights(self, envelope: records.Envelope, box: records.Box) -> Bounds | None:
        domain, sign = self.domain, 1 if envelope.is_floor != self.is_log else -1
        is_certain = envelope.constant and len(domain.lines) == 1 and not self.facts.families
        margin = 0.0 if is_certain else self.margin if envelope.is_floor else -self.margin

        def floor(points: Array) -> Array:
            """The least that sign * s may be."""
            heights = envelope.height(np.clip(points, box.lower, box.upper)) * (1 + margin)
            if self.reading == "spline":
                return sign * heights
            # Far out, a height that has underflowed to zero says nothing more than its neighbours did.
            ends = np.array([line.landmarks[[0, -1]] for line in domain.lines]).T
            u = domain.to_mesh(points)
            counts = np.all((u > ends[0]) & (u < ends[1]), axis=1) & (not self.is_log and sign < 0)
            values = -np.log(np.maximum(heights, 1e-300)) if self.is_log else heights
            return np.where((heights > 1e-250) | counts, sign * values, -np.inf)

        edges = self._pieces(box)
        if min(map(len, edges)) < 2:
            return None
        if is_certain:
            ends = edges[0][[0, -1]] if self.reading == "spline" else (box.lower[0], box.upper[0])
            rows, at = domain.basis.hull(0, *ends, parts=2)
            limits = floor(at[:, None])
        elif self.edges is not None:
            inner = np.setdiff1d(subdivide(edges[0], 10), edges[0])
            beside = np.nextafter(edges[0][:-1], np.inf), np.nextafter(edges[0][1:], -np.inf)
            at = np.unique(np.concatenate([inner, *beside]))
            rows, limits = (
                (domain.basis.rows if self.facts.families else domain.basis.matrix)(at),
                floor(at[:, None]),
            )
        else:
            rows, limits = floor_conditions(domain.lines, edges, lambda u: floor(domain.from_mesh(u)))
            rows = rows @ domain.lift
            if self.reading == "identity" and sign < 0:  # a polynomial under a ceiling may dip below zero
                limits = np.minimum(limits, 0.0)
        asked = limits > -np.inf
        return Bounds(sign * rows[asked], limits[asked], np.inf)

    def _pieces(self, box: records.Box) -> list[Array]:
        """On each axis, the edges of the pieces on which a height is followed."""
        lower, upper = self.domain.box(box)
        if self.edges is not None:
            return [np.unique(np.clip(self.edges, lower[0], upper[0]))]
        pieces = []
        for axis, line in enumerate(self.domain.lines):
            parts = 4 if len(lower) == 1 else 1 if line.space.mesh.cells > 14 else 2
            points = [subdivide(line.landmarks, parts)]
            for side, tail in enumerate(line.tails):
                if tail and self.reading != "spline":
                    points.append(line.landmarks[-side] + (2 * side - 1) * tail.length * _TAIL_PIECES)
            pieces.append(np.unique(np.clip(np.concatenate(points), lower[axis], upper[axis])))
        return pieces

    def _symmetry(self, symmetry: records.Symmetry) -> Array:
        """Rows that make the spline equal its mirror image, wherever both are on the mesh."""
        domain = self.domain
        if self.facts.families:
            at = domain.basis.bulk[1:-1, None]
            return domain.basis.rows(at[:, 0]) - domain.basis.rows(symmetry.mirror(at)[:, 0])
        centre = domain.to_mesh(symmetry.centre[None])[0]
        spaces = [line.space for line in domain.lines]
        if all(spaces[axis].is_symmetric(centre[axis]) for axis in symmetry.axes):
            numbers = np.arange(domain.lift.shape[0]).reshape([space.size for space in spaces])
            images = np.flip(numbers, symmetry.axes).ravel()
            first = np.flatnonzero(numbers.ravel() < images)
            return domain.lift[first] - domain.lift[images[first]]
        nodes = []
        for axis, space in enumerate(spaces):
            edges = space.mesh.breakpoints
            if axis in symmetry.axes:
                images = 2 * centre[axis] - edges
                edges = np.unique(
                    np.clip([*edges, *images], max(edges[0], images[-1]), min(edges[-1], images[0]))
                )
                edges = edges[np.diff(edges, prepend=-np.inf) > 1e-9 * space.mesh.widths.min()]
            nodes.append(gauss(edges, space.order + 1)[0])
        points = domain.from_mesh(grid_points((nodes[0], nodes[1])) if len(nodes) == 2 else nodes[0][:, None])
        gaps = domain.rows(points) - domain.rows(symmetry.mirror(points))
        sizes, directions = np.linalg.eigh((gaps.T @ gaps).toarray())
        return directions[:, sizes > 1e-13 * max(sizes[-1], 1)].T

    def _periodicity(self) -> Iterator[Array]:
        for circle in self.facts.periods[:1]:
            basis = self.domain.basis
            if not any(jump.at in (circle.lower[0], circle.upper[0]) for jump in self.facts.jumps):
                for derivative in range(basis.space.order):
                    yield np.diff(basis.rows(basis.landmarks[[0, -1]], derivative), axis=0)

    def _vanishing(self) -> Iterator[Array]:
        """Finite Fisher information needs a double zero along each bound."""
        domain, facts = self.domain, self.facts
        ends = domain.box(records.Box(None, None, facts.lower, facts.upper))  # type: ignore[arg-type]
        for axis, side in product(range(facts.dimension), (0, 1)):
            asked = any(bound.vanishing and bound.axis in (None, axis) for bound in facts.informations)
            if asked and np.isfinite((facts.lower, facts.upper)[side][axis]):
                at, inward = ends[side][[axis]], ("right", "left")[side]
                rows = np.vstack([domain.lines[axis].rows(at, k, inward) for k in (0, 1)])
                if facts.dimension == 2:
                    pair = rows, np.eye(domain.lines[1 - axis].size)
                    rows = kron(*pair[:: 1 - 2 * axis]) @ domain.lift
                yield rows


def as_region(
    conditions: Sequence[Condition],
    ties: Array | None,
    scale: Array,
    size: float = 1.0,
    form: Callable[[Matrix], Matrix] = dense,
) -> Region:
    """The conditions as the driver takes them. Each fact is one block of rows, so it gives way as a whole."""
    rows, cones = [], []
    for fact, bounds, blocks, unit in conditions:
        matrix, lower, upper = stacked(bounds, len(scale), form)
        if len(lower):
            softness = fact.softness(size) if fact else np.inf
            units = np.full(len(lower), unit)
            if softness < np.inf:
                units /= np.maximum(row_sizes(matrix * scale) * (unit / _AS_GOOD_AS_HARD), 1)
            ceiling = upper * units if np.isfinite(upper).any() else np.inf
            rows.append(Rows(scaled(matrix, units[:, None]), lower * units, ceiling, fact, softness))
        cones += [(*block.as_cones(), fact) for block in blocks]
    return Region(rows, Cones.joined(cones, scale) if cones else None, ties)
