"""The result of a 1-D spline fit."""

from typing import Any, Self

import numpy as np

from episplines.densities.uncertain import Uncertain
from episplines.inputs import Array
from episplines.splines.families import FamilyBasis
from episplines.splines.line import LineBasis


class SplineDensity(Uncertain):
    """exp(-spline) if `link` is "log", or the spline itself if "identity", on a support less its `holes`."""

    kind = "spline"

    def __init__(self, spline: Any, link: str, support: tuple[float, float], holes: Array) -> None:
        self.spline, self.link, self._support, self._holes = spline, link, support, holes

    def support(self) -> tuple[float, float]:
        return self._support

    def landmarks(self) -> Array:
        return np.concatenate([self.spline.basis.landmarks, self._holes.ravel()])

    def _logpdf(self, points: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            s = self.spline(points)
            values = -s if self.link == "log" else np.log(np.maximum(s, 0))
            if self.link == "identity":  # a decaying tail underflows long before its logarithm does
                for end, tail, direction in zip(
                    self.spline.basis.landmarks[[0, -1]], self.spline.basis.tails, (-1, 1), strict=True
                ):
                    far = tail and direction * (points - end) > 100 * tail.length
                    if np.any(far):
                        values[far] = (
                            np.log(np.maximum(self.spline(end), 0)) - np.abs(points[far] - end) / tail.length
                        )
        values[(points < self._support[0]) | (points > self._support[1]) | np.isnan(values)] = -np.inf
        for lower, upper in self._holes:
            values[(points > lower) & (points < upper)] = -np.inf
        return values

    def score(self, points: Array) -> Array:
        """The derivative of the log density, at (m, 1) points where the density is positive."""
        slope = self.spline(points, 1)
        return -slope if self.link == "log" else slope / self.spline(points)

    def _state(self) -> dict[str, Any]:
        spline = {**self.spline.basis.state(), "coefficients": self.spline.coefficients}
        return {"spline": spline, "link": self.link, "support": self._support, "holes": self._holes}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        saved = state["spline"]
        basis = (FamilyBasis if "family" in saved else LineBasis).from_state(saved)
        lower, upper = map(float, state["support"])
        holes = np.array(state["holes"], float).reshape(-1, 2)
        return cls(basis.solved(np.array(saved["coefficients"], float)), state["link"], (lower, upper), holes)
