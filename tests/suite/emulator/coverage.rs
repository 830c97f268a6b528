//! How many of other people's kernels use only instructions that the emulator has.

use rhai_cuda::emulator::unsupported_instructions;
use std::collections::BTreeMap;

#[test]
fn what_a_kernel_lacks_is_listed_through_its_calls_and_by_modifier() {
    let ptx = ".version 8.0 .target sm_90 .address_size 64
        .func helper() { .reg .f32 x; add.rn.novel.f32 x, x, x; ret; }
        .entry plain() { .reg .f32 x; add.rn.f32 x, x, x; ret; }
        .entry calling() { call helper, (); ret; }";
    let expected = [("plain".into(), vec![]), ("calling".into(), vec!["add.rn.novel.f32".to_owned()])];
    assert_eq!(unsupported_instructions(ptx).unwrap(), expected);
}

#[test]
#[ignore = "needs RHAI_CUDA_PTX_FILES, a pattern such as corpus/*.ptx"]
fn nine_in_ten_public_kernels_are_covered() {
    let (mut kernels, mut covered, mut lacking) = (0, 0, BTreeMap::<String, u32>::new());
    for path in glob::glob(&std::env::var("RHAI_CUDA_PTX_FILES").unwrap()).unwrap() {
        for (_, missing) in unsupported_instructions(&std::fs::read_to_string(path.unwrap()).unwrap()).unwrap() {
            kernels += 1;
            covered += u32::from(missing.is_empty());
            missing.into_iter().for_each(|name| *lacking.entry(name).or_default() += 1);
        }
    }
    println!("{covered} of {kernels} kernels are covered. The others need {lacking:#?}");
    assert!(kernels > 0 && covered * 10 >= kernels * 9);
}
