//! The differential test: the same instructions and kernels on the same seeded inputs, on the emulator and on a GPU.
//!
//! `recorded.txt` keeps a digest of what a GPU gave. To renew it, run the ignored tests here with `RHAI_CUDA_RECORD`
//! set to a folder, and join the files that they leave there.

use super::instructions::{self, Random, SAMPLES, Tolerance, decode};
use super::{fixture, kernels_in, read_fixture};
use crate::files::npy;
use crate::support::Folder;
use std::collections::HashMap;

/// Of an approximation's results, every so many are recorded.
const RECORDED_STRIDE: usize = 41;

/// What one instruction or kernel gave.
struct Results {
    name: String,
    ty: String,
    tolerance: Option<Tolerance>,
    /// Empty for a whole kernel.
    inputs: Vec<[u64; 3]>,
    values: Vec<u64>,
}

impl Results {
    /// All NaNs count as one, since a payload can depend on the order that the GPU's compiler gives the operands.
    fn comparable(&self, bits: u64) -> u64 {
        if decode(&self.ty, bits).is_some_and(f64::is_nan) { u64::MAX } else { bits }
    }

    fn agree(&self, got: u64, want: u64) -> bool {
        let close = |Tolerance { error, floor }| {
            let [got, want] = [got, want].map(|bits| decode(&self.ty, bits).unwrap());
            (got - want).abs() <= error * want.abs().max(floor) && want.is_finite()
        };
        self.comparable(got) == self.comparable(want) || self.tolerance.is_some_and(close)
    }

    /// A hash of exact results, or some of the approximate ones.
    fn digest(&self) -> Vec<u64> {
        if self.tolerance.is_some() {
            return self.values.iter().step_by(RECORDED_STRIDE).copied().collect();
        }
        vec![self.values.iter().fold(0, |hash, &bits| Random(hash ^ self.comparable(bits)).next())]
    }

    fn matches(&self, recorded: &[u64]) -> bool {
        match self.tolerance {
            Some(_) => self.digest().into_iter().zip(recorded).all(|(got, &want)| self.agree(got, want)),
            None => self.digest() == recorded,
        }
    }

    fn differences(&self, gpu: &Results) -> Option<String> {
        let pairs = self.values.iter().zip(&gpu.values).enumerate();
        let wrong: Vec<_> = pairs.filter(|(_, (got, want))| !self.agree(**got, **want)).collect();
        let shown = wrong.iter().step_by(wrong.len().div_ceil(6).max(1)).map(|(index, (got, want))| {
            format!(
                "\n  [{index}] {:x?}: emulator {got:x}, GPU {want:x}",
                self.inputs.get(*index).map_or(&[][..], |inputs| inputs)
            )
        });
        (!wrong.is_empty()).then(|| format!("{}: {} differ{}", self.name, wrong.len(), shown.collect::<String>()))
    }
}

