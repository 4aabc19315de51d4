"""Meshes, spline spaces, solved splines and their CVXPY expressions."""
