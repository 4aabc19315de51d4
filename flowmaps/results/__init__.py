"""The fitted flow as a distribution: its methods, its report, its plots and its saved form."""
