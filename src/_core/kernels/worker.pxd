"""All that a kernel knows of the thread that runs it: scratch memory, and whether to go on."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from platform.cpu cimport CHECKS_ADDRESSES


cdef enum:
    ALIGNMENT = 64  # the widest vector, and a cache line
    PADDING = 16  # values in the widest vector: rows padded to a multiple need no remainder loop
    SLAB_BYTES = 4 << 20  # most chunks fit one slab, and pages that go untouched cost nothing

cdef struct Slab:
    Slab* previous
    size_t size

cdef struct Arena:
    Slab* slab
    size_t used
    bint exhausted  # an allocation failed: the results are void, and the call raises MemoryError

cdef struct Worker:
    Arena scratch  # emptied after each chunk of work
    bint (*should_stop)(Worker*) noexcept nogil  # ask at least every few milliseconds


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return divide_up(count, unit) * unit


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return round_up(count, PADDING)


cdef inline Py_ssize_t share_start(Py_ssize_t count, Py_ssize_t share, Py_ssize_t shares) noexcept nogil:
    """Where one of some nearly equal shares of ``count`` items begins."""
    return count // shares * share + min(share, count % shares)


cdef inline void* take(Arena* arena, size_t size) noexcept nogil:
    """Aligned memory that one vector may overrun, or NULL with ``exhausted`` set."""
    cdef Slab* slab = arena.slab
    cdef size_t start, least = 0 if CHECKS_ADDRESSES else SLAB_BYTES  # a slab would hide overruns
    size = round_up(size, ALIGNMENT) + ALIGNMENT
    if slab == NULL or arena.used + size > slab.size:
        slab = <Slab*>malloc(max(size, least) + 2 * ALIGNMENT)
        if slab == NULL:
            arena.exhausted = True
            return NULL
        slab.previous = arena.slab
        slab.size = max(size, least)
        arena.slab = slab
        arena.used = 0
    start = round_up(<uintptr_t>(slab + 1), ALIGNMENT) + arena.used
    arena.used += size
    return <void*>start


cdef inline void* take_zeroed(Arena* arena, size_t size) noexcept nogil:
    cdef void* memory = take(arena, size)
    if memory != NULL:
        memset(memory, 0, size)
    return memory


cdef inline size_t release(Arena* arena) noexcept nogil:
    """Free everything, and return how much that was."""
    cdef size_t size = 0
    cdef Slab* slab
    while arena.slab != NULL:
        slab = arena.slab
        arena.slab = slab.previous
        size += slab.size
        free(slab)
    return size


cdef inline void recycle(Arena* arena) noexcept nogil:
    """Empty the arena, keeping one slab that will hold as much again without page faults."""
    cdef bint was_exhausted
    if CHECKS_ADDRESSES:
        release(arena)
    elif arena.slab != NULL and arena.slab.previous != NULL:
        was_exhausted = arena.exhausted
        take(arena, release(arena))
        arena.exhausted = was_exhausted
    arena.used = 0
