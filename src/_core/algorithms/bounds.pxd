"""Why the screen is exact: turning a collector's limit into a cutoff that no wanted row exceeds.

Distances here are in the frame (frame.pxd), and the *reach* R bounds the true distance of every
row whose key is within the limit. Rows are as mapped by the metric (mapping.pxd).

Codes. Write q and x for phi of the query and of a row (projection.pxd; phi is the identity without
a basis), Q and X for their decoded codes, and a = q - Q, b = x - X. Encoding gives (codes.pxd)

    |a| <= e,  a.q <= t_q,      |b| <= w,  b.x <= t_x,  |X| <= w / eta,

where the skews t are nearly 0 and eta is the scan's error_ratio. Now q.x = Q.X + q.b + a.X, and for
a wanted row Cauchy-Schwarz bounds each of the last two terms in two ways:

    q.b <= |q| w,    and   q.b = b.x + b.(q - x) <= t_x + R w;
    a.X <= e w / eta,  and   a.X = a.q + a.(X - q) <= t_q + e (R + w).

The first way suits neighbours that are far apart, and the second close ones. Put these into
|q|^2 + |x|^2 - 2 q.x <= R^2, with a row's BASE = |x|^2 - 2 t_x and its ERROR = w:

    BASE - 2 Q.X - 2 (min(|q|, R) + e / eta) w  <=  R^2 - |q|^2,
    BASE - 2 Q.X - 2 (min(|q|, R) + e) w        <=  R^2 - |q|^2 + 2 t_q + 2 e R.

For inner product the query is scaled to length 1 and not centred, BASE is 0, and R bounds -q.x:

    -2 Q.X - 2 (|q| + e / eta) w  <=  2 R.

The left sides are the scores. The weight of w never rises as R falls, so a score made earlier is at
most what it would be now, and may be compared with today's cutoff. The sweep's roundings change a
score by under 2^-21 of the sizes of its terms. BASE is lowered by more than its part of that, and
the weight of w is raised to cover the other two, since |Q.X| <= |Q| w / eta.

Floats. The images of the query and a wanted row are at most ``between_images`` apart, and the tile
then errs by under ``float_rounding``. Equal values have equal images, which is all that Hamming
needs. A product errs by under ``float_rounding`` times |x'|, which BASE takes off beforehand.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport INT64_MAX, int64_t

from kernels.codes cimport Code
from kernels.frame cimport between_images
from kernels.mapping cimport exact_rounding, reach_within
from kernels.metric cimport (
    EUCLIDEAN, GREATEST_PLAIN_POWER, HAMMING, INNER_PRODUCT, MANHATTAN, MINKOWSKI, PERIODIC, SQEUCLIDEAN, Metric,
    MetricKind, two_to, value_of,
)
from kernels.sweep cimport Probe
from kernels.tile cimport float_rounding
from kernels.types cimport Scan


# What a query's bounds depend on, apart from its limit.
cdef struct Sight:
    double squared_norm  # |q'|^2
    double blur
    Code code
    double product_scale  # inner product: R = (distance + product_shift) * product_scale
    double product_shift


cdef inline double reach_of(const Scan* scan, const Sight* sight, int64_t limit) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    if metric.kind == INNER_PRODUCT:
        return INFINITY if limit == INT64_MAX else (value_of(limit) + sight.product_shift) * sight.product_scale
    if metric.kind == HAMMING:
        return reach_within(metric, limit, 0)
    # Periodic rows are mapped onto circles and screened by the Euclidean norm, which is at most `stretch` times ours.
    return reach_within(metric, limit, sight.blur) * scan.frame.scale * (
        metric.stretch if metric.mapping == PERIODIC else 1
    )


cdef inline float cutoff_above(double bound) noexcept nogil:
    """Round upwards, by enough for whatever underflowed. Hidden rows, at +inf, stay above it. NaN prunes nothing."""
    bound += fabs(bound) * two_to(-22) + two_to(-100)
    return <float>max(bound, -FLT_MAX) if bound < FLT_MAX else FLT_MAX


cdef inline void aim_codes(const Scan* scan, const Sight* sight, double reach, Probe* probe) noexcept nogil:
    cdef const Code* code = &sight.code
    cdef double norm = sqrt(sight.squared_norm), weight = min(norm, reach)
    cdef double bound = reach * reach - sight.squared_norm * (1 - exact_rounding(scan.searcher.metric.image_columns))
    if scan.searcher.metric.kind == INNER_PRODUCT:
        weight, bound = norm + code.error / scan.error_ratio, 2 * reach
    elif reach > 1:  # more than a typical |X|
        weight += code.error / scan.error_ratio
    else:
        weight += code.error
        bound += 2 * (code.skew + code.error * reach)
    weight += (weight + code.norm / scan.error_ratio) * two_to(-20)
    probe.product_weight = <float>(-2 * code.step)
    probe.error_weight = <float>(-2 * weight)
    probe.cutoff = cutoff_above(bound)


cdef inline void aim_floats(const Scan* scan, const Sight* sight, double reach, Probe* probe) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef double norm = sqrt(sight.squared_norm), bound
    cdef MetricKind kind = metric.image_kind
    if kind in (HAMMING, INNER_PRODUCT):
        probe.cutoff = cutoff_above(reach)
        return
    if kind == MANHATTAN or (kind == MINKOWSKI and metric.p < 2):
        norm *= sqrt(metric.columns)  # by Cauchy-Schwarz, no p-norm exceeds the Euclidean one by more
    bound = between_images(reach, norm)
    if kind in (EUCLIDEAN, SQEUCLIDEAN):
        bound *= bound
    elif kind == MINKOWSKI and metric.p <= GREATEST_PLAIN_POWER:
        bound = 1.002 * pow(1.002 * bound, metric.p)  # see rough_power
    probe.cutoff = cutoff_above(bound * (1 + float_rounding(metric.image_columns)))
