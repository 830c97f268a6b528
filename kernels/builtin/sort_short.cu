// Sorts short rows with a bitonic network in shared memory. Each row is padded to 2^row_bits entries,
// and a block takes as many rows as fill its 2 * blockDim.x entries. Either output may be null.

// The place breaks ties, which makes the sort stable and keeps the padding last.
struct alignas(8) Entry {
    Key rank;
    u32 place;
    DEVICE bool operator<(Entry other) const {
        return rank < other.rank || (rank == other.rank && place < other.place);
    }
};

extern "C" __global__ void __launch_bounds__(1024)
array_sort_short(const Key* keys, Key* sorted, i64* places, u64 rows, u32 length, u32 row_bits) {
    __shared__ Entry entries[2048];
    const u32 count = 2 * blockDim.x, padded = 1 << row_bits;
    const auto row_of = [&](u32 entry) { return (u64(blockIdx.x) * count + entry) >> row_bits; };

    for (u32 entry = threadIdx.x; entry < count; entry += blockDim.x) {
        u32 place = entry & (padded - 1);
        bool inside = row_of(entry) < rows && place < length;
        entries[entry].rank = inside ? rank_of(keys[row_of(entry) * length + place]) : Key(-1);
        entries[entry].place = place;
    }
    __syncthreads();
    for (u32 run = 2; run <= padded; run *= 2) {
        for (u32 distance = run / 2; distance > 0; distance /= 2) {
            // A run's first step mirrors its upper half, so that every comparison is ascending.
            u32 low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
            u32 high = distance == run / 2 ? low ^ (run - 1) : low + distance;
            Entry a = entries[low], b = entries[high];
            if (b < a) entries[low] = b, entries[high] = a;
            __syncthreads();
        }
    }
    for (u32 entry = threadIdx.x; entry < count; entry += blockDim.x) {
        u32 place = entry & (padded - 1);
        if (row_of(entry) >= rows || place >= length) continue;
        u64 start = row_of(entry) * length;
        if (sorted) sorted[start + place] = keys[start + entries[entry].place];
        if (places) places[start + place] = entries[entry].place;
    }
}
