// How a fused kernel finds and loads its inputs.
//
// A kernel sees its elements as rows and columns, each of which stands for any number of an array's axes.
// Views with the same strides form a group, and share one offset. The generated text before this file defines:
//
//   Index, Offset        32 bits wherever that is enough
//   Value                the type of the formula's result
//   ROW_RANK, RANK       how many axes make up a row number, and how many there are in all
//   GROUPS               how many groups there are; a strided output is in group 0
//   step_of(group)       the group's stride along the last axis if that is 0 or 1, or else ANY_STEP
//   WIDTH, UNROLL        a thread takes UNROLL packs of WIDTH neighbouring columns at a time
//   INPUTS(X)            X(name, type of its argument, type of its elements, group) for each input
//   CONSTANTS(X)         X(name, type) for each number or table

struct Axis {
    Index size;
    u32 magic, shift;  // Dividing by `size` is a multiplication and a shift.
    Offset stride[GROUPS];
};

struct Args {
    Index rows, columns;
    Axis axes[RANK];
#define X(name, Source, T, group) alignas(8) Source name;
    INPUTS(X)
#undef X
#define X(name, T) alignas(8) T name;
    CONSTANTS(X)
#undef X
};

DEVICE u32 quotient(u32 n, const Axis& axis) { return (__umulhi(n, axis.magic) + n) >> axis.shift; }
DEVICE u64 quotient(u64 n, const Axis& axis) { return n / axis.size; }

DEVICE Offset offset_of(const Args& args, int group, Index row, Index column) {
    Index offset = 0;
#pragma unroll
    for (int d = RANK - 1; d >= 0; d--) {
        Index position = d < ROW_RANK ? row : column;
        if (d != 0 && d != ROW_RANK) {
            Index outer = quotient(position, args.axes[d]);
            position -= outer * args.axes[d].size;
            if (d < ROW_RANK) row = outer; else column = outer;
        }
        offset += position * (d == RANK - 1 && step_of(group) != ANY_STEP ? step_of(group) : args.axes[d].stride[group]);
    }
    return offset;
}

// Neighbouring elements, aligned so that they move in one instruction.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

// Packs of several elements are only used where `step` is 0, or is 1 with the data aligned.
template <int N, class T> DEVICE Pack<T, N> read(const T* data, Offset offset, Offset step) {
    if (N == 1 || step != 0) return *(const Pack<T, N>*)(data + offset);
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = data[offset];
    return pack;
}

// An input with no memory behind it: each element is its own offset.
template <int N> DEVICE Pack<i64, N> read(i64 first, Offset offset, Offset step) {
    Pack<i64, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = first + (offset + lane * step);
    return pack;
}

// Loading is apart from computing, so that all of a thread's loads are under way before it waits for one.
template <int N> struct Inputs {
#define X(name, Source, T, group) Pack<T, N> name;
    INPUTS(X)
#undef X
};

template <int N> DEVICE Inputs<N> load(const Args& args, Index row, Index column) {
#define X(name, Source, T, group) read<N>(args.name, offset_of(args, group, row, column), step_of(group)),
    return {INPUTS(X)};
#undef X
}

template <int N, class T> DEVICE void store(T* out, const Args& args, Index row, Index column, Pack<T, N> pack) {
    *(Pack<T, N>*)(out + offset_of(args, 0, row, column)) = pack;
}
