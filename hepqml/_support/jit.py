"""Numba's compiler, safe to call first from several threads at once."""

from functools import partial

import numba
from numba.core import entrypoints

# Numba would load other packages' extensions on the first call, outside its lock. Those of awkward
# then change the operators under another thread's compilation, which fails with a KeyError.
entrypoints.init_all()

njit = partial(numba.njit, cache=True, nogil=True, error_model="numpy")
# For a function that only compiled code calls. It compiles sooner, but Python must not call it.
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(inline="always")
