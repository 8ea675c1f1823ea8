"""The advice in an error works when it is pasted."""

import ast
import pickle
import re
import shlex
import subprocess
import sys

import awkward as ak
import numpy as np
import pandas as pd
import pytest

from hepqml import InputError, load_events
from hepqml._support.strict_yaml import read_yaml
from hepqml.cli import main

HINT = re.compile(r"(\w+)=(.+?) \(for hepqml inspect: (.+?) ; for hepqml run: (.+?) \)")
TABLES = {
    "labels in letters": {"x": [1.0, 2, 3], "class": ["g", "g", "h"]},
    "three classes": {"x": [1.0, 2, 3], "label": [2, 5, 7]},
    "a label with gaps": {"x": [1.0, 2, 3], "isSignal": [0, 1, None]},
    "one-hot labels": {"x": [1.0, 2, 3], "labels": [[0, 1], [1, 0], [0, 1]]},
    "a scale factor": {"x": [1.0, 2, 3], "lepton SF": [0.5, 1, 1]},
    "a list of factors": {"x": [1.0, 2, 3], "pileup_weights": [[0.5, 9], [1.0], [1.0]]},
    "lists": {"m (GeV)": [1.0, 2, 3], "muons": [[{"pt": 1.0}], [], []], "tag": [["a"], [], []]},
    "nested lists": {"tau": [[[0.3, 0.2]], [], []]},
    "slimmed Delphes": {"x": [1.0, 2, 3], "Jet.PT": [[50.0], [], []]},
}


def refusal(source, **options):
    with pytest.raises(InputError) as error:
        load_events(source, **options)
    return str(error.value)


@pytest.mark.parametrize("name", TABLES)
def test_hints_for_options(name, tmp_path):
    ak.to_parquet(ak.Array(TABLES[name]), path := tmp_path / "t.parquet")
    hints = HINT.findall(refusal(path))
    assert hints
    for option, python, inspect, run in hints:
        options = {option: ast.literal_eval(python)}
        assert len(load_events(path, **options)) == 3
        assert main(["inspect", str(path), *shlex.split(inspect)]) == 0
        _, parameter, value = shlex.split(run)
        assert options in (read_yaml(value), {parameter: read_yaml(value)})


def objects(*rows):
    return np.array([*rows, None], object)[:-1]


@pytest.mark.parametrize("kind", ["frame", "columns", "names", "dictionary"])
def test_the_line_that_converts_a_pickle(kind, tmp_path):
    pt, path = np.array([10.0, 20, 30]), tmp_path / "my file.npz"
    if kind == "frame":
        path.write_bytes(pickle.dumps(pd.DataFrame({"pt": pt})))
    elif kind == "columns":
        np.savez(path, pt=pt, jets=objects(pt, pt[:1], pt[:2]))
    elif kind == "names":
        np.savez(path, X=np.c_[pt, pt], feature_names=objects("pt", "eta"))
    else:
        np.savez(path, {"pt": pt})
    cause, command = refusal(path).splitlines()
    assert "pickle" in cause
    subprocess.run([sys.executable, *shlex.split(command)[1:]], check=True)
    converted = re.search("then read (.+):", cause)[1]
    assert load_events(converted, columns=["pt"]).features.pt.sum() == 60


@pytest.mark.parametrize("name", ["jet_pt", "jet pt"])
@pytest.mark.parametrize(("option", "text"), [("cut", "{} > 1"), ("weight", "2 * {}")])
def test_hint_for_a_list_in_an_expression(name, option, text):
    events = ak.Array({"x": [1.0, 2], name: [[5.0, 1], [7.0]]})
    error = refusal(events, columns=["x"], **{option: text.format(f"`{name}`")})
    entry = error.partition("In an expression, write ")[2]
    assert len(load_events(events, columns=["x"], **{option: text.format(entry)})) == 2
