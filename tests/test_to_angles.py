import numpy as np
import pandas as pd
import pytest

from hepqml import InputError, ScramblingDetector
from hepqml.preprocessing import to_angles

X = np.random.default_rng(0).normal(0, [1, 100, 10], (200, 3))


@pytest.mark.parametrize("tree", ["decision tree", "gradient boosting", "random forest"])
def test_selection_keeps_the_column_that_decides_the_label(tree):
    selected = to_angles(1, reduce=tree, normalise="none").fit_transform(X, X[:, 2] > 0)
    np.testing.assert_array_equal(selected, X[:, [2]])


def test_global_min_max_keeps_the_ratios_of_the_spreads():
    plain, scaled = (to_angles(3, normalise=n).fit_transform(X) for n in ("none", "global min-max"))
    np.testing.assert_allclose([scaled.min(), scaled.max()], [-np.pi, np.pi])
    np.testing.assert_allclose(scaled.std(axis=0) / plain.std(axis=0), 2 * np.pi / np.ptp(plain))


def test_rounding_in_a_repeated_column_never_becomes_an_angle():
    table = pd.DataFrame(X).assign(copy=X[:, 1] / 3).rename(columns=str)
    pipeline = to_angles(4).fit(table)
    assert np.ptp(pipeline.transform(table.assign(copy=0.0))[:, 3]) == 0
    assert np.ptp(pipeline.transform(table)[:, 2]) == pytest.approx(2 * np.pi)


def test_bad_choices_name_their_cause():
    with pytest.raises(InputError, match="reduce must be one of PCA, decision tree"):
        to_angles(2, reduce="ICA")
    with pytest.raises(InputError, match="cannot select 5 of 3"):
        ScramblingDetector(preprocessing=to_angles(5, reduce="decision tree")).fit(X)
