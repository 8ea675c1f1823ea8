"""Sending work to a Dask cluster."""

from contextlib import ExitStack

from joblib import parallel_config

from hepqml.errors import InputError

__all__ = ["use_cluster"]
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
