"""Statistical models, for ``learning_coefficient`` and ``free_energy``.

Each function builds generators whose squares sum to the size of the Kullback information, the
parameter space and the prior. Unless it says otherwise, the learning coefficient is the model's
own: the least local one over all the true parameters.
"""

from rbbm.models.bayesian import bayesian_network
from rbbm.models.boltzmann import boltzmann_machine
from rbbm.models.custom import discrete, regression
from rbbm.models.known import known_network, known_network_names
from rbbm.models.latent import factor_analysis, naive_bayes
from rbbm.models.mixtures import (
    binomial_mixture,
    equal_weight_rbbm,
    gaussian_mixture,
    multinomial_mixture,
    poisson_mixture,
)
from rbbm.models.networks import deep_linear, reduced_rank, tanh_network
from rbbm.models.pytorch import from_torch
from rbbm.models.topics import topic_model
from rbbm.models.trees import binary_latent_tree, gaussian_latent_tree, hidden_markov
from rbbm.models.variances import location_scale_mixture
from rbbm.models.weights import from_weights
from rbbm.singular.model import Model

__all__ = [
    "Model",
    "bayesian_network",
    "binary_latent_tree",
    "binomial_mixture",
    "boltzmann_machine",
    "deep_linear",
    "discrete",
    "equal_weight_rbbm",
    "factor_analysis",
    "from_torch",
    "from_weights",
    "gaussian_latent_tree",
    "gaussian_mixture",
    "hidden_markov",
    "known_network",
    "known_network_names",
    "location_scale_mixture",
    "multinomial_mixture",
    "naive_bayes",
    "poisson_mixture",
    "reduced_rank",
    "regression",
    "tanh_network",
    "topic_model",
]
