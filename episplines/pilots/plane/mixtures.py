"""A normal, a Student t, and mixtures of normals, in every view.

Each mixture takes a fixed number of EM steps from a fixed start, and none is thrown away, so that the set
moves continuously with the data. The starts are their own mirror images.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np
from scipy.special import gammaincinv

from episplines.inputs import Array
from episplines.numerics.cubature import grid_points
from episplines.numerics.mixtures import NORMAL, Mixtures, monomials
from episplines.pilots.plane.candidate import Candidate
from episplines.pilots.plane.normals import Normals
from episplines.pilots.plane.prior import Shapes
from episplines.pilots.plane.strays import Bulk
from episplines.pilots.plane.views import View

_LADDER = {(2, 1): 8, (3, 1): 15, (3, 2): 50, (4, 3): 400, (6, 4): 5000}
"""Grids of components, each with the number of observations from which it is tried."""
_ONE_BATCH = 50_000
"""Up to this many shares, filling every mixture out to the largest costs less than a batch for each size."""
_FREEDOM = 4.0
_STRATA = np.array([0, 0.02, 0.15, 0.55, 1])
"""A Student t is a normal of random precision, which is cut at these of its quantiles."""


class _Students(Mixtures):
    """Each component predicts as a Student t of the plane."""

    precision = np.float32  # plenty for a share or a score, and logarithms are four times as quick

    def log_terms(self, distances: Array, less: Array | float = 0.0) -> Array:
        heights, powers, widths = self._shapes_without(less) if np.ndim(less) else self._shapes
        terms = _log1p(distances / widths)
        terms *= powers
        terms += heights
        return terms

    @cached_property
    def _shapes(self) -> list[Array]:
        return self._shapes_without(0.0)

    def _shapes_without(self, less: Array | float) -> list[Array]:
        shares, freedom, factors = self.student(less)
        volumes = (np.log(2 * np.pi) + self.log_determinants[..., None] / 2).astype(shares.dtype)
        with np.errstate(divide="ignore"):
            parts = np.log(shares / factors) - volumes, -1 - freedom / 2, freedom * factors
        return [part.astype(self.precision, copy=False) for part in parts]


def _log1p(x: Array) -> Array:
    """log(1 + x), which overwrites x. NumPy's own is slow, so this mends the rounding of the sum."""
    total = x + 1
    x -= total - 1
    x /= total
    x += np.log(total, out=total)
    return x


def mixture_candidates(bulk: Bulk, views: Sequence[View], shapes: Shapes) -> Iterator[Candidate]:
    """The single components, then the mixtures of each size."""
    seen = [view.warp(bulk.points) for view in views]
    features = np.array([monomials(z) for z, _ in seen])
    stretches = [np.sum(bulk.counts * log_stretch) for _, log_stretch in seen]

    def settled(
        names: Sequence[str], kinds: Array, starts: Sequence[Array], sweeps: int
    ) -> Iterator[Candidate]:
        """Every view's mixtures as one batch. Each of `starts` has shares: (view, component, point)."""
        sizes = np.array([start.shape[1] for start in starts])
        shares = np.zeros((len(views), len(starts), sizes.max(), len(bulk.counts)), np.float32)
        for index, start in enumerate(starts):
            shares[:, index, : sizes[index]] = start
        points, tiled = features.repeat(len(starts), axis=0), np.tile(kinds, (len(views), 1))
        real = np.arange(sizes.max()) < np.tile(sizes, len(views))[:, None]
        batch = _Students.settled(tiled, points, bulk.counts, np.concatenate(shares), sweeps, real)
        fitted = batch.logpdf(points) @ bulk.counts
        optimism = fitted - batch.held_out(points, bulk.own) @ bulk.counts
        weights, means, covariances = _as_normals(batch)
        for view, stretch, own in zip(
            views, stretches, np.arange(len(real)).reshape(len(views), -1), strict=True
        ):
            whole = Normals(view, *(np.concatenate(part[own]) for part in (weights, means, covariances)))
            masses = np.maximum((whole.weights * whole.masses).reshape(len(own), -1).sum(axis=1), 1e-9)
            for row, name, mass in zip(own, names, masses, strict=True):
                kept = slice(np.count_nonzero(weights[row]))
                part = Normals(view, weights[row, kept] / mass, means[row, kept], covariances[row, kept])
                score = fitted[row] + stretch - bulk.size * np.log(mass)
                kind = f"{name} in {view.name}"
                yield Candidate(kind, part, score, optimism[row] + view.optimism, 1 / names.count(name))

    singles = np.array([(2.0, freedom, shapes.single_widening) for freedom in (NORMAL, _FREEDOM)])
    yield from settled(["a normal", "a Student t"], singles, [np.ones((len(views), 1, 1))] * 2, 4)
    sweeps, kind = (
        int(np.clip(4.5 * np.log10(bulk.size), 5, 16)),
        [shapes.pooling, NORMAL, shapes.mixture_widening],
    )
    grids = [grid for grid, least in _LADDER.items() if bulk.size > least - 0.5]
    rungs = [list(np.stack([_starts(z, grid) for z, _ in seen], axis=1)) for grid in grids]
    if rungs and rungs[-1][0].size * sum(map(len, rungs)) < _ONE_BATCH:
        rungs = [[start for rung in rungs for start in rung]]
    for starts in rungs:
        names = [f"{start.shape[1]} normals" for start in starts]
        yield from settled(names, np.tile(kind, (len(starts), 1)), starts, sweeps)


def _as_normals(batch: Mixtures) -> tuple[Array, Array, Array]:
    """The weights, means and covariances of each predictive. A lone component keeps its Student tails."""
    shares, freedom, factors = (part[..., 0] for part in batch.student())
    if shares.shape[1] == 1:
        shares = shares * np.diff(_STRATA)
        factors = factors * freedom / 2 / gammaincinv(freedom / 2, (_STRATA[1:] + _STRATA[:-1]) / 2)
    return shares, np.broadcast_to(batch.means, (*shares.shape, 2)), batch.scatters * factors[..., None, None]


def _starts(z: Array, grid: tuple[int, int]) -> Array:
    """Each point's shares in the components of each start: (start, component, point)."""
    near, centres = np.arcsinh(z) @ [1, 1j], _centres(grid)
    gaps = np.abs(near - centres[..., None]) ** 2 / np.abs(centres[:, :1] - centres[:, 1:2])[..., None]
    if grid == (2, 1):  # a core and its rim
        gaps = np.concatenate([gaps, [[np.abs(near), 1 + 0 * near.real]]])
    shares = np.exp(-6 * (gaps - gaps.min(axis=1, keepdims=True)), dtype=np.float32)
    return shares / shares.sum(axis=1, keepdims=True)


@cache
def _centres(grid: tuple[int, int]) -> Array:
    """Lines, rings and grids of that many centres, as complex numbers: (start, component)."""

    def line(count: int) -> Array:
        return 1.2 * np.linspace(-1, 1, count) * (1 - 1 / count) ** 0.5

    count = grid[0] * grid[1]
    ring, turns = np.exp(2j * np.pi * np.arange(count) / count), np.exp(0.25j * np.pi * np.arange(8))
    if count < 4:
        return np.vstack([np.outer(turns[:4], line(count)), np.outer(turns[::2], ring)[: 4 * (count > 2)]])
    table = grid_points((line(grid[0]), line(grid[1]))) @ [1, 1j]
    lines = [line(count), 1j * line(count)] * (count < 20)
    return np.array([*lines, ring, ring * np.exp(1j * np.pi / count), table, 1j * table])
