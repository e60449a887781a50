"""Figures from result objects. Each function returns a Matplotlib ``Figure``."""
