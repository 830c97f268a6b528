//! Arrays, tables and text in files.

use crate::support::{Folder, run};
use proptest::prelude::*;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

/// A version 1 `.npy` file, put together from the format's description.
pub fn npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{:<117}\n", format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn npz(name: &str, member: &[u8], method: zip::CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
    archive.write_all(member).unwrap();
    archive.finish().unwrap().into_inner()
}

pub fn tensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// Loads each file with its options, and compares the values, or the start and some words of the error.
#[track_caller]
fn check_loads(cases: &[(&str, &[u8], &str, &str)]) {
    let (folder, mut script) = (Folder::new(), String::new());
    for (index, (extension, content, options, _)) in cases.iter().enumerate() {
        folder.write(&format!("{index}.{extension}"), content);
        script.push_str(&format!(
            r#"try {{ let a = load("{index}.{extension}", #{{{options}}}); print(if type_of(a) == "map" {{ a.x }} else {{ a }}.to_array()); }}
            catch (e) {{ let text = e.message; text.replace("\n", " "); print(`${{e.kind}}: ${{text}}`); }}"#
        ));
    }
    let output = folder.run(&script);
    assert_eq!(output.succeeds().stdout.lines().count(), cases.len());
    let differs = |((.., expected), found): &(&(_, _, _, &str), &str)| match expected.split_once(": ") {
        Some((kind, words)) => !(found.starts_with(kind) && found.contains(words)),
        None => found != expected,
    };
    let describe = |((_, content, _, expected), found): (&(_, &[u8], _, _), _)| {
        format!("{:?}\n  expected {expected}\n  found {found}\n", String::from_utf8_lossy(content))
    };
    let wrong: String = cases.iter().zip(output.stdout.lines()).filter(differs).map(describe).collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[track_caller]
fn check_tables(cases: &[(&str, &str, &str)]) {
    check_loads(
        &cases.iter().map(|&(text, options, expected)| ("csv", text.as_bytes(), options, expected)).collect::<Vec<_>>(),
    );
}

#[test]
fn every_type_and_shape_comes_back_as_it_was_saved() {
    run(r#"
        for t in ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2"] {
            let a = gpu([[0, 1, 1], [1, 0, 1]], t);
            let formats = if t == "bf16" || "f8" in t { ["safetensors"] } else { ["safetensors", "npz"] };
            for format in formats {
                let saved = #{a: a, none: a[0..0], row: a[1], "one/é": a[0][1..2].reshape([])};
                save(`all.${format}`, saved);
                let loaded = load(`all.${format}`);
                assert_eq(loaded.keys(), saved.keys());
                for key in saved.keys() {
                    assert_eq([loaded[key].dtype, loaded[key].shape], [t, saved[key].shape]);
                    assert_eq(`${loaded[key]}`, `${saved[key]}`);
                }
            }
            save("a.csv", a);
            assert_eq(load("a.csv", t).to_array(), a.to_array());
        }
        let view = (arange(24).reshape([2, 3, 4]) * 2).T;
        view.save("view.npy");
        assert_eq(load("view.npy"), view);
        assert_eq(load("view.npy", "f64").dtype, "f64");
    "#)
    .succeeds();
}

#[test]
fn large_arrays_stream_in_pieces() {
    let data: Vec<u8> = (0..5_000_001u32).flat_map(u32::to_be_bytes).collect();
    let folder = Folder::new().file("big.npy", npy("'>u4'", false, "(5000001,)", &data));
    let script = r#"save("big.npz", #{x: load("big.npy")}); save("again.npy", load("big.npz").x);"#;
    folder.run(script).succeeds();
    let again = std::fs::read(folder.path().join("again.npy")).unwrap();
    assert!(again.ends_with(&(0..5_000_001u32).flat_map(u32::to_le_bytes).collect::<Vec<u8>>()));
}

#[test]
fn numpys_orders_load_and_damaged_files_are_refused() {
    let big_endian = npy("'>i2'", true, "(2, 3)", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 1, 0]);
    let mut flipped = npz("x.npy", &big_endian, zip::CompressionMethod::Stored);
    flipped[170] ^= 1;
    let header = r#"{"__metadata__":{"by":"a test"},"x":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}"#;
    check_loads(&[
        ("npy", &big_endian, "", "[[1, 3, 5], [2, 4, 256]]"),
        ("NPY", &npy("'|b1'", false, "(3,)", &[0, 1, 7]), "", "[false, true, true]"),
        ("npz", &npz("x.npy", &big_endian, zip::CompressionMethod::Deflated), "", "[[1, 3, 5], [2, 4, 256]]"),
        ("safetensors", &tensors(header, &[0xC0, 0x3F, 0, 0xC0]), "", "[1.5, -2.0]"),
        ("npy", &big_endian[..135], "", "file: cut off: i16[2, 3] needs 12 bytes, but it has 7"),
        ("npy", &big_endian[..40], "", "file: cut off within its header"),
        ("npy", b"1,2,3,4,5,6,7,8\n", "", "file: does not start as an .npy file does"),
        ("npy", &npy("'<c8'", false, "(1,)", &[0; 8]), "", "file: elements of type '<c8'"),
        ("npy", &npy("'|O'", false, "(1,)", &[0; 8]), "", "file: elements of type '|O'"),
        ("npy", &npy("'<f4'", false, "(1000000000000,)", &[]), "", "file: cut off"),
        ("npy", &big_endian, "skip_rows: 1", "argument: not a CSV file"),
        ("npz", &flipped, "", "file: x.npy is damaged"),
        ("npz", &flipped[..100], "", "file: cut off"),
        ("safetensors", &tensors(header, &[0; 3]), "", "file: need 4 bytes, but it has 3"),
        ("safetensors", &tensors(&header.replace("BF16", "F32"), &[0; 4]), "", "file: its header"),
        ("safetensors", b"abc", "", "file: cut off"),
        ("xlsx", b"", "", "file: must end in .npy"),
    ]);
}

