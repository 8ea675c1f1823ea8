"""Expressions on the columns of a DataFrame."""

import ast

import numpy as np
import pandas as pd

from hepqml.data.cut import Cut
from hepqml.data.formats.arrays import frame_table


def evaluate(expression: str | float, frame: pd.DataFrame) -> np.ndarray:
    """Return the value of an expression in each row of a DataFrame, as float64."""
    parsed, table = Cut(str(expression)), frame_table(frame)
    term = parsed.number(ast.parse(f"({parsed.python}\n)", mode="eval").body)
    columns = {name: frame[table.column(name).name].to_numpy() for name in parsed.names}
    with np.errstate(all="ignore"):
        return np.broadcast_to(term(columns), len(frame)).astype(float)
