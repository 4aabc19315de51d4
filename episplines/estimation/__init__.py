"""From observations and facts to a solved density."""
