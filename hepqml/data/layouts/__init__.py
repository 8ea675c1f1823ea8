"""Layouts turn columns into physics. This module says how each is recognised."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.events import PIXELS
from hepqml.data.layouts import particles
from hepqml.data.layouts.single_lepton import FEATURES
from hepqml.data.names import is_bookkeeping
from hepqml.data.sources import Options
from hepqml.data.table import IMAGE, Table, positional
from hepqml.data.values import CLASSES, as_numbers, holds_only, is_list, lists_error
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


class MissingBranches(InputError):
    """A detector's output has been slimmed, and cannot give a layout's features."""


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
    return table.but(features=FEATURES, meta=bookkeeping(table), missing=False)


def cms_open_data(table: Table) -> Table:
    table = by_position(table, CMS_ORDER).computed("LepIsEle", lambda: 0.0)
    return table.but(
        "The lepton is always a muon, so LepIsEle is 0.", features=FEATURES, missing=False
    )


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
        missing=False,
        features=[n for n in table.names if n not in kept_apart and not extra.fullmatch(n)],
        meta={name: name for name in kept_apart if name.lower() not in aliases},
    )


def uci(names: Sequence[str], title: str) -> Layout:
    note = f'It is taken for UCI {title} by its shape. The layout "table" reads it as it is.'
    return Layout(
        f"uci_{title.lower()}",
        f"UCI {title}, with no header",
        lambda table: table.unnamed(len(names)) and holds_only(table.head("column0"), CLASSES),
        lambda table: by_position(table, names).but(note, missing=False),
    )


def latent_dijets(table: Table) -> Table:
    return by_position(table, [f"jet{jet}_z{i}" for jet in "12" for i in range(table.shape[1])])


def adc2021(table: Table) -> Table:
    slots = ["MET", *(f"{kind}{i + 1}" for kind, count in ADC_SLOTS.items() for i in range(count))]
    names = [f"{slot}_{quantity}" for slot in slots for quantity in ("pt", "eta", "phi", "class")]
    return by_position(table, names).but(features=[n for n in names if not n.endswith("class")])


def later(module: str, function: str) -> Callable[[Table], Table]:
    """For a layout whose module needs awkward, which is slow to load."""
    return lambda table: getattr(import_module(f"{__name__}.{module}"), function)(table)


def require_branches(table: Table, names: Sequence[str]) -> list[str]:
    """Return the names as the table spells them, if it has them all."""
    if absent := [name for name in names if not table.has(name)]:
        likeliest = sorted(table.names, key=lambda name: name[:3] != absent[0][:3])
        raise MissingBranches(
            f"the branches {listed(absent)} are missing; it has {listed(likeliest, 12)}"
        )
    return [table.column(name).name for name in names]


def is_delphes(table: Table) -> bool:
    return not table.lists.keys().isdisjoint(("Jet.PT", "EFlowTrack.PT", "Muon.PT"))


def is_nanoaod(table: Table) -> bool:
    objects = ("Muon_pt", "Electron_pt", "Jet_pt", "FatJet_pt")
    return table.has("luminosityBlock") and not table.lists.keys().isdisjoint(objects)


def is_lhc_olympics(table: Table) -> bool:
    return table.has("pxj1", "mj1", "tau3j2")


JET = "jet"  # the name of every layout that gives images
PARTICLE = r"(|.*(part|particle|const|constituent|clus|cluster|cand|pf)s?[_.])(pt|px)"


def image_shape(table: Table) -> tuple[int, ...]:
    """Return the height and width of a table's images, or nothing if it holds none."""
    own = [name for name in table.names if name not in ("index", *table.meta)]
    shape = table.shape or ((len(own),) if table.unnamed(len(own)) else ())
    if table.has(IMAGE):
        shape = np.shape(np.array(list(table.head(table.column(IMAGE).name)[:1]))[0].tolist())
    sides = tuple(side for side in shape if side > 1)
    if len(sides) == 1 and (side := math.isqrt(sides[0])) ** 2 == sides[0] >= 64:
        return side, side
    return sides if len(sides) == 2 and min(sides) > 4 else ()


def particle_prefix(table: Table) -> str | None:
    """Return what the names of a table's lists of particles start with, such as part_."""
    for found in filter(None, (re.fullmatch(PARTICLE, name, re.I) for name in table.names)):
        others = ("eta", "phi") if found[3].lower() == "pt" else ("py", "pz")
        if table.has(*(found[1] + name for name in others)) and is_list(table.head(found[0])):
            return found[1]
    return None


def simulated_images(table: Table) -> Table:
    table = table.computed(IMAGE, lambda pixels: pixels.reshape(-1, PIXELS, PIXELS), IMAGE)
    return table.but(features=["mass", "pt"], meta=bookkeeping(table))


