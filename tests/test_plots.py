"""The general plots: what they draw, and that they suit any names, style and width."""

import io
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from hepqml import Events, InputError, plots

NAMES = ["_hidden", r"$\frac{$ and {braces}", "a very long name of a boosted decision tree, tuned"]
TABLE = pd.DataFrame(
    {"model": name, "n": n, "auc": 0.6 + 0.1 * k + 0.01 * n, "std": 0.01}
    for k, name in enumerate(NAMES)
    for n in (2, 4)
).eval("low = auc - std\nhigh = auc + std")
BINS = TABLE.assign(low=TABLE.n, high=TABLE.n + 2)


def small_circuit():
    x, inner, circuit = ParameterVector("x", 2), QuantumCircuit(2, name="[map]"), QuantumCircuit(3)
    inner.h(0)
    inner.rzz(x[0] * x[1], 0, 1)
    circuit.append(inner.to_gate(), [2, 1])
    circuit.cx(1, 0)
    return circuit


PLOTS = {
    "curves": lambda **o: plots.curves(TABLE, "n", "auc", "model", band="std", **o),
    "intervals": lambda **o: plots.intervals(TABLE, "auc", "model", "n", reference=0.7, **o),
    "steps": lambda **o: plots.steps(BINS, "auc", "model", **o),
    "distributions": lambda **o: plots.distributions(dict.fromkeys(NAMES, TABLE), ["auc"], **o),
    "heat_map": lambda **o: plots.heat_map(TABLE.pivot_table("auc", "model", "n"), "AUC", **o),
    "images": lambda **o: plots.images({NAMES[1]: np.eye(3)}, "GeV", **o),
    "circuit": lambda **o: plots.circuit(small_circuit(), **o),
}
each_plot = pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)


@pytest.fixture(autouse=True)
def fresh_style():
    with mpl.rc_context():
        mpl.rcdefaults()
        plots.use_style()
        yield


def colours(figure):
    return {line.get_label().strip(): to_hex(line.get_color()) for line in figure.axes[0].lines}


@each_plot
def test_it_fits_a_journal_column_and_embeds_truetype(plot):
    plots.use_style(3.4)
    mpl.rcParams["pdf.fonttype"] = 3
    figure = plot()
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
    box = figure.get_tightbbox()
    assert -0.01 < box.x0 < box.x1 < figure.get_figwidth() + 0.01 <= 3.41
    assert -0.01 < box.y0 < box.y1 < figure.get_figheight() + 0.01


@each_plot
def test_it_draws_in_the_users_axes_and_leaves_their_figure_alone(plot):
    figure = Figure(figsize=(7, 3))
    other, ax = figure.subplots(1, 2)
    assert plot(ax=ax, title="mine") is figure
    assert (ax.has_data(), other.has_data(), ax.get_title()) == (True, False, "mine")
    assert (*figure.get_size_inches(), figure.legends) == (7, 3, [])


def test_names_are_shown_as_they_are_written():
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure = plots.curves(TABLE, "n", "auc", "model", panels="model", title="{}:", per_row=1)
        figure.savefig(svg := io.StringIO(), format="svg")
    for name in NAMES:
        assert f"{name}<" in svg.getvalue()
        assert f"{name}:<" in svg.getvalue()


@pytest.mark.parametrize("width", [3.4, 8.5])
def test_long_titles_stay_apart_and_keep_their_ends(width):
    plots.use_style(width)
    stem = "mc20_13TeV.700320.Sh_2211_Zee_maxHTpTV2_BFilter.deriv.DAOD_PHYS.e8351_"
    names = [stem + letter for letter in "abcd"]
    table = TABLE.merge(pd.DataFrame({"signal": names}), "cross")
    for figure in (
        plots.curves(table, "n", "auc", "model", panels="signal"),
        plots.intervals(table, "auc", "model", "n", panels="signal"),
    ):
        figure.draw_without_rendering()
        boxes = [ax.title.get_window_extent() for ax in figure.axes]
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
        assert all(0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in boxes)
        assert [ax.get_title()[-1] for ax in figure.axes] == [*"abcd"]


def test_curves_bands_and_panels_hold_the_tables_numbers():
    figure = plots.curves(TABLE, "n", "auc", band="std", panels="model")
    for ax, (_, rows) in zip(figure.axes, TABLE.groupby("model", sort=False), strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_xydata(), rows[["n", "auc"]])
        heights = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert set(heights) == {*rows.low, *rows.high}


