"""How this package compiles its inner loops.

numba's cache notices edits only in the file of the function it compiled, so a kernel calls no
kernel from another file.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, cache it on disk, and run it without the GIL."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**options)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return numba.njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )(function)


def frozen(array: ArrayLike, dtype: DTypeLike = None) -> np.ndarray:
    """Return a read-only C-ordered view, so that one compilation also serves memory maps."""
    view = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view
