/* What GCC's and Clang's vector extensions give on every instruction set. Needs VECTOR_BYTES. */

#define F32_LANES (VECTOR_BYTES / 4)
#define F64_LANES (VECTOR_BYTES / 8)

typedef float f32v __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef double f64v __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int32_t i32v __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int64_t i64v __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef float narrowed_f64v __attribute__((vector_size(VECTOR_BYTES / 2)));

#define always_inlined __attribute__((always_inline)) void
#define never_inlined __attribute__((noinline)) void
#define prefetch(address) __builtin_prefetch(address)
#define count_bits(mask) __builtin_popcount(mask)
#define count_wide_bits(mask) __builtin_popcountll(mask)
#define lowest_bit(mask) __builtin_ctzll(mask)
#define highest_bit(mask) (63 - __builtin_clzll(mask))
#define is_less(a, b) ((a) < (b))
#define is_unequal(a, b) ((a) != (b))
#define f32_of_i32(v) __builtin_convertvector(v, f32v)
#define truncate_f32(v) __builtin_convertvector(v, i32v)

static inline void *opaque(void *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

static inline void store_narrowed(float *to, f64v v) {
    narrowed_f64v narrowed = __builtin_convertvector(v, narrowed_f64v);
    memcpy(to, &narrowed, sizeof narrowed);
}

static inline i32v lane_numbers_i32(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    i32v v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

static inline i64v lane_numbers_i64(void) {
    static const int64_t numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    i64v v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

#ifdef __clang__ /* It has no __builtin_shuffle, but turns this loop into one. */
#define shuffle(a, b, from) __extension__({                                        \
    __typeof__(a) picked;                                                          \
    const int lanes = sizeof picked / sizeof picked[0];                            \
    for (int i = 0; i < lanes; i++)                                                \
        picked[i] = (from)[i] < lanes ? (a)[(from)[i]] : (b)[(from)[i] - lanes];   \
    picked; })
#else
#define shuffle(a, b, from) __builtin_shuffle(a, b, from)
#endif
