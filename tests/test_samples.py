"""The shipped samples: their records, and the physics that they must show."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import hepqml
from hepqml.data.sample_file import read_record, shipped_samples
from hepqml.simulate.generators import card_changes
from hepqml.simulate.recipes import BEAMS, RECIPES

HARD_SIGNALS = ("higgs_125", "graviton_125", "a_4l", "leptoquark", "h0_tautau", "hplus_taunu")
JETS = tuple(f"jets_{kind}" for kind in ("qcd", "top", "w", "hz", "r2", "r3", "r4"))
EVENTS = (
    {"sm": 30_000, "higgs": 3000, "graviton": 3000, "zbb": 14_000, "fcnc": 14_000}
    | dict.fromkeys(HARD_SIGNALS, 1500)
    | dict.fromkeys(JETS[:3], 20_000)
    | dict.fromkeys(JETS[3:], 5000)
    | {"dijets_qcd": 295_000, "dijets_two_prong": 5000, "dijets_three_prong": 5000}
)
SIGNALS = ("higgs", "graviton", *HARD_SIGNALS)


def stored(name):
    return pd.read_parquet(shipped_samples()[name]).drop(columns="image", errors="ignore")


def peak(values, low, high, width):
    counts, edges = np.histogram(values, np.arange(low, high, width))
    return edges[counts.argmax()] + width / 2


def test_every_recipe_is_shipped_within_30_megabytes():
    assert set(shipped_samples()) == set(RECIPES) == set(EVENTS)
    assert sum(path.stat().st_size for path in shipped_samples().values()) < 30e6
    assert shipped_samples()["dijets_qcd"].stat().st_size < 6e6


@pytest.mark.parametrize("name", EVENTS)
def test_a_sample_has_distinct_events_and_the_record_of_its_recipe(name):
    table, record, recipe = stored(name), read_record(shipped_samples()[name]), RECIPES[name]
    assert len(table) == EVENTS[name]
    assert not table.drop(columns=["generator_event", "pt_hat"]).duplicated().any()
    assert np.isfinite(table.drop(columns="process")).all(axis=None)

    assert record["generators"] == {"pythia8": "8.312", "delphes": "3.5.1"}
    assert (record["seed"], record["label"], record["stand_in"]) == (
        0,
        recipe.label,
        recipe.stand_in,
    )
    if recipe.family != "jet":
        assert record["detector"]["changes"] == card_changes(recipe.family)
    for made, process in zip(record["processes"], recipe.processes, strict=True):
        assert made["settings"] == [*BEAMS, *process.settings]
        assert made["filters"] == json.loads(json.dumps(asdict(process.filters)))
        assert (table.process == process.name).mean() == pytest.approx(process.fraction, abs=1e-4)
        assert 0 < made["efficiency"] <= 1
        assert 0 < made["selected_pb"] <= record["cross_section_pb"]


@pytest.mark.parametrize("name", ["zbb", "jets_hz"])
def test_a_stand_in_says_so_to_whoever_loads_it(name):
    load = hepqml.load_jet_images if name in JETS else hepqml.load_events
    assert RECIPES[name].stand_in in " ".join(load(name).origins[0].notes)


@pytest.mark.parametrize("name", ["sm", *SIGNALS])
def test_the_single_lepton_selection_holds(name):
    events = hepqml.load_events(name).features
    isolations = events[["LepIsoCh", "LepIsoGamma", "LepIsoNeu"]]
    assert events.shape[1] == 23
    assert events.LepPt.min() > 23
    assert isolations.min(axis=None) == 0
    assert isolations.sum(axis=1).max() < 0.45
    met = np.hypot(events.METp, events.METo)
    np.testing.assert_allclose(events.MT**2, 2 * events.LepPt * (met - events.METp), 1e-3, 1)


def test_muon_pairs_peak_at_the_z_mass():
    pairs = stored("sm").query("process == 'Z' and nMu == 2")
    assert peak(pairs.allMuMass, 40, 140, 2) == pytest.approx(91.2, abs=2)


@pytest.mark.parametrize("name", ["zbb", "fcnc"])
def test_the_dilepton_samples_hold_a_z_and_pass_their_selection(name):
    events = hepqml.load_events(name)
    e = events.features
    opening = np.cosh(e.Lepton1_Eta - e.Lepton2_Eta) - np.cos(e.Lepton1_Phi - e.Lepton2_Phi)
    mass = np.sqrt(2 * e.Lepton1_PT * e.Lepton2_PT * opening)
    assert peak(mass, 40, 140, 2) == pytest.approx(91.2, abs=2)
    assert e.shape[1] == 47
    assert e.ScalarHT_HT.min() > 500
    assert e.FatJet_Multi.min() == e.filter(like="BTag").sum(axis=1).min() == 1
    expected = 150e3 * events.origins[0].record["cross_section_pb"]
    assert events.weights.sum() == pytest.approx(expected)


def test_the_transverse_mass_has_its_edge_at_the_w_mass():
    """Pile-up smears the edge by about 20 GeV, and the spectrum is at half its height there."""
    mt = stored("sm").query("process == 'W'").MT
    counts, edges = np.histogram(mt, np.arange(0, 200, 5))
    assert 80 <= edges[1:][counts > counts.max() / 2].max() <= 100
    assert (mt > 130).mean() < 0.02


@pytest.mark.parametrize(
    ("name", "mass"),
    [
        ("jets_w", 80.4),
        ("jets_r2", 91.2),
        ("jets_hz", 125),
        ("jets_r4", 125),
        ("jets_top", 173),
        ("jets_r3", 173),
    ],
)
def test_jet_masses_peak_at_the_particle_inside(name, mass):
    """An ungroomed jet of R = 1 also holds radiation and the underlying event, which add mass."""
    assert mass - 2 < peak(stored(name).mass, 0, 400, 4) < mass + 20


@pytest.mark.parametrize(
    ("name", "least"), [("jets_r2", 0.8), ("jets_r3", 0.75), ("jets_r4", 0.8), ("jets_hz", 0.03)]
)
def test_the_early_filter_lets_neutral_resonances_through(name, least):
    """A 3 TeV resonance mostly gives a jet above 750 GeV. So does a twentieth of HZ above 400."""
    (process,) = read_record(shipped_samples()[name])["processes"]
    assert process["efficiency"] > least


@pytest.mark.parametrize("name", JETS)
def test_an_image_holds_its_jets_momentum(name):
    jets = hepqml.load_jet_images(name)
    assert jets.images.shape == (EVENTS[name], 25, 25)
    assert jets.meta.pt.min() > 750
    assert np.median(jets.images.sum(axis=(1, 2)) / jets.meta.pt) == pytest.approx(1.005, abs=0.01)
    assert np.unravel_index(jets.images.mean(axis=0).argmax(), (25, 25)) == (12, 12)


@pytest.mark.parametrize("name", SIGNALS)
def test_signals_have_the_backgrounds_pile_up(name):
    """Without jets, pile-up makes some 85% of the charged hadrons: 7% is under two collisions."""
    signal, background = (stored(n).query("nJets == 0").nChHad for n in (name, "sm"))
    assert signal.mean() == pytest.approx(background.mean(), rel=0.07)
    assert signal.std() == pytest.approx(background.std(), rel=0.15)


@pytest.mark.parametrize(
    ("name", "process"),
    [
        (name, process)
        for name, recipe in RECIPES.items()
        for process in recipe.processes
        if any("pTHatMin" in setting for setting in process.settings)
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_selected_events_thin_out_towards_the_generators_cut(name, process):
    (cut,) = (float(s.split("=")[1]) for s in process.settings if "pTHatMin" in s)
    pt_hat = stored(name).query("process == @process.name").pt_hat
    assert pt_hat.min() > 0.95 * cut  # Pythia gives the b quarks their mass after the cut
    assert (pt_hat < 1.1 * cut).mean() < (0.05 if name == "dijets_qcd" else 0.03)


@pytest.mark.parametrize(
    ("name", "rows", "column", "threshold", "width"),
    [
        ("sm", "process == 'QCD'", "LepPt", 23, 1),
        ("zbb", "weight > 0", "ScalarHT_HT", 500, 40),
        *((name, "pt > 0", "pt", 750, 30) for name in JETS[:4]),
    ],
)
def test_no_filter_rounds_off_a_spectrum_at_its_threshold(name, rows, column, threshold, width):
    """The first bin holds at least what the next two, extrapolated, lead one to expect.

    fcnc has no such spectrum: the selection's own large-R jet makes its HT peak near 600 GeV.
    """
    counts, _ = np.histogram(stored(name).query(rows)[column], threshold + width * np.arange(4))
    error = np.sqrt([1, 4, 1] @ (1 / counts))
    assert np.log(counts[0] * counts[2] / counts[1] ** 2) > -3 * error


@pytest.mark.parametrize(("name", "published"), [("dijets_qcd", 0.121), ("dijets_two_prong", 0.77)])
def test_the_dijet_region_holds_what_it_does_in_the_lhc_olympics(name, published):
    assert stored(name).mjj.between(3300, 3700).mean() == pytest.approx(published, rel=0.05)


@pytest.mark.parametrize(("name", "tau"), [("two_prong", "tau21_2"), ("three_prong", "tau32_2")])
def test_a_dijet_signal_has_its_masses_and_its_prongs(name, tau):
    events = stored(f"dijets_{name}")
    assert peak(events.mjj, 2000, 5000, 100) == pytest.approx(3500, abs=100)
    assert peak(events.m1, 0, 300, 10) == pytest.approx(100, abs=10)
    assert peak(events.m1 + events.delta_m, 0, 900, 20) == pytest.approx(500, abs=20)
    assert events[tau].median() < stored("dijets_qcd")[tau].quantile(0.15)
