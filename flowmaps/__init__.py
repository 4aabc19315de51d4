"""Density estimation in any dimension by invertible maps to a normal, under the constraints of `episplines`."""

from flowmaps.fitting import fit, load
from flowmaps.radial.method import MissedConstraintWarning, RadialMethod
from flowmaps.results.multivariate import MultivariateFlow
from flowmaps.results.univariate import UnivariateFlow

__all__ = ["MissedConstraintWarning", "MultivariateFlow", "RadialMethod", "UnivariateFlow", "fit", "load"]
