"""Figures of merit, as pure functions of arrays. Weights may be zero or negative."""

from hepqml.metrics.bumps import BumpHunt, bump_hunt
from hepqml.metrics.counting import (
    asimov_significance,
    best_cut,
    effective_events,
    signal_efficiency,
    yields_above,
)
from hepqml.metrics.excess import Excess, excess_test, p_values
from hepqml.metrics.kernels import (
    Geometry,
    Spectrum,
    effective_dimension,
    geometric_difference,
    model_complexity,
    target_alignment,
)
from hepqml.metrics.likelihood import Likelihood, Template
from hepqml.metrics.roc import Difference, paired_auc_difference, roc_auc, roc_curve

__all__ = [
    "BumpHunt",
    "Difference",
    "Excess",
    "Geometry",
    "Likelihood",
    "Spectrum",
    "Template",
    "asimov_significance",
    "best_cut",
    "bump_hunt",
    "effective_dimension",
    "effective_events",
    "excess_test",
    "geometric_difference",
    "model_complexity",
    "p_values",
    "paired_auc_difference",
    "roc_auc",
    "roc_curve",
    "signal_efficiency",
    "target_alignment",
    "yields_above",
]
