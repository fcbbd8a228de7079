"""Greedy k-means++: each seed is the best of a few rows drawn in proportion to their masses."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from boundary.buffers cimport allocate, data_of
from boundary.clustering cimport chunk_rows_for, codebook_bytes, codebook_in, cycles_per_point, points_in
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Crew, Pool, import_pool
from kernels.cluster_types cimport (
    BOUND_UNIT, EXACT_BLOCKS, MASS_RUN, SPAN_PLACES, Codebook, Points, Seeding, centre_values,
)
from kernels.metric cimport two_to
from kernels.types cimport BRANCHES
from kernels.worker cimport Worker, divide_up, round_up


cdef enum:
    CHUNK_VALUES = 1 << 20
    RUNS_PER_CHUNK = 512

cdef const Pool* pool = import_pool()


cdef struct Sowing:
    const Kernels* kernels
    Seeding seeding
    Py_ssize_t chunk_rows
    Py_ssize_t runs
    double* run_masses
    double* running_totals
    const double* draws  # in [0, 1), for each seed after the first and each trial
    Py_ssize_t trials
    int64_t[SPAN_PLACES] rows  # of the candidates
    int64_t[SPAN_PLACES] gains
    int64_t[SPAN_PLACES] gain_bounds
    int64_t* seeds
    Py_ssize_t wanted
    int64_t found


cdef void place_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sowing* sowing = <Sowing*>job
    cdef const Points* points = sowing.seeding.points
    cdef const Codebook* candidates = &sowing.seeding.candidates
    cdef Py_ssize_t place
    sowing.kernels.read_points(points, sowing.rows, candidates.centres.rows, <double*>candidates.centres.data)
    if points.form == EXACT_BLOCKS:
        for place in range(candidates.centres.rows * points.rows.columns):
            sowing.seeding.in_units[place] = centre_values(candidates, 0)[place] * points.unit
    else:
        for place in range(candidates.centres.rows):
            sowing.kernels.fill_place(points, candidates, place, worker)


cdef void try_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sowing* sowing = <Sowing*>job
    cdef Py_ssize_t start = chunk * sowing.chunk_rows
    sowing.kernels.try_seeds(
        &sowing.seeding, start, min(start + sowing.chunk_rows, sowing.seeding.points.rows.rows), worker
    )


cdef void sum_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sowing* sowing = <Sowing*>job
    cdef Py_ssize_t run
    for run in range(chunk * RUNS_PER_CHUNK, min((chunk + 1) * RUNS_PER_CHUNK, sowing.runs)):
        if sowing.seeding.is_outdated[run]:
            sowing.run_masses[run] = sowing.kernels.sum_masses(sowing.seeding.masses + run * MASS_RUN, MASS_RUN)
            sowing.seeding.is_outdated[run] = False


cdef bint pass_over(Sowing* sowing, Crew* crew, int chosen, bint adopts) noexcept nogil:
    sowing.seeding.chosen, sowing.seeding.adopts = chosen, adopts
    return crew.run(crew, try_chunk, sowing, divide_up(sowing.seeding.points.rows.rows, sowing.chunk_rows))


cdef bint put_up(Sowing* sowing, Crew* crew, Py_ssize_t count) noexcept nogil:
    """Make the first so many rows the candidates."""
    sowing.seeding.candidates.centres.rows, sowing.seeding.favourite = count, -1
    memset(sowing.gains, 0, sizeof(sowing.gains))
    memset(sowing.gain_bounds, 0, sizeof(sowing.gain_bounds))
    return crew.run(crew, place_chunk, sowing, 1)


cdef double adopt(Sowing* sowing, Crew* crew, int candidate) noexcept nogil:
    """Return the mass that is left, or 0 if the call has stopped."""
    cdef double total = 0
    cdef Py_ssize_t run
    sowing.seeds[sowing.found] = sowing.rows[candidate]
    sowing.found += 1
    if sowing.found == sowing.wanted:
        return 0
    if not (
        pass_over(sowing, crew, candidate, True) and crew.run(
            crew, sum_chunk, sowing, divide_up(sowing.runs, RUNS_PER_CHUNK)
        )
    ):
        return 0
    for run in range(sowing.runs):
        total += sowing.run_masses[run]
        sowing.running_totals[run] = total
    return total


cdef int64_t row_at(const Sowing* sowing, double mass) noexcept nogil:
    """The first at which the running total of masses passes that. Despite rounding, it is one with some mass."""
    cdef Py_ssize_t middle, run = 0, last = sowing.runs - 1
    cdef int64_t row, found = 0
    cdef double total = sowing.running_totals[last]
    while run < last:
        middle = (run + last) // 2
        if sowing.running_totals[middle] > mass or sowing.running_totals[middle] == total:
            last = middle
        else:
            run = middle + 1
    mass -= sowing.running_totals[run - 1] if run else 0
    for row in range(run * MASS_RUN, (run + 1) * MASS_RUN):
        found = row if sowing.seeding.masses[row] > 0 else found
        mass -= sowing.seeding.masses[row]
        if mass < 0:
            break
    return found


cdef int first_greatest(const int64_t* values, Py_ssize_t count) noexcept nogil:
    cdef int i, best = 0
    for i in range(count):
        best = i if values[i] > values[best] else best
    return best


cdef void measure_contenders(Sowing* sowing, Crew* crew, Py_ssize_t count) noexcept nogil:
    """The most promising first, until no other can equal the best. Those keep a gain of 0."""
    cdef int candidate = first_greatest(sowing.gain_bounds, count)
    sowing.seeding.favourite = candidate
    while sowing.gain_bounds[candidate] >= sowing.gains[first_greatest(sowing.gains, count)] // BOUND_UNIT:
        pass_over(sowing, crew, candidate, False)
        sowing.gain_bounds[candidate] = -1
        candidate = first_greatest(sowing.gain_bounds, count)


cdef int choose(Sowing* sowing, Crew* crew, double total) noexcept nogil:
    """Return the best candidate, the first of equals; or -1 if the call has stopped."""
    cdef const double* draws = sowing.draws + (sowing.found - 1) * sowing.trials
    cdef Py_ssize_t count, tried = 0, best = -1
    sowing.seeding.per_mass = min(two_to(51) / total, two_to(1000))
    while tried < sowing.trials:
        count = 0
        if best >= 0:  # more trials than fit at once: the best so far stands again
            sowing.rows[0], count = sowing.rows[best], 1
        while count < SPAN_PLACES and tried < sowing.trials:
            sowing.rows[count] = row_at(sowing, draws[tried] * total)
            count, tried = count + 1, tried + 1
        if not (put_up(sowing, crew, count) and pass_over(sowing, crew, -1, False)):
            return -1
        if sowing.seeding.points.form != EXACT_BLOCKS:
            measure_contenders(sowing, crew, count)
        best = first_greatest(sowing.gains, count)
    return <int>best


cdef void sow(void* job, Crew* crew) noexcept nogil:
    cdef Sowing* sowing = <Sowing*>job
    cdef int candidate = 0 if put_up(sowing, crew, 1) else -1
    cdef double total
    while candidate >= 0:
        total = adopt(sowing, crew, candidate)
        candidate = choose(sowing, crew, total) if total > 0 else -1


def choose_seeds(source, int64_t first, draws):
    """Return the rows chosen: the first, and one for each row of draws for as long as any point has mass."""
    cdef const Points* points = points_in(source)
    cdef Py_ssize_t i, size, rows = points.rows.rows, slots = round_up(rows, MASS_RUN)
    cdef list owner = []
    cdef Sowing sowing
    memset(&sowing, 0, sizeof(sowing))
    cdef Seeding* seeding = &sowing.seeding
    seeds = np.empty(len(draws) + 1, np.int64)
    sowing.kernels, sowing.seeds, sowing.wanted = kernels_in(source.kernels), <int64_t*>data_of(seeds), len(seeds)
    sowing.rows[0], sowing.draws, sowing.trials = first, <double*>data_of(draws), draws.shape[1]
    sowing.runs = slots // MASS_RUN
    sowing.run_masses = <double*>allocate(owner, (2 * sizeof(double) + 1) * sowing.runs, np.zeros)
    sowing.running_totals, seeding.is_outdated = sowing.run_masses + sowing.runs, <uint8_t*>(
        sowing.run_masses + 2 * sowing.runs
    )
    seeding.points, seeding.gains, seeding.gain_bounds = points, &sowing.gains[0], &sowing.gain_bounds[0]
    size = min(sowing.trials, <Py_ssize_t>SPAN_PLACES)
    seeding.candidates = codebook_in(points, size, allocate(owner, codebook_bytes(points, size), np.zeros))
    seeding.in_units = <double*>allocate(owner, size * points.rows.columns * sizeof(double), np.empty)
    seeding.masses = seeding.nearest = <double*>allocate(owner, slots * sizeof(double), np.empty)
    for i in range(slots):
        seeding.nearest[i] = INFINITY if i < rows else 0
    if points.tree != NULL or points.weights != NULL:
        seeding.masses = <double*>allocate(owner, slots * sizeof(double), np.zeros)
    if points.tree != NULL:
        size = (points.tree.first_node[points.tree.levels - 1] + 1) * BRANCHES
        seeding.reaches = <double*>allocate(owner, size * sizeof(double), np.empty)
        for i in range(size):
            seeding.reaches[i] = INFINITY
    if points.form != EXACT_BLOCKS:  # every row is marked for the first seed
        seeding.marks = <int32_t*>memset(allocate(owner, slots * sizeof(int32_t), np.empty), 1, slots * sizeof(int32_t))
        seeding.favourite_squares = <double*>allocate(owner, slots * sizeof(double), np.empty)
    cdef int threads = pool.threads_for(source.n_jobs, rows * cycles_per_point(points, sowing.trials) / 2)
    sowing.chunk_rows = chunk_rows_for(points, <double>CHUNK_VALUES / points.rows.columns, threads)
    pool.conduct(sow, &sowing, threads, None, NULL)
    return seeds[:sowing.found]
