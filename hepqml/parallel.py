"""Work side by side through joblib: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend

from hepqml._support.threads import blas, openmp_threads, thread_count
from hepqml.errors import InputError

__all__ = ["use_cluster"]
Result = TypeVar("Result")
CONNECT_SECONDS, WORKER_SECONDS = 10, 600


def use_cluster(scheduler: str | None) -> ExitStack:
    """Send the fits of studies, and scoring, to a Dask cluster from now on.

    Parameters
    ----------
    scheduler : str or None
        The address of the cluster's scheduler. None leaves the work on this machine.

    Returns
    -------
    context manager
        In a `with` statement, the cluster is used only until the block ends.
    """
    stack = ExitStack()
    if scheduler is None:
        return stack
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'hepqml[cluster]'") from None
    try:
        client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS))
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    stack.enter_context(
        parallel_config("dask", client=client, wait_for_workers_timeout=WORKER_SECONDS)
    )
    return stack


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
