"""Fits in one dimension."""
