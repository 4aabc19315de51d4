"""What to try when the first attempt at a 1-D fit fails, or has to bend its guide out of shape."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from episplines.estimation.line.admissible import growth
from episplines.estimation.line.attempt import Attempt
from episplines.estimation.result import Result
from episplines.solvers.backends import Backend

if TYPE_CHECKING:
    from episplines.estimation.line.model import LineModel

_RIVALLED_STRAIN = 0.3


def retry(model: LineModel, first: Result, backend: Backend) -> Result:
    """Other starts and finer meshes, until one passes or the miss stops shrinking."""
    guide, result = model.guide, first
    other = model.rival_guide() or guide.leaning(1)  # a symmetric start can come to rest on a saddle
    least_miss = first.solution.miss
    for start, level in ((other, 0), (guide, 1), (other, 1), (other, 2), (guide, 3)):
        if level > 1 and least_miss > max(0.9 * first.solution.miss, 1e-3):
            break
        result = model.attempt(start, level).run(backend)
        least_miss = min(least_miss, result.solution.miss)
        if result.passed:
            break
    return result


def ease(model: LineModel, first: Result, backend: Backend) -> Result:
    """`first`, unless its facts cost more than true ones would: then a slacker penalty or a rival guide."""
    usual = min(0.5, 10 / model.sample.size) if model.sample else 0.5
    strain, result = first.strain, first
    if strain <= usual:
        return first
    rewards_reach = _rewards_reach(model.first_attempt)
    if strain > 4 * usual:
        # Only data can keep loose tails in check, and only where no moment rewards their reach.
        factor = strain / usual
        slack = (10 * factor, 10 * factor) if model.sample and not rewards_reach else (factor, 1.0)
        slackened = replace(model.first_attempt, slack=slack).run(backend)
        result = slackened if slackened.passed else first
    rival = model.rival_guide() if rewards_reach and strain > _RIVALLED_STRAIN else None
    if rival:
        challenger = model.attempt(rival, 0).run(backend)
        if challenger.passed and challenger.untidiness < result.untidiness:
            return challenger
    return result


def _rewards_reach(attempt: Attempt) -> bool:
    """Whether some statistic's function grows without limit along a tail."""
    centre, spread = attempt.guide.frame
    outward = [spread * way for way, tail in zip((-1, 1), attempt.basis.tails, strict=True) if tail]
    return any(growth(bound, centre, step) for bound in attempt.facts.statistics for step in outward)
