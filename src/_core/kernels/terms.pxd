"""What one column adds to a distance. The exact formula and the tiles share these.

A term is chosen at compile time by the type of a null pointer.
"""

from kernels.vectors cimport absolute, larger, multiply_add, one_if_unequal, vector
from platform.simd cimport *


cdef struct Squares:  # (a - b)^2
    char unused

cdef struct Gaps:  # |a - b|
    char unused

cdef struct LargestGap:  # |a - b|, under a maximum in place of a sum
    char unused

cdef struct Mismatches:  # a != b
    char unused

cdef struct Products:  # a * b
    char unused

cdef struct Values:  # b alone
    char unused

cdef struct OwnSquares:  # b^2 alone
    char unused

cdef struct RoughPowers:  # |a - b|^p to within a percent or so; this pointer is real
    float p

ctypedef fused Term:
    Squares
    Gaps
    LargestGap
    Mismatches
    Products
    Values
    OwnSquares

ctypedef fused TileTerm:
    Squares
    Gaps
    LargestGap
    Mismatches
    Products
    RoughPowers


cdef inline vector exact_term(const Term* term, vector a, vector b) noexcept nogil:
    if Term is Squares:
        return (a - b) * (a - b)
    elif Term is Gaps or Term is LargestGap:
        return absolute(<vector>(a - b))
    elif Term is Mismatches:
        return one_if_unequal(a, b)
    elif Term is Products:
        return a * b
    elif Term is OwnSquares:
        return b * b
    else:
        return b


cdef inline vector combine(const Term* term, vector a, vector b) noexcept nogil:
    if Term is LargestGap:
        return larger(a, b)
    else:
        return a + b


cdef inline f32v log2_bend(f32v y, float constant, float slope) noexcept nogil:
    """f (1 - f) (constant + slope f), for the fractional part f of a positive y."""
    cdef f32v f = y - f32_of_i32(truncate_f32(y))
    return (f - f * f) * fma_f32(f, splat_f32(slope), splat_f32(constant))


cdef inline f32v rough_power(f32v base, float p) noexcept nogil:
    """At most ``1.001 * (1.001 * base) ** p + 2 ** -125``, and as close from below up to 2 ** 100.

    A float's bits, read as a number, are a piecewise linear log2; a cubic bends each piece to
    within 0.0013 of the true log2 (a factor 1.0009), and to within 0.0002 on the way back.
    """
    cdef f32v y = f32_of_i32(bits_of_f32(base)) * splat_f32(1.0 / (1 << 23))
    y = fma_f32(y + log2_bend(y, 0.4229, -0.1563), splat_f32(p), splat_f32(127 - 127 * p))
    y = min_f32(max_f32(y, splat_f32(1)), splat_f32(227))
    return f32_of_bits(truncate_f32((y - log2_bend(y, 0.3046, 0.0782)) * splat_f32(1 << 23)))


cdef inline vector combine_quickly(const TileTerm* term, vector a, vector b) noexcept nogil:
    if TileTerm is RoughPowers:
        return a + b
    else:
        return combine(term, a, b)


cdef inline vector add_term_quickly(const TileTerm* term, vector total, vector a, vector b) noexcept nogil:
    """One more column, with whatever rounding is fastest."""
    if TileTerm is Squares:
        return multiply_add(<vector>(a - b), <vector>(a - b), total)
    elif TileTerm is Products:
        return multiply_add(a, b, total)
    elif TileTerm is RoughPowers:
        if vector is f32v:
            return total + rough_power(absolute(<f32v>(a - b)), term.p)
        else:
            return total
    else:
        return combine(term, total, exact_term(term, a, b))
