"""Draws of a parametric family, whose quantiles match the profile likelihood's intervals.

A normal draw z gives a direction from the best member. The draw lies that way, where twice the fall in the
log-likelihood is |z|^2. Under heavy censoring this is far from where a quadratic would put it. A draw that
breaks another fact is then moved to the nearest member that keeps it, in the likelihood's own metric.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from episplines.errors import SolverError
from episplines.estimation.driver import Result, attempt
from episplines.estimation.line.curved import CurvedProblem, CurvedSpace, sizes
from episplines.estimation.line.space import LineSpace
from episplines.estimation.problem import Problem
from episplines.estimation.projection import Measured, Projector, in_batches, smooth_values
from episplines.estimation.terms import Field
from episplines.inputs import Array
from episplines.numerics.differences import expansion
from episplines.solvers.backends import DefaultBackend
from episplines.solvers.problem import Region, Rows
from episplines.splines.extremes import IMPOSSIBLE, LIMITS

_OTHER_FACTS = "statistics derivatives peaks symmetries envelopes informations divergences hazards curves"
_WIDEST = 3.0
"""The deviation of a coordinate that the data leave open, in its own units."""
_FURTHEST = 8.0
"""How many times as far as a quadratic would put it a draw may go."""
_MOST_POINTS = 2000
"""More are pooled, which takes a millionth off their variance."""
_STEP = 1e-4

_OfMembers = Callable[[Problem, Field, Array], Any]


@dataclass(frozen=True)
class _Chart:
    """A member's working coordinates, and then minus the log odds of each atom against the rest."""

    space: LineSpace
    problem: Problem

    def of(self, x: Array) -> Array:
        space, count = self.space, len(x) - len(self.space.atoms)
        shape = x[1:count] if isinstance(space, CurvedSpace) else space.basis.working(x[1:count])
        return np.append(shape, x[count:] + np.log1p(-np.exp(-x[count:]).sum()))

    def members(self, coordinates: Array, measure: _OfMembers, together: int = 1) -> Array:
        """`measure(problem, field, coefficients)` for each row, at unit mass; NaN outside the family.

        Each run of `together` rows is integrated on the same panels.
        """
        space, basis, is_curved = self.space, self.space.basis, isinstance(self.space, CurvedSpace)
        shapes, atoms = np.split(coordinates, [coordinates.shape[1] - len(space.atoms)], axis=1)
        shapes = shapes if is_curved else basis.natural(shapes.T).T
        lower, upper = np.array(LIMITS[basis.name]).T if is_curved else basis.limits
        inside = np.all((shapes >= lower - 1e-3 * abs(lower)) & (shapes <= upper + 1e-3 * abs(upper)), axis=1)
        x = np.hstack([np.zeros((len(shapes), 1)), shapes, atoms])
        if atoms.size and not is_curved:
            grid = space.smooth_grid
            x[:, 0] = special.logsumexp(-grid.design.apply(x.T[: basis.size]).T, 1, grid.weights)

        def constant(size: int) -> Array:
            return np.append(np.eye(1, size - len(space.atoms)), np.ones(len(space.atoms)))

        def measured(runs: Array) -> Array:
            x = runs.reshape(-1, runs.shape[2])
            posed, own = (
                self.problem.spread(x) if isinstance(self.problem, CurvedProblem) else (self.problem, x)
            )
            field = Field(posed.grid, posed.link, own, constant(own.shape[1]))
            return measure(posed, field, x + (field.x - own)[:, :1] * constant(x.shape[1]))

        width = 3 * len(self.problem.grid.weights)  # many members need more panels than one
        runs = np.where(inside[:, None], x, self.problem.start).reshape(-1, together, x.shape[1])
        found = in_batches(measured, runs, together * width)
        return np.where(inside, found.T, np.nan).T

    def coefficients(self, coordinates: Array) -> Array:
        return self.members(coordinates, lambda _, __, x: x)


