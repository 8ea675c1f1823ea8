"""provenance.json: the parameters, versions and data behind a folder of results."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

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
    "papermill",
)


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def read_provenance(folder: Path) -> dict[str, Any]:
    path = folder / FILE
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def update_provenance(folder: Path, **entries: Any) -> None:
    text = json.dumps(read_provenance(folder) | entries, indent=2)
    (folder / FILE).write_text(text + "\n", encoding="utf-8")
