// The magnitudes of 8-bit floats: a code is the exponent's and the fraction's bits. CUDA's own conversions need
// cuda_fp8.h, which takes longer to compile than most kernels.

template <int FRACTION, int BIAS> struct __small_float {
    static constexpr int DROPPED = 23 - FRACTION, REBIAS = (127 - BIAS) << FRACTION;
    // How many of the smallest step make 1.
    static constexpr float STEPS = 1 << (BIAS - 1 + FRACTION);

    // The nearest code, with ties to even, and `largest` for all beyond. x is no NaN.
    static __device__ __forceinline__ unsigned code(float x, unsigned largest) {
        const unsigned bits = __float_as_uint(x) & 0x7fffffff;
        if (bits >> 23 <= 127 - BIAS) return __float2uint_rn(fabsf(x) * STEPS);
        return min(((bits + (1u << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED) - REBIAS, largest);
    }

    // Of all eight bits, unless they are a NaN or an infinity.
    static __device__ __forceinline__ float value(unsigned bits) {
        const unsigned code = bits & 0x7f;
        const float magnitude = code >> FRACTION ? __uint_as_float((code + REBIAS) << DROPPED) : code * (1 / STEPS);
        return __uint_as_float(__float_as_uint(magnitude) | (bits & 0x80) << 24);
    }
};

// It has no infinity, so what is too large gets the code OVERFLOWED: 0x7e for 448, or 0x7f for NaN.
template <unsigned OVERFLOWED> struct __e4m3 {
    static __device__ __forceinline__ unsigned char encode(float x) {
        return x != x ? 0x7f : __small_float<3, 7>::code(x, OVERFLOWED) | (__float_as_uint(x) >> 24 & 0x80);
    }
    static __device__ __forceinline__ float decode(unsigned bits) {
        return (bits & 0x7f) == 0x7f ? __uint_as_float(0x7fffffff) : __small_float<3, 7>::value(bits);
    }
};

// The upper byte of an f16.
struct __e5m2 {
    static __device__ __forceinline__ unsigned char encode(float x) {
        return x != x ? 0x7f : __small_float<2, 15>::code(x, 0x7c) | (__float_as_uint(x) >> 24 & 0x80);
    }
    static __device__ __forceinline__ float decode(unsigned bits) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(bits << 8)));
        return value;
    }
};
