"""A fitted flow in two or more dimensions, and the distribution of some of its columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from episplines.constraints.expectations import Expectation
from episplines.constraints.facts import Facts
from episplines.constraints.moments import Covariance, Mean, Variance
from episplines.densities.base import draw_shape
from episplines.densities.saving import PathLike, write_fit
from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_finite, as_generator
from episplines.progress import waiting
from flowmaps.integration.profiles import FINE, line_head, marginal_table
from flowmaps.maps.walls import extent, walled_axes
from flowmaps.region import Region
from flowmaps.results import plots
from flowmaps.results.base import Expected, FittedFlow
from flowmaps.results.slices import Slice
from flowmaps.results.univariate import UnivariateFlow, on_line

Axes = int | str | Sequence[int | str]


class MultivariateFlow(FittedFlow):
    """A flow whose points have shape (..., d)."""

    kind = "multivariate flow"

    def support(self) -> tuple[Array, Array]:
        """The lower and upper corners of the support."""
        corners = self.region.corners()
        for axis in walled_axes(self.region.support):
            corners[:, axis] = extent(self.region.support, axis, {})
        return corners[0], corners[1]

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Random draws, of shape `(*size, d)`. `random_state` is a seed or a NumPy generator."""
        shape = draw_shape(size)
        latent = self._latent_draws(int(np.prod(shape)), as_generator(random_state))
        return self.region.observed(latent).reshape(*shape, self.dimension)

    def expect(self, func: Callable[[Array], Any]) -> float:
        """E func(X), where `func` maps (m, d) points to (m,). `estimate` also gives the standard error."""
        return self.estimate(func).value

    def mean(self) -> Array:
        """E X; NaN on an axis whose tails are too heavy for it."""
        return self._mean.copy()

    def cov(self) -> Array:
        """The covariance matrix; infinite on the diagonal, and NaN off it, where the tails are too heavy."""
        return self._cov.copy()

    def var(self) -> Array:
        """Each column's variance."""
        return np.diag(self.cov()).copy()

    def std(self) -> Array:
        """Each column's standard deviation."""
        return np.sqrt(self.var())

    @cached_property
    def _mean(self) -> Array:
        return self._measure([Mean(0, axis=axis) for axis in range(self.dimension)])[0]

    @cached_property
    def _cov(self) -> Array:
        axes = range(self.dimension)
        pairs = [Covariance(0, axes=pair) for pair in combinations(axes, 2)]
        values = self._measure([*pairs, *(Variance(1, axis=axis) for axis in axes)])[0]
        matrix = np.diag(np.nan_to_num(values[len(pairs) :], nan=np.inf))
        rows, columns = np.triu_indices(self.dimension, 1)
        matrix[rows, columns] = matrix[columns, rows] = values[: len(pairs)]
        return matrix

    def marginal(self, axis: Axes) -> UnivariateFlow | FlowSection:
        """The distribution of one column or a list of them, each given by its number or its name."""
        return self._whole.marginal(axis)

    def conditional(self, axis: Axes, value: Any) -> UnivariateFlow | FlowSection:
        """The distribution of the other columns, given the `value` of one column or of each in a list."""
        return self._whole.conditional(axis, value)

    @cached_property
    def _whole(self) -> FlowSection:
        return FlowSection(self, {}, list(range(self.dimension)))

    def plot(self, ax: Any = None, *, data: Any = None, axes: Axes = (0, 1), **style: Any) -> Any:
        """Draw the contours that hold 99% to 10% of the probability, and `data` if given; return the axes.

        Above two dimensions they are those of a smoothed histogram of draws, on the two `axes`.
        """
        pair = _positions(axes, self.axis_names)
        if len(pair) != 2:
            raise InputError(f"axes must be two of the {self.dimension} axes, not {axes!r}")
        return plots.contours(self, pair, None if data is None else self._read(data)[0], ax, style)


