"""Integration on panels: a fixed Gauss rule for solving, and an adaptive Chebyshev rule for checking."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from episplines.inputs import Array
from episplines.numerics.vectors import distinct, gaps_of

EPS = float(np.finfo(float).eps)
UNDERFLOW = -700.0
"""A log density below which nothing can be told from zero."""

_DEGREE = 16
_MAX_PANELS = 50_000
_DOUBLINGS = 2.0 ** np.arange(300)
NODES = (1 + chebyshev.chebpts2(_DEGREE + 1)) / 2
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(2 * NODES - 1, _DEGREE)).T
_WEIGHTS = TO_CHEBYSHEV @ chebyshev.chebval(1, chebyshev.chebint(np.eye(_DEGREE + 1), lbnd=-1)) / 2


@cache
def _gauss_on_unit(count: int) -> tuple[Array, Array]:
    nodes, weights = legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def gauss(edges: Array, count: int) -> tuple[Array, Array]:
    """The nodes and weights of the `count`-point Gauss rule on each panel, along the last axis of `edges`."""
    nodes, weights = _gauss_on_unit(count)
    widths, shape = gaps_of(edges)[..., None], (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), (widths * weights).reshape(shape)


def log_integral(log_values: Array, weights: Array) -> float:
    """log(weights @ exp(log_values)), without overflow."""
    top = log_values.max()
    return float(top + np.log(weights @ np.exp(log_values - top)))


def subdivide(edges: Array, parts: int | Array) -> Array:
    """`edges` with each panel cut into equal `parts`: one count, or one for each panel."""
    starts = np.zeros(len(edges), int)
    starts[1:] = parts
    starts = starts.cumsum()
    return distinct(edges if starts[-1] < len(edges) else np.interp(np.arange(starts[-1] + 1), starts, edges))


def cover(landmarks: Array, lower: float, upper: float, logpdf: Callable[[Array], Array]) -> Array:
    """Panel edges through `landmarks` that span [lower, upper], doubling until `logpdf` underflows."""
    marks = np.concatenate([landmarks, [lower, upper]])
    marks = distinct(marks[np.isfinite(marks) & (marks >= lower) & (marks <= upper)])
    first_step = (marks[-1] - marks[0]) / 16
    floor = UNDERFLOW - min(np.log(first_step), 0.0)

    def outward(start: float, direction: int) -> Array:
        far = start + direction * first_step * _DOUBLINGS
        with np.errstate(all="ignore"):
            alive = (logpdf(far) > floor).nonzero()[0]
        return far[: 2 + (alive[-1] if len(alive) else 0)]

    left = outward(marks[0], -1)[::-1] if lower == -np.inf else marks[:0]
    right = outward(marks[-1], 1) if upper == np.inf else marks[:0]
    return np.concatenate([left, marks, right])


class Panels(NamedTuple):
    """Functions sampled on panels: `nodes` is (panels, 17) and `values` (functions, panels, 17)."""

    edges: Array
    nodes: Array
    values: Array

    @property
    def weights(self) -> Array:
        """The Clenshaw-Curtis weight of each node."""
        return gaps_of(self.edges)[:, None] * _WEIGHTS

    @property
    def integrals(self) -> Array:
        """Each function's integral."""
        return self.values @ _WEIGHTS @ gaps_of(self.edges)

    @property
    def noise(self) -> Array:
        """How far each integral can move because the nodes are rounded to floats."""
        return _rounding(self.nodes, self.values).sum(axis=1)


def _rounding(nodes: Array, values: Array) -> Array:
    return 4 * EPS * np.abs(nodes[:, -1]) * (values.max(axis=2) - values.min(axis=2))


def resolve(
    functions: Callable[[Array], Array], edges: Array, tolerance: float, local: bool = False
) -> Panels:
    """Split panels until polynomials match `functions`, which maps (m,) points to (k, m) values.

    The `tolerance` is relative to each function's absolute integral or, if `local`, to the panel's own.
    Nodes reach both ends of a panel, so that no step or kink can hide between a node and an edge.
    """
    starts, ends = edges[:-1], edges[1:]
    done: list[tuple[Array, Array, Array]] = []
    settled, count = 0.0, len(starts)
    while len(starts):
        widths = ends - starts
        nodes = starts[:, None] + widths[:, None] * NODES
        nodes[:, 0] = np.maximum(np.nextafter(starts, ends), starts + 1e-15 * widths)
        nodes[:, -1] = np.minimum(np.nextafter(ends, starts), ends - 1e-15 * widths)
        nodes = np.minimum(np.maximum(nodes, nodes[:, :1]), nodes[:, -1:])
        values = np.asarray(functions(nodes.ravel())).reshape(-1, *nodes.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.abs(values) @ _WEIGHTS * widths
            errors = np.abs(values @ TO_CHEBYSHEV[:, -2:]).sum(axis=2) * widths
            allowed = tolerance * (sizes if local else settled + sizes.sum(axis=1, keepdims=True))
            subnormal = np.maximum(1e-290, 1e-305 * widths)  # values there have lost their digits
            rough = (errors > allowed + _rounding(nodes, values) + subnormal).any(axis=0)
        if not (done or rough.any()):
            return Panels(edges, nodes, values)
        count += 3 * rough.sum()
        rough &= (widths > 64 * EPS * np.abs(ends)) & (count < _MAX_PANELS)
        done.append((starts[~rough], nodes[~rough], values[:, ~rough]))
        settled = settled + sizes[:, ~rough].sum(axis=1, keepdims=True)
        cuts = starts[rough, None] + widths[rough, None] * np.array([0, 0.25, 0.5, 0.75, 1])
        cuts[:, -1] = ends[rough]
        starts, ends = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    starts, nodes, values = (np.concatenate([part[i] for part in done], axis=i // 2) for i in range(3))
    order = np.argsort(starts)
    return Panels(np.append(starts[order], edges[-1]), nodes[order], values[:, order])


def remainders(functions: Callable[[Array], Array], start: float, last_edge: float) -> Array:
    """Each function's integral beyond `last_edge`, taken as a power of the distance from a tail's `start`.

    It is infinite if that power diverges.
    """
    distances = (last_edge - start) * np.array([0.25, 0.5, 1.0])
    with np.errstate(all="ignore"):
        inner, middle, outer = (np.atleast_2d(functions(start + distances)) * np.abs(distances)).T
        underflowed = outer == 0  # then judge by the pair before, which a diverging function outgrows
        before, last = np.where(underflowed, inner, middle), np.where(underflowed, middle, outer)
        rate = np.log2(np.abs(before / last))
        negligible = (np.abs(last) < 1e-150) | (before == 0)
        return np.where(negligible, 0.0, np.where(rate > 1e-6, outer / rate, last * np.inf))
