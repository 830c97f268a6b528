// The elementwise operations that take more than one C++ expression.

namespace op {

// Unlike fmax and fmin, these pass NaN on.
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }

// A negative exponent truncates towards zero, as a division would.
template <class Unsigned, class T> DEVICE T integer_power(T base, T exponent) {
    if (exponent < T(0)) return base == T(1) || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
    Unsigned result = 1;
    for (Unsigned square = base; exponent; exponent >>= 1, square *= square)
        if (exponent & 1) result *= square;
    return result;
}

// Turns a truncating remainder into one with the divisor's sign, as in Python.
template <class T> DEVICE T floored_remainder(T truncated, T divisor) {
    return truncated != 0 && (truncated < T(0)) != (divisor < T(0)) ? truncated + divisor : truncated;
}

template <class T> DEVICE T floored_integer_quotient(T a, T b) {
    return a / b - (a % b != 0 && (a < T(0)) != (b < T(0)));
}

// floor(a / b) would be one too large where the quotient rounds up to a whole number.
template <class T> DEVICE T floored_float_quotient(T a, T b) {
    return b == 0 ? a / b : rint((a - floored_remainder(fmod(a, b), b)) / b);
}

template <class T> DEVICE T log_add_exp(T a, T b) {
    return a == b ? a + T(0.693147180559945309) : maximum(a, b) + log1p(exp(-fabs(a - b)));
}

// Raises `bit` in `failures` for a zero, and carries on with 1.
template <class T> DEVICE T nonzero(T value, u64* failures, u64 bit) {
    if (value) return value;
    if (!(*(volatile u64*)failures & bit)) atomicOr(failures, bit);
    return 1;
}

// `a / DivisorCheck{…} / b` is `a / b`, with `nonzero` applied to b where both are integers.
struct DivisorCheck { u64* failures; u64 bit; };
template <class A> struct Dividend {
    A value;
    DivisorCheck check;
    template <class B> DEVICE auto divisor(B b) const {
        using Quotient = decltype(value / b);
        if constexpr (__is_class(Quotient)) return b;
        else if constexpr (Quotient(0.5) == Quotient(0)) return nonzero(Quotient(b), check.failures, check.bit);
        else return b;
    }
    template <class B> DEVICE auto operator/(B b) const { return value / divisor(b); }
    template <class B> DEVICE auto operator%(B b) const { return value % divisor(b); }
};
template <class A> DEVICE Dividend<A> operator/(A a, DivisorCheck check) { return {a, check}; }
template <class A> DEVICE Dividend<A> operator%(A a, DivisorCheck check) { return {a, check}; }

// Moves `offset` to position `index` of an axis. A negative offset means nowhere, and stays so.
DEVICE i64 advance(i64 offset, i64 index, i64 length, i64 stride) {
    if (index < 0) index += length;
    return offset >= 0 && u64(index) < u64(length) ? offset + index * stride : -1;
}

template <class T> DEVICE T take(const T* table, i64 offset) { return offset >= 0 ? table[offset] : T(0); }

// The store is volatile because an index may occur twice.
template <class T, class Wide> DEVICE bool put(T* table, i64 offset, Wide value) {
    if (offset < 0) return false;
    if constexpr (__is_class(T)) ((volatile T*)table)[offset].bits = T(value).bits;
    else ((volatile T*)table)[offset] = value;
    return true;
}

template <class T> DEVICE bool add_at(T* table, i64 offset, T value) {
    if (offset < 0) return false;
    if constexpr (sizeof(T) == 8 && T(0.5) == T(0)) atomicAdd((u64*)table + offset, value);
    else atomicAdd(table + offset, value);
    return true;
}

// An element in memory as the type that it is computed in.
template <class T> DEVICE auto widened(T element) {
    if constexpr (__is_class(T)) return wide(element);
    else return element;
}

// The sum of a window of a dense array times a dense mask.
template <class Total, class T>
DEVICE Total correlate(const T* corner, const T* mask, i64 planes, i64 rows, i64 columns, i64 plane_stride, i64 row_stride) {
    Total total = 0;
    for (i32 plane = 0; plane < planes; plane++)
        for (i32 row = 0; row < rows; row++)
            for (i32 column = 0; column < columns; column++)
                total += Total(corner[plane * plane_stride + row * row_stride + column]) * Total(*mask++);
    return total;
}

// NumPy's rule: the edges decide, not the rounded quotient, and the last bin is closed. -1 is outside.
template <class T, class Edge> DEVICE i32 bin_of(T x, Edge low, Edge high, Edge width, T per_unit, i32 bins) {
    if (!(x >= T(low) && x <= T(high))) return -1;
    i32 bin = min(i32((x - T(low)) * per_unit), bins - 1);
    if (x < T(bin * width + low)) return bin - 1;
    return bin + (bin + 1 < bins && x >= T((bin + 1) * width + low));
}

template <class T> constexpr DEVICE bool is_float() { return T(0.5) != T(0) && T(0.5) != T(1); }

template <class T> DEVICE bool is_infinite(T x) {
    if constexpr (is_float<T>()) return isinf(x);
    else return false;
}

template <class T> DEVICE bool has_sign(T x) {
    if constexpr (is_float<T>()) return signbit(x);
    else return x < 0;
}

// ~x, except that a bool stays a bool.
template <class T> DEVICE T inverted(T x) { return x ^ T(-1); }

// The assertions' rule, as far as f64 can settle it: integers of more than 53 bits must be of one type and equal.
template <class Got, class Want> DEVICE bool surely_agree(Got got, Want want, f64 rtol, f64 atol) {
    const f64 x = got, y = want, error = fabs(x - y);
    if (!(is_float<Got>() && is_float<Want>()) && fabs(y) >= 0x1p53)
        return !is_float<Got>() && !is_float<Want>() && x == y && u64(got) == u64(want);
    return x == y || (x != x && y != y) || (isfinite(error) && error <= atol + rtol * fabs(y));
}

}  // namespace op
