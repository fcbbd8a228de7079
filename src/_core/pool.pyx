"""The one thread pool.

The calling thread works too. Each thread pulls chunks from its own share, by an atomic cursor, and then
from the others': so in work of many phases, it finds the same rows in its cache each time. Helpers are bare
threads that never touch Python, so handing them work takes no GIL. Three locks, used as
semaphores, are the whole protocol:

    reserved  held by the call that is using the helper; concurrent calls take what is free
    start     released to offer a task; a caller that gets it back first has withdrawn the offer
    done      released by the helper when it has left the task

Only the caller can see signals. It looks for them whenever a kernel asks whether to stop.
"""

import os

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from boundary.tasks cimport ChunkFunction, Crew, Pool, Script
from kernels.worker cimport Arena, Worker, recycle, release, share_start, take
from platform.atomic cimport clock_seconds, relax_cpu, shared_add, shared_read
from platform.cpu cimport begin_ieee_arithmetic, end_ieee_arithmetic

from nearwise._core import cores


cdef extern from "pythread.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    int PyThread_acquire_lock(Lock, int wait)
    int PyThread_acquire_lock_timed(Lock, long long microseconds, int interruptible)
    void PyThread_release_lock(Lock)
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)


cdef enum:
    MOST_HELPERS = 255
    CURSOR_SPACING = 8  # a cache line
    CURSOR_ROOM = (MOST_HELPERS + 1) * CURSOR_SPACING
    CYCLES_PER_THREAD = 60000  # less work does not repay waking one (the small-jobs benchmark)
    SPIN_MICROSECONDS = 100  # about what a sleep and a wake-up cost
    KEPT_SCRATCH_BYTES = 16 << 20  # by each thread between calls, since page faults would double a short one
    POLL_MICROSECONDS = 30000

cdef struct Task:
    ChunkFunction do_chunk
    void* job
    int64_t chunks
    int64_t* cursors  # of the shares, CURSOR_SPACING apart
    int shares
    int64_t stopped
    int64_t exhausted
    PyObject* listener
    double next_poll

cdef struct Team:
    Crew crew
    Task task
    int wanted  # helpers
    int hired

cdef struct Participant:
    Worker worker
    Task* task
    int share
    bint is_caller

cdef struct Helper:
    Lock reserved
    Lock start
    Lock done
    Task* task
    int share
    Arena scratch

cdef Helper[MOST_HELPERS] helpers
cdef int helper_count = 0
cdef Lock hiring
cdef Helper understudy  # no thread: only scratch, for whichever caller reserves it


cdef class Listener:
    """The caller's link to Python while a task runs."""

    cdef object progress
    cdef const int64_t* done
    cdef object error

    cdef bint poll(self) noexcept:
        try:
            PyErr_CheckSignals()
            if self.progress is not None:
                self.progress(shared_read(self.done))
        except BaseException as error:
            self.error = error
        return self.error is not None


cdef bint should_stop(Worker* worker) noexcept nogil:
    cdef Participant* participant = <Participant*>worker
    cdef Task* task = participant.task
    if worker.scratch.exhausted:
        shared_add(&task.exhausted, 1)
        shared_add(&task.stopped, 1)
    elif participant.is_caller and not shared_read(&task.stopped) and clock_seconds() > task.next_poll:
        with gil:
            shared_add(&task.stopped, (<Listener>task.listener).poll())
        task.next_poll = clock_seconds() + POLL_MICROSECONDS * 1e-6
    return shared_read(&task.stopped) != 0


cdef void work(Participant* participant, Arena* kept) noexcept nogil:
    cdef Arena* scratch = &participant.worker.scratch
    cdef Task* task = participant.task
    cdef int64_t chunk
    cdef int turn, share
    cdef uint64_t arithmetic = begin_ieee_arithmetic()
    scratch[0] = kept[0]
    for turn in range(task.shares):
        share = (participant.share + turn) % task.shares
        while not should_stop(&participant.worker):
            chunk = shared_add(task.cursors + share * CURSOR_SPACING, 1)
            if chunk >= share_start(task.chunks, share + 1, task.shares):
                break
            task.do_chunk(task.job, chunk, &participant.worker)
            recycle(scratch)
    end_ieee_arithmetic(arithmetic)
    if scratch.slab != NULL and scratch.slab.size > KEPT_SCRATCH_BYTES:
        release(scratch)
    kept[0] = Arena(scratch.slab, 0, False)


cdef inline Participant join(Task* task, int share, bint is_caller) noexcept nogil:
    return Participant(Worker(Arena(NULL, 0, False), should_stop), task, share, is_caller)


cdef bint acquire_soon(Lock lock) noexcept nogil:
    cdef double deadline = clock_seconds() + SPIN_MICROSECONDS * 1e-6
    while not PyThread_acquire_lock(lock, False):
        if clock_seconds() > deadline:
            return False
        relax_cpu()
    return True


cdef void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    cdef Participant participant
    while True:
        if not acquire_soon(helper.start):
            PyThread_acquire_lock(helper.start, True)
        participant = join(helper.task, helper.share, False)
        work(&participant, &helper.scratch)
        PyThread_release_lock(helper.done)


cdef Helper new_helper() noexcept:
    return Helper(
        PyThread_allocate_lock(), PyThread_allocate_lock(), PyThread_allocate_lock(), NULL, 0, Arena(NULL, 0, False)
    )


