"""Models in files that cannot hold code. docs/models.md gives the format."""

import json
import sys
from copy import copy
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from hepqml._support.files import replacing, require_replaceable
from hepqml._support.validation import listed
from hepqml.errors import InputError
from hepqml.models.fitting import feature_names
from hepqml.quantum.gates import gate_list, is_circuit
from hepqml.run.provenance import versions

__all__ = ["load_model", "model_info", "save_model"]

FORMAT, VERSION, HEADER = "hepqml model", 1, "hepqml.json"
# Beside what skops itself trusts. Files hold these names, so a class that moves needs a migration.
TRUSTED = [
    "hepqml.hardware.frontends.DeviceKernel",
    "hepqml.hardware.frontends.DeviceVQC",
    "hepqml.models.anomaly_detector.AnomalyDetector",
    "hepqml.models.anomaly_detector.RbfTwin",
    "hepqml.models.autoencoder.QuantumAutoencoder",
    "hepqml.models.aware.estimators.AnomalyAwareCNN",
    "hepqml.models.aware.estimators.AnomalyAwareMLP",
    "hepqml.models.baselines.Autoencoder",
    "hepqml.models.baselines.Forest",
    "hepqml.models.baselines.Mahalanobis",
    "hepqml.models.baselines.Mixture",
    "hepqml.models.baselines.Neighbours",
    "hepqml.models.cwola.CWoLaClassifier",
    "hepqml.models.qsvc.OneClassQSVM",
    "hepqml.models.qsvc.QSVC",
    "hepqml.models.scrambling_detector.ScramblingDetector",
    "hepqml.models.vqc.VQC",
    "hepqml.preprocessing.GlobalMinMaxScaler",
    "hepqml.preprocessing.PrincipalComponents",
    "hepqml.preprocessing.TopFeatures",
    "hepqml.quantum.circuit_kernel.CircuitKernel",
    "hepqml.quantum.gates.GateList",
    "hepqml.quantum.kernel.QuantumKernel",
    "hepqml.quantum.projected.ProjectedKernel",
    "hepqml.selection.BackwardSelection",
    "hepqml.selection.RankedComponents",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
]


@cache
def load_skops() -> Any:
    """Import skops. It walks all of scikit-learn, which would load torch and Dask for nothing."""
    parts = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")}
    hidden = parts - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        for part in hidden:
            del sys.modules[part]


def without_code(model: Any) -> Any:
    """Return a copy in which each circuit, or function that makes one, is a plain list of gates."""
    n_features = None

    def plain(value: Any, name: str = "") -> Any:
        nonlocal n_features
        if hasattr(value, "storable"):
            return value.storable(n_features)
        if is_circuit(value) or (name == "circuit" and callable(value)):
            return gate_list(value, n_features)
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if not isinstance(value, BaseEstimator):
            return value
        value, n_features = copy(value), vars(value).get("n_features_in_", n_features)
        # In this order a fitted `part_` comes just before `part`, and tells its number of features.
        for key in sorted(vars(value), reverse=True):
            vars(value)[key] = plain(vars(value)[key], key)
        return value

    return plain(model)


def save_model(model: Any, path: str | Path, provenance: dict[str, Any] | None = None) -> None:
    """Write a fitted model to a file that holds no code.

    Parameters
    ----------
    model : estimator
        A fitted estimator of hepqml or scikit-learn, or a pipeline of them.
    path : str or Path
        The file. If it exists, it is replaced only if it is a saved model.
    provenance : dict, optional
        Anything that JSON can hold, to be stored beside the model.
    """
    skops, file = load_skops(), Path(path).expanduser()
    require_replaceable(file, header_of)
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise InputError(f"only a fitted estimator can be saved, not {model!r}") from None
    header = {
        "format": FORMAT,
        "version": VERSION,
        "model": type(model).__name__,
        "features": feature_names(model),
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "provenance": provenance or {},
    }
    with replacing(file) as scratch:
        try:
            skops.dump(without_code(model), scratch, compression=ZIP_DEFLATED)
            foreign = set(skops.get_untrusted_types(file=scratch)) - set(TRUSTED)
        except (TypeError, RecursionError, skops.exceptions.UnsupportedTypeException) as error:
            foreign = {str(error)}
        if foreign:
            raise InputError(
                f"the model holds {listed(sorted(foreign))}, which load_model would not trust. "
                "Only hepqml's estimators and scikit-learn's plain ones can be saved, "
                "and no function; of a search, save its best_estimator_"
            )
        with ZipFile(scratch, "a") as archive:
            archive.writestr(HEADER, json.dumps(header, indent=2, default=str))


def header_of(file: Path) -> dict[str, Any] | None:
    """Return the header of a saved model, or None if the file is anything else."""
    try:
        with ZipFile(file) as archive:
            header = dict(json.loads(archive.read(HEADER)))
        return header if header["format"] == FORMAT and header["version"] >= 1 else None
    except (BadZipFile, KeyError, TypeError, ValueError):
        return None


def model_info(path: str | Path) -> dict[str, Any]:
    """Return the class, features, versions and provenance of the model at `path`, unloaded."""
    if (header := header_of(Path(path).expanduser())) is None:
        raise InputError(f"{path} is not a model from hepqml.save_model, or is damaged")
    if header["version"] > VERSION:
        raise InputError(f"{path} is in format {header['version']}, of a newer hepqml; upgrade it")
    return header


def load_model(path: str | Path) -> Any:
    """Read a model that `save_model` wrote.

    Only the types in a fixed list are built, so a stranger's file cannot run code.

    Parameters
    ----------
    path : str or Path
        The model's file.
    """
    model_info(path)
    skops, file = load_skops(), Path(path).expanduser()
    try:
        if not (foreign := set(skops.get_untrusted_types(file=file)) - set(TRUSTED)):
            return skops.load(file, trusted=TRUSTED)
    except Exception as error:  # zipfile, zlib, NumPy and skops each have their own
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from error
    raise InputError(f"{path} holds types that are not trusted: {listed(sorted(foreign))}")
