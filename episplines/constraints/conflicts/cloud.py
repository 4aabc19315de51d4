"""Conflicts between supports, symmetries and statistics in any dimension, by masses on a cloud of points.

The cloud closes in on wherever the nearest miss puts its mass, and statistics that are not plain
expectations are linearised there. Only a miss that stays put through all that counts as a conflict.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from episplines.constraints.conflicts.certificate import Block, least_miss, unit_mass
from episplines.constraints.conflicts.explanation import Proof, raise_if_proven
from episplines.constraints.facts import Facts, sources
from episplines.constraints.records import StatisticBound
from episplines.inputs import Array

_CLEAR_MISS = 1e-4
_ROUNDS, _STEADY_ROUNDS = 20, 4
_POINTS, _NEW_POINTS = 500, 300
_MOST_MIRRORS = 3


def refuse_if_proven(facts: Facts, typical: Array) -> None:
    """Raise InfeasibleError if the facts clash. The (m, d) points `typical` give a first place and scale."""
    centre = np.median(typical, axis=0)
    width = np.abs(typical - centre).mean(axis=0)
    prove = partial(_prove, centre, np.where(width > 0, width, 1.0))
    with np.errstate(all="ignore"):
        raise_if_proven(facts.constraints, prove, digits=2, is_spent=lambda: True)


def _prove(centre: Array, width: Array, constraints: list[Any]) -> Proof | None:
    facts, rng = Facts.collect(constraints, len(centre)), np.random.default_rng(0)
    statistics = [bound for bound in facts.statistics if bound.weight is None]
    if not statistics:
        return None
    centre = np.clip(centre, facts.lower, facts.upper)
    home = _orbits(centre + width * rng.standard_normal((200, len(centre))), facts)
    wide = _orbits(_scattered(centre[None], width, (-1, 6), _POINTS, facts, rng), facts)
    if not home.size or not wide.size:
        return None
    kept, masses = home, np.full(home.shape[1], 1 / home.shape[1])
    units = [_unit(bound, home) for bound in statistics]
    misses, fresh = [], wide[:, :0]
    for _ in range(_ROUNDS):
        orbits = np.concatenate([kept, fresh, wide], axis=1)
        masses = np.pad(masses, (0, orbits.shape[1] - len(masses)))
        blocks = [
            block for pair in zip(statistics, units, strict=True) for block in _rows(*pair, orbits, masses)
        ]
        verdict = least_miss([unit_mass(len(masses)), *blocks])
        misses.append(verdict.miss)
        recent = misses[-_STEADY_ROUNDS:]
        if len(recent) == _STEADY_ROUNDS and min(recent) > max(0.98 * max(recent), _CLEAR_MISS):
            places = sources(facts.supports, facts.exclusions, facts.symmetries)
            return Proof(verdict.miss, verdict.suspects + places)
        is_linear = all(bound.function for bound in statistics)
        if max(misses[-1:] if is_linear else misses[-2:]) <= _CLEAR_MISS and (is_linear or len(misses) > 2):
            return None
        if not verdict.masses.any():
            return None
        masses = 0.3 * masses + 0.7 * verdict.masses / verdict.masses.sum()
        fresh = _orbits(
            _scattered(orbits[0, verdict.masses > 0], width, (-3, 0.5), _NEW_POINTS, facts, rng), facts
        )
        kept, masses = orbits[:, masses > 0], masses[masses > 0]
    return None


def _scattered(
    around: Array,
    width: Array,
    decades: tuple[float, float],
    count: int,
    facts: Facts,
    rng: np.random.Generator,
) -> Array:
    """Points at all distances from some others; a share of them just beside a kink or a hole's face."""
    seeds = around[rng.integers(len(around), size=count)]
    reach = width + np.abs(seeds - np.median(around, axis=0)) + np.abs(around).min(axis=0) * 1e-9
    steps = reach * rng.standard_normal(seeds.shape) * 10 ** rng.uniform(*decades, (count, 1))
    points = seeds + steps
    normals = np.eye(facts.dimension)
    corners = [end for hole in facts.exclusions for end in (hole.lower, hole.upper)]
    faces = [np.column_stack([normals, corner])[np.isfinite(corner)] for corner in corners]
    planes = np.unique(np.vstack([*faces, *(bound.kinks for bound in facts.statistics)]), axis=0)
    beside = points[rng.integers(count, size=min(24 * len(planes), 3000))]
    for _ in range(min(facts.dimension, 4) * bool(len(planes))):  # several in turn reach a box's corners
        chosen = planes[rng.integers(len(planes), size=len(beside))]
        normal, side = chosen[:, :-1], rng.choice([-1e-7, 1e-7], len(beside))
        gaps = chosen[:, -1] - np.vecdot(beside, normal) + side * (np.abs(normal) @ width)
        moving = rng.random(len(beside)) < 0.8
        beside = beside + (moving * gaps / np.vecdot(normal, normal))[:, None] * normal
    return np.vstack([points, beside])


def _orbits(points: Array, facts: Facts) -> Array:
    """(images, m, d): the points that the facts allow, moved into the support, with their mirror images."""
    orbits = np.clip(points, facts.lower, facts.upper)[None]
    for symmetry in facts.symmetries[:_MOST_MIRRORS]:
        orbits = np.concatenate([orbits, symmetry.mirror(orbits)])
    flat = orbits.reshape(-1, facts.dimension)
    usable = facts.allows(flat)
    for bound in facts.statistics:
        usable &= np.abs(bound.function(flat)) < 1e100 if bound.function else True
    return orbits[:, usable.reshape(len(orbits), -1).all(axis=0)]


def _linearised(bound: StatisticBound, orbits: Array, masses: Array) -> Array:
    """The statistic, to first order about `masses`, if all the mass moved to each orbit."""
    shares = np.tile(masses, len(orbits)) / len(orbits)
    value, influence, *_ = bound.measure(orbits.reshape(-1, orbits.shape[2]), shares)
    values = influence if bound.function else value + influence - shares @ influence
    return values.reshape(len(orbits), -1).mean(axis=0)


def _unit(bound: StatisticBound, home: Array) -> float:
    count = home.shape[1]
    values = _linearised(bound, home[:1], np.full(count, 1 / count))
    return float(np.abs(values - np.clip(values.mean(), bound.lower, bound.upper)).mean()) or 1.0


def _rows(bound: StatisticBound, unit: float, orbits: Array, masses: Array) -> Iterator[Block]:
    values = _linearised(bound, orbits, masses)
    # A function that looks constant may only be hiding from the cloud.
    if np.isfinite(values).all() and (np.ptp(values) > 0 or len(orbits) > 1):
        for sign, limit in ((-1, bound.lower), (1, bound.upper)):
            if np.isfinite(limit):
                yield Block(sign * (values - limit) / unit, 0.0, 1.0, [bound.source])
