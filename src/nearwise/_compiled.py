"""Recognising a compiled distance function, and checking its signature: calling a wrong one could crash."""

import ctypes
import re
from typing import Any, NamedTuple

from nearwise._core import engine_rerank

SIGNATURE = "double (double *query, double *row, int64_t columns), with an optional void *data"
_SPELLED = re.compile(
    r"double\(double\*,double\*,(?:int64_t|intptr_t|npy_intp|npy_int64|Py_ssize_t|ssize_t|longlong|(long))(,void\*)?\)"
)
_ROW = ctypes.POINTER(ctypes.c_double)


class Compiled(NamedTuple):
    address: int
    takes_data: bool
    data: int = 0


def as_compiled(distance: Any) -> Compiled | None:
    """Of a capsule, a SciPy LowLevelCallable, a ctypes function or a numba cfunc. None for anything else."""
    if type(distance).__name__ == "LowLevelCallable":
        distance = tuple.__getitem__(distance, 0)
    if type(distance).__name__ == "PyCapsule":
        signature, address, data = engine_rerank.open_capsule(distance)
        spelled = _SPELLED.fullmatch(re.sub(r"\bconst\b|\s", "", signature))
        if not spelled or (spelled[1] and ctypes.sizeof(ctypes.c_long) < 8):
            raise TypeError(f"a compiled distance must be {SIGNATURE}, but this capsule is named {signature!r}")
        return Compiled(address, bool(spelled[2]), data)
    function = getattr(distance, "ctypes", distance)
    if not hasattr(function, "argtypes"):
        return None
    given = tuple(function.argtypes or ())
    if function.restype is not ctypes.c_double or given not in [
        (_ROW, _ROW, ctypes.c_int64, *last) for last in ((), (ctypes.c_void_p,))
    ]:
        found = f"{getattr(function.restype, '__name__', None)} ({', '.join(kind.__name__ for kind in given)})"
        raise TypeError(f"a compiled distance must be {SIGNATURE}, but this one's restype and argtypes are {found}")
    if not function:
        raise ValueError("the compiled distance is a null pointer")
    return Compiled(ctypes.cast(function, ctypes.c_void_p).value or 0, len(given) == 4)
