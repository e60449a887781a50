"""Mixtures of binomials, for counts."""
