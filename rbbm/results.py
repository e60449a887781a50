"""The classes of what the library returns, for annotations and ``isinstance``.

The library makes them. Their fields and methods are public, and their constructors are not.
"""

from rbbm.annealing.bias import GeneralizationBias
from rbbm.annealing.path import AnnealingPath
from rbbm.annealing.theory import SymmetryBreaking
from rbbm.annealing.transitions import Transition
from rbbm.clustering.hierarchy import Hierarchy
from rbbm.diagnostics import Diagnostic, InputError
from rbbm.estimators.many import Fits
from rbbm.kernels.criterion import Information
from rbbm.kernels.mixture import EMStep
from rbbm.mixture.candidates import Comparison
from rbbm.newton.algorithm import Step, Transformation
from rbbm.newton.chart import Chart
from rbbm.newton.diagram import Face, Nondegeneracy
from rbbm.sampling.evidence import Evidence
from rbbm.selection.coefficients import Coefficient
from rbbm.selection.ranks import RankSelection
from rbbm.selection.result import Selection
from rbbm.singular.certificate import CertificateError
from rbbm.singular.energy import FreeEnergy
from rbbm.singular.result import LearningCoefficient

__all__ = [
    "AnnealingPath",
    "CertificateError",
    "Chart",
    "Coefficient",
    "Comparison",
    "Diagnostic",
    "EMStep",
    "Evidence",
    "Face",
    "Fits",
    "FreeEnergy",
    "GeneralizationBias",
    "Hierarchy",
    "Information",
    "InputError",
    "LearningCoefficient",
    "Nondegeneracy",
    "RankSelection",
    "Selection",
    "Step",
    "SymmetryBreaking",
    "Transformation",
    "Transition",
]
