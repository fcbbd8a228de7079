"""Why the screen is exact: turning a collector's limit into a cutoff that no wanted row exceeds.

Distances here are in the frame (frame.pxd), and the *reach* R bounds the true distance of every
row whose key is within the limit. Under cosine it bounds the chord between unit rows.

Codes. Write q and x for phi of the query and of a row (projection.pxd; phi is the identity without
a basis), Q and X for their decoded codes, and e >= |q - Q|, w >= |x - X| for their errors. A row's
ERROR is w, its BASE is |X|^2 - w^2, and w >= eta |X| for eta = least_error_ratio().

  Near. By the triangle inequality a wanted row has |Q - X| <= R + e + w. Squared, that is
      BASE - 2 Q.X - 2 (R + e) w  <=  (R + e)^2 - |Q|^2.
  Far. The term R e grows with the square of a query's distance from the data. Instead use
  |q - X| <= R + w, and q.X <= Q.X + e |X| <= Q.X + e w / eta:
      BASE - 2 Q.X - 2 (R + e / eta) w  <=  R^2 - |q|^2.
  Inner product. The query is scaled to length 1 and not centred, BASE is 0, and R bounds -q.x.
  As q.x <= Q.X + w + e |X|,
      -2 Q.X - 2 (1 + e / eta) w  <=  2 R.

The left sides are the scores. They fall as R rises, so a score made under one reach still holds
under any smaller one. The sweep's roundings change a score by at most 2^-21 of the magnitudes of its
terms. BASE is lowered by more than its part, and the weight of w is raised to cover the other two,
since |Q.X| <= |Q| w / eta.

Floats. An image differs from x' by at most 2^-24 of each value, and |x'| <= |q'| + R in any norm.
So the images of the query and a wanted row are at most R + 2^-23 (|q'| + R) apart, and the tile
then errs by under ``float_rounding``. Equal values have equal images, which is all that Hamming
needs. A product errs by under ``float_rounding`` times |x'|, which BASE takes off beforehand.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, ldexp, pow, sqrt
from libc.stdint cimport INT64_MAX, int64_t

from algorithms.panels cimport float_rounding, least_error_ratio
from kernels.codes cimport Code
from kernels.metric cimport *
from kernels.sweep cimport Probe
from kernels.types cimport Scan


cdef enum:
    FAR_NORM = 3  # in the frame; beyond it the far bound is the tighter one
    HORIZON_EXPONENT = 45  # no score overflows under a reach up to this power of two

# What a query's bounds depend on, apart from its limit.
cdef struct Sight:
    double squared_norm  # |q'|^2
    Code code  # its error includes the drift of the image and of the projection
    double horizon  # the greatest reach that its scores allow for
    double product_scale  # inner product: R = (distance + product_shift) * product_scale
    double product_shift


cdef inline double exact_rounding(Py_ssize_t columns) noexcept nogil:
    """More than the relative error of any float64 sum over the columns."""
    return ldexp(columns + 16, -52)


cdef inline double reach_of(const Scan* scan, const Sight* sight, int64_t limit) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef double rounding = exact_rounding(metric.columns), distance
    if limit == INT64_MAX:
        return INFINITY
    if metric.kind == HAMMING:
        return value_of(limit)
    if metric.kind == INNER_PRODUCT:
        return (value_of(limit) + sight.product_shift) * sight.product_scale
    if metric.kind == COSINE:
        # The chord is sqrt(2 * distance). Scaling the two rows to length 1 moves it, which is at
        # most 2, by up to 2 * rounding. A zero row stays zero: nearer than its distance of 1 says.
        distance = sqrt(2 * value_of(limit) + 16 * rounding)
    elif metric.kind in (MANHATTAN, CHEBYSHEV):
        distance = value_of(limit)
    else:
        distance = root_of(metric, limit) + ldexp(1, -1073)
    return distance * scan.frame.scale * (1 + rounding)


cdef inline float cutoff_above(double bound) noexcept nogil:
    """Round upwards, by enough for whatever underflowed. Hidden rows, at +inf, stay above it."""
    bound += ldexp(fabs(bound), -22) + ldexp(1, -100)
    return <float>max(bound, -FLT_MAX) if bound < FLT_MAX else FLT_MAX


cdef inline double horizon_of(const Sight* sight, double reach) noexcept nogil:
    """Without a limit, score as if for a reach that takes in most of the data, and prune nothing."""
    return min(reach, sqrt(sight.squared_norm) + 4 if reach == INFINITY else ldexp(1, HORIZON_EXPONENT))


cdef inline void aim_codes(const Scan* scan, const Sight* sight, double reach, Probe* probe) noexcept nogil:
    cdef double error = sight.code.error, weight, bound
    cdef bint beyond_horizon = reach > sight.horizon
    if scan.searcher.metric.kind == INNER_PRODUCT:
        weight, bound, beyond_horizon = 1 + error / least_error_ratio(), 2 * reach, False
    elif sight.squared_norm > FAR_NORM * FAR_NORM:
        weight = min(reach, sight.horizon) + error / least_error_ratio()
        bound = reach * reach - sight.squared_norm * (1 - exact_rounding(scan.searcher.rows.columns))
    else:
        weight = min(reach, sight.horizon) + error
        bound = weight * weight * (1 + ldexp(1, -48)) - sight.code.squared_norm * (1 - ldexp(1, -48))
    weight += ldexp(weight + sqrt(sight.code.squared_norm) / least_error_ratio(), -20)
    probe.product_weight = <float>(-2 * sight.code.step)
    probe.error_weight = <float>(-2 * weight)
    probe.cutoff = FLT_MAX if beyond_horizon else cutoff_above(bound)


cdef inline void aim_floats(const Scan* scan, const Sight* sight, double reach, Probe* probe) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef double norm = sqrt(sight.squared_norm), bound
    if metric.kind in (HAMMING, INNER_PRODUCT):
        probe.cutoff = cutoff_above(reach)
        return
    if metric.kind == MANHATTAN or metric.p < 2:
        norm *= sqrt(metric.columns)
    bound = reach + ldexp(norm + reach, -22) + ldexp(1, -100)
    if metric.kind in (EUCLIDEAN, SQEUCLIDEAN, COSINE):
        bound *= bound
    elif metric.kind == MINKOWSKI and metric.p <= GREATEST_PLAIN_POWER:
        bound = 1.002 * pow(1.002 * bound, metric.p)  # see rough_power
    probe.cutoff = cutoff_above(bound * (1 + float_rounding(metric.columns)))
