"""Many tasks side by side through joblib: on this machine's threads, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend

from hepqml._support.threads import blas, openmp_threads, thread_count

Result = TypeVar("Result")


def in_parallel(tasks: Iterable[Callable[[], Result]], ordered: bool = True) -> Iterator[Result]:
    """Yield each task's result. Only a few tasks are drawn ahead of those that have finished.

    The kernels, libsvm and the trees release the interpreter's lock, so threads suffice. A task
    carries its data inside it: joblib would place a large argument on one worker, whose death
    would lose it.
    """
    order = "generator" if ordered else "generator_unordered"
    backend, _ = get_active_backend(prefer="threads")
    n_jobs = thread_count() if getattr(backend, "uses_threads", False) else -1
    with blas().limit(limits=1):
        work = Parallel(n_jobs, prefer="threads", return_as=order, batch_size=1)
        yield from work(delayed(partial(_alone, task))() for task in tasks)


def _alone(task: Callable[[], Result]) -> Result:
    # OpenMP's threads wait by spinning, which is ruinous on a busy machine.
    with openmp_threads(1), parallel_config("threading"):  # its own tasks stay where it is
        return task()
