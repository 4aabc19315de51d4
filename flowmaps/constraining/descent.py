"""C-steps on one set of points: the least change of the density that meets the linearised constraints."""

from dataclasses import dataclass, field

import daqp
import numpy as np
from scipy import linalg

from episplines.inputs import Array
from flowmaps.constraining.stack import Linearisation, Stack
from flowmaps.integration.gauge import Estimate, Nodes
from flowmaps.integration.points import in_units
from flowmaps.maps.base import Map
from flowmaps.targets import LOOSE_TOLERANCE, Targets

_LARGEST_RADIUS, _SMALLEST_RADIUS = 0.6, 1e-4
_DAMPINGS = np.geomspace(1e-9, 1e12, 43)
_LONGEST_TRIP = 1.0  # the points are drawn afresh after this distance, before their weights grow uneven
_SHORT_TRIP = 0.15  # after a longer one, a step's share of the noise in Sobol points needs a second look
_SMALL_MISS, _LARGE_MISS = 0.2, 0.5
_MANY_LAYERS = 16  # for a short way too, one affine map is then worth trying: it is far cheaper to integrate
_MOST_NOISE = 6  # goals: a residual this large still leaves room in its tolerance for the errors
_MOST_STEPS, _PATIENCE = 150, 12
_MOST_READS = 1 << 28  # of one tightly held statistic at one point, over all the steps
_TOO_MANY = "in two dimensions a flow's steps read at most 2^28 values, enough for about 60 hard prices"


class Stalled(Exception):
    """The C-steps have stopped bringing the statistics nearer to their limits. It may say why."""


@dataclass
class Descent:
    """The C-steps so far: their stacks, and the cost that each left.

    `tilt` adds up each statistic's pull over the steps. It lets an inequality let go, and gives the
    multipliers. A soft statistic rests `give` times its tilt short of its limit; a hard one has no give.
    """

    targets: Targets
    give: Array
    tilt: Array
    stacks: list[Stack] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    _radius: float = _LARGEST_RADIUS
    _steps: int = 0
    _slow_steps: int = 0
    _reads: int = 0
    _may_amend: bool = False

    @property
    def maps(self) -> list[Map]:
        return [step for stack in self.stacks for step in stack.maps]

    def residuals(self, values: Array, tilt: Array) -> Array:
        """How far each statistic is from where it should rest: on its limit, if it is being pulled."""
        relaxed = values + self.give * tilt
        pulled_to = np.where(tilt > 0, self.targets.lower, self.targets.upper)
        return np.where(tilt == 0, self.targets.misses(relaxed), relaxed - pulled_to)

    def run(self, estimate: Estimate, goal: Array, may_stretch: bool) -> tuple[Nodes, Array, bool]:
        """Step towards residuals within `goal`. Gives the nodes, the values, and whether to believe them."""
        nodes, travelled, last = estimate.nodes, 0.0, np.inf
        offset = estimate.values - nodes.reading.values  # the error of these nodes, which short steps keep
        noise = min(3 * np.max(in_units(estimate.errors, goal), initial=0), _MOST_NOISE)
        while True:
            values = nodes.reading.values + offset
            residuals = self.residuals(values, self.tilt)
            if travelled > _LONGEST_TRIP:
                return nodes, values, False
            # Similar statistics have unlike errors, which no smooth layer can follow, and none should.
            miss = np.max(in_units(np.abs(residuals), goal), initial=0)
            if np.all(np.abs(residuals) <= goal) or last / 2 < miss <= noise:
                return nodes, values, nodes.reading.dimension <= 2 or travelled < _SHORT_TRIP
            if self._steps >= _MOST_STEPS or self._slow_steps >= _PATIENCE:
                raise Stalled
            self._reads += len(nodes.masses) * int(np.sum(self.targets.tolerances < LOOSE_TOLERANCE))
            if self._reads > _MOST_READS:
                raise Stalled(_TOO_MANY)
            nodes, length = self._step(nodes, offset, residuals, may_stretch)
            travelled, last = travelled + length, miss if length else last

    def _step(self, nodes: Nodes, offset: Array, residuals: Array, may_stretch: bool) -> tuple[Nodes, float]:
        values = nodes.reading.values + offset
        units = _units(values, nodes.reading.deviations, residuals)
        before = float(np.linalg.norm(residuals / units))
        # Above two dimensions every layer slows the integration, so a small step amends the last stack.
        amending = self._may_amend and before < _SMALL_MISS
        urgency = np.abs(residuals) / units + (self.tilt != 0)
        stack = self.stacks[-1] if amending else Stack.identity(nodes, urgency)
        cloud = nodes.cloud.carried_back(stack.maps) if amending else nodes.cloud
        model = Linearisation(stack, nodes, units)
        is_long = before > _LARGE_MISS
        if may_stretch and (is_long or (not amending and len(stack.moves) > _MANY_LAYERS)):
            model = _linear_if_it_serves(model, nodes, units, residuals / units)
        while self._radius > _SMALLEST_RADIUS:
            tilt, length = self._best_tilt(model, values, units, before)
            change = (tilt - self.tilt) * units
            pulled, predicted = model.pulled(change), model.kernel @ change
            moved = Nodes(nodes.gauge, cloud.carried(pulled.maps))
            reached = moved.reading.values + offset
            after = float(np.linalg.norm(self.residuals(reached, tilt) / units))
            if amending and not after < 0.7 * before:
                self._may_amend = False
                return nodes, 0.0
            promised = float(np.linalg.norm(predicted))
            surprise = np.linalg.norm((reached - values) / units - predicted)
            if after < before or surprise < 0.3 * promised:
                if surprise < 0.5 * promised:
                    self._radius = min(2 * self._radius, _LARGEST_RADIUS)
                self._count_step(1 - after / before, promised / before, length)
                self.tilt, self._may_amend = (
                    tilt,
                    nodes.reading.dimension > 2 and (model.stack is stack or not is_long),
                )
                kept = len(self.stacks) - amending
                self.stacks[kept:] = [pulled]
                self.costs[kept:] = [0.5 * np.mean((self.targets.misses(reached) / units) ** 2)]
                return moved, length
            self._radius = min(self._radius, length) / 3
        raise Stalled

    def _count_step(self, gained: float, promised: float, length: float) -> None:
        """A step on a long trip removes a small share of the miss too, but is long and keeps its promise."""
        is_slow = gained < min(0.02, 0.2 * promised) or (gained < 1e-3 and length < 0.1)
        self._steps, self._slow_steps = self._steps + 1, self._slow_steps + 1 if is_slow else 0

    def _best_tilt(
        self, model: Linearisation, values: Array, units: Array, miss: float
    ) -> tuple[Array, float]:
        """The new total tilt, with the least Levenberg-Marquardt damping that keeps the step small."""
        kernel, give = model.kernel, self.give / units**2
        # A hard equality never lets go, so its past pull would add nothing but rounding error.
        is_free = (self.targets.lower == self.targets.upper) & (give == 0)
        old = np.where(is_free, 0, self.tilt * units)
        lower, upper = (self.targets.lower - values) / units, (self.targets.upper - values) / units
        # While the miss is large, weak directions hold mostly the error of linearising: damp them more.
        for damping in _DAMPINGS[1e-3 * min(miss, 1) ** 2 <= _DAMPINGS]:
            damped = kernel + damping * np.eye(len(old))
            new = _pulls(damped + np.diag(give), lower + damped @ old, upper + damped @ old)
            length = np.sqrt(np.abs((new - old) @ kernel @ (new - old)))
            if length <= self._radius and model.pulled(new - old).is_gentle:
                return new / units + is_free * self.tilt, length
        raise Stalled


