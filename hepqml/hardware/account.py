"""The user's IBM account: which plan pays, and keeping the account out of every message."""

import logging
import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock
from typing import Any, NamedTuple

from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService

from hepqml.errors import DeviceError, InputError

CRN = r"crn(?::|%3A)[\w%:/.-]+"  # an instance's address, also as it stands in a link
ONE_AT_A_TIME = RLock()  # the log's level and the service's active instance are shared by threads


class Plan(NamedTuple):
    """The plan of the instance that would be billed."""

    name: str
    free: bool
    allowed: bool  # it is free, or the user has named it
    seconds_left: float


def open_service(backend: str | IBMBackend) -> QiskitRuntimeService:
    if not isinstance(backend, str):
        return backend.service
    with service_errors(None, f"reach {backend} with your saved account"):
        return QiskitRuntimeService()


def instances(service: QiskitRuntimeService) -> list[dict[str, Any]]:
    """Return the instance that the account names, or else all that it has access to."""
    return [i for i in service.instances() if i["crn"] in service._api_clients]


def find_device(service: QiskitRuntimeService, name: str, plan: str | None) -> IBMBackend:
    with service_errors(service, f"find {name}"):
        if plan is None:
            return service.backend(name)  # the runtime tries the free instances first
        # The saved account's region, tags and preferred plans may rule some instances out.
        eligible = service._backend_instance_groups or instances(service)
        for instance in (i for i in eligible if i["plan"] == plan):
            if found := service.backends(name, instance=instance["crn"]):
                return found[0]
        plans = ", ".join(sorted({instance["plan"] for instance in eligible}))
        raise InputError(f"your account has no {name} on the plan {plan!r}. Its plans: {plans}")


def plan_of(backend: IBMBackend, named: str | None) -> Plan:
    service = backend.service
    with service_errors(service, "read the time that is left on your plan"):
        instance = next(i for i in service.instances() if i["crn"] == backend._instance)
        service.backend(backend.name, instance=instance["crn"])  # usage() is of the last one used
        usage = service.usage()
    name, free = instance["plan"], instance["pricing_type"] in ("free", "trial")
    if named and named != name:
        raise InputError(f"this {backend.name} is on the plan {name!r}, and not on {named!r}")
    preferred = name in map(str.lower, service._plans_preference or ())
    allowed = bool(free or named or preferred or service.active_account().get("instance"))
    left = 0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds", math.inf)
    return Plan(name, free, allowed, left)


@contextmanager
def service_errors(service: Any, purpose: str) -> Iterator[None]:
    """Raise the runtime's errors as DeviceError, and silence its log.

    The runtime names instances in its log, its warnings and its errors, and reports get shared.
    """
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
