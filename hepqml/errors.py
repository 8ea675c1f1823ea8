"""The errors that hepqml raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad data, a bad setting or a missing program. The message names the cause."""


class DeviceError(RuntimeError):
    """IBM's service or a job failed. What was paid for is stored, and another run goes on."""


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Turn an error that bad input can cause into an InputError that says `what` raised it."""
    try:
        yield
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{what}: {error}") from error
