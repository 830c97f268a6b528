// Reduces each row, with blockDim.x threads to a row.
//
// Where the rows are too few to fill the device, gridDim.y blocks share each and leave `partials`.
// A second launch, with `to_merge` set to their number, then finishes the work.
// With a `ticket`, `out` is the host's mailbox: two words, each with half of the one result under the ticket.
extern "C" __global__ void __launch_bounds__(256, 4)
array_reduce_rows(Args args, Result* out, Reducer* partials, u32 to_merge, u32 ticket) {
    const Index row = Index(blockIdx.x) * blockDim.y + threadIdx.y;
    Reducer own = Reducer::empty();
    if (row < args.rows) {
        if (to_merge == 0) {
            walk_row(args, row, blockIdx.y * blockDim.x + threadIdx.x, gridDim.y * blockDim.x,
                     [&](auto value, Index column) { own.add(value, column); });
        }
#pragma unroll 1
        for (u32 part = threadIdx.x; part < to_merge; part += blockDim.x) own.merge(partials[row * to_merge + part]);
    }
    own = merge_team<0>(own);
    if (row >= args.rows || threadIdx.x != 0) return;
    if (gridDim.y > 1) {
        partials[row * gridDim.y + blockIdx.y] = own;
        return;
    }
    const Result result = Result(own.result(args.columns));
    if (ticket == 0) {
        out[row] = result;
        return;
    }
    u64 bits = 0;
    memcpy(&bits, &result, sizeof result);
#ifdef HOST_REORDERS
    // The host takes the result as proof that it has seen all earlier writes to the board, such as a fault's.
    __threadfence_system();
#endif
    ((volatile u64*)out)[0] = u64(ticket) << 32 | u32(bits);
    ((volatile u64*)out)[1] = u64(ticket) << 32 | bits >> 32;
}
