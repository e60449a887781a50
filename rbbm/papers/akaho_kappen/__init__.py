"""Akaho and Kappen, "Nonmonotonic Generalization Bias of Gaussian Mixture Models"."""
