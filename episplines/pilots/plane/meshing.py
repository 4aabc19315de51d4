"""Placing breakpoints on the two axes of a frame."""

from collections.abc import Callable

import numpy as np

from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.cubature import Pair, to_legendre
from episplines.numerics.quadrature import gauss
from episplines.numerics.vectors import mid_levels
from episplines.observations.cloud import smooth_quantiles

_NEAR = 10
_THIN = 0.85
_NODES = 6
_SPLINE_LOSS = 21
"""A cubic spline's squared error, as a multiple of that of unjoined cubics on the same cells."""


def choose_lead(area: SupportRegion, mean: Array, covariance: Array, needed: Array) -> int | None:
    """The axis that a mesh should keep while the other is sheared; None to keep both.

    An axis is worth keeping if its facts make it `needed`, or if a bound is near enough to shape the density.
    """
    deviations = np.sqrt(np.diag(covariance))
    kept = needed | np.any(np.abs(np.array([area.lower, area.upper]) - mean) < _NEAR * deviations, axis=0)
    if not kept.all():
        return int(kept[1])
    return int(needed[1] > needed[0]) if abs(covariance[0, 1]) > _THIN * np.prod(deviations) else None


def graded(ends: Array, cells: int, u: Array, counts: Array) -> Array:
    """Breakpoints between `ends` that spread out with the distance from 0, and close up where `u` crowds."""
    even = np.linspace(0, 1, 200)
    marks = _spreading(ends, len(even))
    shares, size = np.linspace(0, 1, 4 * cells + 1), counts.sum()
    crowd = np.clip(smooth_quantiles(u, counts, shares), *ends)
    # Mixed with the marks, the crowd's quantiles stay apart where the values are tied.
    crowd += 0.02 * (_spreading(ends, len(shares)) - crowd)
    at = np.union1d(marks, crowd)
    position = np.interp(at, marks, even) + 0.5 * size / (size + 200) * np.interp(at, crowd, shares)
    return _evenly(at, position, cells, ends)


def _spreading(ends: Array, count: int) -> Array:
    low, high = np.arcsinh(ends / 1.5)
    return 1.5 * np.sinh(np.linspace(low, high, count))


def _evenly(at: Array, position: Array, cells: int, ends: Array) -> Array:
    inner = np.interp(np.linspace(position[0], position[-1], cells + 1)[1:-1], position, at)
    return np.unique(np.concatenate([ends, inner]))


def sample_cells(log_density: Callable[[Pair], Array], edges: Pair) -> tuple[Array, Array]:
    """A log density at Gauss nodes in each cell, and the probability of each node."""
    (u, along_u), (v, along_v) = (gauss(axis, _NODES) for axis in edges)
    values = log_density((u, v))
    masses = np.exp(values - values.max()) * np.outer(along_u, along_v)
    return values, masses / masses.sum()


def quantiles(edges: Array, masses: Array, shares: Array) -> Array:
    """Rough quantiles on one axis, from the `masses` at its nodes."""
    nodes = gauss(edges, _NODES)[0]
    return np.interp(shares, np.concatenate([[0], mid_levels(masses), [1]]), [edges[0], *nodes, edges[-1]])


def roughness(values: Array, masses: Array) -> Array:
    """For each cell of the first axis, a share of the cells that cubics need: see `cells_for`."""
    shape = -1, _NODES, values.shape[1]
    whole = np.isfinite(values).reshape(shape).all(axis=1)
    # Far below a cell's highest value, the log of a density may be as wrong as it likes.
    floor = values.reshape(shape).max(axis=1, keepdims=True, initial=-1e300)
    terms = to_legendre(_NODES)[4:] @ (np.maximum(values.reshape(shape), floor - 25) - floor)
    errors = (terms[:, 0] ** 2 / 9 + terms[:, 1] ** 2 / 11) * masses.reshape(shape).sum(axis=1) * whole
    return (_SPLINE_LOSS * errors.sum(axis=1)) ** (1 / 9)


def cells_for(rough: Array, divergence: float) -> float:
    """How many cells bring a cubic spline within `divergence`. Each one's error goes as width^9."""
    return float((rough.sum() ** 9 / (2 * divergence)) ** (1 / 8))


def redistributed(edges: Array, rough: Array, share: float, cells: int, ends: Array, marks: Array) -> Array:
    """`cells` cells between `ends`: more than one between each two `marks`; of the rest, a `share` placed by
    roughness, and the others by distance from 0.
    """
    marks = marks[(marks > ends[0]) & (marks < ends[1])]
    at = np.unique(np.concatenate([np.clip(edges, *ends), _spreading(ends, 100), marks]))
    parts = np.interp(at, edges, np.append(0, np.cumsum(rough))), np.arcsinh(at / 1.5)
    position = np.array([share, 1 - share]) @ [part / (np.ptp(part) or 1) for part in parts]
    if len(marks) > 2:
        held = min(1.4 * (len(marks) - 2) / cells, 0.6)
        position = (1 - held) * position + held * np.interp(at, marks, np.linspace(0, 1, len(marks)))
    return _evenly(at, position, cells, ends)