/// Runs a script that has `words` as `input`, and returns the words of its `output` and what it printed.
fn run_on(device: &str, folder: Folder, words: &[u64], script: &str) -> (Vec<u64>, String) {
    let input = npy("'<u8'", false, &format!("({},)", words.len()), bytemuck::cast_slice(words));
    let folder = folder.env("RHAI_CUDA_DEVICE", device).file("input.npy", input);
    let run = folder.run(&format!(r#"let input = load("input.npy"); {script}; save("output.npy", output);"#));
    let printed = run.succeeds().stdout.clone();
    let saved = std::fs::read(folder.path().join("output.npy")).unwrap();
    (bytemuck::pod_collect_to_vec(&saved[10 + usize::from(u16::from_le_bytes([saved[8], saved[9]]))..]), printed)
}

fn run_instructions(device: &str, folder: Folder) -> Vec<Results> {
    let forms = instructions::forms();
    let inputs: Vec<_> = forms.iter().map(|form| form.inputs()).collect();
    let script = format!(
        r#"let output = zeros([{0}, {SAMPLES}], "u64");
        launch(kernel("forms.cu"), {0}, {SAMPLES}, [input, output], #{{check: false}})"#,
        forms.len()
    );
    let folder = folder.file("forms.cu", instructions::kernel_source(&forms));
    let (output, _) = run_on(device, folder, inputs.concat().as_flattened(), &script);
    assert_eq!(output.len(), forms.len() * SAMPLES);
    let all = forms.into_iter().zip(inputs).zip(output.chunks(SAMPLES));
    all.map(|((form, inputs), values)| Results {
        name: form.name(),
        ty: form.result,
        tolerance: form.tolerance,
        inputs,
        values: values.into(),
    })
    .collect()
}

fn run_kernels(device: &str, file: &str, debug: bool) -> Vec<Results> {
    let (source, mut random) = (read_fixture(file), Random(2));
    let names: Vec<&str> = kernels_in(&source).into_iter().map(|kernel| kernel.0).collect();
    let script = format!(
        r#"let all = kernels({:?}, #{{flags: ["--fmad=false"], debug: {debug}}});
        let output = zeros([{}, 1024], "u64");
        for (name, row) in {names:?} {{ all[name]<<<2, 128, 2048>>>(input, output[row]); synchronize(); }}"#,
        fixture(file),
        names.len(),
    );
    let (output, _) = run_on(device, Folder::new(), &[(); 1024].map(|()| random.next()), &script);
    assert_eq!(output.len(), names.len() * 1024);
    let results = |(name, values): (&str, &[u64])| {
        let tolerance = name.starts_with("close_").then_some(Tolerance { error: 1e-5, floor: 1.0 });
        let ty = if tolerance.is_some() { "f64" } else { "u64" };
        Results { name: name.into(), ty: ty.into(), tolerance, inputs: vec![], values: values.into() }
    };
    names.into_iter().zip(output.chunks(1024)).map(results).collect()
}

fn run_hopper(device: &str) -> Vec<Results> {
    let (script, mut random) =
        (format!("let all = kernels({:?}); {}", fixture("hopper.cu"), read_fixture("hopper.rhai")), Random(3));
    let (output, names) = run_on(device, Folder::new(), &[(); 1024].map(|()| random.next()), &script);
    assert_eq!(output.len(), names.lines().count() * 1024);
    let results = |(name, values): (&str, &[u64])| Results {
        name: name.into(),
        ty: "u64".into(),
        tolerance: None,
        inputs: vec![],
        values: values.into(),
    };
    names.lines().zip(output.chunks(1024)).map(results).collect()
}

#[track_caller]
fn assert_as_recorded(all: &[Results]) {
    let text = read_fixture("recorded.txt");
    let words = |line: &str| line.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect::<Vec<_>>();
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(' ').unwrap());
    let recorded: HashMap<&str, Vec<u64>> = lines.map(|(name, digest)| (name, words(digest))).collect();
    let differs =
        |results: &&Results| !recorded.get(results.name.as_str()).is_some_and(|digest| results.matches(digest));
    let wrong: Vec<&str> = all.iter().filter(differs).map(|results| results.name.as_str()).collect();
    assert!(
        wrong.is_empty(),
        "{} of {} differ from the GPU's results, or have none: {wrong:?}",
        wrong.len(),
        all.len()
    );
}

#[track_caller]
fn assert_devices_agree(topic: &str, run: impl Fn(&str) -> Vec<Results>) {
    let on_gpu = run("gpu");
    if let Some(folder) = std::env::var_os("RHAI_CUDA_RECORD") {
        let line = |results: &Results| {
            results.digest().iter().fold(results.name.clone(), |line, word| format!("{line} {word:x}")) + "\n"
        };
        std::fs::write(
            std::path::Path::new(&folder).join(format!("{topic}.txt")),
            on_gpu.iter().map(line).collect::<String>(),
        )
        .unwrap();
    }
    let wrong: Vec<String> =
        run("emulator").iter().zip(&on_gpu).filter_map(|(ours, gpu)| ours.differences(gpu)).collect();
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), on_gpu.len(), wrong.join("\n"));
}

#[test]
fn instructions_give_the_recorded_results_with_vectors_of_any_width() {
    for bits in ["128", "256", "512"] {
        assert_as_recorded(&run_instructions("emulator", Folder::new().env("RHAI_CUDA_EMULATOR_VECTOR_BITS", bits)));
    }
}

#[test]
fn kernels_give_the_recorded_results_with_and_without_optimisation() {
    for debug in [false, true] {
        assert_as_recorded(&run_kernels("emulator", "language.cu", debug));
    }
}

#[test]
fn libraries_give_the_recorded_results() {
    assert_as_recorded(&run_kernels("emulator", "libraries.cu", false));
}

#[test]
fn hoppers_instructions_give_the_recorded_results() {
    assert_as_recorded(&run_hopper("emulator"));
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0"]
fn hoppers_instructions_agree_with_a_gpu() {
    assert_devices_agree("hopper", run_hopper);
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0 or later"]
fn instructions_agree_with_a_gpu() {
    assert_devices_agree("instructions", |device| run_instructions(device, Folder::new()));
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_agree_with_a_gpu() {
    assert_devices_agree("language", |device| run_kernels(device, "language.cu", false));
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0 or later"]
fn libraries_agree_with_a_gpu() {
    assert_devices_agree("libraries", |device| run_kernels(device, "libraries.cu", false));
}