cdef int hire(int wanted) noexcept:
    """Return how many helpers there are. If the system refuses a thread, calls go on with fewer."""
    global helper_count
    cdef Helper* helper
    cdef int count
    if wanted <= 0:
        return 0
    PyThread_acquire_lock(hiring, True)
    while helper_count < wanted:
        helper = &helpers[helper_count]
        if not (helper.reserved and helper.start and helper.done):  # else they are left from a refusal
            helper[0] = new_helper()
        if not (helper.reserved and helper.start and helper.done):
            break
        PyThread_acquire_lock(helper.start, False)
        PyThread_acquire_lock(helper.done, False)
        if PyThread_start_new_thread(serve, helper) == <unsigned long>-1:
            break
        helper_count += 1
    count = helper_count
    PyThread_release_lock(hiring)
    return count


cdef void work_as_caller(Participant* caller) noexcept nogil:
    cdef Arena scratch = Arena(NULL, 0, False)
    if PyThread_acquire_lock(understudy.reserved, False):
        work(caller, &understudy.scratch)
        PyThread_release_lock(understudy.reserved)
    else:
        work(caller, &scratch)
        release(&scratch)


cdef void lead(Task* task, int wanted, int hired) noexcept nogil:
    cdef Helper* team[MOST_HELPERS]
    cdef Participant caller = join(task, 0, True)
    cdef int64_t[CURSOR_ROOM] cursors
    cdef int i, size = 0
    task.cursors, task.shares = &cursors[0], max(wanted, 0) + 1
    for i in range(task.shares):
        cursors[i * CURSOR_SPACING] = share_start(task.chunks, i, task.shares)
    for i in range(hired):
        if size < wanted and PyThread_acquire_lock(helpers[i].reserved, False):
            team[size] = &helpers[i]
            size += 1
            helpers[i].task, helpers[i].share = task, size
            PyThread_release_lock(helpers[i].start)
    work_as_caller(&caller)
    for i in range(size):
        if not PyThread_acquire_lock(team[i].start, False) and not acquire_soon(team[i].done):
            while not PyThread_acquire_lock_timed(team[i].done, POLL_MICROSECONDS, False):
                should_stop(&caller.worker)
        PyThread_release_lock(team[i].reserved)


cdef int check_memory(const Task* task) except -1:
    if task.exhausted:
        raise MemoryError("not enough memory for this call's result and scratch space")
    return 0


cdef bint run_phase(Crew* crew, ChunkFunction do_chunk, void* job, Py_ssize_t chunks) noexcept nogil:
    cdef Team* team = <Team*>crew
    team.task.do_chunk, team.task.job, team.task.chunks = do_chunk, job, chunks
    lead(&team.task, <int>min(team.wanted, chunks - 1), team.hired)
    return not team.task.stopped


cdef int conduct(Script script, void* job, int threads, object progress, const int64_t* done) except -1:
    cdef Listener listener = Listener.__new__(Listener)
    cdef Task task = Task(NULL, NULL, 0, NULL, 0, 0, 0, <PyObject*>listener, clock_seconds() + POLL_MICROSECONDS * 1e-6)
    cdef Team team = Team(Crew(run_phase), task, min(threads - 1, <int>MOST_HELPERS), 0)
    cdef uint64_t arithmetic
    listener.progress, listener.done = progress, done
    team.hired = hire(team.wanted)
    with nogil:
        arithmetic = begin_ieee_arithmetic()
        script(job, &team.crew)
        end_ieee_arithmetic(arithmetic)
    if listener.error is not None:
        raise listener.error
    return check_memory(&team.task)


cdef void run_only_phase(void* job, Crew* crew) noexcept nogil:
    cdef Task* phase = <Task*>job
    crew.run(crew, phase.do_chunk, phase.job, phase.chunks)


cdef int run(
    ChunkFunction do_chunk, void* job, Py_ssize_t chunks, int threads, object progress, const int64_t* done
) except -1:
    cdef Task phase = Task(do_chunk, job, chunks, NULL, 0, 0, 0, NULL, 0)
    return conduct(run_only_phase, &phase, <int>min(threads, chunks), progress, done)


cdef int run_briefly(ChunkFunction do_chunk, void* job) except -1:
    cdef int64_t cursor = 0
    cdef Task task = Task(do_chunk, job, 1, &cursor, 1, 0, 0, NULL, 0)
    cdef Participant unlistening = join(&task, 0, False)
    work_as_caller(&unlistening)
    return check_memory(&task)


cdef int threads_for(object n_jobs, double cycles) except -1:
    if cycles < 2 * CYCLES_PER_THREAD:
        return 1
    return <int>min(<double>cores.thread_count(n_jobs), cycles / CYCLES_PER_THREAD)


def _start_afresh():
    """At import, and in a forked child, which has none of its parent's threads."""
    global helper_count, hiring, understudy
    memset(helpers, 0, sizeof(helpers))
    helper_count, hiring, understudy = 0, PyThread_allocate_lock(), new_helper()


cdef void warm_allocator() noexcept:
    """glibc returns freed memory to the system until it has seen a block this large freed, which costs no page.

    Until then every build of a few megabytes would spend half its time on page faults.
    """
    cdef Arena arena = Arena(NULL, 0, False)
    take(&arena, KEPT_SCRATCH_BYTES)
    release(&arena)


warm_allocator()
_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

cdef Pool pool = Pool(threads_for, run, conduct, run_briefly)
interface = PyCapsule_New(&pool, "nearwise._core.pool.interface", NULL)
