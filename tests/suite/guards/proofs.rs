//! A launch runs without the guards that are proved never to miss. A wrong proof would let an overrun pass.

use super::random_kernel::{Choices, INPUT_WORDS, random_kernel};
use crate::emulator::bare;
use crate::support::project_path;
use Argument::{Bytes, Int};
use proptest::prelude::*;
use rhai_cuda::base::{Dim3, Environment, ErrorKind};
use rhai_cuda::compile::{Compiler, Options, Source, Target};
use rhai_cuda::device::{Region, Span};
use rhai_cuda::ptx::{self, guard::Prover};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The array may reach this far to either side of its pointer.
const REACH: u64 = 1 << 19;

/// The least number that is accepted, given that [`REACH`] is.
fn least(accepts: impl Fn(u64) -> bool) -> u64 {
    let mut high = [0, 1 << 5, 1 << 10].into_iter().find(|guess| accepts(*guess)).unwrap_or(REACH);
    let mut low = high.min(1);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if accepts(middle) { (low, middle) } else { (middle + 1, high) };
    }
    high
}

/// Runs a random kernel on the smallest array for which it is proved right. Says whether there is one that it touches.
fn proof_holds(choices: Vec<u32>) -> bool {
    let mut choices = Choices::new(choices);
    let (grid, block) =
        (Dim3([1, 1, 2].map(|it| 1 + choices.below(3) / it)), Dim3([40, 3, 2].map(|it| 1 + choices.below(it))));
    let numbers: Vec<u8> = (0..3).flat_map(|_| (choices.number() as u32).to_le_bytes()).collect();
    let inputs: Vec<u32> = (0..INPUT_WORDS).map(|_| choices.number() as u32).collect();
    let skew = [0, 0, 0, 0, 0, 0, 1, 4][choices.below(8) as usize];
    let text = random_kernel(&mut choices);
    let module = ptx::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let prover = Prover::new(&module, module.kernel("k").unwrap()).unwrap();

    let layout = |inputs: u64, [before, after]: [u64; 2]| {
        let pointer = inputs + 2 * REACH + skew;
        let params = [&pointer.to_le_bytes()[..], &inputs.to_le_bytes(), &numbers].concat();
        (params, [pointer - before..pointer + after, inputs..inputs + 4 * u64::from(INPUT_WORDS)])
    };
    let is_proved = |sides: [u64; 2]| {
        let (params, arrays) = layout(1 << 40, sides);
        let array_at = |offset: u32| arrays.get(offset as usize / 8).cloned();
        prover
            .prove(&prover.situation([grid, block, Dim3::linear(1)], sides[1] as u32, &params, array_at).unwrap())
            .needed
            .is_empty()
    };
    if !is_proved([REACH; 2]) {
        return false;
    }
    let sides = [least(|before| is_proved([before, REACH])), least(|after| is_proved([REACH, after]))];
    assert!(is_proved(sides), "{sides:?}\n{text}");
    let ran = bare::run_changed(&text, &inputs, |launch| {
        let (params, arrays) = layout(launch.regions[0].span.address, sides);
        let spans = arrays.map(|array| Span { address: array.start, bytes: array.end - array.start });
        launch.regions = spans
            .into_iter()
            .zip([0, 8])
            .map(|(span, at)| Region { span, param_offset: Some(at), row_bytes: 0 })
            .collect();
        (launch.grid, launch.block, launch.params) = (grid, block, params.into());
        launch.dynamic_smem = if text.contains("ld.volatile.shared") { sides[1] as u32 } else { 0 };
    });
    let observations = ran.unwrap_or_else(|error| panic!("{error}\n{text}")).observations;
    let miss = observations.faults.iter().find(|it| matches!(it.kind, ErrorKind::OutOfBounds | ErrorKind::Misaligned));
    assert!(miss.is_none() && !observations.fatal, "{miss:?}\n{grid} {block} {numbers:?} {inputs:?} {sides:?}\n{text}");
    sides != [0, 0]
}

