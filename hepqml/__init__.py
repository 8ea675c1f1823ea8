"""Quantum and classical machine learning for new-physics searches at the LHC."""

from importlib import import_module
from typing import Any

# Each name loads on first use, so that the command line starts at once.
_HOMES = {
    "AnomalyAwareCNN": "models.aware.estimators",
    "AnomalyAwareMLP": "models.aware.estimators",
    "AnomalyDetector": "models.anomaly_detector",
    "CWoLaClassifier": "models.cwola",
    "CircuitKernel": "quantum.circuit_kernel",
    "DeviceError": "errors",
    "DeviceKernel": "hardware.frontends",
    "DeviceVQC": "hardware.frontends",
    "Events": "data.events",
    "InputError": "errors",
    "OneClassQSVM": "models.qsvc",
    "ProjectedKernel": "quantum.projected",
    "QSVC": "models.qsvc",
    "QuantumAutoencoder": "models.autoencoder",
    "QuantumKernel": "quantum.kernel",
    "ResonanceSearch": "resonance.search",
    "ScramblingDetector": "models.scrambling_detector",
    "VQC": "models.vqc",
    "load_events": "data.load",
    "load_jet_images": "data.load",
    "load_model": "saving",
    "save_model": "saving",
    "scramble": "scrambling",
}
_MODULES = ("circuits", "metrics", "plots", "search", "study")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"hepqml.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"hepqml.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'hepqml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
