"""Running one notebook under papermill, in the caller's own Python."""

import logging
import os
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from ipykernel.kernelspec import make_ipkernel_cmd
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop
from nbclient.exceptions import DeadKernelError
from papermill.exceptions import PapermillExecutionError
from tqdm import tqdm
from traitlets import Int
from traitlets.config import Config

from hepqml._support import GC_THRESHOLD
from hepqml.run.parameters import read_notebook

OUR_ERRORS = ("InputError", "DeviceError")  # their messages say it all


class OwnKernel(AsyncKernelManager):
    """Starts this interpreter, whichever kernel the notebook names."""

    threads = Int(0).tag(config=True)  # 0 leaves it every core

    @property
    def kernel_spec(self) -> KernelSpec:
        limits = {"OMP_NUM_THREADS": str(self.threads), "LOKY_MAX_CPU_COUNT": str(self.threads)}
        first_lines = f"import gc; gc.set_threshold({GC_THRESHOLD}); del gc"
        # Jupyter interrupts a kernel in order to stop it, which a busy one logs as an error.
        options = ["--log-level=CRITICAL", "-c", first_lines]
        command = make_ipkernel_cmd(executable=sys.executable, extra_arguments=options)
        return KernelSpec(argv=command, language="python", env=limits if self.threads else {})


class Progress:
    """A bar over the cells that also shows the section, or the kernel's own progress line."""

    def __init__(self, bar: tqdm) -> None:
        self.bar, self.cell, self.section = bar, 0, ""
        self.started: list[Any] = []

    def start_cell(self, cell: Any, cell_index: int) -> None:
        self.started.append(cell)
        # Cells are numbered as in the notebook that the user has, which lacks the injected one.
        self.cell += "injected-parameters" not in cell.metadata.get("tags", ())
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            self.section = cell.source.splitlines()[0].removeprefix("## ")
        self.bar.set_postfix_str(self.section, refresh=False)
        self.bar.update(self.cell - self.bar.n)

    def write(self, text: str) -> None:
        if text.startswith("\r") and (line := text.split("\r")[-1].strip()):
            self.bar.set_postfix_str(line)

    def flush(self) -> None:
        """papermill expects a file."""


def execute(
    notebook: Path, executed: Path, parameters: dict[str, Any], threads: int = 0
) -> str | None:
    """Write the executed notebook. If it fails, return the cell and the cause."""
    # papermill would warn of parameters that its own parser misses, and echo every stream.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    bar = tqdm(
        total=len(read_notebook(notebook).cells),
        desc=notebook.stem,
        bar_format="{desc}: {n}/{total} cells |{bar:20}| {elapsed}{postfix}",
    )
    progress = Progress(bar)
    templates = notebook, executed  # papermill would fill in whatever stands in braces
    # Jupyter would leave this thread's event loop open.
    with bar, closing(ensure_event_loop()), TemporaryDirectory() as sockets:
        config = Config(OwnKernel={"threads": threads})
        if os.name == "posix":  # with sockets in a private folder, no two runs race for a port
            config.OwnKernel.update(transport="ipc", ip=f"{sockets}/kernel")
        try:
            papermill.execute_notebook(
                *(str(path).replace("{", "{{").replace("}", "}}") for path in templates),
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,  # that would check the notebook each time
                stderr_file=progress,
                config=config,
                kernel_manager_class=OwnKernel,
                on_cell_start=progress.start_cell,
            )
        except PapermillExecutionError as error:
            cause = error.evalue if error.ename in OUR_ERRORS else f"{error.ename}: {error.evalue}"
        except DeadKernelError:  # papermill then writes no notebook
            nbformat.write(nbformat.v4.new_notebook(cells=progress.started), executed)
            cause = "the kernel died, which most often means that memory ran out"
        else:
            bar.set_postfix_str("done")
            return None
    section = f' ("{progress.section}")' if progress.section else ""
    return f"cell {progress.cell}{section}: {cause}"
