"""The vocabulary of facts, and the verbs in which they are declared. Imports no spline, solver or flow."""

from episplines.constraints.base import Constraint
from episplines.constraints.beliefs import Family, HeavyTail, Near
from episplines.constraints.expectations import Expectation, Probability, Quantile
from episplines.constraints.facts import Facts
from episplines.constraints.moments import Correlation, Covariance, Mean, Moment, Variance
from episplines.constraints.records import Measurement
from episplines.constraints.shapes import (
    Concave,
    Convex,
    Decreasing,
    DensityBound,
    Increasing,
    LogConcave,
    Symmetric,
    Unimodal,
)
from episplines.constraints.smoothness import Curvature, FisherInformation, Jump, Slope
from episplines.constraints.support import Discrete, Excluded, Periodic, Support

__all__ = [
    "Concave",
    "Constraint",
    "Convex",
    "Correlation",
    "Covariance",
    "Curvature",
    "Decreasing",
    "DensityBound",
    "Discrete",
    "Excluded",
    "Expectation",
    "Facts",
    "Family",
    "FisherInformation",
    "HeavyTail",
    "Increasing",
    "Jump",
    "LogConcave",
    "Mean",
    "Measurement",
    "Moment",
    "Near",
    "Periodic",
    "Probability",
    "Quantile",
    "Slope",
    "Support",
    "Symmetric",
    "Unimodal",
    "Variance",
]
