"""The 2-D pilot: an average of mixtures and smooth surfaces, which the constrained spline then follows."""
