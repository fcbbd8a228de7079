"""Which of a scan's rows go in which panel.

Rows are dealt like cards, and the hands are shuffled: the panel at some position holds the rows
``first + lane * panel_count``, where ``first`` advances by the golden ratio from one position to the
next. So any run of panels is a fair sample, however the rows were sorted, and a search can judge
from the first few how near its neighbours will be.
"""

from libc.stdint cimport int64_t

from kernels.tile cimport PANEL_ROWS
from kernels.worker cimport divide_up


cdef struct Deal:
    Py_ssize_t panel_count
    Py_ssize_t stride


cdef inline Py_ssize_t panel_count(Py_ssize_t rows) noexcept nogil:
    """At least one lane stays empty, so that stacked copies of a data set fall in different panels."""
    return rows // PANEL_ROWS + 1


cdef inline Py_ssize_t rows_in_panel(Py_ssize_t rows, Py_ssize_t first_row) noexcept nogil:
    return divide_up(rows - first_row, panel_count(rows))


cdef inline Deal deal(Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t a, b, count = panel_count(rows), stride = <Py_ssize_t>(0.618034 * count)
    while True:
        a, b = count, stride
        while b:
            a, b = b, a % b
        if a == 1:
            return Deal(count, stride)
        stride += 1


cdef inline Py_ssize_t first_row_at(Deal deal, Py_ssize_t position) noexcept nogil:
    return <int64_t>position * deal.stride % deal.panel_count


cdef inline Py_ssize_t first_row_after(Deal deal, Py_ssize_t first_row) noexcept nogil:
    return first_row + deal.stride - deal.panel_count * (first_row + deal.stride >= deal.panel_count)
