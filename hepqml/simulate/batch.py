"""One seeded batch of events, from Pythia through the selection."""

from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa

from hepqml.data.layouts import dijets, images
from hepqml.data.load import load_events
from hepqml.data.sample_file import write_sample
from hepqml.simulate.generators import Generators
from hepqml.simulate.recipes import MIN_FAT_JET_PT, Family, Process


def make_batch(
    generators: Generators, family: Family, process: Process, seed: int, size: int, path: Path
) -> None:
    """Take about `size` events through the chain, and store those that are selected."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        generate = generators.particle_flow if family == "dijet" else generators.pythia
        batch = generate(process, seed, size, folder)
        if family == "dijet":
            selected = jet_pairs(batch)
        elif family == "jet":
            selected = fat_jets(batch)
        else:
            tree = generators.delphes(family, batch, seed, folder)
            events = load_events(tree, label=False, weight=False, layout=family)
            selected = events.features.set_axis(events.meta.row.to_numpy(int)).astype(np.float32)
    selected["process"] = process.name
    # Re-decays of one parton event share this number, and no other batch has it.
    selected["generator_event"] = (seed << 20) + batch["number"][selected.index]
    precision = np.float16 if family == "dijet" else np.float32  # as for its features
    selected["pt_hat"] = batch["pt_hat"][selected.index].astype(precision).astype(np.float32)
    record = {"tried": int(batch["tried"]), "cross_section": float(batch["cross_section"])}
    write_sample(pa.Table.from_pandas(selected, preserve_index=False), record, path)


def fat_jets(batch: dict[str, np.ndarray]) -> pd.DataFrame:
    """The image, mass and pT of each leading jet above the threshold. There is no detector."""
    pid, final, px, py, pz = batch["particles"][:, :5].T
    visible = (final == 1) & ~np.isin(abs(pid), (12, 14, 16))
    counts = np.add.reduceat(visible, np.cumsum(batch["counts"]) - batch["counts"], dtype=int)
    px, py, pz = px[visible], py[visible], pz[visible]
    pt = np.hypot(px, py)
    particles = ak.zip({"pt": pt, "eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px)})
    pixels, jets = images.jet_images(images.leading_jet(ak.unflatten(particles, counts)))
    # Half precision is exact to 0.05%, and halves the size of the shipped files.
    table = jets.astype(np.float32).assign(
        image=list(pixels.reshape(len(jets), -1).astype(np.float16))
    )
    return table[jets.pt > MIN_FAT_JET_PT]


def jet_pairs(batch: dict[str, np.ndarray]) -> pd.DataFrame:
    """The dijet features, rounded far below the detector's resolution to keep the files small."""
    particles = ak.zip(dict(zip(("pt", "eta", "phi"), batch["particles"].T, strict=True)))
    passed, features = dijets.event_features(ak.unflatten(particles, batch["counts"]))
    table = pd.DataFrame(features, index=passed)
    return table.astype(np.float16).assign(mjj=table.mjj.round(1)).astype(np.float32)
