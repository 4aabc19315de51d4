"""The default method: the best unconstrained flow, then the least change that meets the constraints."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from episplines.constraints.facts import Facts
from episplines.constraints.records import Margin
from episplines.densities.audit import Finding
from episplines.densities.rejection import RatioTest
from episplines.errors import SolverError
from episplines.inputs import Array
from flowmaps.constraining.project import project
from flowmaps.constraining.reach import reach_for_unseen, unattainable, unseen
from flowmaps.integration.integrate import pilot_nodes
from flowmaps.integration.profiles import FINE, calibrated
from flowmaps.integration.sobol import sobol_nodes
from flowmaps.likelihood.selection import fit_likelihood
from flowmaps.links import SAFE_SHARE, audited, departs
from flowmaps.maps.base import Map
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.problem import FIRST_KNOTS, History, Outcome, Problem
from flowmaps.targets import Targets

_HISTORY_POINTS = 5000
_MOST_LAYOUTS = 5


class SplineMethod:
    def solve(self, problem: Problem, support: Flow) -> Outcome:
        facts, region, size = problem.facts, problem.region, problem.data.weights.sum()
        flow, start = _unconstrained(problem, support)
        free = flow = _calibrated(problem, flow, problem.region.cells.axes, min(0.05 / np.sqrt(size), 1e-3))
        flow = _calibrated(problem, flow, [margin.axis for margin in facts.margins], FINE)
        targets, knots, estimate = problem.targets(flow), FIRST_KNOTS, None
        steps = _approach(problem, flow, targets) if targets.statistics else []
        flow, tilt = flow.then(step for maps, _ in steps for step in maps), np.zeros(0)
        for layout in range(1, _MOST_LAYOUTS + 1):
            if targets.statistics or len(region.support.holes):
                kept = tilt[: len(facts.statistics)]
                descent, estimate = project(
                    flow, targets, size, kept, problem.rng, problem.raise_if_infeasible
                )
                flow, tilt = flow.then(descent.maps), descent.tilt
                steps += zip((stack.maps for stack in descent.stacks), descent.costs, strict=True)
            links = audited(flow, facts, region, problem.rng)
            missed = [found for found in links if found.miss > SAFE_SHARE * found.allowed]
            if layout == _MOST_LAYOUTS or (not missed and _bumps_hold(problem, flow)):
                break
            drifted = [found.fact.axis for found in missed if isinstance(found.fact, Margin)]
            flow, knots = _calibrated(problem, flow, drifted, FINE), knots * (3 if missed else 2) // 2
            targets = problem.targets(flow, knots)
        _check_links(problem, links)
        _warn_of_conflict(problem, free, flow, targets, tilt)
        multipliers = None if estimate is None else -size * tilt
        details = {"method": "spline", "start": start}
        history = _history(problem.data, flow, steps)
        return Outcome(flow, targets, estimate, multipliers, history, details, links)


def _unconstrained(problem: Problem, support: Flow) -> tuple[Flow, str]:
    """The most likely flow whose tails are light enough for the constraints, and the name of its start."""
    if problem.facts.dimension == 1 and problem.laws.maps:
        return support, "the column's own distribution"
    stated = Targets(problem.facts.statistics, problem.region)
    power = 2 if problem.facts.dimension <= 2 else 3  # Sobol points need lighter tails than cubature
    maps, start = fit_likelihood(
        problem.data, support, problem.rng.spawn(1)[0], lambda f: bool(stated.are_measurable(f, power).all())
    )
    return support.then(maps), start


def _calibrated(problem: Problem, flow: Flow, axes: list[int], wanted: float) -> Flow:
    """The flow, with each of these columns given the law that its first maps hold, if they hold one."""
    for axis in axes:
        if problem.laws.head_of(axis).maps and flow.split()[1].maps:
            flow = calibrated(flow, problem.laws, problem.region, axis, wanted, problem.rng)
    return flow


def _check_links(problem: Problem, links: list[Finding]) -> None:
    for found in links:
        if not found.holds:
            problem.raise_if_infeasible()
            raise SolverError(
                f"the flow could not be brought to meet {found.fact.source!r}, which was last missed by "
                f"{found.miss:.3g}; the constraints may leave almost no room"
            )


def _approach(problem: Problem, flow: Flow, targets: Targets) -> list[tuple[list[Map], float]]:
    """Steps towards any event that is out of sight: by the other constraints first, then by one tail."""
    pilot = pilot_nodes(flow, targets, problem.rng)
    problem.facts.refuse(
        compress(targets.statistics, unattainable(targets, pilot)),
        because="that leaves no mass in a region where a flow has some. State the region with Excluded or "
        "LinearSupport, which hold exactly, or make the constraint .soft()",
    )
    hidden = unseen(targets, pilot)
    if not hidden.any():
        return []
    seen = replace(targets, statistics=list(compress(targets.statistics, ~hidden)))
    maps = []
    if seen.statistics:
        size = problem.data.weights.sum()
        maps = project(flow, seen, size, np.zeros(0), problem.rng, problem.raise_if_infeasible)[0].maps
    flow = flow.then(maps)
    return [(maps + reach_for_unseen(flow, targets, pilot_nodes(flow, targets, problem.rng)), np.nan)]


def _bumps_hold(problem: Problem, flow: Flow) -> bool:
    """A density bound can move the mass off the bumps that were laid out for it."""
    hard = [envelope.source for envelope in problem.facts.envelopes if envelope.weight is None]
    weak = problem.targets(flow).weak if hard else []
    bumps = Targets([bump for bump in weak if bump.source in hard], problem.region)
    if not bumps.statistics:
        return True
    values = sobol_nodes(flow, bumps, 1 << 15, problem.rng).reading.values
    return bool(np.all(bumps.excess(values) <= 0.01 * values + 1e-5))


def _history(data: Cloud, flow: Flow, c_steps: list[tuple[list[Map], float]]) -> History:
    first = flow.maps[: len(flow.maps) - sum(len(maps) for maps, _ in c_steps)]
    steps = [*(([step], np.nan) for step in first), *c_steps]
    data, likelihoods = data.rows(slice(_HISTORY_POINTS)), []
    for maps, _ in steps:
        data = data.carried(maps)
        likelihoods.append(data.log_likelihood() / data.weights.sum())
    return History(np.array(likelihoods), np.array([cost for _, cost in steps]))


def _warn_of_conflict(problem: Problem, free: Flow, flow: Flow, targets: Targets, tilt: Array) -> None:
    """Warn if the C-steps cost far more likelihood than true constraints would."""

    def refit(constraints: list[Any]) -> float:
        some = Facts.declared(constraints, problem.facts.dimension, problem.facts.labels)
        records = (*some.statistics, *some.envelopes, *some.margins, *some.martingales)
        if any(stated.source is pulled.source for stated in records for pulled in pulls):
            raise SolverError("a flow is too slow to refit for each constraint alone")
        return problem.data.carried(free.maps).log_likelihood()

    pulls: Any = {stated: pull for stated, pull in zip(targets.statistics, tilt, strict=True) if pull}
    x, margins = problem.region.observed(problem.data.y), problem.facts.margins
    doubted = [margin for margin in margins if departs(margin, x, problem.data.weights)]
    freedom = len(pulls) + FIRST_KNOTS // 2 * len(margins)
    if pulls := pulls | dict.fromkeys(doubted, 1.0):
        test = RatioTest(problem.facts, pulls, problem.data.weights.sum(), freedom, refit)
        test.warn_if_rejected(problem.data.carried(flow.maps).log_likelihood())
