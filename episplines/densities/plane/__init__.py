"""The result of a 2-D fit: its methods, its 1-D slices, its plots and its survey."""
