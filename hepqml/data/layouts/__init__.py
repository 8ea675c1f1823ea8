"""Known layouts: how each is recognised, and what it says about a table's columns."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.events import PIXELS
from hepqml.data.layouts.single_lepton import FEATURES
from hepqml.data.roles import is_bookkeeping, plain
from hepqml.data.table import IMAGE, Table, positional
from hepqml.data.values import CLASSES, as_numbers, holds_only
from hepqml.errors import InputError

CMS_ORDER = (
    "HT", "allJetMass", "nJets", "bJets", "LepPt", "LepEta", "LepCharge", "LepIsoCh", "LepIsoNeu",
    "LepIsoGamma", "MET", "METo", "METp", "MT", "nMu", "allMuPt", "allMuMass", "nEle", "allElePt",
    "allEleMass", "nNeuHad", "nChHad", "nPhoton",
)  # fmt: skip
CERRI_STORED = [name for name in FEATURES if name not in ("METp", "METo")]
UCI_HIGGS = (
    "label", "lepton_pT", "lepton_eta", "lepton_phi", "missing_energy_magnitude",
    "missing_energy_phi", *(f"jet_{n}_{x}" for n in "1234" for x in ("pt", "eta", "phi", "btag")),
    "m_jj", "m_jjj", "m_lv", "m_jlv", "m_bb", "m_wbb", "m_wwbb",
)  # fmt: skip
UCI_SUSY = (
    "label", *(f"lepton_{n}_{x}" for n in "12" for x in ("pT", "eta", "phi")),
    "missing_energy_magnitude", "missing_energy_phi", "MET_rel", "axial_MET", "M_R", "M_TR_2", "R",
    "MT2", "S_R", "M_Delta_R", "dPhi_r_b", "cos_theta_r1",
)  # fmt: skip
ADC_SLOTS = {"electron": 4, "muon": 4, "jet": 10}


class Layout(NamedTuple):
    name: str
    description: str
    matches: Callable[[Table], bool]
    apply: Callable[[Table], Table] = lambda table: table
    key: str | None = None  # a pattern for its key or tree, in a file that has several


def by_position(table: Table, names: Sequence[str]) -> Table:
    return table.renamed(positional(len(names)), names)


def bookkeeping(table: Table) -> dict[str, str]:
    return {name: name for name in table.names if is_bookkeeping(name) or name in table.meta}


def charge_at(table: Table, position: int) -> bool:
    """The two nameless orders of the 23 features differ in where the lepton's charge is."""
    return table.unnamed(23) and holds_only(table.head(f"column{position}"), ("-1", "1"))


def cerri(table: Table) -> Table:
    table = table.renamed(*[[*CERRI_STORED, "MET", "DPhiMETLep"]] * 2)

    def part(projection: np.ufunc) -> Callable[[Any, Any], np.ndarray]:
        return lambda met, angle: (
            as_numbers(met, "MET") * projection(as_numbers(angle, "DPhiMETLep"))
        )

    table = table.computed("METp", part(np.cos), "MET", "DPhiMETLep")
    table = table.computed("METo", part(np.sin), "MET", "DPhiMETLep")
    return table.but(features=FEATURES, meta=bookkeeping(table))


def cms_open_data(table: Table) -> Table:
    table = by_position(table, CMS_ORDER).computed("LepIsEle", lambda: 0.0)
    return table.but("The lepton is always a muon, so LepIsEle is 0.", features=FEATURES)


def lip(table: Table) -> Table:
    """Some of its files have more jets than others, and MET's eta."""
    extra = re.compile(r"(?i)Jet([6-9]|10)_.*|MissingET_Eta")
    aliases = {"gen_split": "split", "gen_sample": "process"}
    for name in filter(table.has, aliases):
        table = table.computed(aliases[name], lambda values: values, table.column(name).name)
    kept_apart = bookkeeping(table)
    return table.but(
        label="gen_label" if table.has("gen_label") else None,
        weight="gen_xsec",
        features=[n for n in table.names if n not in kept_apart and not extra.fullmatch(n)],
        meta={name: name for name in kept_apart if name.lower() not in aliases},
    )


def uci(names: Sequence[str], title: str) -> Layout:
    note = f'Taken for UCI {title} by its shape; layout="table" reads it as any other table.'
    return Layout(
        f"uci_{title.lower()}",
        f"UCI {title}, with no header",
        lambda table: table.unnamed(len(names)) and holds_only(table.head("column0"), CLASSES),
        lambda table: by_position(table, names).but(note),
    )


def latent_dijets(table: Table) -> Table:
    return by_position(table, [f"jet{jet}_z{i}" for jet in "12" for i in range(table.shape[1])])


def adc2021(table: Table) -> Table:
    slots = ["MET", *(f"{kind}{i + 1}" for kind, count in ADC_SLOTS.items() for i in range(count))]
    names = [f"{slot}_{quantity}" for slot in slots for quantity in ("pt", "eta", "phi", "class")]
    return by_position(table, names).but(features=[n for n in names if not n.endswith("class")])


def later(module: str, function: str, *more: str) -> Callable[[Table], Table]:
    """For a layout whose module needs awkward, which is slow to load."""
    return lambda table: getattr(import_module(f"{__name__}.{module}"), function)(
        table, *more
    )


