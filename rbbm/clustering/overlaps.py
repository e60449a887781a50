"""How far apart the components of any family are, for a tree of those that are never merged."""

import numpy as np

from rbbm.clustering.merging import Separations
from rbbm.kernels.checks import Array
from rbbm.mixture.sample import Sample

# An overlap of 0 has no logarithm, so this is the least.
_LEAST_OVERLAP = 1e-300
# Past this distance no row lies between two components, so the rows cannot measure it.
_FAR = 12.0


def _centre_distances(shares: Array, positions: Array) -> Array:
    """The distances (k, k) of the means, in each column's standard deviation within components."""
    x, mass = positions - positions.mean(axis=0), shares.sum(axis=1)
    centres, total = shares @ x / mass[:, None], shares.sum(axis=0) @ x**2
    within = np.maximum(total - mass @ centres**2, 1e-12 * total + 1e-100)
    z = centres * np.sqrt(mass.sum() / within)
    return np.array([np.linalg.norm(z - centre, axis=1) for centre in z])


def separations_by_overlap(responsibilities: Array, sample: Sample) -> Separations:
    """√(−8 log B) for Bhattacharyya's overlap B on the rows, or else the distance of the means."""
    shares = responsibilities.T * sample.repeats + _LEAST_OVERLAP
    mass = shares.sum(axis=1)
    roots = np.sqrt(shares / mass[:, None])
    on_rows = np.sqrt(np.abs(8 * np.log(np.clip(roots @ roots.T, _LEAST_OVERLAP, 1))))
    of_centres = _centre_distances(shares, sample.positions)
    # The distances that are raised to _FAR keep their order.
    of_centres = np.maximum(of_centres, _FAR + 1e-9 * of_centres)
    return Separations(np.where(on_rows < _FAR, on_rows, of_centres), np.zeros(len(mass)), mass)
