"""Blocks of rows, or whole fits, over a thread pool.

The blocks depend on the problem alone, and their results come back in order, so the number of
threads cannot change a bit. OpenMP is avoided: GNU's hangs after ``fork``, and Apple has none.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rbbm import _core
from rbbm.kernels.checks import check_count

T = TypeVar("T")
Item = TypeVar("Item")

# A block has this many multiply-adds, which take about 1 ms, against 30 µs to hand it to a thread.
BLOCK_COST = 12_000_000
EXP_COST = 16  # An exponential costs as much as this many multiply-adds.
MIN_ROWS = 8 * _core.TILE_SIZE


def _quota(folder: Path) -> float:
    """The CPUs that one control group allows, in the files of cgroup v2 or v1."""
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # A file is missing, or v2's quota is "max".
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0:  # In v1, a quota of −1 means none.
                return math.ceil(quota / period)
    return math.inf


@cache
def _container_cpus(root: Path = Path("/")) -> float:
    """The least CPU quota of this process's control group and of those above it.

    The affinity mask does not show it. ``joblib.cpu_count`` reads the top group alone, which misses
    a quota from systemd or Slurm, and would add joblib to what a kernel call imports.
    """
    groups = {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            controllers, _, group = line.partition(":")[2].partition(":")
            if not controllers or "cpu" in controllers.split(","):
                own = Path(group.lstrip("/"))
                groups |= {own, *own.parents}
    mounts = root / "sys/fs/cgroup", root / "sys/fs/cgroup/cpu"
    return min(_quota(mount / group) for mount in mounts for group in groups)


def default_threads() -> int:
    """The CPUs that this process may use, capped by OMP_NUM_THREADS, which joblib sets."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    allowed = int(limit) if limit.isdecimal() and int(limit) else math.inf
    return int(min(cpus or 1, _container_cpus(), allowed))


def check_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else check_count(n_threads, "n_threads")


@cache
def _pool(n_threads: int) -> Executor:
    # This import raises once the main thread has ended, so it must be where ``_started`` sees it.
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(n_threads, thread_name_prefix="rbbm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.


_worker = threading.local()


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so long work in a pool asks if it is still wanted."""
    is_abandoned = getattr(_worker, "is_abandoned", None)
    if is_abandoned and is_abandoned.is_set():
        raise CancelledError


def _started(work: Callable[[Item], T], item: Item, n_threads: int) -> Future[T]:
    """Python closes every pool when the main thread ends. A caller that outlives it works alone."""
    with suppress(RuntimeError):
        return _pool(n_threads).submit(work, item)
    done: Future[T] = Future()
    done.set_result(work(item))
    return done


def map_blocks(
    work: Callable[[slice], T],
    n_rows: int,
    row_cost: int,
    n_threads: int | None,
    min_rows: int = MIN_ROWS,
) -> Iterator[T]:
    """``work(rows)`` for each block in turn, where a row costs ``row_cost`` multiply-adds."""
    size = max(1, BLOCK_COST // row_cost // min_rows) * min_rows
    return in_blocks(work, n_rows, size, n_threads)


def in_blocks(
    work: Callable[[slice], T], n_rows: int, size: int, n_threads: int | None
) -> Iterator[T]:
    """``work(rows)`` for each block of ``size`` rows in turn."""
    blocks = (slice(start, start + size) for start in range(0, n_rows, size))
    return in_order(work, blocks, 1 if n_rows < 2 * size else n_threads)


def in_order(
    work: Callable[[Item], T], items: Iterable[Item], n_threads: int | None
) -> Iterator[T]:
    """``work(item)`` for each item in turn. The work itself must keep to one thread.

    Items are taken only a little ahead of the results, so a caller may stop at any point.
    """
    n_threads = n_threads or default_threads()
    if n_threads == 1:
        yield from map(work, items)
        return
    # A short queue bounds the memory held in results, and lets Ctrl-C stop the work.
    queue: deque[Future[T]] = deque()
    is_abandoned = threading.Event()

    def while_wanted(item: Item) -> T:
        _worker.is_abandoned = is_abandoned
        try:
            return work(item)
        finally:
            _worker.is_abandoned = None

    try:
        for item in items:
            queue.append(_started(while_wanted, item, n_threads))
            if len(queue) > 2 * n_threads:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        is_abandoned.set()
        for waiting in queue:
            waiting.cancel()


def summed(blocks: Iterator[list[Any]]) -> list[Any]:
    """Each entry of the blocks' results, added up in the order of the blocks."""
    totals = next(blocks)
    for sums in blocks:
        for i, part in enumerate(sums):
            totals[i] += part
        del sums, part  # They are freed before the next block allocates its own.
    return totals