@np.errstate(all="ignore")
def family_draws(result: Result, count: int) -> Array:
    """The coefficients of `count` members on which the facts of `result` hold; NaN where none was found."""
    result, facts = _pooled(result), result.space.facts
    others = [kind for kind in _OTHER_FACTS.split() if getattr(facts, kind)]
    free = _refitted(result.space, facts=facts.without(*others)) if others else result
    space, chart, best = free.space, _Chart(free.space, free.problem), free.solution.point
    centre = chart.of(best.x)
    # An atom whose best mass is zero lies infinitely far off, so it starts from a tenth of an observation.
    atoms = slice(len(centre) - len(space.atoms), None)
    centre[atoms] = np.minimum(centre[atoms], np.log(10 * space.size))

    def cost(posed: Problem, field: Field, _: Array) -> Any:
        return sum(part.at(field).value for part in posed.objective)

    def deviances(coordinates: Array) -> Array:
        costs = chart.members(np.atleast_2d(coordinates), cost)
        return np.where(costs < np.sqrt(IMPOSSIBLE), 2 * space.size * (costs - best.objective), np.inf)

    units = sizes(space.basis, best.x)[1:] if isinstance(space, CurvedSpace) else np.maximum(abs(centre), 1)
    least = deviances(centre)
    hessian = expansion(deviances, centre, least, _STEP * units)[1][0] / 2 * np.outer(units, units)
    bends, axes = np.linalg.eigh(hessian)
    reach = units[:, None] * axes / np.sqrt(np.maximum(bends, _WIDEST**-2))
    steps = _walked(lambda z: deviances(centre + z @ reach.T) - least, _even_normals(count, len(centre)))
    drawn = centre + steps @ reach.T
    if others:
        drawn = _projected(result, drawn, reach * np.sqrt(space.size))
    return _Chart(result.space, result.problem).coefficients(drawn)


def _pooled(result: Result) -> Result:
    """The same fit to fewer points, if each member must visit them all and they are many."""
    sample = result.space.sample
    if not isinstance(result.space, CurvedSpace) or len(sample.points) <= _MOST_POINTS:
        return result
    return _refitted(result.space, sample=sample.thinned(_MOST_POINTS))


def _refitted(space: LineSpace, **changes: Any) -> Result:
    changed = replace(space, **changes)
    vars(changed)["member"] = space.member  # so that coefficients mean the same in both
    if not (result := attempt(changed, DefaultBackend())).solution.is_feasible:
        raise SolverError(f"bands need the family's best member, but {result.complaint()}")
    return result


def _projected(result: Result, drawn: Array, back: Array) -> Array:
    """The coordinates nearest to those `drawn` that keep the facts. Each column of `back` has length 1."""
    problem, chart = result.problem, _Chart(result.space, result.problem)
    origin, step = chart.of(result.solution.point.x), _STEP / np.sqrt(problem.size)
    if (ties := problem.region.ties) is not None:
        problem = replace(problem, region=Region([*problem.region.rows, Rows(ties, 0.0, 0.0)]))

    def slopes(measure: _OfMembers, at: Array) -> Array:
        """A point shares panels with its neighbours: other panels can change a value as much as the step."""
        near = at[:, None] + step * np.vstack([0 * origin, back.T])
        found = chart.members(near.reshape(-1, len(back)), measure, together=near.shape[1])
        found = found.reshape(*near.shape[:2], -1)
        return (found[:, 1:] - found[:, :1]).swapaxes(1, 2) / step

    def rows(posed: Problem, field: Field, x: Array) -> Array:
        return np.hstack([x @ projector.matrix.T, smooth_values(posed, field)[0]])

    def measure(z: Array) -> Measured:
        values = chart.members(at := origin + z @ back.T, rows)
        return values, lambda some: slopes(rows, at[some])

    rates = slopes(lambda _, __, x: x, origin[None])[0]
    projector = Projector(problem, np.nan_to_num(rates), 0 * origin)
    return origin + projector.project(np.linalg.solve(back, (drawn - origin).T).T, measure) @ back.T


def _even_normals(count: int, dimension: int) -> Array:
    """Points spread like standard normal draws, but evenly: exact radii, and directions that never bunch."""
    steps = np.arange(count)[:, None] + 0.5
    radii = np.sqrt(2 * special.gammaincinv(dimension / 2, steps / count))
    if dimension == 1:
        return special.ndtri((steps + 0.5) / (count + 1))
    if dimension == 2:
        return radii * np.cos(np.pi * (3 - np.sqrt(5)) * steps - [0, np.pi / 2])
    ratio = np.roots([1, *np.zeros(dimension - 1), -1, -1]).real.max()  # Roberts' golden ratio
    directions = special.ndtri((0.5 + steps / ratio ** np.arange(1, dimension + 1)) % 1)
    return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _walked(deviances: Callable[[Array], Array], z: Array) -> Array:
    """Each row's multiple at which the deviance is its squared length. The root of that is nearly linear."""
    goals, share = np.sum(z**2, axis=1), np.ones(len(z))
    short, long = 0 * share, _FURTHEST * share
    going = goals > 0
    for _ in range(12):
        ratio = np.ones(len(z))
        ratio[going] = np.sqrt(np.maximum(deviances((share[:, None] * z)[going]), 1e-12) / goals[going])
        going = abs(ratio - 1) >= 0.01
        short, long = np.where(ratio < 1, [share, long], [short, share])
        if not going.any():
            break
        guess = share / ratio ** np.where(abs(ratio - 1) > 0.1, 0.8, 1)
        share = np.select([~going, (short < guess) & (guess < long)], [share, guess], (short + long) / 2)
    return np.where(going[:, None], short[:, None], share[:, None]) * z
