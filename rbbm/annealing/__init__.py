"""Mixtures of spherical Gaussians with one inverse temperature β, fitted by annealing.

    p(x) = Σ_k π_k (β/π)^(d/2) exp(−β‖x − w_k‖²),    β = 1/(2σ²)

``fitting.py`` is the outline of a fit, and ``path.py`` that of a path through β.

Words and notation
------------------
kernel
    One term of the mixture. The paper's model has h kernels, each of weight 1/h.
cluster
    Kernels that coincide, taken as one component with their summed weight.
⟨·⟩, r
    The weighted mean over the rows, and a cluster's responsibility for a row.
pass
    One reading of the rows, as for one step of EM.
G, gap
    The gradient function, and log max G: the most that any mixture could gain per sample.
NIC
    The network information criterion Tr H⁻¹D, which is an effective number of parameters.

A log-likelihood is a mean per sample, and a distance is in units of 1/√β, unless said otherwise.

References
----------
Akaho, S. and Kappen, H. J. (2000). Nonmonotonic generalization bias of Gaussian mixture models.
Neural Computation 12(6).
Rose, K., Gurewitz, E. and Fox, G. (1990). Statistical mechanics of phase transitions in clustering.
Physical Review Letters 65, 945–948.
"""
