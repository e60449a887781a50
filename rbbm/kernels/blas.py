"""One BLAS thread while the library solves its own linear systems.

A threaded BLAS adds in another order, so results would depend on the machine's core count and
differ inside joblib's workers. On matrices of this size it gains little, and on a busy machine
its spinning threads slow a fit several times over.
"""

import sys
import threading
from contextlib import ContextDecorator
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


@cache
def _libraries(_scipy_loaded: bool) -> list[LibController]:
    """The BLAS libraries that are loaded. Looking for them takes milliseconds, so they are cached.

    SciPy brings a BLAS of its own, so the argument makes a second search once that is loaded.
    """
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas(ContextDecorator):
    """The setting is process-wide, so the last of several concurrent users restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                libraries = _libraries("scipy.linalg" in sys.modules)
                self._before = [(library, library.get_num_threads()) for library in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, n_threads in self._before:
                    library.set_num_threads(n_threads)


serial_blas = _SerialBlas()
