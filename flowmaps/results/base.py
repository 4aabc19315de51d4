"""What a fitted flow offers in every dimension."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from episplines.constraints.expectations import Expectation
from episplines.constraints.facts import Facts
from episplines.densities.base import Density
from episplines.inputs import Array, in_chunks
from episplines.numerics.mixtures import log_sum
from episplines.progress import waiting
from flowmaps.columns.copula import CellSampler, cell_scores, from_scores, truncated_normal
from flowmaps.integration.gauge import Integrands
from flowmaps.integration.integrate import converges, integrate, pilot_nodes, tolerance
from flowmaps.integration.points import sobol_uniforms
from flowmaps.maps.flow import Flow
from flowmaps.problem import History
from flowmaps.region import Region
from flowmaps.results import plots, records

_TYPICAL_POINTS, _CELL_POINTS = 8192, 128
_MOST_POINTS = 1 << 20
_MOST_MAP_EVALUATIONS, _STATISTICS_PER_MAP = 1 << 22, 12


class Expected(NamedTuple):
    """An expectation and its standard error."""

    value: float
    error: float


class FittedFlow(Density):
    """A density given by invertible maps to the standard normal.

    `history` holds the data's mean log-likelihood and the constraints' cost after each step of the fit.
    """

    def __init__(self, flow: Flow, region: Region, share_kept: float, history: History) -> None:
        self.dimension = region.dimension
        self.flow, self.region, self.history = flow, region, history
        self._share_kept = share_kept

    @waiting("evaluating")
    def _logpdf(self, points: Array) -> Array:
        x, cells = points.reshape(len(points), self.dimension), self.region.cells
        latent = np.add(*cells.around(x)) / 2 if cells.axes else x
        values = self.region.logpdf(self.flow, latent)
        if cells.axes:
            rows = np.any(np.less(*cells.around(x)), axis=1) & self.region.support.allows(latent)
            log_volume = np.log(cells.steps[cells.steps > 0]).sum()
            values[rows] = in_chunks(self._over_cells, x[rows], 256) - log_volume
            values[cells.strays(x).any(axis=1)] = -np.inf
        return values - np.log(self._share_kept)

    @np.errstate(all="ignore")
    def _over_cells(self, x: Array) -> Array:
        """The log of the latent density's integral over the cell of each value."""
        (head, body), axes = self.flow.split(), self.region.cells.axes
        scores, volumes = self._sampler.points(*cell_scores(head, self.region, x), self._cell_shares)
        # The axes with cells are past the head already, and have no bounds there.
        rest = Flow(tuple(step for step in head.maps if vars(step)["axis"] not in axes)).then(body.maps)
        logs = self.region.opened(axes).logpdf(rest, scores.reshape(-1, self.dimension))
        return np.nan_to_num(log_sum(logs.reshape(volumes.shape) + volumes, 1), nan=-np.inf, neginf=-np.inf)

    @cached_property
    def _sampler(self) -> CellSampler:
        return CellSampler.of(self.flow.split()[0], self.region, self.typical_points)

    @cached_property
    def _cell_shares(self) -> Array:
        return sobol_uniforms(_CELL_POINTS, len(self.region.cells.axes), np.random.default_rng(0))

    @cached_property
    def typical_points(self) -> Array:
        """Some latent points drawn from the fit, the same every time."""
        return self._latent_draws(_TYPICAL_POINTS, np.random.default_rng(0))

    @waiting("drawing")
    def _latent_draws(self, count: int, rng: np.random.Generator) -> Array:
        region, draws = self.region, np.empty((0, self.dimension))
        while len(draws) < count:
            wanted = int(np.ceil((count - len(draws)) / self._share_kept))
            x = self.flow.inverse(rng.standard_normal((wanted, self.dimension)))
            flips = region.flips[rng.integers(len(region.flips), size=wanted)]
            x = region.interior(np.where(flips, 2 * region.centre - x, x))
            draws = np.vstack([draws, x[~region.in_hole(x)]])
        return draws[:count]

    def transform(self, x: Any) -> Any:
        """The points' images in the standard normal's space, in the shape of `x`; NaN outside the support."""
        return self._pointwise(self._transform, x)

    def inverse_transform(self, y: Any) -> Any:
        """The points whose images are `y`, in its shape."""
        return self._pointwise(self._inverse_transform, y)

    @waiting("transforming")
    def _pointwise(self, function: Callable[[Array], Array], x: Any) -> Any:
        points, shape = self._read(x)
        with np.errstate(all="ignore"):
            moved = function(points.reshape(len(points), self.dimension))
        return moved.reshape(shape + points.shape[1:])[()]

    def _transform(self, x: Array) -> Array:
        """A value that stands for a cell goes where the middle of that cell's probability does."""
        cells, head = self.region.cells, self.flow.split()[0]
        latent, is_inside = x, self.region.in_support(np.add(*cells.around(x)) / 2 if cells.axes else x)
        if cells.axes:
            lower, upper = cell_scores(head, self.region, x)
            middles = np.where(lower < upper, truncated_normal(lower, upper, np.asarray(0.5))[0], lower)
            latent = np.clip(from_scores(head, cells.axes, middles, x), *cells.around(x))
        return np.where(is_inside[:, None], self.flow.forward(latent)[0], np.nan)

    def _inverse_transform(self, y: Array) -> Array:
        return np.clip(self.region.cells.observed(self.flow.inverse(y)), *self.region.corners())

    def estimate(self, func: Callable[[Array], Any]) -> Expected:
        """E func(X) and its standard error, both NaN if the integral diverges. `func` takes many points."""
        values, errors = self._measure([Expectation(func, 0)])
        return Expected(float(values[0]), float(errors[0]))

    @waiting("integrating")
    def _measure(self, constraints: list[Any]) -> tuple[Array, Array]:
        """The quantities that the constraints speak of, and their errors; on the same points every time."""
        statistics = [one for each in constraints for one in Facts.declared(each, self.dimension).statistics]
        rng = np.random.default_rng(0)
        with np.errstate(all="ignore"):
            pilot_nodes(self.flow, Integrands(statistics, self.region), rng).gauge.check_defined()
        finite = converges(self.flow, Integrands(statistics, self.region), 1)
        integrands = Integrands([statistics[row] for row in np.flatnonzero(finite)], self.region)
        pilot = pilot_nodes(self.flow, integrands, rng)
        wanted = tolerance(self.region) / 5 * pilot.reading.scales
        cost = self.flow.cost + len(statistics) // _STATISTICS_PER_MAP
        budget = int(np.clip(_MOST_MAP_EVALUATIONS // cost, 1 << 14, _MOST_POINTS))
        found = integrate(self.flow, integrands, pilot, wanted, rng, budget)
        values, errors = np.full((2, len(statistics)), np.nan)
        values[finite], errors[finite] = found.values, found.errors
        return values, errors

    def plot_normalised(self, data: Any, ax: Any = None) -> Any:
        """Draw the histogram of each coordinate of `transform(data)` over the normal; return the axes."""
        return plots.normalised(np.reshape(self.transform(data), (-1, self.dimension)), ax)

    def plot_history(self, ax: Any = None) -> Any:
        """Draw the likelihood and the cost against the step; return the axes of the likelihood."""
        return plots.history(self.history, ax)

    def _state(self) -> dict[str, Any]:
        return records.state(self.flow, self.region, self._share_kept, self.history)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*records.parts(state))
