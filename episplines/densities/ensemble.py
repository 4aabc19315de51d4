"""Many plausible densities, and the intervals that they give for anything computed from a density."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from episplines.densities.stack import Stack
from episplines.errors import InputError
from episplines.inputs import as_number

_CURVES = ("pdf", "pmf", "cdf", "sf", "hazard")


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """The `members` are posterior draws or bootstrap refits, around the estimate `fit`."""

    fit: Any
    members: Sequence[Any]
    stack: Stack | None = None
    """All the members as one object, where that is quicker than asking each in turn."""

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members)

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self)} densities>"

    def interval(self, statistic: Callable[[Any], Any], level: float = 0.95) -> tuple[Any, Any]:
        """(lower, upper) for `statistic(density)`, a number or an array, entry by entry.

        It holds the central share `level` of the members, stretched if need be to hold the fit's value.
        """
        return replace(self, stack=None).interval_at_once(statistic, level)

    def interval_at_once(self, statistic: Callable[[Any], Any], level: float) -> tuple[Any, Any]:
        """`interval`, for a statistic that uses only the methods of a `Stack`."""
        if not 0 < as_number(level, "level") < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as 0.95 does; not {level!r}")
        estimate = np.asarray(statistic(self.fit), float)
        values = statistic(self.stack) if self.stack else np.array(list(map(statistic, self)), float)
        # Whole ranks keep infinite values, and every shape that order preserves.
        rank = max(round((len(self) + 1) * (1 - level) / 2), 1)
        undefined = np.isnan(values)  # like the mean of a density with two heavy tails: it could be anything
        lower = np.sort(np.where(undefined, -np.inf, values), axis=0)[rank - 1]
        upper = np.sort(np.where(undefined, np.inf, values), axis=0)[-rank]
        never = np.where(undefined.all(axis=0), np.nan, 0)
        return np.fmin(lower, estimate) + never, np.fmax(upper, estimate) + never

    def bands(self, x: Any, level: float = 0.95, of: str = "pdf") -> tuple[Any, Any]:
        """Pointwise (lower, upper) at `x`, for the "pdf", "cdf", "sf", "hazard" or "pmf"."""
        offered = [name for name in _CURVES if hasattr(self.fit, name)]
        if of not in offered:
            raise InputError(f"of must be one of {', '.join(map(repr, offered))}, not {of!r}")
        return self.interval_at_once(lambda density: getattr(density, of)(x), level)
