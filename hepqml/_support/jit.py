"""Numba's compiler, safe to call first from several threads at once."""

from numba import njit
from numba.core import entrypoints

# Numba would load other packages' extensions on the first call, outside its lock. Those of awkward
# then change the operators under another thread's compilation, which fails with a KeyError.
entrypoints.init_all()

__all__ = ["njit"]
