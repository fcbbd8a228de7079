/* float16 for processors that cannot convert it. */

static inline float float_of_half(uint16_t half) {
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    float magnitude;
    memcpy(&magnitude, &bits, sizeof bits);
    if (exponent == 0) magnitude = fraction / 16777216.0f;
    return half >> 15 ? -magnitude : magnitude;
}
