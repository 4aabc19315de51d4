"""Many option prices on the line as one term, in time that grows with their sum and not their product."""

from collections.abc import Sequence

import numpy as np

from episplines.constraints.kinds import Payoff
from episplines.constraints.records import StatisticBound
from episplines.estimation.terms import Curvature, Field, Hessian, Local
from episplines.inputs import Array
from episplines.numerics.matrices import dense, outer
from episplines.splines.grid import Grid

_MANY = 30
_TINY = 1e-300


class Prices:
    """log E max(slope x - strike, 0) within each fact's limits, for one `slope`, on a grid that is sorted."""

    def __init__(self, facts: Sequence[StatisticBound], slope: float, grid: Grid) -> None:
        self.facts, self._way = facts, -int(np.sign(slope))
        with np.errstate(divide="ignore"):
            self.lower, self.upper = np.log(np.maximum([(fact.lower, fact.upper) for fact in facts], 0)).T
        # From the far end inward, a price grows by the mass behind it times the step.
        y = slope * grid.points[:: self._way, 0]
        strikes = np.array([fact.kind.strike for fact in facts if isinstance(fact.kind, Payoff)])
        self._steps, self._last = -np.diff(y, prepend=y[0]), np.searchsorted(-y, -strikes) - 1
        self._rest = y[self._last] - strikes

    @classmethod
    def among(cls, statistics: Sequence[StatisticBound], grid: Grid) -> list["Prices"]:
        """A term for the calls if they are many, and one for the puts."""
        found, x = [], grid.points[:, 0]
        for slope in (1.0, -1.0) if len(statistics) > _MANY and np.isfinite(x).all() else ():
            facts = [
                fact
                for fact in statistics
                if isinstance(fact.kind, Payoff)
                and fact.kind.coefficients == (slope,)
                and (fact.weight is None and fact.upper > 0)
                and max(slope * x[0], slope * x[-1]) > fact.kind.strike
            ]
            if len(facts) > _MANY:
                found.append(cls(facts, slope, grid))
        return found

    def _payoffs(self, rows: Array) -> Array:
        """The sum of each payoff at the grid's points, weighted by each of `rows`."""
        behind = np.cumsum(rows[..., :: self._way], axis=-1)
        prices = np.cumsum(self._steps * np.roll(behind, 1, axis=-1), axis=-1)
        return prices[..., self._last] + self._rest * behind[..., self._last]

    def _paid(self, holdings: Array) -> Array:
        """`holdings` times the matrix of the payoffs."""
        held, rest = (np.bincount(self._last, w, len(self._steps)) for w in (holdings, holdings * self._rest))
        rises = np.roll(self._steps * np.cumsum(held[::-1])[::-1], -1) + rest
        return np.cumsum(rises[::-1])[::-1][:: self._way]

    def at(self, field: Field) -> Local:
        prices, total = self._payoffs(field.mass) + _TINY, field.total[..., None]

        def expand() -> tuple[Array, Curvature]:
            design = field.grid.design
            moves = self._payoffs(dense(design.matrix).T * field.rate[..., None, :])
            gradients, of_total = moves.swapaxes(-1, -2) / prices[..., None], design.pull(field.rate) / total

            def curvature(pulls: Array, hessian: Hessian) -> None:
                hessian.on_points += (self._paid(pulls / prices) - pulls.sum() / field.total) * field.bend
                rows = np.vstack([gradients[pulls != 0], of_total])
                hessian.matrix += outer(rows, np.append(-pulls[pulls != 0], pulls.sum()))

            return gradients - of_total[..., None, :], curvature

        return Local(np.log(prices / total), expand)

    def units(self, field: Field) -> Array:
        return np.exp(-self.at(field).values)