def _linear_if_it_serves(model: Linearisation, nodes: Nodes, units: Array, misses: Array) -> Linearisation:
    """A long way by layers alone would leave the far tails behind, and pile the mass up against them."""
    linear = Linearisation(Stack.linear(nodes.reading.dimension), nodes, units)
    return linear if misses @ linear.kernel @ misses > 0.8 * misses @ model.kernel @ misses else model


def _units(values: Array, deviations: Array, residuals: Array) -> Array:
    """Each statistic's spread. A rare event counts by its miss instead, or it would drown out the others."""
    rounding = np.spacing(np.abs(values))
    blind = deviations <= 16 * rounding
    if np.any(blind & (np.abs(residuals) > 64 * rounding)) or not np.isfinite(deviations).all():
        raise Stalled
    return np.where(blind, 1 + np.abs(values), np.maximum(deviations, np.abs(residuals) / 30))


def _pulls(kernel: Array, lower: Array, upper: Array) -> Array:
    """The t that minimises t @ kernel @ t subject to lower <= kernel @ t <= upper; NaN on failure."""
    size = np.diag(kernel).max()
    bounds = (np.clip(limit / size, -1e30, 1e30) for limit in (upper, lower))
    sense = np.where(lower == upper, 5, 0).astype(np.intc)
    root = np.linalg.cholesky(kernel / size)
    if sense.all():  # an active set would take up the equalities one by one
        return linalg.cho_solve((root, True), lower / size, check_finite=False)
    _, _, status, info = daqp.solve(
        np.eye(len(root)), np.zeros(len(root)), root, *bounds, sense, primal_tol=1e-13
    )
    return -np.array(info["lam"]) if status > 0 else np.full(len(root), np.nan)
