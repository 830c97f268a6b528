//! The guards that a GPU adds to PTX. Each kernel has an `n` with which it is right, and one with which it is not.

mod proofs;
mod random_kernel;
mod rig;

use proptest::prelude::*;
use rhai_cuda::base::Dim3;
use rhai_cuda::compile::Options;
use rhai_cuda::ptx::guard::{Prover, instrument};
use rhai_cuda::ptx::parse;
use rig::Argument::{Ints, Null, Rows};
use rig::Rig;

#[test]
fn overruns_in_either_direction_are_stopped() {
    let source = "__global__ void k(int* to, const int* from, int n) {
        int value = from[threadIdx.x];
        to[(int)threadIdx.x + n] = 2 * value;
    }";
    Rig::new(source, 64, &[Ints(64), Ints(64)])
        .passes(0)
        .faults(1, "OutOfBounds: Store of #0 at 256, line 3, thread (63,0,0)")
        .faults(-2, "OutOfBounds: Store of #0 at -8, line 3, thread (0,0,0)")
        // This lands in the other argument.
        .faults(128, "OutOfBounds: Store of #0 at 512")
        .faults(i32::MIN, "OutOfBounds: Store of #0 at -8589934592")
        .passes(0);
}

#[test]
fn the_lowest_thread_is_reported() {
    let source = "__global__ void k(int* x, int n) {
        int block = blockIdx.y * gridDim.x + blockIdx.x;
        atomicAdd(&x[block * 512 + threadIdx.z * 128 + threadIdx.y * 16 + threadIdx.x + n], 1);
    }";
    let mut rig = Rig::new(source, 1, &[Ints(6 * 512)]);
    (rig.launch.grid, rig.launch.block) = (Dim3([3, 2, 1]), Dim3([16, 8, 4]));
    rig.passes(0).faults(512 + 13, "OutOfBounds: Atomic of #0 at 12288, line 3, thread (3,7,3), block (1,1,0)");
}

#[test]
fn accesses_that_share_a_guard_keep_their_lines() {
    let source = "__global__ void k(int* to, const int* x, int n) {
        int a = x[n];
        int b = x[n + 2];
        int c = x[n - 1];
        *to = a * b + c;
    }";
    Rig::new(source, 1, &[Ints(1), Ints(4)])
        .passes(1)
        .faults(2, "OutOfBounds: Load of #1 at 16, line 3")
        .faults(0, "OutOfBounds: Load of #1 at -4, line 4");
}

#[test]
fn null_and_empty_arrays_may_be_passed_but_not_read() {
    let source =
        "__global__ void k(int* to, int* null, int* empty, int n) { *to = n == 1 ? null[-1] : n == 2 ? *empty : 7; }";
    Rig::new(source, 1, &[Ints(1), Null, Ints(0)])
        .passes(0)
        .faults(1, "OutOfBounds: Load of #1 at -4")
        .faults(2, "OutOfBounds: Load of #2 at 0");
}

#[test]
fn wide_accesses_must_be_aligned_and_whole() {
    let source = "__global__ void k(int* to, const int* x, int n) { *(int4*)to = *(const int4*)(x + n); }";
    Rig::new(source, 1, &[Ints(4), Ints(10)])
        .passes(4)
        .faults(1, "Misaligned: Load of #1 at 4")
        .faults(8, "OutOfBounds: Load of #1 at 32");
}

#[test]
fn a_pointer_that_is_itself_misaligned_is_caught_unless_it_is_rounded() {
    let source = "__global__ void k(int* to, const int* x, int n) {
        if (n == 1) *(int4*)to = ((const int4*)x)[threadIdx.x];
        if (n == 2) *(int4*)to = *(const int4*)((size_t)(x + 4) & ~(size_t)15);
        if (n == 3) *(int4*)to = ((const int4*)(x + 3))[threadIdx.x];
    }";
    let mut rig = Rig::new(source, 1, &[Ints(4), Ints(12)]);
    rig.passes(1).faults(3, "Misaligned: Load of #1 at 12");
    let view = &mut rig.launch.regions[1].span;
    (view.address, view.bytes) = (view.address + 4, view.bytes - 4);
    rig.launch.params[8] += 4;
    rig.faults(1, "Misaligned: Load of #1 at 0, line 2").passes(2).passes(3);
}

