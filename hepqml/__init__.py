"""Quantum and classical machine learning for new-physics searches at the LHC."""

from importlib import import_module
from typing import Any

# Each name loads on first use, so that the command line starts at once.
_HOMES = {
    "AnomalyAwareCNN": "models.aware.estimators",
    "AnomalyAwareMLP": "models.aware.estimators",
    "AnomalyDetector": "models.anomaly_detector",
    "DeviceError": "errors",
    "DeviceKernel": "hardware.frontends",
    "DeviceVQC": "hardware.frontends",
    "Events": "data.events",
    "InputError": "errors",
    "OneClassQSVM": "models.qsvc",
    "ProjectedKernel": "quantum.projected",
    "QSVC": "models.qsvc",
    "QuantumKernel": "quantum.kernel",
    "ScramblingDetector": "models.scrambling_detector",
    "VQC": "models.vqc",
    "load_events": "data.load",
    "load_jet_images": "data.load",
    "load_model": "saving",
    "save_model": "saving",
    "scramble": "scrambling",
}
__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("hepqml.metrics")
    if name in _HOMES:
        return getattr(import_module(f"hepqml.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hepqml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
