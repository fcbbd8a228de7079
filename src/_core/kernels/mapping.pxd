"""Metrics that are Euclidean after a mapping, or are bounded by such a one.

Screens and trees work on mapped rows. The exact distance never does: it maps the *differences* of
the values as given. ``reach_within`` ties the two together.
"""

from libc.math cimport INFINITY, M_PI, cos, fabs, sin, sqrt
from libc.stdint cimport INT64_MAX, int64_t

from kernels.metric cimport (
    ARC, COSINE, EUCLIDEAN, MINKOWSKI, ONTO_SPHERE, PERIODIC, SCALED, SQEUCLIDEAN, TO_UNIT_LENGTH, UNMAPPED, WHITENED,
    Metric, root_of, two_to, value_of,
)
from kernels.sums cimport fold, sum_of_squares
from kernels.terms cimport Products


cdef inline double exact_rounding(Py_ssize_t columns) noexcept nogil:
    """More than the relative error of any float64 sum over the columns."""
    return (columns + 16) * two_to(-52)


cdef inline double unit_factor(double squared_norm) noexcept nogil:
    return 1 / sqrt(squared_norm) if squared_norm > 0 else 1


cdef inline void map_linearly(const Metric* metric, const double* values, double* out) noexcept nogil:
    cdef Py_ssize_t j, columns = metric.columns
    if metric.mapping == SCALED:
        for j in range(columns):
            out[j] = values[j] / metric.parameters[j]
    else:
        for j in range(columns):
            out[j] = fold(<Products*>NULL, values, metric.parameters + j * columns, columns)


cdef inline const double* mapped(const Metric* metric, const double* values, double* out) noexcept nogil:
    """The values themselves, or ``image_columns`` others written to ``out``."""
    cdef Py_ssize_t j
    cdef double factor, radius, angle, latitude
    if metric.mapping == UNMAPPED:
        return values
    if metric.mapping == TO_UNIT_LENGTH:
        factor = unit_factor(sum_of_squares(values, metric.columns))
        for j in range(metric.columns):
            out[j] = values[j] * factor
    elif metric.mapping == ONTO_SPHERE:
        latitude, angle = values[0] * metric.parameters[0], values[1] * metric.parameters[0]
        out[0], out[1], out[2] = cos(latitude) * cos(angle), cos(latitude) * sin(angle), sin(latitude)
    elif metric.mapping == PERIODIC:  # each column onto a circle, whose chords are no longer than its arcs
        for j in range(metric.columns):
            radius = metric.parameters[j] / (2 * M_PI)
            out[2 * j], out[2 * j + 1] = values[j], 0
            if radius < INFINITY:
                out[2 * j], out[2 * j + 1] = radius * cos(values[j] / radius), radius * sin(values[j] / radius)
    else:
        map_linearly(metric, values, out)
    return out


cdef inline void map_gaps(const Metric* metric, const double* query, double* row, double* out) noexcept nogil:
    """The differences that the exact distance then sums. Overwrites the row."""
    cdef Py_ssize_t j
    for j in range(metric.columns):
        row[j] = query[j] - row[j]
    if metric.mapping == PERIODIC:
        for j in range(metric.columns):
            out[j] = min(fabs(row[j]), metric.parameters[j] - fabs(row[j]))
    else:
        map_linearly(metric, row, out)


cdef inline double haversine(const Metric* metric, const double* a, const double* b) noexcept nogil:
    cdef double unit = metric.parameters[0]
    cdef double north = sin(0.5 * unit * fabs(a[0] - b[0])), east = sin(0.5 * unit * fabs(a[1] - b[1]))
    return min(max(north * north + cos(unit * a[0]) * cos(unit * b[0]) * (east * east), 0.0), 1.0)


cdef inline double blur_of(const Metric* metric, const double* query) noexcept nogil:
    """What rounding can add to the distance of mapped rows, however near they are.

    A linear map errs by under exact_rounding * sum(gain_j |x_j|), where a gain is the norm of a
    column of the map. For a row within R of the query that sum is at most the query's own plus
    R * amplification, which is sum(gain_j * the norm of row j of the inverse).

    A point on a circle errs by a few roundings of its angle, which is under 2 pi, times the radius: so by a
    few roundings of the period.
    """
    cdef double total = 0
    cdef Py_ssize_t j
    if metric.mapping == PERIODIC:
        for j in range(metric.columns):
            total += metric.parameters[j] if metric.parameters[j] < INFINITY else 0
    elif metric.mapping in (SCALED, WHITENED):
        for j in range(metric.columns):
            total += metric.gains[j] * fabs(query[j])
    return 2 * exact_rounding(metric.columns) * total


cdef inline double reach_within(const Metric* metric, int64_t limit, double blur) noexcept nogil:
    """No row with a key up to the limit is further away, once both are mapped. Not for inner product."""
    cdef double rounding = exact_rounding(metric.columns), distance = value_of(limit)
    if limit == INT64_MAX:
        return INFINITY
    if metric.kind == COSINE:
        # The chord is sqrt(2 * distance). Scaling the two rows to length 1 moves it, which is at
        # most 2, by up to 2 * rounding. A zero row stays zero: nearer than its distance of 1 says.
        distance = sqrt(2 * distance + 16 * rounding)
    elif metric.kind == ARC:
        # The chord is 2 sqrt(haversine). Angles of up to 4 pi err by under 2^-48, and a latitude that
        # float32 rounded past the pole lets 2^-72 cancel in the sum.
        distance = 2 * sqrt(distance) + two_to(-34)
    elif metric.kind in (EUCLIDEAN, SQEUCLIDEAN, MINKOWSKI):
        # Rounding 1 / p moves a p-th root by up to |log(root)| 2^-53 of itself, and that logarithm is below 2^9.
        distance = root_of(metric, limit) * (1 + two_to(-42) * (metric.kind == MINKOWSKI)) + two_to(-1073)
    return distance * (1 + rounding * (1 + 4 * metric.amplification)) + blur
