"""Downloading public data sets."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import pooch
import yaml

from hepqml._support.files import cache_folder, replacing
from hepqml.errors import InputError

TIMEOUT = 60  # seconds of silence from the server


class DataSet(NamedTuple):
    description: str
    size: str
    licence: str
    files: dict[str, str | None]  # address: checksum, where one is known


CATALOGUE = yaml.safe_load(Path(__file__).with_name("public.yaml").read_bytes())
DATA_SETS = {name: DataSet(**fields) for name, fields in CATALOGUE.items()}


def entry(name: str) -> str:
    data = DATA_SETS[name]
    return f"{name:15}{data.description} ({data.size}, licence {data.licence})"


def catalogue() -> str:
    return "\n".join(map(entry, DATA_SETS))


def fetch(name: str, folder: Path | None = None) -> list[Path]:
    """Download the files that `folder`, by default a cache, does not have yet."""
    if name not in DATA_SETS:
        raise InputError(f"there is no data set {name}; choose from\n{catalogue()}")
    print(entry(name), file=sys.stderr)
    folder = Path(folder or cache_folder() / name)
    paths = []
    for url, checksum in DATA_SETS[name].files.items():
        path = folder / Path(url).name
        if not path.exists():
            download(url, checksum, path)
        elif checksum and not pooch.hashes.hash_matches(path, checksum):
            raise InputError(f"{path} exists, but its checksum is not that of {url}; move it away")
        paths.append(path)
    return paths


def download(url: str, checksum: str | None, path: Path) -> None:
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT, chunk_size=1 << 20)
    pooch.get_logger().setLevel("WARNING")
    try:
        with replacing(path) as scratch:
            pooch.retrieve(url, checksum, scratch.name, scratch.parent, downloader=downloader)
            with scratch.open("rb") as file:
                # With no checksum, a proxy's or a login page would otherwise pass for the data.
                if re.match(rb"(?i)\s*(<!doctype html|<html|$)", file.read(200)):
                    raise ValueError("the server sent a web page, or nothing")
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{url} could not be downloaded, and nothing was kept: {cause}") from error
