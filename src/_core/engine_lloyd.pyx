"""Lloyd's steps: assign each point to its nearest centre, and move each centre to its points' mean."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp

from boundary.assigning cimport Assigning, assign_all, assign_once, open_assigning
from boundary.buffers cimport allocate, data_of
from boundary.clustering cimport points_in
from boundary.table cimport Kernels
from boundary.tasks cimport Crew, Pool, import_pool
from kernels.cluster_types cimport Ledger, Points, centre_values, ledger_width
from kernels.worker cimport Worker, divide_up, take, take_zeroed
from platform.atomic cimport shared_add


# The segments decide the order of sums, so they depend on nothing but the shape of the problem.
cdef enum:
    MOST_SEGMENTS = 32
    LEAST_SEGMENT_VALUES = 1 << 15
    SEGMENT_ROWS_PER_CLUSTER = 32  # so that adding up the tables costs less than filling them
    MOST_TABLE_BYTES = 24 << 20
    AVERAGED_VALUES = 1 << 15  # in one chunk

cdef const Pool* pool = import_pool()


def nearest_centres(source, centres, bint checks_rows):
    """Return the labels, or None if checking met a doubtful value; and how many pairs needed a second look."""
    cdef list owner = []
    cdef Assigning assigning
    open_assigning(&assigning, source, len(centres), None, 0, pool, owner, np)
    assigning.centres, assigning.checks_rows = <double*>data_of(centres), checks_rows
    pool.conduct(assign_once, &assigning, assigning.threads, None, NULL)
    labels = None if assigning.doubtful_chunks else owner[0][:assigning.assignment.points.rows.rows]
    return labels, assigning.assignment.second_looks


cdef struct Stepping:
    Assigning assigning
    Ledger ledger
    double* centres
    double* totals  # the clusters' weights; then their moves, squared and in units; then their means' lengths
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
    for cluster in range(first, min(first + clusters_per_chunk(ledger), ledger.clusters) if account else first):
        old = centre_values(&stepping.assigning.assignment.codebook, cluster)
        mean = stepping.centres + cluster * columns
        if not kernels.write_mean(ledger, cluster, old, mean, account):
            shared_add(&stepping.unsound_clusters, 1)
        stepping.totals[cluster], stepping.totals[2 * ledger.clusters + cluster] = account[columns], account[0]
        for j in range(columns):
            account[j] = ((mean[j] - old[j]) * ledger.points.unit) ** 2
        stepping.totals[ledger.clusters + cluster] = kernels.sum_masses(account, columns)


cdef void variance_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef const Ledger* ledger = &(<Stepping*>job).ledger
    cdef Py_ssize_t i, j, columns = ledger.points.rows.columns, width = ledger_width(columns)
    cdef double* total = <double*>take_zeroed(&worker.scratch, width * sizeof(double))
    if total == NULL:
        return
    for i in range(ledger.segments * ledger.clusters):
        for j in range(width):
            total[j] += ledger.tables[i * width + j]
    cdef double spread = total[columns + 1] / total[columns]
    for j in range(columns):
        spread -= (total[j] / total[columns]) ** 2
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
        stepping.has_empty |= stepping.totals[cluster] <= 0
        stepping.shift += stepping.totals[ledger.clusters + cluster]


cdef void take_steps(void* job, Crew* crew) noexcept nogil:
    cdef Stepping* stepping = <Stepping*>job
    while stepping.steps < stepping.last_step and assign_all(&stepping.assigning, crew):
        average(job, crew)
        if stepping.steps == 0 and stepping.tolerance > 0:
            crew.run(crew, variance_chunk, job, 1)
        stepping.steps += 1
        if stepping.shift <= stepping.tolerance * stepping.variance or (stepping.has_empty and stepping.stops_if_empty):
            return


cdef class Lloyd:
    """One run from one start. It is of no more use once a call has been interrupted."""

    cdef Stepping stepping
    cdef list arrays
    cdef readonly object centres  # the latest means
    cdef readonly object assigned  # the centres that the labels are true of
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
        self.assigned = open_assigning(&stepping.assigning, source, clusters, order, groups, pool, self.arrays, np)
        self.arrays.append(origin)
        self.labels, self.weights, self.lengths = self.arrays[0][:rows], totals[0], totals[2]
        stepping.ledger = Ledger(
            points, stepping.assigning.assignment.labels,
            <int32_t*>allocate(self.arrays, rows * sizeof(int32_t), np.empty),
            True, <double*>data_of(origin), clusters, segments,
            <double*>allocate(self.arrays, segments * table_bytes, np.empty),
        )
        stepping.assigning.centres = stepping.centres = <double*>data_of(self.centres)
        stepping.totals, stepping.tolerance = <double*>data_of(totals), tolerance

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
    def has_moved(self):
        return memcmp(data_of(self.centres), data_of(self.assigned), self.centres.nbytes) != 0

    @property
    def has_settled(self):
        return self.stepping.shift <= self.stepping.tolerance * self.stepping.variance

    @property
    def variance(self):
        """Of the points' average column, in units squared. The first step finds it, if there is a tolerance."""
        return self.stepping.variance
