// Sorts short rows with a bitonic network. Each row is padded to 2^row_bits entries, and a block takes as many rows
// as fill its HELD * blockDim.x entries. Either output may be null.
// A thread takes the entries whose numbers differ in three bits, so three steps cost one trip through shared memory.

enum : u32 { HELD_BITS = 3, HELD = 1 << HELD_BITS };

// The place breaks ties, which makes the sort stable and keeps the padding last.
struct alignas(sizeof(Key) == 8 ? 16 : 8) Entry {
    u32 place;
    decltype(Key() + 0u) rank;
    DEVICE bool operator<(Entry other) const {
        if (sizeof rank == 8) return (rank < other.rank) | ((rank == other.rank) & (place < other.place));
        return (u64(rank) << 32 | place) < (u64(other.rank) << 32 | other.place);
    }
};

// Where an entry is kept, so that a warp has no bank conflicts whichever bits it takes.
DEVICE u32 swizzled(u32 entry) { return entry ^ (entry >> HELD_BITS & 15); }

extern "C" __global__ void __launch_bounds__(256)
array_sort_short(const Key* keys, Key* sorted, i64* places, u64 rows, u32 length, u32 row_bits) {
    __shared__ Entry entries[256 * HELD];
    const u32 count = HELD * blockDim.x, padded = 1 << row_bits;
    const auto row_of = [&](u32 entry) { return (u64(blockIdx.x) * count + entry) >> row_bits; };

#pragma unroll
    for (int k = 0; k < HELD; k++) {
        const u32 entry = k * blockDim.x + threadIdx.x, place = entry & (padded - 1);
        const bool inside = row_of(entry) < rows && place < length;
        entries[swizzled(entry)] = {place, rank_of(inside ? keys[row_of(entry) * length + place] : PADDING)};
    }
    __syncthreads();
#pragma unroll 1
    for (int run_bits = 1; run_bits <= row_bits; run_bits++) {
#pragma unroll 1
        for (int top = run_bits; top > 0; top -= HELD_BITS) {
            const int low = max(top - int(HELD_BITS), 0);
            const u32 first = (threadIdx.x >> low << (low + HELD_BITS)) + (threadIdx.x & ((1 << low) - 1));
            // Every other run falls, until one is the whole row.
            const u32 falling = (1 << run_bits) & (padded - 1);
            Entry own[HELD];
#pragma unroll
            for (int k = 0; k < HELD; k++) own[k] = entries[swizzled(first) ^ swizzled(k << low)];
#pragma unroll
            for (int bit = HELD_BITS - 1; bit >= 0; bit--) {
                if (low + bit >= top) continue;
#pragma unroll
                for (int k = 0; k < HELD; k++) {
                    if (k >> bit & 1) continue;
                    const Entry a = own[k], b = own[k | 1 << bit];
                    const bool swaps = (b < a) != bool((first | k << low) & falling);
                    own[k] = swaps ? b : a;
                    own[k | 1 << bit] = swaps ? a : b;
                }
            }
#pragma unroll
            for (int k = 0; k < HELD; k++) entries[swizzled(first) ^ swizzled(k << low)] = own[k];
            __syncthreads();
        }
    }
#pragma unroll 2
    for (int k = 0; k < HELD; k++) {
        const u32 entry = k * blockDim.x + threadIdx.x, place = entry & (padded - 1);
        if (row_of(entry) >= rows || place >= length) continue;
        const u64 start = row_of(entry) * length;
        const u32 from = entries[swizzled(entry)].place;
        if (sorted) sorted[start + place] = keys[start + from];
        if (places) places[start + place] = from;
    }
}
