"""The hazard and the odds of the cdf at points between a grid's panels, with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from episplines.constraints import records
from episplines.estimation.terms import Curvature, Field, Hessian, Local
from episplines.inputs import Array
from episplines.numerics.matrices import dense

_LEAST = 1e-280


def _log_mass(field: Field, split: Array, way: int) -> Local:
    """The log of the mass of the nodes before each `split` (`way` 1), or from it on (-1)."""
    size = field.mass.shape[-1]
    ends, place = np.unique(np.append(split, [0, size]), return_inverse=True)

    def sums(runs: Array) -> Array:  # from the end, so that a far tail keeps its digits
        return np.cumsum(np.concatenate([0 * runs[:1], runs[::way]]), axis=0)[::way][place[:-2]]

    masses = sums(np.add.reduceat(field.mass, ends[:-1], axis=-1).T).T + _LEAST

    def expand() -> tuple[Array, Curvature]:
        design = dense(field.grid.design.matrix)
        runs = np.array([field.rate[..., start:end] @ design[start:end] for start, end in pairwise(ends)])
        gradients = np.moveaxis(sums(runs), 0, -2) / masses[..., None]

        def curvature(multipliers: Array, hessian: Hessian) -> None:
            count = split if way > 0 else size - split
            covering = np.cumsum(np.bincount(count, multipliers / masses, size + 1)[:0:-1])
            hessian.on_points += covering[::-way] * field.bend
            hessian.matrix -= gradients.T * multipliers @ gradients

        return gradients, curvature

    return Local(np.log(masses), expand)


def _log_density(field: Field, heights: Array) -> Local:
    s = field.x @ heights.T

    def expand() -> tuple[Array, Curvature]:
        rate, bend = field.link.log_rates(s)

        def curvature(multipliers: Array, hessian: Hessian) -> None:
            if np.any(bend):
                hessian.matrix += heights.T * (multipliers * bend) @ heights

        return heights * np.expand_dims(rate, -1), curvature

    return Local(np.maximum(field.link.log_density(s), -1e30 if field.link.is_log else -150), expand)


@dataclass(frozen=True, eq=False)
class Ratios:
    """Limits on weights * log(numerator / survival) at `places`, each just before the grid's node `split`.

    The numerator is the density, whose rows are `heights`; without them, the cdf.
    """

    fact: records.HazardShape | records.CurveBound
    places: Array
    split: Array
    weights: Array
    lower: Array
    upper: Array
    heights: Array | None

    @property
    def facts(self) -> Sequence[records.Fact]:
        return [self.fact] * len(self.places)

    def at(self, field: Field) -> Local:
        top = _log_mass(field, self.split, 1) if self.heights is None else _log_density(field, self.heights)
        bottom = _log_mass(field, self.split, -1)
        alive = bottom.values > np.log(_LEAST) + 20  # past an underflow, the rows before it must speak

        def log_ratios() -> tuple[Array, Curvature]:
            (above, bend_above), (below, bend_below) = top.expand(), bottom.expand()

            def curvature(multipliers: Array, hessian: Hessian) -> None:
                bend_above(multipliers, hessian)
                bend_below(-multipliers, hessian)

            return above - below, curvature

        rows = self._rows(Local(np.where(alive, top.values - bottom.values, 0), log_ratios), field.x)
        weights = self.weights * alive

        def expand() -> tuple[Array, Curvature]:
            gradients, curvature = rows.expand()
            return gradients * weights[..., None], lambda pulls, hessian: curvature(pulls * weights, hessian)

        return Local(np.where(alive, weights * rows.values, np.clip(0, self.lower, self.upper)), expand)

    def _rows(self, log_ratios: Local, x: Array) -> Local:
        return log_ratios

    def units(self, field: Field) -> Array:
        return np.ones(len(self.places))


@dataclass(frozen=True, eq=False)
class HazardSlopes(Ratios):
    """Limits on weights * (h + slopes @ x + bends @ x / (1.5 / widths + h)), where h is the hazard.

    `slopes` and `bends` give derivatives of the log density. Under the identity link `slopes` gives the
    density's, and is divided by the density plus `floors`. A row that is `bare` leaves out the first h.
    """

    slopes: Array
    bends: Array
    widths: Array
    bare: Array
    floors: Array | None

    def _rows(self, log_ratios: Local, x: Array) -> Local:
        hazards, bends, slopes = np.exp(np.minimum(log_ratios.values, 300)), x @ self.bends.T, self._slopes(x)
        reach = 1 / (1.5 / self.widths + hazards)

        def expand() -> tuple[Array, Curvature]:
            (of_log, bend_log), (linear, bend_slopes) = log_ratios.expand(), slopes.expand()
            shares = hazards * reach
            rates = hazards * ~self.bare - bends * reach * shares  # in the log hazard

            def curvature(multipliers: Array, hessian: Hessian) -> None:
                bend_log(multipliers * rates, hessian)
                bend_slopes(multipliers, hessian)
                cross = self.bends.T * (multipliers * reach * shares) @ of_log
                own = multipliers * (rates + 2 * bends * reach * shares**2)
                hessian.matrix += of_log.T * own @ of_log - cross - cross.T

            return of_log * rates[..., None] + linear + self.bends * reach[..., None], curvature

        return Local(hazards * ~self.bare + slopes.values + bends * reach, expand)

    def _slopes(self, x: Array) -> Local:
        if self.floors is None or self.heights is None:
            return Local(x @ self.slopes.T, lambda: (self.slopes, lambda *_: None))
        heights = np.maximum(x @ self.heights.T, 0) + self.floors
        values, moves = x @ self.slopes.T / heights, self.heights / heights[..., None]
        gradients = self.slopes / heights[..., None] - values[..., None] * moves

        def curvature(multipliers: Array, hessian: Hessian) -> None:
            cross = gradients.T * multipliers @ moves
            hessian.matrix -= cross + cross.T

        return Local(values, lambda: (gradients, curvature))
