import numpy as np
import pandas as pd
import pytest

from hepqml import InputError, load_events
from hepqml.data.expressions import evaluate


def rows(source, cut, **options):
    return list(load_events(source, cut=cut, **options).meta.row)


@pytest.mark.parametrize("threshold", [0.7, 0.1, 2.4, 0.2783, 1e-3, 30.3])
def test_a_float32_equals_the_number_that_it_was_made_from(threshold):
    stored = np.float32(threshold)
    frame = pd.DataFrame(
        {"x": np.array([np.nextafter(stored, 0), stored, np.nextafter(stored, 99)])}
    )
    for source in (frame, load_events(frame)):
        for sign, kept in {">=": [1, 2], ">": [2], "==": [1], "<=": [0, 1], "<": [0]}.items():
            assert rows(source, f"x {sign} {threshold}") == kept
            assert rows(source, f"abs(-x) {sign} {threshold}") == kept
        assert rows(source, f"-{threshold} >= -x") == [1, 2]


@pytest.mark.parametrize("first", [2**53 + 1, 2**63 + 1])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather"])
def test_64_bit_event_numbers_are_exact(first, suffix, tmp_path):
    numbers = [first, first + 1, first + 2]
    frame = pd.DataFrame({"event": np.array(numbers, np.uint64), "pt": [1.0, 2, 4]})
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"t.{suffix}")
    assert rows(path, "event % 2 == 1") == rows(path, f"event != {first + 1}") == [0, 2]
    assert rows(path, f"event in [{first}, 7] or event - 2 == {first}") == [0, 2]
    others = [pd.DataFrame({"pt": [8.0], "event": [5]}), pd.DataFrame({"pt": [9.0]})]
    assert load_events([path, *others]).meta.event.tolist()[:4] == [*numbers, 5]


def test_the_operators_of_root_mean_what_they_do_there():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "n": [0, 3, 0, 2], "pt": [10.0, 30, 10, 30]})
    assert rows(frame, "!a * pt > 20") == [1]
    assert rows(frame, "not a * pt > 20") == [0, 1, 2]
    assert rows(frame, "!n && TMath::Abs(pt) < 20 && a == true") == [2]
    for cut in ("!pt / 7 > 2 && !(pt / 7)", "pt ^ 2 > 200", "n & 2"):
        with pytest.raises(InputError, match="the cut"):
            rows(frame, cut)


def test_small_integers_do_not_overflow():
    frame = pd.DataFrame({"a": np.uint8([200, 1]), "b": np.uint8([100, 2])})
    assert list(evaluate("a * b + (a - b)", frame)) == [20100, 1]


def test_defined_columns_serve_every_option_in_turn():
    frame = pd.DataFrame({"pt1": [5e4, 8e4, 3e4], "pt2": [20.0, 45, 25], "kind": list("WHW")})
    define = {"PT1": "pt1 / 1000", "ht": "pt1 + pt2", "half": "where(ht > 100, 0.5, 1)"}
    for given in (define, [f"{name}={text}" for name, text in define.items()]):
        events = load_events(
            frame, define=given, cut="ht > 60", label="kind == 'H'", weight="half", columns=["ht"]
        )
        assert list(events.features.ht) == [70, 125]
        assert (list(events.labels), list(events.weights)) == ([0, 1], [1, 0.5])
    assert list(load_events(frame, define=define).features) == ["pt1", "pt2", "ht", "half"]
    with pytest.raises(InputError, match="no column later"):
        load_events(frame, define={"x": "later + 1", "later": "pt1"})


def test_evaluate_agrees_with_pandas(table):
    for text in ("pt * 1.03", "1 + (nJets >= 2)", "sqrt(pt**2 + eta**2) // 3 - nJets % 2"):
        np.testing.assert_allclose(evaluate(text, table), table.eval(text, engine="python"))
    assert list(evaluate(1.5, table)) == [1.5] * len(table)
    assert evaluate("pt", table[:0]).shape == (0,)
