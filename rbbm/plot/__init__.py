"""Figures from result objects. Each function returns a Matplotlib ``Figure``."""

from rbbm.plot.newton import diagram, fan

__all__ = ["diagram", "fan"]
