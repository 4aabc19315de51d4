"""The radial method's settings, and its two passes."""

import warnings
from dataclasses import dataclass

import numpy as np

from episplines.constraints.facts import names, sources
from episplines.errors import InputError
from episplines.inputs import as_count, as_positive
from episplines.progress import shown
from flowmaps.integration.gauge import Estimate
from flowmaps.integration.integrate import pilot_nodes
from flowmaps.integration.sobol import integrate_by_sobol
from flowmaps.likelihood.scaling import whitening
from flowmaps.maps.flow import Flow
from flowmaps.maps.radial import Arctan, Compact, Erf, Radial
from flowmaps.problem import History, Outcome, Problem
from flowmaps.radial.proposals import PROPOSALS
from flowmaps.radial.steps import Pass, cost_weights, slack_for_extremes
from flowmaps.targets import MissedConstraintWarning, Targets

_PROFILES: dict[str, type[Radial]] = {"arctan": Arctan, "erf": Erf, "compact": Compact}


@dataclass(frozen=True)
class RadialMethod:
    """The paper's algorithm with settings of your own; `method="radial"` takes these defaults.

    profile: "arctan", "erf" or "compact". By default the first in one dimension, else the second.
    proposal: where the importance points come from: "gaussian", "student" or "per-constraint".
    steps: C-step and L-step pairs in a pass. By default one for each observation, within 100 to 1000.
    points_per_map: the observations within a map's bandwidth. By default sqrt(10 n).
    second_pass: whether to fit again, with bandwidths from the first pass's density.
    importance_points: how many to carry, rounded up to a power of two.
    """

    profile: str | None = None
    proposal: str = "student"
    steps: int | None = None
    points_per_map: float | None = None
    second_pass: bool = True
    importance_points: int = 4096

    def __post_init__(self) -> None:
        for name, choices in (("profile", [*_PROFILES, None]), ("proposal", list(PROPOSALS))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        as_count(self.importance_points, "importance_points", 64, 1 << 20)
        if self.steps is not None:
            as_count(self.steps, "steps", 1, 100_000)
        if self.points_per_map is not None:
            as_positive(self.points_per_map, "points_per_map")

    def solve(self, problem: Problem, support: Flow) -> Outcome:
        facts = problem.facts
        because = "the radial method does not take it; the default method does"
        facts.refuse(facts.lattices, facts.atoms, facts.margins, facts.martingales, because=because)
        rng, size = problem.rng, problem.data.weights.sum()
        start = support.then([whitening(problem.data.carried(support.maps))])
        data, targets = problem.data.carried(start.maps), problem.targets(start)
        count = 1 << int(np.ceil(np.log2(self.importance_points)))
        points = PROPOSALS[self.proposal](start, targets, count, rng)
        weights = cost_weights(targets, targets.nodes_at(problem.data.y, data.y, data.weights), points)
        slack = slack_for_extremes(targets, points)
        profile = self.profile or ("arctan" if data.y.shape[1] == 1 else "erf")
        per_map = self.points_per_map or np.sqrt(10 * size)
        steps = int(self.steps or np.clip(size, 100, 1000))
        history, pilot = [], None
        for stage in ("first pass", "second pass")[: 1 + bool(self.second_pass)]:
            run = Pass(data, points, targets, *weights, slack, _PROFILES[profile], per_map, rng, pilot)
            for step in shown(range(steps), stage, "step"):
                run.c_step()
                run.l_step(1 - step / steps)
                history.append((run.data.log_likelihood() / size, run.cost))
            pilot = run.data.logpdf()
        flow, estimate = start.then(run.maps), None
        if targets.statistics or len(problem.region.support.holes):
            estimate = _measure(flow, targets, count, rng)
            _report_misses(problem, targets, estimate)
        details = {"method": "radial", "profile": profile, "proposal": self.proposal}
        return Outcome(flow, targets, estimate, None, History(*np.transpose(history)), details)


def _measure(flow: Flow, targets: Targets, count: int, rng: np.random.Generator) -> Estimate:
    return integrate_by_sobol(
        flow, targets, pilot_nodes(flow, targets, rng), np.zeros(len(targets.statistics) + 1), 2 * count, rng
    )


def _report_misses(problem: Problem, targets: Targets, estimate: Estimate) -> None:
    missed = [found for found in targets.findings(estimate) if not found.holds and found.fact.weight is None]
    if missed:
        problem.raise_if_infeasible()
        worst = max(missed, key=lambda found: found.miss / found.allowed)
        count = len(sources(found.fact for found in missed))
        warnings.warn(
            f"the radial method misses {count} of the constraints, {names([worst.fact.source])} by "
            f"{worst.miss:.3g}: see the report. The default method meets them",
            MissedConstraintWarning,
            stacklevel=4,
        )
