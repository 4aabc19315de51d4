"""Where Sobol points go in a mixture of standard normals, and how they learn to go where they count.

The first coordinate of a point picks one of some slabs, each of which gets as many points. A slab belongs to
one component and lies across the first row of that component's frame. As in Lepage's VEGAS, slabs are made
thin where the integrands vary within them. A flat jump then ends up inside a few very thin slabs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, special

from episplines.inputs import Array
from flowmaps.integration.points import widened_normals

_DEFENCE = 0.25  # the share of the points that stay spread as at first, for what was not seen
_TAIL_WIDENING = 1.3


class Draw(NamedTuple):
    """Points (slab, point, d) in their components' frames, and the probability that each stands for."""

    z: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """Slab i belongs to the component `owners[i]`, and lies between the two quantiles `ends[i]`.

    `frames` is (component, d, d). Across the slabs the points are spread `width` times as far as a normal's.
    """

    shares: Array
    frames: Array
    owners: Array
    ends: Array
    width: float

    @classmethod
    def even(cls, shares: Array, dimension: int, width: float) -> Self:
        frames = np.tile(np.eye(dimension), (len(shares), 1, 1))
        whole = cls(shares, frames, np.arange(len(shares)), np.tile([0.0, 1.0], (len(shares), 1)), width)
        return whole._recut(np.zeros(len(shares)), 64 << min(int(np.log2(len(shares))), 2), 1.0)

    @cached_property
    def _probabilities(self) -> Array:
        return self.shares[self.owners] * np.diff(self.ends)[:, 0]

    def draw(self, uniforms: Array) -> Draw:
        """`uniforms` are a net: a power of two of them, at least one for each slab, from a Sobol sequence."""
        order = np.empty(len(uniforms), np.intp)
        order[(uniforms[:, 0] * len(uniforms)).astype(np.intp)] = np.arange(len(uniforms))
        cube = uniforms.take(order, axis=0).reshape(len(self.ends), -1, uniforms.shape[1])
        within = self.ends[:, :1] + np.diff(self.ends) * (cube[..., 0] * len(cube) % 1)
        cube[..., 0] = np.minimum(within, 1 - 2.0**-53)
        z, masses = widened_normals(cube, np.append(1, np.full(cube.shape[2] - 1, self.width)))
        shares = self._probabilities * self.width ** (cube.shape[2] - 1) / cube.shape[1]
        return Draw(z, masses * shares[:, None])

    def placed(self, draw: Draw, means: Array, factors: Array) -> Array:
        """The points (m, d), for components with these means and Cholesky factors."""
        points = draw.z @ (self.frames @ factors.swapaxes(1, 2))[self.owners] + means[self.owners, None]
        return points.reshape(-1, points.shape[2])

    def focused(self, draw: Draw, values: Array) -> Self:
        """The slabs cut anew for integrands with these `values` (integrand, slab, point), in like units."""
        spreads = (values * draw.masses).var(axis=2).sum(axis=0) / self._probabilities**2
        # A slab whose few points missed a jump lies beside one whose points met it.
        needs = self._probabilities * np.sqrt(ndimage.gaussian_filter1d(spreads, 0.7))
        return self._recut(needs, len(needs), _DEFENCE)

    def framed(self, frames: Array) -> Self:
        return replace(self, frames=np.broadcast_to(frames, self.frames.shape))

    def turned(self, draw: Draw, values: Array) -> Array:
        """The frames turned so that their first rows run the ways in which the integrands grow.

        By Stein's identity E[z f] is the mean gradient. Across the slabs only the part of f that varies
        within one adds to it, so the better a frame is, the more exactly the next is found.
        """
        levels = (values * draw.masses).sum(axis=2) / draw.masses.sum(axis=1)
        members = self.owners == np.arange(len(self.shares))[:, None]
        means = (levels * self._probabilities) @ members.T / self.shares
        across = ((values - levels[..., None]) * draw.masses).swapaxes(0, 1) @ draw.z
        across[..., 0] += ((levels - means[:, self.owners]) * np.vecdot(draw.masses, draw.z[..., 0])).T
        slopes = np.tensordot(members, across, 1)
        matrix = slopes.swapaxes(1, 2) @ slopes
        matrix /= np.linalg.trace(matrix)[:, None, None] + 1e-300
        # The rows that no slope decides keep their order.
        turns = np.linalg.eigh(-matrix + 1e-6 * np.diag(np.linspace(0, 1, matrix.shape[1])))[1].swapaxes(1, 2)
        return np.copysign(1, turns[..., :1]) * turns @ self.frames

    def _recut(self, needs: Array, count: int, defence: float) -> Self:
        """`count` slabs of equal need, given that of each present one; a `defence` of it is spread evenly."""
        even = special.ndtr(_TAIL_WIDENING * special.ndtri(np.linspace(0, 1, 65)))
        plain = self.shares**0.7 / np.sum(self.shares**0.7)
        needs = needs / needs.sum() * (1 - defence) if 0 < needs.sum() < np.inf else np.zeros(len(needs))
        totals = np.bincount(self.owners, needs) + defence * plain
        passed = np.rint(np.cumsum([0, *totals]) / totals.sum() * (count - len(totals)))
        counts = 1 + np.diff(passed).astype(int)
        ends = []
        for owner, own in enumerate(counts):
            old = np.append(0, self.ends[self.owners == owner, 1])
            knots = np.union1d(old, even)
            need = np.interp(knots, old, np.cumsum([0, *needs[self.owners == owner]]))
            need += defence * plain[owner] * np.interp(knots, even, np.linspace(0, 1, len(even)))
            edges = np.interp(np.linspace(0, need[-1], own + 1), need, knots)
            ends.append(np.column_stack([edges[:-1], edges[1:]]))
        return replace(self, owners=np.repeat(np.arange(len(counts)), counts), ends=np.vstack(ends))
