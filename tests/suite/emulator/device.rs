//! The emulator as a device: what it says of itself, its limits, its output and its counts.

use crate::support::{Folder, Run, run};

fn emulate(script: &str) -> Run {
    Folder::new().on_emulator().run(script)
}

#[test]
fn its_memory_has_a_stated_limit_that_can_be_changed() {
    let script = r#"print([device_info().kind, device_info().total_memory >> 30]);
        let kept = gpu([7]);
        try { zeros(5 << 30, "u8").compute(); synchronize(); } catch (e) { print(e.kind); }
        print(kept[0]);"#;
    emulate(script).prints(&[r#"["emulator", 4]"#, "out_of_memory", "7"]);
    let small = Folder::new().on_emulator().env("RHAI_CUDA_EMULATOR_GIB", "1");
    small.run(script).prints(&[r#"["emulator", 1]"#, "out_of_memory", "7"]);
}

#[test]
fn printf_formats_as_c_does() {
    let script = r##"let k = kernel(#"__global__ void k(long long big, double x) {
        printf("%5d|%-5d|%+.3d|%u|%#x|%o|%c|%%|%hd\n", 42, 42, 7, -1, 255, 8, 'z', 70000);
        printf("%lld|%llx|%lu|%*d|%p\n", big, big, (unsigned long)big, 4, 1, (void*)16);
        printf("%f|%.2e|%g|%10.3f|%G|%a|%f\n", x, x, x, x, 1e-10, 1.0, 1 / (x - x));
        printf("%s|%6s|%.2s|\n", "ab", "cd", "efg");
    }"#);
    k<<<1, 1>>>(1 << 40, 1234.5678);"##;
    run(script).prints(&[
        "   42|42   |+007|4294967295|0xff|10|z|%|4464",
        "1099511627776|10000000000|1099511627776|   1|0x10",
        "1234.567800|1.23e+03|1234.57|  1234.568|1E-10|0x1p+0|inf",
        "ab|    cd|ef|",
    ]);
}

#[test]
fn a_wild_string_is_a_fault_and_not_a_crash() {
    let script = r##"kernel(#"__global__ void k(long long p) { printf("%s %n", (char*)p); }"#)<<<1, 1>>>(64);"##;
    emulate(script).fails_with(&["address 0x40"]);
}

#[test]
fn lanes_part_at_a_jump_table_and_meet_again() {
    let script = r##"let k = kernel(#"struct Choices { int of[4]; };
    __global__ void k(const __grid_constant__ Choices choices, int* y) {
        int value = 1;
        for (int turn = 0; turn < 2; turn++)
            asm("{ table: .branchtargets doubled, raised, done; brx.idx %1, table;"
                "doubled: shl.b32 %0, %0, 1; bra done; raised: add.s32 %0, %0, 10; done: }"
                : "+r"(value) : "r"(choices.of[threadIdx.x + turn]));
        y[threadIdx.x] = value + 100 * __activemask();
    }"#);
    let y = empty(3, "i32");
    k<<<1, 3>>>(#{of: [0, 1, 0, 2]}, y);
    print(y.to_array());"##;
    emulate(script).prints(&["[712, 722, 702]"]);
}

#[test]
fn runs_repeat_exactly() {
    let script = r#"let k = kernel("__global__ void k(int* next, int* order) { order[atomicAdd(next, 1)] = clock() + threadIdx.x; }");
        let order = empty(512, "i32");
        k<<<4, 128>>>(zeros(1, "i32"), order);
        print(order.to_array());"#;
    assert_eq!(emulate(script).succeeds().stdout, emulate(script).stdout);
}

#[test]
fn each_block_may_wait_for_the_one_after_it() {
    let script = r#"let k = kernel("__global__ void k(volatile int* done) { int b = blockIdx.x; if (b + 1 < gridDim.x) while (!done[b + 1]) {} done[b] = 1; }");
        let done = zeros(100, "i32");
        k<<<100, 1>>>(done);
        print(sum(done));"#;
    emulate(script).prints(&["100"]);
}

#[test]
fn what_is_unwritten_stays_so_through_copies_and_restarts() {
    let script = r#"let x = empty(100, "u8");
        launch(kernel("__global__ void k(unsigned char* x) { x[threadIdx.x] = 1; }"), 1, 37, [x], #{check: false});
        device_reset();
        let copy = x.copy();
        print(sum(copy[0..37]));
        for read in [|| copy[37], || copy[30..40].to_array(), || sum(x), || (x + 1).to_array()] {
            try { read.call(); } catch (e) { print(e.kind); }
        }"#;
    emulate(script).prints(&["37", "unwritten", "unwritten", "unwritten", "unwritten"]);
}

#[test]
fn traffic_counts_sectors_and_bank_conflicts() {
    let script = r#"let k = kernel(`__global__ void k(const float* x, float4* y, int pitch) {
            __shared__ float tile[32 * 33];
            tile[threadIdx.x * pitch] = x[threadIdx.x + 1];
            __syncthreads();
            y[threadIdx.x] = make_float4(tile[0], 0, 0, 0);
        }`);
        let x = ones(33);
        let y = zeros(128);
        for pitch in [32, 2, 33] {
            print(traffic(|| k<<<1, 32>>>(x, y, pitch)).map(|row| [row.requests, row.sectors, row.bank_conflicts]));
        }"#;
    let rows = [31, 1, 0].map(|conflicts| format!("[[1, 5, 0], [1, 0, {conflicts}], [1, 0, 0], [1, 16, 0]]"));
    run(script).prints(&rows.each_ref().map(String::as_str));
}
