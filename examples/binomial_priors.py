"""How a Beta(α, α) prior on the weight changes λ, when two binomials are fitted to one."""

import rbbm

for alpha in "1/4", "1/2", "1":
    model = rbbm.models.binomial_mixture(2, trials=3, concentration=alpha)
    result = rbbm.learning_coefficient(model)
    point = ", ".join(f"{name} = {value}" for name, value in result.point.items())
    print(f"α = {alpha}: λ = {result.value}, m = {result.multiplicity} at {point}")
