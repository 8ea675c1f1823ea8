"""Studies that compare any scikit-learn models on the same events, with paired intervals."""

from hepqml.models.fitting import fit, score
from hepqml.study.claims import judge, outcome, report_claims
from hepqml.study.comparison import best, compare, ensembles, roc_bands, summarise
from hepqml.study.evaluation import auc, evaluate, from_scores, preprocess
from hepqml.study.models_file import has_parameter, load_models
from hepqml.study.samples import Samples, feature_counts, labelled, load_samples
from hepqml.study.sculpting import sculpting
from hepqml.study.splits import Splits, background_splits, divide, labelled_splits, scrambled_splits
from hepqml.study.wording import in_words, readable, rounded
from hepqml.study.yields import expected_events

__all__ = [
    "Samples",
    "Splits",
    "auc",
    "background_splits",
    "best",
    "compare",
    "divide",
    "ensembles",
    "evaluate",
    "expected_events",
    "feature_counts",
    "fit",
    "from_scores",
    "has_parameter",
    "in_words",
    "judge",
    "labelled",
    "labelled_splits",
    "load_models",
    "load_samples",
    "outcome",
    "preprocess",
    "readable",
    "report_claims",
    "roc_bands",
    "rounded",
    "score",
    "scrambled_splits",
    "sculpting",
    "summarise",
]
