// out = formula(inputs) for a formula that arrives as data, so that a new one compiles nothing. On a small array that
// takes hardly longer than the launch.
//
// Generated text defines T, in which all values are held (a bool as 0 or 1), MOST_OPERANDS, MOST_STEPS, and
// OPERATIONS(X), which lists each operation's number and its expression of a, b and c.

// A view of elements, or a constant.
struct Operand {
    u64 address_or_bits;
    i32 row_stride, column_stride;
};

// Its operands are places among the values: first the program's operands, then the results of its steps.
struct Step {
    u8 operation, a, b, c;
};

struct Program {
    Operand out, operands[MOST_OPERANDS];
    u32 size, columns;
    // A bit for each operand, and above them one for `out`.
    u16 are_views, are_bools;
    u32 length;
    Step steps[MOST_STEPS];
};

template <class Element> DEVICE Element& element(const Operand& view, i32 row, i32 column) {
    return ((Element*)view.address_or_bits)[row * view.row_stride + column * view.column_stride];
}

extern "C" __global__ void array_evaluate(const Program program) {
    const u32 place = blockIdx.x * blockDim.x + threadIdx.x;
    if (place >= program.size) return;
    const i32 row = place / program.columns, column = place % program.columns;

    // The raw elements come first, so that all loads are under way before the thread waits for one.
    T numbers[MOST_OPERANDS];
    u32 bytes[MOST_OPERANDS];
#pragma unroll
    for (int k = 0; k < MOST_OPERANDS; k++) {
        const Operand& operand = program.operands[k];
        const bool is_view = program.are_views >> k & 1, is_bool = program.are_bools >> k & 1;
        memcpy(&numbers[k], &operand.address_or_bits, sizeof(T));
        bytes[k] = u8(operand.address_or_bits);
        if (is_view && !is_bool) numbers[k] = element<T>(operand, row, column);
        if (is_view && is_bool) bytes[k] = element<u8>(operand, row, column);
    }
    T values[MOST_OPERANDS + MOST_STEPS];
#pragma unroll
    for (int k = 0; k < MOST_OPERANDS; k++) values[k] = program.are_bools >> k & 1 ? T(bytes[k] != 0) : numbers[k];

    T result = 0;
#pragma unroll 1
    for (u32 k = 0; k < program.length; k++) {
        const Step step = program.steps[k];
        const T a = values[step.a], b = values[step.b], c = values[step.c];
        switch (step.operation) {
#define CASE(number, expression) case number: result = expression; break;
            OPERATIONS(CASE)
        }
        values[MOST_OPERANDS + k] = result;
    }
    if (program.are_bools >> MOST_OPERANDS) element<u8>(program.out, row, column) = result != 0;
    else element<T>(program.out, row, column) = result;
}
