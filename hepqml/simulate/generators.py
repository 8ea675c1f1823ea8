"""Finding and running Pythia and Delphes, which live in a conda environment of their own."""

import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pyhepmc

from hepqml._support.files import cache_folder, replacing
from hepqml.data.layouts.dijets import MIN_LEADING_PT
from hepqml.errors import InputError
from hepqml.simulate.recipes import BEAMS, Family, Process

INSTALL = "micromamba create -y -p ./.generators -c conda-forge delphes=3.5.1 pythia8=8.312"
STOCK_CARDS = {
    "single_lepton": "delphes_card_CMS_PileUp.tcl",
    "dilepton": "delphes_card_CMS.tcl",
    "dijet": "delphes_card_CMS.tcl",
}
PILEUP_EVENTS = 10_000
MAX_TRIES = 100_000  # Pythia events per batch, after which a process counts as unselectable


def seed_settings(seed: int) -> tuple[str, ...]:
    return ("Random:setSeed = on", f"Random:seed = {seed}")


@dataclass(frozen=True)
class Generators:
    prefix: Path

    @classmethod
    def find(cls) -> Self:
        """Look in $HEPQML_GENERATORS if it is set; otherwise in ./.generators, then on the PATH."""
        chosen = os.environ.get("HEPQML_GENERATORS")
        folders = [Path(chosen, "bin")] if chosen else [".generators/bin", *os.get_exec_path()]
        program = shutil.which("DelphesHepMC3", path=os.pathsep.join(map(str, folders)))
        if (
            program is None
            or not Path(program).parent.with_name("share").joinpath("Pythia8").is_dir()
        ):
            raise InputError(
                f"Pythia and Delphes were not found. Install them with\n  {INSTALL}\n"
                "or set HEPQML_GENERATORS to a conda environment that has them."
            )
        return cls(Path(program).absolute().parents[1])

    def versions(self) -> dict[str, str]:
        records = self.prefix / "conda-meta"  # files are named NAME-VERSION-BUILD.json
        return {
            name: path.stem.split("-")[1]
            for name in ("pythia8", "delphes")
            for path in records.glob(f"{name}-[0-9]*.json")
        }

    def run(self, program: str | Path, *arguments: str | Path, folder: Path) -> None:
        # The caller's Python settings would point the generators' Python at foreign packages.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        environment["PYTHIA8DATA"] = str(self.prefix / "share/Pythia8/xmldoc")
        # Delphes 3.5.1's calorimeter reads past the end of a vector, and crashes if that lies at
        # the top of the heap. The value only sets the towers' pile-up flag, which goes unused.
        environment["MALLOC_TOP_PAD_"] = str(256 << 20)
        done = subprocess.run(
            [self.prefix / "bin" / program, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            # ROOT complains at every start about a compiler that it does not need.
            errors = done.stderr.rpartition("With exit code 0")[2]
            last_lines = (done.stdout + errors).strip().splitlines()[-3:]
            raise InputError("the generator stopped:\n" + "\n".join(last_lines))

    def pythia(
        self, process: Process, seed: int, events: int, folder: Path
    ) -> dict[str, np.ndarray]:
        """About `events` events that pass the process's filters, as pythia_worker stores them."""
        job = asdict(process) | {
            "settings": [*BEAMS, *process.settings, *seed_settings(seed)],
            "events": events,
            "max_tries": MAX_TRIES,
        }
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        worker = Path(__file__).with_name("pythia_worker.py")
        self.run("python", worker, "job.json", "particles.npz", folder=folder)
        with np.load(folder / "particles.npz") as stored:
            return dict(stored)

    def delphes(
        self, family: Family, batch: dict[str, np.ndarray], seed: int, folder: Path
    ) -> Path:
        """Pass a batch through the detector, and return the ROOT file."""
        write_hepmc(batch, folder / "events.hepmc")
        self.write_card(family, seed, folder)
        if family == "single_lepton":
            (folder / "MinBias.pileup").symlink_to(self.pileup())
        self.run("DelphesHepMC3", "card.tcl", "events.root", "events.hepmc", folder=folder)
        return folder / "events.root"

    def write_card(self, family: Family, seed: int, folder: Path) -> None:
        stock = (self.prefix / "cards" / STOCK_CARDS[family]).read_text(encoding="utf-8")
        card = f"{stock}\n{card_changes(family)}\nset RandomSeed {seed}\n"
        (folder / "card.tcl").write_text(card, encoding="utf-8")

    def particle_flow(
        self, process: Process, seed: int, events: int, folder: Path
    ) -> dict[str, np.ndarray]:
        """The particle-flow candidates (pT, eta, phi) of `events` events with a hard jet."""
        settings = ("Print:quiet = on", *BEAMS, *process.settings, *seed_settings(seed))
        (folder / "job.cmnd").write_text("\n".join(settings), encoding="utf-8")
        self.write_card("dijet", seed, folder)
        numbers = (events, MAX_TRIES, *(process.filters.parton_jet or (0, 0)), MIN_LEADING_PT)
        self.run(self.compiled(), "job.cmnd", "card.tcl", *map(str, numbers), folder=folder)
        number, pt_hat, counts = np.fromfile(folder / "events.bin").reshape(-1, 3).T
        if not len(number):
            raise InputError(f"none of {MAX_TRIES:,} events can pass the selection")
        tried, cross_section = np.fromfile(folder / "totals.bin")
        return {
            "particles": np.fromfile(folder / "particles.bin").reshape(-1, 3),
            "counts": counts.astype(int),
            "number": number.astype(int),
            "pt_hat": pt_hat,
            "tried": tried,
            "cross_section": cross_section,
        }

    def compiled(self) -> Path:
        """The program particle_flow.cc, built once by the generators' compiler and then cached."""
        source = Path(__file__).with_name("particle_flow.cc")
        key = hashlib.sha256(source.read_bytes() + f"{self}{self.versions()}".encode()).hexdigest()
        program = cache_folder() / f"particle-flow-{key[:16]}"
        if not program.exists():
            compiler = next(self.prefix.glob("bin/*++"), None)
            if compiler is None:
                raise InputError(f"{self.prefix} has no C++ compiler. Install it with\n  {INSTALL}")
            lib = self.prefix / "lib"
            options = ("-O2", "-std=c++20", f"-I{self.prefix}/include", f"-L{lib}")
            linked = (f"-Wl,-rpath,{lib}", "-lpythia8", "-lDelphes", "-lCore", "-lPhysics")
            with replacing(program) as scratch:
                self.run(compiler, source, "-o", scratch, *options, *linked, folder=program.parent)
                scratch.chmod(0o755)
        return program

    def pileup(self) -> Path:
        """The minimum-bias collisions that all samples overlay, made once and then cached."""
        name = f"minimum-bias-{PILEUP_EVENTS}-pythia-{self.versions()['pythia8']}.pileup"
        library = cache_folder() / name
        if not library.exists():
            settings = (
                *BEAMS,
                *seed_settings(1),
                "SoftQCD:inelastic = on",
                f"Main:numberOfEvents = {PILEUP_EVENTS}",
            )
            with TemporaryDirectory() as temporary, replacing(library) as scratch:
                folder = Path(temporary)
                (folder / "pileup.cmnd").write_text("\n".join(settings), encoding="utf-8")
                card = self.prefix / "cards/converter_card.tcl"
                self.run("DelphesPythia8", card, "pileup.cmnd", "pileup.root", folder=folder)
                self.run("root2pileup", scratch, "pileup.root", folder=folder)
        return library


def card_changes(family: Family) -> str:
    return files("hepqml.simulate").joinpath(f"cards/{family}.tcl").read_text(encoding="utf-8")


def write_hepmc(batch: dict[str, np.ndarray], path: Path) -> None:
    """Write particles without their history: one placeholder parent stands at each vertex."""
    tables = np.split(batch["particles"], np.cumsum(batch["counts"])[:-1])
    with pyhepmc.open(path, "w", precision=8) as file:
        for number, particles in enumerate(tables):
            # Ordered by time, as Delphes takes the first particle's position for the collision's.
            places, vertex = np.unique(particles[:, [10, 7, 8, 9]], axis=0, return_inverse=True)
            order = np.argsort(vertex, kind="stable")
            placeholders = np.zeros((len(places), particles.shape[1]))
            placeholders[:, 0] = 90
            pid, final, *momentum, x, y, z, t = np.vstack([placeholders, particles[order]]).T
            parents = np.zeros((len(pid), 2), dtype=int)
            parents[len(places) :] = vertex[order, None] + 1
            event, status = pyhepmc.GenEvent(), np.where(final, 1, 2)
            event.from_hepevt(number, *momentum, pid, status, parents, vx=x, vy=y, vz=z, vt=t)
            file.write(event)
