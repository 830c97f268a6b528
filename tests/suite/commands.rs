//! The command line: scripts, `-e`, options, exit statuses and `--watch`.

use crate::support::{Folder, run};

#[test]
fn a_script_gets_its_arguments() {
    let folder = Folder::new().file("s.rhai", "print(ARGS);");
    folder.call(&["s.rhai"]).prints(&["[]"]);
    folder.call(&["s.rhai", "devices", "-3", "--timeout"]).prints(&[r#"["devices", "-3", "--timeout"]"#]);
    folder.call(&["s.rhai", "--timeout", "9", "--size", "4"]).prints(&[r#"["--size", "4"]"#]);
    folder.call(&["s.rhai", "--", "--watch"]).prints(&[r#"["--watch"]"#]);
}

#[test]
fn e_shows_the_value() {
    Folder::new().call(&["-e", "-1 + 3"]).prints(&["2"]);
    Folder::new().call(&["-e", "\"text\""]).prints(&["text"]);
    Folder::new().call(&["-e", "gpu_add([1, 2, 3], [10, 20, 30])"]).prints(&["[11, 22, 33]  i32[3]"]);
    run("42").prints(&[]);
}

#[test]
fn exit_gives_its_status_from_anywhere() {
    run("print(1); exit(7); print(2);").exits_with(7).stdout_is(&["1"]);
    run("fn stop() { exit(3) } try { stop() } catch { }").exits_with(3);
    run("try { [1].map(|x| exit(4)) } catch { print(1) } print(2);").exits_with(4).stdout_is(&[]);
    let folder = Folder::new().file("stop.rhai", "print(1); exit(5); print(2);");
    for script in ["import \"stop\";", "try { import \"stop\" as stop; } catch { print(3) } print(4);"] {
        folder.run(script).exits_with(5).stdout_is(&["1"]);
    }
    run("exit(); throw 1;").succeeds();
    run("exit(256)").fails_with(&["0 to 255"]);
    run("kernel(\"__global__ void k(int* x) { x[9] = 1; }\")<<<1, 1>>>(zeros(1, \"i32\")); exit(0);")
        .fails_with(&["x[9]"]);
}

#[test]
fn bad_usage_is_status_2() {
    let folder = Folder::new();
    for arguments in [&["--nonsense"][..], &["--device", "tpu"], &["--timeout", "-1"], &["--watch"], &["setup", "x"]] {
        folder.call(arguments).exits_with(2).stderr_has(&["error"]).stdout_is(&[]);
    }
    folder.call(&["absent.rhai"]).exits_with(2).stderr_has(&["cannot read absent.rhai"]);
    folder.call(&["devics"]).exits_with(2).stderr_has(&["`devices`"]);
    folder.env("RHAI_CUDA_DEVICE", "tpu").call(&["-e", "1"]).exits_with(2).stderr_has(&["RHAI_CUDA_DEVICE"]);
}

#[test]
fn the_option_wins_over_the_variable() {
    let folder = Folder::new().env("RHAI_CUDA_DEVICE", "99");
    let chosen = folder.call(&["--device", "emulator", "-e", "device_info().kind"]);
    assert_eq!(chosen.prints(&["emulator"]).stderr, "");
    folder.call(&["-e", "zeros(1)"]).fails_with(&["GPU"]);
}

#[test]
fn devices_lists_limits() {
    Folder::new().call(&["devices"]).succeeds().stdout_has(&["0: ", "threads per block", "1024"]);
    let listed = Folder::new().call(&["devices", "--json", "--device", "emulator"]);
    let devices: serde_json::Value = serde_json::from_str(&listed.succeeds().stdout).unwrap();
    assert_eq!((devices[0]["kind"].as_str(), devices[0]["warp_size"].as_u64()), (Some("emulator"), Some(32)));
}

#[test]
fn setup_says_where_nvrtc_is() {
    Folder::new().call(&["setup"]).succeeds().stdout_has(&["nvrtc: /"]);
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Folder::new().call(&["completions", shell]).succeeds().stdout_has(&["devices", "no-check"]);
    }
}

#[test]
fn scripts_run_as_people_save_them() {
    let script = "#!/usr/bin/env rhai-cuda\r\nlet\u{a0}x = `é\u{a0}\r\nb`;\r\nprint(x.len);\r\nnope();\r\n";
    let marked = format!("\u{feff}{script}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for bytes in [script.into(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let folder = Folder::new().file("my script.rhai", bytes);
        folder.call(&["my script.rhai"]).fails_with(&["my script.rhai:5", "5 | nope();\n"]).stdout_is(&["4"]);
    }
    Folder::new().file("latin.rhai", b"// caf\xe9\nprint(1);").call(&["latin.rhai"]).prints(&["1"]);
}

#[test]
fn imports_and_kernels_are_relative_to_the_script_that_names_them() {
    let folder = Folder::new()
        .file("work/main.rhai", "import \"lib/fill\" as fill; print(fill::seven().to_array());\nfill::fail();")
        .file("work/lib/size.rhai", "export const N = 2;")
        .file("work/lib/fill.cu", "__global__ void fill(int* x) { x[threadIdx.x] = 7; }")
        .file(
            "work/lib/fill.rhai",
            "import \"size.rhai\" as size;
             fn seven() { let x = zeros(size::N, \"i32\"); kernel(\"fill.cu\")<<<1, size::N>>>(x); x }
             fn fail() { nope() }",
        );
    let run = folder.call(&["work/main.rhai"]);
    run.fails_with(&["work/lib/fill.rhai:3", "called at work/main.rhai:2"]).stdout_is(&["[7, 7]"]);
}

#[test]
fn bad_imports_are_explained() {
    let folder =
        Folder::new().file("a.rhai", "import \"b\";").file("b.rhai", "import \"a\";").file("c.rhai", "\nlet = 1;");
    folder.run("import \"a\";").fails_with(&["a.rhai imports itself"]);
    folder.run("import \"c\";").fails_with(&["c.rhai:2", "imported at test.rhai:1"]);
    folder.run("import \"d\";").fails_with(&["cannot read d.rhai", "test.rhai:1"]);
}

#[test]
fn ctrl_c_ends_a_script_with_130() {
    let spin = "kernel(\"__global__ void spin(volatile int* flag) { while (!*flag) {} }\")";
    let on_the_device = format!("let k = {spin}; print(\"started\"); k<<<1, 1>>>(zeros(1, \"i32\"));");
    for script in ["print(\"started\"); loop { try { sleep(99) } catch { } }", &on_the_device] {
        let folder = Folder::new().file("s.rhai", script);
        let mut running = folder.spawn(&["s.rhai"]);
        running.stdout.expect("started");
        running.interrupt();
        running.finish().exits_with(130).stderr_has(&["interrupted"]);
    }
}

#[test]
fn a_closed_pipe_ends_a_script_quietly() {
    let folder = Folder::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = folder.command(&["-e", "loop { print(1) }"]).stdout(writer).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), vec![]));
}

#[test]
fn watch_reruns_when_the_script_a_kernel_or_an_import_changes() {
    let kernel = |value: &str| format!("__global__ void set(int* x) {{ *x = {value}; }}");
    let script = "import \"lib\" as lib; let x = zeros(1, \"i32\"); kernel(\"k.cu\")<<<1, 1>>>(x); print(`got ${x[0] + lib::N}`);";
    let folder =
        Folder::new().file("s.rhai", script).file("k.cu", kernel("1")).file("lib.rhai", "export const N = 10;");
    let mut running = folder.spawn(&["--watch", "s.rhai"]);
    let mut edit_then_expect = |name: &str, content: &str, printed: Option<&str>| {
        running.stderr.expect("watching 3 files");
        folder.write(name, content);
        match printed {
            Some(text) => running.stdout.expect(text),
            None => running.stderr.expect("error"),
        };
    };
    edit_then_expect("k.cu", &kernel("2"), Some("got 12"));
    edit_then_expect("k.cu", &kernel("oops"), None);
    edit_then_expect("k.cu", &kernel("3"), Some("got 13"));
    edit_then_expect("lib.rhai", "export const N = 20;", Some("got 23"));
    edit_then_expect("s.rhai", "print(is_def_var(\"x\"));", Some("false"));
    running.stderr.expect("watching");
    running.interrupt();
    running.finish().exits_with(130);
}

#[test]
fn watch_follows_data_but_not_what_the_script_itself_writes() {
    let script = r#"let n = load("n.csv", "i32")[0];
        write_text("made.cu", `__global__ void set(int* x) { *x = ${n}; }`);
        let x = zeros(1, "i32");
        kernel("made.cu")<<<1, 1>>>(x);
        write_text("./runs.txt", read_text("runs.txt") + "+");
        print(`got ${x[0]}${read_text("runs.txt")}.`);"#;
    let folder = Folder::new().file("s.rhai", script).file("runs.txt", "").file("n.csv", "1");
    let mut running = folder.spawn(&["--watch", "s.rhai"]);
    for (name, content) in [("n.csv", "22"), ("runs.txt", "-"), ("n.csv", "333")] {
        running.stderr.expect("watching 4 files");
        // Time enough for a run that nothing asked for.
        std::thread::sleep(std::time::Duration::from_millis(300));
        folder.write(name, content);
    }
    running.stderr.expect("watching 4 files");
    running.interrupt();
    running.finish().exits_with(130).stdout_is(&["got 1+.", "got 22++.", "got 22-+.", "got 333-++."]);
}
