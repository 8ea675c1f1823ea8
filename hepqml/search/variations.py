"""Declared systematic uncertainties, as changed copies of the simulation."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from hepqml._support.validation import event_weights, listed
from hepqml.data.events import Events
from hepqml.data.expressions import Expression, evaluate
from hepqml.data.table import spelling
from hepqml.errors import InputError

WEIGHT = "weight"


def sides(variations: Mapping[str, Any] | None) -> Iterator[tuple[str, list[Any]]]:
    """Yield each name with its change at +1 standard deviation, and at -1 if that is given."""
    for name, given in (variations or {}).items():
        two_sided = isinstance(given, Mapping) and {"up", "down"} & given.keys()
        if two_sided and given.keys() != {"up", "down"}:
            raise InputError(f"the variation {name} must have both up and down, and nothing else")
        changes = [given["up"], given["down"]] if two_sided else [given]
        if any(
            not isinstance(c, PathLike) and not (isinstance(c, Sized) and len(c)) for c in changes
        ):
            raise InputError(
                f"the variation {name} must be a sample, or expressions such as {{HT: HT * 1.03}}"
            )
        yield str(name), changes


def is_sample(change: Any) -> bool:
    return not isinstance(change, Mapping) or "path" in change


def columns_used(variations: Mapping[str, Any] | None, weights: bool = True) -> list[str]:
    """Return the columns that the expressions read, with or without those for the weight."""
    changes = [c for _, pair in sides(variations) for c in pair if not is_sample(c)]
    texts = [str(text) for c in changes for name, text in c.items() if weights or name != WEIGHT]
    return list(dict.fromkeys(name for text in texts for name in Expression(text).names))


def changed(events: Events, change: Mapping[str, Any]) -> Events:
    """Apply the expressions, which all read the unchanged events."""
    features, weights = events.features.copy(), event_weights(events.weights, len(events))
    table = events.features.join(events.meta.drop(columns=list(features), errors="ignore"))
    for column, expression in change.items():
        values, feature = evaluate(expression, table), spelling(str(column), list(features))
        if column == WEIGHT:
            weights = event_weights(weights * values, len(events))
        elif feature is None:
            raise InputError(f"{column} is neither weight nor a feature ({listed(features)})")
        elif (~np.isfinite(values) & features[feature].notna()).any():
            raise InputError(f"{expression} is NaN or infinite for some events")
        else:
            features[feature] = values
    if not weights.sum() > 0:
        raise InputError("it leaves no events with a positive weight")
    return replace(events, features=features, weights=weights)
