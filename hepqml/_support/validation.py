"""Checks on arrays and tables that reach the public functions."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepqml.errors import InputError

MAX_TURNS = 4  # of a qubit, between the 5% and 95% quantiles of a feature


def listed(names: Iterable[object], most: int = 6) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def require_whole(least: int, **settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")


def require_between(low: float, high: float, **settings: Any) -> None:
    """Refuse settings outside the open interval from `low` to `high`."""
    for name, value in settings.items():
        if not isinstance(value, Real) or not low < float(value) < high:
            span = f"above {low}" if high == np.inf else f"between {low} and {high}"
            raise InputError(f"{name} must be a number {span}, not {value!r}")


def require_one_of(choices: Collection[object], **settings: Any) -> None:
    for name, value in settings.items():
        if value not in list(choices):  # a list compares even what cannot be hashed
            raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}")


def unmasked(X: Any) -> Any:
    """Return X with NaN for each value that a NumPy or Awkward mask hides."""
    if type(X).__module__.startswith("awkward."):
        X = X.to_numpy()
    return X.astype(float).filled(np.nan) if np.ma.is_masked(X) else X


def finite_matrix(X: Any) -> np.ndarray:
    """Return X as float64, of shape (events, features)."""
    try:
        if np.iscomplexobj(values := np.asarray(unmasked(X))):
            raise TypeError("they are complex")
        values = values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be real numbers: {error}") from None
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"expected a table of events by features, but its shape is {values.shape}")
    require_finite(values, getattr(X, "columns", None))
    return values


def require_finite(values: np.ndarray, names: Sequence[object] | None, gaps: bool = False) -> None:
    """Refuse infinity and, unless `gaps` is true, NaN."""
    finite = ~np.isinf(values) if gaps else np.isfinite(values)
    if not finite.all():
        columns = np.flatnonzero(~finite.all(axis=0)).tolist()
        raise InputError(
            f"{(~finite.all(axis=1)).sum():,} of {len(values):,} events have NaN or infinity, in "
            f"column {listed(columns if names is None else (names[i] for i in columns))}"
        )


def require_angles(
    values: np.ndarray, names: Sequence[object] | None, bandwidths: ArrayLike = 1
) -> None:
    """Refuse columns in raw units, such as GeV, which would turn a qubit round many times.

    `bandwidths` are the radians per unit of each column, for a circuit that scales its inputs down.
    """
    if np.ptp(values) <= 2 * np.pi * MAX_TURNS:  # the usual case needs no quantiles
        return
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    turns = (high - low) * np.minimum(bandwidths, 1) / (2 * np.pi)
    if wide := np.flatnonzero(turns > MAX_TURNS).tolist():
        raise InputError(
            "a quantum model takes angles, best within [-pi, pi], but column "
            f"{listed(wide if names is None else (names[i] for i in wide))} spreads far wider "
            f"({'the first ' * (len(wide) > 1)}from {low[wide[0]]:.3g} to {high[wide[0]]:.3g}). "
            "Scale the features, as in make_pipeline(MinMaxScaler((-np.pi, np.pi)), model)"
        )


def remember_columns(estimator: Any, X: Any) -> None:
    """Record a DataFrame's columns if they are numbers. scikit-learn records only text."""
    vars(estimator).pop("_numbered_columns", None)
    if hasattr(X, "columns") and not any(isinstance(name, str) for name in X.columns):
        estimator._numbered_columns = [str(name) for name in X.columns]


def in_training_order(estimator: Any, X: Any) -> Any:
    """Return X with its columns, if it has any, in the order in which the estimator saw them."""
    if not hasattr(X, "columns"):
        return X
    if hasattr(estimator, "feature_names_in_"):
        return require_columns(X, list(estimator.feature_names_in_), "X", "the training events")
    numbers = getattr(estimator, "_numbered_columns", None)
    if numbers and all(str(name).isdigit() or str(name) in numbers for name in X.columns):
        return require_columns(X.rename(columns=str), numbers, "X", "the training events").values
    return X


def require_columns(table: Any, names: Sequence[object], what: str, reference: str) -> Any:
    """Return the DataFrame with its columns in the order of `names`, which must be the same set."""
    missing = [name for name in names if name not in table.columns]
    extra = [name for name in table.columns if name not in names]
    if missing or extra:
        faults = [
            f"{kind}: {listed(c)}" for kind, c in (("missing", missing), ("extra", extra)) if c
        ]
        raise InputError(
            f"the columns of {what} differ from those of {reference} ({'; '.join(faults)})"
        )
    return table[list(names)]


def event_weights(weights: ArrayLike | None, n_events: int) -> np.ndarray:
    if weights is None:
        return np.ones(n_events)
    values = np.asarray(unmasked(weights), dtype=float)
    if values.shape != (n_events,):
        raise InputError(f"expected {n_events:,} weights, one per event, not shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{(~np.isfinite(values)).sum():,} weights are NaN or infinite")
    return values