#[test]
fn long_runs_of_unrolled_stores_share_guards_and_are_stopped_at_their_element() {
    let source = r#"__global__ void k(int* to, const int* x, int n) {
        _Pragma("unroll") for (int i = 0; i < 500; i++)
            to[i + n] = 2 * x[i];
    }"#;
    let mut rig = Rig::new(source, 1, &[Ints(500), Ints(500)]);
    rig.passes(0).faults(7, "OutOfBounds: Store of #0 at 2000, line 3").faults(-1, "OutOfBounds: Store of #0 at -4");
    assert!(rig.sites < 200, "{}", rig.sites);
}

#[test]
fn each_shared_array_has_its_own_bounds() {
    let source = "__global__ void k(int* x, int n) {
        __shared__ int first[32], second[32];
        extern __shared__ int dynamic[];
        int i = threadIdx.x;
        first[i + (n == 1)] = second[i - (n == 2)] = dynamic[i + (n == 3)] = i;
        __syncthreads();
        x[i] = first[31 - i] + second[31 - i] + dynamic[31 - i];
    }";
    let mut rig = Rig::new(source, 32, &[Ints(32)]);
    rig.launch.dynamic_smem = 128;
    rig.passes(0)
        .faults(1, "OutOfBounds: Store of Shared[128] at 128, line 5, thread (31,0,0)")
        .faults(2, "OutOfBounds: Store of Shared[128] at -4")
        .faults(3, "OutOfBounds: Store of dynamic[128] at 128");
    rig.launch.dynamic_smem = 0;
    rig.faults(0, "OutOfBounds: Store of dynamic[0] at 0");
}

#[test]
fn constant_device_and_local_arrays_are_guarded() {
    let source = "__constant__ int weights[3] = {4, 5, 6};
    __device__ int table[5] = {9, 8, 7, 6, 5};
    __global__ void k(int* x, int n) {
        int own[8];
        for (int i = 0; i < 8; i++) own[i] = x[i];
        x[0] = weights[n % 10] + table[n / 10 % 10] + own[n / 100];
    }";
    Rig::new(source, 1, &[Ints(8)])
        .passes(742)
        .faults(3, "OutOfBounds: Load of Const[12] at 12")
        .faults(50, "OutOfBounds: Load of Global[20] at 20")
        .faults(800, "OutOfBounds: Load of frame at 32");
}

#[test]
fn swapped_and_chosen_pointers_raise_no_false_alarm() {
    let source = "__global__ void k(int* a, int* b, int n) {
        __shared__ int tile[32];
        int i = threadIdx.x;
        for (int step = 0; step < a[0] + 3 && step < 5; step++) {
            __syncthreads();
            b[i] = a[i + n] + 1;
            __syncthreads();
            int* old = a; a = b; b = old;
        }
        __syncthreads();
        tile[i] = i;
        volatile int* either = i % 2 ? tile : a;
        b[i] = either[i];
    }";
    Rig::new(source, 32, &[Ints(32), Ints(32)]).passes(0).faults(1, "OutOfBounds: Load of #0 at 128, line 6");
}

#[test]
fn pointer_arithmetic_raises_no_false_alarm() {
    let source = "struct Pair { int* first; int* second; };
    __global__ void k(Pair pair, int* offsets, int n) {
        pair.first[(pair.second - pair.first) + n] = 5;
        *(int*)((char*)pair.first + *(long long*)offsets / 0x100000000 * 4) = 6;
        *(int*)(((size_t)(pair.second + 1) + 15) / 16 * 16) = 7;
        size_t mask = -(size_t)(n & 1);
        ((int*)(((size_t)pair.first & mask) | ((size_t)pair.second & ~mask)))[2] = 8;
    }";
    Rig::new(source, 1, &[Ints(8), Ints(8), Ints(2)]).passes(0).passes(7).faults(8, "OutOfBounds: Store of #1 at 32");
}

const ROW_SUMS: &str = "__global__ void k(int* sums, int** rows, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    sums[row] = rows[row][0] + rows[row][row == n ? 3 : 2];
}";

#[test]
fn a_few_rows_are_told_apart() {
    Rig::new(ROW_SUMS, 4, &[Ints(4), Rows(4, 3)]).passes(-1).faults(2, "OutOfBounds: Load of #4 at 12");
}

#[test]
fn a_thousand_rows_are_told_apart() {
    let mut rig = Rig::new(ROW_SUMS, 100, &[Ints(1000), Rows(1000, 3)]);
    rig.launch.grid = Dim3::linear(10);
    rig.passes(-1).faults(0, "OutOfBounds: Load of #2 at 12").faults(999, "OutOfBounds: Load of #1001 at 12");
}

