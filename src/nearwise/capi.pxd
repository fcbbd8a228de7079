"""nearwise's C API for Cython. Compile with ``nearwise.get_include()``; nearwise.h there documents each function."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "nearwise.h":
    enum:
        NW_API_MAJOR
        NW_API_MINOR

    const char* NW_CAPSULE_NAME

    ctypedef enum nw_status:
        NW_OK
        NW_BAD_ARGUMENT
        NW_BAD_VALUE
        NW_NO_MEMORY
        NW_TOO_SMALL

    ctypedef enum nw_dtype:
        NW_UINT8
        NW_FLOAT16
        NW_FLOAT32
        NW_FLOAT64

    ctypedef struct nw_matrix:
        const void* data
        nw_dtype dtype
        int64_t rows
        int64_t columns
        int64_t row_stride
        int64_t column_stride

    ctypedef struct nw_index
    ctypedef struct nw_workspace

    ctypedef struct nw_api:
        int32_t major
        int32_t minor
        nw_index* (*open_index)(object) except NULL
        void (*close_index)(nw_index*) noexcept
        const char* (*describe)(nw_status) noexcept nogil
        int64_t (*index_rows)(const nw_index*) noexcept nogil
        int64_t (*index_columns)(const nw_index*) noexcept nogil
        nw_workspace* (*new_workspace)() noexcept nogil
        void (*free_workspace)(nw_workspace*) noexcept nogil
        nw_status (*nearest)(
            nw_workspace*, const nw_index*, const nw_matrix*, int64_t, double*, int64_t*
        ) noexcept nogil
        nw_status (*within)(
            nw_workspace*, const nw_index*, const nw_matrix*, double, int64_t, int64_t*, double*, int64_t*
        ) noexcept nogil
        nw_status (*squared_distances)(
            nw_workspace*, const nw_matrix*, const nw_matrix*, nw_dtype, void*
        ) noexcept nogil
        nw_status (*top_k)(nw_workspace*, const nw_matrix*, int64_t, int, void*, int64_t*) noexcept nogil
        nw_status (*assign)(nw_workspace*, const nw_matrix*, const nw_matrix*, int32_t*, double*) noexcept nogil

    nw_matrix nw_rows(const void* data, nw_dtype dtype, int64_t rows, int64_t columns) noexcept nogil
    const nw_api* nw_import() except NULL
