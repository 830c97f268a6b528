// Hand in a program that reads a count and that many numbers, squares them on the GPU, and prints one square on each line.

export const assignment = #{
    problem: #{
        cases: [1, 300],
        make: |n| #{numbers: randn(n), squares: empty(n)},
        want: |arrays| #{squares: arrays.numbers * arrays.numbers},
        // What %f and %g keep.
        rtol: 1e-5,
        atol: 1e-5,
        trials: 2,
        timeout: 5,
    },
    input: |arrays, n| arrays.numbers.to_array().reduce(|text, number| `${text} ${number}`, `${n}`),
    read: |arrays, printed| {
        let squares = printed.split().map(|word| parse_float(word));
        assert_eq(squares.len(), arrays.squares.size, "the count of printed numbers is wrong");
        arrays.squares.fill(squares);
    },
};
