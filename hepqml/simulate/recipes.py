"""The Pythia settings behind each shipped sample."""

from dataclasses import dataclass, field
from typing import Literal

Family = Literal["single_lepton", "dilepton", "jet", "dijet"]

BEAMS = ("Beams:eCM = 13000",)
DIJET_SETTINGS = ("PartonLevel:MPI = off", "Check:event = off")
MIN_FAT_JET_PT = 750.0
LUMINOSITY = 150e3  # per pb: the dilepton samples are weighted to it


@dataclass(frozen=True)
class Filters:
    """Generator-level cuts that save time. Jets are anti-kt, given as (R, least pT in GeV)."""

    hard_b: bool = False  # a central b quark leaves the hard process
    parton_jet: tuple[float, float] | None = None  # part of the way through the shower
    parton_mt_sum: float = 0.0  # likewise: least sum of transverse masses, in GeV
    isolated_lepton: bool = False
    lepton_pair: bool = False
    jet: tuple[float, float] | None = None


@dataclass(frozen=True)
class Process:
    name: str
    settings: tuple[str, ...]
    filters: Filters = field(default_factory=Filters)
    fraction: float = 1.0  # of the sample's selected events
    redecays: int = 1
    branching: float = 1.0  # a factor that Pythia's cross-section lacks


@dataclass(frozen=True)
class Recipe:
    family: Family
    description: str
    processes: tuple[Process, ...]
    stand_in: str = ""  # how it differs from what the paper used
    label: int = 1  # 0 for a background


def on(*processes: str) -> tuple[str, ...]:
    return tuple(f"{process} = on" for process in processes)


def decay(code: int, *, any_of: str = "", to: str = "") -> tuple[str, ...]:
    """Keep the decays of `code` that hold `any_of` these particles, or go exactly `to` them."""
    rule = f"onIfAny = {any_of}" if any_of else f"onIfMatch = {to}"
    return (f"{code}:onMode = off", f"{code}:{rule}")


GRAVITON = 5100039
QUARKS = "1 2 3 4 5"
Z_TO_LEPTONS = decay(23, any_of="11 13")
W_TO_QUARKS = decay(24, any_of=QUARKS)
TOP_PAIRS = on("Top:gg2ttbar", "Top:qqbar2ttbar")
VBF_HIGGS = on("HiggsSM:ff2Hff(t:ZZ)", "HiggsSM:ff2Hff(t:WW)")
HEAVY_GRAVITON = (*on("ExtraDimensionsG*:all"), f"{GRAVITON}:m0 = 3000")
# Radiation stays below the hard scale, as it does after a matrix-element generator. Otherwise the
# leading jet is often a radiated gluon, at any pTHat.
BOOSTED = ("PhaseSpace:pTHatMin = 400", "SpaceShower:pTmaxMatch = 1")
# The W and Z bosons, with new masses, play the parts of the two new particles X and Y.
W_PRIME = (
    *on("NewGaugeBoson:ffbar2Wprime"),
    *("34:m0 = 3500", "24:m0 = 500", "23:m0 = 100", "Wprime:coup2WZ = 1", "Wprime:vq = 1e-7"),
    *("Wprime:aq = 0", "Wprime:vl = 0", "Wprime:al = 0"),
)

ONE_LEPTON = Filters(isolated_lepton=True)
FAT_JET = Filters(jet=(1.0, 730.0))
# Only where the hard process gives the pT: a heavy resonance decays after the early filter.
BOOSTED_FAT_JET = Filters(parton_jet=(1.2, 680.0), jet=FAT_JET.jet)


def lepton_signal(
    name: str,
    description: str,
    *settings: str,
    redecays: int = 1,
    branching: float = 1.0,
    stand_in: str = "",
) -> dict[str, Recipe]:
    process = Process(name, settings, ONE_LEPTON, redecays=redecays, branching=branching)
    return {name: Recipe("single_lepton", description, (process,), stand_in)}


def jets(
    name: str, description: str, *settings: str, branching: float = 1.0, stand_in: str = ""
) -> dict[str, Recipe]:
    is_boosted = any("pTHatMin" in setting for setting in settings)
    process = Process(
        name, settings, BOOSTED_FAT_JET if is_boosted else FAT_JET, branching=branching
    )
    return {f"jets_{name}": Recipe("jet", description, (process,), stand_in, int(name != "qcd"))}


