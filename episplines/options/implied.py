"""From option quotes to the risk-neutral density."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from episplines.constraints import Constraint, Support, Unimodal
from episplines.constraints.base import flatten
from episplines.densities.spline import SplineDensity
from episplines.errors import InfeasibleError, InputError, SolverError
from episplines.estimation.driver import attempt
from episplines.estimation.line.task import LineTask
from episplines.estimation.related.orders import ORDERS
from episplines.estimation.related.solving import solve_related
from episplines.estimation.related.space import RelatedSpace
from episplines.estimation.solving import conclude
from episplines.inputs import as_frame, as_positive
from episplines.numerics.quadrature import subdivide
from episplines.options.calendar import refuse_calendar_arbitrage, without_stale
from episplines.options.chain import Chain
from episplines.options.mixture import fit_mixture
from episplines.options.model import chain_task
from episplines.options.quotes import Quotes
from episplines.options.result import ImpliedDensity
from episplines.options.surface import ImpliedSurface
from episplines.pilots.line.guide import Guide
from episplines.progress import waiting
from episplines.solvers.backends import Backend, choose_backend

_ARGUMENTS = (
    "strikes",
    "call_bid",
    "call_ask",
    "put_bid",
    "put_ask",
    "tolerance",
    "forward",
    "discount",
    "constraints",
)
_FEW_STRIKES = 8
"""As many as a mixture of three lognormals has parameters."""
_RIPPLE = 0.05
"""The probability that would fill the dips between peaks, below which they may be noise in the quotes."""


@waiting("fitting")
def implied_density(
    strikes: Any,
    call_bid: Any = None,
    call_ask: Any = None,
    put_bid: Any = None,
    put_ask: Any = None,
    tolerance: float = 0,
    forward: float | None = None,
    discount: float | None = None,
    constraints: Any = (),
    *,
    drop_stale: bool = False,
    solver: str | None = None,
) -> ImpliedDensity:
    """The smooth density of the underlying at expiry that prices every option within its spread.

    Exercise is taken as European. Slight extra peaks are removed if the spreads allow it.

    Args:
        strikes: One for each row of the chain, in any order.
        call_bid, call_ask, put_bid, put_ask: Prices as quoted, one for each strike. NaN or zero means no
            quote. For settlement prices, give the same column as bid and ask, and a `tolerance`.
        tolerance: How far a price may lie outside its spread, where that is needed.
        forward, discount: The forward price and the discount factor; by default from put-call parity.
        constraints: Further facts about the density, such as `Unimodal()`.
        drop_stale: Whether to leave out the fewest quotes that end an arbitrage. The report lists them.
        solver: None for the fast default, or the name of a CVXPY solver.

    Raises:
        InfeasibleError: The quotes hold an arbitrage, or contradict the constraints.
    """
    quotes = Quotes.read(strikes, (call_bid, call_ask), (put_bid, put_ask), tolerance)
    chain, backend = Chain.settle(quotes, forward, discount, drop_stale), choose_backend(solver)

    def solve_all(tasks: list[LineTask], may_refine: bool) -> list[SplineDensity]:
        (task,) = tasks
        result = task.search(backend) if may_refine else attempt(task.first_space, backend)
        return [conclude(task, result, backend)]

    guide = fit_mixture(chain.sound, chain.forward, chain.discount).guide(chain.forward)
    return _fit([chain], [list(flatten(constraints))], [guide], solve_all)[0]


@waiting("fitting")
def implied_surface(
    chains: Mapping[float, Any], *, drop_stale: bool = False, solver: str | None = None
) -> ImpliedSurface:
    """A density for each expiry that prices its options within their spreads, with no calendar arbitrage.

    Args:
        chains: For each expiry in years, the arguments of `implied_density` from `strikes` to `constraints`:
            a dictionary, or a frame with such columns.
        drop_stale: Whether to leave out the fewest quotes that end each arbitrage. The reports list them.
        solver: None for the fast default, or the name of a CVXPY solver.

    Raises:
        InfeasibleError: The quotes hold an arbitrage, within an expiry or between two.
    """
    if not isinstance(chains, Mapping) or not chains:
        raise InputError("chains must map each expiry, in years, to its quotes")
    settled, stated, backend = {}, {}, choose_backend(solver)
    for years, key in sorted((as_positive(key, "an expiry in years"), key) for key in chains):
        with _naming(years):
            settled[years], stated[years] = _read_chain(chains[key], drop_stale)
    try:
        return _fit_surface(settled, stated, backend)
    except InfeasibleError:
        if not drop_stale:
            raise
    return _fit_surface(without_stale(settled), stated, backend)


@contextmanager
def _naming(years: float) -> Iterator[None]:
    try:
        yield
    except (InfeasibleError, InputError) as error:
        error.args = (f"the expiry in {years:g} years: {error}",)
        raise


def _read_chain(given: Any, drop_stale: bool) -> tuple[Chain, list[Constraint]]:
    if hasattr(frame := as_frame(given), "columns"):
        given = {name: frame.get_column(name).to_native() for name in frame.columns}
    if not isinstance(given, Mapping) or "strikes" not in given or set(given) - set(_ARGUMENTS):
        found = list(given) if isinstance(given, Mapping) else type(given).__name__
        raise InputError(
            f"a chain has 'strikes' and any of {', '.join(map(repr, _ARGUMENTS[1:]))}; not {found}"
        )
    calls, puts = ((given.get(f"{kind}_bid"), given.get(f"{kind}_ask")) for kind in ("call", "put"))
    quotes = Quotes.read(given["strikes"], calls, puts, given.get("tolerance", 0))
    chain = Chain.settle(quotes, given.get("forward"), given.get("discount"), drop_stale)
    return chain, list(flatten(given.get("constraints", ())))


def _fit_surface(
    chains: Mapping[float, Chain], stated: Mapping[float, list[Constraint]], backend: Backend
) -> ImpliedSurface:
    """Over its forward, the underlying must grow in the convex order."""

    def solve_all(tasks: list[LineTask], may_refine: bool) -> list[SplineDensity]:
        def refuse_if_proven() -> None:
            if not may_refine:
                raise SolverError("the first mesh did not serve")
            refuse_calendar_arbitrage(chains)
            for years, task in zip(chains, tasks, strict=True):
                with _naming(years):
                    task.refuse_if_proven()

        spaces, forwards = [task.first_space for task in tasks], [chain.forward for chain in chains.values()]
        space = RelatedSpace(spaces, ORDERS["convex"], np.array(forwards))
        return solve_related(
            tasks, space, [f"{years:g} years" for years in chains], backend, refuse_if_proven
        )

    fitted = _fit(list(chains.values()), list(stated.values()), _guides(chains), solve_all)
    return ImpliedSurface(dict(zip(chains, fitted, strict=True)))


def _guides(chains: Mapping[float, Chain]) -> list[Guide]:
    """A few strikes fix a level but not a smile, so they borrow that of the nearest expiry with many."""
    rich = {
        years: fit_mixture(chain.sound, chain.forward, chain.discount)
        for years, chain in chains.items()
        if len(np.unique(chain.sound.strike)) >= _FEW_STRIKES
    }
    guides = []
    for years, chain in chains.items():
        like = rich.get(min(rich, key=lambda other: abs(np.log(other / years)), default=years))
        mixture = rich.get(years) or fit_mixture(chain.sound, chain.forward, chain.discount, like)
        guides.append(mixture.guide(chain.forward))
    return guides


def _fit(
    chains: Sequence[Chain],
    stated: Sequence[list[Constraint]],
    guides: Sequence[Guide],
    solve_all: Callable[[list[LineTask], bool], list[SplineDensity]],
) -> list[ImpliedDensity]:
    """With as little of the tolerance, and as few slight peaks, as `solve_all(tasks, may_refine)` allows."""

    def solved(facts: Iterable[list[Constraint]], may_refine: bool) -> list[SplineDensity]:
        return solve_all(list(map(chain_task, facts, guides)), may_refine)

    facts = [
        [Support(0), *own, *chain.facts(chain.narrow)] for own, chain in zip(stated, chains, strict=True)
    ]
    try:
        densities = solved(facts, True)
    except (InfeasibleError, SolverError):
        if all(chain.narrow is chain.quotes for chain in chains):
            raise
        facts = [
            [Support(0), *own, *chain.facts(chain.quotes)] for own, chain in zip(stated, chains, strict=True)
        ]
        densities = solved(facts, True)
    peaks = [[Unimodal(density.mode())] if 0 < _dips(density) < _RIPPLE else [] for density in densities]
    if any(peaks):
        with suppress(InputError, InfeasibleError, SolverError):  # then the quotes or facts need the peaks
            densities = solved(map(list.__add__, peaks, facts), False)
    return list(map(_implied, chains, densities))


def _implied(chain: Chain, density: SplineDensity) -> ImpliedDensity:
    terms = {"forward": chain.forward, "discount": chain.discount, "exercise": "European", **chain.notes}
    density.report = replace(density.report, details={**density.report.details, **terms})
    return ImpliedDensity(density, chain.quotes, chain.forward, chain.discount)


def _dips(density: SplineDensity) -> float:
    """The probability that would fill every dip between peaks."""
    x = subdivide(density.spline.mesh.breakpoints, 16)
    heights = density.pdf(x)
    filled = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    return float(np.trapezoid((filled - heights) * (filled - heights > 1e-12 * heights.max()), x))
