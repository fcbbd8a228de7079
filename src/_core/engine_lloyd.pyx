"""Lloyd's steps: assign each point to its nearest centre, and move each centre to its points' mean."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy

from boundary.assigning cimport Assigning, assign_all, assign_once, label_slots_for, plan_assigning
from boundary.buffers cimport allocate, data_of
from boundary.clustering cimport codebook_bytes, codebook_in, cycles_per_point, points_in
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Crew, Pool, import_pool
from kernels.cluster_types cimport (
    EXACT_BLOCKS, MASS, WEIGHT, Assignment, Codebook, Ledger, Points, bounds_each_centre, centre_in, centre_values,
    ledger_width,
)
from kernels.worker cimport PADDING, Worker, divide_up, take, take_zeroed
from platform.atomic cimport shared_add


# The segments decide the order of sums, so they depend on nothing but the shape of the problem.
cdef enum:
    MOST_SEGMENTS = 32
    LEAST_SEGMENT_VALUES = 1 << 15
    SEGMENT_ROWS_PER_CLUSTER = 32  # so that adding up the tables costs less than filling them
    MOST_TABLE_BYTES = 24 << 20
    AVERAGED_VALUES = 1 << 15  # in one chunk

cdef const Pool* pool = import_pool()


cdef int keep_bounds(Assignment* assignment, list owner) except -1:
    cdef Py_ssize_t place, clusters = assignment.codebook.centres.rows
    cdef Py_ssize_t slots = label_slots_for(assignment.points.rows.rows)
    cdef Py_ssize_t size = 1 if bounds_each_centre(assignment) else assignment.group_size
    assignment.uppers = <float*>allocate(owner, (assignment.bound_count + 1) * slots * sizeof(float), np.empty)
    assignment.lowers, assignment.lowers_stride = assignment.uppers + slots, slots
    assignment.drifts = <float*>allocate(owner, (clusters + assignment.bound_count + PADDING) * sizeof(float), np.zeros)
    assignment.group_drifts = assignment.drifts + clusters
    assignment.group_numbers = <int32_t*>allocate(owner, clusters * sizeof(int32_t), np.empty)
    for place in range(clusters):
        assignment.group_numbers[centre_in(&assignment.codebook, place)] = <int32_t>(place // size)
    return 0


cdef object open_assigning(Assigning* assigning, source, Py_ssize_t clusters, order, Py_ssize_t groups, list owner):
    """Return the array of labels. The list keeps the other memory."""
    cdef const Points* points = points_in(source)
    cdef Py_ssize_t slots = label_slots_for(points.rows.rows)
    cdef Codebook codebook = codebook_in(points, clusters, allocate(owner, codebook_bytes(points, clusters), np.zeros))
    cdef int threads = pool.threads_for(source.n_jobs, points.rows.rows * cycles_per_point(points, clusters))
    labels, codebook.numbers = np.empty(slots, np.int32), <int32_t*>data_of(order)
    owner += [source, order]
    assigning[0] = plan_assigning(
        kernels_in(source.kernels), points, codebook, <int32_t*>data_of(labels), groups, threads
    )
    if points.tree != NULL:
        assigning.assignment.slot_labels = <int32_t*>allocate(
            owner, (slots + points.tree.entries[0]) * sizeof(int32_t), np.empty
        )
        assigning.assignment.leaf_labels = assigning.assignment.slot_labels + slots
    elif points.form != EXACT_BLOCKS and groups:
        keep_bounds(&assigning.assignment, owner)
    return labels[:points.rows.rows]


def nearest_centres(source, centres, bint checks_rows):
    """Return the labels, or None if checking met a doubtful value; and how many pairs needed a second look."""
    cdef list owner = []
    cdef Assigning assigning
    labels = open_assigning(&assigning, source, len(centres), None, 0, owner)
    assigning.centres, assigning.checks_rows = <double*>data_of(centres), checks_rows
    pool.conduct(assign_once, &assigning, assigning.threads, None, NULL)
    return None if assigning.doubtful_chunks else labels, assigning.assignment.second_looks


cdef struct Stepping:
    Assigning assigning
    Ledger ledger
    double* centres
    double* weights  # of the clusters
    double* lengths  # of their means, before any mapping
    double* moves  # of their centres, squared and in units
    int64_t unsound_clusters
    double variance  # of an average column, in units
    double tolerance
    double shift
    bint stops_if_empty
    bint has_empty
    int64_t steps
    int64_t last_step


cdef void enter_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    (<Stepping*>job).assigning.kernels.enter_moves(&(<Stepping*>job).ledger, chunk, worker)


cdef inline Py_ssize_t clusters_per_chunk(const Ledger* ledger) noexcept nogil:
    return divide_up(AVERAGED_VALUES, (ledger.segments + 4) * ledger_width(ledger.points.rows.columns))


cdef void mean_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Stepping* stepping = <Stepping*>job
    cdef const Ledger* ledger = &stepping.ledger
    cdef const Kernels* kernels = stepping.assigning.kernels
    cdef Py_ssize_t j, cluster, columns = ledger.points.rows.columns, first = chunk * clusters_per_chunk(ledger)
    cdef double* account = <double*>take(&worker.scratch, ledger_width(columns) * sizeof(double))
    cdef const double* old
    cdef double* mean
    if not account:
        return
    for cluster in range(first, min(first + clusters_per_chunk(ledger), ledger.clusters)):
        old = centre_values(&stepping.assigning.assignment.codebook, cluster)
        mean = stepping.centres + cluster * columns
        if not kernels.write_mean(ledger, cluster, old, mean, account, stepping.lengths + cluster):
            shared_add(&stepping.unsound_clusters, 1)
        stepping.weights[cluster] = account[columns + WEIGHT]
        for j in range(columns):
            account[j] = ((mean[j] - old[j]) * ledger.points.unit) ** 2
        stepping.moves[cluster] = kernels.sum_masses(account, columns)


cdef void variance_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef const Ledger* ledger = &(<Stepping*>job).ledger
    cdef Py_ssize_t i, j, columns = ledger.points.rows.columns, width = ledger_width(columns)
    cdef double* total = <double*>take_zeroed(&worker.scratch, width * sizeof(double))
    if total == NULL:
        return
    for i in range(ledger.segments * ledger.clusters):
        for j in range(width):
            total[j] += ledger.tables[i * width + j]
    cdef double spread = total[columns + MASS] / total[columns + WEIGHT]
    for j in range(columns):
        spread -= (total[j] / total[columns + WEIGHT]) ** 2
    (<Stepping*>job).variance = max(spread, 0.0) / columns


cdef void average(void* job, Crew* crew) noexcept nogil:
    cdef Stepping* stepping = <Stepping*>job
    cdef Ledger* ledger = &stepping.ledger
    cdef Py_ssize_t cluster
    while crew.run(crew, enter_chunk, job, ledger.segments):
        stepping.unsound_clusters = 0
        crew.run(crew, mean_chunk, job, divide_up(ledger.clusters, clusters_per_chunk(ledger)))
        ledger.starts_afresh = stepping.unsound_clusters and not ledger.starts_afresh
        if not ledger.starts_afresh:
            break
    stepping.shift, stepping.has_empty = 0, False
    for cluster in range(ledger.clusters):
        stepping.has_empty |= stepping.weights[cluster] <= 0
        stepping.shift += stepping.moves[cluster]


cdef inline bint has_settled(const Stepping* stepping) noexcept nogil:
    return stepping.shift == 0 or stepping.shift <= stepping.tolerance * stepping.variance


cdef void take_steps(void* job, Crew* crew) noexcept nogil:
    cdef Stepping* stepping = <Stepping*>job
    while stepping.steps < stepping.last_step and assign_all(&stepping.assigning, crew):
        average(job, crew)
        if stepping.steps == 0 and stepping.tolerance > 0:
            crew.run(crew, variance_chunk, job, 1)
        stepping.steps += 1
        if has_settled(stepping) or (stepping.has_empty and stepping.stops_if_empty):
            return


cdef class Lloyd:
    """One run from one start. It is of no more use once a call has been interrupted."""

    cdef Stepping stepping
    cdef list arrays
    cdef readonly object centres  # the latest means
    cdef readonly object labels, weights
    cdef readonly object lengths  # on the unit sphere: of each mean, before it was scaled to 1
    cdef readonly bint has_reseeded  # in the latest step

    def __init__(self, source, centres, origin, order, Py_ssize_t groups, double tolerance):
        """Points are summed from the origin. ``order`` lists the centres so that equal runs are groups, or is None."""
        cdef Stepping* stepping = &self.stepping
        cdef const Points* points = points_in(source)
        cdef Py_ssize_t clusters = len(centres), rows = points.rows.rows, columns = points.rows.columns
        cdef Py_ssize_t table_bytes = clusters * ledger_width(columns) * sizeof(double)
        cdef Py_ssize_t segments = min(
            rows // (SEGMENT_ROWS_PER_CLUSTER * clusters), rows * (columns + 8) // LEAST_SEGMENT_VALUES,
            MOST_TABLE_BYTES // table_bytes, <Py_ssize_t>MOST_SEGMENTS,
        )
        segments = max(segments & ~1, 1)
        self.arrays, self.centres, totals = [], centres.copy(), np.empty((3, clusters))
        self.labels = open_assigning(&stepping.assigning, source, clusters, order, groups, self.arrays)
        self.arrays.append(origin)
        self.weights, self.lengths = totals[0], totals[1]
        stepping.ledger = Ledger(
            points, stepping.assigning.assignment.labels,
            <int32_t*>allocate(self.arrays, rows * sizeof(int32_t), np.empty),
            True, <double*>data_of(origin), clusters, segments,
            <double*>allocate(self.arrays, segments * table_bytes, np.empty),
        )
        stepping.assigning.centres = stepping.centres = <double*>data_of(self.centres)
        stepping.weights, stepping.tolerance = <double*>data_of(totals), tolerance
        stepping.lengths, stepping.moves = stepping.weights + clusters, stepping.weights + 2 * clusters

    def take_steps(self, int64_t last_step, bint stops_if_empty, progress):
        """Until that one, or until the centres settle."""
        self.stepping.last_step, self.stepping.stops_if_empty, self.has_reseeded = last_step, stops_if_empty, False
        pool.conduct(take_steps, &self.stepping, self.stepping.assigning.threads, progress, &self.stepping.steps)

    def assign(self):
        pool.conduct(assign_once, &self.stepping.assigning, self.stepping.assigning.threads, None, NULL)

    def reseed(self, rows, clusters):
        """Redo the latest step's means, with some rows put in other clusters than their nearest."""
        nearest = self.labels[rows]
        self.labels[rows] = clusters
        pool.conduct(average, &self.stepping, self.stepping.assigning.threads, None, NULL)
        self.labels[rows], self.has_reseeded = nearest, True

    @property
    def steps(self):
        return self.stepping.steps

    @property
    def has_empty(self):
        return self.stepping.has_empty

    @property
    def assigned(self):
        """The centres that the labels are true of."""
        centres = np.empty_like(self.centres)
        memcpy(data_of(centres), self.stepping.assigning.assignment.codebook.centres.data, centres.nbytes)
        return centres

    @property
    def has_moved(self):
        cdef const char* assigned = self.stepping.assigning.assignment.codebook.centres.data
        return memcmp(self.stepping.centres, assigned, self.centres.nbytes) != 0

    @property
    def has_settled(self):
        return has_settled(&self.stepping)

    @property
    def variance(self):
        """Of the points' average column, in units squared. The first step finds it, if there is a tolerance."""
        return self.stepping.variance