const CALLS: &str = "__device__ int table[4] = {1, 2, 3, 4};
__constant__ int weights[2] = {5, 6};
__device__ __noinline__ int at(const int* p, int i) {
    return p[i];
}
__device__ int twice(const int* p, int i) { return 2 * at(p, i); }
__device__ int depth(const int* p, int i) { return i <= 0 ? at(p, 0) : depth(p, i - 1) + depth(p, i - 2); }
__device__ int (*choices[2])(const int*, int) = {twice, depth};
__global__ void k(int* x, int n) {
    __shared__ int tile[4];
    int own[2] = {n, 1};
    tile[3] = 9;
    x[0] = at(table, 3) + at(weights, 1) + at(own, 1) + at(tile, 3 + n / 100 * 100) + choices[x[1]](x, 4);
    atomicAdd(&x[n % 100 / 10], choices[x[1] - 1](x, n % 10));
}";

#[test]
fn called_functions_are_guarded_in_debug_builds_too() {
    for debug in [false, true] {
        Rig::with_options(CALLS, 1, &[Ints(5)], Options { debug, ..Options::default() })
            .passes(4)
            .faults(5, "OutOfBounds: Load of #0 at 20, line 4")
            .faults(50, "OutOfBounds: Atomic of #0 at 20, line 14")
            .faults(100, "OutOfBounds: Load of unknown Shared");
    }
}

#[test]
fn calls_and_tables_are_guarded_on_pascal_too() {
    Rig::as_pascal(CALLS, 1, &[Ints(5)]).passes(4).faults(5, "OutOfBounds: Load of #0 at 20, line 4");
    Rig::as_pascal(ROW_SUMS, 4, &[Ints(4), Rows(4, 3)]).passes(-1).faults(2, "OutOfBounds: Load of #4 at 12");
}

#[test]
fn recursion_that_fits_the_stack_fits_it_with_guards() {
    let source = "__device__ __noinline__ int walk(const int* p, int i) { return i == 0 ? *p : (walk(p, i - 1) * 3 ^ p[i]) / 2; }
    __global__ void k(int* x, int n) { x[0] = walk(x, n); }";
    Rig::new(source, 1, &[Ints(29)]).passes(28).faults(29, "OutOfBounds: Load of #0 at 116");
}

#[test]
fn the_heap_may_be_used_but_null_may_not() {
    let source = "__global__ void k(int* x, int n) {
        int* block = (int*)malloc(16);
        volatile int* p = (int*)((size_t)block * n);
        p[3] = 7;
        x[0] = p[3];
        free(block);
    }";
    Rig::new(source, 1, &[Ints(1)]).passes(1).faults(0, "OutOfBounds: Store of unknown Global at 12");
}

#[test]
fn assertions_and_traps_leave_the_device_alive() {
    let source = "__global__ void k(int* x, int n) {
        assert(n != 1 || threadIdx.x < 3);
        assert(n != 2 && \"two\");
        if (n == 3) __trap();
        x[threadIdx.x] = n;
    }";
    Rig::new(source, 8, &[Ints(8)])
        .faults(1, "DeviceAssert: n != 1 || threadIdx.x < 3, line 2, thread (3,0,0)")
        .faults(2, "DeviceAssert: n != 2 && \"two\", line 3")
        .faults(3, "DeviceFault: it executed a trap, line 4")
        .passes(4);
}

#[test]
fn an_ended_thread_holds_up_no_barrier_or_shuffle() {
    let source = "__global__ void k(int* x, int n) {
        int value = x[threadIdx.x + n];
        for (int round = 0; round < 3; round++) {
            value += __shfl_xor_sync(~0u, value, 1) + x[96 + value % 2];
            __syncthreads();
        }
        x[threadIdx.x] = value;
    }";
    Rig::new(source, 96, &[Ints(98)]).passes(0).faults(40, "OutOfBounds: Load of #0 at 392, line 2, thread (58,0,0)");
}

#[test]
fn predicated_and_partial_copies_touch_only_what_they_read() {
    let source = r#"__global__ void k(int* x, int n) {
        __shared__ __align__(16) int tile[8];
        unsigned to = __cvta_generic_to_shared(tile + n / 100 * 4);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(x + 4), "r"(n % 100));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 0;" :: "r"(to + 16), "l"(x + 4000));
        asm volatile("cp.async.wait_all;" ::: "memory");
        asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, 0; @p st.u32 [%0], 1; }" :: "l"(x + 9), "r"(n));
        x[0] = tile[1] + tile[2] + tile[7];
    }"#;
    Rig::new(source, 1, &[Ints(6)])
        .passes(8)
        .faults(12, "OutOfBounds: Load of #0 at 27, line 4")
        .faults(108, "OutOfBounds: Store of Shared[32] at 32, line 5");
}

