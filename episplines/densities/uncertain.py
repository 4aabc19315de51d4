"""What a 1-D fit to data says about its own uncertainty."""

import base64
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from episplines.densities.ensemble import Ensemble
from episplines.densities.saving import PathLike, write_fit
from episplines.densities.univariate import Univariate
from episplines.errors import InputError, SolverError
from episplines.inputs import Array


class Draws(NamedTuple):
    """Densities like the saved state `template`, but for their spline's `coefficients`: a row each."""

    template: dict[str, Any]
    coefficients: Array


class Posterior:
    """Draws that are made when first asked for. Until then it holds the data, in `make`."""

    def __init__(self, make: Callable[[], Draws] | None, draws: Draws | None = None) -> None:
        self._make, self._draws = make, draws

    def draws(self) -> Draws:
        """The same draws on every call, and in every copy."""
        if self._make:
            self._draws, self._make = self._make(), None
        assert self._draws
        return self._draws

    def __reduce__(self) -> tuple[Any, ...]:
        from joblib import wrap_non_picklable_objects  # constraints may hold lambdas

        return Posterior, (self._make and wrap_non_picklable_objects(self._make, False), self._draws)


class Uncertain(Univariate):
    """A spline fit with bands and intervals, from posterior draws on which every constraint holds."""

    posterior: Posterior | str = (
        "bands measure the sampling error of data, and this fit was made without data"
    )
    """Or the reason why there is none."""

    @cached_property
    def ensemble(self) -> Ensemble:
        """The draws as densities. The first use makes them, which takes about a second."""
        template, coefficients = self._draws()
        states = (template | {"spline": template["spline"] | {"coefficients": row}} for row in coefficients)
        return Ensemble(self, [self._from_state(state) for state in states])

    def _draws(self) -> Draws:
        if isinstance(self.posterior, str):
            raise InputError(self.posterior)
        return self.posterior.draws()

    def bands(self, x: Any, level: float = 0.95, of: str = "pdf") -> tuple[Any, Any]:
        """Pointwise (lower, upper) at `x`, for the density or else the "cdf", "sf", "hazard" or "pmf"."""
        return self.ensemble.bands(x, level, of)

    def quantile_interval(self, q: Any, level: float = 0.95) -> tuple[Any, Any]:
        """(lower, upper) for the true value of `ppf(q)`."""
        return self.ensemble.interval(lambda density: density.ppf(q), level)

    def expect_interval(self, func: Any = None, level: float = 0.95) -> tuple[float, float]:
        """(lower, upper) for the true value of `expect(func)`: by default, the mean."""
        return self.ensemble.interval(lambda fit: fit.mean() if func is None else fit.expect(func), level)

    def plot_bands(self, ax: Any = None, *, level: float = 0.95, data: Any = None, **style: Any) -> Any:
        """`plot`, with the pointwise bands shaded."""
        x, is_discrete = self._grid(0.005, 400), hasattr(self, "pmf")
        lower, upper = self.bands(x, level, "pmf" if is_discrete else "pdf")
        ax = self.plot(ax, data=data, **style)
        colour, step = (
            ("0.2", "mid") if is_discrete else (ax.lines[-1 - (data is not None)].get_color(), None)
        )
        ax.fill_between(x, lower, upper, step=step, color=colour, alpha=0.25, linewidth=0)
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.05 * np.quantile(upper, 0.99)))
        return ax

    def save(self, path: PathLike, bands: bool = True) -> None:
        """Write the fit as versioned JSON. The file holds no code and none of the data.

        With `bands` it holds the posterior draws too, so that the loaded fit gives the same bands.
        """
        record = self._record()
        with suppress(InputError, SolverError):  # a fit that has no bands is still worth saving
            if bands:
                template, coefficients = self._draws()
                packed = base64.b64encode(coefficients.astype("<f8").tobytes()).decode()
                record["draws"] = {"template": template, "count": len(coefficients), "coefficients": packed}
        write_fit(path, self.kind, record)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        density, saved = super().restore(state), state.get("draws")
        density.posterior = "this fit was saved without bands; fit the data again to get them"
        if saved:
            rows = np.frombuffer(base64.b64decode(saved["coefficients"]), "<f8").reshape(saved["count"], -1)
            density.posterior = Posterior(None, Draws(saved["template"], rows))
        return density

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "ensemble"}
