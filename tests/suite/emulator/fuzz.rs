//! NVRTC hands inline assembly and `printf` formats on unread, so the emulator can meet anything in them.

use super::instructions::Random;
use super::{bare, read_fixture};
use rhai_cuda::base::{Dim3, Result};
use rhai_cuda::device::Observations;
use rhai_cuda::ptx::{guard::instrument, type_bytes};

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.next() as usize % choices.len()]
}

/// Runs the kernel `k` of some PTX, and returns what it printed too.
fn run(ptx: &str, threads: u32) -> Result<(Observations, Vec<u8>)> {
    bare::run(ptx, 1, Dim3::linear(threads), &[]).map(|ran| (ran.observations, ran.printed))
}

#[test]
fn damaged_ptx_is_refused_or_run_without_a_panic() {
    let ptx = read_fixture("sampler.ptx");
    assert_eq!(run(&ptx, 32).unwrap().0.faults, []);
    // Modifiers are words of their own, so that they are replaced and dropped too.
    let mut starts: Vec<usize> = ptx.match_indices(|c: char| !c.is_alphanumeric()).map(|(at, _)| at).collect();
    starts.push(ptx.len());
    let words: Vec<&str> = starts.windows(2).map(|pair| &ptx[pair[0]..pair[1]]).collect();
    let extremes = |word: &str| match word.split_at(1) {
        (".", ty) if type_bytes(ty).is_some() => [".pred", ".s4", ".f64", ".b128"].map(String::from).to_vec(),
        (before, number) if number.parse::<u32>().is_ok() => {
            ["0", "4294967295", "9223372036854775807"].map(|extreme| format!("{before}{extreme}")).to_vec()
        }
        _ => vec![],
    };
    let mut damages: Vec<(usize, String)> =
        (0..words.len()).flat_map(|at| extremes(words[at]).into_iter().map(move |word| (at, word))).collect();
    let mut random = Random(3);
    for _ in 0..1000 {
        let at = random.next() as usize % words.len();
        let alike: Vec<&str> = words.iter().copied().filter(|word| word[..1] == words[at][..1]).chain([""]).collect();
        damages.push((at, pick(&mut random, &alike).into()));
    }
    let mut ran = 0;
    for (at, word) in damages {
        let damaged = [&words[..at], &[&word], &words[at + 1..]].concat().concat();
        let runs = std::panic::catch_unwind(|| instrument(&damaged, None, 1).is_ok() && run(&damaged, 32).is_ok());
        ran += u32::from(runs.unwrap_or_else(|_| panic!("{damaged}")));
    }
    assert!(ran > 500, "only {ran} were run");
}

#[test]
fn nesting_without_end_is_refused() {
    for (before, opening) in
        [("mov.u32 r, ", "("), ("mov.u32 r, ", "-"), ("mov.u32 ", "{"), ("setp ", "r|"), (".local .u8 v = ", "{")]
    {
        let ptx = format!(".entry k() {{ .reg .b32 r; {before}{} }}", opening.repeat(1_000_000));
        assert!(run(&ptx, 1).unwrap_err().headline.contains("at most 64 levels of nesting"), "{opening}");
    }
}

/// A kernel that passes `printf` 64 arguments, each the address of the string "text".
fn printing(format: &[u8]) -> String {
    let pointers = ["generic(text)"; 64].join(", ");
    format!(
        ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
        .global .b8 text[5] = {{116, 101, 120, 116}}; .global .u64 arguments[64] = {{{pointers}}};
        .global .b8 format[] = {{{} 0}};
        .entry k() {{ .param .b64 a; .param .b64 b; .param .b32 r;
            st.param.b64 [a], format; st.param.b64 [b], arguments; call (r), vprintf, (a, b); }}",
        format.iter().map(|byte| format!("{byte}, ")).collect::<String>()
    )
}

#[test]
fn any_format_prints_the_text_around_its_conversions() {
    let pieces = b"%%%%%%-+ #0*..19hlLzjtqdiouxXcspnaAeEfFgGm$'\xFF";
    let mut random = Random(4);
    for _ in 0..1000 {
        let middle: Vec<u8> = (0..random.next() % 24).map(|_| pick(&mut random, pieces)).collect();
        let (outcome, printed) = run(&printing(&[b"<", &middle[..], b">"].concat()), 1).unwrap();
        let is_whole = printed.starts_with(b"<") && printed.ends_with(b">");
        assert!(is_whole && outcome.faults.is_empty(), "{}: {:?}", middle.escape_ascii(), outcome.faults);
    }
}

#[test]
fn conversions_past_the_thirty_second_are_printed_as_they_stand() {
    let printed = run(&printing(&b"%.1s".repeat(33)), 1).unwrap().1;
    assert_eq!(String::from_utf8(printed).unwrap(), "t".repeat(32) + "%.1s");
}
