"""Densities given the hazards that facts ask for, in the coordinates in which that is easy.

In the hazard a shape is linear, and the likelihood is a sum over time. So the nearest hazard with that shape
is the isotonic regression weighted by the exposure. In the log density the same move can be hundreds of nats
long, and far from linear.
"""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import exprel

from episplines.constraints.admissible.line import span
from episplines.constraints.facts import Facts
from episplines.constraints.records import HazardShape
from episplines.estimation.line.hazards.conditions import along
from episplines.inputs import Array


def with_hazards(facts: Facts, x: Array, logs: Array, later: Array, clarity: Array) -> Array:
    """Each row of log densities at the sorted points `x`, changed so that its hazard obeys the hard facts.

    `later` is each row's mass on atoms beyond each point, and `clarity` the chance that a failure is seen.
    """
    steps, falls = np.diff(x), -np.diff(logs)
    cells = steps * np.exp(np.maximum(logs[:, 1:], logs[:, :-1])) * exprel(-np.abs(falls))
    reach = np.minimum(steps[-1] / np.maximum(falls[:, -1], 1e-3), facts.upper[0] - x[-1])
    smooth = np.cumsum(np.column_stack([cells, reach * np.exp(logs[:, -1])])[:, ::-1], axis=1)[:, ::-1]
    survival = smooth + later + 1e-300
    before = np.exp(logs) / survival + 1e-300
    hazards, exposure = before.copy(), clarity * survival * np.gradient(x) + 1e-300
    for fact in along(facts):
        inside = slice(*np.searchsorted(x, span(fact.region, facts)))
        if fact.weight is not None or not len(x[inside]):
            continue
        if isinstance(fact, HazardShape):
            hazards[:, inside] = _shaped(fact, x[inside], hazards[:, inside], exposure[:, inside])
        elif fact.of == "hazard":
            limit = np.maximum if fact.is_floor else np.minimum
            hazards[:, inside] = limit(hazards[:, inside], np.maximum(fact.height(x[inside, None]), 1e-300))
    changed = np.abs(hazards - before) > 1e-9 * before
    spent = np.log1p(cells / (smooth[:, 1:] + later[:, :-1] + 1e-300))
    extra = (steps * (hazards[:, 1:] + hazards[:, :-1]) / 2 - spent) * (changed[:, 1:] | changed[:, :-1])
    return logs + np.log(hazards / before) - np.cumsum(np.pad(extra, ((0, 0), (1, 0))), axis=1)


def _shaped(shape: HazardShape, x: Array, hazards: Array, exposure: Array) -> Array:
    turns = np.full(len(hazards), len(x) if shape.turn is None else np.searchsorted(x, shape.turn))
    if len(shape.signs) == 2 and shape.turn is None:  # where it would undo the least
        slopes = shape.signs[0] * np.diff(np.log(hazards), prepend=np.log(hazards[:, :1]))
        turns = np.cumsum(slopes * np.abs(slopes) * hazards * exposure, axis=1).argmax(axis=1)
    for row, weights, turn in zip(hazards, exposure, turns, strict=True):
        for sign, part in zip(shape.signs, (slice(turn), slice(turn, None)), strict=False):
            if len(row[part]):
                row[part] = isotonic_regression(row[part], weights=weights[part], increasing=sign > 0).x
    return hazards
