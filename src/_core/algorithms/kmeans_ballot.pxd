"""The centres that the screen nominates for each point of a chunk.

The nearest centre is always among them, since its lower bound is within every upper one. So a lone nominee
wins unmeasured. Several go to a runoff.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from kernels.cluster_types cimport SPAN_PLACES, Assignment, Codebook, centre_in, span_count
from kernels.margins cimport lineup_bytes
from kernels.tile cimport PANEL_ROWS
from kernels.vectors cimport append_slots, store, unequal_lanes
from kernels.worker cimport PADDING, Arena, Worker, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    SLOW_VALUES = 1 << 17  # in all the centres, that take a panel long enough to look for Ctrl-C first

# Each names a point, a span of places, and those of them that may hold its nearest centre.
cdef struct Nominations:
    int32_t* slots
    int32_t* groups
    int32_t* places
    int32_t* masks
    float* lowers  # of the nearest of them
    int32_t* earlier  # the same point's nomination before it, or -1
    Py_ssize_t count

# What a panel of points made of a span of places: see sift_span.
cdef struct Sifted:
    i32v[PANEL_VECTORS] passed
    f32v[PANEL_VECTORS] least
    f32v[PANEL_VECTORS] least_failed

# A chunk of rows on its way to new labels. Slots are counted from its start.
cdef struct Ballot:
    Assignment* assignment
    Worker* worker
    Py_ssize_t start
    Py_ssize_t size
    bint is_slow
    float* uppers
    float* lowers
    Py_ssize_t lowers_stride
    int32_t* voters  # the slots whose label is in doubt
    Py_ssize_t voter_count
    const char* records
    f32v* panel
    f32v* lows  # its low scores for the latest span
    Sifted* sifted  # for each span
    Nominations nominations


cdef inline Ballot open_ballot(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    cdef Arena* arena = &worker.scratch
    cdef Py_ssize_t size = stop - start, room = padded(size * span_count(assignment)) + 3 * PADDING
    cdef int32_t* words = <int32_t*>take(arena, 6 * room * sizeof(int32_t))
    cdef Ballot ballot
    ballot.assignment, ballot.worker, ballot.start = assignment, worker, start
    ballot.size = ballot.voter_count = size
    ballot.is_slow = assignment.codebook.centres.rows * assignment.codebook.centres.columns > SLOW_VALUES
    ballot.voters = <int32_t*>take(arena, (size + 2 * PANEL_ROWS) * sizeof(int32_t))
    ballot.panel = <f32v*>take(arena, lineup_bytes(assignment.points))
    ballot.lows = <f32v*>take(arena, SPAN_PLACES * PANEL_VECTORS * sizeof(f32v))
    ballot.sifted = <Sifted*>take_zeroed(arena, span_count(assignment) * sizeof(Sifted))
    if words != NULL:
        ballot.nominations = Nominations(
            words, words + room, words + 2 * room, words + 3 * room, <float*>words + 4 * room, words + 5 * room, 0
        )
    if assignment.uppers == NULL:  # each group's bounds overwrite the last's, and no one reads them
        ballot.uppers = <float*>take(arena, size * sizeof(float))
        ballot.lowers, ballot.lowers_stride = <float*>take(arena, size * sizeof(float)), 0
    else:
        ballot.uppers, ballot.lowers = assignment.uppers + start, assignment.lowers + start
        ballot.lowers_stride = assignment.lowers_stride
    return ballot


cdef inline always_inlined nominate(
    Nominations* nominations, i32v slots, Py_ssize_t group, Py_ssize_t place, i32v masks, f32v lowers, unsigned is_any
) noexcept nogil:
    cdef Nominations to = nominations[0]
    store(to.slots + to.count, compress(slots, is_any))
    store(to.groups + to.count, splat_i32(<int32_t>group))
    store(to.places + to.count, splat_i32(<int32_t>place))
    store(to.masks + to.count, compress(masks, is_any))
    store(to.lowers + to.count, compress(bits_of_f32(lowers), is_any))
    nominations.count = to.count + count_bits(is_any)


cdef inline void link_nominations(const Ballot* ballot, int32_t* latest) noexcept nogil:
    """Drop those that a later upper bound has overtaken, and chain each point's others."""
    cdef Nominations all = ballot.nominations
    cdef const float* uppers = ballot.uppers
    cdef float* lowers = ballot.lowers
    cdef Py_ssize_t i, slot, stride = ballot.lowers_stride
    cdef float[2] dropped
    cdef int32_t is_live
    memset(latest, 255, ballot.size * sizeof(int32_t))
    dropped[1] = INFINITY
    for i in range(all.count):
        slot, dropped[0] = all.slots[i], all.lowers[i]
        is_live = all.lowers[i] <= uppers[slot]
        lowers[all.groups[i] * stride + slot] = min(lowers[all.groups[i] * stride + slot], dropped[is_live])
        all.earlier[i] = latest[slot]
        latest[slot] += (<int32_t>i - latest[slot]) & -is_live


cdef inline Py_ssize_t elect(Ballot* ballot) noexcept nogil:
    """Label the points that have one nominee. The voters become the others' last nominations: return their number."""
    cdef Codebook codebook = ballot.assignment.codebook
    cdef Nominations all = ballot.nominations
    cdef int32_t* labels = ballot.assignment.labels + ballot.start
    cdef int32_t* latest = <int32_t*>take(&ballot.worker.scratch, ballot.size * sizeof(int32_t))
    cdef int32_t* is_doubtful = <int32_t*>take_zeroed(&ballot.worker.scratch, padded(all.count) * sizeof(int32_t))
    cdef Py_ssize_t i, doubts = 0
    cdef int32_t mask
    if ballot.worker.scratch.exhausted:
        return 0
    link_nominations(ballot, latest)
    for i in range(all.count):
        mask = all.masks[i]
        if latest[all.slots[i]] == i:
            labels[all.slots[i]] = <int32_t>centre_in(&codebook, all.places[i] + lowest_bit(mask))
            is_doubtful[i] = (all.earlier[i] >= 0) | (mask & (mask - 1))
    for i from 0 <= i < all.count by F32_LANES:
        doubts = append_slots(ballot.voters, doubts, i, unequal_lanes(load_i32(is_doubtful + i), splat_i32(0)))
    return doubts
