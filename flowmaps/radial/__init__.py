"""The algorithm of Laurence, Pignol and Tabak, "Constrained density estimation", with their numbering."""
