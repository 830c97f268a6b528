// Gives one verdict for each .cu file in a folder, whatever the files do.
//
//     rhai-cuda scripts/grade.rhai [FOLDER]
//
// Each should define square(float* out, const float* in, int n). The default folder is kernels/submissions.

fn verdict(path) {
    let n = 1000;
    let numbers = randn(n);
    // Before the launch, since a submission may change its input.
    let want = numbers * numbers;
    let squares = empty(n);
    try {
        let square = kernel(path, "square");
        // What a submission prints stays out of the report.
        capture(|| with_timeout(2, || square<<<cdiv(n, 256), 256>>>(squares, numbers, n)));
        assert_close(squares, want);
    } catch (error) {
        return switch error.kind {
            "compile" => "does not compile",
            "argument" => "does not have the kernel that was asked for",
            "timeout" => "hangs",
            "out_of_bounds" => `overruns at line ${error.line}`,
            "assert" | "unwritten" => "gives wrong results",
            _ => `fails with ${error.kind}`,
        };
    }
    "right"
}

let folder = ARGS.get(0) ?? "kernels/submissions";
let paths = glob(`${folder}/*.cu`);
assert(paths.len() > 0, `there are no .cu files in ${folder}`);
for path in paths {
    print(`${path.split("/").pop()}: ${verdict(path)}`);
}
