"""`fit_curve`: its inputs, and the search for a grading, a mode, or a mesh fine enough to interpolate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, overload

import numpy as np

from episplines.constraints.facts import Facts, names
from episplines.curves.continuation import continuations
from episplines.curves.grading import EVEN, Grading, gradings
from episplines.curves.meshes import domains
from episplines.curves.problem import LOSSES, CurveProblem
from episplines.curves.results import Curve, FittedSurface
from episplines.errors import InfeasibleError, InputError
from episplines.estimation.options import Options
from episplines.inputs import Array, aligned, as_finite, read_index, read_labels, read_points, read_weights
from episplines.progress import waiting
from episplines.splines.conditions.shapes import read_shapes, shapes_of
from episplines.splines.domains import Domain

MAX_POINTS = 100_000
"""For the losses that give the solver a variable for each point of each curve."""
MAX_QUANTILES = 25
_MODES = 40
_ENOUGH_POINTS = 50_000


@overload
def fit_curve(
    x: Any, y: Any, constraints: Any = (), *, quantile: float | None = None, **options: Any
) -> Curve | FittedSurface: ...
@overload
def fit_curve(
    x: Any, y: Any, constraints: Any = (), *, quantile: Sequence[float] | Array, **options: Any
) -> list[Curve | FittedSurface]: ...
@waiting("fitting")  # type: ignore[misc]
def fit_curve(
    x: Any,
    y: Any,
    constraints: Any = (),
    *,
    loss: str = "squared",
    quantile: float | Sequence[float] | Array | None = None,
    weights: Any = None,
    order: int | str = 3,
    mesh: Any = None,
    smoothing: float | str = "auto",
    solver: str | None = None,
) -> Curve | FittedSurface | list[Curve | FittedSurface]:
    """Fit a spline s with s(x) near y, on which every shape holds. Call the result on points.

    Args:
        x: Shape (n,) for a curve, or (n, 2) for a surface.
        y: Shape (n,).
        constraints: Shapes of the spline itself, such as `Increasing()`, `Convex()` or `DensityBound`.
        loss: "squared", "absolute", "maximum", "quantile", or "exact" for the smoothest interpolant.
        quantile: For that loss, the share of the points that should lie below the curve. A list of
            shares gives a list of curves, fitted together, that never cross.
        weights: Each point's relative weight in the loss.
        order: Which derivative is piecewise constant, or "first-version" for a surface.
        mesh: A number of cells or a `Mesh`; for a surface, a pair.
        smoothing: "auto", or the weight of the roughness beside the summed loss.
        solver: None for the default, or the name of a CVXPY solver.

    Raises:
        InputError: An argument cannot be used.
        InfeasibleError: No spline on the mesh has the shapes (and passes through the points, if it must).
    """
    weight = Options.read(None, None, None, smoothing).smoothing
    shares = _read_loss(loss, quantile)
    points, values, counts = _read_data(x, y, weights, loss, len(shares))
    facts = read_shapes(constraints, points.shape[1], read_labels(x))
    labels = [*(facts.labels or (("x",), ("x0", "x1"))[facts.dimension - 1]), *(read_labels(y) or ("y",))]

    def problems(graded: Sequence[Grading], step: int = 1) -> Iterator[CurveProblem]:
        some = points[::step], values[::step], counts[::step]
        for domain in domains(some[0], facts, order, mesh, loss == "exact", graded):
            domain.check_inside(some[0])
            yield CurveProblem(domain, graded, *some, loss, np.sort(shares), weight, solver)

    is_free = weight is None and loss != "exact" and not isinstance(order, str)
    for problem in problems(_likeliest(problems, points) if is_free else [EVEN] * facts.dimension):
        tried = [
            (problem.solve(shapes_of(problem.domain, each)), each)
            for each in _with_modes(facts, problem.domain)
        ]
        if found := [(*solution, each) for solution, each in tried if solution]:
            _, parameters, settled = min(found, key=lambda item: item[0])
            results = _results(problem.domain, parameters, settled)
            for result, smoothing, share in zip(results, problem.smoothings, problem.shares, strict=True):
                result.described(float(smoothing), float(share) if loss == "quantile" else None, labels)
            return (
                [results[rank] for rank in np.argsort(np.argsort(shares))]
                if np.ndim(np.asarray(quantile))
                else results[0]
            )
    needs = [*map(repr, facts.constraints), *["passing through the points"] * (loss == "exact")]
    raise InfeasibleError(
        f"no spline of order {order} on this mesh allows {names(needs, str)}; "
        "drop a shape, or use a finer mesh"
        + " or a loss that lets the curve miss the points"
        * (loss == "exact"),
        facts.constraints,
    )


def _likeliest(
    problems: Callable[[Sequence[Grading], int], Iterator[CurveProblem]], points: Array
) -> list[Grading]:
    """The grading of each axis that gives the values the greatest restricted likelihood."""
    best, step = [EVEN] * points.shape[1], len(points) // _ENOUGH_POINTS + 1
    for axis, column in enumerate(points[::step].T):
        if others := [[*best[:axis], item, *best[axis + 1 :]] for item in gradings(column)]:
            best = max(best, *others, key=lambda graded: next(problems(graded, step)).evidence)
    return best


def _results(domain: Domain, parameters: Array, facts: Facts) -> list[Curve | FittedSurface]:
    if facts.dimension == 1:
        splines = [domain.solved(row) for row in parameters]
        beyond = zip(*(continuations(splines, facts, side) for side in (0, 1)), strict=True)
        return [Curve(domain.basis, row, pair) for row, pair in zip(parameters, beyond, strict=True)]
    # Keeping the edge's values keeps every slope's sign and every constant bound, but no curvature.
    goes_on = all(bound.order == 1 and bound.lower <= 0 <= bound.upper for bound in facts.derivatives)
    goes_on &= all(
        bound.constant and np.isinf([bound.region.lower, bound.region.upper]).all()
        for bound in facts.envelopes
    )
    return [FittedSurface(domain.basis, row, goes_on) for row in parameters]


def _read_loss(loss: Any, quantile: Any) -> Array:
    if not isinstance(loss, str) or loss not in LOSSES:
        raise InputError(f"loss must be one of {', '.join(map(repr, LOSSES))}, not {loss!r}")
    if quantile is not None and loss != "quantile":
        raise InputError("quantile= goes with loss='quantile'")
    shares = np.atleast_1d(as_finite(0.5 if quantile is None else quantile, "quantile"))
    if shares.ndim > 1 or not 0 < len(shares) == len(np.unique(shares)) <= MAX_QUANTILES:
        raise InputError(f"quantile must be a number, or a list of 1 to {MAX_QUANTILES} different ones")
    if np.any(outside := (shares <= 0) | (shares >= 1)):
        raise InputError(f"quantile must lie strictly between 0 and 1, not {shares[outside][0]:g}")
    return shares


def _read_data(x: Any, y: Any, weights: Any, loss: str, curves: int) -> tuple[Array, Array, Array]:
    index = read_index(x)
    points, values = read_points(x, "x"), as_finite(aligned(y, index, "y"), "y")
    if points.shape[1] > 2 or values.shape not in ((len(points),), (len(points), 1)):
        raise InputError(
            f"x must have shape (n,) or (n, 2), and y (n,), not {np.shape(x)} and {values.shape}"
        )
    counts = read_weights(aligned(weights, read_index(y) if index is None else index, "weights"), len(points))
    points, values, counts = points[counts > 0], values.ravel()[counts > 0], counts[counts > 0]
    if not np.ptp(points, axis=0).all():
        raise InputError("x needs at least two different values on each axis")
    if loss not in ("squared", "exact") and len(points) * curves > MAX_POINTS:
        raise InputError(
            f"the {loss} loss takes up to {MAX_POINTS // curves} points, not {len(points)}; bin them first"
        )
    if loss == "exact":
        distinct, first, group = np.unique(points, return_index=True, return_inverse=True, axis=0)
        clash = values != values[first][group.ravel()]
        if clash.any():
            raise InputError(
                f"x = {points[clash][0].squeeze().tolist()} has two values of y, so no curve is exact"
            )
        points, values, counts = distinct, values[first], counts[first]
    return points, values, counts / counts.mean()


def _with_modes(facts: Facts, domain: Domain) -> Iterator[Facts]:
    """The facts, with each choice of the modes that they leave open."""
    marks = domain.lines[0].landmarks
    modes = np.interp(np.linspace(0, len(marks) - 1, _MODES + 1), np.arange(len(marks)), marks)[:, None]
    facts.refuse(
        [peak for peak in facts.peaks if peak.mode is None][1:], because="only one mode can be searched for"
    )
    for peaks in product(
        *([peak] if peak.mode is not None else [replace(peak, mode=m) for m in modes] for peak in facts.peaks)
    ):
        yield replace(facts, peaks=peaks)
