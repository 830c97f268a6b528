//! Textures, whose values here are those that an H100 gives.

use crate::support::{Run, run};

const KERNELS: &str = r#"
    let source = `
        template <class T> __device__ void sample(cudaTextureObject_t t, const float2* at, T* out) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            out[i] = tex2D<T>(t, at[i].x, at[i].y);
        }
        __global__ void floats(cudaTextureObject_t t, const float2* at, float* out) { sample(t, at, out); }
        __global__ void colours(cudaTextureObject_t t, const float2* at, float4* out) { sample(t, at, out); }
        __global__ void shorts(cudaTextureObject_t t, const float2* at, short* out) { sample(t, at, out); }
        struct Pair { int2* out; cudaTextureObject_t a, b; };
        __global__ void fetch(Pair p) {
            int2 a = tex1Dfetch<int2>(p.a, threadIdx.x - 1);
            p.out[threadIdx.x] = {a.x + a.y, tex1Dfetch<unsigned char>(p.b, threadIdx.x)};
        }
        __global__ void volume(cudaTextureObject_t t, float* out) { *out = tex3D<float>(t, 0, 0, 0); }`;
    let all = kernels(source);
    let m = [[1.0, 2.0, 4.0], [8.0, 16.0, 32.0]];
    let look = |t, at| { let out = empty(at.len); all.floats<<<1, at.len>>>(t, at, out); out.to_array() };
"#;

fn with_kernels(script: &str) -> Run {
    run(&format!("{KERNELS}{script}"))
}

#[test]
fn a_matrix_is_read_with_each_filter_and_edge() {
    with_kernels(
        r#"let at = [[0.0, 0.0], [2.9, 1.0], [-0.5, 0.5], [3.5, 2.5], [1.0, 1.0], [1.75, 0.5]];
        for filter in ["point", "linear"] {
            for address in ["clamp", "border"] { print(look.call(texture(m, #{filter: filter, address: address}), at)); }
        }
        for address in ["wrap", "mirror"] {
            print(look.call(texture(m, #{address: address, normalized: true}), [[1.1, 0.1], [-0.1, 0.1], [0.5, 1.25]]));
        }"#,
    )
    .prints(&[
        "[1.0, 32.0, 1.0, 32.0, 16.0, 2.0]",
        "[1.0, 32.0, 0.0, 0.0, 16.0, 2.0]",
        "[1.0, 18.0, 1.0, 32.0, 6.75, 2.5]",
        "[0.25, 10.828125, 0.0, 0.0, 6.75, 2.5]",
        "[1.0, 4.0, 2.0]",
        "[4.0, 1.0, 16.0]",
    ]);
}

#[test]
fn integers_channels_and_vectors_keep_their_values() {
    with_kernels(
        r#"let at = [[1.5, 0.5]];
        let short = empty(1, "i16");
        all.shorts<<<1, 1>>>(texture(gpu([[1, -300]], "i16")), at, short);
        let colour = empty(4);
        all.colours<<<1, 1>>>(texture(gpu([[[1, 2, 3, 4], [0, 51, 102, 255]]], "u8"), #{as_float: true}), at, colour);
        assert_close(colour, [0, 0.2, 0.4, 1]);
        let out = empty([4, 2], "i32");
        all.fetch<<<1, 4>>>(#{out: out, a: texture([[1, 2], [30, -40]], #{channels: 2}), b: texture(gpu([7, 255], "u8"))});
        print([short[0], out.to_array(), look.call(texture(gpu(m, "f16").T), at), texture(m)]);"#,
    )
    .prints(&["[-300, [[0, 7], [3, 255], [-10, 0], [0, 0]], [8.0], a texture of f32[2, 3], for tex2D of floats]"]);
}

#[test]
fn a_texture_is_a_copy_that_outlives_restarts_and_serves_experiments() {
    with_kernels(
        r#"let a = gpu(m);
        let t = texture(a);
        a.fill(0);
        let out = zeros(1);
        let work = || all.floats<<<1, 1>>>(t, [[2.0, 1.0]], out);
        let graph = record(work);
        device_reset();
        for i in 0..1100 { all.floats<<<1, 1>>>(texture(full([1, 1 + i], i)), [[0.0, 0.0]], out); }
        print(out[0]);
        graph.replay();
        print([out[0], sanitize(work).len, bench(work).samples > 0]);"#,
    )
    .prints(&["1099.0", "[32.0, 0, true]"]);
}

#[test]
fn what_a_gpu_would_misread_is_refused() {
    for (mistake, words) in [
        ("look.call(gpu(m), [[0.0, 0.0]])", "t takes a texture object, but got an array"),
        ("look.call(texture([1.0]), [[0.0, 0.0]])", "uses tex2D of floats, but got a texture for tex1Dfetch of floats"),
        ("look.call(texture([[1]]), [[0.0, 0.0]])", "got a texture for tex2D of integers"),
        ("all.volume<<<1, 1>>>(texture(m), zeros(1))", "a kind of texture that a script cannot supply yet"),
        ("all.floats<<<1, 1>>>(texture(m), texture(m), zeros(1))", "at takes an array of f32, but got a texture"),
        ("texture(zeros([2, 2, 3]))", "f32[2, 2, 3] cannot be a texture"),
        ("texture(zeros([0, 2]))", "sides are from 1 to 65000"),
        ("texture(zeros(2, \"f64\"))", "not f64"),
        ("texture([[1]], #{filter: \"linear\"})", "a linear filter needs floats"),
        ("texture([1.0], #{filter: \"linear\"})", "use a matrix of one row"),
        ("texture(m, #{address: \"wrap\"})", "set normalized: true"),
        ("texture(m, #{as_float: true})", "as_float is for integers"),
        ("texture(m, #{filter: \"cubic\"})", "\"point\" and \"linear\""),
    ] {
        with_kernels(mistake).fails_with(&[words]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn textures_agree_with_a_gpu() {
    with_kernels(
        r#"assert_eq(device_info().kind, "gpu");
        let steps = #{f32: 1e-6, f16: 1e-3, u8: 1e-5, i8: 1.0 / 127, u16: 1e-5, i16: 2e-5};
        for dtype in steps.keys() {
            let is_float = dtype[0] == 'f';
            let texels = if is_float { rand([37, 53, 4], dtype) } else { randint(0, 65536, [37, 53, 4]).astype(dtype) };
            for filter in ["point", "linear"] {
                for address in ["clamp", "border", "wrap", "mirror"] {
                    for normalized in if address.len == 4 || address == "mirror" { [true] } else { [false, true] } {
                        let at = (rand([1024, 2]) * 5 - 2) * if normalized { 1 } else { 30 };
                        let options = #{filter: filter, address: address, normalized: normalized, as_float: !is_float};
                        let results = ["gpu", "emulator"].map(|device| {
                            let out = empty([1024, 4]).to(device);
                            all.colours<<<4, 256>>>(texture(texels.to(device), options), at.to(device), out);
                            out
                        });
                        assert_close(results[1], results[0], #{rtol: 0, atol: steps[dtype], label: `${dtype} ${options}`});
                    }
                }
            }
        }"#,
    )
    .succeeds();
}
