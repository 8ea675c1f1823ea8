"""How much memory this process may still take, so that what cannot fit is refused at once."""

from collections.abc import Iterator
from contextlib import suppress
from math import log10
from pathlib import Path

import psutil

from hepqml.errors import InputError

ALWAYS_FITS = 1 << 25  # bytes; reading the limits would take longer than a job this small
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name in cgroup v2 and v1: the limit, the use, and the cache within that use.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_memory() -> int:
    """The free bytes, within the limits of `ulimit`, a container or a batch system."""
    return max(0, min([psutil.virtual_memory().available, *_under_ulimit(), *_under_cgroups()]))


def fits_in_memory(size: int) -> bool:
    """Whether `size` bytes can be allocated."""
    return size < ALWAYS_FITS or size < free_memory()


def require_memory(size: int, what: str, advice: str) -> None:
    """Raise an InputError unless `size` bytes are free. `what` is the subject of its message."""
    if not fits_in_memory(size):
        amount = f"{size / 1e9:,.1f} GB" if size < 1e15 else f"about 10^{log10(size) - 9:.0f} GB"
        raise InputError(
            f"{what} would need {amount} of memory, but only {free_memory() / 1e9:,.1f} GB are "
            f"free. {advice}"
        )


def _under_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _under_cgroups() -> Iterator[int]:
    """The limit of any enclosing group counts. The kernel gives up its file cache on demand."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit, usage, cache = CGROUP_FILES[controller]
        for group in (Path(path), *Path(path).parents):
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # the group is not visible, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + sum(int(counts[name]) for name in cache)