#[test]
fn the_emulator_finds_no_fault_in_the_smallest_array_that_is_proved() {
    let config = ProptestConfig::default();
    let config = ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 4 * config.cases,
        ..config
    };
    let (cases, proved) = (config.cases, AtomicU32::new(0));
    proptest!(config, |(choices in prop::collection::vec(any::<u32>(), 400))| {
        proved.fetch_add(proof_holds(choices).into(), Relaxed);
    });
    assert!(proved.load(Relaxed) > cases / 5, "only {proved:?} of {cases} were proved");
}

/// An array of so many bytes, or a number.
#[derive(Clone, Copy)]
enum Argument {
    Bytes(u64),
    Int(u32),
}

/// The launch needs no guard, and needs one if any of its arrays is a byte shorter.
#[track_caller]
fn is_proved_to_the_byte(file: &str, name: &str, [grid, block]: [[u32; 3]; 2], smem: u32, arguments: &[Argument]) {
    let compiler = Compiler::new(Environment { may_download: true, ..Environment::default() });
    let unit = compiler.prepare(Source::File(project_path(file).into()), Options::default()).unwrap();
    let instances = Vec::from_iter(name.contains('<').then(|| name.to_owned()));
    let program =
        compiler.compile(&unit, &instances, Target { compute_capability: (9, 0), driver_version: None }).unwrap();
    let (module, signature) = (ptx::parse(&program.ptx).unwrap(), program.kernels.iter().find(|it| it.name == name));
    let kernel = module.kernel(&signature.expect(name).entry).unwrap();
    let (prover, offsets) = (Prover::new(&module, kernel).unwrap(), kernel.param_offsets());
    let needed = |shortened: Option<usize>| {
        let (mut params, mut arrays) = (vec![], vec![]);
        for (index, argument) in arguments.iter().enumerate() {
            params.resize(offsets[index] as usize, 0);
            match *argument {
                Int(number) => params.extend(number.to_le_bytes()),
                Bytes(bytes) => {
                    let start = (index as u64 + 1) << 40;
                    params.extend(start.to_le_bytes());
                    arrays.push((offsets[index], start..start + bytes - u64::from(shortened == Some(index))));
                }
            }
        }
        let array_at = |offset| arrays.iter().find(|array| array.0 == offset).map(|array| array.1.clone());
        prover
            .prove(&prover.situation([Dim3(grid), Dim3(block), Dim3::linear(1)], smem, &params, array_at).unwrap())
            .needed
    };
    assert_eq!(needed(None), [0; 0], "{name}");
    for index in (0..arguments.len()).filter(|index| matches!(arguments[*index], Bytes(_))) {
        assert_ne!(needed(Some(index)), [0; 0], "{name}, with argument {index} too short");
    }
}

#[test]
fn matrix_products_need_no_guards() {
    let arguments = [Bytes(4 << 24), Bytes(4 << 24), Bytes(4 << 24), Int(4096)];
    for (name, blocks) in [("naive", 256), ("tiled", 256), ("register_tiled<8, 8>", 32)] {
        is_proved_to_the_byte("kernels/matmul.cu", name, [[blocks, blocks, 1], [16, 16, 1]], 0, &arguments);
    }
}

#[test]
fn pipelined_kernels_with_swizzles_and_ragged_edges_need_no_guards() {
    let (heads, rows, square) = (Bytes(8 * 1000 * 128), Bytes(1000 * 2048), Bytes(1024 * 2048));
    let arguments = [heads, heads, heads, heads, Int(1000)];
    is_proved_to_the_byte("benches/kernels/attention.cu", "attention", [[16, 8, 1], [128, 1, 1]], 0, &arguments);
    let arguments = [rows, rows, Bytes(1024 * 512), Bytes(4096), Int(1000), Int(1024), Int(1024)];
    is_proved_to_the_byte("benches/kernels/int4_matmul.cu", "int4_matmul", [[8, 16, 1], [128, 1, 1]], 0, &arguments);
    let arguments = [rows, rows, square, Int(1000), Int(1024), Int(1024)];
    is_proved_to_the_byte(
        "benches/kernels/wgmma_matmul.cu",
        "wgmma_matmul",
        [[8, 8, 1], [256, 1, 1]],
        97 << 10,
        &arguments,
    );
}
