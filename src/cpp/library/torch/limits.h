// numeric_limits for PyTorch's floats, and PyTorch's own. After floats.h.

// From MIN on, the values are bits.
#define __LIMITS(Name, DIGITS, MIN_EXPONENT, MAX_EXPONENT, MIN, MAX, EPSILON, ONE_HALF, SIGN, INFINITE, NOT_A_NUMBER) \
    template <> class cuda::std::numeric_limits<c10::Name> { \
        using T = c10::Name; \
        static constexpr T of(unsigned bits) { return T(bits, T::from_bits()); } \
    public: \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false, \
            is_bounded = true, is_modulo = false, has_infinity = INFINITE != 0, has_quiet_NaN = true; \
        static constexpr int radix = 2, digits = DIGITS, digits10 = (DIGITS - 1) * 301 / 1000, \
            min_exponent = MIN_EXPONENT, max_exponent = MAX_EXPONENT; \
        static constexpr T min() { return of(MIN); } \
        static constexpr T max() { return of(MAX); } \
        static constexpr T lowest() { return of(MAX | SIGN); } \
        static constexpr T epsilon() { return of(EPSILON); } \
        static constexpr T round_error() { return of(ONE_HALF); } \
        static constexpr T denorm_min() { return of(1); } \
        static constexpr T infinity() { return of(INFINITE); } \
        static constexpr T quiet_NaN() { return of(NOT_A_NUMBER); } \
    };
__LIMITS(Half, 11, -13, 16, 0x0400, 0x7bff, 0x1400, 0x3800, 0x8000, 0x7c00, 0x7e00)
__LIMITS(BFloat16, 8, -125, 128, 0x0080, 0x7f7f, 0x3c00, 0x3f00, 0x8000, 0x7f80, 0x7fc0)
__LIMITS(Float8_e4m3fn, 4, -5, 8, 0x08, 0x7e, 0x20, 0x30, 0x80, 0, 0x7f)
__LIMITS(Float8_e5m2, 3, -13, 16, 0x04, 0x7b, 0x34, 0x38, 0x80, 0x7c, 0x7f)
__LIMITS(Float8_e4m3fnuz, 4, -6, 8, 0x08, 0x7f, 0x28, 0x38, 0x80, 0, 0x80)
__LIMITS(Float8_e5m2fnuz, 3, -14, 16, 0x04, 0x7f, 0x38, 0x3c, 0x80, 0, 0x80)
#undef __LIMITS

namespace at {

// The bounds are infinite where the type allows.
template <class T> struct numeric_limits {
    using Standard = ::cuda::std::numeric_limits<T>;
    static constexpr T lowest() { return Standard::lowest(); }
    static constexpr T max() { return Standard::max(); }
    static __forceinline__ T upper_bound() { return Standard::has_infinity ? Standard::infinity() : max(); }
    static __forceinline__ T lower_bound() { return Standard::has_infinity ? T(-Standard::infinity()) : lowest(); }
};

}  // namespace at
