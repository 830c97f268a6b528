// Hand in the kernel square(float* out, const float* in, int n), for blocks of 256 threads and a thread for each element.

export const assignment = #{
    kernel: "square",
    problem: #{
        cases: [1, 255, 1000, 4096],
        make: |n| #{numbers: randn(n), squares: empty(n)},
        want: |arrays| #{squares: arrays.numbers * arrays.numbers},
        timeout: 2,
    },
    start: |square, arrays, n| square<<<cdiv(n, 256), 256>>>(arrays.squares, arrays.numbers, n),
};
