"""`fit`, and `Model`, which is the same fit opened up to CVXPY."""

from functools import cached_property
from typing import Any

import numpy as np

from episplines.constraints.base import flatten
from episplines.errors import InputError, SolverError
from episplines.estimation.export import as_cvxpy_problem
from episplines.estimation.line.model import LineModel
from episplines.estimation.observations import Intervals
from episplines.estimation.options import Options
from episplines.estimation.plane.admissible import is_about_a_plane
from episplines.estimation.plane.model import PlaneModel
from episplines.inputs import read_labels, read_points
from episplines.solvers.backends import choose_backend


class Model:
    """A fit before it is solved. It takes the arguments of `fit`, and constraints written in CVXPY."""

    def __init__(
        self,
        data: Any = None,
        constraints: Any = (),
        *,
        weights: Any = None,
        resolution: Any = None,
        truncation: Any = None,
        order: int | str | None = None,
        mesh: Any = None,
        link: str | None = None,
        smoothing: float | str = "auto",
    ) -> None:
        options = Options.read(order, mesh, link, smoothing)
        self._extras: list[Any] = []
        self._labels = data.labels if isinstance(data, Intervals) else read_labels(data)
        if data is None and any(argument is not None for argument in (weights, resolution, truncation)):
            raise InputError("weights, resolution and truncation describe data, but no data were given")
        if data is not None and not isinstance(data, Intervals):
            data = _read_columns(data)
        constraints = flatten(constraints)
        planar = is_about_a_plane(constraints) if data is None else getattr(data, "ndim", 1) == 2
        model: Any = PlaneModel if planar else LineModel
        self._core = model(data, constraints, options, weights, resolution, truncation)

    @cached_property
    def spline(self) -> Any:
        """The unknown s as an `EpiSpline`: the density is exp(-s), or s itself under the identity link."""
        from episplines.splines.expression import EpiSpline

        return EpiSpline.on(self._core.basis)

    def subject_to(self, *constraints: Any) -> "Model":
        """Add convex CVXPY constraints on `spline`, singly or in lists. Returns the model."""
        import cvxpy as cp

        flat = [
            item for given in constraints for item in (given if isinstance(given, list | tuple) else [given])
        ]
        for constraint in flat:
            if not isinstance(constraint, cp.Constraint):
                raise InputError(
                    f"subject_to takes CVXPY constraints, not {constraint!r}; give that to Model itself"
                )
            if not constraint.is_dcp():
                raise InputError(f"CVXPY cannot see that this constraint is convex: {constraint}")
        self._extras += flat
        return self

    def solve(self, solver: str | None = None) -> Any:
        """The audited density. `spline` then holds the solution too."""
        parameters = self.spline.parameters if "spline" in vars(self) else None
        if self._extras and (parameters is None or parameters.size != self._core.basis.size):
            raise InputError("the constraints must be written in model.spline, as it was before any solve()")
        density = self._core.solve(choose_backend(solver, self._core.has_cones, parameters, self._extras))
        density.labels = self._labels
        if parameters is not None:
            if density.spline.basis is not self._core.basis:  # the facts needed another mesh
                self.spline = type(self.spline).on(density.spline.basis)
            self.spline.parameters.value = density.spline.coefficients
        for constraint in self._extras:
            size = max(np.max(np.abs(side.value)) for side in constraint.args)
            if np.max(constraint.violation()) > 1e-6 * max(size, np.max(np.abs(density.spline.coefficients))):
                raise SolverError(f"the solver's result misses the constraint {constraint}")
        return density

    def to_cvxpy(self) -> Any:
        """The whole fit as one `cvxpy.Problem` in `spline.parameters`. InputError if it is not convex.

        What CVXPY returns is not audited.
        """
        program, region = self._core.pose()
        if program.link.is_log and self._extras:
            raise InputError(
                "under the log link, a constraint on s can pull the mass away from 1, and holding it "
                "there is not convex; use solve(), or link='identity'"
            )
        return as_cvxpy_problem(program, region, self.spline.parameters, self._extras)


def _read_columns(data: Any) -> Any:
    points = read_points(data)
    rows, columns = points.shape
    if columns > 2:
        turned = "; if each column is an observation, transpose the data" if rows <= 2 else ""
        raise InputError(
            f"the data have shape {points.shape}, so {columns} columns, and episplines fits one or "
            f"two{turned}. For more dimensions use flowmaps.fit"
        )
    return points[:, 0] if columns == 1 else points


def fit(
    data: Any = None,
    constraints: Any = (),
    *,
    weights: Any = None,
    resolution: Any = None,
    truncation: Any = None,
    order: int | str | None = None,
    mesh: Any = None,
    link: str | None = None,
    smoothing: float | str = "auto",
    solver: str | None = None,
) -> Any:
    """Estimate a density on which every hard constraint holds.

    Args:
        data: Shape (n,) or (n, 2); `Intervals` for censored or binned values; None for the facts alone.
        constraints: One constraint or a list of them.
        weights: Counts: a weight of 3 equals three repeats.
        resolution: The width to which the values were rounded.
        truncation: (lower, upper), numbers or one for each observation: where it could have been seen.
        order: Which derivative of the spline is piecewise constant. The default is 3. In 2-D,
            "first-version" gives the space with a constant Hessian on each cell.
        mesh: A number of cells, or a `Mesh`; in 2-D, also a pair of either.
        link: "log" for density = exp(-s), "identity" for density = s, None to suit the constraints.
        smoothing: "auto", or the weight of the roughness beside the log-likelihood.
        solver: None for the fast default, or the name of a CVXPY solver.

    Raises:
        InputError: An argument cannot be used, or the constraints cannot be expressed together.
        InfeasibleError: No density meets the constraints.
        SolverError: The solver is missing, or reached no density that passes the audit.
    """
    seen = {"weights": weights, "resolution": resolution, "truncation": truncation}
    return Model(data, constraints, **seen, order=order, mesh=mesh, link=link, smoothing=smoothing).solve(
        solver
    )