def then_images(prepare: Callable[[Table], Table]) -> Callable[[Table], Table]:
    return lambda table: later("jets", "particle_lists")(prepare(table))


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
    Layout(JET, "simulated jet images", lambda t: t.record.get("family") == JET, simulated_images),
    Layout(JET, "top tagging", lambda t: t.has("E_0", "PX_0", "PY_0", "PZ_0", "PZ_1"),
           later("jets", "top_tagging")),
    Layout(JET, "LHC Olympics events", lambda t: t.unnamed(2100, 2101),
           later("jets", "lhc_olympics_images")),
    Layout("particles", "lists of particles", lambda t: t.format in particles.RECORDS,
           particles.event_records),
    Layout("single_lepton", "the 23 features", lambda t: t.has(*FEATURES),
           lambda t: t.renamed(FEATURES, FEATURES)),
    Layout("cerri", "Cerri et al.'s high-level features",
           lambda t: t.has(*CERRI_STORED, "MET", "DPhiMETLep"), cerri, key="HLF"),
    Layout("cerri_older", "Cerri et al.'s older features", lambda t: t.has("PhiMET", "LepIsoCh"),
           lambda t: t.but("This older form cannot give the 23 features, and its MT is squared.")),
    Layout("cms_open_data", "Knapp et al.'s CMS open data", lambda t: charge_at(t, 6),
           cms_open_data),
    Layout("cerri_numpy", "Cerri et al.'s arrays", lambda t: charge_at(t, 12),
           lambda t: by_position(t, FEATURES).but(missing=False)),
    Layout("lip", "the LIP set", lambda t: t.has("gen_xsec"), lip),
    Layout("dilepton", "the 47 features",
           lambda t: t.has("ScalarHT_HT", "Lepton2_PT", "FatJet1_Tau5")),
    Layout("atlas_higgs", "the ATLAS Higgs challenge",
           lambda t: any(name.lower().startswith(("der_mass", "pri_jet")) for name in t.names)),
    uci(UCI_HIGGS, "HIGGS"),
    uci(UCI_SUSY, "SUSY"),
    Layout("latent_dijets", "latent-space dijets",
           lambda t: t.key.startswith("latent_space") and len(t.shape) == 2 == t.shape[0],
           latent_dijets, key="latent_space.*"),
    Layout("adc2021", "ADC2021", lambda t: t.shape == (19, 4), adc2021, key="Particles"),
    Layout("lhc_olympics", "LHC Olympics features", is_lhc_olympics),
    Layout("dijet", "the features of two jets", lambda t: t.has("mjj", "delta_m", "tau21_1")),
    Layout("particles", "a padded array of particles",
           lambda t: bool(particles.padded_quantities(t)), particles.padded_particles),
    Layout("table", "a plain table", lambda t: True),
    # These are reached only by their names.
    Layout("dijet", "LHC Olympics features, to those of two jets", is_lhc_olympics,
           later("jets", "lhc_olympics_pairs")),
    Layout("dijet", "LHC Olympics events, to the features of two jets",
           lambda t: t.unnamed(2100, 2101), later("jets", "lhc_olympics_dijets")),
    Layout(JET, "lists of particles, to jet images", lambda t: t.format in particles.RECORDS,
           then_images(particles.event_records)),
    Layout(JET, "a padded array of particles, to jet images",
           lambda t: bool(particles.padded_quantities(t)), then_images(particles.padded_particles)),
    Layout(JET, "lists of particles, to jet images", lambda t: particle_prefix(t) is not None,
           later("jets", "particle_lists")),
    Layout(JET, "an array of images", lambda t: bool(image_shape(t)),
           later("jets", "stored_images")),
]  # fmt: skip


def known_keys() -> list[str]:
    return [layout.key for layout in LAYOUTS if layout.key]


def apply_layout(table: Table, options: Options) -> tuple[Table, Layout]:
    """Return the table as its layout describes it, and that layout."""
    table = particles.with_four_vectors(table.but(missing=False) if table.record else table)
    name = JET if options.images else options.layout
    for layout in (x for x in LAYOUTS if name in (None, x.name) and x.matches(table)):
        try:
            described = layout.apply(table)
        except MissingBranches as error:
            if name:
                raise
            if not (options.columns or options.skip_lists):
                raise InputError(f"{error}. As a plain table, {lists_error(table.lists)}") from None
            # The user names the branches that are left, or wants to see them.
            return apply_layout(table, replace(options, layout="table"))
        if layout.name == JET and not options.images:
            described = described.but("These are the jets' mass and pT, without their images.")
        return described, layout
    possible = list(dict.fromkeys(layout.name for layout in LAYOUTS if layout.matches(table)))
    wanted = "images, nor particles to make them from" if name == JET else f"the layout {name}"
    raise InputError(
        f"it does not have {wanted}; its columns are {listed(table.names)}, and it can be read "
        f"with the layout {' or '.join(possible)}"
    )
