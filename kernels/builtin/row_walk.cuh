// Calls visit(value, column) for one thread's share of a row, which `threads` threads walk together.
template <class Visit> DEVICE void walk_row(const Args& args, Index row, Index thread, Index threads, Visit visit) {
    const Index packs = args.columns / WIDTH;
#pragma unroll 1
    for (Index first = thread; first < packs; first += threads * UNROLL) {
        // Past the end the first pack is loaded again, which is quicker than a branch between the loads.
        Inputs<WIDTH> in[UNROLL];
#pragma unroll
        for (int p = 0; p < UNROLL; p++)
            in[p] = load<WIDTH>(args, row, (first + p * threads < packs ? first + p * threads : first) * WIDTH);
#pragma unroll
        for (int p = 0; p < UNROLL; p++) {
            if (first + p * threads >= packs) continue;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++)
                visit(wide(formula(args, in[p], lane)), (first + p * threads) * WIDTH + lane);
        }
    }
#if WIDTH > 1
#pragma unroll 1
    for (Index column = packs * WIDTH + thread; column < args.columns; column += threads)
        visit(wide(formula(args, load<1>(args, row, column), 0)), column);
#endif
}
