"""The pilot: a Bayesian average of many smooth densities, which the constrained spline then follows."""

from episplines.estimation.pilot.estimate import Pilot, estimate_pilot

__all__ = ["Pilot", "estimate_pilot"]