#[test]
fn what_no_array_holds_is_left_out_with_a_warning() {
    let header = r#"{"scales":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]},
        "new":{"dtype":"F3_FUTURE","shape":[8],"data_offsets":[1,4]},"w":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[4,6]}}"#;
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, member) in [
        ("names.npy", npy("'<U1'", false, "(1,)", &[0; 4])),
        ("pairs.npy", npy("[('a', '<f4'), ('b', '<i4')]", false, "(1,)", &[0; 8])),
        ("w.npy", npy("'|u1'", false, "(2,)", &[7, 8])),
        ("README.txt", b"weights".to_vec()),
        ("__MACOSX/._w.npy", vec![0, 5, 22, 7]),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&member).unwrap();
    }
    let folder = Folder::new().file("a.safetensors", tensors(header, &[127, 0, 0, 0, 0x38, 0xFE]));
    let folder = folder.file("a.npz", archive.finish().unwrap().into_inner());
    folder
        .run(r#"for name in ["a.safetensors", "a.npz"] { let all = load(name); print(all.keys(), all.w.to_array()); }"#)
        .prints(&[r#"["w"] [1.0, -448.0]"#, r#"["w"] [7, 8]"#])
        .stderr_has(&[
            "scales has the type F8_E8M0; new has the type F3_FUTURE",
            "names holds elements of type '<U1'",
            "and 1 more",
        ]);
    let complex = npz("x.npy", &npy("'<c8'", false, "(1,)", &[0; 8]), zip::CompressionMethod::Stored);
    check_loads(&[
        ("npz", &complex, "", "file: x holds elements of type '<c8'"),
        ("safetensors", &tensors(&header.replace("[4,6]", "[3,5]"), &[0; 6]), "", "file: the offsets of w"),
    ]);
}

#[test]
fn tables_load_as_spreadsheets_and_programs_save_them() {
    let table = "[[1.5, 2.0], [-3.25, 4000.0]]";
    check_tables(&[
        ("1.5,2\n-3.25,4e3", "", table),
        ("\u{feff}Run of 2 January;\r\nZeit;Größe\r\n1,5;2\r\n\r\n-3,25;4E+03\r\n;\r\n", "", table),
        ("Exported,2027\n\n,a,b,\n,1.5,2,\n,\"-3.25\",\"4,000\",\n,,,\n", "", table),
        ("sep=;\r1,5;2\r\u{2212}3,25;4.000,0\r", "", table),
        ("\"two\nlines\"\tb\n 1,5 \t200 %\n-3,25\t4\u{a0}000\n", "", table),
        ("# made by savetxt, 2 columns\n1.5e+00   2\n -3.25 4000\n", "", table),
        ("a,b\n\"1,5\",2\n\"-3,25\",4000\n", "", table),
        ("name,y,x\nfirst,2,1.5\nsecond,4000,-3.25\n", r#"columns: ["x", "y"]"#, table),
        ("name,x,y\nfirst,1.5,2\nsecond,-3.25,4000\n", "columns: [1, 2]", table),
        ("2026,2027\n1.5,2\n-3.25,4000\n", "skip_rows: 1", table),
        ("1.5,N/A\n-3.25,4000\n", "missing: 2", table),
        ("1.5,\n-3.25,4000\n", "missing: 2", table),
        ("1,2\n3,4\n", "", "[[1.0, 2.0], [3.0, 4.0]]"),
        ("1,2\n3,4\n", r#"decimal: ",""#, "[1.2, 3.4]"),
        ("Wert\n1,5\n2\n", "", "[1.5, 2.0]"),
        ("1.234;5\n", r#"decimal: ",""#, "[[1234.0, 5.0]]"),
        ("x\nnan\n-inf\nTRUE\n-0\n", "", "[NaN, -inf, 1.0, -0.0]"),
        ("9007199254740993\n3.0\n", r#"dtype: "i64""#, "[9007199254740993, 3]"),
    ]);
    let utf16: Vec<u8> =
        "\u{feff}ä\tb\r\n1,5\t2\r\n-3,25\t4000\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    check_loads(&[("txt", &utf16, "", table), ("csv", b"Gr\xF6\xDFe;b\n1,5;2\n-3,25;4000\n", "", table)]);
}

#[test]
fn doubtful_tables_are_refused_with_the_place() {
    check_tables(&[
        ("a;b\n1;2\n1.234;5\n", "", "file: \"1.234\" on line 3 may be 1.234 or 1234"),
        ("1,234\t5\n", "", "file: may be 1234 or 1.234"),
        ("Wert\n1,5\n2,5\n", "", "file: line 2 may be two numbers, or one with a decimal comma"),
        ("1,5;2\n1.5;2\n", "", "file: line 2, column 1 holds \"1.5\", but the file's decimal mark is a comma"),
        ("a,b\n1,5,2,5\n", "", "file: line 2 has 4 cells, but the header above it has 2"),
        ("1,2,3\n\n4,5\n6,7,8\n", "", "file: line 3 has 2 cells, but line 1 has 3"),
        ("1,2\n4,5,6\n", "", "file: line 2 has 3 cells, but line 1 has 2"),
        ("1,2,3\n4,5", "", "file: is the file cut off?"),
        ("\"1\",\"2\"\n\"3\",\"4", "", "file: a quote on line 2 is never closed"),
        ("a,b\n1,\n3,4\n", "", "file: line 2, column 2 has no value"),
        ("a,b\n1,x2\n3,4\n", "", "file: line 2, column 2 holds \"x2\", which is not a number"),
        ("1,x2\n3,4\n", "", "file: line 1, column 2"),
        ("a,b\n1,2\nc,d\n3,4\n", "", "file: line 3, column 1"),
        ("x\nca. 1.5\n3\n", "", "file: line 2, column 1 holds \"ca. 1.5\""),
        ("N/A\n3\n", "", "file: line 1, column 1 has no value"),
        ("1\n1e999\n", "", "file: line 2"),
        ("1,300\n", r#"dtype: "u8""#, "file: holds 300, which does not fit u8"),
        ("a,b\n1,2\n", r#"columns: ["c"]"#, "file: line 1 has a and b"),
        ("1,2\n", "columns: [2]", "file: there is no column 2"),
        ("a,b\n", "", "file: holds no numbers"),
        ("", "", "file: holds no numbers"),
        ("1\n", "delimeter: 1", "argument: did you mean `delimiter`"),
    ]);
}

#[test]
fn every_row_is_data_or_an_error() {
    check_tables(&[
        ("x,y\n1,2\n,\n5,6\n", "missing: 0", "[[1.0, 2.0], [0.0, 0.0], [5.0, 6.0]]"),
        ("x\ty\n\t\n5\t6\n", "missing: 0", "[[0.0, 0.0], [5.0, 6.0]]"),
        ("x\n1.5\n\"\"\n3.5\n", "missing: 0", "[1.5, 0.0, 3.5]"),
        ("x,y\n1,2\n#SPILL!,4\n", "missing: 0", "[[1.0, 2.0], [0.0, 4.0]]"),
        ("id,ms\n#1,2\n#b,4\nbase,6\n", r#"columns: ["ms"]"#, "[2.0, 4.0, 6.0]"),
        ("x,y\n1,2\n,\n5,6\n", "", "file: line 3 is a row of empty cells"),
        ("x,y\n1,2\n#SPILL!,4\n5,6\n", "", "file: line 3, column 1 has no value"),
        ("x,y\n1,2\n####,4\n5,6\n", "", "file: line 3, column 1"),
        ("x\n1\n#2\n3\n", "", "file: line 3, column 1"),
        ("kernel,ms\na,timeout\nb,4\n", "columns: [1]", "file: line 2, column 2"),
        ("kernel,ms\na,\nb,slow\nc,4\n", "columns: [1]", "file: line 2, column 2"),
        ("x,y\n1,2x\nbad,worse\n5,6\n", "", "file: line 2, column 2"),
        ("1,2x\nbad,worse\n5,6\n", "", "file: line 1, column 2"),
        ("x,y\n\nerr,failed\n5,6\n", "", "file: line 3, column 1"),
        ("x,y\nbad,\n5,6\n", "", "file: line 2, column 1"),
        ("err,err\n5,6\n", "", "file: line 1, column 1"),
        ("ms\nslow\n4\n", "", "file: line 2, column 1"),
    ]);
}

#[test]
fn titles_comments_blank_lines_and_padding_are_no_rows() {
    let table = "[[1.0, 2.0], [3.0, 4.0]]";
    check_tables(&[
        ("Times\nx,y\n1,2\n\n  \n3,4\n,\n\"\",\"\"\n# the end\n,\n", "missing: 0", table),
        ("Times,\n,\nx,error\n1,2\n#warm from here, I think\n# 5,6\n3,4\n", "", table),
        ("Times of Monday, in ms\nx,y\n1,2\n3,4\n", "", table),
        ("Device,H100\nRuns,3\n\nx,y\n1,2\n3,4\n", "", table),
        ("Runs,3\nx,y\n1,2\n3,4\n", "", table),
        (",\n,\n1,2\n3,4\n", "", table),
        ("Times,\n,\n1,2\n3,4\n", "missing: 0", table),
        ("Times of Monday\nx y\n1 2\n#made in 2 goes\n3 4\n", "", table),
        ("Times\nname,ms\na,1\nb,3\n", "columns: [1]", "[1.0, 3.0]"),
        ("Times of Monday\nms\n1\n3\n", "", "[1.0, 3.0]"),
    ]);
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let folder = Folder::new().file("out/a.csv", "old");
    folder.write("test.rhai", r#"let a = arange(1 << 20); print("ready"); loop { save("out/a.csv", a); }"#);
    let mut running = folder.spawn(&["test.rhai"]);
    running.stdout.expect("ready");
    let (out, open) = (folder.path().join("out").canonicalize().unwrap(), format!("/proc/{}/fd", running.child.id()));
    let is_in_out = |entry: std::fs::DirEntry| entry.path().read_link().is_ok_and(|path| path.starts_with(&out));
    let start = std::time::Instant::now();
    while !std::fs::read_dir(&open).unwrap().flatten().any(is_in_out) {
        assert!(start.elapsed() < crate::support::PATIENCE, "it never began to save");
    }
    drop(running);
    assert_eq!(std::fs::read_dir(out).unwrap().count(), 1);
}

#[test]
fn reports_keep_formulas_as_text() {
    run(r#"
        save("r.csv", [#{name: "=1+1", "@n": -2}, #{name: " -x", ok: true, ms: 0.1 + 0.2}]);
        print(read_text("r.csv"));
        save("r.csv", [#{note: "a;=b, \"c\"", n: 1}]);
        print(read_text("r.csv"));
    "#)
    .prints(&[
        "'@n,ms,name,ok",
        "-2,,'=1+1,",
        ",0.30000000000000004,' -x,true",
        "",
        r#""n","note""#,
        r#"1,"a;=b, ""c""""#,
        "",
    ]);
}

#[test]
fn benchmarks_and_traffic_save_as_rows() {
    run(r#"let k = kernel("__global__ void k(int* x) { x[threadIdx.x] = 1; }");
        let x = zeros(32, "i32");
        save("t.csv", traffic(|| k<<<1, 32>>>(x)));
        print(load("t.csv", "i32", #{columns: ["line", "sectors"]}).to_array());
        let times = [bench(|| x + 1, #{name: "first"}), bench(|| x + 2)];
        save("b.csv", times);
        print(load("b.csv", #{columns: ["median"]}).to_array() == times.map(|it| it.median), "first" in read_text("b.csv"));"#)
    .prints(&["[[1, 4]]", "true true"]);
}

#[test]
fn saving_replaces_a_file_whole_or_not_at_all() {
    let folder = Folder::new().file("data/kept.npz", "old").file("data/real.txt", "old").file("data/.h.npz", "");
    let real = folder.path().join("data/real.txt");
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, folder.path().join("link.txt")).unwrap();
    let script = r#"
        try { save("data/kept.npz", #{a: gpu([1]), b: gpu([1], "bf16")}); } catch (e) { print(e.kind); }
        try { save("nowhere/a.npy", [1]); } catch (e) { print(e.message); }
        write_text("link.txt", "new");
        print([read_text("data/kept.npz"), read_text("data/real.txt")]);
        print(glob("data/*.npz") + glob("*.npz") + glob("**/.h*") + glob("*.none"));
    "#;
    let missing_folder = "cannot write nowhere/a.npy: there is no folder nowhere";
    folder.run(script).prints(&["dtype", missing_folder, r#"["old", "new"]"#, r#"["data/kept.npz", "data/.h.npz"]"#]);
    assert_eq!(std::fs::read_dir(folder.path().join("data")).unwrap().count(), 3, "a temporary file is left");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn floats_survive_a_csv_to_the_last_bit(values in prop::collection::vec(prop::num::f32::ANY.prop_filter("NaN", |v| !v.is_nan()), 60)) {
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let folder = Folder::new().file("in.npy", npy("'<f4'", false, "(20, 3)", &data));
        folder.run(r#"save("a.csv", load("in.npy")); save("out.npy", load("a.csv", "f32"));"#).succeeds();
        prop_assert!(std::fs::read(folder.path().join("out.npy")).unwrap().ends_with(&data));
    }
}

#[test]
fn a_csv_that_several_threads_share_keeps_its_order_and_its_line_numbers() {
    let folder = Folder::new();
    let round_trip = r#"let a = arange(600003).reshape([200001, 3]);
        save("a.csv", a);
        assert_eq(load("a.csv", "i32"), a);"#;
    folder.run(round_trip).succeeds();
    let text = std::fs::read_to_string(folder.path().join("a.csv")).unwrap();
    assert!(text.starts_with("0,1,2\n3,4,5\n") && text.len() > 3 << 20);
    folder.write("b.csv", format!("x,y,z\n\n{}", text.replace("\n450000,", "\nbad,").replace("\n599997,", "\n")));
    folder.run(r#"load("b.csv")"#).fails_with(&["line 150003, column 1 holds \"bad\""]);
}
