"""Limits on convex integrals of the density: its Fisher information, and its distance from a reference.

The integral is cut into parts, each with a variable of its own that lies above some tangents.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from episplines.constraints import records
from episplines.constraints.facts import Facts
from episplines.constraints.records import Source
from episplines.feasibility.line.cells import Cells
from episplines.feasibility.line.implied import hard, informations, support
from episplines.feasibility.line.masses import Masses
from episplines.feasibility.rows import Rows
from episplines.inputs import Array
from episplines.numerics.quadrature import gauss

_LADDER = np.outer([-1, 1], 1.6 ** np.arange(-3, 5)).ravel()
"""Where the tangents touch, as multiples of the typical score or log ratio that the limit allows."""


class Tangents(NamedTuple):
    """Each part, as a share of the limit, is at least `constants + values @ masses[columns]`.

    `values` is (parts, tangents, entries), `columns` (parts, entries), and `constants` (parts, tangents).
    """

    values: Array
    columns: Array
    constants: Array

    def rows(self, first: int, source: Source) -> list[Rows]:
        """The rows, with the parts' variables numbered from `first`."""
        parts = first + np.arange(len(self.columns))
        values = np.concatenate([self.values, -np.ones((*self.constants.shape, 1))], axis=2)
        is_usable = (np.abs(values).max(axis=2) < 1e6) & np.isfinite(self.constants)
        columns = np.column_stack([self.columns, parts])[np.nonzero(is_usable)[0]]
        return [
            Rows(values[is_usable], columns, upper=-self.constants[is_usable], owners=[source]),
            Rows(np.ones((1, len(parts))), parts[None], upper=1.0, give=1.0, owners=[source]),
        ]


def convex_sums(facts: Facts, masses: Masses) -> Iterator[tuple[Source, Tangents]]:
    """Each such constraint, and its tangents."""
    cells = masses.cells
    if cells.size and not (facts.lattices or cells.is_inner):
        for information in informations(facts):
            yield information.source, _information(information, facts, cells)
        for divergence in [] if facts.atoms else hard(facts.divergences):
            if (
                not divergence.reference
            ):  # the terms of `Near` are convex in the density; a user's need not be
                continue
            x, weights = gauss(cells.edges, 8)
            if (
                len(divergence.landmarks) or abs(weights @ divergence.reference(x[:, None]) - 1) < 1e-4
            ):  # all seen
                yield divergence.source, _divergence(divergence, masses)


def _information(bound: records.InformationBound, facts: Facts, cells: Cells) -> Tangents:
    """For a continuous bump N, the integral of N f'^2 / f is at least that of (2 s N' - s^2 N) f, for any s.

    The bumps are the cells' polynomials, joined at the edges, and add up to 1 at most.
    """
    degree, k = cells.degree, np.arange(cells.degree + 1)
    # Row j holds the derivative of polynomial j, raised back to the same degree.
    slopes = np.diag(2.0 * k - degree) + np.diag(degree - k[:-1], -1) - np.diag(k[1:], 1)
    is_joined = cells.links(*support(facts), np.array([jump.at for jump in facts.jumps]))[
        degree :: degree + 1
    ]
    cell, own = np.divmod(np.arange(cells.size), degree + 1)
    is_shared = (own == degree) & np.append(is_joined, False)[cell]
    cell, own, is_shared = (item[is_shared | (own % degree > 0)] for item in (cell, own, is_shared))
    following = cell + is_shared
    bumps = np.hstack([k == own[:, None], np.outer(is_shared, k == 0)])
    rises = np.hstack(
        [slopes[own] / cells.widths[cell, None], np.outer(is_shared / cells.widths[following], slopes[0])]
    )
    scores = _LADDER[:, None] / bound.upper**0.5
    values = 2 * scores * rises[:, None] - _LADDER[:, None] ** 2 * bumps[:, None]
    columns = np.hstack([at[:, None] * (degree + 1) + k for at in (cell, following)])
    return Tangents(values, columns, np.zeros(values.shape[:2]))


def _divergence(bound: records.DivergenceBound, masses: Masses) -> Tangents:
    """In each cell, the tangents of the term at some multiples of the reference."""
    cells, reference = masses.cells, bound.reference
    assert reference
    x, (nodes, weights) = cells.samples.reshape(-1, 1), gauss(np.linspace(0, 1, 3), 8)
    inside, log_ratios = (
        cells.at(nodes).reshape(-1, 1),
        np.append(_LADDER * np.clip(bound.upper**0.5, 1e-3, 1), 7),
    )

    def tangents(points: Array) -> Array:
        """Their slopes and their intercepts, each (ratio, cell, point)."""
        logs = np.log(np.maximum(reference(points), 1e-200)) + log_ratios[:, None]
        term, pull = np.stack([bound.term(points, own)[:2] for own in logs], axis=1)
        return (
            np.reshape([pull / np.exp(logs), term - pull], (2, len(logs), len(cells.starts), -1))
            / bound.upper
        )

    (slopes, sampled), intercepts = tangents(x), tangents(inside)[1]
    values = cells.enclosure(np.nan_to_num(slopes))[0].reshape(len(log_ratios), len(cells.starts), -1)
    # The intercept at the cell's own samples, integrated from below, guards the quadrature in a wide cell.
    guarded = cells.enclosure(np.nan_to_num(sampled))[0] * cells.areas
    constants = np.minimum(intercepts @ weights * cells.widths, guarded.reshape(values.shape).sum(axis=2))
    columns, on_tail = np.arange(cells.size).reshape(len(cells.starts), -1), np.zeros(values.shape[:2])
    tails = np.zeros(len(columns), int)
    for side, cell in enumerate((0, -1)):  # a tail joins the last cell, which holds more of the reference
        for column in masses.tail_mass(side):
            tails[cell], on_tail[:, cell] = column, values[:, cell].min(axis=1)
            constants[:, cell] -= np.abs(constants[:, cell])
    return Tangents(
        np.dstack([values, on_tail]).transpose(1, 0, 2), np.column_stack([columns, tails]), constants.T
    )
