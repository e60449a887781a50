"""The lattice search and the learning coefficient."""

import random

import rbbm

# Each cone is spanned by all but the last unit vector, and one of these.
LAST_RAYS = [
    (18, 73, 101),
    (1034, 4180, 10007),
    (123647, 519502, 1000003),
    (98, 58, 61, 101),
    (511555, 29725, 936711, 1000003),
    (35, 7298, 4364, 3749, 10007),
    (41, 4, 3, 4, 84, 101),
    (761112, 30452, 553260, 232461, 800799, 1000003),
]


def cone(last_ray):
    d = len(last_ray)
    return [*(tuple(int(i == j) for j in range(d)) for i in range(d - 1)), last_ray]


def random_exponents(terms=200, variables=10, largest=8):
    draw = random.Random(0)
    return [[draw.randint(0, largest) for _ in range(variables)] for _ in range(terms)]


def monomials(exponents):
    return ["*".join(f"x{i}^{e}" for i, e in enumerate(row)) for row in exponents]


class Lattice:
    params = (2, 4, 7)
    param_names = ("cone",)

    def setup(self, index):
        self.rays = cone(LAST_RAYS[index])
        rbbm.hilbert_basis(self.rays)  # compiles, or loads from the cache

    def time_hilbert_basis(self, index):
        rbbm.hilbert_basis(self.rays)


class Subdivision:
    def setup(self):
        self.fan = rbbm.Fan(cone(LAST_RAYS[2]), [(0, 1, 2)])
        self.fan.subdivide()

    def time_subdivide(self):
        self.fan.subdivide()

    def track_cones(self):
        return len(self.fan.subdivide().cones)


class LearningCoefficient:
    # The worker caches what it has seen, so each call is timed once, in a new process.
    number, repeat, warmup_time, rounds = 1, 1, 0, 5

    def setup(self):
        self.monomials = monomials(random_exponents())
        self.moments = [
            f"a1*b1^{k} + a2*b2^{k} + a3*b3^{k} + (1 - a1 - a2 - a3)*b4^{k}" for k in range(1, 8)
        ]
        rbbm.learning_coefficient("x^2")

    def time_monomial_ideal(self):
        rbbm.learning_coefficient(self.monomials)

    def time_four_component_mixture(self):
        rbbm.learning_coefficient(self.moments, nonnegative="a1 a2 a3")
