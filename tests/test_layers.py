"""Imports point one way, and the command line starts without the heavy libraries."""

import ast
import subprocess
import sys
from pathlib import Path

import hepqml

PACKAGE = Path(hepqml.__file__).parent
# Each part may import only from the lines above its own.
LAYERS = [
    {"errors"},
    {"_support"},
    {"data", "metrics", "parallel", "plots", "preprocessing", "run", "weights"},
    {"quantum", "scrambling", "simulate", "splitting"},
    {"circuits", "hardware", "models"},
    {"resonance", "saving", "scoring", "selection", "study"},
    {"search"},
    {"cli", "papers"},
]
PUBLIC = """
AnomalyAwareCNN AnomalyAwareMLP AnomalyDetector CWoLaClassifier CircuitKernel DeviceError
DeviceKernel DeviceVQC Events InputError OneClassQSVM ProjectedKernel QSVC QuantumAutoencoder
QuantumKernel ResonanceSearch ScramblingDetector VQC circuits load_events load_jet_images
load_model metrics plots save_model scramble search study
"""
METRICS = """
BumpHunt Difference Excess Geometry Likelihood Spectrum Template asimov_significance best_cut
bump_hunt effective_dimension effective_events excess_test geometric_difference model_complexity
p_values paired_auc_difference roc_auc roc_curve signal_efficiency target_alignment yields_above
"""


def test_imports_point_one_way():
    level = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    upward = set()
    for file in {*PACKAGE.rglob("*.py")} - {*PACKAGE.glob("__*__.py")}:
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "hepqml":
                for other in node.module.split(".")[1:2] or [name.name for name in node.names]:
                    if other != part and level[other] >= level[part]:
                        upward.add((part, other))
    assert not upward


def test_the_command_line_loads_no_heavy_library():
    program = "import sys, hepqml.cli; hepqml.cli.parser(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "qiskit", "sklearn"} & set(modules)


def test_the_public_names_are_these_and_each_loads():
    for module, names in ((hepqml, PUBLIC), (hepqml.metrics, METRICS)):
        assert sorted(module.__all__) == names.split()
        assert all(getattr(module, name) for name in module.__all__)
