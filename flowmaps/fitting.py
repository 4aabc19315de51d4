"""`fit` and `load`: the one driver behind both methods."""

from dataclasses import replace
from itertools import compress
from typing import Any, Literal, cast

import numpy as np

from episplines.constraints.base import flatten
from episplines.constraints.coupling import check_couplings
from episplines.constraints.facts import names, sources
from episplines.densities.saving import PathLike, read_fit
from episplines.errors import InputError, SolverError
from episplines.observations.cloud import Cloud as Sample
from episplines.observations.reading import Observed, read_observations
from episplines.observations.weights import Weighting
from episplines.progress import showing, waiting
from flowmaps.columns.kinds import apparent_facts, cells_of, leaves_kinds_open
from flowmaps.columns.laws import column_maps
from flowmaps.integration.integrate import pilot_nodes
from flowmaps.likelihood.opening import openings
from flowmaps.likelihood.scaling import whitening
from flowmaps.maps.flow import Flow
from flowmaps.problem import Method, Problem
from flowmaps.radial.method import RadialMethod
from flowmaps.region import Region
from flowmaps.results.multivariate import FlowSection, MultivariateFlow
from flowmaps.results.report import report
from flowmaps.results.univariate import AtomicFlow, LatticeFlow, UnivariateFlow, on_line
from flowmaps.sample import prepare
from flowmaps.spline_method import SplineMethod
from flowmaps.targets import Targets, on_lattices, refuse_unsupported

MOST_DIMENSIONS = 50
_METHODS: dict[str, Method] = {"spline": SplineMethod(), "radial": RadialMethod()}


def fit(
    data: Any,
    constraints: Any = (),
    *,
    method: Literal["spline", "radial"] | RadialMethod = "spline",
    weights: Any = None,
    weighting: Weighting = None,
    resolution: Any = None,
    random_state: Any = None,
    progress: bool = True,
) -> UnivariateFlow | MultivariateFlow:
    """Estimate a density in any dimension, as invertible maps from the data to the standard normal.

    Args:
        data: Shape (n,) or (n, d), one observation in each row. A frame's column names can stand for axes.
        constraints: One constraint of `episplines`, or a list.
        method: "spline" meets the constraints or raises. "radial", or a `RadialMethod`, is the algorithm of
            Laurence, Pignol and Tabak, which treats them as costs and warns of what it misses.
        weights: One for each row.
        weighting: "counts", where weight 3 equals three repeats, or "relative". By default whole numbers
            are counts and others are relative.
        resolution: The width to which values were rounded, or one for each column (0 for exact). Without
            it, plain rounding, point masses and the discrete columns of a mixed table are detected.
        random_state: A seed or a NumPy generator. None is the seed 0, so a fit always repeats.
        progress: Whether a long fit shows a running clock in a terminal or a notebook.
    """
    solver = method if isinstance(method, RadialMethod) else _METHODS.get(str(method))
    if solver is None:
        raise InputError(f"method must be 'spline', 'radial' or a RadialMethod, not {method!r}")
    if data is None:
        raise InputError("a flow needs observations; without data, use episplines.fit")
    described = {"weights": weights, "weighting": weighting, "resolution": resolution}
    may_guess = isinstance(solver, SplineMethod) and resolution is None
    observed = _read(data, flatten(constraints), described, may_guess)
    facts, sample, rng = observed.facts, cast(Sample, observed.sample), _generator(random_state)
    refuse_unsupported(facts)
    check_couplings(facts)
    region = Region.of(facts, cells_of(facts, sample.points))
    facts = on_lattices(facts, region)
    with showing(None if progress else False), waiting("fitting a flow"):
        laws = column_maps(sample, facts, region, _fit_line)
        problem = Problem(prepare(sample, observed.steps, facts, region, laws, rng), facts, region, laws, rng)
        outcome = solver.solve(problem, _support(problem))
    share_kept = outcome.estimate.share_kept if outcome.estimate and len(region.support.holes) else 1.0
    kind = on_line if facts.dimension == 1 else MultivariateFlow
    density = kind(outcome.flow, region, float(share_kept), outcome.history)
    density.labels = facts.labels
    density.report = report(density, facts, outcome, observed.notes)
    return density


def load(path: PathLike) -> UnivariateFlow | MultivariateFlow | FlowSection:
    """Read a flow written by its `save`. It evaluates as the original did, and no code in the file is run."""
    kinds: Any = UnivariateFlow, LatticeFlow, AtomicFlow, MultivariateFlow, FlowSection
    return read_fit(path, {kind.kind: kind.restore for kind in kinds})


def _fit_line(*given: Any, **named: Any) -> UnivariateFlow:
    return cast(UnivariateFlow, fit(*given, **named, progress=False))


def _read(data: Any, constraints: Any, described: dict[str, Any], may_guess: bool) -> Observed:
    """The observations; with the kinds of column that they plainly show, unless a fact speaks against it."""

    def read(stated: Any, find_atoms: bool = False) -> Observed:
        return read_observations(
            data, stated, **described, find_atoms=find_atoms, as_cloud=True, most_columns=MOST_DIMENSIONS
        )

    observed = read(constraints, find_atoms=may_guess)
    if may_guess and not leaves_kinds_open(observed.facts):
        return read(constraints)
    if may_guess and observed.facts.dimension > 1 and (found := apparent_facts(observed)):
        observed = read([constraints, found], find_atoms=True)
        note = "the constraints that you did not state were read off the data; resolution= turns that off"
        return replace(observed, notes={**observed.notes, "columns": note})
    return observed


def _generator(random_state: Any) -> np.random.Generator:
    try:
        given = np.random.default_rng(0 if random_state is None else random_state)
        return np.random.default_rng(given.integers(1 << 62))
    except (TypeError, ValueError) as error:
        raise InputError(f"random_state must be a seed or a generator, not {random_state!r}") from error


def _support(problem: Problem) -> Flow:
    """The best maps off the bounds under which every constrained expectation has a finite variance."""
    stated = Targets(problem.facts.statistics, problem.region)
    for opening in openings(problem.data, problem.region.support, problem.laws):
        plain = opening.then([whitening(problem.data.carried(opening.maps))])
        with np.errstate(all="ignore"):
            pilot_nodes(plain, stated, np.random.default_rng(0)).gauge.check_defined()
        finite = stated.are_measurable(plain, 2)
        if finite.all():
            return opening
    culprits = sources(compress(stated.statistics, ~finite))
    raise SolverError(
        f"{names(culprits)}: the function grows too fast in the tails of these data to be integrated"
    )
