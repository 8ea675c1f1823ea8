"""What is particular to one paper: its comparisons, its claims and its published numbers."""

from importlib.resources import files

import pandas as pd


def published(name: str) -> pd.DataFrame:
    """Read `published/NAME.csv`, whose comment lines say where the numbers were printed."""
    with (files(__name__) / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, comment="#")
