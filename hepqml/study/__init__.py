"""Studies that compare any scikit-learn models on the same events, with paired intervals."""

from hepqml.models.fitting import fit, score
from hepqml.study.claims import (
    bullets,
    by_target,
    in_words,
    interval,
    plus_minus,
    ranking,
    record,
    rounded,
    standing,
    tally,
    verdict,
    with_intervals,
)
from hepqml.study.comparison import (
    aucs_by_training_set,
    best,
    compare,
    difference,
    leaders,
    outcome,
    roc_bands,
    scores_of,
    summarise,
)
from hepqml.study.evaluation import auc, evaluate, from_scores, numbers, preprocess
from hepqml.study.models_file import has_parameter, load_models
from hepqml.study.samples import Samples, feature_counts, labelled, load_samples
from hepqml.study.sculpting import sculpting
from hepqml.study.splits import (
    Splits,
    background_splits,
    derived_seed,
    divide,
    labelled_splits,
    scrambled_splits,
)
from hepqml.study.yields import expected_events

__all__ = [
    "Samples",
    "Splits",
    "auc",
    "aucs_by_training_set",
    "background_splits",
    "best",
    "bullets",
    "by_target",
    "compare",
    "derived_seed",
    "difference",
    "divide",
    "evaluate",
    "expected_events",
    "feature_counts",
    "fit",
    "from_scores",
    "has_parameter",
    "in_words",
    "interval",
    "labelled",
    "labelled_splits",
    "leaders",
    "load_models",
    "load_samples",
    "numbers",
    "outcome",
    "plus_minus",
    "preprocess",
    "ranking",
    "record",
    "roc_bands",
    "rounded",
    "score",
    "scores_of",
    "scrambled_splits",
    "sculpting",
    "standing",
    "summarise",
    "tally",
    "verdict",
    "with_intervals",
]
