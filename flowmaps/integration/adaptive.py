"""Adaptive cubature over the normal's space in one or two dimensions.

It finds kinks and jumps by itself, declared or not. The grid is shifted and turned at random, so that
the cells' errors along a kink are independent and cancel, and so that no two calls share their points.
"""

from functools import reduce
from itertools import product

import numpy as np

from episplines.inputs import Array
from flowmaps.integration.gauge import Estimate, Gauge, Integrands, Nodes
from flowmaps.maps.base import normal_logpdf, squared_norms
from flowmaps.maps.flow import Flow

RADIUS = 10.0
_FIRST_SIDE = {1: 1 / 32, 2: 1.0}
_MOST_ROUNDS = 60
# Both rules use a cell's corners, so that no straight jump can cross it unseen.
_BOOLE, _SIMPSON = np.array([7, 32, 12, 32, 7]) / 90, np.array([1, 0, 4, 0, 1]) / 6


def integrate_adaptively(
    flow: Flow, integrands: Integrands, pilot: Nodes, wanted: Array, budget: int, rng: np.random.Generator
) -> Estimate:
    """Split cells until the errors are as `wanted`, whose last entry is for the mass outside the holes."""
    dimension = pilot.gauge.x.shape[1]
    fine, coarse = (reduce(np.multiply.outer, [rule] * dimension).ravel() for rule in (_BOOLE, _SIMPSON))
    stencil = np.array(list(product(np.linspace(0, 1, 5), repeat=dimension)))
    children = np.array(list(product((0, 0.5), repeat=dimension)))
    turn = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]

    def examine(corners: Array, sides: Array) -> list[Array]:
        y = (corners[:, None] + sides[:, None, None] * stencil) @ turn
        x = integrands.pull_back(flow, y.reshape(-1, dimension))
        masses = np.exp(normal_logpdf(y)) * sides[:, None] ** dimension
        # The gap between the rules is mostly Simpson's error: on a jump, about three times Boole's.
        gaps = (_integrands(integrands, pilot, x).reshape(-1, *masses.shape) * masses) @ (fine - coarse) / 2
        return [corners, sides, x.reshape(y.shape), y, masses * fine, gaps.T**2]

    side = _FIRST_SIDE[dimension]
    corners = np.array(list(product(np.arange(-RADIUS - side, RADIUS, side), repeat=dimension)))
    corners = corners[squared_norms(corners + side) < RADIUS**2] + side * rng.random(dimension)
    cells = examine(corners, np.full(len(corners), side))
    for _ in range(_MOST_ROUNDS):
        corners, sides, *_, squares = cells
        split = _worst(squares, wanted)
        if not split.any() or (len(sides) + split.sum() * (len(children) - 1)) * len(fine) > budget:
            break
        smaller = (corners[split, None] + sides[split, None, None] * children).reshape(-1, dimension)
        added = examine(smaller, np.repeat(sides[split] / 2, len(children)))
        cells = [np.concatenate([old[~split], new]) for old, new in zip(cells, added, strict=True)]
    *_, x, y, masses, squares = cells
    nodes = integrands.nodes_at(x.reshape(-1, dimension), y.reshape(-1, dimension), masses.ravel())
    errors = np.sqrt(squares.sum(axis=0))[:-1] / nodes.reading.share_kept
    return Estimate(nodes.reading.values, errors, nodes.reading.share_kept, nodes, masses.size)


def _integrands(integrands: Integrands, pilot: Nodes, x: Array) -> Array:
    """Each statistic's centred influence at x, and then the indicator of missing the holes."""
    gauge = Gauge(integrands, np.concatenate([x, pilot.gauge.x]))
    reading = gauge.read(np.concatenate([np.zeros(len(x)), pilot.masses]))
    return np.vstack([reading.centred(slice(len(x))), np.ones(len(x))]) * gauge.kept[: len(x)]


def _worst(squares: Array, wanted: Array) -> Array:
    """The cells that hold most of the squared error of each integral that is not yet good enough."""
    totals = squares.sum(axis=0)
    failing = np.flatnonzero(totals > wanted**2)
    shares = squares[:, failing] / totals[failing]
    nearly_there = totals[failing] < 3 * wanted[failing] ** 2
    return np.any(shares >= np.where(nearly_there, 0.5, 0.1) * np.sum(shares**2, axis=0), axis=1)