def is_delphes(table: Table) -> bool:
    return table.tree is not None and any(map(table.has, ("Jet.PT", "EFlowTrack.PT", "Muon.PT")))


def is_nanoaod(table: Table) -> bool:
    return (
        table.tree is not None
        and table.has("luminosityBlock")
        and any(map(table.has, ("nMuon", "nElectron", "nJet", "nFatJet")))
    )


JET = "jet"  # the name of every layout that gives images


def holds_images(table: Table) -> bool:
    if table.has(IMAGE):
        return np.size(table.head(table.column(IMAGE).name)[:1]) == PIXELS**2
    return table.unnamed(PIXELS**2) and set(table.shape) <= {1, PIXELS, PIXELS**2}


def constituents(prefix: str) -> Layout:
    def matches(table: Table) -> bool:
        names = [prefix + field for field in ("pt", "eta", "phi")]
        return table.has(*names) and table.head(table.column(names[0]).name).ndim == 2

    return Layout(
        JET, "lists of particles", matches, later("particle_lists", "named_lists", prefix)
    )


# A file takes the first that matches, unless the user names another.
LAYOUTS = [
    Layout("single_lepton", "Delphes, to the 23 features", is_delphes,
           later("delphes", "single_lepton_table"), key="Delphes"),
    Layout("dilepton", "Delphes, to the 47 features", is_delphes,
           later("delphes", "dilepton_table")),
    Layout(JET, "Delphes, to jet images", is_delphes, later("delphes", "jet_table")),
    Layout("single_lepton", "NanoAOD, to some of the 23 features", is_nanoaod,
           later("nanoaod", "single_lepton_table"), key="Events"),
    Layout(JET, "PFNano, to jet images", is_nanoaod, later("nanoaod", "jet_table")),
    Layout(JET, "simulated jet images", lambda t: t.record.get("family") == JET,
           lambda t: t.but(features=["mass", "pt"], meta=bookkeeping(t))),
    Layout(JET, "top tagging", lambda t: t.has("E_0", "PX_0", "PY_0", "PZ_0", "PZ_1"),
           later("particle_lists", "top_tagging")),
    Layout(JET, "LHC Olympics events", lambda t: t.unnamed(2100, 2101),
           later("particle_lists", "lhc_olympics")),
    Layout("single_lepton", "the 23 features", lambda t: t.has(*FEATURES),
           lambda t: t.renamed(FEATURES, FEATURES)),
    Layout("cerri", "Cerri et al.'s high-level features",
           lambda t: t.has(*CERRI_STORED, "MET", "DPhiMETLep"), cerri, key="HLF"),
    Layout("cerri_older", "Cerri et al.'s older features", lambda t: t.has("PhiMET", "LepIsoCh"),
           lambda t: t.but("This older form cannot give the 23 features, and its MT is squared.")),
    Layout("cms_open_data", "Knapp et al.'s CMS open data", lambda t: charge_at(t, 6),
           cms_open_data),
    Layout("cerri_numpy", "Cerri et al.'s arrays", lambda t: charge_at(t, 12),
           lambda t: by_position(t, FEATURES)),
    Layout("lip", "the LIP set", lambda t: t.has("gen_xsec"), lip),
    Layout("dilepton", "the 47 features",
           lambda t: t.has("ScalarHT_HT", "Lepton2_PT", "FatJet1_Tau5")),
    Layout("atlas_higgs", "the ATLAS Higgs challenge",
           lambda t: any(plain(name).startswith(("dermass", "prijet")) for name in t.names),
           lambda t: t.but(missing=-999.0)),
    uci(UCI_HIGGS, "HIGGS"),
    uci(UCI_SUSY, "SUSY"),
    Layout("latent_dijets", "latent-space dijets",
           lambda t: t.key.startswith("latent_space") and len(t.shape) == 2 == t.shape[0],
           latent_dijets, key="latent_space.*"),
    Layout("adc2021", "ADC2021", lambda t: t.shape == (19, 4), adc2021, key="Particles"),
    Layout("lhc_olympics", "LHC Olympics features", lambda t: t.has("pxj1", "mj1", "tau3j2")),
    Layout("table", "a plain table", lambda t: True),
    # Only load_jet_images gets this far.
    Layout(JET, "an array of images", holds_images, later("particle_lists", "stored_images")),
    *map(constituents, ("", "part_", "particle_", "constituent_")),
]  # fmt: skip


def known_keys() -> list[str]:
    return [layout.key for layout in LAYOUTS if layout.key]


def find_layout(table: Table, name: str | None) -> Layout:
    matching = (
        layout for layout in LAYOUTS if name in (None, layout.name) and layout.matches(table)
    )
    if found := next(matching, None):
        return found
    possible = dict.fromkeys(layout.name for layout in LAYOUTS if layout.matches(table))
    images = f"particles to make jet images from, nor images of {PIXELS} × {PIXELS} pixels"
    wanted = images if name == JET else f"the layout {name}"
    raise InputError(
        f"it does not have {wanted}; its columns are {listed(table.names)}, and it can be read "
        f"with the layout {' or '.join(possible)}"
    )
