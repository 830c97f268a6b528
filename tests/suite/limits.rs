//! Input past every stated limit is refused, within a cap on memory and time, and the session goes on.

use crate::files::{npy, npz, tensors};
use crate::support::{Folder, Run, binary};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

const MEMORY_CAP: u64 = 3 << 30;
const CPU_SECONDS: u64 = 20;

pub fn folder() -> Folder {
    Folder::new().on_emulator().env("RHAI_CUDA_HOST_GIB", "0.125")
}

/// Pipes entries to a prompt that the system ends if it passes a cap.
pub fn capped(folder: &Folder, entries: &str) -> Run {
    let mut running = folder.spawn(&["repl"]);
    for (resource, most) in [(Resource::Data, MEMORY_CAP), (Resource::Cpu, CPU_SECONDS)] {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        prlimit(Some(Pid::from_child(&running.child)), resource, limit).unwrap();
    }
    running.send(entries);
    running.finish()
}

/// Each entry must fail with its words, in a short message, and leave the variables and the device usable.
#[track_caller]
pub fn refuses(folder: &Folder, cases: &[(impl AsRef<str>, &str)]) {
    for (entry, words) in cases {
        let run = capped(folder, &format!("let kept = gpu([7]);\n{}\nkept[0] * 6\n", entry.as_ref()));
        run.fails_with(&[words]).stdout_is(&["42"]);
        assert!(run.stderr.len() < 2000 && !run.stderr.contains("panicked"), "{}", run.stderr);
    }
}

/// A file that takes no room on the disk.
fn hollow(folder: &Folder, name: &str, start: &[u8], length: u64) {
    folder.write(name, start);
    std::fs::File::options().write(true).open(folder.path().join(name)).unwrap().set_len(length).unwrap();
}

