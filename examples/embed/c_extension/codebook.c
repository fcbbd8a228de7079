/* A vector quantiser in plain C: codebook.encode(points, centres) gives the number of each point's nearest centre. */
#include <nearwise.h>

static const nw_api *nw;

/* A converter for PyArg_ParseTuple: any two-dimensional buffer of float32. Given no object, it cleans up. */
static int as_rows(PyObject *object, void *address) {
    Py_buffer *buffer = address;
    if (object && PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) < 0) return 0;
    if (object && buffer->ndim == 2 && strcmp(buffer->format, "f") == 0) return Py_CLEANUP_SUPPORTED;
    if (object) PyErr_SetString(PyExc_TypeError, "expected rows of float32");
    PyBuffer_Release(buffer);
    return 0;
}

static nw_matrix view(const Py_buffer *buffer) {
    return (nw_matrix){buffer->buf, NW_FLOAT32, buffer->shape[0], buffer->shape[1], buffer->strides[0], buffer->strides[1]};
}

/* Returns the numbers as bytes that hold int32. */
static PyObject *encode(PyObject *module, PyObject *arguments) {
    Py_buffer first, second;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_rows, &first, as_rows, &second)) return NULL;
    nw_matrix points = view(&first), centres = view(&second);
    PyObject *codes = PyBytes_FromStringAndSize(NULL, points.rows * sizeof(int32_t));
    if (codes) {
        int32_t *labels = (int32_t *)PyBytes_AsString(codes);
        nw_status status;
        Py_BEGIN_ALLOW_THREADS
        nw_workspace *workspace = nw->new_workspace();
        status = workspace ? nw->assign(workspace, &points, &centres, labels, NULL) : NW_NO_MEMORY;
        nw->free_workspace(workspace);
        Py_END_ALLOW_THREADS
        if (status != NW_OK) {
            PyErr_SetString(status == NW_NO_MEMORY ? PyExc_MemoryError : PyExc_ValueError, nw->describe(status));
            Py_CLEAR(codes);
        }
    }
    PyBuffer_Release(&first);
    PyBuffer_Release(&second);
    return codes;
}

static PyMethodDef methods[] = {{"encode", encode, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "codebook", NULL, -1, methods};

PyMODINIT_FUNC PyInit_codebook(void) {
    nw = nw_import();
    return nw ? PyModule_Create(&definition) : NULL;
}
