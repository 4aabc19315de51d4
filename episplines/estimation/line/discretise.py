"""A 1-D fit's quadrature, objective and starting point on a given basis."""

from functools import cache
from typing import Any

import numpy as np

from episplines.constraints.admissible.line import fact_landmarks
from episplines.constraints.facts import Facts
from episplines.errors import InputError
from episplines.estimation.line.atoms import Atoms
from episplines.estimation.line.visibility import MassLikelihood
from episplines.estimation.objective import (
    IdentityLikelihood,
    IntervalLikelihood,
    LogLikelihood,
    Penalty,
    Summand,
)
from episplines.inputs import Array
from episplines.numerics.matrices import DENSE_SIZE, diagonal
from episplines.numerics.pooling import pooled
from episplines.numerics.quadrature import gauss, subdivide
from episplines.numerics.vectors import distinct, gaps_of
from episplines.observations.lattice import Lattice
from episplines.observations.sample import Sample
from episplines.pilots.line.guide import Guide, moments
from episplines.solvers.interior import newton_step
from episplines.splines.families import FamilyBasis
from episplines.splines.grid import Design, Grid
from episplines.splines.line import LineBasis
from episplines.splines.links import Link

MAX_INTERVAL_ENDS = 20_000
_NODES = 8
_TAIL_EDGES = {
    "decay": 2.0 ** np.arange(0, 7),
    "linear": 2.0 ** np.arange(-4, 12),
    "quadratic": 2.0 ** np.arange(-4, 12),
    "power": np.concatenate([2.0 ** np.arange(-2, 6), 4.0 ** np.arange(3, 16), 16.0 ** np.arange(8, 50)]),
    "family": 2.0 ** np.arange(-4, 40),
}
_BINS_IN_CELL = 64


