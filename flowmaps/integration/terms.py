"""A flow's expectations as a sum of terms, each an integral over a mixture of normals.

Pulling points back through a mixture's map is slow, and tears a smooth integrand apart. So the first term
draws from the components directly, and a second adds the change that the later maps make. Only where
that change is large is the `whole` flow the cheaper.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from episplines.inputs import Array
from flowmaps.integration.gauge import Gauge, Integrands, Nodes
from flowmaps.maps.base import normal_logpdf
from flowmaps.maps.flow import Flow
from flowmaps.maps.mixture import Rosenblatt

_EVEN_WEIGHTS = 1.5  # weights with a larger mean square are not worth a trial


class Read(NamedTuple):
    """The statistics and then the share of the mass outside the holes; and what each point adds to each."""

    values: Array
    integrands: Callable[[], Array]

    @classmethod
    def of(cls, gauge: Gauge, masses: Array) -> Self:
        read, kept = gauge.read(masses), gauge.kept
        return cls(
            read.with_share,
            lambda: np.vstack([read.centred() * kept / read.share_kept, kept - read.share_kept]),
        )

    def less(self, other: "Read") -> "Read":
        return Read(self.values - other.values, lambda: self.integrands() - other.integrands())


@dataclass(frozen=True, eq=False)
class Term:
    """The expectations under the maps `before` the `mixture`'s and that map, without those `after` it."""

    integrands: Integrands
    before: Flow
    mixture: Rosenblatt
    after: Flow

    @property
    def cost(self) -> int:
        """The work for a point, as in `Flow.cost`."""
        return self.before.cost

    def read(self, u: Array, masses: Array) -> Iterator[Read]:
        """On each of some sets of points from the mixture: (set, point, d), with `masses` (set, point)."""
        return map(Read.of, self._gauges(u), masses)

    def _gauges(self, u: Array) -> Iterator[Gauge]:
        x = self.integrands.pull_back(self.before, u.reshape(-1, u.shape[2]))
        return (Gauge(self.integrands, own) for own in np.split(x, len(u)))

    def _scores(self, u: Array) -> Array:
        return Flow((self.mixture.rough,)).forward(u.reshape(-1, u.shape[2]))[0]


class Reweighted(Term):
    """The change that the later maps make to the masses of the points."""

    @property
    def cost(self) -> int:
        return self.before.cost + (self.mixture.cost + self.after.cost) // 3

    def read(self, u: Array, masses: Array) -> Iterator[Read]:
        ratios = _ratios(self.after, self._scores(u)).reshape(masses.shape)
        return map(self._change, self._gauges(u), masses, ratios)

    @staticmethod
    def _change(gauge: Gauge, masses: Array, ratios: Array) -> Read:
        old, (new, integrands) = gauge.read(masses).with_share, Read.of(gauge, masses * ratios)
        # The ratios average 1, so any level may be taken off. The median suits a rare event.
        levels = np.quantile(integrands()[:, ::7], 0.5, axis=1, weights=masses[::7], method="inverted_cdf")
        change = new - old - levels * (masses @ ratios / masses.sum() - 1)
        return Read(change, lambda: (integrands() - levels[:, None]) * (ratios - 1))


class Moved(Term):
    """The change that the later maps make by moving the points, of which few cross any one jump."""

    @property
    def cost(self) -> int:
        return 2 * self.before.cost + 4 * self.mixture.cost // 3 + self.after.cost

    def read(self, u: Array, masses: Array) -> Iterator[Read]:
        moved = Flow((self.mixture, *self.after.maps)).rough.inverse(self._scores(u)).reshape(u.shape)
        return map(Read.less, super().read(moved, masses), super().read(u, masses))


def whole(flow: Flow, integrands: Integrands) -> Term:
    """The expectations in one term, over the standard normal."""
    identity = np.eye(integrands.region.dimension)
    return Term(integrands, flow, Rosenblatt.of([1], 0 * identity[:1], [identity]), Flow())


def terms_of(flow: Flow, integrands: Integrands, pilot: Nodes) -> list[list[Term]]:
    """Each of a mixture's terms, in the forms that can be trusted, the cheapest first."""
    for at, mixture in enumerate(flow.maps):
        if isinstance(mixture, Rosenblatt):
            parts = integrands, Flow(flow.maps[:at]), mixture, Flow(flow.maps[at + 1 :])
            y = parts[3].inverse(pilot.cloud.y)
            if np.abs(y - pilot.cloud.y).max() < 1e-12:
                return [[Term(*parts)]]
            # On the flow's own points, which unlike the mixture's see mass that was moved far away.
            is_even = np.average(_ratios(parts[3], y), weights=pilot.masses) < _EVEN_WEIGHTS
            return [[Term(*parts)], [*[Reweighted(*parts)] * bool(is_even), Moved(*parts)]]
    return []


@np.errstate(over="ignore")
def _ratios(flow: Flow, y: Array) -> Array:
    return np.exp(flow.logpdf(y) - normal_logpdf(y))
