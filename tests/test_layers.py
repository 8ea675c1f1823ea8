"""Imports point one way, and the command line starts without the heavy libraries."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import hepqml

PACKAGE = Path(hepqml.__file__).parent
ANYWHERE = {"_support", "errors", "parallel"}
MODELS = {"data", "metrics", "preprocessing", "quantum", "scrambling", "splitting"}
MAY_IMPORT = {
    "data": set(),
    "metrics": set(),
    "quantum": set(),
    "run": set(),
    "scrambling": {"data"},
    "simulate": {"data"},
    "hardware": {"quantum"},
    "models": MODELS,
    "plots": {"data", "scrambling"},
    "studies": MODELS | {"hardware", "models", "run", "scoring", "selection"},
    "preprocessing": set(),
    "saving": {"models", "run"},
    "scoring": {"data", "models"},
    "selection": {"metrics", "models", "preprocessing"},
    "splitting": {"data"},
    "cli": {"data", "run", "saving", "scoring", "simulate"},
} | {name: set() for name in ANYWHERE}
PUBLIC = """
AnomalyAwareCNN AnomalyAwareMLP AnomalyDetector DeviceError DeviceKernel DeviceVQC Events InputError
OneClassQSVM ProjectedKernel QSVC QuantumKernel ScramblingDetector VQC load_events load_jet_images
load_model metrics save_model scramble
"""
METRICS = """
Difference Excess Geometry Spectrum asimov_significance best_cut effective_dimension
effective_events excess_test geometric_difference model_complexity p_values paired_auc_difference
roc_auc roc_curve signal_efficiency target_alignment yields_above
"""


def test_imports_point_one_way():
    imported = {}
    for files in PACKAGE.rglob("[a-z]*.py"), PACKAGE.glob("*/**/__init__.py"):
        for file in files:
            layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
            imported.setdefault(layer, set()).update(
                node.module.split(".")[1]
                for node in ast.walk(ast.parse(file.read_bytes()))
                if isinstance(node, ast.ImportFrom) and node.module.startswith("hepqml.")
            )
    assert {n: found - ANYWHERE - {n} for n, found in imported.items()} == MAY_IMPORT
    TopologicalSorter({n: found - {n} for n, found in imported.items()}).prepare()  # no cycle


def test_the_command_line_loads_no_heavy_library():
    program = "import sys, hepqml.cli; hepqml.cli.parser(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "qiskit", "sklearn"} & set(modules)


def test_the_public_names_are_these_and_each_loads():
    for module, names in ((hepqml, PUBLIC), (hepqml.metrics, METRICS)):
        assert sorted(module.__all__) == names.split()
        assert all(getattr(module, name) for name in module.__all__)
