"""An MkDocs hook that fills in the table of constraints, by offering each one to each estimator."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import episplines as es
import flowmaps
from episplines.options import Call, Put, Spread

MARKER = "<!-- support table -->"
POINTS = np.random.default_rng(0).beta(2, 2, (40, 2)).round(3)
UNIT = es.Support(0, 1)


def examples(dimension: int) -> list[list[Any]]:
    """For each kind of constraint, one that suits `POINTS`, followed by any support that it needs."""
    axis = {"axis": 0} if dimension == 2 else {}
    reference = stats.norm(0.5, 0.25) if dimension == 1 else stats.multivariate_normal([0.5, 0.5], 0.06)
    return [
        [UNIT],
        [es.Excluded(2, 3)],
        [es.Discrete(0.001)],
        [es.Periodic(0, 1)],
        *([kind(0.05 if kind is es.Variance else 0.5, **axis)] for kind in (es.Mean, es.Variance)),
        [es.Moment(2, 0.3, **axis)],
        [es.Covariance(0)],
        [es.Correlation(0)],
        [es.Expectation(np.cos, 0.85, **axis)],
        [es.Probability(0, 0.5, 0.5, **axis)],
        [es.Quantile(0.5, 0.5, **axis)],
        *([kind(), UNIT] for kind in (es.Increasing, es.Decreasing, es.Convex, es.Concave)),
        [es.LogConcave()],
        [es.Unimodal()],
        [es.Symmetric(0.5)],
        [es.DensityBound(at_most=9)],
        [es.FisherInformation(90)],
        [es.Slope(at_most=30)],
        [es.Curvature(at_most=90)],
        [es.Jump(0.5)],
        [es.Near(reference, 0.5)],
        [es.HeavyTail("right")],
        [es.Family("normal")],
        *([kind(0.5, 0.09, **axis)] for kind in (Call, Put)),
        [Spread(0, 0.13)],
    ]


ESTIMATORS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "1-D log": (1, lambda facts: es.fit(POINTS[:, 0], facts, link="log")),
    "1-D identity": (1, lambda facts: es.fit(POINTS[:, 0], facts, link="identity")),
    "2-D log": (2, lambda facts: es.Model(POINTS, facts, link="log")),
    "2-D identity": (2, lambda facts: es.Model(POINTS, facts, link="identity")),
    "flows": (2, lambda facts: flowmaps.fit(POINTS, facts)),
}


def accepts(estimator: Callable[[Any], Any], facts: list[Any]) -> bool:
    with warnings.catch_warnings(action="ignore", category=es.DataConflictWarning):
        try:
            estimator(facts)
        except es.InputError:
            return False
    return True


def on_page_markdown(markdown: str, **_: Any) -> str:
    if MARKER not in markdown:
        return markdown
    rows = [["constraint", "meaning", *ESTIMATORS], ["---"] * (2 + len(ESTIMATORS))]
    for by_dimension in zip(examples(1), examples(2), strict=True):
        kind = type(by_dimension[0][0])
        meaning = " ".join((kind.__doc__ or "").split("\n\n")[0].split()).replace("|", r"\|")
        marks = ["yes" * accepts(fit, by_dimension[dimension - 1]) for dimension, fit in ESTIMATORS.values()]
        rows.append([f"`{kind.__name__}`", meaning, *marks])
    return markdown.replace(MARKER, "\n".join(f"| {' | '.join(row)} |" for row in rows))
