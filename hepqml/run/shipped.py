"""The notebooks and parameter files that come with hepqml."""

import shutil
from pathlib import Path

from hepqml._support.files import replacing
from hepqml.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent


def notebooks() -> list[Path]:
    return sorted((ROOT / "notebooks").glob("*.ipynb"))


def find_notebook(name: str) -> Path:
    """`04` and `04_qsvc` name a shipped notebook; anything that ends in .ipynb is a path."""
    if name.endswith(".ipynb"):
        if not Path(name).is_file():
            raise InputError(f"there is no notebook at {name}")
        return Path(name)
    for path in notebooks():
        if name == path.stem or path.stem.startswith(f"{name:0>2}_"):
            return path
    known = ", ".join(path.stem for path in notebooks())
    raise InputError(f"no notebook is called {name!r}; give an .ipynb file or one of {known}")


def paper_parameters(notebook: Path) -> Path:
    path = ROOT / "params" / "paper" / f"{notebook.stem}.yaml"
    if not path.is_file():
        raise InputError(f"{notebook.stem} has no paper-size parameters")
    return path


def copy_to(folder: Path) -> list[Path]:
    """Copy the notebooks and parameter files, and return those left alone because they exist."""
    kept = []
    for source in [*notebooks(), *sorted((ROOT / "params").glob("*/*.*"))]:
        target = folder / source.relative_to(ROOT)
        if target.exists():
            kept.append(target)
        else:
            with replacing(target) as scratch:  # half a copy would be kept as the user's own
                shutil.copyfile(source, scratch)
    return kept
