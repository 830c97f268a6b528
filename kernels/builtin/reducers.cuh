// What the reductions compute. A reducer is a partial result, which starts out empty:
//
//   add(x, position)     takes in one element
//   merge(other)         takes in another partial result
//   result(count)        the answer for `count` elements

// The sum of f64 values with its rounding errors (Knuth's two-sum). Narrower floats are simply summed in f64.
// Either way the order of summing, which depends on the kernel, all but never shows in the result.
struct Compensated {
    f64 sum, error;
    DEVICE void operator+=(f64 x) {
        f64 next = sum + x, taken = next - sum;
        error += (sum - (next - taken)) + (x - taken);
        sum = next;
    }
    DEVICE void operator+=(Compensated other) {
        *this += other.sum;
        error += other.error;
    }
    DEVICE explicit operator f64() const { return isfinite(error) ? sum + error : sum; }
};

template <class Total, class Result> struct Sum {
    Total total;
    static DEVICE Sum empty() { return {}; }
    template <class T> DEVICE void add(T x, Index) { total += x; }
    DEVICE void merge(Sum other) { total += other.total; }
    DEVICE Result result(Index) const { return Result(total); }
};

template <class Total> struct Mean : Sum<Total, f64> {
    static DEVICE Mean empty() { return {}; }
    DEVICE f64 result(Index count) const { return f64(this->total) / count; }
};

template <class Total> struct Norm : Sum<Total, f64> {
    static DEVICE Norm empty() { return {}; }
    DEVICE void add(f64 x, Index) { this->total += x * x; }
    DEVICE f64 result(Index) const { return sqrt(f64(this->total)); }
};

// Its elements are distances from a value near their mean, so the subtraction cancels few digits.
template <class Total, bool ROOT> struct Spread {
    Total sum, squares;
    static DEVICE Spread empty() { return {}; }
    DEVICE void add(f64 x, Index) { sum += x, squares += x * x; }
    DEVICE void merge(Spread other) { sum += other.sum, squares += other.squares; }
    DEVICE f64 result(Index count) const {
        f64 mean = f64(sum) / count, variance = op::maximum(f64(squares) / count - mean * mean, 0.0);
        return ROOT ? sqrt(variance) : variance;
    }
};

template <class Total> struct Product {
    Total total;
    static DEVICE Product empty() { return {1}; }
    template <class T> DEVICE void add(T x, Index) { total *= x; }
    DEVICE void merge(Product other) { total *= other.total; }
    DEVICE Total result(Index) const { return total; }
};

// The value of T that any other beats.
template <class T, bool LARGEST> DEVICE T worst() {
    if constexpr (op::is_float<T>()) return T(__int_as_float(LARGEST ? 0xff800000 : 0x7f800000));
    else if constexpr (T(-1) > T(0)) return LARGEST ? T(0) : T(-1);
    else return T((1ull << (8 * sizeof(T) - 1)) - !LARGEST);
}

template <class T, bool LARGEST> struct Extreme {
    T best;
    static DEVICE Extreme empty() { return {worst<T, LARGEST>()}; }
    DEVICE void add(T x, Index) { best = LARGEST ? op::maximum(best, x) : op::minimum(best, x); }
    DEVICE void merge(Extreme other) { add(other.best, 0); }
    DEVICE T result(Index) const { return best; }
};

// NaN beats every number, and the first of equals wins.
template <class T, bool LARGEST> struct PlaceOfExtreme {
    T best;
    Index place;
    static DEVICE PlaceOfExtreme empty() { return {worst<T, LARGEST>(), Index(-1)}; }
    DEVICE void add(T x, Index position) {
        bool beats = (LARGEST ? !(x <= best) : !(x >= best)) & (best == best), ties = (x == best) | (x != x);
        if (beats | (ties & (position < place))) best = x, place = position;
    }
    DEVICE void merge(PlaceOfExtreme other) { add(other.best, other.place); }
    DEVICE i64 result(Index) const { return place; }
};

// Merges the partial results of the threads that share a threadIdx.y, and gives each of them the whole.
// They are a power of two or whole warps, and the block is whole warps. STAGE keeps two calls' memory apart.
// Their number is FIXED, or else blockDim.x, with loops that are slower to run and quicker to compile.
template <int STAGE, u32 FIXED = 0, class Partial> DEVICE Partial merge_team(Partial own) {
    enum { WORDS = (sizeof(Partial) + 3) / 4, ROUNDS_UNROLLED = FIXED ? 5 : 1 };
    const u32 team = FIXED ? FIXED : blockDim.x;
    const auto merge_lanes = [&](u32 lanes) {
#pragma unroll ROUNDS_UNROLLED
        for (u32 distance = 1; distance < 32; distance *= 2) {
            if (distance >= lanes) break;
            union { Partial partial; u32 words[WORDS]; } other = {own};
#pragma unroll
            for (int k = 0; k < WORDS; k++) other.words[k] = __shfl_xor_sync(WHOLE_WARP, other.words[k], distance);
            own.merge(other.partial);
        }
    };
    merge_lanes(min(team, 32));
    if (team > 32) {
        __shared__ Partial of_warp[32];
        const u32 warps = team / 32, first = threadIdx.y * warps, lanes = 1 << (32 - __clz(warps - 1));
        if (threadIdx.x % 32 == 0) of_warp[first + threadIdx.x / 32] = own;
        __syncthreads();
        const u32 warp = threadIdx.x & (lanes - 1);
        own = warp < warps ? of_warp[first + warp] : Partial::empty();
        merge_lanes(lanes);
    }
    return own;
}
