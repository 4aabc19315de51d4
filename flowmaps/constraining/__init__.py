"""The constrained part of the default method: C-steps, repeated until fresh points agree."""
