"""What a small tanh network costs beside its parameters, with a proof and a second opinion."""

import json

import rbbm

for hidden in 1, 2, 3:
    model = rbbm.models.tanh_network(hidden)
    stored = json.dumps(rbbm.learning_coefficient(model).certificate)
    result = rbbm.verify(json.loads(stored))
    measured = rbbm.free_energy(model, 1e8, random_state=0)
    print(
        f"H = {hidden}: λ = {result.value}, m = {result.multiplicity}; "
        f"BIC charges {len(model.variables) / 2:g}; "
        f"the slope at n = 10⁸ is {measured.slope:.2f} ± {measured.slope_stderr:.2f}"
    )
