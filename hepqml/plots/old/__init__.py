"""Table in, figure out."""

from hepqml.plots.old.awareness import (
    awareness_scan,
    learning_curves,
    reach,
    simplex,
    softmax_outputs,
)
from hepqml.plots.old.circuit import overlap_circuit, variational_circuit
from hepqml.plots.old.classifiers import intervals, roc_bands, sample_aucs, selection_grid
from hepqml.plots.old.curves import auc_against_width, leak_test, paired_differences, roc_curves
from hepqml.plots.old.devices import qubit_layout, shots_scan
from hepqml.plots.old.maps import correlations, gram_matrix, mean_images, single_feature_aucs
from hepqml.plots.old.scans import ablation, ablation_overview, concentration, growth
from hepqml.plots.old.search import efficiency_curves, leaderboard, pseudo_experiments, tails
from hepqml.plots.old.spectra import distributions, sculpted
from hepqml.plots.old.style import use_style

__all__ = [
    "ablation",
    "ablation_overview",
    "auc_against_width",
    "awareness_scan",
    "concentration",
    "correlations",
    "distributions",
    "efficiency_curves",
    "gram_matrix",
    "growth",
    "intervals",
    "leaderboard",
    "leak_test",
    "learning_curves",
    "mean_images",
    "overlap_circuit",
    "paired_differences",
    "pseudo_experiments",
    "qubit_layout",
    "reach",
    "roc_bands",
    "roc_curves",
    "sample_aucs",
    "sculpted",
    "selection_grid",
    "shots_scan",
    "simplex",
    "single_feature_aucs",
    "softmax_outputs",
    "tails",
    "use_style",
    "variational_circuit",
]
