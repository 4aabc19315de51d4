"""Lifetimes with several causes of failure: hazards that add up, and a weak batch among sound units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.pilots.line.coordinates import Coordinate
from episplines.pilots.line.laplace import Evaluation, Posterior, approximate
from episplines.pilots.line.learned import with_variants
from episplines.pilots.line.likelihood import Likelihood

# Each cause has a Weibull hazard. These are the median of its shape and the deviation of the log.
INFANCY, CHANCE, WEAR, DEFECT, NONE = (0.55, 0.35), (1, 0), (4, 0.5), (1.3, 0.5), (0, 0)
# Up to three causes for the sound units, and one for a weak batch.
MODELS = {
    "early and chance failures": (INFANCY, CHANCE, NONE, NONE),
    "chance failures and wear": (NONE, CHANCE, WEAR, NONE),
    "early failures and wear": (INFANCY, NONE, WEAR, NONE),
    "early and chance failures and wear": (INFANCY, CHANCE, WEAR, NONE),
    "a weak batch and chance failures": (NONE, CHANCE, NONE, DEFECT),
    "a weak batch and wear": (NONE, NONE, WEAR, DEFECT),
}
SHAPES, SHAPE_SPREADS = np.array(list(MODELS.values())).transpose(2, 0, 1)
SPREAD = 1.2  # the prior deviation of a cause's log cumulative hazard, and of the weak batch's log odds


@dataclass(frozen=True, eq=False)
class Failures:
    """The parameters are each cause's log cumulative hazard at its `offsets`' zero, its log shape, and the
    weak batch's log odds. `offsets` (causes, bins) are log times."""

    offsets: Array
    log_slope: Array
    centres: Array
    tags: list[tuple[str, ...]]

    def name(self, row: int) -> str:
        """What the report calls the model."""
        return list(MODELS)[row]

    def evaluate(self, parameters: Array, rows: Array) -> Evaluation:
        """Log densities, and their derivatives on demand."""
        acts, spreads = SHAPES[rows, :, None] > 0, SHAPE_SPREADS[rows, :, None]
        shapes = SHAPES[rows, :, None] * np.exp(spreads * parameters[:, 4:8, None])
        runs = shapes * self.offsets
        cumulative = acts * np.exp(
            (self.centres[rows, :4, None] + SPREAD * parameters[:, :4, None] + runs).clip(-200, 50)
        )
        rates = shapes * cumulative + 1e-300
        odds = np.where(acts[:, 3], self.centres[rows, 4:] + SPREAD * parameters[:, 8:], -1e30)
        total = rates[:, :3].sum(axis=1)
        sound, weak = (
            np.log(total) - cumulative[:, :3].sum(axis=1),
            odds + np.log(rates[:, 3]) - cumulative[:, 3],
        )

        def scores() -> Array:
            is_weak = expit(weak - sound)[:, None]
            owners = np.hstack([(1 - is_weak).repeat(3, axis=1), is_weak])
            blames = np.hstack([rates[:, :3] / total[:, None], np.ones_like(is_weak)])
            by_level = owners * (blames - cumulative)
            return np.hstack(
                [SPREAD * by_level, spreads * (by_level * runs + owners * blames), SPREAD * is_weak]
            )

        return np.logaddexp(sound, weak) + self.log_slope, scores


def fit_failures(log_time: Coordinate, likelihood: Likelihood, cases: tuple[str, ...] = ()) -> Posterior:
    """The posterior of each model, whose causes share the failures about evenly under the prior."""
    u, seen = log_time.values, likelihood.rough
    way = 1 if u[-1] > u[0] else -1
    levels = 0.5 + way * (likelihood.levels - 0.5)
    early, late = np.interp([0.3, 0.9], mid_levels(seen[::way]), u[::way])
    failed = np.interp(late, u[::way], levels[::way])
    centres = np.zeros((len(MODELS), 5))
    centres[:, :3] = np.log(-np.log1p(-failed) / np.sum(SHAPES > 0, axis=1))[:, None]
    centres[:, 4] = np.log(failed / (2 - failed))
    offsets = u - np.array([late, late, late, early])[:, None]
    tags = [
        with_variants("failures", *(f"failures: {name}{case}" for case in ("", *cases))) for name in MODELS
    ]
    candidates = Failures(offsets, log_time.log_slope, centres, tags)
    return approximate(
        candidates, np.zeros((len(MODELS), 9)), likelihood.log_priors(tags), likelihood, reach=1
    )
