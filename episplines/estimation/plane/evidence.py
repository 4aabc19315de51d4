"""Weighing a 2-D fit's constraints against its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from episplines.constraints import records
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.rejection import Hearing
from episplines.errors import SolverError
from episplines.inputs import Array
from episplines.solvers.backends import DefaultBackend

if TYPE_CHECKING:
    from episplines.estimation.plane.model import PlaneModel


def weigh_evidence(
    model: PlaneModel, density: PlaneDensity, multipliers: Mapping[records.Fact, float]
) -> None:
    """Warn if the data reject a constraint. Nothing is refitted unless the pilot already beats the fit."""
    if not model.cloud or not (model.facts.symmetries or any(fact.weight is None for fact in multipliers)):
        return

    def log_likelihood(logpdf: Callable[[Array], Array]) -> float:
        return float(model.summary.counts @ np.clip(logpdf(model.summary.points), -700, 700))

    def refit(constraints: list[Any]) -> float:
        result = model.restated(constraints).search(DefaultBackend())[1]
        if not result.passed:
            raise SolverError(result.complaint())
        return log_likelihood(result.density.logpdf)

    hearing = Hearing(model.facts, multipliers, model.size, model.pilot.freedom, refit)
    achieved = log_likelihood(density.logpdf)
    # On a handful of points the pilot fits far better than it predicts.
    lead = log_likelihood(model.pilot.logpdf) - model.pilot.freedom / 2 - achieved
    if lead > hearing.allowance(hearing.suspects):
        # A poor mesh or smoothing of the user's own is not the constraints' fault.
        hearing.warn_if_rejected(achieved if model.options == model.restated([]).options else None)
