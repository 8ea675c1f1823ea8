"""Advice for error messages, in forms that work when they are pasted."""

import json
import re
import shlex
from typing import Any


def hint(option: str, value: Any) -> str:
    """Write an option of `load_events` for Python, for `hepqml inspect` and for `hepqml run`."""
    words = value if isinstance(value, list) else [value or "none"]
    parameter = (option, value) if option == "columns" else ("read_options", {option: value})
    return (
        f"{option}={value!r} (for hepqml inspect: --{option} {shlex.join(words)} ; "
        f"for hepqml run: -p {parameter[0]} {shlex.quote(json.dumps(parameter[1]))} )"
    )


def quoted(name: str) -> str:
    """Write a column's name as an expression needs it."""
    return name if re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+|\[\d+\])*", name) else f"`{name}`"
