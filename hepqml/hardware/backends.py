"""Finding a backend, and talking to IBM's service without giving the account away."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from threading import RLock
from typing import Any

from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, fake_provider
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from hepqml.errors import DeviceError, InputError

CRN = r"crn(?::|%3A)[\w%:/.-]+"  # an instance's address, also as it stands in a link
ONE_AT_A_TIME = RLock()  # or one thread would turn the log back on under another


def is_real(backend: str | BackendV2) -> bool:
    if not isinstance(backend, str | IBMBackend | FakeBackendV2 | GenericBackendV2 | AerSimulator):
        raise InputError(
            f"backend must be a name, an IBM backend or an AerSimulator, not {backend!r}"
        )
    if isinstance(backend, str) and not backend.startswith(("fake_", "ibm")):
        raise InputError(f"a backend's name starts with fake_ or ibm_, unlike {backend!r}")
    return (
        backend.startswith("ibm") if isinstance(backend, str) else isinstance(backend, IBMBackend)
    )


def find_backend(backend: str | BackendV2) -> BackendV2:
    if not isinstance(backend, str):
        return backend
    if not is_real(backend):
        return fake_backend(backend)
    with discreetly(None, f"reach {backend} with your saved account"):
        service = QiskitRuntimeService()
    with discreetly(service, f"find {backend}"):
        return service.backend(backend)


@cache
def fake_backend(name: str) -> BackendV2:
    classes = (getattr(fake_provider, entry) for entry in dir(fake_provider) if entry[:4] == "Fake")
    known = {kind.backend_name: kind for kind in classes if getattr(kind, "backend_name", None)}
    if name not in known:
        close = ", ".join(get_close_matches(name, known, cutoff=0))
        raise InputError(f"there is no backend {name}; the closest names are {close}")
    return known[name]()


@contextmanager
def discreetly(service: Any, purpose: str) -> Iterator[None]:
    """The runtime names instances in its log, its warnings and its errors. Reports get shared."""
    logger = logging.getLogger("qiskit_ibm_runtime")
    failure = None
    with ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        level = logger.level
        logger.setLevel(logging.CRITICAL + 1)
        try:
            yield
        except (InputError, DeviceError):
            raise
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        finally:
            logger.setLevel(level)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warnings.warn(redacted(message, service), stacklevel=3)
    if failure:
        raise DeviceError(f"could not {purpose} ({redacted(failure, service)})") from None


def redacted(text: str, service: Any) -> str:
    accounts = [{key: os.environ.get(f"QISKIT_IBM_{key.upper()}") for key in ("token", "instance")}]
    with suppress(Exception):
        accounts += QiskitRuntimeService.saved_accounts().values()
    with suppress(Exception):
        accounts.append(service.active_account())
        accounts += service.instances()
    secrets = {a.get(key) for a in accounts for key in ("token", "instance", "name", "crn")}
    patterns = (
        re.escape(s) for s in sorted(filter(None, secrets - {"auto"}), key=len, reverse=True)
    )
    return re.sub("|".join([CRN, r"Bearer \S+", *patterns]), "[hidden]", text)