#[test]
fn matrix_fragments_are_guarded_to_their_last_row() {
    let source = "#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(int* x, int n) {
        fragment<accumulator, 16, 16, 16, float> c;
        fill_fragment(c, 1.5f);
        store_matrix_sync((float*)x, c, n, mem_row_major);
    }";
    Rig::new(source, 32, &[Ints(256)]).passes(16).faults(24, "OutOfBounds: Store of #0 at 1440, line 6");
}

#[test]
fn the_grids_barrier_and_parameters_by_address_are_no_overrun() {
    let source = "#include <cooperative_groups.h>
    struct Both { int* arrays[2]; };
    __device__ __noinline__ int* pick(const Both& both, int i) { return both.arrays[i]; }
    __global__ void k(const __grid_constant__ Both both, int n) {
        pick(both, 0)[blockIdx.x] = 10 + blockIdx.x;
        cooperative_groups::this_grid().sync();
        pick(both, 1)[blockIdx.x + n] = pick(both, 0)[1 - blockIdx.x];
    }";
    let mut rig = Rig::new(source, 1, &[Ints(2), Ints(2)]);
    rig.launch.grid = Dim3::linear(2);
    rig.passes(0).faults(1, "OutOfBounds: Store of #1 at 8, line 7");
}

#[test]
fn prints_past_the_limit_are_skipped() {
    let source = r#"__global__ void k(int* x, int n) { for (int i = n; i < 9; i++) printf("%d;", i); }"#;
    assert_eq!(Rig::printed(source, 1), "0;1;2;");
}

/// NVRTC hands inline assembly on unread, so the parser and the pass can meet anything.
#[test]
fn damaged_ptx_is_refused_or_guarded_without_a_panic() {
    let ptx = ".version 8.0 \n .target sm_90 \n .address_size 64 \n .global .u64 g [ 2 ] = { 1 , generic ( g ) + 8 } ;
        .entry k ( .param .align 8 .b8 p [ 16 ] ) { .reg .b64 %rd < 4 > ; .reg .pred %p ; .shared .u32 s [ 4 ] ;
        .loc 1 2 3 \n ld.param.v2.u64 { %rd1 , %rd2 } , [ p + 0 ] ; again : add.s64 %rd3 , %rd1 , 8 ;
        st.v2.u32 [ %rd3 + 8 ] , { 1 , 2 } ; cp.async.cg.shared.global [ s + 4 ] , [ %rd2 ] , 16 , 8 ; @ %p bra again ; }";
    let words: Vec<&str> = ptx.split(' ').filter(|word| !word.is_empty()).collect();
    assert_eq!(instrument(ptx, None, 1).unwrap().1.sites.len(), 4);
    let intruders = [
        "",
        "0",
        "-1",
        "9223372036854775807",
        "4294967295",
        "{",
        "}",
        "[",
        "(",
        ";",
        "é",
        "%rd1",
        "k",
        "st.v0.u8",
        "/*",
    ];
    for position in 0..words.len() {
        for intruder in intruders {
            let damaged = [&words[..position], &[intruder], &words[position + 1..]].concat().join(" ");
            let error = instrument(&damaged, None, 1).err();
            let prover = parse(&damaged).ok().and_then(|module| Prover::new(&module, module.kernel("k")?));
            if let Some(prover) = prover {
                let situation = prover.situation([Dim3::linear(2); 3], 0, &[7; 16], |_| Some(1 << 40..1 << 41));
                assert!(situation.is_none_or(|it| prover.prove(&it).needed.len() <= prover.guards()));
            }
            assert!(error.is_none_or(|error| error.headline.starts_with("cannot read line")), "{damaged}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// However the compiler unrolls a loop and the pass groups its loads, the verdict flips at the array's very end.
    #[test]
    fn strided_loops_are_stopped_at_the_first_element_outside(stride in 1u64..6, count in 5u64..40) {
        let source = format!("__global__ void k(int* sum, const int* x, int n) {{
            int total = 0;
            for (int i = 0; i < n; i++) total += x[i * {stride}];
            *sum = total;
        }}");
        Rig::new(&source, 1, &[Ints(1), Ints((count - 1) * stride + 1)])
            .passes(count as i32)
            .faults(count as i32 + 7, &format!("OutOfBounds: Load of #1 at {}, line 3", 4 * count * stride));
    }
}