#[test]
fn the_compiler_works_under_a_cap_on_memory() {
    let cache = Folder::new();
    let output = std::process::Command::new("sh")
        .args(["-c", r#"ulimit -d 1500000 && exec "$0" --device emulator -e 'sum(arange(100) * 2)'"#])
        .arg(binary())
        .env("XDG_CACHE_HOME", cache.path())
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"9900\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn code_that_is_too_deep_or_too_wide() {
    let repeated = |start: &str, piece: &str, end: &str| format!("{start}{}{end}", piece.repeat(20_000));
    let too_deep = [
        repeated("", "(", &repeated("1", ")", "")),
        repeated("", "#{a: ", &repeated("1", "}", "")),
        repeated("1", " + 1", ""),
        repeated("kept", "[0]", ""),
        repeated("kept", ".T", ""),
        repeated("", "|| ", "1"),
        repeated("", "`${", &repeated("1", "}`", "")),
        repeated("", "k<<<", &repeated("1", ", 1>>>()", "")),
        repeated("if false { }", " else if false { }", ""),
        repeated("parse_json(`{\"a\": ", "[", "`)"),
    ];
    refuses(&folder(), &too_deep.map(|entry| (entry, "more than 500 deep")));
    refuses(&folder(), &[(repeated("print(", "1, ", ")"), "at most 256 arguments")]);
}

#[test]
fn endless_recursion() {
    let folder = (0..101).fold(folder(), |it, n| it.file(&format!("m{n}.rhai"), format!("import \"m{}\";", n + 1)));
    folder.write("empty.rhai", "");
    refuses(
        &folder.env("RHAI_CUDA_HOST_GIB", "0.25"),
        &[
            ("fn f() { f() } f()", "more than 1000 deep"),
            ("fn f(n) { [n].filter(|x| f(x)) } f(0)", "more than 1000 deep"),
            ("import \"empty\" as e; fn f(n) { [n].map(|x| f(x)) } f(0)", "more than 1000 deep"),
            ("let code = \"eval(code)\"; eval(code)", "out of stack"),
            ("fn f() { capture(|| f()) } f()", "recursion endless?"),
            ("fn f() { bench(|| f()) } f()", "inside one another"),
            ("import \"m0\";", "more than 100 deep"),
        ],
    );
}

#[test]
fn strings_and_lists_that_outgrow_the_host() {
    let growing = [
        "let text = \"x\"; loop { text += text; }",
        "let text = \"x\"; loop { try { [1].map(|x| text = `${text}${text}`) } catch { } }",
        "let list = [1]; loop { list += list; }",
        "let list = [1]; loop { list = [list, list]; }",
        "let row = []; row.pad(1 << 20, 0); let rows = []; rows.pad(1 << 20, row);",
        "let line = \"\"; line.pad(1 << 16, 'x'); capture(|| { loop { print(line) } })",
    ];
    refuses(&folder(), &growing.map(|entry| (entry, "outgrown the 128 MiB")));
    let at_once = ["[].pad(1 << 50, 0)", "\"\".pad(1 << 40, 'x')", "\"\".pad(1 << 40, \"ab\")", "blob(1 << 40)"];
    refuses(&folder(), &at_once.map(|entry| (entry, "does not fit in the 128 MiB")));
}

#[test]
fn one_operation_that_multiplies_its_input() {
    let huge = [
        r#"text.replace("x", text)"#,
        "text.replace('x', text)",
        r#"text.split("")"#,
        "text.split_rev('x', 1 << 40)",
        "text.to_chars()",
        "text.to_blob().to_array()",
        "blob(1).pad(1 << 40, 0)",
        r#"text.replace("x", "1,"); parse_json(`{"a": [${text}]}`)"#,
        "print(copies)",
        "copies",
        "`${copies}`",
        r#""" + copies"#,
        "#{a: copies}.to_json()",
        r#"save("a.csv", copies)"#,
        r#"zeros(1 << 24, "u8").to_array()"#,
    ];
    let setup = r#"let text = "x"; for i in 0..24 { text += text; } let copies = []; copies.pad(1000, text);"#;
    refuses(&folder(), &huge.map(|entry| (format!("{setup} {entry}"), "does not fit in the 128 MiB")));
}

#[test]
fn replaced_string_functions_agree_with_rhais() {
    let code = r#"let all = [];
        for text in ["", " a,b  c,,é "] {
            for by in [",", ',', "", "  "] {
                all += [text.split(by), text.split_rev(by), text.split(by, 2), text.split_rev(by, 2), text.split(by, 0)];
                let changed = text;
                changed.replace(by, "--");
                all.push(changed);
            }
            all += [text.split(), text.split(2), text.to_chars(), text.to_blob().to_array()];
        }
        #{all: all}.to_json()"#;
    let plain: String = rhai::Engine::new().eval(code).unwrap();
    folder().run(&format!("print({{ {code} }});")).prints(&[&plain]);
}

#[test]
fn the_hosts_limit_follows_the_cap_and_holds_again_after_a_refusal() {
    let twice = "let text = \"x\"; loop { text += text; }\ntext = ();\n".repeat(2);
    let run = capped(&Folder::new().on_emulator(), &format!("{twice}let s = \"é\"; s.pad(4, \"ab\"); s\n"));
    assert_eq!(run.exits_with(1).stdout_is(&["\"éaba\""]).stderr.matches("outgrown the 192 MiB").count(), 2);
}

#[test]
fn inline_assembly_that_a_gpu_would_refuse_is_a_compile_error() {
    let entry = |assembly| {
        let body = format!("long i;\nasm(\"{assembly};\" : \"=l\"(i));\nx[i] = 1;");
        (format!("kernel(`__global__ void k(int* x) {{ {body} }}`)<<<1, 1>>>(kept)"), "the assembler refused")
    };
    let cases = ["cvt.s64.s32 %0", "mov.u64 %0", "add.s64 %0, 0", "mov.u32 %0, 0", "move.u64 %0, 0"].map(entry);
    refuses(&folder(), &cases);
    folder().run(&format!("let kept = gpu([7]); {}", cases[2].0)).fails_with(&["'add'", "2 | asm(\"add.s64 %0, 0;"]);
}

#[test]
fn shapes_launches_and_searches() {
    let kernel = "kernel(\"__global__ void k(int* x) { }\")";
    refuses(
        &folder(),
        &[
            ("zeros([1 << 40, 1 << 40])".into(), "more elements than any memory holds"),
            ("zeros(1e13)".into(), "out of memory"),
            ("let shape = []; shape.pad(33, 1); zeros(shape)".into(), "32 axes"),
            ("zeros([1 << 40, 0]).to_array()".into(), "too large for lists"),
            ("histogram(kept, 1 << 30)".into(), "bins"),
            ("let l = [1]; for i in 0..1000 { l = [l]; } gpu(l)".into(), "more than 32 deep"),
            (format!("let l = [1]; for i in 0..1000 {{ l = [l]; }} {kernel}<<<1, 1>>>(l)"), "more than 32 deep"),
            (format!("{kernel}<<<1 << 40, 1>>>(kept)"), "grid"),
            ("tune(#{a: 0..1000, b: 0..1000}, |c| 1)".into(), "1 to 100000 configurations"),
            ("tune(#{a: 0..1e18}, |c| 1)".into(), "1 to 100000 configurations"),
        ],
    );
}

#[test]
fn files_that_are_or_claim_to_be_huge() {
    let shaped = |shape: &str| npy("'<f4'", false, shape, &[0; 4]);
    let tensor =
        |shape: &str| tensors(&format!(r#"{{"a":{{"dtype":"F32","shape":{shape},"data_offsets":[0,0]}}}}"#), &[]);
    let archive = |member: &[u8]| npz("a.npy", member, zip::CompressionMethod::Deflated);
    let (long_header, huge) = (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", 1u64 << 62);
    let folder = folder();
    let cases = [
        ("a.npy", shaped("(1000000000000,)"), "cut off"),
        ("b.npy", shaped(&format!("({huge}, {huge})")), "more elements than any memory holds"),
        ("c.npy", shaped(&format!("({})", "1,".repeat(33))), "32 axes"),
        ("d.npy", shaped(&format!("{}{}", "[".repeat(30), "]".repeat(30))), "structured"),
        ("e.npy", long_header.into(), "claims a header"),
        ("a.npz", archive(&shaped("(1000000000000,)")), "cut off"),
        ("b.npz", archive(long_header), "claims a header"),
        ("a.safetensors", [&huge.to_le_bytes()[..], b"{}"].concat(), "cut off"),
        ("b.safetensors", tensor(&format!("[{huge}, 8]")), "more elements than any memory holds"),
        ("c.safetensors", tensor(&format!("[0, {huge}, 8]")), "cannot read c.safetensors"),
        ("d.safetensors", tensors(&"[".repeat(100_000), &[]), "its header"),
        ("a.csv", format!("{}1\n{}", "1,".repeat(50_000), "1\n".repeat(200_000)).into(), "line 2 has 1 cell"),
        ("b.csv", "1".repeat(1 << 20).into(), "which is not a number"),
    ];
    cases.iter().for_each(|(name, content, _)| folder.write(name, content));
    refuses(&folder, &cases.map(|(name, _, words)| (format!("load({name:?})"), words)));

    for name in ["big.csv", "big.rhai"] {
        hollow(&folder, name, b"", 1 << 36);
    }
    hollow(&folder, "big.safetensors", &(1u64 << 35).to_le_bytes(), 1 << 36);
    folder.write("wide.csv", format!("{}b\n{}1\n", "a,".repeat(100_000), "1,".repeat(100_000)));
    refuses(
        &folder,
        &[
            ("load(\"big.csv\")", "at most 4 GiB"),
            ("read_text(\"big.csv\")", "at most 4 GiB"),
            ("import \"big\";", "at most 64 MiB"),
            (":load /dev/zero", "at most 64 MiB"),
            ("load(\"big.safetensors\")", "claims a header"),
            ("load(\"wide.csv\", #{columns: [\"c\"]})", "a and more"),
        ],
    );
}

#[test]
fn data_that_would_outgrow_the_host() {
    let folder = folder();
    hollow(&folder, "big.json", b"\xff\xfe", 1000 << 20);
    let launch = r#"let k = kernel("__global__ void k(int* x) { }"); let x = empty(40 << 20, "i32")"#;
    let entries = [
        r#"load("big.json")"#,
        r#"let copies = []; copies.pad(1000, zeros(1 << 20).compute()); save("a.json", copies)"#,
        &format!("{launch}; trace(|| k<<<1, 1>>>(x))"),
    ];
    refuses(&folder, &entries.map(|entry| (entry, "does not fit in the 128 MiB")));
}

#[test]
fn damaged_files_load_or_are_refused() {
    let matrix = npy("'<i2'", false, "(2, 3)", &[1; 12]);
    let originals = [
        ("json", r#"{"a": [1, -2.5e3, "é\u00e9\n"], "b": {"c": null}}"#.into()),
        ("jsonl", "[1, true]\r\n{\"a\": 2}\n".into()),
        ("safetensors", tensors(r#"{"a":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}"#, &[1; 2])),
        ("npz", npz("a.npy", &matrix, zip::CompressionMethod::Deflated)),
        ("npy", matrix),
        ("safetensors", tensors(r#"{"a":{"dtype":"I16","shape":[2,1],"data_offsets":[0,4]}}"#, &[1; 4])),
        ("csv", "Title\r\n\"a\";é\r\n1,5;\"2\"\r\n-3;4 000\r\n".into()),
    ];
    assert_eq!(kinds_of_damaged(&originals), r#"["file", "loaded"]"#);
}

/// How loading ends, for copies of these files with a few bytes changed. Each file comes with its extension.
fn kinds_of_damaged(originals: &[(&str, Vec<u8>)]) -> String {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"0199,,;\"'([\n\r-"[..])];
    let damage = prop::collection::vec((any::<prop::sample::Index>(), byte), 1..4);
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() });
    let folder = folder();
    for (number, (extension, original)) in originals.iter().cycle().take(500 * originals.len()).enumerate() {
        let mut bytes = original.clone();
        for (place, byte) in damage.new_tree(&mut runner).unwrap().current() {
            bytes[place.index(original.len())] = byte;
        }
        folder.write(&format!("{number}.{extension}"), bytes);
    }
    let script = r#"let kinds = #{};
        for path in glob("*") { try { load(path); kinds.loaded = 1; } catch (e) { kinds[e.kind] = 1; } }
        kinds.keys()"#;
    capped(&folder, script).succeeds().stdout.trim().into()
}

#[cfg(feature = "plot")]
#[test]
fn pictures() {
    refuses(
        &folder(),
        &[
            ("hist(kept, 1e9)", "1 to 10000 bins"),
            ("plot(zeros([2, 1000000]))", "up to 10 series"),
            ("plot(arange(1000).to_array().map(|n| #{n: n}), #{y: \"n\", by: \"n\"})", "up to 10 series"),
        ],
    );
    let labelled = "let label = \"\"; label.pad(100000, 'x'); plot([1, 2], #{labels: [label]}).save(\"p.png\")\n";
    capped(&folder(), labelled).succeeds();
}

#[cfg(feature = "plot")]
#[test]
fn picture_files_that_are_huge_or_damaged() {
    let folder = folder().file("claim.pgm", "P5 30000 30000 255 ");
    hollow(&folder, "big.png", b"", 1000 << 20);
    let blank = |side| format!(r#"save("a.png", zeros(1, "u8").broadcast_to([{side}, {side}]))"#);
    let entries = [r#"load("claim.pgm")"#, r#"load("big.png")"#, &blank(20_000)];
    refuses(&folder, &entries.map(|entry| (entry, "does not fit in the 128 MiB")));
    refuses(&folder, &[(blank(40_000), "at most 1 GiB")]);

    let script = r#"for end in ["png", "jpg", "ppm"] { save(`a.${end}`, randint(0, 256, [3, 5, 3], "u8")); }"#;
    folder.run(script).succeeds();
    let saved = ["png", "jpg", "ppm"].map(|end| (end, std::fs::read(folder.path().join(format!("a.{end}"))).unwrap()));
    let kinds = kinds_of_damaged(&[&saved[..], &[("pgm", "P2\n# grey\n2 2\n999\n1 20 300 4\n".into())]].concat());
    assert_eq!(kinds.replace(r#", "out_of_memory""#, ""), r#"["file", "loaded"]"#);
}

/// Quadratic work on any of these would pass the cap many times over.
#[test]
fn long_input_takes_linear_time() {
    let lines = |count: usize, line: fn(usize) -> String| (0..count).map(|n| line(n) + "\n").collect::<String>();
    let inputs = [
        lines(50_000, |n| format!("const v{n} = {n};")) + "v42\n",
        lines(30_000, |n| format!("let v = [{n}].map(|x| x + 1);")) + "v[0] - 29958\n",
        lines(3000, |n| format!("fn f{n}() {{ {n} }}")) + ":save s.rhai\n:reset\n:load s.rhai\nf42()\n",
        format!("let rows = [\n{}];\nrows[42][0]\n", lines(30_000, |n| format!("[{n}, 2],"))),
        format!("let text = `\n{}`;\n42\n", lines(30_000, |_| "${1} and".into())),
        format!("__device__ void f() {{\n{}}}\n42\n", lines(30_000, |n| format!("g({n});"))),
    ];
    for input in inputs {
        assert_eq!(capped(&Folder::new().on_emulator(), &input).succeeds().stdout.lines().last(), Some("42"));
    }
}
