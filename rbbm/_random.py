"""The ``random_state`` that every call takes which draws at random."""

from numbers import Integral

import numpy as np

RandomState = int | np.random.RandomState | np.random.Generator | None


def seed_of(random_state: RandomState) -> int | None:
    """What a saved model keeps of it: a seed, but not the state of a generator."""
    return int(random_state) if isinstance(random_state, Integral) else None


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator that never draws from NumPy's global one."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
