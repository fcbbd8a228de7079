"""The table through which the engine calls one instruction set's build of the algorithms."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from kernels.cluster_types cimport Assignment, Codebook, Ledger, Points, Seeding
from kernels.matrix cimport Matrix
from kernels.metric cimport Metric
from kernels.types cimport Batch, Frame, Magnitudes, PairwiseBlock, Sapling, Scan, Searcher, Tree
from kernels.worker cimport Worker


cdef struct Kernels:
    Py_ssize_t panel_rows
    int code_offset
    bint sums_in_halves
    Searcher blank_searcher  # zeros, but for the functions that all searchers share
    Magnitudes (*take_in)(const Matrix*, const Matrix*) noexcept nogil
    void (*count_earlier_copies)(const Matrix*, uint16_t*, Worker*) noexcept nogil
    void (*find_frame)(const Metric*, const Matrix*, Frame*, Worker*) noexcept nogil
    void (*find_error_ratio)(Scan*, Worker*) noexcept nogil
    Py_ssize_t (*floats_per_panel)(const Scan*, bint) noexcept nogil
    Py_ssize_t (*record_bytes)(const Scan*) noexcept nogil
    void (*store_panels)(const Scan*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    bint (*repays_duels)(const Scan*) noexcept nogil
    void (*search_scan)(const Searcher*, const Batch*, Worker*) noexcept nogil
    void (*search_selection)(const Searcher*, const Batch*, Worker*) noexcept nogil
    void (*write_images_of)(const Metric*, const Frame*, const Matrix*, const Matrix*, Worker*) noexcept nogil
    void (*sketch_rows)(const Sapling*, Py_ssize_t, Py_ssize_t) noexcept nogil
    void (*split_slots)(const Sapling*, Py_ssize_t, Py_ssize_t, int, Worker*) noexcept nogil
    bint (*fill_leaves)(const Sapling*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    void (*fill_upper_levels)(const Tree*) noexcept nogil
    void (*reach_from_centres)(const Sapling*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    void (*fill_radii)(const Sapling*) noexcept nogil
    void (*search_tree)(const Searcher*, const Batch*, Worker*) noexcept nogil
    void (*locate_in_tree)(const Searcher*, const Matrix*, uint32_t*, Worker*) noexcept nogil
    void (*find_origin)(PairwiseBlock*, double*, Worker*) noexcept nogil
    void (*fill_block)(PairwiseBlock*, Worker*) noexcept nogil
    void (*read_points)(const Points*, const int64_t*, Py_ssize_t, double*) noexcept nogil
    void (*store_point_records)(const Points*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    void (*fill_place)(const Points*, const Codebook*, Py_ssize_t, Worker*) noexcept nogil
    void (*move_centres)(Assignment*, const double*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    bint (*label_by_measuring)(const Matrix*, const Matrix*, int32_t*, Worker*) noexcept nogil
    void (*assign_blocks)(Assignment*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    void (*copy_slot_labels)(const Assignment*, Py_ssize_t, Py_ssize_t) noexcept nogil
    void (*assign_records)(Assignment*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    void (*enter_moves)(const Ledger*, Py_ssize_t, Worker*) noexcept nogil
    bint (*write_mean)(const Ledger*, Py_ssize_t, const double*, double*, double*, double*) noexcept nogil
    double (*sum_errors)(
        const Points*, const Matrix*, const int32_t*, Py_ssize_t, Py_ssize_t, double*, Worker*
    ) noexcept nogil
    void (*try_seeds)(const Seeding*, Py_ssize_t, Py_ssize_t, Worker*) noexcept nogil
    double (*sum_masses)(const double*, Py_ssize_t) noexcept nogil


cdef inline const Kernels* kernels_in(object capsule) except NULL:
    return <const Kernels*>PyCapsule_GetPointer(capsule, "nearwise.Kernels")
