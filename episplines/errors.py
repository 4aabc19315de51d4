"""The errors and warnings of both packages."""

from collections.abc import Iterable, Mapping
from typing import Any


class InputError(ValueError):
    """The data, a constraint or an option cannot be used as given."""


class InfeasibleError(Exception):
    """No density meets all the constraints.

    `conflict` lists the constraints that clash. `relaxation` maps some of them to how far each must
    give, in its own units, for the rest to fit; it is empty where no number would help.
    """

    def __init__(
        self, message: str, conflict: Iterable[Any] = (), relaxation: Mapping[Any, float] | None = None
    ) -> None:
        super().__init__(message)
        self.conflict = list(conflict)
        self.relaxation = dict(relaxation or {})


class SolverError(RuntimeError):
    """The solver is missing, unsuited, or did not reach a density that passes the audit."""


class DataConflictWarning(UserWarning):
    """The data speak strongly against a constraint. The fit meets the constraint all the same."""
