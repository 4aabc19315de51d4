"""Every method of a 1-D distribution, derived from its log density."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from episplines.densities.base import Density, draw_shape
from episplines.densities.cumulative import FastInverse, Tabulated, log_tail
from episplines.densities.plots import Plotted, draw, read_shown
from episplines.densities.saving import PathLike, write_csv
from episplines.errors import InputError
from episplines.inputs import Array, as_count, as_floats, as_generator, in_chunks
from episplines.numerics.quadrature import UNDERFLOW, Panels, cover, remainders, resolve, subdivide
from episplines.numerics.vectors import distinct, gaps_of
from episplines.observations.lattice import Lattice
from episplines.observations.rows import Rows, index_of, read_values
from episplines.observations.scoring import row_scores, total_score
from episplines.observations.weights import Weighting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = Callable[[Array], Array]

_MANY_DRAWS = 20_000
_NATS_A_PANEL = 3.5
"""The fall of an exponential that one panel resolves. Cutting a tail so at once spares rounds of halving."""
_FAINT = 1e-250
"""A probability below which the panels, which end where the density underflows, lose digits."""


def on_arrays(func: Callable[[Any], Any]) -> Curve:
    """A user's function as one of arrays, even if it was written for one number, as SciPy allows."""

    def values(x: Array) -> Array:
        with suppress(TypeError, ValueError):
            if np.shape(found := func(x)) == x.shape:
                return found
        return np.array([func(point) for point in x.tolist()], float)

    return values


