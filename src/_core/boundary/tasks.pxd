"""The engine's way to the one thread pool, in pool.pyx."""

from cpython.pycapsule cimport PyCapsule_Import
from libc.stdint cimport int64_t

from kernels.worker cimport Worker


ctypedef void (*ChunkFunction)(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil

# The threads of one call.
cdef struct Crew:
    bint (*run)(Crew*, ChunkFunction, void* job, Py_ssize_t chunks) noexcept nogil  # false once the call has stopped

ctypedef void (*Script)(void* job, Crew* crew) noexcept nogil

cdef struct Pool:
    # The threads to use for work of about so many processor cycles.
    int (*threads_for)(object n_jobs, double cycles) except -1
    # Do each chunk once, without the GIL. `progress`, unless None, is called now and then with `*done`.
    int (*run)(ChunkFunction, void* job, Py_ssize_t chunks, int threads, object progress, const int64_t* done) except -1
    # The same for work in many phases, which never waits for the GIL between them.
    int (*conduct)(Script, void* job, int threads, object progress, const int64_t* done) except -1
    # Do chunk 0 at once, keeping the GIL, where letting it go would take as long as the work.
    int (*run_briefly)(ChunkFunction, void* job) except -1


cdef inline const Pool* import_pool() except NULL:
    __import__("nearwise._core.pool")
    return <const Pool*>PyCapsule_Import("nearwise._core.pool.interface", 0)
