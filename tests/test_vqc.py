"""The variational classifier against PennyLane and Qiskit, and as an estimator."""

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hepqml import VQC, Events, InputError
from hepqml.quantum import expectation
from hepqml.quantum.ansatz import Ansatz


def printed_circuit(n):
    """Section 2 of the paper, written out again with no part of hepqml."""

    @qml.qnode(qml.device("default.qubit", wires=n))
    def circuit(x, weights):
        qml.AngleEmbedding(x, range(n), rotation="X")
        for layer in weights:
            for wire in range(n):
                qml.Rot(*layer[wire], wires=wire)
            for wire in range(n if n > 2 else 0):
                qml.CNOT([wire, (wire + 1) % n])
            if n == 2:
                qml.CNOT([1, 0])
        return qml.expval(qml.PauliZ(0))

    return circuit


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 3))
    return X, (np.sin(X[:, 0]) + rng.normal(0, 0.4, 400) > 0).astype(int)


@pytest.mark.parametrize("n", range(1, 11))
def test_both_routes_give_pennylanes_scores_and_gradients(n):
    rng, reference = np.random.default_rng(n), printed_circuit(n)
    X, weights = rng.uniform(-np.pi, np.pi, (11, n)), rng.normal(size=(2, n, 3))
    targets, shares = rng.choice([-1, 1], 11), rng.random(11)

    def loss(w):
        return qml.numpy.sum(shares * (reference(X, w) - targets) ** 2)

    gradient = qml.grad(loss)(qml.numpy.array(weights))
    for route in (expectation.States, expectation.Polynomial):
        ours = route(Ansatz(n, 2), X)
        np.testing.assert_allclose(ours.scores(weights), reference(X, weights), atol=1e-12)
        value, slope = ours.square_loss(targets, shares)(weights)
        assert value == pytest.approx(float(loss(weights)), abs=1e-12)
        np.testing.assert_allclose(slope, gradient, atol=1e-12)


@given(st.integers(1, 4), st.integers(1, 3), st.sampled_from(["ring", "none"]), st.integers(0, 99))
def test_the_drawn_circuit_and_the_devices_circuit_are_the_one_evaluated(n, layers, coupling, seed):
    rng, ansatz = np.random.default_rng(seed), Ansatz(n, layers, coupling)
    X, weights = rng.uniform(-4, 4, (40, n)), rng.normal(size=(layers, n, 3))
    scores = expectation.scores(ansatz, X, weights)
    np.testing.assert_allclose(ansatz.qnode()(X, weights), scores, atol=1e-12)
    state = Statevector(ansatz.circuit(weights).assign_parameters(X[0]))
    read = range(n if coupling == "none" else 1)
    assert np.mean([state.probabilities([q]) @ [1, -1] for q in read]) == pytest.approx(scores[0])


def test_many_blocks_of_events_give_the_same_as_few():
    rng, ansatz = np.random.default_rng(0), Ansatz(7, 2)
    X, weights = rng.uniform(-3, 3, (17_000, 7)), rng.normal(size=(2, 7, 3))
    routes = [route(ansatz, X) for route in (expectation.States, expectation.Polynomial)]
    np.testing.assert_allclose(
        expectation.scores(ansatz, X, weights), routes[0].scores(weights), atol=1e-12
    )
    slopes = [r.square_loss(np.sign(X[:, 0]), np.full(len(X), 1e-4))(weights)[1] for r in routes]
    np.testing.assert_allclose(*slopes, atol=1e-12)


def test_training_follows_pennylanes_adam_on_the_weighted_loss(data):
    (X, y), w = data, np.random.default_rng(1).exponential(size=400)
    model = VQC(2, max_epochs=8, patience=None, random_state=5).fit(X, y, w)
    w = w / np.bincount(y, w)[y]  # both classes weigh the same
    weights = qml.numpy.array(0.01 * np.random.default_rng(5).standard_normal((2, 3, 3)))
    circuit, adam, losses = printed_circuit(3), qml.AdamOptimizer(0.03), []
    for _ in range(8):
        weights, loss = adam.step_and_cost(
            lambda p: qml.numpy.sum(w * (y - (circuit(X, p) + 1) / 2) ** 2) / w.sum(), weights
        )
        losses.append(loss)
    np.testing.assert_allclose(model.weights_, weights, atol=1e-7)
    np.testing.assert_allclose(model.history_.loss, losses, atol=1e-10)


