"""C-steps on one set of points: the least change of the density that meets the linearised constraints."""

from dataclasses import dataclass, field

import daqp
import numpy as np

from episplines.inputs import Array
from flowmaps.constraining.stack import Stack
from flowmaps.integration.gauge import Estimate, Nodes
from flowmaps.maps.base import Map
from flowmaps.targets import Targets

_LARGEST_RADIUS, _SMALLEST_RADIUS = 0.6, 1e-4
_DAMPINGS = np.geomspace(1e-9, 1e12, 43)
_LONGEST_TRIP = 1.0  # the points are drawn afresh after this distance, before their weights grow uneven
_MOST_STEPS, _PATIENCE = 150, 12


class Stalled(Exception):
    """The C-steps have stopped bringing the statistics nearer to their limits."""


@dataclass
class Descent:
    """The C-steps so far, each with the cost that it left, for a sample of the given `size`.

    `tilt` adds up each statistic's pull over the steps. It lets an inequality let go, sets how far a soft
    constraint may miss, and gives the multipliers.
    """

    targets: Targets
    size: float
    tilt: Array
    steps: list[tuple[list[Map], float]] = field(default_factory=list)
    radius: float = _LARGEST_RADIUS
    slow_steps: int = 0

    @property
    def maps(self) -> list[Map]:
        return [step for maps, _ in self.steps for step in maps]

    def residuals(self, values: Array, deviations: Array, tilt: Array) -> Array:
        """How far each statistic is from where it should rest: on its limit, if it is being pulled."""
        relaxed = values + self.size / self.targets.weights * deviations**2 * tilt
        pulled_to = np.where(tilt > 0, self.targets.lower, self.targets.upper)
        return np.where(tilt == 0, self.targets.misses(relaxed), relaxed - pulled_to)

    def run(self, estimate: Estimate, goal: Array) -> tuple[Nodes, Array, bool]:
        """Step until the residuals are within `goal`. Gives the nodes, the values, and whether they are."""
        nodes, travelled = estimate.nodes, 0.0
        offset = estimate.values - nodes.reading.values  # the error of these nodes, which short steps keep
        while True:
            values = nodes.reading.values + offset
            residuals = self.residuals(values, nodes.reading.deviations, self.tilt)
            arrived = bool(np.all(np.abs(residuals) <= goal))
            if arrived or travelled > _LONGEST_TRIP:
                return nodes, values, arrived
            if len(self.steps) >= _MOST_STEPS or self.slow_steps >= _PATIENCE:
                raise Stalled
            nodes, length = self._step(nodes, offset, residuals)
            travelled += length

    def _step(self, nodes: Nodes, offset: Array, residuals: Array) -> tuple[Nodes, float]:
        values, deviations = nodes.reading.values + offset, nodes.reading.deviations
        blind = deviations <= 16 * np.spacing(np.abs(values))
        if (
            np.any(blind & (np.abs(residuals) > 64 * np.spacing(np.abs(values))))
            or not np.isfinite(deviations).all()
        ):
            raise Stalled
        # A rare event counts as if its own miss were its spread, or it would drown out all the others.
        units = np.where(blind, 1 + np.abs(values), np.maximum(deviations, np.abs(residuals) / 30))
        stack = Stack(nodes, units, np.abs(residuals) / units + (self.tilt != 0))
        before = np.linalg.norm(residuals / units)
        while self.radius > _SMALLEST_RADIUS:
            tilt, length = self._best_tilt(stack.kernel, values, deviations, units)
            change = (tilt - self.tilt) * units
            maps = stack.maps(change)
            moved = Nodes(nodes.gauge, nodes.cloud.carried(maps))
            reached, predicted = moved.reading.values + offset, stack.kernel @ change
            after = np.linalg.norm(self.residuals(reached, deviations, tilt) / units)
            surprise = np.linalg.norm((reached - values) / units - predicted) / (
                np.linalg.norm(predicted) + 1e-300
            )
            if after < before or surprise < 0.3:
                if surprise < 0.5:
                    self.radius = min(2 * self.radius, _LARGEST_RADIUS)
                is_slow = after > 0.98 * before and before - after < 0.2 * np.linalg.norm(
                    predicted
                ) + 1e-3 * before * (length < 0.1)
                self.slow_steps = self.slow_steps + 1 if is_slow else 0
                self.tilt = tilt
                self.steps.append((maps, 0.5 * np.mean((self.targets.misses(reached) / units) ** 2)))
                return moved, length
            self.radius = min(self.radius, length) / 3
        raise Stalled

    def _best_tilt(
        self, kernel: Array, values: Array, deviations: Array, units: Array
    ) -> tuple[Array, float]:
        """The new total tilt, with the least Levenberg-Marquardt damping that keeps the step in its radius."""
        give = self.size / self.targets.weights * (deviations / units) ** 2
        old = self.tilt * units
        lower, upper = (self.targets.lower - values) / units, (self.targets.upper - values) / units
        for damping in _DAMPINGS:
            damped = kernel + damping * np.eye(len(old))
            new = _pulls(damped + np.diag(give), lower + damped @ old, upper + damped @ old)
            length = np.sqrt(np.abs((new - old) @ kernel @ (new - old)))
            if length <= self.radius:
                return new / units, length
        raise Stalled


def _pulls(kernel: Array, lower: Array, upper: Array) -> Array:
    """The t that minimises t @ kernel @ t subject to lower <= kernel @ t <= upper; NaN on failure."""
    size = np.diag(kernel).max()
    bounds = (np.clip(limit / size, -1e30, 1e30) for limit in (upper, lower))
    sense = np.where(lower == upper, 5, 0).astype(np.intc)
    root = np.linalg.cholesky(kernel / size)
    _, _, status, info = daqp.solve(
        np.eye(len(root)), np.zeros(len(root)), root, *bounds, sense, primal_tol=1e-13
    )
    return -np.array(info["lam"]) if status > 0 else np.full(len(root), np.nan)
