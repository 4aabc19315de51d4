"""Curves and surfaces through data: epi-splines as an approximation tool."""

from episplines.curves.fit import fit_curve

__all__ = ["fit_curve"]
