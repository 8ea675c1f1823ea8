"""Commands that need only Python 3.11. Each sets up .venv from requirements.lock first."""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).absolute().parent
VENV, LOCK = ROOT / ".venv", ROOT / "requirements.lock"
BENCHMARKS = "kernel circuits vqc emulation cnn scale geometry reading resonance interfaces"


def call(module: str, *arguments: str | Path) -> None:
    command = [VENV / "bin" / "python", "-m", module, *arguments]
    if status := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install() -> None:
    """set up .venv, and do nothing else"""
    stamp = VENV / "installed"
    state = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    digest = hashlib.sha256(state).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    print("Installing into .venv, which takes a few minutes.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=True)
    options = ("--quiet", "--disable-pip-version-check")
    call("pip", "install", *options, "--no-deps", "--requirement", LOCK, "--editable", ".")
    call("pip", "install", *options, "--constraint", LOCK, "torch")  # what its build needs
    stamp.write_text(digest)


def demo() -> None:
    """run notebooks 01, 02 and 04, and say where the reports are"""
    call("hepqml", "run", "01", "02", "04")


def test() -> None:
    """run ruff, mypy, pytest and nbval"""
    call("ruff", "check")
    call("ruff", "format", "--check")
    call("mypy")
    call("pytest")


def benchmark() -> None:
    """install the peers, and time hepqml beside them"""
    call("pip", "install", "--quiet", "--constraint", LOCK, "-r", "benchmarks/requirements.txt")
    for name in BENCHMARKS.split():
        call(f"benchmarks.{name}")


def api() -> None:
    """build the API reference from the docstrings, as build/api/index.html"""
    call("docs.api", "build/api")


def refresh() -> None:
    """store the quick runs' outputs in the notebooks, and their tables in tests/reference"""
    with TemporaryDirectory() as temporary:
        call("hepqml", "run", "--out", temporary)
        for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
            results = Path(temporary, notebook.stem)
            store_outputs(results / notebook.name, notebook)
            for table in (ROOT / "tests" / "reference" / notebook.stem).glob("*.csv"):
                shutil.copyfile(results / table.name, table)


def store_outputs(executed: Path, notebook: Path) -> None:
    """Copy the outputs alone: papermill's metadata and stderr name this machine's folders."""
    ran = {cell["id"]: cell for cell in json.loads(executed.read_bytes())["cells"]}
    stored = json.loads(notebook.read_bytes())
    for count, cell in enumerate((c for c in stored["cells"] if c["cell_type"] == "code"), 1):
        outputs = [o for o in ran[cell["id"]]["outputs"] if o.get("name") != "stderr"]
        cell.update(execution_count=count, outputs=outputs)
    text = json.dumps(stored, indent=1, sort_keys=True, ensure_ascii=False)
    notebook.write_text(text + "\n", encoding="utf-8")


def lock() -> None:
    """bring requirements.lock in line with pyproject.toml"""
    options = ("--universal", "--python-version=3.11", "--no-header", "--no-annotate", "--quiet")
    call("uv", "pip", "compile", "pyproject.toml", "--all-extras", *options, "-o", LOCK)
    # Only torch's GPU builds need these, and each pins its own.
    lines = LOCK.read_text().splitlines(keepends=True)
    LOCK.write_text("".join(s for s in lines if not s.startswith(("cuda-", "nvidia-", "triton"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for task in (demo, test, install, benchmark, api, refresh, lock):
        commands.add_parser(task.__name__, help=task.__doc__).set_defaults(task=task)
    task = parser.parse_args().task
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        sys.exit(f"hepqml needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    install()
    task()


if __name__ == "__main__":
    main()