def test_it_stops_as_in_algorithm_2_and_keeps_the_best_weights(data):
    X, y = data
    held = X[200:], y[200:], np.linspace(1, 3, 200)
    model = VQC(random_state=0).fit(X[:200], y[:200], validation=held)
    history = model.history_.dropna().set_index("epoch").validation_auc
    assert list(history.index) == list(range(5, model.n_iter_ + 1, 5))
    assert model.n_iter_ == max(61, history.idxmax() + 21) < 500
    found = roc_auc_score(held[1], model.decision_function(held[0]), sample_weight=held[2])
    assert found == pytest.approx(history.max()) != history.iloc[-1]

    short = VQC(max_epochs=7, min_epochs=100).fit(X, y).history_
    assert short.dropna().epoch.tolist() == [5, 7]


@pytest.mark.parametrize("names", [(-1, 1), (False, True), ("background", "signal")])
def test_any_spelling_of_the_labels_gives_the_same_scores(data, names):
    (X, y), names = data, np.array(names)
    plain, spelt = (VQC(random_state=0).fit(X, labels) for labels in (y, names[y]))
    np.testing.assert_array_equal(spelt.decision_function(X), plain.decision_function(X))
    np.testing.assert_array_equal(spelt.predict(X), names[plain.predict(X)])
    assert roc_auc_score(y, plain.decision_function(X)) > 0.9


@pytest.mark.parametrize("n_signal", [1, 2])
def test_a_rare_class_does_not_break_the_validation_split(data, n_signal):
    y = np.arange(100) < n_signal
    model = VQC(max_epochs=100, random_state=0).fit(data[0][:100], y)
    assert len(np.unique(model.decision_function(data[0]))) == 400
    assert model.history_.validation_auc.notna().any() == (n_signal == 2)


def test_an_event_of_zero_weight_is_a_deleted_row(data):
    X, y = data
    w = np.r_[0, 0, np.ones(398)]
    fits = VQC(random_state=0).fit(X, y, w), VQC(random_state=0).fit(X[2:], y[2:])
    np.testing.assert_allclose(*(fit.weights_ for fit in fits), atol=1e-12)


def test_a_small_cross_section_changes_nothing(data):
    X, y = data
    events = Events(pd.DataFrame(X), weights=np.where(y, 1e-4, 1))
    plain, weighted = (VQC(random_state=0).fit(rows, y) for rows in (X, events))
    np.testing.assert_allclose(weighted.decision_function(X), plain.decision_function(X), atol=1e-7)


def test_background_that_negative_weights_cancel_does_not_count():
    rng = np.random.default_rng(0)
    centres = np.repeat([-1.0, 1, 1, 1], [300, 1500, 1500, 300])
    X, w = rng.normal(centres, 0.3, (2, 3600)).T, np.repeat([1, 1, -1, 1], [300, 1500, 1500, 300])
    model = VQC(patience=None, random_state=0).fit(X, np.arange(3600) >= 3300, w)
    assert model.predict_proba([[1, 1]])[0, 1] > 0.8  # 0.55 if the negative events are dropped


def test_raw_units_are_refused(data):
    X, y = pd.DataFrame(data[0] * [1, 100, 1], columns=["eta", "pt", "phi"]), data[1]
    with pytest.raises(InputError, match="column pt"):
        VQC().fit(X, y)


def test_it_works_in_a_pipeline_under_cross_validation(data):
    pipeline = make_pipeline(MinMaxScaler((-2, 2)), VQC(random_state=0))
    assert cross_val_score(pipeline, 50 * data[0], data[1], scoring="roc_auc", cv=3).min() > 0.88


@parametrize_with_checks(
    [VQC(2, max_epochs=10, patience=None, random_state=0)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "it has 30 features, too many to simulate"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_layers": 0}, "n_layers must be a whole number"),
        ({"learning_rate": -1}, "learning_rate must be a number above 0"),
        ({"validation_fraction": 1}, "between 0 and 1"),
        ({"entanglement": "full"}, "ring"),
    ],
)
def test_a_bad_setting_is_named(data, settings, message):
    with pytest.raises(InputError, match=message):
        VQC(**settings).fit(*data)


def test_bad_events_are_refused(data):
    X, y = data
    with pytest.raises(InputError, match="depends on 47 qubits"):
        VQC().fit(np.zeros((400, 47)), y)
    with pytest.raises(InputError, match="validation has the classes 1, but training has 0, 1"):
        VQC().fit(X, y, validation=(X[y == 1], y[y == 1]))
