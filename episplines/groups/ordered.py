"""Groups that are known to lie in an order, fitted together."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from episplines.densities.rejection import LEVEL, warn_of_conflict
from episplines.errors import InputError
from episplines.estimation.fit import prepare
from episplines.estimation.line.space import LineSpace
from episplines.estimation.line.task import LineTask
from episplines.estimation.options import Options
from episplines.estimation.related.alignment import on_one_mesh
from episplines.estimation.related.inheritance import refuse_if_disordered
from episplines.estimation.related.orders import ORDERS, Order
from episplines.estimation.related.solving import solve_related
from episplines.estimation.related.space import RelatedSpace
from episplines.estimation.solving import conclude
from episplines.progress import waiting
from episplines.solvers.backends import choose_backend


class Alone(NamedTuple):
    """A group's fit without the order, and the space that served for it."""

    task: LineTask
    space: LineSpace
    density: Any


def read_order(name: str) -> Order:
    """The order that a user named."""
    if not isinstance(name, str) or name not in ORDERS:
        raise InputError(f"ordered must be one of {', '.join(map(repr, ORDERS))} or None, not {name!r}")
    return ORDERS[name]


def fit_alone(
    data: Any,
    constraints: Any,
    order: int | str | None = None,
    mesh: Any = None,
    link: str | None = None,
    smoothing: float | str = "auto",
    solver: str | None = None,
    **description: Any,
) -> Alone:
    """As `fit`, with the same errors and warnings."""
    task = prepare(data, constraints, Options.read(order, mesh, link, smoothing), **description)
    if not isinstance(task, LineTask):
        raise InputError("an order is between distributions of one variable, but these data have two columns")
    backend = choose_backend(solver)
    result = task.search(backend)
    return Alone(task, result.space, conclude(task, result, backend))


@waiting("ordering")
def fit_in_order(groups: Mapping[Hashable, Alone], order: Order, solver: str | None) -> dict[Hashable, Any]:
    """The densities nearest to the groups' own fits among those that lie in the order."""
    if len(groups) < 2:
        return {key: alone.density for key, alone in groups.items()}
    _check_neighbours(groups, order)
    tasks, spaces, _ = zip(*groups.values(), strict=True)
    linked = on_one_mesh([replace(space, panels=None, rival=None, linked=True) for space in spaces])
    space, names = RelatedSpace(linked, order, np.ones(len(groups))), list(map(repr, groups))
    refuse_if_disordered([task.facts for task in tasks], names, order)
    densities = solve_related(tasks, space, names, choose_backend(solver), lambda: None)
    _weigh_evidence(list(groups.values()), densities, order)
    return dict(zip(groups, densities, strict=True))


def _check_neighbours(groups: Mapping[Hashable, Alone], order: Order) -> None:
    for (first, smaller), (second, larger) in pairwise(groups.items()):
        (low, high), (next_low, next_high) = smaller.density.support(), larger.density.support()
        if high > next_high or (low < next_low if order.is_about_spread else low > next_low):
            raise InputError(
                f"{order!r} does not suit the supports ({low:g}, {high:g}) of group {first!r} and "
                f"({next_low:g}, {next_high:g}) of group {second!r}: a fit fills its support, "
                f"so give a Support that {'lies within' if order.is_about_spread else 'ends no later than'} "
                "the next group's"
            )
        if not (order.is_linear or (smaller.task.link.is_log and larger.task.link.is_log)):
            raise InputError(
                f"{order!r} needs link='log', which the options or facts of group {first!r} or {second!r} "
                "rule out, as Convex and Concave do; ordered='stochastic' suits both links"
            )
        if not order.is_linear and smaller.space.lattice != larger.space.lattice:
            raise InputError(f"{order!r} needs groups {first!r} and {second!r} on one lattice, or on none")
        if order.is_about_spread and not np.isfinite([smaller.density.mean(), larger.density.mean()]).all():
            raise InputError(f"{order!r} needs finite means, which group {first!r} or {second!r} lacks")


def _weigh_evidence(groups: list[Alone], densities: list[Any], order: Order) -> None:
    """A likelihood-ratio test. At most, the order makes every group's parameters those of one."""
    seen = [(alone, density) for alone, density in zip(groups, densities, strict=True) if alone.task.sample]
    loss = sum(task.log_likelihood(own) - task.log_likelihood(density) for (task, _, own), density in seen)
    if seen and loss > chdtri(2 * max(len(seen) - 1, 1), LEVEL) / 2:  # only then is any pilot needed
        freedoms = sorted(max(alone.task.pilot_score()[1], 2) for alone, _ in seen)
        caution = 1 + 3 / np.mean([alone.task.size for alone, _ in seen])
        if loss > chdtri(sum(freedoms[1:] or freedoms), LEVEL) / 2 * caution:
            warn_of_conflict(
                f"{order!r}, with each group smaller than the next",
                loss,
            )
