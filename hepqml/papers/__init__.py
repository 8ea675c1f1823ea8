"""What is particular to one paper: its measurements, its published numbers and its sentences."""

import re
from importlib.resources import files
from numbers import Integral
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hepqml.run.results import verbatim
from hepqml.study import claims, wording


def published(name: str) -> pd.DataFrame:
    """Read `published/NAME.csv`, whose comment lines say where the numbers were printed."""
    with (files(__name__) / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, comment="#")


def text(name: str, /, **values: Any) -> str:
    """Fill in the Jinja template `texts/NAME.md`, and return Markdown.

    A value is shown as it is written, unless the template marks it as `safe`. The lines of a
    template are joined, up to the next item of a list.
    """
    filled = TEXTS.get_template(f"{name}.md").render(values)
    return re.sub(r"[ \n]*\n *(- )?", lambda end: "\n- " if end[1] else " ", filled).strip()


def _as_text(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    return f"{value:,}" if isinstance(value, Integral) else verbatim(value)


def punctuation(loop: Any) -> Markup:
    """Return what follows an item of the list with which a sentence ends."""
    return Markup({1: ".", 2: " and"}.get(loop.revindex, ","))


TEXTS = Environment(loader=PackageLoader(__name__, "texts"), undefined=StrictUndefined)
TEXTS.finalize = _as_text
FILTERS = claims.against, claims.outcome, claims.tally, wording.in_words, wording.interval
TEXTS.filters |= {write.__name__: write for write in (*FILTERS, format, punctuation)}