def dijets(name: str, description: str, *settings: str, stand_in: str = "") -> dict[str, Recipe]:
    """The LHC Olympics' R&D recipe, which has no multiparton interactions and no pile-up."""
    is_background = name == "qcd"
    filters = Filters(parton_jet=(1.1, 1080.0) if is_background else None)
    process = Process(name, (*DIJET_SETTINGS, *settings), filters)
    recipe = Recipe("dijet", description, (process,), stand_in, int(not is_background))
    return {f"dijets_{name}": recipe}


def fcnc(name: str, rare_mode: int, usual_mode: int) -> Process:
    """One top decays to Zc or Zu, the other to Wb. Pythia's mode 2 is the top, 3 the antitop."""
    channels = (f"6:addChannel = {rare_mode} 0.01 100 23 {quark}" for quark in (4, 2))
    settings = (*TOP_PAIRS, f"6:onMode = {usual_mode}", *channels, *Z_TO_LEPTONS)
    filters = Filters(parton_mt_sum=470.0, lepton_pair=True, jet=(0.8, 165.0))
    return Process(name, settings, filters, fraction=0.5)


RECIPES: dict[str, Recipe] = {
    "sm": Recipe(
        "single_lepton",
        "W, QCD, Z and top pairs in the proportions of Schuhmacher et al.",
        (
            Process(
                "W",
                (*on("WeakSingleBoson:ffbar2W"), *decay(24, any_of="11 13 15")),
                ONE_LEPTON,
                fraction=0.592,
            ),
            Process(
                "QCD",
                (*on("HardQCD:all"), "PhaseSpace:pTHatMin = 20"),
                Filters(hard_b=True, isolated_lepton=True),
                fraction=0.338,
                redecays=100,
            ),
            Process(
                "Z",
                (
                    *on("WeakSingleBoson:ffbar2gmZ"),
                    "PhaseSpace:mHatMin = 50",
                    *decay(23, any_of="11 13 15"),
                ),
                ONE_LEPTON,
                fraction=0.067,
            ),
            Process("ttbar", TOP_PAIRS, ONE_LEPTON, fraction=0.003),
        ),
        stand_in="QCD has only leptons from events with a hard b quark: no fakes, and no events "
        "that owe their heavy flavour to gluon splitting or charm alone.",
        label=0,
    ),
    **lepton_signal(
        "higgs",
        "500 GeV Higgs boson from vector-boson fusion, all decays",
        *VBF_HIGGS,
        "25:m0 = 500",
    ),
    **lepton_signal(
        "graviton",
        "500 GeV Randall-Sundrum graviton to ZZ to four leptons",
        *on("ExtraDimensionsG*:all"),
        f"{GRAVITON}:m0 = 500",
        *decay(GRAVITON, to="23 23"),
        *Z_TO_LEPTONS,
    ),
    **lepton_signal(
        "higgs_125",
        "125.6 GeV Higgs boson from vector-boson fusion, to b quarks",
        *VBF_HIGGS,
        "25:m0 = 125.6",
        *decay(25, to="5 -5"),
        redecays=20,
    ),
    **lepton_signal(
        "graviton_125",
        "125.6 GeV graviton to ZZ* to four leptons",
        *on("ExtraDimensionsG*:ffbar2G*"),
        f"{GRAVITON}:m0 = 125.6",
        f"{GRAVITON}:mMin = 120",
        f"{GRAVITON}:mMax = 131",
        f"{GRAVITON}:oneChannel = 1 1 100 23 23",
        f"{GRAVITON}:mWidth = 0.01",
        f"{GRAVITON}:doForceWidth = on",
        *Z_TO_LEPTONS,
        stand_in="The decay to ZZ* and the width are forced, so the cross-section is arbitrary.",
    ),
    **lepton_signal(
        "a_4l",
        "50 GeV neutral boson to four leptons",
        *on("HiggsSM:gg2H"),
        "25:mMin = 20",
        "25:m0 = 50",
        *decay(25, to="23 23"),
        *Z_TO_LEPTONS,
        stand_in="A Higgs-like scalar stands in for the boson A.",
    ),
    **lepton_signal(
        "leptoquark",
        "Pairs of 80 GeV leptoquarks, each to a b quark and a tau",
        *on("LeptoQuark:gg2LQLQbar", "LeptoQuark:qqbar2LQLQbar"),
        "42:m0 = 80",
        "42:0:products = 5 15",
    ),
    **lepton_signal(
        "h0_tautau",
        "60 GeV neutral scalar to two taus",
        *on("HiggsSM:gg2H"),
        "25:m0 = 60",
        *decay(25, to="15 -15"),
    ),
    **lepton_signal(
        "hplus_taunu",
        "60 GeV charged scalar to a tau, which decays to a lepton",
        *on("Higgs:useBSM", "HiggsBSM:ffbar2H+-"),
        "37:m0 = 60",
        *decay(37, any_of="15"),
        *decay(15, any_of="11 13"),
        branching=0.352,
    ),
    "zbb": Recipe(
        "dilepton",
        "Z to two leptons, with a b quark",
        (
            Process(
                "Zb",
                (
                    *on("WeakBosonAndParton:qg2gmZq"),
                    "WeakZ0:gmZmode = 2",
                    "PhaseSpace:pTHatMin = 100",
                    *Z_TO_LEPTONS,
                ),
                Filters(hard_b=True, parton_mt_sum=450.0, lepton_pair=True, jet=(0.8, 165.0)),
            ),
        ),
        stand_in="There is no Z + bb matrix element: the hard process is gb to Zb, and the second "
        "b quark comes from the shower.",
        label=0,
    ),
    "fcnc": Recipe(
        "dilepton",
        "Top pairs in which one top decays to Zc or Zu, with Z to two leptons",
        (fcnc("t_to_Zq", 2, 3), fcnc("tbar_to_Zq", 3, 2)),
        stand_in="The rare decay is isotropic, with an arbitrary branching ratio of 1% per quark.",
    ),
    **jets("qcd", "Quark and gluon jets", *on("HardQCD:all"), "PhaseSpace:pTHatMin = 400"),
    **jets("top", "Hadronic top pairs", *TOP_PAIRS, *BOOSTED, *W_TO_QUARKS),
    **jets("w", "Hadronic W pairs", *on("WeakDoubleBoson:ffbar2WW"), *BOOSTED, *W_TO_QUARKS),
    **jets(
        "hz",
        "HZ, with the Higgs boson to b quarks",
        *on("HiggsSM:ffbar2HZ"),
        *BOOSTED,
        *decay(25, to="5 -5"),
        *decay(23, any_of="12 14 16"),
        branching=0.336,  # B(Z to ee or mumu) / B(Z to neutrinos)
        stand_in="Standard Model HZ, without the EFT operator. The Z decays invisibly, which "
        "keeps its leptons out of the leading jet; the cross-section is that of Z to ee or mumu.",
    ),
    **jets(
        "r2",
        "3 TeV graviton to hadronic ZZ",
        *HEAVY_GRAVITON,
        *decay(GRAVITON, to="23 23"),
        *decay(23, any_of=QUARKS),
    ),
    **jets(
        "r3",
        "3 TeV graviton to hadronic top pairs",
        *HEAVY_GRAVITON,
        *decay(GRAVITON, any_of="6"),
        *W_TO_QUARKS,
    ),
    **jets(
        "r4",
        "3 TeV graviton to HH to four hadronic W bosons",
        *HEAVY_GRAVITON,
        *decay(GRAVITON, to="25 25"),
        *decay(25, to="24 -24"),
        *W_TO_QUARKS,
    ),
    **dijets(
        "qcd",
        "QCD dijets",
        *on("HardQCD:all"),
        "PhaseSpace:pTHatMin = 800",
        stand_in="The LHC Olympics' cut on pTHat is not published. Ours is 800 GeV.",
    ),
    **dijets(
        "two_prong",
        "3.5 TeV W' to particles of 500 and 100 GeV, each to two quarks",
        *W_PRIME,
        *decay(24, to="1 2"),
        "24:onIfMatch = 3 4",
        *decay(23, any_of="1 2 3 4"),
        stand_in="The couplings are arbitrary, and so is the cross-section.",
    ),
    **dijets(
        "three_prong",
        "3.5 TeV W' to particles of 500 and 100 GeV, each to three quarks",
        *W_PRIME,
        "24:oneChannel = 1 1 101 1 2 2",
        "23:oneChannel = 1 1 101 1 1 2",
        stand_in="The couplings are arbitrary, and so is the cross-section.",
    ),
}
