"""How complex is a mixture, or another singular model, really?

Every public name is loaded on first use, so a kernel call imports nothing heavier than NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rbbm import families as families
    from rbbm import jit as jit
    from rbbm import models as models
    from rbbm import plot as plot
    from rbbm import results as results
    from rbbm.annealing.bias import generalization_bias as generalization_bias
    from rbbm.annealing.estimator import RBBM as RBBM
    from rbbm.annealing.path import anneal as anneal
    from rbbm.annealing.targets import quadrature as quadrature
    from rbbm.annealing.theory import symmetry_breaking as symmetry_breaking
    from rbbm.estimators.binomial import BinomialMixture as BinomialMixture
    from rbbm.estimators.classifier import MixtureClassifier as MixtureClassifier
    from rbbm.estimators.clustering import MixtureClustering as MixtureClustering
    from rbbm.estimators.loading import load as load
    from rbbm.estimators.many import fit_many as fit_many
    from rbbm.estimators.mixture import Mixture as Mixture
    from rbbm.estimators.regression import MixtureRegression as MixtureRegression
    from rbbm.estimators.sizes import select_components as select_components
    from rbbm.kernels.criterion import information as information
    from rbbm.kernels.criterion import nic as nic
    from rbbm.kernels.critical import critical_beta as critical_beta
    from rbbm.kernels.mixture import em_step as em_step
    from rbbm.kernels.mixture import log_density as log_density
    from rbbm.kernels.mixture import responsibilities as responsibilities
    from rbbm.kernels.mixture import scores as scores
    from rbbm.newton.algorithm import make_nondegenerate as make_nondegenerate
    from rbbm.newton.diagram import NewtonDiagram as NewtonDiagram
    from rbbm.newton.fan import Fan as Fan
    from rbbm.newton.lattice import hilbert_basis as hilbert_basis
    from rbbm.selection.evidence import log_evidence as log_evidence
    from rbbm.selection.factors import select_factors as select_factors
    from rbbm.selection.reduced_rank import select_rank as select_rank
    from rbbm.selection.singular_bic import sbic as sbic
    from rbbm.singular.coefficient import learning_coefficient as learning_coefficient
    from rbbm.singular.coefficient import verify as verify
    from rbbm.singular.energy import free_energy as free_energy

__version__ = "0.2.0"

_HOMES: dict[str, str] = {
    "em_step": "kernels.mixture",
    "log_density": "kernels.mixture",
    "responsibilities": "kernels.mixture",
    "scores": "kernels.mixture",
    "information": "kernels.criterion",
    "nic": "kernels.criterion",
    "critical_beta": "kernels.critical",
    "RBBM": "annealing.estimator",
    "anneal": "annealing.path",
    "symmetry_breaking": "annealing.theory",
    "quadrature": "annealing.targets",
    "generalization_bias": "annealing.bias",
    "Mixture": "estimators.mixture",
    "fit_many": "estimators.many",
    "MixtureClustering": "estimators.clustering",
    "MixtureClassifier": "estimators.classifier",
    "MixtureRegression": "estimators.regression",
    "load": "estimators.loading",
    "BinomialMixture": "estimators.binomial",
    "log_evidence": "selection.evidence",
    "select_components": "estimators.sizes",
    "select_rank": "selection.reduced_rank",
    "select_factors": "selection.factors",
    "sbic": "selection.singular_bic",
    "NewtonDiagram": "newton.diagram",
    "Fan": "newton.fan",
    "hilbert_basis": "newton.lattice",
    "make_nondegenerate": "newton.algorithm",
    "learning_coefficient": "singular.coefficient",
    "free_energy": "singular.energy",
    "verify": "singular.coefficient",
}
_SUBPACKAGES = ("families", "jit", "models", "plot", "results")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __dir__() -> list[str]:
    return sorted(__all__)


if not TYPE_CHECKING:  # hidden from type checkers, so that they still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"rbbm.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'rbbm' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"rbbm.{_HOMES[name]}"), name)
        return value
