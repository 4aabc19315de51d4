"""The two-dimensional fit: a pilot estimate, then one constrained spline that stays near it."""
