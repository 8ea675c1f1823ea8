import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from hepqml import Events, InputError, scramble
from hepqml.data.layouts.single_lepton import FEATURES
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.papers.scrambling import FURTHER_LAWS, PAPER_LAWS, violations
from hepqml.splitting import halves


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(5, 3, 20_000),
        "count": rng.poisson(4, 20_000),
        "flag": rng.choice([-1, 1], 20_000),
        "constant": 0.5,
    }
    return pd.DataFrame(columns, index=np.arange(20_000)[::-1])


@pytest.mark.parametrize(("rules", "leaks"), [("physical", False), ("paper", True)])
@threadpool_limits.wrap(1)
def test_only_the_rules_as_printed_leak(sm, rules, leaks):
    training, test = (
        against_scrambled(sm.take(half), 0.02, rules, 1)
        for half in halves(sm.groups, np.random.default_rng(0))
    )
    tree = HistGradientBoostingClassifier(random_state=0).fit(training.features, training.labels)
    auc = roc_auc_score(test.labels, tree.decision_function(test.features))
    assert auc > 0.95 if leaks else auc < 0.6


@given(st.floats(0.01, 6), st.integers(0, 1000), st.sampled_from(["physical", "paper"]))
def test_the_laws_hold_at_any_strength(sm, strength, seed, rules):
    events = sm.features[seed : seed + 1500]
    scrambled = scramble(events, strength, rules, seed)
    laws = PAPER_LAWS | (FURTHER_LAWS if rules == "physical" else {})
    assert [name for name, law in laws.items() if not np.all(law(scrambled, events))] == []
    pd.testing.assert_frame_equal(*(e[["LepCharge", "LepIsEle"]] for e in (scrambled, events)))


@pytest.mark.parametrize(("strength", "factor"), [("low", 0.5), ("medium", 1), ("high", 2)])
def test_the_widths_are_those_of_table_3(sm, strength, factor):
    old = sm.features
    new = scramble(old, strength, "paper", 0)
    jets = old.HT > 0
    turn = np.angle((old.METp + old.LepPt + 1j * old.METo) / (new.METp + new.LepPt + 1j * new.METo))
    # The lepton's pT is redrawn until it passes the cut, which truncates its Gaussian.
    lepton = stats.truncnorm((23 / old.LepPt - 1) / factor, np.inf, 1, factor)
    for name, quantiles in {
        "HT": stats.foldnorm(1 / factor, scale=factor).cdf((new.HT / old.HT)[jets]),
        "LepPt": lepton.cdf(new.LepPt / old.LepPt),
        "phi": stats.norm(0, 0.1 * factor).cdf(turn),
        "LepEta": stats.norm(0, 0.1 * factor * old.LepEta.std()).cdf(new.LepEta - old.LepEta),
    }.items():
        assert stats.kstest(quantiles, "uniform").pvalue > 1e-3, name
    counts = stats.foldnorm(2 / factor, scale=factor / 2)
    assert (new.nChHad / old.nChHad).std() == pytest.approx(counts.std(), rel=0.03)


def test_zero_strength_changes_nothing(sm):
    pd.testing.assert_frame_equal(scramble(sm.features, 0), sm.features, atol=1e-4)


def test_redrawing_ends_for_events_that_can_never_pass(sm):
    hopeless = sm.features[:50].assign(LepPt=1e-3, LepIsoCh=9.0)
    scrambled = scramble(hopeless, "low", random_state=0)
    pd.testing.assert_series_equal(scrambled.LepPt, hopeless.LepPt)
    assert np.isfinite(scrambled).all(axis=None)


def test_any_table_gets_noise_of_its_own_spread(table):
    before = table.copy()
    scrambled = scramble(table, random_state=0)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(scrambled, scramble(table, 1, random_state=0))
    assert (scrambled.x - table.x).std() == pytest.approx(3, rel=0.03)
    assert (scrambled["count"] == scrambled["count"].round().abs()).all()
    assert (scrambled["count"] != table["count"]).mean() > 0.7
    assert (scrambled[["flag", "constant"]] == table[["flag", "constant"]]).all(axis=None)


@pytest.mark.parametrize("kind", ["padded", "filled", "rounded"])
@threadpool_limits.wrap(1)
def test_padding_and_rounding_do_not_give_scrambled_events_away(kind):
    rng = np.random.default_rng(0)
    values = rng.normal(50, 3, (6000, 3))
    if kind == "rounded":
        values = values.round(1)
    else:
        values[rng.random(values.shape) < 0.2] = {"padded": 0, "filled": np.median(values)}[kind]
    events = against_scrambled(Events(pd.DataFrame(values)), 0.02, "physical", 0)
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    tree = HistGradientBoostingClassifier(max_iter=20)
    assert (
        cross_val_score(tree, events.features, events.labels, scoring="roc_auc", cv=folds).mean()
        < 0.6
    )
    assert (scramble(values, random_state=0) != values).mean(axis=None) > 0.75


@given(st.sets(st.sampled_from(FEATURES), min_size=1))
def test_any_subset_of_the_features_stays_physical(sm, columns):
    events = sm.features[sorted(columns)][:1000]
    laws = violations(events, {"physical": "physical"}, "high", 0)
    assert laws["physical rules"].max() == 0
    scrambled = scramble(events, "high", random_state=0)
    assert (scrambled.loc[:, events.min() >= 0] >= 0).all(axis=None)
    assert scrambled.get("LepPt", pd.Series(24)).min() > 23


def test_the_missing_momentum_follows_a_users_rule_for_the_lepton(sm):
    rules = {"LepPt": lambda pt, *_: 2 * pt}
    assert violations(sm.features, {"your": rules}, "medium", 0)["your rules"].max() == 0


def test_rules_override_single_columns(table, sm):
    rules = {"x": "keep", "flag": lambda values, strength, _: values * strength}
    scrambled = scramble(table, "high", rules, 0)
    assert (scrambled.x == table.x).all()
    assert (scrambled.flag == 2 * table.flag).all()
    assert (scramble(sm.features, rules={"nPhoton": "keep"}).nPhoton == sm.features.nPhoton).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"strength": "huge"}, "strength must be"),
        ({"strength": -1}, "strength must be"),
        ({"rules": "mine"}, "rules must be"),
        ({"rules": {"y": "keep"}}, "a rule for 'y'"),
        ({"rules": {"x": "shuffle"}}, "must be one of"),
        ({"features": pd.DataFrame({"x": [1, np.nan]})}, "NaN or infinity, in column x"),
    ],
)
def test_bad_input_names_its_cause(table, options, cause):
    with pytest.raises(InputError, match=cause):
        scramble(**{"features": table} | options)
