"""Conflicts in a 1-D fit: between its constraints, and between a constraint and the data."""
