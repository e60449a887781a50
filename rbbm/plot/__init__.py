"""Figures from result objects. Each function returns a Matplotlib ``Figure``."""

from rbbm.plot.annealing import bias, nic, path
from rbbm.plot.energy import free_energy
from rbbm.plot.newton import diagram, fan
from rbbm.plot.selection import selection

__all__ = ["bias", "diagram", "fan", "free_energy", "nic", "path", "selection"]
