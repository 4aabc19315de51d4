"""A fitted density in two dimensions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from episplines.constraints import Expectation, Facts
from episplines.constraints.region import SupportRegion
from episplines.densities.base import Density, draw_shape
from episplines.densities.plane import plots
from episplines.densities.plane.cumulative import JointCumulative
from episplines.densities.plane.panels import Panels, weighted
from episplines.densities.plane.sampling import Sampler
from episplines.densities.plane.slices import Conditional, Marginal
from episplines.densities.saving import PathLike, write_csv
from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_floats, as_generator, as_number, in_chunks
from episplines.numerics.cubature import Pair, grid_points
from episplines.numerics.quadrature import UNDERFLOW, subdivide
from episplines.numerics.vectors import mid_levels
from episplines.splines.plane import PlaneBasis
from episplines.splines.surface import Surface

_NODES, _TOLERANCE = 8, 1e-11
CONTOUR_SHARES = (0.25, 0.5, 0.75, 0.9, 0.99)


class Nodes(NamedTuple):
    """A quadrature's points in the frame, their log densities and probabilities, and the total mass."""

    points: Array
    log_density: Array
    probabilities: Array
    mass: float


class PlaneDensity(Density):
    """The density exp(-spline), or under the identity `link` the spline itself, on an `area`."""

    kind = "plane"
    dimension = 2

    def __init__(self, spline: Surface, link: str, area: SupportRegion) -> None:
        self.spline, self.link, self.area = spline, link, area
        self.is_log = link == "log"

    def _logpdf(self, points: Array) -> Array:
        def evaluate(chunk: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self.log_in_frame(self.spline.basis.frame.to_frame(chunk))
            return np.where(self.area.allows(chunk) & (values < np.inf), values, -np.inf)

        return in_chunks(evaluate, points)

    def log_in_frame(self, u: Array) -> Array:
        """The log density at (m, 2) points of the spline's frame, as if the area were the whole plane."""
        s = self.spline.in_frame(u)
        with np.errstate(divide="ignore"):
            return -s if self.is_log else np.log(np.maximum(s, 0))

    def score(self, x: Any) -> Array:
        """The gradient of the log density at (..., 2) points."""
        gradient = self.spline.gradient(x)
        if self.is_log:
            return -gradient
        heights = np.asarray(self.spline(x))[..., None]
        return np.divide(gradient, heights, out=np.zeros_like(gradient), where=heights > 0)

    def support(self) -> tuple[Array, Array]:
        """The lower and upper corners of the support."""
        return self.area.lower.copy(), self.area.upper.copy()

    @cached_property
    def panels(self) -> Panels:
        """The chooser of quadratures for the density alone."""
        return Panels(self.spline, self.is_log, self.area)

    @cached_property
    def edges(self) -> Pair:
        """Panels, in the spline's frame, on which eight Gauss nodes a side integrate the density."""
        return self.panels.edges(_NODES, _TOLERANCE)

    def nodes_for(self, panels: Panels, edges: Pair, count: int = _NODES) -> Nodes:
        """The quadrature of `count` nodes a side on some panels, less the points that hold no mass."""
        rule = panels.rule(edges, count)
        log_density = panels.log_density(rule.axes).ravel()[rule.on_grid]
        if len(log_density) < len(rule.points):
            log_density = np.append(log_density, self.log_in_frame(rule.points[len(log_density) :]))
        alive = np.flatnonzero(log_density > UNDERFLOW)
        log_density = log_density[alive]
        masses = rule.weights[alive] * np.exp(log_density)
        return Nodes(rule.points.T.take(alive, 1).T, log_density, masses / masses.sum(), masses.sum())

    @cached_property
    def nodes(self) -> Nodes:
        """The quadrature for the density alone."""
        return self.nodes_for(self.panels, self.edges)

    def expect(self, func: Callable[[Array], Any], kinks: Any = ()) -> float:
        """E func(X), where `func` maps (m, 2) points to (m,); NaN if that diverges.

        `kinks` are the lines on which `func` is not smooth, as in `Expectation`.
        """
        bound = Facts.declared(Expectation(func, 0, kinks=kinks), 2).statistics[0]
        assert bound.function
        panels = Panels(self.spline, self.is_log, self.area, [weighted(bound.function)], bound.kinks)
        if panels.diverges[0]:
            return np.nan
        u, _, masses, _ = self.nodes_for(panels, panels.edges(_NODES, _TOLERANCE))
        return float(masses @ bound.function(self.spline.basis.frame.to_user(u)))

    def mean(self) -> Array:
        """E X, of shape (2,)."""
        u, _, masses, _ = self.nodes
        return self.spline.basis.frame.to_user(masses @ u)

    def cov(self) -> Array:
        """The covariance matrix."""
        u, _, masses, _ = self.nodes
        centred = (u - masses @ u) @ self.spline.basis.frame.inverse.T
        return centred.T * masses @ centred

    def var(self) -> Array:
        """Each coordinate's variance."""
        return np.diag(self.cov()).copy()

    def std(self) -> Array:
        """Each coordinate's standard deviation."""
        return np.sqrt(self.var())

    def entropy(self) -> float:
        """-E log density, in nats."""
        _, log_density, masses, _ = self.nodes
        return -float(masses @ log_density)

    @cached_property
    def peak_on_mesh(self) -> Array:
        """The highest of a few points in each cell."""
        first, second = (subdivide(line.landmarks, 3) for line in self.spline.basis.lines)
        points = self._clipped(grid_points((first, second)))
        return points[np.argmax(self._logpdf(points))]

    def _clipped(self, u: Array) -> Array:
        return np.clip(self.spline.basis.frame.to_user(u), self.area.lower, self.area.upper)

    def mode(self) -> Array:
        """Where the density is highest."""
        u, log_density, *_ = self.nodes
        best = self._clipped(u[np.argmax(log_density)])
        frame, around = self.spline.basis.frame, np.linspace(-1, 1, 9)
        for radius in 0.5 * 0.6 ** np.arange(45):
            points = np.vstack(
                [best, self._clipped(frame.to_frame(best) + radius * grid_points((around, around)))]
            )
            best = points[np.argmax(self._logpdf(points))]
        return best

    @cached_property
    def _cumulative(self) -> JointCumulative:
        return JointCumulative(self.panels)

    def cdf(self, x: Any) -> Any:
        """P(X[0] <= x[0] and X[1] <= x[1])."""
        points, shape = self._read(x)
        return in_chunks(self._cumulative, points, 512).reshape(shape)[()]

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Random draws, of shape `(*size, 2)`. `random_state` is a seed or a NumPy generator."""
        shape = draw_shape(size)
        return self._sampler(int(np.prod(shape)), as_generator(random_state)).reshape(*shape, 2)

    def _axis(self, axis: Any) -> int:
        return self.axis_names.index(axis) if axis in self.axis_names else as_count(axis, "axis", 0, 1)

    @cached_property
    def _marginals(self) -> dict[int, Marginal]:
        return {}

    def marginal(self, axis: int | str) -> Marginal:
        """The distribution of one coordinate, given by its number or its label."""
        index = self._axis(axis)
        if index not in self._marginals:
            self._marginals[index] = Marginal(self, index)
        self._marginals[index].labels = (self.axis_names[index],)
        return self._marginals[index]

    def conditional(self, axis: int | str, value: float) -> Conditional:
        """The distribution of the other coordinate, given that `axis` equals `value`."""
        return Conditional(self, self._axis(axis), as_number(value, "value"))

    def contour_levels(self, probabilities: Any = CONTOUR_SHARES) -> Any:
        """The heights of the density above which these probabilities lie."""
        shares = as_floats(probabilities, "probabilities")
        if not np.all((shares > 0) & (shares < 1)):
            raise InputError(
                f"a contour's probability must lie strictly between 0 and 1, not {probabilities!r}"
            )
        parts = [300 // len(axis) + 1 for axis in self.edges]
        _, log_density, masses, _ = self.nodes_for(
            self.panels, (subdivide(self.edges[0], parts[0]), subdivide(self.edges[1], parts[1])), 2
        )
        order = np.argsort(-log_density)
        return np.exp(np.interp(shares, mid_levels(masses[order]), log_density[order]))

    def contours(self, probability: float) -> list[Array]:
        """The closed curves, each (m, 2), around the smallest region that holds `probability`."""
        return plots.contour_lines(self, as_number(probability, "probability"))

    def extent(self, share: float, in_frame: bool = False) -> Array:
        """The corners of a box that leaves about `share` of the probability beyond each open side."""
        frame = self.spline.basis.frame
        u, _, masses, _ = self.nodes
        points = u if in_frame else frame.to_user(u)
        box = np.quantile(points, [share, 1 - share], axis=0, weights=masses, method="inverted_cdf")
        bounds = np.array(frame.box(*self.support()) if in_frame else self.support())
        return np.where(np.abs(bounds - box) < np.ptp(box, axis=0) / 4, bounds, box)

    def to_grid(self, x: Any = 101, y: Any = None) -> tuple[Array, Array, Array]:
        """(x, y, pdf), with pdf[i, j] at (x[i], y[j]). Give each axis as its values, or their number."""
        box = self.extent(1e-4)
        first, second = (
            as_floats(axis, "a grid's axis").ravel()
            if np.ndim(axis)
            else np.linspace(box[0, index], box[1, index], as_count(axis, "a grid's size", 2, 5000))
            for index, axis in enumerate((x, x if y is None else y))
        )
        return first, second, self.pdf(grid_points((first, second))).reshape(len(first), len(second))

    def to_table(self, x: Any = None) -> Array:
        """A structured array of points and their pdf; by default, those of `to_grid`."""
        points = grid_points(self.to_grid()[:2]) if x is None else self._read(x)[0]
        return self._table(points, pdf=self.pdf(points))

    def to_csv(self, path: PathLike, x: Any = None) -> None:
        """Write `to_table(x)` as CSV."""
        write_csv(path, self.to_table(x))

    def plot(
        self, ax: Any = None, *, data: Any = None, probabilities: Any = CONTOUR_SHARES, **style: Any
    ) -> Any:
        """Draw the contours that enclose `probabilities`, and `data` if given. Returns the axes."""
        return plots.draw_contours(
            self, ax, None if data is None else self._read(data)[0], probabilities, style
        )

    def plot_surface(self, ax: Any = None, *, spline: bool = False, **style: Any) -> Any:
        """Draw the density, or its `spline`, on 3-D axes, and return them."""
        return plots.draw_surface(self, ax, spline, style)

    def plot_gradient(self, ax: Any = None, **style: Any) -> Any:
        """Draw the gradient of the log density as arrows that point uphill. Returns the axes."""
        return plots.draw_gradient(self, ax, style)

    def _state(self) -> dict[str, Any]:
        spline = {"basis": self.spline.basis.state(), "coefficients": self.spline.coefficients}
        return {
            **spline,
            "link": self.link,
            "support": self.support(),
            "holes": self.area.holes,
            "walls": self.area.walls,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        spline = Surface(PlaneBasis.from_state(state["basis"]), np.array(state["coefficients"], float))
        lower, upper = np.array(state["support"], float)
        holes, walls = np.array(state["holes"], float), np.array(state.get("walls", ()), float)
        return cls(
            spline, state["link"], SupportRegion(lower, upper, holes.reshape(-1, 2, 2), walls.reshape(-1, 3))
        )

    def _headline(self) -> str:
        (first, second), deviations = self.mean(), self.std()
        correlation = self.cov()[0, 1] / deviations[0] / deviations[1]
        return f"{super()._headline()}: mean ({first:.4g}, {second:.4g}), correlation {correlation:.3g}"