class Univariate(Density, Tabulated):
    """A distribution on the line, with the methods of a frozen SciPy distribution.

    A subclass gives `_logpdf`, `support` and `landmarks`. It may replace `_cdf`, `_sf`, `_ppf` and
    `_isf`, which take flat arrays, by closed forms.
    """

    dimension = 1
    seen_range: tuple[float, float] | None = None
    """Where the data lay, which frames the plots. It is not saved."""

    @property
    def lattice(self) -> Lattice | None:
        """The points that hold all the probability, if the distribution is discrete."""
        return None

    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The ends of the support."""

    @abstractmethod
    def landmarks(self) -> Array:
        """Two or more finite points, among them every jump, between which no peak is too narrow to find."""

    def panel_edges(self, extra: Any = (), lower: float = -np.inf, upper: float = np.inf) -> Array:
        """Panels through the landmarks and `extra` that cover the support, cut to [lower, upper]."""
        edges = cover(np.concatenate([self.landmarks(), extra]), *self.support(), self._logpdf)
        return distinct(edges.clip(max(lower, edges[0]), min(upper, edges[-1])))

    def open_tails(self, edges: Array, extra: Any) -> list[tuple[float, float]]:
        """For each unbounded side of `panel_edges(extra)`, its outermost landmark and its last edge."""
        marks = np.concatenate([self.landmarks(), extra])
        marks = marks[np.isfinite(marks)]
        sides = zip((marks.min(), marks.max()), edges[[0, -1]], self.support(), strict=True)
        return [
            (start, edge) for start, edge, end in sides if np.isinf(end) and (edge - start) * np.sign(end) > 0
        ]

    @cached_property
    def _panels(self) -> Panels:
        edges = self.panel_edges()
        with np.errstate(all="ignore"):
            logs = self._logpdf(edges)
            falls = np.abs(gaps_of(np.maximum(logs, UNDERFLOW))) / _NATS_A_PANEL
            parts = 1 + np.where(np.isfinite(gaps_of(logs)), falls, 0).astype(int)
        return resolve(self.pdf, subdivide(edges, parts), 1e-12, local=True)

    def _cdf(self, x: Array) -> Array:
        return self._from_left(x)[0]

    def _sf(self, x: Array) -> Array:
        return self._from_right(-x)[0]

    def _ppf(self, q: Array) -> Array:
        return self._from_left.inverse(q)[0]

    def _isf(self, q: Array) -> Array:
        return -self._from_right.inverse(q)[0]

    def cdf(self, x: Any) -> Any:
        """P(X <= x)."""
        points, shape = self._read(x)
        return in_chunks(self._cdf, points).reshape(shape)[()]

    def sf(self, x: Any) -> Any:
        """P(X > x), precise where it is tiny."""
        points, shape = self._read(x)
        return in_chunks(self._sf, points).reshape(shape)[()]

    def logcdf(self, x: Any) -> Any:
        """log P(X <= x), even where that underflows."""
        return self._log_share(x, self.cdf, self.sf, -1)

    def logsf(self, x: Any) -> Any:
        """log P(X > x), even where that underflows."""
        return self._log_share(x, self.sf, self.cdf, 1)

    def _log_share(self, x: Any, share: Curve, rest: Curve, direction: int) -> Any:
        points, shape = self._read(x)
        shares = share(points)
        with np.errstate(divide="ignore"):
            logs = np.log(shares)
        if (most := shares > 0.999).any():
            logs[most] = np.log1p(-rest(points[most]))
        within = direction * points < direction * self.support()[direction > 0]
        if (far := (shares < _FAINT) & within).any():
            logs[far] = in_chunks(lambda chunk: self._log_tail(chunk, direction), points[far], 1024)
        return logs.reshape(shape)[()]

    def _log_tail(self, x: Array, direction: int) -> Array:
        return log_tail(self.logpdf, x, self.median(), direction)[0]

    def hazard(self, x: Any) -> Any:
        """The failure rate, pdf / sf; NaN where no probability is left."""
        with np.errstate(invalid="ignore"):
            return np.exp(self.logpdf(x) - self.logsf(x))

    def ppf(self, q: Any) -> Any:
        """The quantile function: the inverse of `cdf`. NaN outside [0, 1]."""
        return self._invert(q, self._ppf, self._isf, self.support())

    def isf(self, q: Any) -> Any:
        """The inverse of `sf`."""
        return self._invert(q, self._isf, self._ppf, self.support()[::-1])

    @staticmethod
    def _invert(q: Any, near: Curve, far: Curve, ends: tuple[float, float]) -> Any:
        def invert(shares: Array) -> Array:  # each half from its own end, where the digits are
            x = np.where(shares == 0, ends[0], np.where(shares == 1, ends[1], np.nan))
            low, high = (shares > 0) & (shares <= 0.5), (shares > 0.5) & (shares < 1)
            if low.any():
                x[low] = near(shares[low])
            if high.any():
                x[high] = far(1 - shares[high])
            return x

        shares = as_floats(q, "q")
        return in_chunks(invert, shares.ravel()).reshape(shares.shape)[()]

    @cached_property
    def _fast_ppf(self) -> Curve:
        return FastInverse(self.ppf, self.cdf)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """Random draws. `random_state` is a seed or a generator; None follows `np.random.seed`."""
        shape = draw_shape(size)
        shares = as_generator(random_state).random(shape).ravel()
        np.maximum(shares, 2.0**-54, out=shares)
        invert = self._fast_ppf if len(shares) > _MANY_DRAWS else self.ppf
        return in_chunks(invert, shares, 1 << 18).reshape(shape)[()]

    def expect(
        self, func: Any = None, lb: float | None = None, ub: float | None = None, conditional: bool = False
    ) -> float:
        """E func(X), over [lb, ub] if given, and divided by that interval's probability if `conditional`.

        `func` takes an array of points, or one point. A diverging integral is infinite or NaN.
        """
        lower, upper = -np.inf if lb is None else lb, np.inf if ub is None else ub
        if lower > upper:
            raise InputError(f"lb={lb} is above ub={ub}")
        total = self._integrate(np.positive if func is None else on_arrays(func), lower, upper)
        return total / (self._integrate(np.ones_like, lower, upper) or np.nan) if conditional else total

    def _integrate(self, func: Curve, lower: float, upper: float) -> float:
        def integrand(x: Array) -> Array:
            density = self.pdf(x)
            weighted, alive = np.zeros(len(x)), density > 0
            with np.errstate(over="ignore"):
                weighted[alive] = density[alive] * func(x[alive])
            return weighted

        if lower >= self.support()[1] or upper <= self.support()[0] or lower == upper:
            return 0.0
        edges = self.panel_edges([lower, upper], lower, upper)
        total = resolve(integrand, edges, 1e-12).integrals[0]
        with np.errstate(invalid="ignore"):
            for start, last_edge in self.open_tails(edges, [lower, upper]):
                if np.isinf(upper if last_edge > start else lower):
                    total += remainders(integrand, start, last_edge)[0]
        return float(total)

    def mean(self) -> float:
        """E X."""
        return self._mean

    @cached_property
    def _mean(self) -> float:
        centre = float(np.sort(marks := self.landmarks())[len(marks) // 2])
        return centre + self.expect(lambda x: x - centre)

    def var(self) -> float:
        """The variance."""
        mean = self.mean()
        return self.expect(lambda x: (x - mean) ** 2) if np.isfinite(mean) else np.inf

    def std(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(self.var()))

    def moment(self, order: int) -> float:
        """The raw moment E X^order."""
        power = as_count(order, "the moment's order")
        return self.expect(lambda x: x**power)

    def stats(self, moments: str = "mv") -> Any:
        """Any of the mean ("m"), variance ("v"), skewness ("s") and excess kurtosis ("k")."""
        if not moments or set(moments) - set("mvsk"):
            raise InputError(f"moments must be some of the letters 'mvsk', not {moments!r}")
        found = {"m": self.mean(), "v": self.var()}
        for letter, power, normal in (("s", 3, 0), ("k", 4, 3)):
            found[letter] = np.nan
            if letter in moments and np.isfinite(found["v"]):
                standard = np.polynomial.Polynomial.basis(
                    power, found["m"] + np.array([-1, 1]) * found["v"] ** 0.5
                )
                found[letter] = self.expect(standard) - normal
        asked = tuple(value for letter, value in found.items() if letter in moments)
        return asked[0] if len(asked) == 1 else asked

    def log_likelihood(
        self,
        data: Any,
        weights: Any = None,
        truncation: Any = None,
        *,
        resolution: Any = None,
        noise: Any = None,
        weighting: Weighting = None,
    ) -> float:
        """The log-likelihood of observations of any kind, described as for `fit`.

        No rounding is guessed, and the weights multiply the rows' terms unless `weighting` is "relative".
        """
        rows = Rows.read(read_values(data), index_of(data), weights, truncation, noise)
        return total_score(row_scores(self, rows, resolution), rows.counts, weighting)

    def entropy(self) -> float:
        """-E log density, in nats."""
        return -self.expect(self.logpdf)

    def median(self) -> float:
        """The 50% quantile."""
        return float(self.ppf(0.5))

    def interval(self, confidence: Any = 0.95) -> tuple[Any, Any]:
        """The central interval that holds this share of the probability."""
        share = as_floats(confidence, "confidence")
        if not np.all((share >= 0) & (share <= 1)):
            raise InputError(f"confidence must lie between 0 and 1, not {confidence!r}")
        return self.ppf((1 - share) / 2), self.isf((1 - share) / 2)

    def mode(self) -> float:
        """Where the density is highest."""
        x = np.union1d(self._panels.nodes, self._panels.edges)
        for _ in range(8):
            best = int(np.argmax(self._logpdf(x)))
            top = x[best]
            x = np.union1d(np.linspace(x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)], 33), top)
        return float(top)

    def to_distribution(self) -> Any:
        """The fit as one of SciPy's new-style distributions, which can be shifted, truncated and mixed."""
        from scipy import stats

        methods: dict[str, Any] = {"pdf": self.pdf, "logpdf": self.logpdf, "cdf": self.cdf, "ccdf": self.sf}
        methods |= {"icdf": self.ppf, "iccdf": self.isf, "mode": self.mode, "entropy": self.entropy}
        members = {
            "__make_distribution_version__": "1.16.0",
            "parameters": (),
            "support": {"endpoints": self.support(), "inclusive": (True, True)},
            "moment": lambda _, order, kind="raw": self.moment(order) if kind == "raw" else None,
            **{name: staticmethod(method) for name, method in methods.items()},
        }
        return stats.make_distribution(type("Fitted", (), members)())()

    def _grid(self, share: float, count: int) -> Array:
        """Points, some evenly spaced and some by probability, that leave out `share` of each open tail."""
        shares = np.linspace(share, 1 - share, count // 2)
        quantiles = self.ppf(shares)
        ends, reach = quantiles[[0, -1]], quantiles[-1] - quantiles[0]
        bounds = np.array(self.support())
        ends = np.where(
            (np.abs(bounds - ends) < reach) & (self.pdf(bounds) < 3 * self.pdf(quantiles).max()), bounds, ends
        )
        return np.union1d(np.linspace(ends[0], ends[1], count - count // 2 + 2), quantiles[1:-1])

    def to_table(self, x: Any = None) -> Array:
        """A structured array with columns x, pdf and cdf; by default on 500 points that span the density."""
        points = self._grid(1e-4, 500) if x is None else self._read(x)[0]
        return self._table(points[:, None], pdf=self.pdf(points), cdf=self.cdf(points))

    def to_csv(self, path: PathLike, x: Any = None) -> None:
        """Write `to_table(x)` as CSV."""
        write_csv(path, self.to_table(x))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        of: Plotted = "pdf",
        data: Any = None,
        weights: Any = None,
        truncation: Any = None,
        **style: Any,
    ) -> Axes:
        """Draw the "pdf", "cdf", "sf", "hazard", "qq" plot or "return" levels, and return the axes.

        `data`, with its `weights` and `truncation`, adds the empirical, Kaplan-Meier or Turnbull estimate,
        or ticks under a density. `style` goes to the line.
        """
        return draw(self, ax, of, read_shown(data, weights, truncation), None, style)

    def _headline(self) -> str:
        low, middle, high = self.ppf([0.05, 0.5, 0.95])
        return f"{super()._headline()}: median {middle:.4g}, 90% between {low:.4g} and {high:.4g}"
