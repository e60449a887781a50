"""One BLAS thread while the library solves its own linear systems.

A threaded BLAS adds in another order, so results would depend on the machine's core count and
differ inside joblib's workers. On matrices of this size it gains little, and on a busy machine
its spinning threads slow a fit several times over.
"""

import sys
import threading
from contextlib import ContextDecorator, ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries(_scipy_loaded: bool) -> ThreadpoolController:
    """Looking for them takes milliseconds. SciPy brings a BLAS of its own."""
    return ThreadpoolController()


class _SerialBlas(ContextDecorator):
    """The setting is process-wide, so the last of several concurrent users restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                libraries = _libraries("scipy.linalg" in sys.modules)
                self._limits.enter_context(libraries.limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()


serial_blas = _SerialBlas()
