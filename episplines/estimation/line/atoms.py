"""Point masses as part of a space: one more coefficient each, and one more node of weight 1 on the grid."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from episplines.constraints import records
from episplines.constraints.declarations import Declarations
from episplines.constraints.facts import Facts, clash
from episplines.constraints.kinds import Rank
from episplines.densities.audit import Survey
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.numerics.matrices import Matrix, dense, stack
from episplines.observations.sample import Sample
from episplines.solvers.problem import Region
from episplines.splines.grid import Design, Grid
from episplines.splines.links import Link

_LEAST_MASS = 1e-9


@dataclass(frozen=True, eq=False)
class Atoms:
    """Sorted places, and the masses that the guide gives them."""

    places: Array
    masses: Array

    @classmethod
    def guessed(cls, facts: Facts, sample: Sample | None, estimates: Mapping[float, float]) -> Atoms:
        """The pilot's `estimates`; else the sample's shares; without one, the middle of what is stated."""
        places = np.unique([atom.at for atom in facts.atoms])
        if sample:
            shares = (sample.atom_counts + 0.5) / (sample.size + 0.5 * len(places) + 0.5)
            masses = np.array([estimates.get(at, share) for at, share in zip(places, shares, strict=True)])
        else:
            lower, upper = _limits(facts, places)
            if np.any(unknown := (lower == 0) & (upper == 1)):
                raise InputError(f"without data, the Atom at {places[unknown][0]:g} needs its probability")
            masses = (lower + upper) / 2
            if masses.sum() >= 1:
                masses = lower + (masses - lower) * (1 - lower.sum()) / (2 * (masses - lower).sum())
        return cls(places, np.clip(masses, _LEAST_MASS, 1 - _LEAST_MASS))

    def __len__(self) -> int:
        return len(self.places)

    def named(self, masses: Array) -> dict[float, float]:
        """`masses` by place."""
        return dict(zip(self.places.tolist(), masses.tolist(), strict=True))

    def padded(self, matrix: Matrix) -> Matrix:
        """Rows on the spline's coefficients, as rows on all."""
        return stack([matrix, np.zeros((matrix.shape[0], len(self)))], axis=1) if len(self) else matrix

    def region(self, region: Region, link: Link, size: int) -> Region:
        """The conditions on a spline of `size` coefficients, as conditions on all."""
        if not len(self):
            return region
        rows = [block._replace(matrix=self.padded(block.matrix)) for block in region.rows]
        if not link.is_log:
            rows.append(rows[0]._replace(matrix=np.eye(len(self), size + len(self), size), lower=0.0))
        return replace(region, rows=rows, ties=None if region.ties is None else self.padded(region.ties))

    def nodes(self, smooth: Grid) -> Array:
        """Where the atoms are among the nodes of the whole grid, which stay in order."""
        return smooth.points[:, 0].searchsorted(self.places, "right") + np.arange(len(self))

    def among(self, smooth: Grid, values: Array, own: Array | float) -> Array:
        """`values` at the nodes of the `smooth` grid, and the atoms' `own`, on the whole grid."""
        return (
            np.insert(values, self.nodes(smooth) - np.arange(len(self)), own, axis=0) if len(self) else values
        )

    def grid(self, smooth: Grid) -> Grid:
        """The whole grid."""
        if not len(self):
            return smooth

        def widened(design: Design, own: float) -> Design:
            matrix = dense(self.padded(design.matrix))
            return Design(self.among(smooth, matrix, own * np.eye(matrix.shape[1])[-len(self) :]))

        points = self.among(smooth, smooth.points, self.places[:, None])
        slope = cache(lambda axis: widened(smooth.slope(axis), 0))
        return Grid(points, self.among(smooth, smooth.weights, 1.0), widened(smooth.design, 1), slope)

    def heights(self, smooth: Grid, density: Array) -> Array:
        """The guide on the whole grid, given its continuous `density` at any scale."""
        return self.among(smooth, density * (1 - self.masses.sum()) / (smooth.weights @ density), self.masses)

    def joined(self, spline: Array, constant: Array, link: Link) -> Array:
        """The guide's coefficients, given those of its continuous part at unit mass."""
        if not len(self):
            return spline
        rest = 1 - self.masses.sum()
        if link.is_log:
            return np.append(spline - np.log(rest) * constant, -np.log(self.masses))
        return np.append(spline * rest, self.masses)

    def parted(self, coefficients: Array, link: Link) -> tuple[Array, Array]:
        """The spline's coefficients, and the masses."""
        size = len(coefficients) - len(self)
        return coefficients[:size], link.density(coefficients[size:])[0]

    def surveyed(self, survey: Survey, masses: Array) -> Survey:
        """The survey of a continuous part, with the atoms added."""
        if not len(self):
            return survey
        points = np.vstack([survey.points, self.places[:, None]])
        return replace(survey, points=points, probabilities=np.append(survey.probabilities, masses))


NO_ATOMS = Atoms(np.empty(0), np.empty(0))


def with_mass_bounds(facts: Facts) -> Facts:
    """The facts, with each stated mass as a probability like any other."""
    if not facts.atoms:
        return facts
    facts.refuse(facts.divergences, because="a distance between densities cannot be combined with an Atom")
    for symmetry in facts.symmetries:
        off_centre = [atom for atom in facts.atoms if atom.at != symmetry.centre[0]]
        facts.refuse(off_centre, because=f"under {symmetry.source!r}, an Atom must lie at the centre")
    places = np.unique([atom.at for atom in facts.atoms])
    lower, upper = _limits(facts, places)
    if lower.sum() >= 1 or np.any(lower > upper):
        raise clash("the masses must agree, and leave some probability for the density", *facts.atoms)
    bounds = [_mass_bound(atom) for atom in facts.atoms if atom.lower > 0 or atom.upper < 1]
    statistics = [part for bound in facts.statistics for part in _across_atoms(bound, places)]
    return replace(facts, statistics=(*statistics, *bounds))


def _across_atoms(bound: records.StatisticBound, places: Array) -> list[records.StatisticBound]:
    """The cdf leaps at an atom, so the atom is the quantile p whenever P(X < at) <= p <= P(X <= at)."""
    rank = bound.kind
    if not (isinstance(rank, Rank) and rank.value in places and np.isfinite(bound.upper)):
        return [bound]
    below = _probability(bound, lambda x: x < rank.value, -np.inf, bound.upper)
    parts = [replace(below, kinks=bound.kinks, kind=rank)]
    return [*parts, replace(bound, upper=np.inf)] if np.isfinite(bound.lower) else parts


def _mass_bound(atom: records.PointMass) -> records.StatisticBound:
    return _probability(atom, lambda x: x == atom.at, atom.lower or -np.inf, max(atom.upper, _LEAST_MASS))


def _probability(
    fact: records.Fact, event: Callable[[Array], Array], lower: float, upper: float
) -> records.StatisticBound:
    declarations = Declarations(fact.source, 1, None, None)
    declarations.bound_expectation(event, lower, upper, axis=0)
    return replace(declarations.records["statistics"][0], weight=fact.weight)


def _limits(facts: Facts, places: Array) -> Array:
    """The least and the greatest stated mass at each place."""
    stated = [[atom for atom in facts.atoms if atom.at == at] for at in places]
    limits = [(max(atom.lower for atom in same), min(atom.upper for atom in same)) for same in stated]
    return np.clip(np.reshape(limits, (-1, 2)).T, 0, 1)
