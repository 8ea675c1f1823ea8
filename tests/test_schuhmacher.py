"""What notebooks 01 to 04 and 08 compute, and that these and 05 take the user's models."""

import json
import re
from dataclasses import replace
from functools import partial

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from hepqml import QSVC, InputError, ProjectedKernel, QuantumKernel, metrics, papers, study
from hepqml.papers import ablations, data, flow_chart, power, qsvc
from hepqml.preprocessing import OPTIONS
from hepqml.run import results, shipped
from hepqml.study.claims import tally

REFERENCE = {"standardise": "none", "reduce": "PCA", "normalise": "min-max"}
REFERENCE |= {"gamma": 0.5, "entanglement": "linear"}
QUANTUM = {"fidelity": QuantumKernel(), "projected": ProjectedKernel()}
COLUMNS = ["HT", "LepPt", "nChHad", "nPhoton", "MT"]
SMALL = {"max_events": 600, "columns": COLUMNS, "signals": ["higgs"], "n_test": 50}
SMALL |= {"n_features": [2], "n_training_sets": 2, "n_train": 30, "train_sizes": [30]}
SMALL |= {"strengths": ["high"], "gammas": [], "sizes": [40, 60], "classical_gammas": [0.5]}
BLIND_KERNEL = """
import numpy as np
def kernel(X, Y):
    return 1.0 * np.all(X[:, None] == Y, axis=2)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Execute a notebook's cells in this process, and return each figure's texts."""
    figures = {}

    def keep(self, name, figure, caption):
        figures[name] = {
            text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text"))
        }

    monkeypatch.setattr(results, "display", lambda *args, **kwargs: None)
    monkeypatch.setattr(results.Results, "figure", keep)

    def execute(number, code, **parameters):
        (tmp_path / "mine.py").write_text(code)
        (path,) = (path for path in shipped.notebooks() if path.stem.startswith(number))
        first, *cells = (c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code")
        exec(first, names := {"__name__": "__main__"})
        names |= SMALL | {"models_file": tmp_path / "mine.py", "output_dir": tmp_path / "out"}
        names |= parameters
        for cell in cells:
            exec(cell, names)
        return figures

    return execute


@pytest.mark.filterwarnings("ignore:Data has no positive values")  # the blind kernel has no spread
@pytest.mark.parametrize(
    ("number", "tables", "figures"),
    [
        (
            "03",
            ["runs", "auc_by_option", "best_settings", "winner", "claims", "paired_differences"],
            ["fig7_ablations", "standardise", "reduce", "normalise"],
        ),
        (
            "04",
            ["runs", "auc_by_width", "table1", "roc_curves", "claims", "paired_differences"],
            ["fig4_tuned_rbf", "fig8_fixed_rbf", "roc_curves", "paired_differences"],
        ),
    ],
)
def test_the_users_model_and_kernel_reach_every_result(run, tmp_path, number, tables, figures):
    code = "from sklearn.naive_bayes import GaussianNB\nmodels = {'my Bayes': GaussianNB()}"
    drawn = run(number, code + BLIND_KERNEL)
    for name in tables:
        assert "my Bayes" in (tmp_path / "out" / f"{name}.csv").read_text(), name
    for name in figures:
        assert any("my Bayes" in text for text in drawn[name]), name
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert "my Bayes" in summary["conclusion"]
    assert summary["auc"]["my Bayes"]["scrambled"] > 0.55
    # This kernel relates no two different events, so only the paper's could beat chance.
    assert summary["auc"]["QSVC"] == pytest.approx({"scrambled": 0.5, "higgs": 0.5})


def test_the_users_model_joins_the_grid_and_the_comparison_of_notebook_05(run, tmp_path):
    code = "from sklearn.naive_bayes import GaussianNB\nmodels = {'my Bayes': GaussianNB()}"
    sizes = {"sample_sizes": [40], "preliminary_size": 10, "layers": [1], "learning_rates": [0.1]}
    drawn = run("05", code + BLIND_KERNEL, background="sm", **sizes)
    for name in ("grid", "best_models", "table6", "comparison", "paired_differences", "claims"):
        assert "my Bayes" in (tmp_path / "out" / f"{name}.csv").read_text(), name
    for name in ("fig3_svm", "fig4_aucs", "fig5_roc", "paired_differences"):
        assert any("my Bayes" in text for text in drawn[name]), name
    aucs = json.loads((tmp_path / "out" / "summary.json").read_text())["auc"]
    assert aucs["my Bayes"] > 0.7
    assert aucs["QSVC, own kernel"] == pytest.approx(0.5)


def test_the_users_model_is_tested_on_the_jets_and_the_table_of_notebook_06(run, tmp_path):
    code = "from sklearn.naive_bayes import GaussianNB\nmodels = {'my Bayes': GaussianNB()}"
    sizes = {"n_images": 150, "jet_options": {"max_events": 150}, "n_seeds": 1, "always_seen": 2}
    kinds = {"anomalies": ["jets_w", "jets_hz", "jets_r2"], "table_signals": ["higgs", "a_4l"]}
    drawn = run("06", code, awareness_scan=[0], **sizes, **kinds)
    for name in ("leave_one_out.csv", "features.csv", "sculpting.csv", "summary.json"):
        assert "my Bayes" in (tmp_path / "out" / name).read_text(), name
    assert (tmp_path / "out" / "claims.csv").read_text().count("my Bayes") == 2
    for name in ("leave_one_out_gains", "sculpting"):
        assert any("my Bayes" in text for text in drawn[name]), name


def test_the_models_files_of_the_tutorial_run(run, tmp_path):
    page = (shipped.ROOT / "docs" / "own-model.md").read_text()
    run("04", "\n".join(re.findall(r"```python\n(# my_models.py.*?)```", page, re.DOTALL)))
    aucs = json.loads((tmp_path / "out" / "summary.json").read_text())["auc"]
    assert min(aucs[name]["scrambled"] for name in ("boosted trees", "distance", "QSVC")) > 0.55


def test_notebook_08_measures_the_users_kernel_and_refuses_models(run, tmp_path):
    run("08", BLIND_KERNEL)
    own = pd.read_csv(tmp_path / "out" / "held_out.csv").iloc[0]
    assert (own.dimension, own["AUC, scrambled"]) == pytest.approx((60, 0.5))
    with pytest.raises(InputError, match="can use only `kernel`"):
        run("08", "from sklearn.svm import SVC\nmodels = {'mine': SVC()}")


def test_weighted_correlations_match_numpy(sm):
    weights = np.random.default_rng(1).uniform(0, 2, 200)
    events = replace(sm.take(np.arange(200)), features=sm.features[COLUMNS][:200], weights=weights)
    covariance = np.cov(events.features, rowvar=False, aweights=weights)
    expected = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    np.testing.assert_allclose(data.correlations(events), expected)


@pytest.fixture(scope="module")
def splits():
    samples = study.load_samples("sm", columns=COLUMNS, max_events=500)
    return study.scrambled_splits(samples, 2, 30, 50, "high")


def conclusion(runs):
    gains = {"together": qsvc.together(runs, [("q", "c")])}
    gains["gains"] = study.compare(runs, "q", "strength")
    detail = runs[runs.strength == runs.strength.iloc[0]]
    return papers.text("04_conclusion", runs=detail, n_train=30, quoted=[], **gains)


def test_a_users_names_stay_text_in_a_conclusion(splits):
    labels, name = splits.test.labels, "<b>*a*\n\n- {{ b }}"
    scores = {"q": labels, "c": -labels, name: 0 * labels}
    text = conclusion(study.from_scores(splits.test, scores, name).assign(strength=name))
    assert len(text.splitlines()) == 3
    assert text.count(results.verbatim(name)) == text.count("{{ b }}") == 4


@pytest.mark.parametrize(
    ("quantum", "classical", "verdict", "claim"),
    [
        (1, 0, "loses in 0", "holds"),
        (0, 1, "loses in 1", "fails"),
        (0, 0, "told apart", "undecided"),
    ],
)
def test_the_verdict_on_the_qsvc_follows_the_scores(splits, quantum, classical, verdict, claim):
    labels = np.tile(splits.test.labels, (2, 1))
    runs = study.from_scores(splits.test, {"q": quantum * labels, "c": classical * labels})
    runs, pairs = runs.assign(strength="high"), [("q", "c")]
    text = conclusion(runs)
    assert f"{verdict}.**" in text.splitlines()[0]
    assert study.judge("", study.compare(runs, pairs, by="strength"))["here"] == claim


def test_the_headline_allows_for_the_number_of_comparisons(splits):
    """Two equally good models differ by chance in some of twenty comparisons."""
    labels, rng = splits.test.labels, np.random.default_rng(0)
    runs = pd.concat(
        study.from_scores(splits.test, {m: rng.normal(labels) for m in "qc"}).assign(strength=n)
        for n in range(20)
    )
    assert tally(study.compare(runs, "q", "strength"))[2] < 20
    assert "cannot be told apart.**" in conclusion(runs)


@pytest.fixture(scope="module")
def ablated(splits):
    options = OPTIONS | {"gamma": [0.1], "entanglement": ["none", "full"]}
    parameters = {step: {"QSVC": f"kernel__{step}"} for step in ("gamma", "entanglement")}
    models = {"QSVC": QSVC(QuantumKernel())}
    return ablations.scan(models, {30: splits}, REFERENCE, options, parameters, [2, 4], 2)


def test_each_ablation_is_the_detector_that_a_user_would_take_away(splits, ablated):
    tried = ablated.query("training_set == 1 and n_features == 2")
    assert len(tried) == 12
    for _, run in tried.iterrows():
        code = ablations.as_code(run, list(REFERENCE), "hepqml.QuantumKernel()", "high", "physical")
        exec(code, names := {})
        detector = names["detector"].set_params(random_state=splits.training_seed(1))
        scores = detector.fit(splits.tables(1).background).anomaly_score(run.events)
        np.testing.assert_allclose(run.scores, scores, atol=5e-3, err_msg=code)
    assert set(ablated.n_features[ablated.entanglement == "full"]) == {2}


def test_the_claims_of_the_ablations_follow_the_scores(splits, ablated):
    perfect = (ablated.reduce != "PCA") | (ablated.gamma != 0.5)
    rigged = ablated.assign(scores=[good * splits.test.labels for good in perfect])
    limits = dict.fromkeys(OPTIONS, (0, np.inf))
    limits |= {"gamma": (-0.01, np.inf), "entanglement": (-0.01, 0.01)}
    verdicts = [
        ablations.judge(runs, str(REFERENCE[step]), "", *limits[step])["here"]
        for step, runs in ablations.by_step(rigged, REFERENCE).groupby("step", sort=False)
    ]
    assert verdicts == ["undecided", "fails", "undecided", "fails", "holds"]


def test_the_control_is_fitted_at_the_gamma_that_its_row_states(splits):
    options = {step: [] for step in REFERENCE}
    reference, parameters = REFERENCE | {"gamma": 0.02}, {"gamma": {"RBF": "gamma"}}
    first, second = (
        ablations.scan({"RBF": SVC(gamma=g)}, {30: splits}, reference, options, parameters, [2], 2)
        for g in (0.02, 5)
    )
    np.testing.assert_array_equal(list(first.scores), list(second.scores))


def geometry(gammas, counts, strength="high"):
    splits = study.scrambled_splits(study.load_samples("sm", max_events=400), 1, 60, 30, strength)
    classical = {f"RBF {gamma}": partial(rbf_kernel, gamma=gamma) for gamma in gammas}
    return power.scan(
        {N: splits.first(N) for N in (60, 90, 120)}, QUANTUM, classical, counts, 0.0045
    )


def test_no_matrix_is_decomposed_twice(monkeypatch):
    seen, decompose = [], metrics.Spectrum.__init__
    monkeypatch.setattr(
        metrics.Spectrum, "__init__", lambda s, K: seen.append(K.tobytes()) or decompose(s, K)
    )
    kernels, _ = geometry([1, 2], [3, 5])
    assert len(seen) == len(set(seen)) == len(kernels) == 3 * 2 * 4


def test_the_tables_say_when_no_lambda_reaches_the_target():
    kernels, pairs = geometry([1e-4], [3])
    own, tuned = (kernels[kernels.kernel == name] for name in ("fidelity", "RBF 0.0001"))
    assert flow_chart.fits(flow_chart.curves(own, tuned, pairs)).iloc[0, -1] == "60, 90, 120"
    assert set(flow_chart.verdicts(kernels, pairs)["closest kernel"]) == {"no λ reaches the target"}


@pytest.mark.parametrize(
    ("g", "classical", "quantum", "verdict"),
    [
        (2, 1, 0.1, "classical keeps up"),
        (20, 0.1, 0.1, "classical learns it"),
        (20, 1, 0.1, "potential quantum advantage"),
        (20, np.nan, 0.1, "potential quantum advantage"),
        (20, 1, 1, "likely hard to learn"),
    ],
)
def test_each_branch_of_the_flow_chart(g, classical, quantum, verdict):
    where = {"N": 1000, "n_features": 4}
    kernels = pd.DataFrame(
        where | {"kernel": ["fidelity", "a", "b"], "relative_s": [quantum, 9, classical]}
    )
    pairs = pd.DataFrame(where | {"quantum": "fidelity", "kernel": ["a", "b"], "g": [g, 30]})
    assert flow_chart.verdicts(kernels, pairs).verdict.tolist() == [verdict]


def test_no_kernel_learns_random_labels():
    chart = flow_chart.verdicts(*geometry([0.1, 5], [10], strength=0))
    assert chart[["classical s", "quantum s"]].min(axis=None) > 0.8
    identity = metrics.model_complexity(np.eye(50), np.arange(50) % 2, power.REGULARIZATIONS)
    assert power.relative_complexity(*identity, 50) == pytest.approx(1, abs=0.01)


def test_the_fits_recover_known_laws():
    N = np.array([100, 400, 900, 1600])
    where = {"N": N, "n_features": 4}
    own, tuned = (pd.DataFrame(where | {"kernel": k, "s": 0.2 * N}) for k in ("fidelity", "RBF"))
    pairs = pd.DataFrame(where | {"quantum": "fidelity", "kernel": "RBF", "g": 3 * N**0.5})
    fits = flow_chart.fits(flow_chart.curves(own, tuned, pairs))
    expected = [[3, 0, 0.5, 0]] * 2 + [[0.2, 0, 1, 0]] * 2
    np.testing.assert_allclose(fits[["a", "b", "exponent", "rms residual"]], expected, atol=1e-9)


def test_the_quantum_kernels_win_the_positive_control(notebook_results):
    control = pd.read_csv(notebook_results("08_power_of_data") / "control.csv")
    assert (control.low > 0).tolist() == [True, True]
