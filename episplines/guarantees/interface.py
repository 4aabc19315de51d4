"""`bounds`, and the questions that its result answers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from episplines.constraints import Expectation
from episplines.constraints.admissible.line import check_facts
from episplines.constraints.facts import Facts, names
from episplines.densities.base import get_axes, literal
from episplines.densities.univariate import on_arrays
from episplines.errors import InfeasibleError, InputError
from episplines.feasibility import cloud
from episplines.feasibility.line.proof import refuse_if_proven
from episplines.guarantees.answer import Answer, End
from episplines.guarantees.band import confidence_limits
from episplines.guarantees.envelope import envelope
from episplines.guarantees.line import Line
from episplines.guarantees.plane import Plane
from episplines.guarantees.quantiles import quantile_ends
from episplines.inputs import Array, as_floats, as_number
from episplines.observations.reading import read_observations
from episplines.observations.sample import Sample
from episplines.observations.weights import Weighting
from episplines.solvers.backends import choose_backend


def bounds(
    data: Any = None,
    constraints: Any = (),
    *,
    level: float = 0.95,
    weights: Any = None,
    resolution: Any = None,
    solver: str | None = None,
) -> "Bounds":
    """What is guaranteed of every distribution that meets the hard constraints and agrees with the data.

    Args:
        data: Independent draws, shape (n,); `Intervals` for censored or binned ones; None for facts alone.
        constraints: One constraint or a list of them. Soft ones guarantee nothing, and are left out.
        level: With data, the probability that all the answers hold together.
        weights: How many times each observation was seen.
        resolution: The width to which the values were rounded.
        solver: The solver of the fits that serve as witnesses for curved facts, such as `LogConcave`.

    Raises:
        InputError: An argument cannot be used.
        InfeasibleError: No distribution meets the constraints, or the data reject them at this level.
    """
    if not 0 < (level := as_number(level, "level")) < 1:
        raise InputError(f"level must lie strictly between 0 and 1, not {level:g}")
    choose_backend(solver)
    weighting: Weighting = None if weights is None else "counts"
    observed = read_observations(
        data, constraints, weights=weights, weighting=weighting, resolution=resolution, find_atoms=True
    )
    if weights is not None and np.any(np.mod(as_floats(weights, "weights"), 1)):
        raise InputError(
            "bounds need weights that are whole counts: no exact band exists for relative weights"
        )
    facts, sample = observed.facts, observed.sample
    if sample is not None and not isinstance(sample, Sample):
        raise InputError("bounds take data in one dimension only; in two, state what is known as constraints")
    if facts.dimension == 2:
        return Bounds(Plane(facts), None)
    check_facts(facts)
    limits = confidence_limits(sample, facts, level) if sample else []
    return Bounds(Line(facts, limits, observed.lattice, solver), level if sample else None)


class Bounds:
    """Guaranteed ranges. Each answer unpacks as `(lower, upper)`, and has `witnesses` and `gap`."""

    def __init__(self, known: Line | Plane, level: float | None) -> None:
        self._known, self.level = known, level
        self._facts = known.facts
        with self._explained():
            known.check()

    @property
    def is_sharp(self) -> bool:
        """Whether the ends are refined until they meet their witnesses. If not, they are only safe."""
        return isinstance(self._known, Plane) or self._known.is_sharp

    def cdf(self, x: Any) -> Answer:
        """The range of P(X <= x)."""
        return self._probability(x, "x", np.less_equal)

    def sf(self, x: Any) -> Answer:
        """The range of P(X > x)."""
        return self._probability(x, "x", np.greater)

    def ppf(self, q: Any) -> Answer:
        """The range of the quantile: the least x at which the cdf reaches `q`."""
        shares = as_floats(q, "q")
        if not np.all((shares > 0) & (shares < 1)):
            raise InputError(f"q must lie strictly between 0 and 1, not {q!r}")
        return self._each(shares, lambda share: quantile_ends(self._line, share))

    def mean(self) -> Answer:
        """The range of E X; in two dimensions, of each coordinate's."""
        with self._explained():
            if isinstance(known := self._known, Plane):
                means = [partial(np.take, indices=axis, axis=1) for axis in (0, 1)]
                return Answer([known.expectation(mean, np.empty((0, 3))) for mean in means], (2,))
            return Answer([known.expectation(lambda x: x[:, 0], [], is_straight=True)])

    def expect(self, f: Callable[[Array], Any], kinks: Any = ()) -> Answer:
        """The range of E f(X). `f` and `kinks`, where it bends or jumps, are as for `Expectation`."""
        if not callable(f):
            raise InputError(f"expect needs a function, not {f!r}")
        dimension = self._facts.dimension
        (stated,) = Facts.declared(
            Expectation(on_arrays(f) if dimension == 1 else f, 0, kinks=kinks), dimension
        ).statistics
        assert stated.function
        with self._explained():
            kinks = stated.kinks if dimension == 2 else stated.kinks[:, 1] / stated.kinks[:, 0]
            return Answer([self._known.expectation(stated.function, kinks)])

    def envelope(self, x: Any = None) -> tuple[Array, Array, Array]:
        """Sorted points, and the least and greatest cdf at each: never inside the truth, but unrefined."""
        points = None if x is None else np.unique(as_floats(x, "x"))
        if points is not None and not (len(points) and np.isfinite(points).all()):
            raise InputError(f"x must hold finite numbers, not {x!r}")
        with self._explained():
            return envelope(self._line, points)

    def plot(self, ax: Any = None, *, fit: Any = None, x: Any = None, **style: Any) -> Any:
        """Shade the `envelope` of the cdf, draw the cdf of a `fit` within it, and return the axes."""
        if hasattr(ax, "cdf"):
            ax, fit = None, ax
        points, lower, upper = self.envelope(x)
        ax = get_axes(ax)
        label = f"{100 * self.level:g}% bounds" if self.level else "bounds"
        ax.fill_between(points, lower, upper, **{"alpha": 0.3, "linewidth": 0, "label": label} | style)
        if fit is not None:
            finer = np.union1d(points, np.linspace(points[0], points[-1], 500))
            ax.plot(finer, fit.cdf(finer), color="k", label="fit")
        ax.set(xlabel=literal((self._facts.labels or ("x",))[0]), ylabel="cdf", ylim=(-0.02, 1.02))
        ax.legend(loc="lower right")
        return ax

    @property
    def _line(self) -> Line:
        if isinstance(self._known, Plane):
            raise InputError(
                "in two dimensions, ask for mean() or expect(); a probability is that of an indicator"
            )
        return self._known

    def _probability(self, x: Any, name: str, compare: np.ufunc) -> Answer:
        if np.isnan(points := as_floats(x, name)).any():
            raise InputError(f"{name} holds NaN")

        def ends(at: float) -> tuple[End, End]:
            return self._line.expectation(lambda t: 1.0 * compare(t[:, 0], at), [at], is_straight=True)

        return self._each(points, ends)

    def _each(self, values: Array, ends: Callable[[float], tuple[End, End]]) -> Answer:
        with self._explained():
            return Answer([ends(value) for value in values.ravel().tolist()], values.shape)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Name the constraints, when it turns out that no distribution is left."""
        try:
            yield
        except InfeasibleError:
            facts = self._facts
            if isinstance(self._known, Line):
                refuse_if_proven(facts, self._known.lattice)
            else:
                cloud.refuse_if_proven(facts, np.array([[-1.0, -1.0], [1.0, 1.0]]))
            stated = names(facts.constraints) if facts.constraints else "the constraints"
            if self.level:
                text = f"the data reject {stated}: no such distribution lies in their {self.level:.4g} band"
                text += ". If equal values were rounded, give resolution="
            else:
                text = f"no distribution meets {stated} together"
            raise InfeasibleError(text, facts.constraints) from None

    def __repr__(self) -> str:
        data = f"data at level {self.level:g} and " if self.level else ""
        return f"<Bounds from {data}{len(self._facts.constraints)} constraints>"
