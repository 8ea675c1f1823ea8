"""What a sample is made from: a recipe in recipes.yaml, or the user's own Pythia settings."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, TypeAdapter

from hepqml._support.strict_yaml import read_yaml
from hepqml.errors import InputError

Family = Literal["single_lepton", "dilepton", "jet", "dijet"]

BEAMS = ("Beams:eCM = 13000",)
DIJET_SETTINGS = ("PartonLevel:MPI = off", "Check:event = off")
MIN_FAT_JET_PT = 750.0
LUMINOSITY = 150e3  # per pb: the dilepton samples are weighted to it


def commands(text: str) -> tuple[str, ...]:
    """To Pythia, a line that starts with anything but a letter or a digit is a comment."""
    return tuple(line for line in map(str.strip, text.splitlines()) if line[:1].isalnum())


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
    settings: Annotated[tuple[str, ...], BeforeValidator(commands)]
    filters: Filters = field(default_factory=Filters)
    fraction: float = 1.0  # of the sample's selected events
    redecays: int = 1  # how often each event's c and b hadrons are decayed
    branching: float = 1.0  # a factor that Pythia's cross-section lacks


@dataclass(frozen=True)
class Recipe:
    family: Family
    description: str
    processes: tuple[Process, ...]
    stand_in: str = ""  # how it differs from what the paper used
    label: int = 1  # 0 for a background


RECIPES = TypeAdapter(dict[str, Recipe]).validate_python(
    read_yaml(Path(__file__).with_suffix(".yaml").read_bytes())
)


def find_recipe(name: str, settings: Path | None = None) -> Recipe:
    """Return a shipped recipe, or the user's own process under its detector and selection."""
    if name not in RECIPES:
        raise InputError(f"there is no recipe called {name!r}; choose from {', '.join(RECIPES)}")
    recipe = RECIPES[name]
    if settings is None:
        return recipe
    try:
        own = commands(settings.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{settings} is not UTF-8 text") from None
    if not own:
        raise InputError(f"{settings} holds no Pythia settings")
    # The filters that act on partons assume the shipped process; those on particles suit any.
    filters = replace(recipe.processes[0].filters, hard_b=False, parton_jet=None, parton_mt_sum=0.0)
    # A signal with multiparton interactions would have heavier jets than the dijet background.
    shared = DIJET_SETTINGS if recipe.family == "dijet" else ()
    process = Process(settings.stem, (*shared, *own), filters)
    return Recipe(recipe.family, f"Pythia settings from {settings.name}", (process,))
