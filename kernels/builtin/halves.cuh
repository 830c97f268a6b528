// The 16-bit floats. Arithmetic on them is done in f32 and rounded once.

struct f16 {
    u16 bits;
    f16() = default;
    DEVICE explicit f16(f64 x) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); }
    template <class T> DEVICE explicit f16(T x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(f32(x))); }
};

DEVICE f32 wide(f16 x) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x.bits));
    return value;
}

struct bf16 {
    u16 bits;
    bf16() = default;
    template <class T> DEVICE explicit bf16(T x) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(f32(x)));
#else
        u32 all = __float_as_uint(f32(x));
        bits = x != x ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
#endif
    }
};

DEVICE f32 wide(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
