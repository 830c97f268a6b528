//! Arrays as text.

use crate::support::run;

#[test]
fn vectors_and_matrices_show_their_type_and_shape() {
    run(r#"
        print(gpu_add([1, 2, 3], [10, 20, 30]));
        print(gpu([[0.1, -20], [3, 1e-9]]));
        print(arange(4).reshape([2, 1, 2]) > 0);
        print(gpu([0.1, 2049], "f16"));
        print(gpu(7));
        print(zeros([0, 2]));
    "#)
    .succeeds()
    .stdout_has(&["[11, 22, 33]  i32[3]
[[  0.1, -20.0],
 [  3.0,  1e-9]]  f32[2, 2]
[[[false,  true]],

 [[ true,  true]]]  bool[2, 1, 2]
[0.1, 2048.0]  f16[2]
7  i32[]
[]  f32[0, 2]
"]);
}

#[test]
fn large_arrays_show_only_their_edges() {
    run("print(arange(5000)); print(arange(2000).reshape([100, 20]).T);").succeeds().stdout_has(&[
        "[0, 1, 2, ..., 4997, 4998, 4999]  i32[5000]
[[   0,   20,   40, ..., 1940, 1960, 1980],
 [   1,   21,   41, ..., 1941, 1961, 1981],
 [   2,   22,   42, ..., 1942, 1962, 1982],
 ...,
 [  17,   37,   57, ..., 1957, 1977, 1997],
",
    ]);
}

#[test]
fn printing_reads_only_what_it_shows() {
    run("let a = empty(5000); a[..3] = 1; a[-3..] = 2; print(a);")
        .prints(&["[1.0, 1.0, 1.0, ..., 2.0, 2.0, 2.0]  f32[5000]"]);
}

#[test]
fn text_stays_short_however_many_axes_there_are() {
    run("let shape = []; shape.pad(16, 2); print(zeros(shape, \"u8\").to_string().len() < 20_000);").prints(&["true"]);
}

#[test]
fn unwritten_elements_show_as_question_marks() {
    run(r#"
        let k = kernel("template <class T> __global__ void k(T* y) { y[threadIdx.y * 3 + threadIdx.x] = 1; }");
        for dtype in ["i32", "f16", "f64"] {
            let y = empty([2, 3], dtype);
            k<<<1, [2, 2]>>>(y);
            assert_eq(unwritten(y), [[0, 0, 1], [0, 0, 1]]);
            assert_eq(unwritten(y.T[1..]), [[0, 0], [1, 1]]);
            print(y[0]);
        }
        let long = empty(5000);
        long[..4999] = nan;
        print(long, any(unwritten(zeros(3) / 0)), unwritten(empty(0)).size);
    "#)
    .prints(&[
        "[1, 1, ?]  i32[3], with unwritten elements",
        "[1.0, 1.0, ?]  f16[3], with unwritten elements",
        "[1.0, 1.0, ?]  f64[3], with unwritten elements",
        "[NaN, NaN, NaN, ..., NaN, NaN, ?]  f32[5000], with unwritten elements false 0",
    ]);
}
