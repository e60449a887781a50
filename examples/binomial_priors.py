"""How a Beta(α, α) prior on the weight changes λ, when two binomials are fitted to one."""

from math import comb

import rbbm

N = 3
cells = [
    f"{comb(N, x)} * (a * p^{x} * (1-p)^{N - x} + (1-a) * q^{x} * (1-q)^{N - x} - 1/2^{N})"
    for x in range(N + 1)
]
for alpha in "1/4", "1/2", "1":
    result = rbbm.learning_coefficient(
        cells, at={"p": "1/2", "q": "1/2"}, nonnegative="a", prior=f"(a*(1-a))^({alpha} - 1)"
    )
    print(f"α = {alpha}: λ = {result.value}, m = {result.multiplicity} at a = 0, p = q = 1/2")
