"""Metrics, and the integer keys by which distances are ordered.

A key is a distance before its final root, as an int64 that sorts as the value does. A sum of
powers can underflow or overflow where its root does not. Such a pair is measured again with
scaling, and its key is the bits of that root, shifted to continue the keys of ordinary sums:

    key:   ... roots, shifted | sums from least_sum to greatest_sum | roots, shifted ...

So the distance never falls as the key rises, over the whole range of float64.
"""

from libc.math cimport INFINITY, asin, ldexp, pow, sqrt
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy


# These two are in the order of their twins in nearwise._metrics.
cdef enum MetricKind:
    EUCLIDEAN
    SQEUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI
    COSINE
    INNER_PRODUCT
    HAMMING
    ARC  # the haversine of the angle between two places

# What happens to the values first: see mapping.pxd.
cdef enum Mapping:
    UNMAPPED
    TO_UNIT_LENGTH
    SCALED  # parameters: a deviation for each column
    WHITENED  # parameters: a square matrix W
    ONTO_SPHERE  # parameters: radians for each unit, and the radius
    PERIODIC  # parameters: a period for each column, which may be infinite

cdef enum:
    GREATEST_PLAIN_POWER = 16  # above it, ordinary data overflows a plain sum of powers

cdef struct Metric:
    MetricKind kind
    Py_ssize_t columns
    double p
    double least_sum
    double greatest_sum
    int64_t low_shift
    int64_t high_shift
    Mapping mapping
    const double* parameters
    const double* gains  # see blur_of
    double amplification
    MetricKind image_kind  # the metric by which images bound this one
    Py_ssize_t image_columns
    double stretch  # the Euclidean norm is at most this times the metric's own


cdef inline double two_to(int exponent) noexcept nogil:
    return ldexp(1, exponent)  # folded where the exponent is a constant


cdef inline int64_t bits_of(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline int64_t key_of(double value) noexcept nogil:
    cdef int64_t bits = bits_of(value + 0.0)  # -0.0 becomes 0.0
    return bits ^ ((bits >> 63) & INT64_MAX)


cdef inline double value_of(int64_t key) noexcept nogil:
    cdef double value
    key ^= (key >> 63) & INT64_MAX
    memcpy(&value, &key, sizeof(value))
    return value


cdef inline Metric make_metric(MetricKind kind, double p, Py_ssize_t columns) noexcept nogil:
    """An unmapped one."""
    cdef Metric metric = Metric(kind, columns, 2, -INFINITY, INFINITY, 0, 0, UNMAPPED, NULL, NULL, 0, kind, columns, 1)
    if kind == CHEBYSHEV or (kind == MINKOWSKI and p > 2):
        metric.stretch = 1.000001 * pow(columns, 0.5 - (1 / p if kind == MINKOWSKI else 0))
    if kind == MINKOWSKI:
        metric.p = p
        metric.greatest_sum = two_to(400) if p <= GREATEST_PLAIN_POWER else 1
        metric.high_shift = key_of(metric.greatest_sum) - key_of(pow(metric.greatest_sum, 1 / p))
    if kind in (EUCLIDEAN, SQEUCLIDEAN, MINKOWSKI):
        metric.least_sum = two_to(-900) if metric.p <= GREATEST_PLAIN_POWER else 1
        metric.low_shift = key_of(metric.least_sum) - key_of(pow(metric.least_sum, 1 / metric.p))
    return metric


cdef inline int64_t key_of_root(const Metric* metric, double root) noexcept nogil:
    """The key of a pair whose plain sum is out of range."""
    if root < 1:
        return min(key_of(root) + metric.low_shift, key_of(metric.least_sum) - 1)
    return max(key_of(root) + metric.high_shift, key_of(metric.greatest_sum))


cdef inline double root_of(const Metric* metric, int64_t key) noexcept nogil:
    if key < key_of(metric.least_sum):
        return value_of(key - metric.low_shift)
    if metric.kind != MINKOWSKI:
        return sqrt(value_of(key))
    if key >= key_of(metric.greatest_sum):
        return value_of(key - metric.high_shift)
    return pow(value_of(key), 1 / metric.p)


cdef inline double distance_of(const Metric* metric, int64_t key) noexcept nogil:
    """The distance that users see."""
    if metric.kind in (EUCLIDEAN, MINKOWSKI):
        return root_of(metric, key)
    if metric.kind == SQEUCLIDEAN and key < key_of(metric.least_sum):
        return root_of(metric, key) * root_of(metric, key)
    if metric.kind == ARC:
        return 2 * asin(sqrt(min(value_of(key), 1.0))) * metric.parameters[1]
    if metric.kind == HAMMING:
        return value_of(key) / metric.columns
    return value_of(key)


cdef inline int64_t greatest_key_within(const Metric* metric, double radius) noexcept nogil:
    """Bisect for the key at which ``distance_of`` passes the radius, so that both always agree."""
    cdef int64_t inside = key_of(-INFINITY) if metric.kind == INNER_PRODUCT else metric.low_shift
    cdef int64_t outside = key_of(INFINITY), middle, guess = key_of(radius * radius)
    if radius == INFINITY:
        return INT64_MAX
    if metric.kind == EUCLIDEAN and metric.least_sum < radius * radius < INFINITY:
        # Squaring and its root each round by half a unit, so the answer is within a few of it.
        inside, outside = guess - 8, guess + 8
    while inside + 1 < outside:
        middle = (inside >> 1) + (outside >> 1) + (inside & outside & 1)
        if distance_of(metric, middle) <= radius:
            inside = middle
        else:
            outside = middle
    return inside
