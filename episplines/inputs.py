"""Turning what users pass into clean float arrays, or into an error that names the cause."""

from collections.abc import Callable
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from episplines.errors import InputError

Array: TypeAlias = NDArray[Any]

_NOT_NUMBERS = {
    "U": "text",
    "S": "text",
    "T": "text",
    "c": "complex numbers",
    "M": "dates",
    "m": "durations",
    "V": "records",
}


def as_frame(values: Any) -> Any:
    """The Narwhals view of a frame or a series of any library; None for anything else."""
    if values is None or type(values).__module__.partition(".")[0] in ("builtins", "numpy", "episplines"):
        return None
    import narwhals as nw  # slow to import, and arrays do not need it

    try:
        frame = nw.from_native(values, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"two columns have one name. {error}") from error
    if isinstance(frame, nw.LazyFrame):
        raise InputError("a lazy frame holds no values yet; collect it first")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def as_floats(values: Any, name: str) -> Array:
    """`values` as a float64 array, without a copy if it already is one. NaN and infinity pass."""
    if type(values) is float or (type(values) is np.ndarray and values.dtype == float):
        return np.asarray(values)
    if np.ma.is_masked(values):
        raise InputError(f"{name} has {np.ma.count_masked(values)} masked values; remove or fill them first")
    if (frame := as_frame(values)) is not None and hasattr(frame, "columns") and frame.columns:
        # Column by column, or a duration beside a number would be cast to its count of ticks.
        return np.column_stack([as_floats(column.to_numpy(), name) for column in frame.iter_columns()])
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths") from error
    found = _NOT_NUMBERS.get(array.dtype.kind)
    if array.dtype == object and any(isinstance(item, str | bytes) for item in array.flat):
        found = "text"
    if found:
        raise InputError(f"{name} must hold real numbers, but holds {found}; convert it first")
    try:
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers, with none missing: {error}") from error


def as_finite(values: Any, name: str) -> Array:
    """`values` as a float64 array with no NaN and no infinity."""
    array = as_floats(values, name)
    if not np.isfinite(array).all():
        bad = np.atleast_1d(~np.isfinite(array))
        first = np.argwhere(bad)[0]
        value = np.atleast_1d(array)[tuple(first)]
        kind = "NaN (a missing value)" if np.isnan(value) else f"an infinite value ({value})"
        raise InputError(f"{name} holds {kind} at position {first[0]}; {bad.sum()} in all are not finite")
    return array


def as_number(value: Any, name: str) -> float:
    """One finite number."""
    array = as_floats(value, name)
    if array.ndim or not isfinite(array):
        raise InputError(f"{name} must be one finite number, not {value!r}")
    return float(array)


def as_positive(value: Any, name: str) -> float:
    """One finite number above zero."""
    number = as_number(value, name)
    if number <= 0:
        raise InputError(f"{name} must be above zero, not {value!r}")
    return number


def as_count(value: Any, name: str, at_least: int = 0, at_most: float = np.inf) -> int:
    """One whole number within limits."""
    number = as_number(value, name)
    if number != int(number) or not at_least <= number <= at_most:
        limits = f"from {at_least} to {at_most}" if at_most < np.inf else f"of at least {at_least}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(number)


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, a generator or a `RandomState`. None follows `np.random.seed`, as in SciPy."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(1 << 31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(f"random_state must be a seed or a generator, not {random_state!r}") from error


def read_points(data: Any, name: str = "data") -> Array:
    """Observations as a finite (n, d) array, one in each row."""
    points = as_finite(data, name)
    if points.ndim > 2:
        raise InputError(f"{name} must have shape (n,) or (n, d), not {points.shape}")
    if not points.size:
        raise InputError(f"{name} is empty")
    return points if points.ndim == 2 else points.reshape(-1, 1)


def read_labels(data: Any) -> tuple[str, ...] | None:
    """The column names of a frame or the name of a series; None for data without names."""
    frame = as_frame(data)
    names = frame.columns if hasattr(frame, "columns") else [getattr(data, "name", None)]
    return None if any(name is None or name == "" for name in names) else tuple(map(str, names))


def read_index(data: Any) -> Any:
    """The labels of the rows, if the data have them, as pandas's do."""
    if (frame := as_frame(data)) is None:
        return None
    import narwhals as nw

    return nw.maybe_get_index(frame)


def aligned(column: Any, index: Any, name: str) -> Any:
    """A column in the order of the data's `index`, if both have row labels."""
    own = read_index(column)
    if own is None or index is None or own.equals(index):
        return column
    if not own.is_unique or ((rows := own.get_indexer(index)) < 0).any():
        raise InputError(
            f"the row labels of {name} do not match those of the data; to pair them by position, "
            "pass .to_numpy()"
        )
    return column.take(rows)


def read_weights(weights: Any, size: int) -> Array:
    """One non-negative count for each of `size` observations; ones if `weights` is None."""
    if weights is None:
        return np.ones(size)
    counts = as_finite(weights, "weights")
    if counts.shape not in ((size,), (size, 1)):
        raise InputError(f"weights has shape {counts.shape}, but there are {size} observations")
    if counts.min() < 0:
        raise InputError(f"weights are counts and cannot be negative; found {counts.min():g}")
    if not counts.any():
        raise InputError("all the weights are zero")
    return counts.ravel()


def in_chunks(function: Callable[[Array], Array], points: Array, size: int = 1 << 15) -> Array:
    """`function(points)`, a few rows at a time, so that its scratch arrays stay in the processor's cache."""
    if len(points) <= size:
        return function(points)
    return np.concatenate([function(points[start : start + size]) for start in range(0, len(points), size)])
