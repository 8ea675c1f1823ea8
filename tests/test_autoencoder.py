import numpy as np
import pennylane as qml
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from hepqml import InputError, QuantumAutoencoder


def on_a_line(n, seed):
    """Four features, of which only the last varies much."""
    return np.random.default_rng(seed).normal([1, -2, 0, 0], [0.1, 0.1, 0.1, 1], (n, 4))


def test_the_score_is_pennylanes_probability_of_trash():
    model = QuantumAutoencoder(2, random_state=0, max_iter=20).fit(on_a_line(300, 0))

    @qml.qnode(qml.device("default.qubit", wires=4))
    def trash(x):
        qml.AngleEmbedding(x, range(4), "Y")
        for layer in model.weights_:
            qml.AngleEmbedding(layer[:4], range(4), "Y")
            for angle, pair in zip(layer[4:], [(2, 0), (2, 1), (3, 0), (3, 1)], strict=True):
                qml.SingleExcitation(-2 * angle, pair)
        return qml.probs([2, 3])

    X = np.random.default_rng(1).uniform(-3, 3, (9, 4))
    np.testing.assert_allclose(model.anomaly_score(X), 1 - trash(X)[:, 0], atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_it_moves_what_varies_into_the_latent_qubit(seed):
    model = QuantumAutoencoder(random_state=seed).fit(on_a_line(2000, seed))
    scores = [model.anomaly_score(on_a_line(500, 9) + np.r_[shift, 0, 0, 0]) for shift in (0, 0.8)]
    assert scores[0].mean() < 0.03 < 0.15 < model.loss_curve_[0]
    assert roc_auc_score(np.repeat([0, 1], 500), np.concatenate(scores)) > 0.95


def test_events_that_weights_remove_or_cancel_are_anomalous():
    usual, odd = on_a_line(300, 0), on_a_line(1200, 1) + np.r_[2, 0, 2, 0]
    for removed in (np.full(1200, 1e-6), np.resize([1, -1], 1200)):
        model = QuantumAutoencoder(random_state=0)
        model.fit(np.r_[usual, odd], sample_weight=np.r_[np.ones(300), removed])
        assert model.anomaly_score(odd).mean() > 0.7 > 0.05 > model.anomaly_score(usual).mean()


@parametrize_with_checks(
    [QuantumAutoencoder(max_iter=3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "it has 30 features, too many to simulate"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("n_latent", "X", "cause"),
    [
        (4, on_a_line(50, 0), "n_latent must be less"),
        (1, 100 * on_a_line(50, 0), "takes angles"),
        (1, np.zeros((50, 23)), "depends on 23 qubits"),
    ],
)
def test_bad_input_names_its_cause(n_latent, X, cause):
    with pytest.raises(InputError, match=cause):
        QuantumAutoencoder(n_latent).fit(X)
