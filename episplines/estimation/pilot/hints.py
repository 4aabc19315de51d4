"""Stated shapes as a prior: densities that break them count for less."""

from __future__ import annotations

import numpy as np

from episplines.constraints.facts import Facts
from episplines.estimation.pilot.likelihood import Likelihood
from episplines.inputs import Array

T = {"cap": 5.0, "mono": 30.0, "lc": 10.0, "peak": 60.0}


def log_plausibility(log_density: Array, masses: Array, likelihood: Likelihood, facts: Facts) -> Array:
    """A log prior for each row. It is bounded, so that the data can still speak against a false shape."""
    grid = likelihood.grid
    breach = np.zeros(len(masses))
    density = masses / grid.widths
    for bound in facts.derivatives:
        inside = bound.region.surrounds(grid.x[:, None])
        limits = bound.limits_on(log=True)
        if limits is None or not bound.is_sign or inside.sum() < 3:
            continue
        if bound.order == 1:
            falling = slice(None, None, 1 if limits[0] == 0 else -1)
            heights = density[:, inside][:, falling]
            breach += T["mono"] * (
                (heights - np.minimum.accumulate(heights, axis=1)) @ grid.widths[inside][falling]
            )
        elif limits[0] == 0:
            slopes = np.diff(log_density[:, inside]) / np.diff(grid.x[inside])
            rises = np.maximum(np.diff(slopes), 0)
            below = np.cumsum(masses, axis=1)[:, inside][:, 1:-1]
            spread = 1 / np.vecdot(masses, density)
            breach += T["lc"] * spread * np.vecdot(rises, np.minimum(below, 1 - below))
    for peak in facts.peaks:
        inside = peak.region.surrounds(grid.x[:, None])
        heights = density[:, inside]
        hull = np.minimum(
            np.maximum.accumulate(heights, axis=1), np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
        )
        breach += T["peak"] * ((hull - heights) @ grid.widths[inside])
    return T["cap"] * np.expm1(-breach / T["cap"])
