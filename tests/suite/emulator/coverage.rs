//! The list of instructions that a kernel needs and the emulator lacks.

use rhai_cuda::emulator::unsupported_instructions;

#[test]
fn what_a_kernel_lacks_is_listed_through_its_calls_and_by_modifier() {
    let ptx = ".version 8.0 .target sm_90 .address_size 64
        .func helper() { .reg .f32 x; add.rn.novel.f32 x, x, x; ret; }
        .entry plain() { .reg .f32 x; add.rn.f32 x, x, x; ret; }
        .entry calling() { call helper, (); ret; }";
    let expected = [("plain".into(), vec![]), ("calling".into(), vec!["add.rn.novel.f32".to_owned()])];
    assert_eq!(unsupported_instructions(ptx).unwrap(), expected);
}
