"""The facts that hold by construction: the support, the symmetries, and the kinds of the columns."""

from dataclasses import dataclass, replace

import numpy as np

from episplines.constraints.facts import Facts, names, sources
from episplines.constraints.region import SupportRegion
from episplines.errors import InfeasibleError, InputError
from episplines.inputs import Array
from flowmaps.cells import Cells
from flowmaps.maps.flow import Flow

_MOST_IMAGES = 32


@dataclass(frozen=True, eq=False)
class Region:
    """A fit is its flow's density, averaged over mirror images, cut to the `support` and read by `cells`.

    The support is that of the latent points. No mirror, hole or wall touches an axis that has cells, so
    these apply to latent points and to values alike. Each row of `flips` holds 1 for the axes that one
    image mirrors about `centre`; the first row is all zeros.
    """

    support: SupportRegion
    centre: Array
    flips: Array
    cells: Cells

    @classmethod
    def of(cls, facts: Facts, cells: Cells) -> "Region":
        (centre, flips), stated = _mirrors(facts), facts.support
        lower, upper = facts.lower.copy(), facts.upper.copy()
        for axis in cells.axes:
            if lattice := cells.lattice(axis):
                lower[axis], upper[axis] = lattice.edge_below(lower[axis]), lattice.edge_above(upper[axis])
            else:
                lower[axis], upper[axis] = cells.span(axis, lower[axis])[0], cells.span(axis, upper[axis])[1]
        holes = _within(stated.holes, facts.lower, facts.upper)
        holes = np.sort(cls(stated, centre, flips, cells).images(holes), axis=2)
        holes = np.unique(holes.reshape(-1, 2, facts.dimension), axis=0)
        holes[:, :, cells.axes] = [[-np.inf], [np.inf]]
        normals, levels = stated.walls[:, :-1], stated.walls[:, -1]
        walls = [np.column_stack([normals * (1 - 2 * f), levels - 2 * normals @ (f * centre)]) for f in flips]
        support = SupportRegion(lower, upper, holes, np.unique(np.vstack(walls), axis=0))
        return cls(support, centre, flips, cells)

    @classmethod
    def box(
        cls, lower: Array, upper: Array, holes: Array | None = None, cells: Cells | None = None
    ) -> "Region":
        """One without mirrors or walls."""
        dimension = len(lower)
        holes = np.empty((0, 2, dimension)) if holes is None else _within(holes, lower, upper)
        support = SupportRegion(lower, upper, holes, np.empty((0, dimension + 1)))
        return cls(support, np.zeros(dimension), np.zeros((1, dimension)), cells or Cells.none(dimension))

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @property
    def is_plain(self) -> bool:
        """Whether the latent points have exactly their flow's density."""
        return len(self.support.holes) == 0 and len(self.flips) == 1

    def opened(self, axes: list[int]) -> "Region":
        """The same with no bounds on some axes."""
        is_open = np.isin(np.arange(self.dimension), axes)
        lower, upper = np.where(is_open, [[-np.inf], [np.inf]], [self.support.lower, self.support.upper])
        return replace(self, support=replace(self.support, lower=lower, upper=upper))

    def images(self, x: Array) -> Array:
        """The points' mirror images, themselves first, along a new first axis."""
        return np.stack([x, *(np.where(flip, 2 * self.centre - x, x) for flip in self.flips[1:])])

    def in_hole(self, x: Array) -> Array:
        inside = np.zeros(len(x), bool)
        for lower, upper in self.support.holes:
            inside |= np.all((x > lower) & (x < upper), axis=1)
        return inside

    def in_support(self, latent: Array) -> Array:
        """Which points lie within the bounds and the walls, in a hole or not."""
        return replace(self.support, holes=self.support.holes[:0]).allows(latent)

    def interior(self, latent: Array) -> Array:
        """The points, with any that rounding has put on or past a bound moved just inside it."""
        margin, lower, upper = self.cells.steps / 1024, self.support.lower, self.support.upper
        return np.clip(latent, np.nextafter(lower + margin, np.inf), np.nextafter(upper - margin, -np.inf))

    def observed(self, latent: Array) -> Array:
        """The values that points in the support read as."""
        return self.cells.observed(self.interior(latent))

    def logpdf(self, flow: Flow, latent: Array) -> Array:
        """The log density of the latent points, before the mass in the holes is made up for."""
        allowed, values = self.support.allows(latent), np.full(len(latent), -np.inf)
        with np.errstate(all="ignore"):  # what overflows is so far out that its density underflows
            images = np.clip(self.images(latent[allowed]), self.support.lower, self.support.upper)
            each = np.array([flow.logpdf(image) for image in images])
            values[allowed] = np.logaddexp.reduce(np.where(each < np.inf, each, -np.inf))
        return values - np.log(len(images))

    def corners(self) -> Array:
        """The least and the greatest value of each column."""
        ends = np.array([self.support.lower, self.support.upper])
        is_read = np.isfinite(ends) & np.isin(np.arange(self.dimension), self.cells.axes)
        return np.where(is_read, self.observed(np.where(is_read, ends, 0)), ends)


def tied_axes(facts: Facts) -> set[int]:
    """The axes that a symmetry, a hole or a wall ties to the rest of the support."""
    holes = _within(facts.support.holes, facts.lower, facts.upper)
    cut = np.any((holes[:, 0] > facts.lower) | (holes[:, 1] < facts.upper), axis=0)
    tied = np.flatnonzero(cut | facts.support.walls[:, :-1].any(axis=0)).tolist()
    return {*tied, *(axis for symmetry in facts.symmetries for axis in symmetry.axes)}


def _within(holes: Array, lower: Array, upper: Array) -> Array:
    return holes[np.all((holes[:, 0] < upper) & (holes[:, 1] > lower), axis=1)]


def _mirrors(facts: Facts) -> tuple[Array, Array]:
    """The common centre of the symmetries, and every combination of them."""
    centre, flips = np.full(facts.dimension, np.nan), np.zeros((1, facts.dimension), bool)
    for symmetry in facts.symmetries:
        flip = np.isin(np.arange(facts.dimension), symmetry.axes)
        if np.any(flip & np.isfinite(centre) & (centre != symmetry.centre)):
            conflict = sources(facts.symmetries)
            raise InfeasibleError(f"{names(conflict)} give one axis two centres of symmetry", conflict)
        centre[flip] = symmetry.centre[flip]
        flips = np.unique(np.vstack([flips, flips ^ flip]), axis=0)
        if len(flips) > _MOST_IMAGES:
            raise InputError(f"a flow takes symmetries that make at most {_MOST_IMAGES} mirror images")
    return np.nan_to_num(centre), flips.astype(float)
