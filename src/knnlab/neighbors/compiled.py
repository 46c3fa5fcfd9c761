"""How the inner loops are compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# Compiled code works in arrays that its caller allocates, so it needs no reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INLINED: Any = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from|import) (knnlab[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, cache it on disk, and run it without the GIL."""
    # numba's cache watches only the function's own file. With a hash of the imported files in the
    # function's name, an edit of one of those recompiles it too.
    function.__qualname__ += f"_{_version(function.__module__)}"
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)


@cache
def _version(module: str) -> str:
    """A hash of the module's source, and of all knnlab's that it imports, even indirectly."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = _ROOT / f"{name.replace('.', '/')}.py"
        if name not in sources and file.is_file():
            sources[name] = file.read_text(encoding="utf-8")
            for home, names in _IMPORT.findall(sources[name]):
                waiting += [home, *(f"{home}.{word}" for word in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:8]


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function into the kernels that call it."""
    return numba.njit(**_INLINED)(function)


def frozen(array: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a read-only C-ordered view, so that one compilation also serves memory maps."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view
