"""The objectives of a 1-D fit, each with a start. docs/mathematics.md has the formulas."""

import numpy as np

from episplines.estimation.line import discretise
from episplines.estimation.line.departure import Departure, Reach
from episplines.estimation.line.observed import ObservedInformation
from episplines.estimation.line.space import LineSpace
from episplines.estimation.line.visibility import Expected, expected_likelihood
from episplines.estimation.objective import Summand
from episplines.estimation.problem import NEGLIGIBLE, Aim
from episplines.inputs import Array
from episplines.numerics.quadrature import log_integral
from episplines.pilots.line.guide import Guide
from episplines.solvers.backends import Backend, DefaultBackend


def near_guide(space: LineSpace, backend: Backend) -> Aim:
    """The likelihood that the guide expects, and a prior on any departure from it.

    The shapes alone give a first solution. The prior for statistics is centred on that, so a statistic that
    already holds there changes nothing.
    """
    facts = space.facts
    centre, start, scale = _start(space)
    likelihood, clarity = guide_likelihood(space, space.guide)
    if facts.families or space.basis.size <= 2:
        return _shaped(space, Aim(likelihood, start, scale))
    departure = Departure(space.basis, space.lead, space.link, scale, space.size)
    slight: list[Summand] = [departure.for_shapes(centre)]
    if space.link.is_log and (facts.envelopes or facts.informations) and clarity.min() < 1:
        slight.append(Reach.around(space.grid, start, clarity))  # they push mass to where none was seen
    aim = _shaped(space, Aim([*likelihood, *slight], start, scale, NEGLIGIBLE))
    if not (facts.statistics or backend.has_extras or space.linked):
        return aim
    if space.rival:
        aim = aim._replace(objective=[*guide_likelihood(space, space.rival).summands, *slight])
    shaped = _improved(space, aim, "statistics")
    at_knots = np.interp(departure.x, space.nodes, np.delete(clarity, space.atoms.nodes(space.smooth_grid)))
    objective = [*likelihood, *slight, departure.for_statistics(shaped, space.support, at_knots)]
    if space.link.is_log:
        objective.append(Reach.around(space.grid, shaped, clarity))
    return Aim(objective, shaped, scale)


def guide_likelihood(space: LineSpace, guide: Guide) -> Expected:
    """Minus the log-likelihood that `guide` expects."""
    x, cuts, ends = space.nodes, guide.breakpoints, space.basis.landmarks[[0, -1]]
    density = np.exp(space.lead_on_nodes if guide is space.lead else guide.tempered(x, ends))
    masses = density * space.smooth_grid.weights
    for tail, beyond in zip(space.basis.tails, (cuts[0] - x, x - cuts[-1]), strict=True):
        if not (tail and tail.kind == "power") and max(beyond[0], beyond[-1]) > 0:
            # Well past its mesh a guide's tail is a guess, which must not drag a lighter one outward.
            kept = np.exp(-((np.maximum(beyond, 0) / (cuts[-1] - cuts[0])) ** 2))
            outer = masses * (beyond > 0)
            density = density * np.where(beyond > 0, kept * outer.sum() / (outer @ kept + 1e-300), 1)
    heights = space.atoms.heights(space.smooth_grid, density)
    atoms = space.atoms.nodes(space.smooth_grid)
    return expected_likelihood(heights, space.grid, space.link, space.sample, cuts, atoms)


def penalised_likelihood(space: LineSpace, backend: Backend) -> Aim:
    """The sample's own likelihood, less the user's smoothing times the roughness."""
    assert space.sample
    objective = discretise.data_objective(
        space.basis,
        space.smooth_grid,
        space.grid,
        space.atoms,
        space.link,
        space.sample,
        space.options.smoothing,
    )
    if space.facts.families:
        objective = [ObservedInformation(objective)]
    aim = _shaped(space, Aim(objective, *_start(space)[1:]))
    if space.facts.families and space.facts.statistics:  # several members may meet them: take the nearest
        aim = aim._replace(start=_improved(space, aim, "statistics"))
    return aim


def _start(space: LineSpace) -> tuple[Array, Array, Array]:
    """The coefficients of the lead, a start near them that has a finite mass, and their scale."""
    basis, grid, link, atoms = space.basis, space.smooth_grid, space.link, space.atoms
    if space.facts.families:
        centre, scale = space.member[1], np.ones(basis.size)
        start = centre
    else:
        log_density = space.lead_on_nodes
        centre, scale = discretise.imitate(basis, grid, link, log_density)
        start = centre
        for near in space.facts.divergences:  # the way from a far guide to its reference is long and flat
            if near.reference and near.weight is None:
                reference = np.log(np.minimum(near.reference(grid.points), 1e300) + 1e-300)
                start = discretise.imitate(basis, grid, link, np.logaddexp(log_density - 2, reference))[0]
        start = discretise.falling_tails(basis, start)
    if link.is_log:
        start = start + basis.constant * log_integral(-grid.design.apply(start), grid.weights)
    scale = np.concatenate([scale, [1.0] * len(atoms) if link.is_log else atoms.masses + 0.02])
    return atoms.joined(centre, basis.constant, link), atoms.joined(start, basis.constant, link), scale


def _shaped(space: LineSpace, aim: Aim) -> Aim:
    """A bound on the density pins the mass, which then cannot follow the long way to a shape: go first."""
    if not (space.link.is_log and space.facts.envelopes and space.facts.derivatives):
        return aim
    return aim._replace(start=_improved(space, aim, "envelopes", "statistics", "informations", "divergences"))


def _improved(space: LineSpace, aim: Aim, *dropped: str) -> Array:
    """The solution without some kinds of fact. It is the same for every solver, as it defines the problem."""
    backend = DefaultBackend()
    solution = space.solve(space.posed(aim, space.facts.without(*dropped), backend), backend, None)[1]
    return solution.point.x if solution.is_feasible else aim.start
