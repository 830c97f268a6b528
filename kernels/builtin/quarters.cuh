// The 8-bit floats as elements. After small_floats.cuh.

template <class Format> struct Quarter {
    u8 bits;
    Quarter() = default;
    template <class T> DEVICE explicit Quarter(T x) : bits(Format::encode(f32(x))) {}
    // Rounding to odd first keeps the second rounding exact.
    DEVICE explicit Quarter(f64 x) {
        const f32 cut = __double2float_rz(x);
        bits = Format::encode(__uint_as_float(__float_as_uint(cut) | (cut != x)));
    }
};

template <class Format> DEVICE f32 wide(Quarter<Format> x) { return Format::decode(x.bits); }

typedef Quarter<__e4m3<0x7e>> f8e4m3;
typedef Quarter<__e5m2> f8e5m2;
