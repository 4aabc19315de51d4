"""The epi-spline fit as a scikit-learn estimator."""

from typing import Any

from episplines.densities.estimator import DensityEstimator
from episplines.estimation.fit import fit
from episplines.inputs import Array


class EpiSplineDensity(DensityEstimator):
    """`episplines.fit` on one or two columns, with its arguments as parameters."""

    def __init__(
        self,
        constraints: Any = (),
        *,
        resolution: Any = None,
        truncation: Any = None,
        order: int | None = None,
        mesh: Any = None,
        link: str | None = None,
        smoothing: float | str = "auto",
        solver: str | None = None,
    ) -> None:
        self.constraints = constraints
        self.resolution = resolution
        self.truncation = truncation
        self.order = order
        self.mesh = mesh
        self.link = link
        self.smoothing = smoothing
        self.solver = solver

    def _fit_density(self, X: Array, weights: Any) -> Any:
        return fit(X, weights=weights, **self.get_params(deep=False))
