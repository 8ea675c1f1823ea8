"""The user's own models and kernel, from the Python file that `models_file` names."""

import os
import runpy
import sys
from collections.abc import Collection, Mapping
from importlib import invalidate_caches
from pathlib import Path
from traceback import extract_tb
from typing import Any, NamedTuple

from hepqml._support.validation import listed
from hepqml.errors import InputError, naming
from hepqml.models.fitting import needs_labels, seeded
from hepqml.models.kernels import as_kernel
from hepqml.run.results import Results, verbatim
from hepqml.study.comparison import CHANCE
from hepqml.study.wording import in_words

_folders: set[Path] = set()  # those of the models files that have been loaded


class OwnModels(NamedTuple):
    """What a models file defines. `kernel` is None if it defines none."""

    models: dict[str, Any]
    kernel: Any = None
    path: Path | None = None

    def added_to(self, models: Mapping[str, Any], reserved: Collection[str] = ()) -> dict[str, Any]:
        """Return the notebook's `models` and then the file's, which may use no `reserved` name."""
        if taken := self.models.keys() & {*models, *reserved, CHANCE}:
            raise InputError(f"models_file: the name {listed(taken)} is taken; choose another")
        return {**models, **self.models}

    def report(self, results: Results) -> None:
        """Say in `results` what the file has changed, and record its checksum."""
        if self.path:
            results.data([self.path])
            parts = [f"the model **{verbatim(name)}**" for name in self.models]
            parts += ["the quantum kernel"] * (self.kernel is not None)
            results.text(f"This run takes {in_words(parts)} from {verbatim(self.path.name)}.")


def load_models(
    models_file: str | Path | None, models: str | None = "any", kernel: bool = True
) -> OwnModels:
    """Run a Python file that defines `models`, `kernel` or both, and check what it defines.

    The file may import modules that lie beside it. They are read afresh at every call.

    Parameters
    ----------
    models_file : path, or None
        With None, the result is empty.
    models : {"classifiers", "detectors", "any"} or None
        The kind of model that the study can use. With None it refuses `models`.
    kernel : bool
        Whether the study can use a kernel. A Qiskit circuit becomes a `CircuitKernel`.
    """
    if models_file is None:
        return OwnModels({})
    path = Path(models_file).expanduser().resolve()
    names = _execute(path)
    own = OwnModels(names.get("models", {}), names.get("kernel"), path)
    usable = in_words(["`models`"] * bool(models) + ["`kernel`"] * kernel)
    if not isinstance(own.models, dict) or not all(isinstance(name, str) for name in own.models):
        raise InputError(f'{path.name}: `models` must be a dictionary, such as {{"SVC": SVC()}}')
    if not own.models and own.kernel is None:
        raise InputError(f"{path.name} defines no models and no kernel; this study takes {usable}")
    if (own.models and not models) or (own.kernel is not None and not kernel):
        refused = "models" if own.models and not models else "kernel"
        raise InputError(f"{path.name} defines `{refused}`, but this study can use only {usable}")
    for name, model in own.models.items():
        with naming(f"{path.name}: {name}"):
            kind = "classifiers" if needs_labels(seeded(model, None)) else "detectors"
        if models not in (kind, "any"):
            raise InputError(f"{path.name}: {name} is a {kind[:-1]}, but this study takes {models}")
    with naming(path.name):
        return own if own.kernel is None else own._replace(kernel=as_kernel(own.kernel))


def _execute(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"models_file: there is no file {path}")
    _folders.add(path.parent)
    _forget_helpers()
    sys.path.insert(0, str(path.parent))  # it stays, since a model may import a helper in `fit`
    # Compiled files are checked by the second, and so can hide an edit.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return runpy.run_path(str(path), run_name="models_file")
    except Exception as error:
        lines = [f.lineno for f in extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path.name}{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = writes


def _forget_helpers() -> None:
    """Make Python import afresh every module that lies beside a models file."""
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and top not in ("hepqml", "__main__"):
            places = (str(folder / top) + end for folder in _folders for end in (".py", os.sep))
            if file.startswith(tuple(places)):
                del sys.modules[name]
    invalidate_caches()


def has_parameter(estimator: Any, name: str) -> bool:
    """Tell whether an `estimator` or a kernel has a parameter of this `name`."""
    return hasattr(estimator, "get_params") and name in estimator.get_params()
