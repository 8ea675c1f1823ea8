"""Numba's compiler, with the package's settings."""

from functools import partial
from typing import Any

import numba
from numba.core import entrypoints
from numba.core.compiler_lock import global_compiler_lock


def njit(function: Any = None, **options: Any) -> Any:
    """Compile at the first call, and cache the code. It runs without Python's global lock."""
    if function is None:
        return partial(njit, **options)
    compiled = numba.njit(
        function, **{"cache": True, "nogil": True, "error_model": "numpy"} | options
    )
    compiled._compile_for_args = partial(_without_extensions, compiled._compile_for_args)
    return compiled


def _without_extensions(compile_for: Any, *arguments: Any) -> Any:
    """Leave other packages' Numba extensions for the first function of theirs or the user's.

    They take over a second to load. Numba would also load them outside its lock, and so change the
    operators under another thread's compilation.
    """
    with global_compiler_lock:
        loaded, entrypoints._already_initialized = entrypoints._already_initialized, True
        try:
            return compile_for(*arguments)
        finally:
            entrypoints._already_initialized = loaded


# For a function that only compiled code calls. It compiles sooner, but Python must not call it.
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(inline="always")
