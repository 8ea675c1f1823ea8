"""Telling real devices from simulated ones, and finding the simulated ones by name."""

from difflib import get_close_matches
from functools import cache

from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend, fake_provider
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from hepqml.errors import InputError
from hepqml.hardware.store import digest


def is_real(backend: str | BackendV2) -> bool:
    """Return whether `backend`, a Qiskit backend or its name, is a device that bills its time."""
    if not isinstance(backend, str | IBMBackend | FakeBackendV2 | GenericBackendV2 | AerSimulator):
        raise InputError(
            f"backend must be a name, an IBM backend or an AerSimulator, not {backend!r}"
        )
    if isinstance(backend, str) and not backend.startswith(("fake_", "ibm")):
        raise InputError(f"a backend's name starts with fake_ or ibm_, unlike {backend!r}")
    return (
        backend.startswith("ibm") if isinstance(backend, str) else isinstance(backend, IBMBackend)
    )


@cache
def fake_backend(name: str) -> BackendV2:
    classes = (getattr(fake_provider, entry) for entry in dir(fake_provider) if entry[:4] == "Fake")
    known = {kind.backend_name: kind for kind in classes if getattr(kind, "backend_name", None)}
    if name not in known:
        close = ", ".join(get_close_matches(name, known, cutoff=0))
        raise InputError(f"there is no backend {name}; the closest names are {close}")
    return known[name]()


def noise_name(backend: str | BackendV2) -> str | None:
    """Hash a simulator's noise, because two that a user has built can have the same name."""
    if isinstance(backend, str):
        return None
    errors = []
    if isinstance(backend, AerSimulator) and (model := backend.options.noise_model):
        errors = [error | {"id": None} for error in model.to_dict()["errors"]]
    return digest(f"{backend.target} {backend.target.qubit_properties} {errors}".encode())
