"""Every notebook, from the command line, on a table as awkward as a user's."""

import numpy as np
import pandas as pd
import pytest
from page_checks import check_report

from hepqml import load_jet_images
from hepqml.cli import main
from hepqml.run import shipped

PARAMETERS = """
background: events.csv
signals: [events.csv]
rules: {eta: keep}
n_features: [2, 5]
n_train: 100
train_sizes: [40]
sizes: [60, 90, 120]
n_test: 100
n_training_sets: 2
strengths: [0.5, 3]
leak_strengths: [1]
sample_sizes: [50, 100]
preliminary_size: 50
data: recorded.csv
spectator: eta
cross_sections: [100, 1]
kernel_qubits: 3
kernel_sets: 2
kernel_train: 20
vqc_background: events.csv
vqc_signal: events.csv
vqc_qubits: 2
vqc_sets: 2
vqc_size: 100
vqc_test: 100
jets: [jets.npz, jets.npz]
anomalies: [jets_w, odd.npy]
n_images: 150
n_seeds: 2
table_background: events.csv
table_classes: n
table_signals: [events.csv, events.csv]
"""


@pytest.mark.slow
def test_a_spreadsheets_table_with_gaps_and_signed_weights(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    rng, label = np.random.default_rng(0), np.repeat([0, 1], [2200, 300])
    for name in ("events.csv", "recorded.csv"):
        columns = {"<b>pT $x": rng.exponential(30 + 200 * label), "eta": rng.normal(0 * label)}
        columns |= {"n": rng.poisson(3 + label), "constant": 1.5}
        columns |= {"m": rng.normal(90 + 40 * label, 9), "label": label}
        table = pd.DataFrame(columns | {"weight": rng.normal(1, 0.7, len(label))})
        table.loc[::10, "m"] = np.nan
        table.to_csv(name, sep=";", decimal=",", index=False)
    jets = [load_jet_images(f"jets_{name}", max_events=200).images for name in ("qcd", "top", "r4")]
    np.savez("jets.npz", X=np.vstack(jets[:2]), y=np.arange(400) // 200, weight=table.weight[:400])
    np.save("odd.npy", jets[2])
    (tmp_path / "mine.yaml").write_text(PARAMETERS)

    *studies, circuit, resonance = shipped.notebooks()
    assert main(["run", *(p.stem for p in studies), "--params", "mine.yaml", "--jobs", "2"]) == 0
    small = "-p background events.csv -p signals events.csv -p n_train 40 -p n_test 50"
    assert main(["run", circuit.stem, *small.split()]) == 0
    unweighted = ["-p", "data", "recorded.csv", "-p", "read_options", "{weight: false}"]
    assert main(["run", resonance.stem, *unweighted, "-p", "mass", "<b>pT $x"]) == 0
    for notebook in (path for path in (*studies, circuit) if not path.stem.startswith("06")):
        samples = pd.read_csv(f"results/{notebook.stem}/samples.csv")
        counts = samples[["events", "missing values"]].to_numpy().tolist()
        assert counts == [[2200, 220], [300, 30]][: len(counts)]
    assert pd.read_csv("results/09_search/events.csv").p_value[2200:].median() < 0.01
    aucs = pd.read_csv("results/04_qsvc/table1.csv").query(
        "target == 'events' and strength == '3.0'"
    )
    assert aucs.auc.min() > 0.8

    page = request.getfixturevalue("page")  # only now, for its event loop would stop the notebooks
    for name in ("05_vqc_vs_svm", "09_search", resonance.stem):
        check_report(page, tmp_path / "results" / name / "report.html")
        assert "<b>pT $x" in page.inner_text("main")
        assert not page.locator(":not(figcaption) > b").count()
