"""Downloading public data sets."""

import sys
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

import pooch

from hepqml._support.files import cache_folder, replacing
from hepqml.errors import InputError

TIMEOUT = 60  # seconds of silence from the server


class DataSet(NamedTuple):
    description: str
    size: str
    licence: str
    files: dict[str, str | None]  # address: checksum, where one is known


def zenodo(record: int, files: dict[str, str | None]) -> dict[str, str | None]:
    base = f"https://zenodo.org/records/{record}/files"
    return {f"{base}/{name}": md5 and f"md5:{md5}" for name, md5 in files.items()}


UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
LHCO = "events_anomalydetection_v2"
CC_BY, UNKNOWN = "CC-BY-4.0", "size unknown"

DATA_SETS = {
    "atlas_higgs": DataSet(
        "the ATLAS Higgs challenge, 818,238 events", "63 MB", "CC0",
        {"https://opendata.cern.ch/record/328/files/atlas-higgs-challenge-2014-v2.csv.gz": None},
    ),
    "uci_higgs": DataSet(
        "UCI HIGGS, 11 million events", "2.8 GB", CC_BY,
        {f"{UCI}/00280/HIGGS.csv.gz":
         "sha256:ea302c18164d4e3d916a1e2e83a9a8d07069fa6ebc7771e4c0540d54e593b698"},
    ),
    "uci_susy": DataSet(
        "UCI SUSY, 5 million events", "900 MB", CC_BY, {f"{UCI}/00279/SUSY.csv.gz": None}
    ),
    "lip": DataSet(
        "the LIP set's background and FCNC signal", UNKNOWN, CC_BY,
        zenodo(5126747, {f"{name}_pythia_sanitised_features.h5": None for name in ("bkg", "fcnc")}),
    ),
    "latent_dijets": DataSet(
        "latent-space dijets, as a tar archive", UNKNOWN, "given at zenodo.org/records/7673769",
        zenodo(7673769, {"QML_paper_data.tar.gz": None}),
    ),
    "top_tagging": DataSet(
        "the top tagging reference, 2 million jets", "1.7 GB", CC_BY,
        zenodo(2603256, {
            "train.h5": "45663819f47c13724f67eb0fd80bfa5c",
            "val.h5": "dca4b7248027618f041f9baa86d360fc",
            "test.h5": "13163479dee30a5fe546e4536cc3d04d",
        }),
    ),
    "lhco_features": DataSet(
        "LHC Olympics R&D dijets, as features", "74 MB", CC_BY,
        zenodo(6466204, {f"{LHCO}.features.h5": "271cf5e71fc756b2a8d2b32730689bdb"}),
    ),
    "lhco_events": DataSet(
        "LHC Olympics R&D dijets, as particles", UNKNOWN, CC_BY,
        zenodo(6466204, {
            f"{LHCO}.h5": "629789d55813be3860781b084ae7f1de",
            "events_anomalydetection_Z_XY_qqq.h5": "54e123a86143b668f9cb76905152a124",
        }),
    ),
    "adc2021": DataSet(
        "ADC2021's background and four signals", UNKNOWN, CC_BY,
        zenodo(5046428, {"background_for_training.h5": "08cb4801229f9d480567f8d3f5cac134"})
        | zenodo(7152590, {"Ato4l_lepFilter_13TeV_filtered.h5": "8735ed96a96c39dd13fde7d5f7c85967"})
        | zenodo(7152599, {
            "leptoquark_LOWMASS_lepFilter_13TeV_filtered.h5": "ecd9750e5c51aef54918689eec1e7415"})
        | zenodo(7152614, {"hToTauTau_13TeV_PU20_filtered.h5": "b66e930ca0e5d5841ae9de43dea7f839"})
        | zenodo(7152617, {
            "hChToTauNu_13TeV_PU20_filtered.h5": "5e01840e4669632769951f51c483e344"}),
    ),
}  # fmt: skip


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
        path = folder / basename(url)
        if not path.exists():
            download(url, checksum, path)
        elif checksum and not pooch.hashes.hash_matches(path, checksum):
            raise InputError(f"{path} exists, but its checksum is not that of {url}; move it away")
        paths.append(path)
    return paths


def download(url: str, checksum: str | None, path: Path) -> None:
    def transfer(url: str, scratch: str, _: object) -> None:
        pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT, chunk_size=1 << 20)(
            url, scratch, None
        )
        with Path(scratch).open("rb") as file:
            start = file.read(200).lstrip().lower()
        # With no checksum, a proxy's or a login page would otherwise pass for the data.
        if not start or start.startswith((b"<!doctype html", b"<html")):
            raise ValueError("the server sent a web page, or nothing")

    pooch.get_logger().setLevel("WARNING")
    try:
        with replacing(path) as scratch:
            pooch.retrieve(url, checksum, scratch.name, scratch.parent, downloader=transfer)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{url} could not be downloaded, and nothing was kept: {cause}") from error
