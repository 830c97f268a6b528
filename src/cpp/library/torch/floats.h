// PyTorch's floats of 16 and 8 bits. After small_floats.cuh.

namespace c10 {

// Each is its bits, `x`, and converts to and from float without a cast.
#define __NARROW_FLOAT(Name, Storage, encoded, decoded) \
    Storage x; \
    struct from_bits_t {}; \
    static constexpr from_bits_t from_bits() { return {}; } \
    Name() = default; \
    constexpr Name(Storage bits, from_bits_t) : x(bits) {} \
    __forceinline__ Name(float value) : x(encoded) {} \
    __forceinline__ operator float() const { return decoded; }

struct Half {
    __NARROW_FLOAT(Half, unsigned short, __half_as_ushort(__float2half(value)), __half2float(__ushort_as_half(x)))
    __forceinline__ Half(const __half& value) : x(__half_as_ushort(value)) {}
    __forceinline__ operator __half() const { return __ushort_as_half(x); }
};

struct BFloat16 {
    __NARROW_FLOAT(BFloat16, unsigned short, __bfloat16_as_ushort(__float2bfloat16(value)), __uint_as_float(unsigned(x) << 16))
    __forceinline__ BFloat16(const __nv_bfloat16& value) : x(__bfloat16_as_ushort(value)) {}
    __forceinline__ explicit operator __nv_bfloat16() const { return __ushort_as_bfloat16(x); }
};

namespace stand_in {

// AMD's formats have no infinity and one zero. The other zero's bits are NaN, which is also what overflows.
template <int FRACTION, int BIAS> struct UnsignedZero {
    static __forceinline__ unsigned char encode(float x) {
        const unsigned code = x != x ? 0x80 : __small_float<FRACTION, BIAS>::code(x, 0x80);
        return code | (code && x < 0 ? 0x80 : 0);
    }
    static __forceinline__ float decode(unsigned bits) {
        return bits == 0x80 ? __uint_as_float(0x7fffffff) : __small_float<FRACTION, BIAS>::value(bits);
    }
};
using E4M3FNUZ = UnsignedZero<3, 8>;
using E5M2FNUZ = UnsignedZero<2, 16>;

// Beside an integer or its own type a narrow float stays narrow, and beside float or double it gives way.
template <class A, class B, class = int> struct Common {};
template <class A, class B> struct Common<A, B, Where<is_narrow<A> && (same<A, B> || is_integer<B>)>> : Is<A> {};
template <class A, class B> struct Common<A, B, Where<is_narrow<A> && is_real<B>>> : Is<B> {};
template <class A, class B> struct Common<A, B, Where<is_integer<A> && is_narrow<B>>> : Is<B> {};
template <class A, class B> struct Common<A, B, Where<is_real<A> && is_narrow<B>>> : Is<A> {};

template <class R, class T> __forceinline__ auto rounded_to(T x) { return typename Computed<R>::type(R(x)); }

}  // namespace stand_in

// Unlike CUDA's, none of them saturates.
#define __FLOAT8(Name, Format) \
    struct Name { \
        __NARROW_FLOAT(Name, unsigned char, Format::encode(value), Format::decode(x)) \
        __forceinline__ bool isnan() const { return ::isnan(float(*this)); } \
        __forceinline__ bool isinf() const { return ::isinf(float(*this)); } \
    };
__FLOAT8(Float8_e4m3fn, __e4m3<0x7f>)
__FLOAT8(Float8_e5m2, __e5m2)
__FLOAT8(Float8_e4m3fnuz, stand_in::E4M3FNUZ)
__FLOAT8(Float8_e5m2fnuz, stand_in::E5M2FNUZ)
#undef __FLOAT8
#undef __NARROW_FLOAT

// `a += b` first rounds b to a's type.
#define __ARITHMETIC(op) \
    template <class A, class B, class R = typename stand_in::Common<A, B>::type> __forceinline__ R operator op(A a, B b) { \
        return stand_in::rounded_to<R>(a) op stand_in::rounded_to<R>(b); \
    } \
    template <class A, stand_in::Where<stand_in::is_narrow<A>> = 0> \
    __forceinline__ A& operator op##=(A& a, stand_in::Undeduced<A> b) { return a = a op b; } \
    template <class A, class B, stand_in::Where<stand_in::is_real<A> && stand_in::is_narrow<B>> = 0> \
    __forceinline__ A& operator op##=(A& a, B b) { return a = a op b; }
__ARITHMETIC(+) __ARITHMETIC(-) __ARITHMETIC(*) __ARITHMETIC(/)
#undef __ARITHMETIC

// Without these, Half's conversions to float and to __half would tie.
#define __COMPARISON(op) \
    template <class A, class B, class = typename stand_in::Common<A, B>::type> __forceinline__ bool operator op(A a, B b) { \
        return typename stand_in::Computed<A>::type(a) op typename stand_in::Computed<B>::type(b); \
    }
__COMPARISON(==) __COMPARISON(!=) __COMPARISON(<) __COMPARISON(>) __COMPARISON(<=) __COMPARISON(>=)
#undef __COMPARISON

template <class T, stand_in::Where<stand_in::is_narrow<T>> = 0> __forceinline__ T operator-(T x) { return -float(x); }

template <class T, stand_in::Where<stand_in::is_narrow<T>> = 0> __forceinline__ T __ldg(const T* from) {
    return T(::__ldg(&from->x), T::from_bits());
}

// For gpuAtomicAdd.
__forceinline__ Half __add_atomically(Half* to, Half value) { return ::atomicAdd((__half*)to, value.operator __half()); }
#if __CUDA_ARCH__ >= 800
__forceinline__ BFloat16 __add_atomically(BFloat16* to, BFloat16 value) {
    return ::atomicAdd((__nv_bfloat16*)to, value.operator __nv_bfloat16());
}
#endif

}  // namespace c10
