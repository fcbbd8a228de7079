"""The table of nearwise.h through ctypes, written from the header as a foreign caller would."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_double, c_int, c_int32, c_int64, c_void_p, py_object

import numpy as np
from nearwise._core import capi

OK, BAD_ARGUMENT, BAD_VALUE, NO_MEMORY, TOO_SMALL = range(5)
DTYPES = {"B": 1, "e": 2, "f": 3, "d": 4}


class Matrix(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("dtype", c_int),
        *((name, c_int64) for name in ("rows", "columns", "row_stride", "column_stride")),
    ]


class Rows:
    @staticmethod
    def from_param(array):
        return (
            None
            if array is None
            else ctypes.pointer(
                Matrix(array.ctypes.data, DTYPES.get(array.dtype.char, 0), *array.shape, *array.strides)
            )
        )


class Out:
    @staticmethod
    def from_param(array):
        return c_void_p(None if array is None else array.ctypes.data)


class Table(ctypes.Structure):
    _fields_ = [
        ("major", c_int32),
        ("minor", c_int32),
        ("open_index", PYFUNCTYPE(c_void_p, py_object)),
        ("close_index", PYFUNCTYPE(None, c_void_p)),
        ("describe", CFUNCTYPE(c_char_p, c_int)),
        ("index_rows", CFUNCTYPE(c_int64, c_void_p)),
        ("index_columns", CFUNCTYPE(c_int64, c_void_p)),
        ("new_workspace", CFUNCTYPE(c_void_p)),
        ("free_workspace", CFUNCTYPE(None, c_void_p)),
        ("nearest", CFUNCTYPE(c_int, c_void_p, c_void_p, Rows, c_int64, Out, Out)),
        ("within", CFUNCTYPE(c_int, c_void_p, c_void_p, Rows, c_double, c_int64, Out, Out, Out)),
        ("squared_distances", CFUNCTYPE(c_int, c_void_p, Rows, Rows, c_int, Out)),
        ("top_k", CFUNCTYPE(c_int, c_void_p, Rows, c_int64, c_int, Out, Out)),
        ("assign", CFUNCTYPE(c_int, c_void_p, Rows, Rows, Out, Out)),
    ]


_open_capsule = PYFUNCTYPE(POINTER(Table), py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
api = _open_capsule(capi.table, b"nearwise._core.capi.table").contents


def nearest(workspace, handle, queries, k):
    found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    assert api.nearest(workspace, handle, queries, k, *found) == OK
    return found
