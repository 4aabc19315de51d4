"""One pass of the algorithm: the C-step of section 1.2.2 and the L-step of section 1.2.3."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from episplines.inputs import Array
from flowmaps.integration.gauge import Nodes
from flowmaps.maps.base import normal_logpdf
from flowmaps.maps.flow import Cloud
from flowmaps.maps.radial import Radial
from flowmaps.targets import Targets

# Caps on a map's strength. The C-step's is small because it pays no heed to the likelihood.
_C_CAP, _L_CAP = 0.02, 0.4
_SETTLED = 1e-7  # the share of the unit cost below which no C-step is taken
_SLACK = 0.05
_WIDEST = 100.0


def cost_weights(targets: Targets, data: Nodes, points: Nodes) -> tuple[Array, float]:
    """The weights (1.38) times the user's factors, and the cost of missing every target by its spread.

    The variance on the importance points is weighed in, since an indicator may have none on the data.
    """
    spreads = sum(
        share * (nodes.reading.deviations**2 + targets.misses(nodes.reading.values) ** 2)
        for share, nodes in ((0.9, data), (0.1, points))
    )
    weights = np.where(spreads > 0, 1 / np.maximum(spreads, 1e-300), 0)
    weights = weights / max(weights.sum(), 1e-300) * np.where(np.isinf(targets.weights), 1, targets.weights)
    return weights, 0.5 * float(np.dot(weights, spreads))


def slack_for_extremes(targets: Targets, points: Nodes) -> Array:
    """A share of the first miss, for each limit that no positive density reaches, such as a zero probability.

    Without it the C-steps would never stop, and would wreck the fit.
    """
    reading = points.reading
    least, most = (reading.values + pick(reading.centred(), axis=1) for pick in (np.min, np.max))
    rounding = 1e-9 * reading.deviations
    is_extreme = (targets.upper <= least + rounding) | (targets.lower >= most - rounding)
    return _SLACK * is_extreme * np.abs(targets.misses(reading.values))


@dataclass
class Pass:
    """The data and the importance points on their way to the normal, and the maps that took them so far.

    `pilot` is the first pass's log density at the data, if this is the second.
    """

    data: Cloud
    points: Nodes
    targets: Targets
    weights: Array
    unit_cost: float
    slack: Array
    kind: type[Radial]
    points_per_map: float
    rng: np.random.Generator
    pilot: Array | None = None
    maps: list[Radial] = field(default_factory=list)

    @property
    def misses(self) -> Array:
        """Zero for an inequality that holds, which so drops out of the cost: section 1.3.4."""
        misses = self.targets.misses(self.points.reading.values)
        return misses - np.clip(misses, -self.slack, self.slack)

    @property
    def cost(self) -> float:
        return 0.5 * self.weights @ self.misses**2 if len(self.weights) else 0.0

    def c_step(self) -> None:
        """A Gauss-Newton step (1.24) with one map, centred where the cost can feel it."""
        if self.cost <= _SETTLED * self.unit_cost:
            return
        reading, pulls = self.points.reading, self.weights * self.misses
        felt = np.abs(pulls @ reading.influence - pulls @ reading.means) * reading.probabilities
        centre = self.points.cloud.y[self._pick(felt)]
        candidate = self._map_at(centre, normal_logpdf(centre))
        response = reading.response(candidate.derivatives(self.points.cloud.y)[0])
        curvature = (self.weights * (pulls != 0)) @ response**2
        if curvature > 0:
            self._apply(candidate, np.clip(-pulls @ response / curvature, -_C_CAP, _C_CAP))

    def l_step(self, share_left: float) -> None:
        """A Newton step on the likelihood with two maps, along the cost's level set if it would rise.

        That holds the cost only to first order, so the cap closes as the pass ends and the C-steps catch up.
        """
        cap = _L_CAP * min(1, 4 * share_left) ** 2 if len(self.weights) else _L_CAP
        candidates = [
            self._map_at_datum(),
            self._map_at_datum() if self.pilot is not None else self._map_at_draw(),
        ]
        first, second = (np.array([c.derivatives(self.data.y) for c in candidates]) @ self.data.weights).T
        direction = first
        if self.cost > 0:
            scores = np.column_stack([c.derivatives(self.points.cloud.y)[0] for c in candidates])
            cost_gradient = (self.weights * self.misses) @ self.points.reading.response(scores)
            if first @ cost_gradient > 0:
                direction = cost_gradient[::-1] * [1, -1] / np.abs(cost_gradient).max()
        curvature = second @ direction**2
        if curvature < 0:
            strengths = -(first @ direction) / curvature * direction
            strengths *= min(1, cap / max(np.abs(strengths).max(), 1e-300))
            # One after the other, the maps agree with their sum to first order, and the Jacobian is exact.
            for candidate, strength in zip(candidates, strengths, strict=True):
                self._apply(candidate, strength)

    def _pick(self, weights: Array) -> int:
        totals = np.cumsum(weights)
        return int(np.searchsorted(totals, self.rng.random() * totals[-1]))

    def _map_at_datum(self) -> Radial:
        row = self._pick(self.data.weights)
        centre = self.data.y[row].copy()
        if self.pilot is None:
            return self._map_at(centre, normal_logpdf(centre))
        return self._map_at(centre, self.pilot[row] - self.data.log_jacobian[row])

    def _map_at_draw(self) -> Radial:
        centre = self.rng.standard_normal(self.data.y.shape[1:])
        return self._map_at(centre, normal_logpdf(centre))

    def _map_at(self, centre: Array, log_density: Array) -> Radial:
        """A map whose ball holds `points_per_map` of the data: (1.32) the right way up, or (1.33)."""
        dimension = len(centre)
        log_ball = dimension / 2 * np.log(np.pi) - special.gammaln(dimension / 2 + 1)
        log_volume = np.log(self.points_per_map / self.data.weights.sum()) - log_density - log_ball
        return self.kind(
            centre.copy(), np.exp(np.minimum(log_volume / dimension, np.log(_WIDEST))), np.zeros(())
        )

    def _apply(self, candidate: Radial, strength: Array) -> None:
        step = replace(candidate, strength=strength)
        self.maps.append(step)
        self.data = self.data.carried([step])
        if len(self.weights):
            self.points = Nodes(self.points.gauge, self.points.cloud.carried([step]))
