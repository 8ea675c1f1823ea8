"""Replacing the results of one run by those of the next, and no other file."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hepqml._support.files import checksum, require_replaceable
from hepqml.errors import InputError
from hepqml.run.provenance import FILE, read_provenance, update_provenance


def own_files(folder: Path) -> set[str]:
    """Return the files that the folder's record lists, unless they were edited since."""
    record = read_provenance(folder)
    sums = record.get("checksums", {})
    # The record may have come from someone else, so its names must stay inside the folder.
    inside = (n for n in record.get("files", []) if (folder / n).is_file() and is_inside(n))
    unedited = {
        name for name in inside if name not in sums or sums[name] == checksum(folder / name)
    }
    return unedited | {FILE} if record else set()


def is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def is_input(path: Path, data: list[dict[str, Any]]) -> bool:
    """Return whether this is one of the data files that a run has read."""
    sums = {source["sha256"] for source in data if source["file"] == path.name}
    return bool(sums) and path.is_file() and checksum(path) in sums


def require_free(folder: Path, names: Iterable[str], data: list[dict[str, Any]]) -> None:
    """Stop if writing these files would replace one of the user's, or the run's own input."""
    taken = [name for name in names if (folder / name).exists()]
    own = own_files(folder) if taken else set()
    for name in taken:
        if is_input(folder / name, data):
            raise InputError(
                f"{folder / name} is an input of this run, and the results would replace it. "
                "Move that file, or send the output somewhere else"
            )
        require_replaceable(folder / name, lambda _, name=name: name in own)  # type: ignore[misc]


def seal(folder: Path, names: Iterable[str], **entries: Any) -> None:
    """Record that a run wrote these files, and what they hold."""
    files = sorted(name for name in set(names) - {FILE} if (folder / name).is_file())
    sums = {name: checksum(folder / name) for name in files}
    update_provenance(folder, files=files, checksums=sums, **entries)


def publish(staging: Path, folder: Path) -> None:
    """Move a sealed run into the folder, in place of the earlier one. Other files stay."""
    record = read_provenance(staging)
    names, data = [*record["files"], FILE], record.get("data", [])
    require_free(folder, names, data)
    outdated = {name for name in own_files(folder) - {*names} if not is_input(folder / name, data)}
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    remove(folder, outdated)
    remove(staging, names)


def withdraw(folder: Path) -> None:
    """Remove a run's own files, and its folder if nothing else is there."""
    remove(folder, own_files(folder))


def remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents:
            with suppress(OSError):  # it still holds something
                (folder / parent).rmdir()