def panel_edges(
    basis: Any, guide: Guide, facts: Facts, sample: Sample | None, support: tuple[float, float]
) -> Array:
    """Panels on which a Gauss rule resolves the guide, every fact, and `sample`'s intervals."""
    marks = basis.landmarks
    log_density = guide.tempered(marks)
    notable = np.maximum(log_density[1:], log_density[:-1]) + np.log(gaps_of(marks)) > -25
    pieces = [subdivide(marks, 1 + (np.minimum(np.abs(gaps_of(log_density)), 24) // 4).astype(int) * notable)]
    for side, direction in enumerate((-1, 1)):
        if marks[-side] != support[side]:
            tail = basis.tails[side]
            kind, length = (tail.kind, tail.length) if tail else ("family", np.ptp(guide.breakpoints))
            pieces.append(marks[-side] + direction * length * _TAIL_EDGES[kind])
    pieces += [fact_landmarks(facts), np.array(support)]
    if isinstance(basis, FamilyBasis):
        pieces.append(basis.own_edges)
    if len(marks) < 12:  # a few cells can hold any detail
        pieces.append(guide.breakpoints)
    if sample and not sample.is_exact:
        ends = np.unique(np.concatenate([*sample.intervals[:2], *sample.windows[:2]]))
        if len(ends) > MAX_INTERVAL_ENDS:
            raise InputError(
                f"the intervals have {len(ends)} different ends, and the limit with a Family or a numeric "
                f"smoothing is {MAX_INTERVAL_ENDS}; round the ends, or use smoothing='auto'"
            )
        pieces.append(ends)
    edges = np.concatenate(pieces)
    return distinct(edges[np.isfinite(edges) & (edges >= support[0]) & (edges <= support[1])])


def make_grid(basis: Any, edges: Array, facts: Facts, lattice: Lattice | None = None) -> Grid:
    """The Gauss rule on `edges`, or the sum over a lattice, with no weight in the exclusions."""
    x, weights = lattice.rule(edges) if lattice else gauss(edges, _NODES)
    points = x[:, None]
    rows = basis.matrix if isinstance(basis, LineBasis) else basis.rows
    slope = cache(lambda _: Design(rows(x, 1)))
    return Grid(points, weights * facts.allows(points), Design(rows(x)), slope)


def imitate(basis: LineBasis, grid: Grid, link: Link, log_density: Array) -> tuple[Array, Array]:
    """Coefficients that follow `log_density` on the grid, and the size of a notable change in each."""
    x, design = grid.points[:, 0], grid.design
    density = np.exp(log_density)
    inside = (x >= basis.landmarks[0]) & (x <= basis.landmarks[-1])
    weights = inside * (grid.weights * density + 1e-2 / np.count_nonzero(inside))
    rough = np.interp(basis.space.greville, x, log_density)
    if link.is_log:
        rough, target, scale = -rough, -log_density, np.ones(basis.size)
    else:
        knots, order = basis.space.knots, basis.space.order
        rough, target = np.exp(rough), density
        scale = rough + 0.02 * (order + 1) / basis.size / (knots[order + 1 :] - knots[: -order - 1])
        weights = weights / np.where(inside, design.apply(scale), 1) ** 2
    gram = design.gram(weights) + diagonal(1e-12 / scale**2)  # a lattice can leave a function no point to see
    best = rough + newton_step(gram, design.pull(weights * (design.apply(rough) - target)))
    return best if link.is_log else np.maximum(best, 0.3 * rough), scale


def falling_tails(basis: LineBasis, coefficients: Array) -> Array:
    """`coefficients` plus as much of a bowl as gives each tail a finite mass: a start must have one."""
    greville = basis.space.greville
    for side, tail in enumerate(basis.tails):
        if tail and tail.kind != "decay":
            decay, bend = basis.end_rows[side, 1:] * tail.length
            for row, least in ((decay, 1.2), (bend, 0.0))[: 1 + (tail.kind == "quadratic")]:
                if not row @ coefficients < least:
                    continue
                # The bowl starts at the middle coefficient: on a graded mesh the mean lies far to one side.
                outward = (2 * side - 1) * (greville - np.median(greville)) / tail.length
                bowl = (
                    np.maximum(outward, 0) ** 2
                    if basis.size > 4
                    else outward ** min(basis.space.order or 1, 2)
                )
                if row @ bowl > 0:
                    coefficients = coefficients + bowl * (least - row @ coefficients) / (row @ bowl)
    return coefficients


def data_objective(
    basis: Any, smooth: Grid, grid: Grid, atoms: Atoms, link: Link, sample: Sample, smoothing: float | None
) -> list[Summand]:
    """Minus the sample's log-likelihood, plus `smoothing` times the roughness in standard units.

    `grid` is the `smooth` one with the atoms.
    """
    size, deviation, x = sample.size, moments(sample)[1], grid.points[:, 0]
    parts: list[Summand] = []
    if link.is_log:
        mean_row = np.append(basis.total(sample.points, sample.counts), np.zeros(len(atoms))) / size
        parts.append(LogLikelihood(mean_row, 1 - sample.windows.counts.sum() / size))
    else:
        points, counts = _binned(sample, basis.landmarks)
        design = Design(atoms.padded(basis.matrix(points)))
        parts.append(IdentityLikelihood(design, counts / size, 1e-13 / deviation))
    windows, nodes = sample.windows._replace(counts=-sample.windows.counts), atoms.nodes(smooth)
    lower, upper, counts = map(np.concatenate, zip(sample.intervals, windows, strict=True))
    first, last = np.hstack([np.searchsorted(x, [lower, upper], "right"), [nodes, nodes + 1]])
    if len(first):
        parts.append(IntervalLikelihood(first, last, np.append(counts, sample.atom_counts) / size))
    if sample.noise:
        noise = sample.noise.pooled
        parts.append(MassLikelihood(noise.kernel(x), noise.counts / size))
    if smoothing:
        derivative = min(basis.space.order + 1, 3)
        unit = deviation ** (derivative - 0.5 + (not link.is_log)) * np.sqrt(smoothing / size)
        root = atoms.padded(basis.space.roughness_root(derivative, dense=basis.size <= DENSE_SIZE) * unit)
        parts.append(Penalty(root, np.zeros(root.shape[1])))
    return parts


def _binned(sample: Sample, breakpoints: Array) -> tuple[Array, Array]:
    """The exact points or, if they are many, their means in narrow bins that no breakpoint crosses."""
    edges = subdivide(breakpoints, max(min(_BINS_IN_CELL, 20_000 // len(breakpoints)), 2))
    if len(sample.points) <= max(len(edges), 5000):
        return sample.points, sample.counts
    means, counts = pooled([edges], sample.points[:, None], sample.counts)
    return means[:, 0], counts
