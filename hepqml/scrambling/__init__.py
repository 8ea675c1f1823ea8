"""Artificial anomalies, made by randomly perturbing background events."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from hepqml._support.validation import finite_matrix, listed
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.scrambling.collision import are_collisions, scramble_collisions
from hepqml.scrambling.columns import RULES, default_rule

Strength = Literal["low", "medium", "high"] | float
Rule = str | Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
Rules = Literal["physical", "paper"] | Mapping[Any, Rule]

STRENGTHS = {"low": 0.5, "medium": 1.0, "high": 2.0}  # Table III, as multiples of medium


def scramble(
    features: pd.DataFrame | np.ndarray | Events,
    strength: Strength = "medium",
    rules: Rules = "physical",
    random_state: Any = None,
) -> pd.DataFrame:
    """Return a scrambled copy of `features`, with the same rows and columns.

    The 23 single-lepton features follow Schuhmacher et al., Appendix B. Any other column gets
    Gaussian noise of its own standard deviation at medium strength; counts stay whole, and flags
    and padding are left alone.

    Parameters
    ----------
    features : Events, DataFrame or array
        The events.
    strength : str or float
        "low", "medium", "high", or a multiple of medium.
    rules : str or dict
        "paper" is Appendix B as printed. "physical" also repairs the artefacts by which a
        classifier can tell scrambled events without learning any physics. A mapping is "physical"
        with some columns overridden, each by "keep", "gaussian", "positive", "count",
        "proportional" or a function of (values, strength as a multiple of medium, generator).
    random_state : int, optional
        Anything that `numpy.random.default_rng` takes.

    Examples
    --------
    >>> events = pd.DataFrame({"pt": [30.5, 80.25, 55.0], "is_muon": [0, 1, 1]})
    >>> scramble(events, random_state=0).is_muon.tolist()
    [0.0, 1.0, 1.0]
    """
    factor = STRENGTHS.get(strength) if isinstance(strength, str) else strength
    if not isinstance(factor, Real) or not 0 <= factor < np.inf:
        raise InputError(
            f'strength must be "low", "medium", "high" or a number from 0 up, not {strength!r}'
        )
    if isinstance(features, Events):
        features = features.features
    values = finite_matrix(features)
    table = features if isinstance(features, pd.DataFrame) else pd.DataFrame(values)
    if table.columns.has_duplicates:
        raise InputError(f"column {listed(table.columns[table.columns.duplicated()])} is repeated")
    original = dict(zip(table.columns, np.ascontiguousarray(values.T), strict=True))
    overrides = column_rules(rules, table.columns)

    rng = np.random.default_rng(random_state)
    scrambled = {n: rule(original[n].copy(), float(factor), rng) for n, rule in overrides.items()}
    if are_collisions(original):
        physical = rules != "paper"
        scrambled = (
            scramble_collisions(original, scrambled, float(factor), physical, rng) | scrambled
        )
    for name, column in original.items():
        if name not in scrambled:
            scrambled[name] = default_rule(column)(column, float(factor), rng)
    return pd.DataFrame({name: scrambled[name] for name in original}, index=table.index)


def column_rules(rules: Rules, columns: pd.Index) -> dict[Any, Callable[..., np.ndarray]]:
    if not isinstance(rules, Mapping):
        if rules not in ("physical", "paper"):
            raise InputError(f'rules must be "physical", "paper" or a mapping, not {rules!r}')
        return {}
    for name, rule in rules.items():
        if name not in columns:
            raise InputError(
                f"there is a rule for {name!r}, but the columns are {listed(columns, 30)}"
            )
        if not callable(rule) and rule not in list(RULES):
            raise InputError(f"the rule for {name!r} must be one of {listed(RULES)}, not {rule!r}")
    return {name: rule if callable(rule) else RULES[rule] for name, rule in rules.items()}
