"""What to try when the first attempt at a 1-D fit fails, or has to bend its guide out of shape."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from episplines.estimation.line.admissible import growth
from episplines.estimation.line.attempt import Attempt
from episplines.estimation.result import Result
from episplines.quadrature import subdivide
from episplines.solvers.backends import Backend
from episplines.solvers.problem import Outcome
from episplines.splines.line import LineBasis
from episplines.splines.mesh import Mesh
from episplines.splines.space import SplineSpace

if TYPE_CHECKING:
    from episplines.estimation.line.model import LineModel

_RIVALLED_STRAIN = 0.3
_SHARPENINGS = 10
_ENOUGH_WORK = 3e6
"""Steps times parameters squared: a few seconds' worth."""


def retry(model: LineModel, first: Result, backend: Backend) -> Result:
    """Other starts and finer meshes, until one passes or the miss stops shrinking."""
    other = model.rival_guide() or model.guide.leaning(1)  # a symmetric start can come to rest on a saddle
    tried = [(model.first_attempt, first)]
    for start, level in ((other, 0), (model.guide, 1), (other, 1), (other, 2), (model.guide, 3)):
        if level > 1 and _closest(tried)[1].solution.miss > max(0.9 * first.solution.miss, 1e-3):
            break
        if (
            sum(max(result.solution.steps, 30) * attempt.basis.size**2 for attempt, result in tried)
            > _ENOUGH_WORK
        ):
            break
        attempt = model.attempt(start, level)
        tried.append((attempt, attempt.run(backend)))
        if tried[-1][1].passed:
            return tried[-1][1]
        if len(tried) == 4 and not model.facts.families and (result := _sharpen(*_closest(tried), backend)):
            return result
    return tried[-1][1]


def _closest(tried: list[tuple[Attempt, Result]]) -> tuple[Attempt, Result]:
    return min(tried, key=lambda pair: pair[1].solution.miss if pair[1].solution.steps else np.inf)


def _sharpen(attempt: Attempt, result: Result, backend: Backend) -> Result | None:
    """Cut up the cells where a near miss bends most: some facts hold only with a corner or a step."""
    for _ in range(_SHARPENINGS):
        miss, space = result.solution.miss, attempt.basis.space
        if result.solution.outcome is not Outcome.BLOCKED or not 0 < miss < 0.2:
            return None
        thirds = subdivide(space.mesh.breakpoints, 3)
        s = attempt.basis.solved(result.solution.point.x)(thirds)
        bends = np.abs(np.diff(s, 2)) * np.abs(attempt.link.density(s[1:-1])[1])
        sharpness = bends[::3] + bends[1::3]
        if attempt.facts.symmetries:
            sharpness += sharpness[::-1].copy()
        points = subdivide(space.mesh.breakpoints, np.where(sharpness >= np.sort(sharpness)[-4:][0], 3, 1))
        finer = SplineSpace(Mesh(points), space.order, space.jumps.tolist())
        attempt = replace(attempt, basis=LineBasis(finer, attempt.basis.tails))
        result = attempt.run(backend)
        if result.passed or result.solution.miss > 0.9 * miss:
            break
    return result if result.passed else None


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
