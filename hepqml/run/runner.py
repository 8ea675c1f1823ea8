"""`hepqml run`: check everything, execute each notebook, and publish its folder of results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from joblib import cpu_count
from papermill.iorw import local_file_io_cwd

from hepqml._support.files import checksum
from hepqml.errors import InputError
from hepqml.run import scans, shipped
from hepqml.run.execute import execute
from hepqml.run.index import require_free_index, write_index
from hepqml.run.parameters import declared_parameters, read_parameter_file, require_known
from hepqml.run.provenance import FILE, read_provenance, update_provenance
from hepqml.run.publishing import own_files, publish, require_free, seal, withdraw
from hepqml.run.report import write_report

OUTPUT = "output_dir"  # the parameter that tells a notebook where its tables and figures go


@dataclass(frozen=True)
class Job:
    notebook: Path
    defaults: dict[str, Any]
    given: dict[str, Any]
    unused: list[str]  # given for the other notebooks of the run
    scanned: dict[str, Any]

    @property
    def name(self) -> str:
        return scans.folder_name(self.notebook.stem, self.scanned)

    @property
    def parameters(self) -> dict[str, Any]:
        return {k: v for k, v in (self.defaults | self.given).items() if k != OUTPUT}


def plan(
    names: Sequence[str],
    params: str | None,
    overrides: Mapping[str, Any],
    scan: Mapping[str, Sequence[Any]] | None = None,
) -> list[Job]:
    """Return the jobs, each with those of the given parameters that its notebook declares."""
    paths = list(dict.fromkeys(map(shipped.find_notebook, names))) or shipped.notebooks()
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("two of the notebooks have the same name, and would share their results")
    declared, scan = {path: declared_parameters(path) for path in paths}, scan or {}
    common = {} if params in (None, "paper") else read_parameter_file(Path(str(params)))
    require_known([*common, *overrides, *scan], declared)
    if OUTPUT in {*common, *overrides, *scan}:
        raise InputError(f"hepqml run sets {OUTPUT} itself; choose the folder with --out")
    for name in scan:
        if not scan[name] or name in overrides:
            raise InputError(f"--scan {name} needs at least one value, and no -p {name} beside it")

    jobs = {}
    for path, parameters in declared.items():
        paper = read_parameter_file(shipped.paper_parameters(path)) if params == "paper" else {}
        require_known(list(paper), {path: parameters})
        # An executed notebook keeps the values that it was run with.
        injected = declared_parameters(path, "injected-parameters")
        earlier = {n: p.default for n, p in injected.items() if n in parameters and n != OUTPUT}
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        for point in product(*scan.values()):
            values = earlier | paper | common | {**overrides} | dict(zip(scan, point, strict=True))
            try:
                given = {n: parameters[n].accept(v) for n, v in values.items() if n in parameters}
            except InputError as error:
                raise InputError(f"{path.stem}: {error}") from None
            unused = [name for name in values if name not in given]
            job = Job(path, defaults, given, unused, {n: given[n] for n in scan if n in given})
            jobs[job.name] = job
    return list(jobs.values())


def run(jobs: Sequence[Job], out: Path, workers: int = 1) -> list[str]:
    """Run all the jobs, even if some fail, and return one message per failure."""
    if workers < 1:
        raise InputError("--jobs must be at least 1")
    require_free_index(out, scan=any(job.scanned for job in jobs))
    for job in jobs:
        adopt_notebook(job.notebook, folder := out / job.name)
        earlier = read_provenance(folder).get("files", [])
        require_free(folder, [*earlier, FILE, "report.html", job.notebook.name], [])
    out.mkdir(parents=True, exist_ok=True)
    workers = min(workers, len(jobs))
    threads = max(1, cpu_count() // workers) if workers > 1 else 0
    failures = []
    # papermill keeps one working folder for all threads, which might not restore it in order.
    with local_file_io_cwd(), ThreadPool(workers) as pool:
        for failure in pool.imap(lambda job: run_one(job, out, threads), jobs):
            failures += [failure] if failure else []
            write_index(out)
    return failures


def adopt_notebook(notebook: Path, folder: Path) -> None:
    """Let an executed notebook be edited and run in its place: the new one keeps the edits."""
    record = read_provenance(folder)
    if notebook.name in record.get("checksums", ()) and notebook.parent.samefile(folder):
        sums = record["checksums"] | {notebook.name: checksum(notebook)}
        update_provenance(folder, checksums=sums)


def run_one(job: Job, out: Path, threads: int) -> str | None:
    folder, failed = out / job.name, out / f"{job.name}.failed"
    inputs = scans.inputs_hash(job.notebook, job.parameters) if job.scanned else None
    earlier = read_provenance(folder)
    if inputs and earlier.get("inputs") == inputs and {*earlier["files"]} <= own_files(folder):
        return None
    # Results gather out of sight, so those of an earlier run stay whole until these are complete.
    with TemporaryDirectory(dir=out, prefix=".running-") as temporary:
        staging = Path(temporary).absolute()
        injected = job.given | ({OUTPUT: str(staging)} if OUTPUT in job.defaults else {})
        failure = execute(job.notebook, executed := staging / job.notebook.name, injected, threads)
        # Whoever opens the executed notebook and runs it should not write to the hidden folder.
        hidden, lasting = (json.dumps(str(p), ensure_ascii=False)[1:-1] for p in (staging, folder))
        executed.write_bytes(executed.read_bytes().replace(hidden.encode(), lasting.encode()))
        update_provenance(
            staging,
            notebook=job.notebook.stem,
            date=date.today().isoformat(),
            parameters=job.parameters,
            scanned=list(job.scanned),
            inputs=inputs,
        )
        if not failure:
            try:
                finish(staging, folder, None)
            except InputError as error:
                failure = f"saving its results: {error}"
        if failure:
            finish(staging, failed, failure)
            return f"{job.name} failed in {failure}\n  What it finished is in {failed}"
    withdraw(failed)
    return None


def finish(staging: Path, folder: Path, failure: str | None) -> None:
    update_provenance(staging, failure=failure)
    write_report(staging)
    seal(staging, (path.relative_to(staging).as_posix() for path in staging.rglob("*")))
    publish(staging, folder)
