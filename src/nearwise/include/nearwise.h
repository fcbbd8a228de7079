/* nearwise's C API: exact searches that compiled code can call without the GIL. docs/embedding.md is the manual.
 *
 * Nothing is linked. nw_import() fetches a table of functions from the installed package, and every call goes through
 * it. Calls run on the calling thread, write only to memory that the caller owns, and return a status.
 */
#ifndef NEARWISE_H
#define NEARWISE_H

#include <Python.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Code built with this header runs with any table of the same major version and at least this minor one.
 * A minor version only appends functions. */
#define NW_API_MAJOR 1
#define NW_API_MINOR 0
#define NW_CAPSULE_NAME "nearwise._core.capi.table"

typedef enum {
    NW_OK = 0,
    NW_BAD_ARGUMENT = 1, /* a null pointer, or a wrong shape, dtype, alignment, k or radius */
    NW_BAD_VALUE = 2,    /* NaN, infinity, or a value that the Python interface refuses too */
    NW_NO_MEMORY = 3,
    NW_TOO_SMALL = 4 /* there are more hits than the capacity */
} nw_status;

typedef enum { NW_UINT8 = 1, NW_FLOAT16 = 2, NW_FLOAT32 = 3, NW_FLOAT64 = 4 } nw_dtype;

/* A view of rows. Strides are in bytes, and may be negative. Values must be aligned. */
typedef struct {
    const void *data;
    nw_dtype dtype;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} nw_matrix;

/* An index as it was when it was opened. Any number of threads may search it at once. */
typedef struct nw_index nw_index;

/* Scratch memory, kept from call to call. It serves one thread at a time. */
typedef struct nw_workspace nw_workspace;

typedef struct {
    int32_t major, minor;

    /* These two need the GIL. open_index returns NULL, with an exception set, unless given a nearwise index. */
    nw_index *(*open_index)(PyObject *index);
    void (*close_index)(nw_index *index);

    /* The rest do not. Outputs are dense, row after row. After a failure their contents are undefined. */
    const char *(*describe)(nw_status status);
    int64_t (*index_rows)(const nw_index *index);
    int64_t (*index_columns)(const nw_index *index);
    nw_workspace *(*new_workspace)(void); /* NULL if memory ran out */
    void (*free_workspace)(nw_workspace *workspace);

    /* As index.query: k distances and row numbers for each query, nearest first. */
    nw_status (*nearest)(nw_workspace *workspace, const nw_index *index, const nw_matrix *queries, int64_t k,
                         double *distances, int64_t *indices);

    /* As index.query_radius. Query i's hits lie from offsets[i] to offsets[i + 1]. The offsets are right even after
     * NW_TOO_SMALL, so their last tells the capacity that is needed. With a capacity of 0, the two arrays may be NULL. */
    nw_status (*within)(nw_workspace *workspace, const nw_index *index, const nw_matrix *queries, double radius,
                        int64_t capacity, int64_t *offsets, double *distances, int64_t *indices);

    /* As pairwise_distances with "sqeuclidean". The output may be NW_FLOAT64, or NW_FLOAT32 if x and y are float32
     * or float16. */
    nw_status (*squared_distances)(nw_workspace *workspace, const nw_matrix *x, const nw_matrix *y, nw_dtype dtype,
                                   void *out);

    /* As topk: the k least, or largest, values of each row, in that row's dtype, and their places. */
    nw_status (*top_k)(nw_workspace *workspace, const nw_matrix *array, int64_t k, int largest, void *values,
                       int64_t *places);

    /* As KMeans.predict: the number of each point's nearest centre. squared_distances may be NULL. */
    nw_status (*assign)(nw_workspace *workspace, const nw_matrix *points, const nw_matrix *centres, int32_t *labels,
                        double *squared_distances);
} nw_api;

/* A view of dense rows. */
static inline nw_matrix nw_rows(const void *data, nw_dtype dtype, int64_t rows, int64_t columns) {
    int64_t size = (int64_t)1 << (dtype - 1);
    nw_matrix matrix = {data, dtype, rows, columns, columns * size, size};
    return matrix;
}

/* Call this once, with the GIL. Returns the table, which lasts as long as the process, or NULL with an exception set. */
static inline const nw_api *nw_import(void) {
    PyObject *module = PyImport_ImportModule("nearwise._core.capi");
    const nw_api *api = module ? (const nw_api *)PyCapsule_Import(NW_CAPSULE_NAME, 0) : NULL;
    Py_XDECREF(module);
    if (api && (api->major != NW_API_MAJOR || api->minor < NW_API_MINOR)) {
        PyErr_Format(PyExc_ImportError,
                     "this module was built for version %d.%d of nearwise's C API, but the installed nearwise has "
                     "%d.%d: rebuild the module, or install the nearwise that it was built with",
                     NW_API_MAJOR, NW_API_MINOR, (int)api->major, (int)api->minor);
        return NULL;
    }
    return api;
}

#ifdef __cplusplus
}
#endif
#endif
