// See sort_digits.cuh. The tile is ordered in shared memory first, so that equal digits leave side by side.
// With CARRY_PLACES each element takes its original place in the row along. `places` is null in the first pass.

enum : int { WARPS = THREADS / 32 };

// The lanes whose digit equals this lane's. Eight votes are quicker than one match instruction.
DEVICE u32 lanes_with(u32 digit) {
    u32 lanes = WHOLE_WARP;
#pragma unroll
    for (int bit = 1; bit < DIGITS; bit *= 2) {
        // From C++ the compiler makes twice as many instructions.
        u32 alike;
        asm volatile("{ .reg .pred is_set; setp.ne.u32 is_set, %1, 0;"
                     "vote.sync.ballot.b32 %0, is_set, 0xffffffff; @!is_set not.b32 %0, %0; }"
                     : "=r"(alike) : "r"(digit & bit));
        lanes &= alike;
    }
    return lanes;
}

// The sum of `count` over the threads before this one, among the first DIGITS. The whole block calls it.
DEVICE u32 sum_before(u32 count) {
    __shared__ u32 of_warp[WARPS];
    u32 running = count;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        u32 before = __shfl_up_sync(WHOLE_WARP, running, distance);
        if (threadIdx.x % 32 >= distance) running += before;
    }
    if (threadIdx.x % 32 == 31) of_warp[threadIdx.x / 32] = running;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < DIGITS / 32; warp++)
        if (warp < threadIdx.x / 32) running += of_warp[warp];
    return running - count;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
array_sort_scatter(const Key* keys, Key* moved_keys, const Position* places, Position* moved_places,
                   const Position* ends, u64 length, u32 tiles, u32 shift) {
    __shared__ u16 counts[WARPS][DIGITS];
    __shared__ Position destination[DIGITS];
    __shared__ union {
        Key keys[TILE];
        Position places[CARRY_PLACES ? TILE : 1];
    } staged;
    const Tile tile(length, tiles);
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const auto item = [&](int k) { return (warp * ITEMS + k) * 32 + lane; };

    const Key* first = keys + tile.start + item(0);
    const int left = tile.size - item(0);
    Key own[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) own[k] = 32 * k < left ? first[32 * k] : PADDING;
    const u64 counter = tile.counter(threadIdx.x);
    const Position group_start = threadIdx.x < DIGITS && counter > 0 ? ends[counter - 1] : 0;
#pragma unroll
    for (int digit = 0; digit < DIGITS; digit += 32) counts[warp][digit + lane] = 0;
    __syncwarp();

    // Each element's digit, and above it its rank among its warp's elements with that digit. Padding ranks last.
    u32 slot[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        const u32 digit = digit_of(own[k], shift);
        const u32 equals = lanes_with(digit), rank = counts[warp][digit] + __popc(equals & ((1u << lane) - 1));
        __syncwarp();
        if (equals >> lane == 1) counts[warp][digit] = rank + 1;
        __syncwarp();
        slot[k] = rank * DIGITS + digit;
    }
    __syncthreads();

    // One thread for each digit turns its counts into the slots where each warp's elements start.
    u32 total = 0;
    if (threadIdx.x < DIGITS) {
#pragma unroll
        for (int w = 0; w < WARPS; w++) total += counts[w][threadIdx.x];
    }
    u32 next = sum_before(total);
    if (threadIdx.x < DIGITS) {
        destination[threadIdx.x] = group_start - next;
#pragma unroll
        for (int w = 0; w < WARPS; w++) {
            const u32 count = counts[w][threadIdx.x];
            counts[w][threadIdx.x] = next;
            next += count;
        }
    }
    __syncthreads();

#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        slot[k] = counts[warp][slot[k] % DIGITS] + slot[k] / DIGITS;
        staged.keys[slot[k]] = own[k];
    }
    __syncthreads();
    Position target[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        const u32 at = k * THREADS + threadIdx.x;
        const Key key = staged.keys[at];
        target[k] = destination[digit_of(key, shift)] + at;
        if (at < tile.size) moved_keys[target[k]] = key;
    }
#if CARRY_PLACES
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        staged.places[slot[k]] =
            places ? places[tile.start + min(item(k), tile.size - 1)] : tile.start_in_row + item(k);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (k * THREADS + threadIdx.x < tile.size) moved_places[target[k]] = staged.places[k * THREADS + threadIdx.x];
#endif
}
