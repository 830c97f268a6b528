// What a fused kernel is built from.
//
// A kernel sees its elements as rows and columns, each of which stands for any number of an array's axes.
// After this file comes generated text, and then the algorithm. The generated text defines:
//
//   Index                            for rows and columns; 32 bits wherever that is enough
//   Value                            the type of the formula's result
//   WIDTH, UNROLL                    a thread takes UNROLL packs of WIDTH neighbouring columns at a time
//   Args                             `rows`, `columns`, and all pointers, strides and constants
//   Inputs<N>                        a pack of N elements from each input
//   load<N>(args, row, column)       reads those
//   formula(args, inputs, lane)      computes one Value from them
//   store(out, args, row, column, pack)
//
// Loading is apart from computing, so that all of a thread's loads are under way before it waits for one.

// Neighbouring elements, aligned so that they move in one instruction.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

// An input that is broadcast along the columns.
template <int N, class T> DEVICE Pack<T, N> repeated(T value) {
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = value;
    return pack;
}

// An input with no memory behind it: each element is its own offset.
template <int N> DEVICE Pack<i64, N> counting(i64 first, i64 step) {
    Pack<i64, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = first + lane * step;
    return pack;
}

// n / the length of an axis. Below 2^31 that is a multiplication and a shift (Granlund and Montgomery).
#define QUOTIENT(n, axis) \
    (sizeof n == 4 ? (__umulhi(n, args.magic##axis) + n) >> args.shift##axis : n / args.length##axis)
