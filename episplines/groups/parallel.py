"""Many fits at once, through joblib: one for each group, or for each resampling of the data.

Inside `joblib.parallel_config(backend="dask")` they run on a Dask cluster.
"""

import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Any, Literal

import numpy as np

from episplines.densities.ensemble import Ensemble
from episplines.densities.rejection import held_warnings
from episplines.errors import DataConflictWarning, InfeasibleError, InputError, SolverError
from episplines.estimation.fit import fit
from episplines.estimation.related.orders import OrderName
from episplines.groups.fits import Fits
from episplines.groups.ordered import fit_alone, fit_in_order, read_order
from episplines.groups.reading import read_groups
from episplines.inputs import Array, aligned, as_count, read_weights
from episplines.observations.rows import index_of
from episplines.progress import showing

MAX_RESAMPLES = 100_000
_LEAST_SUCCESSES = 0.9
_MOST_PIECES = 10**9
"""NumPy's limit for drawing without replacement. With so many, coin tosses are as good."""

_Outcome = tuple[Any, list[str]]
"""A fit or the error that refused it, and the warnings, which a worker would otherwise keep to itself."""


def fit_many(
    groups: Any,
    constraints: Any = (),
    *,
    ordered: OrderName | None = None,
    errors: Literal["raise", "keep"] = "raise",
    n_jobs: int | None = None,
    progress: bool | None = None,
    estimator: Callable[..., Any] = fit,
    **options: Any,
) -> Fits:
    """A fit for each group, under the group's key.

    Args:
        groups: A mapping from keys to data, a pandas or Polars groupby, or a list, keyed by position.
        constraints: For every group; or a function from a key to that group's constraints.
        ordered: "stochastic", "hazard", "likelihood" or "convex", if each group is smaller than the next in
            that order. The groups are then fitted together, in this process.
        errors: "raise" stops at a group that cannot be fitted; "keep" puts its error in place of its fit.
        n_jobs: The number of workers, -1 for all cores. By default, whatever joblib is configured to use.
        progress: Whether to show a bar. By default, in a terminal or a notebook.
        estimator: `fit`, or another function like it, such as `flowmaps.fit`.
        options: Passed to every fit. One that is a function of the key gives each group its own value.
    """
    if errors not in ("raise", "keep"):
        raise InputError(f"errors must be 'raise' or 'keep', not {errors!r}")
    order = None if ordered is None else read_order(ordered)
    if order and (estimator is not fit or callable(options.get("solver"))):
        raise InputError("ordered groups are one problem, for episplines.fit and one solver")
    if order:
        estimator, n_jobs = fit_alone, 1
    named = read_groups(groups)
    options["constraints"] = constraints
    tasks = (
        (data, {name: value(key) if callable(value) else value for name, value in options.items()})
        for key, data in named.items()
    )
    fits = Fits()
    with closing(_run(estimator, tasks, len(named), n_jobs, progress)) as outcomes:
        for (result, messages), key in zip(outcomes, named, strict=True):
            for message in messages:
                warnings.warn(f"group {key!r}: {message}", DataConflictWarning, stacklevel=2)
            if isinstance(result, Exception) and errors == "raise":
                result.args = (f"group {key!r}: {result}",)
                raise result
            fits[key] = result
    if order:
        fitted = {key: alone for key, alone in fits.items() if not isinstance(alone, Exception)}
        with showing(progress):
            fits.update(fit_in_order(fitted, order, options.get("solver")))
    return fits


def bootstrap(
    data: Any,
    constraints: Any = (),
    *,
    resamples: int = 199,
    random_state: Any = None,
    weights: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    estimator: Callable[..., Any] = fit,
    **options: Any,
) -> Ensemble:
    """Refits to resampled data, each under the same constraints and `options`.

    With a numeric `smoothing`, the data are drawn with replacement. Automatic smoothing would take the
    repeats for real spikes, so it gets random halves, which vary about the whole just as much.

    The result has `bands` and `interval`, in any dimension. It depends on `random_state` but not on
    `n_jobs`. The other arguments are as in `fit_many`.
    """
    count = as_count(resamples, "resamples", 2, MAX_RESAMPLES)
    if data is None:
        raise InputError("a bootstrap resamples data, but none were given")
    options["constraints"] = constraints
    original = estimator(data, weights=weights, **options)
    rng, is_relative = np.random.default_rng(random_state), "weights" in original.report.details
    given = read_weights(aligned(weights, index_of(data), "weights"), len(data))
    if weights is not None:
        options["weighting"] = "relative" if is_relative else "counts"
    # A resample is a new set of counts, so censored, truncated and binned rows need no special care.
    counts, worth = (1.0 * (given > 0), given) if is_relative else (given, 1)
    resample = _half if options.get("smoothing", "auto") == "auto" else _with_replacement
    tasks = ((data, options | {"weights": worth * resample(counts, rng)}) for _ in range(count))
    results = [result for result, _ in _run(partial(_refit, estimator), tasks, count, n_jobs, progress)]
    failures = [result for result in results if isinstance(result, Exception)]
    if len(failures) > (1 - _LEAST_SUCCESSES) * count:
        failures[0].args = (f"{len(failures)} of {count} resamples could not be fitted: {failures[0]}",)
        raise failures[0]
    return Ensemble(original, [result for result in results if not isinstance(result, Exception)])


def _with_replacement(counts: Array, rng: np.random.Generator) -> Array:
    return rng.multinomial(max(round(counts.sum()), 1), counts / counts.sum())


def _half(counts: Array, rng: np.random.Generator) -> Array:
    """Half of the observations. A weight that is not whole is split into equal shares of at most 1."""
    pieces = np.ceil(counts).astype(np.int64)
    if pieces.sum() < _MOST_PIECES:
        kept = rng.multivariate_hypergeometric(pieces, (pieces.sum() + 1) // 2)
    else:
        kept = rng.binomial(pieces, 0.5)
    return kept * counts / np.maximum(pieces, 1)


def _run(
    estimator: Callable[..., Any],
    tasks: Iterable[tuple[Any, dict[str, Any]]],
    count: int,
    n_jobs: int | None,
    progress: bool | None,
) -> Generator[_Outcome]:
    """The tasks' outcomes, in order."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend
    from tqdm.auto import tqdm

    streams = get_active_backend()[0].supports_return_generator
    outcomes: Iterable[_Outcome] = Parallel(n_jobs, return_as="generator" if streams else "list")(
        delayed(_attempt)(estimator, *task) for task in tasks
    )
    yield from tqdm(outcomes, total=count, unit="fit", disable=None if progress is None else not progress)


def _attempt(estimator: Callable[..., Any], data: Any, options: dict[str, Any]) -> _Outcome:
    messages: list[str] = []
    token = held_warnings.set(messages)
    try:
        with showing(False):  # there is one bar for all the fits
            return estimator(data, **options), messages
    except (InfeasibleError, InputError, SolverError) as error:
        return error, messages
    finally:
        held_warnings.reset(token)


def _refit(estimator: Callable[..., Any], data: Any, **options: Any) -> Any:
    """A fit that does not carry its resample along."""
    density = estimator(data, **options)
    density.posterior = "a bootstrap refit has no bands of its own; use the ensemble's"
    return density
