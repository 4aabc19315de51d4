"""Invertible maps and their composition. Nothing here knows of data or constraints."""
