"""Everything that is built once for each instruction set."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport malloc

from algorithms.copies cimport count_earlier_copies
from algorithms.intake cimport take_in
from algorithms.pairwise cimport fill_block
from algorithms.panels cimport find_error_ratio, floats_per_panel, record_bytes, store_panels
from algorithms.scan cimport search_scan
from algorithms.selection cimport search_selection
from boundary.table cimport Kernels
from kernels.collector cimport merge
from kernels.frame cimport find_frame
from kernels.tile cimport PANEL_ROWS


cdef inline object export_kernels():
    cdef Kernels* table = <Kernels*>malloc(sizeof(Kernels))  # lives as long as the process
    if table == NULL:
        raise MemoryError
    table.panel_rows = PANEL_ROWS
    table.take_in = take_in
    table.count_earlier_copies = count_earlier_copies
    table.find_frame = find_frame
    table.find_error_ratio = find_error_ratio
    table.floats_per_panel = floats_per_panel
    table.record_bytes = record_bytes
    table.store_panels = store_panels
    table.search_scan = search_scan
    table.search_selection = search_selection
    table.merge = merge
    table.fill_block = fill_block
    return PyCapsule_New(table, "nearwise.Kernels", NULL)