class FlowSection:
    """Several columns of a flow, perhaps given the values of others. Its axes count from 0 again."""

    kind = "flow section"

    def __init__(self, whole: MultivariateFlow, given: Mapping[int, float], axes: list[int]) -> None:
        self._whole, self._given, self._axes, self.dimension = whole, given, axes, len(axes)
        self._slice = Slice(whole.flow, whole.region, given, whole.typical_points) if given else None
        self._lines: dict[int, UnivariateFlow] = {}

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The names that its columns have in the whole flow."""
        return tuple(self._whole.axis_names[axis] for axis in self._axes)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Random draws, of shape `(*size, dimension)`."""
        if self._slice is None:
            return self._whole.rvs(size, random_state)[..., self._axes]
        shape = draw_shape(size)
        draws = self._slice.draws(int(np.prod(shape)), as_generator(random_state))
        return draws[:, self._axes].reshape(*shape, self.dimension)

    def estimate(self, func: Callable[[Array], Any]) -> Expected:
        """E func(X) and its standard error, where `func` maps (m, dimension) points to (m,)."""
        if self._slice is None:
            return self._whole.estimate(lambda x: func(x[:, self._axes]))
        checked = Facts.declared(Expectation(func, 0), self.dimension).statistics[0].function or func
        values, errors = self._slice.expected(lambda x: checked(x[:, self._axes])[None])
        return Expected(float(values[0]), float(errors[0]))

    def expect(self, func: Callable[[Array], Any]) -> float:
        """E func(X)."""
        return self.estimate(func).value

    def mean(self) -> Array:
        """E X."""
        if self._slice is None:
            return self._whole.mean()[self._axes]
        return self._slice.expected(lambda x: x[:, self._axes].T)[0]

    def cov(self) -> Array:
        """The covariance matrix."""
        if self._slice is None:
            return self._whole.cov()[np.ix_(self._axes, self._axes)]
        mean, (rows, columns) = self.mean(), np.triu_indices(self.dimension)

        def products(x: Array) -> Array:
            centred = (x[:, self._axes] - mean).T
            return centred[rows] * centred[columns]

        matrix = np.empty((self.dimension, self.dimension))
        matrix[rows, columns] = matrix[columns, rows] = self._slice.expected(products)[0]
        return matrix

    def var(self) -> Array:
        """Each column's variance."""
        return np.diag(self.cov()).copy()

    def std(self) -> Array:
        """Each column's standard deviation."""
        return np.sqrt(self.var())

    def marginal(self, axis: Axes) -> UnivariateFlow | FlowSection:
        """The distribution of one of its columns, or of a list of them."""
        kept = [self._axes[position] for position in _positions(axis, self.axis_names)]
        if len(kept) > 1:
            return FlowSection(self._whole, self._given, kept)
        if kept[0] not in self._lines:
            self._lines[kept[0]] = self._line(kept[0])
        self._lines[kept[0]].labels = (self._whole.axis_names[kept[0]],)
        return self._lines[kept[0]]

    def conditional(self, axis: Axes, value: Any) -> UnivariateFlow | FlowSection:
        """The distribution of its other columns, given the `value` of one column or of each in a list."""
        named = [self._axes[position] for position in _positions(axis, self.axis_names)]
        values = as_finite(value, "value").ravel()
        rest = [other for other in self._axes if other not in named]
        if len(values) != len(named):
            raise InputError(f"{len(named)} columns are given, but {len(values)} values")
        if not rest:
            raise InputError("every column is given, which leaves no distribution")
        given = {**self._given, **dict(zip(named, values.tolist(), strict=True))}
        section = FlowSection(self._whole, given, rest)
        return section if len(rest) > 1 else section.marginal(0)

    @waiting("integrating")
    def _line(self, axis: int) -> UnivariateFlow:
        flow, region = self._whole.flow, self._whole.region
        if self._slice is None:
            table = marginal_table(flow, region, axis, FINE, np.random.default_rng(0))
            line = line_head(flow, region, axis, {}).then([table])
        else:
            line = self._slice.line(axis)
        # A hole remains if it holds the given values and covers the columns that are summed over.
        lower, upper = region.support.lower.copy(), region.support.upper.copy()
        lower[list(self._given)] = upper[list(self._given)] = list(self._given.values())
        holes = region.support.holes
        covers = np.delete((holes[:, 0] <= lower) & (holes[:, 1] >= upper), axis, axis=1).all(axis=1)
        ends = extent(region.support, axis, self._given)[:, None]
        own = Region.box(ends[0], ends[1], holes[covers][..., [axis]], region.cells.on([axis]))
        return on_line(line, own)

    def save(self, path: PathLike) -> None:
        """Write it, with the whole flow, as versioned JSON that `flowmaps.load` reads."""
        state = {"whole": self._whole._record(), "given": list(self._given.items()), "axes": self._axes}
        write_fit(path, self.kind, state)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> FlowSection:
        """The reader for this kind of saved file."""
        return cls(MultivariateFlow.restore(state["whole"]), dict(state["given"]), state["axes"])

    def __repr__(self) -> str:
        given = ", ".join(
            f"{self._whole.axis_names[axis]} = {value:g}" for axis, value in self._given.items()
        )
        return f"<FlowSection of {', '.join(self.axis_names)}{' given ' * bool(given)}{given}>"


def _positions(axes: Axes, names: tuple[str, ...]) -> list[int]:
    """The places of some columns, named or numbered, among `names`."""
    listed: Any = list(axes) if np.ndim(axes) else [axes]  # type: ignore[arg-type]
    for axis in listed:
        if isinstance(axis, str) and names.count(axis) != 1:
            raise InputError(f"there must be one column named {axis!r}, but the columns are {list(names)}")
    found = [names.index(a) if isinstance(a, str) else as_count(a, "axis", 0, len(names) - 1) for a in listed]
    if not 0 < len(found) == len(set(found)):
        raise InputError(f"axis must name one or more different columns, not {axes!r}")
    return found
