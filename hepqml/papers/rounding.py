"""Tables for reading, of numbers that have no uncertainty of their own."""

import numpy as np
import pandas as pd


def rounded(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    """Return the table with each float written to this many significant digits."""

    def text(value: float) -> str:
        places = digits - 1 - int(np.floor(np.log10(abs(value) or 1)))
        return f"{round(value, places):,.{max(places, 0)}f}"

    floats = table.select_dtypes("float").map(text, na_action="ignore")
    return table.assign(**floats)
