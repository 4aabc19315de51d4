"""Reading a saved fit."""

from typing import Any

from episplines.densities.lattice import LatticeDensity
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.saving import PathLike, read_fit
from episplines.densities.spline import SplineDensity
from episplines.options.result import ImpliedDensity

_KINDS = (
    SplineDensity,
    ImpliedDensity,
    LatticeDensity,
    PlaneDensity,
)


def load(path: PathLike) -> Any:
    """The fit that `save` wrote to `path`. Nothing in the file is run."""
    return read_fit(path, {kind.kind: kind.restore for kind in _KINDS})
