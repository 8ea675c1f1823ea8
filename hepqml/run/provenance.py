"""provenance.json: the parameters, versions and data behind a folder of results."""

import json
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hepqml._support.files import replacing

FILE = "provenance.json"
LIBRARIES = (
    "hepqml",
    "numpy",
    "scipy",
    "numba",
    "pandas",
    "scikit-learn",
    "qiskit",
    "qiskit-ibm-runtime",
    "torch",
    "pyhf",
    "papermill",
)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def read_provenance(folder: Path) -> dict[str, Any]:
    """Return the folder's record, which is empty unless hepqml wrote one there."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = dict(json.loads((folder / FILE).read_bytes()))
        if "hepqml" in record["versions"]:
            return record
    return {}


def update_provenance(folder: Path, **entries: Any) -> None:
    record = read_provenance(folder) | entries | {"versions": versions()}
    with replacing(folder / FILE) as scratch:
        scratch.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
