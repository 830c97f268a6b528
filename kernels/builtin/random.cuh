// Random numbers as a function of a key and a counter, so that they depend on neither the grid nor the device.

// Philox 2x32 with ten rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
DEVICE u64 random_bits(u64 counter, u32 key) {
    u32 left = counter, right = counter >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++, key += 0x9E3779B9) {
        u64 product = u64(left) * 0xD256D193;
        left = u32(product >> 32) ^ key ^ right;
        right = product;
    }
    return u64(left) << 32 | right;
}

// In [0, 1), with no more digits than the result's type holds, so that rounding never reaches 1.
template <int DIGITS> DEVICE f32 uniform_f32(u64 bits) { return u32(bits >> (64 - DIGITS)) * (1.0f / (1 << DIGITS)); }
DEVICE f64 uniform_f64(u64 bits) { return (bits >> 11) * 0x1p-53; }

// Box and Muller's transform, of the two halves of `bits`.
DEVICE f32 normal_f32(u64 bits) {
    f32 radius = sqrtf(fabsf(2 * __logf(u32(bits >> 32) * 0x1p-32f + 0x1p-33f)));
    return radius * __cosf(i32(bits) * (3.14159265f * 0x1p-31f));
}

DEVICE f64 normal_f64(u64 bits) {
    return sqrt(-2 * log((u32(bits >> 32) + 0.5) * 0x1p-32)) * cospi(i32(bits) * 0x1p-31);
}
