"""The facts that hold by construction: the support, the boxes cut out of it, and the symmetries."""

from dataclasses import dataclass

import numpy as np

from episplines.constraints.facts import Facts, names, sources
from episplines.errors import InfeasibleError, InputError
from episplines.inputs import Array

_MOST_IMAGES = 32


@dataclass(frozen=True, eq=False)
class Region:
    """A fit is its flow's density, averaged over mirror images and conditioned on missing the `holes`.

    `holes` is (k, 2, d), the two corners of each box. Each row of `flips` holds 1 for the axes that one
    image mirrors about `centre`; the first row is all zeros.
    """

    lower: Array
    upper: Array
    holes: Array
    centre: Array
    flips: Array

    @classmethod
    def of(cls, facts: Facts) -> "Region":
        corners = [
            (hole.lower, hole.upper)
            for hole in facts.exclusions
            if np.all((hole.lower < facts.upper) & (hole.upper > facts.lower))
        ]
        centre, flips = _mirrors(facts)
        region = cls(facts.lower, facts.upper, np.empty((0, 2, facts.dimension)), centre, flips)
        holes = np.sort(region.images(np.reshape(corners, (-1, 2, facts.dimension))), axis=2)
        holes = np.unique(holes.reshape(-1, 2, facts.dimension), axis=0)
        return cls(facts.lower, facts.upper, holes, centre, flips)

    @property
    def is_plain(self) -> bool:
        """Whether the fit is exactly its flow's density."""
        return len(self.holes) == 0 and len(self.flips) == 1

    def images(self, x: Array) -> Array:
        """The points' mirror images, themselves first, along a new first axis."""
        return np.stack([x, *(np.where(flip, 2 * self.centre - x, x) for flip in self.flips[1:])])

    def in_hole(self, x: Array) -> Array:
        inside = np.zeros(len(x), bool)
        for lower, upper in self.holes:
            inside |= np.all((x > lower) & (x < upper), axis=1)
        return inside

    def in_support(self, x: Array) -> Array:
        return np.all((x >= self.lower) & (x <= self.upper), axis=1)

    def interior(self, x: Array) -> Array:
        """The points, with any that rounding has put on or past a bound moved just inside it."""
        return np.clip(x, np.nextafter(self.lower, np.inf), np.nextafter(self.upper, -np.inf))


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
