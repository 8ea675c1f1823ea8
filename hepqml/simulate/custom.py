"""Choosing a recipe: a shipped one, or the user's own process under its detector and selection."""

from dataclasses import replace
from pathlib import Path

from hepqml.errors import InputError
from hepqml.simulate.recipes import DIJET_SETTINGS, RECIPES, Process, Recipe


def find_recipe(name: str, settings: Path | None = None) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"there is no recipe called {name!r}; choose from {', '.join(RECIPES)}")
    recipe = RECIPES[name]
    if settings is None:
        return recipe
    try:
        lines = [line.strip() for line in settings.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{settings} is not UTF-8 text") from None
    # To Pythia, a line that starts with anything but a letter or a digit is a comment.
    commands = tuple(line for line in lines if line[:1].isalnum())
    if not commands:
        raise InputError(f"{settings} holds no Pythia settings")
    # The filters that act on partons assume the shipped process; those on particles suit any.
    filters = replace(recipe.processes[0].filters, hard_b=False, parton_jet=None, parton_mt_sum=0.0)
    # A signal with multiparton interactions would have heavier jets than the dijet background.
    shared = DIJET_SETTINGS if recipe.family == "dijet" else ()
    process = Process(settings.stem, (*shared, *commands), filters)
    return Recipe(recipe.family, f"Pythia settings from {settings.name}", (process,))
