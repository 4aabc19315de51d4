"""`fit`: from data and constraints to an audited density."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

from episplines.constraints import Constraint
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.uncertain import Uncertain
from episplines.estimation.line.task import LineTask
from episplines.estimation.options import Options
from episplines.estimation.plane.task import PlaneTask
from episplines.estimation.solving import solve
from episplines.observations.intervals import Intervals
from episplines.observations.reading import read_observations
from episplines.observations.weights import Weighting
from episplines.progress import waiting
from episplines.solvers.backends import choose_backend
from episplines.splines.mesh import Mesh

Constraints = Constraint | Sequence["Constraints"]
Meshes = int | Mesh | Sequence[int] | Sequence[Mesh] | None


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`."""

    weights: Any
    weighting: Weighting
    resolution: Any
    truncation: Any
    noise: Any
    order: int | Literal["first-version"] | None
    mesh: Meshes
    link: Literal["log", "identity"] | None
    smoothing: float | Literal["auto"]
    solver: str | None


def prepare(data: Any, constraints: Any, options: Options, **description: Any) -> LineTask | PlaneTask:
    """The fit before it is solved. `description` holds the arguments of `fit` that describe the data."""
    automatic = options.smoothing is None
    observed = read_observations(
        data, constraints, guess_rounding=automatic, find_atoms=automatic, **description
    )
    return (LineTask if observed.facts.dimension == 1 else PlaneTask).checked(observed, options)


@overload
def fit(
    data: Intervals | Sequence[float], constraints: Constraints = (), **options: Unpack[FitOptions]
) -> Uncertain: ...
@overload
def fit(
    data: Sequence[Sequence[float]], constraints: Constraints = (), **options: Unpack[FitOptions]
) -> PlaneDensity: ...
@overload
def fit(
    data: Any = None, constraints: Constraints = (), **options: Unpack[FitOptions]
) -> Uncertain | PlaneDensity: ...
@waiting("fitting")
def fit(
    data: Any = None,
    constraints: Constraints = (),
    *,
    weights: Any = None,
    weighting: Weighting = None,
    resolution: Any = None,
    truncation: Any = None,
    noise: Any = None,
    order: int | str | None = None,
    mesh: Meshes = None,
    link: str | None = None,
    smoothing: float | str = "auto",
    solver: str | None = None,
) -> Uncertain | PlaneDensity:
    """Estimate a density on which every hard constraint holds.

    Args:
        data: Shape (n,) or (n, 2); `Intervals` for censored or binned values; None for the facts alone.
        constraints: One constraint or a list of them.
        weights: One for each observation. Whole numbers are counts: a weight of 3 equals three repeats.
        weighting: "counts", or "relative" for weights that are worth Kish's effective size in all.
        resolution: The width to which the values were rounded.
        truncation: (lower, upper), numbers or one for each observation: where it could have been seen.
        noise: Measurement error: a normal's deviation, one for each value, or a SciPy distribution.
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
    options = Options.read(order, mesh, link, smoothing)
    task = prepare(
        data,
        constraints,
        options,
        weights=weights,
        weighting=weighting,
        resolution=resolution,
        truncation=truncation,
        noise=noise,
    )
    return solve(task, choose_backend(solver, task.has_cones))
