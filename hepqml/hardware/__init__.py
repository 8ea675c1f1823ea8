"""Circuits on IBM devices, real or emulated: their cost, their jobs and their error mitigation."""

from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Budget, Estimate
from hepqml.hardware.transpiling import gate_counts, layout

__all__ = ["Budget", "Estimate", "gate_counts", "is_real", "layout"]
