"""The algorithm of Laurence, Pignol and Tabak, "Constrained density estimation". Equation numbers are theirs."""
