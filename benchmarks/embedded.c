/* Queries through the C API, so many to a call. test_embedding.py builds and times it. */
#include <nearwise.h>

int query_in_calls_of(int64_t size, PyObject *source, const double *queries, int64_t count, int64_t k, double *distances,
                      int64_t *indices) {
    const nw_api *nw = nw_import();
    nw_index *index = nw->open_index(source);
    nw_workspace *workspace = nw->new_workspace();
    int64_t columns = nw->index_columns(index);
    int failures = 0;
    for (int64_t i = 0; i < count; i += size) {
        nw_matrix rows = nw_rows(queries + i * columns, NW_FLOAT64, size < count - i ? size : count - i, columns);
        failures += nw->nearest(workspace, index, &rows, k, distances + i * k, indices + i * k) != NW_OK;
    }
    nw->free_workspace(workspace);
    nw->close_index(index);
    return failures;
}
