"""Sharing one computation among this machine's cores, and never asking for more than it has."""

import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import lru_cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

THREADS_PAY_FROM = 300_000  # nanoseconds of work
HELPERS = ThreadPoolExecutor(256)  # each starts when first needed, and then stays


@lru_cache(maxsize=2)
def _libraries(kind: str, _n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import adds one."""
    return ThreadpoolController().select(user_api=kind)


def blas() -> ThreadpoolController:
    return _libraries("blas", len(sys.modules))


def openmp_threads(count: int) -> AbstractContextManager[object]:
    """A limit for this thread alone, unlike that of BLAS."""
    return _libraries("openmp", len(sys.modules)).limit(limits=count)  # type: ignore[no-any-return]


def thread_count() -> int:
    """Return as many as NumPy may use, which follows OMP_NUM_THREADS and joblib's limits."""
    # A limit holds for every BLAS that is loaded, but Aer brings one that always has one thread.
    return max((library.num_threads for library in blas().lib_controllers), default=cpu_count())


def in_blocks(task: Callable[[slice], None], length: int, block: int, cost: int) -> None:
    """Call `task` on each block of rows. `cost` is that of them all, in nanoseconds."""
    firsts = range(0, length, block)
    unclaimed = iter(firsts)

    def work() -> None:
        try:
            for first in unclaimed:
                task(slice(first, first + block))
        finally:
            deque(unclaimed, 0)  # after an error or Ctrl-C, the others stop too

    if (
        cost < THREADS_PAY_FROM
        or len(firsts) < 2
        or (threads := min(thread_count(), len(firsts))) < 2
    ):
        work()
        return
    with blas().limit(limits=1):  # each thread calls BLAS, which must not start its own as well
        helpers = [HELPERS.submit(work) for _ in range(threads - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
    for helper in started:
        helper.result()
