"""The unconstrained part of the default method: a start, then L-steps that add spline layers."""