def test_text_on_the_x_axis_labels_its_points():
    figure = plots.curves(pd.DataFrame({"λ": ["0", "0.1", "2"], "auc": [1, 2, 3]}), "λ", "auc")
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == ["0", "0.1", "2"]


def test_a_marker_is_hollow_if_its_interval_includes_the_reference():
    table = pd.DataFrame({"model": [*"ab"], "gain": [1, 2], "error": [1.5, 1.5]})
    ax = plots.intervals(table, "gain", "model", band="error", reference=0).axes[0]
    hollow = [line for line in ax.lines if to_hex(line.get_markerfacecolor()) == "#ffffff"]
    assert [x for line in hollow for x in line.get_xdata()] == [1]
    assert ax.collections[1].get_segments()[0].tolist() == [[0.5, 1], [3.5, 1]]


def test_a_model_keeps_its_colour_in_any_order_and_column():
    first = colours(plots.curves(TABLE, "n", "auc", "model"))
    later = TABLE[:1:-1].rename(columns={"model": "second"})
    assert colours(plots.curves(later, "n", "auc", "second")).items() < first.items()
    assert len(set(first.values())) == 3


@given(st.lists(st.lists(st.integers(0, 20), min_size=1, max_size=20), max_size=6))
def test_names_keep_their_colours_and_differ_within_each_figure(figures):
    plots.use_style()
    seen = {}
    for number, names in enumerate(figures):
        looks = plots.styles([f"name {n}" for n in names], kind=f"kind {number % 2}")
        assert all(seen.setdefault(n, look["color"]) == look["color"] for n, look in looks.items())
        assert all(first != second for first, second in combinations(looks.values(), 2))


def test_the_users_style_and_colours_are_kept():
    mpl.rcdefaults()
    mpl.rcParams.update({"axes.prop_cycle": mpl.cycler(color="rgb"), "font.size": 14})
    plots.use_style()
    figure = PLOTS["curves"]()
    assert [*colours(figure).values()] == [*map(to_hex, "rgb")]
    assert figure.axes[0].xaxis.label.get_size() == 14


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 99))
def test_a_histogram_loses_no_weight_and_labels_its_overflow(seed):
    rng = np.random.default_rng(seed)
    values, weights = np.r_[rng.random(999), 50], rng.normal(1, 0.7, 1000)
    values[0] = np.nan
    events = Events(pd.DataFrame({"HT": values}), weights=weights)
    ax = plots.distributions({"background": events}, units={"HT": "GeV"}).axes[0]
    ((heights, edges, _),) = (p.get_data() for p in ax.patches if isinstance(p, StepPatch))
    expected = np.histogram(values, edges[:-1], weights=weights)[0] / weights.sum()
    np.testing.assert_allclose(heights[:-1], expected)
    assert heights[-1] == pytest.approx(weights @ (values > edges[-2]) / sum(weights))
    assert heights.sum() == pytest.approx(1 - weights[0] / sum(weights))
    assert max(ax.get_xticks()) <= edges[-2] < ax.texts[0].get_position()[0] < edges[-1]
    assert ([text.get_text() for text in ax.texts], ax.get_xlabel()) == (["overflow"], "HT [GeV]")


def test_a_heat_map_labels_blocks_once():
    names = ["background"] * 30 + ["signal"] * 10
    ax = plots.heat_map(pd.DataFrame(np.eye(40), names, names)).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["background", "signal"]
    assert ax.get_yticks().tolist() == [14.5, 34.5]


def test_a_circuit_shows_the_gates_inside_its_blocks_on_their_qubits():
    texts = plots.circuit(small_circuit()).axes[0].texts
    gates = [(text.get_text(), *text.get_position()) for text in texts[3:]]
    assert gates == [("H", 0, 2), ("ZZ", 1, 2), ("ZZ", 1, 1)]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"band": "error"}, "no column 'error'"),
        (TABLE[:0], {}, "no rows"),
        (TABLE.assign(model=None), {"by": "model"}, "cells are empty"),
        (TABLE, {"panels": "model", "ax": Figure().subplots()}, "3 panels, but ax holds 1"),
    ],
)
def test_a_table_that_cannot_be_drawn_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        plots.curves(table, "n", "auc", **options)
