//! The plugin, through its public API alone. .ci/integration runs this file in a separate crate too,
//! with `rhai/sync` on and off.

use rhai::packages::Package;
use rhai::{Dynamic, Engine, Scope};
use rhai_cuda::{Builder, CudaPackage, ErrorKind, Stream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const SET: &str =
    r#"let set = kernel("__global__ void set(int* x, int v) { x[threadIdx.x] = v; printf(\"set %d\\n\", v); }");"#;

fn builder() -> Builder {
    let device = std::env::var("RHAI_CUDA_DEVICE").map_or(Default::default(), |name| name.parse().unwrap());
    CudaPackage::builder().device(device).allow_download(true)
}

fn engine_with(cuda: &CudaPackage) -> Engine {
    let mut engine = Engine::new();
    cuda.register_into_engine(&mut engine).configure(&mut engine);
    engine
}

/// The project's binary, or the separate crate's own.
fn worker() -> std::ffi::OsString {
    let built = option_env!("CARGO_BIN_EXE_rhai-cuda").or(option_env!("CARGO_BIN_EXE_host")).unwrap();
    std::env::var_os("RHAI_CUDA_TEST_BINARY").unwrap_or(built.into())
}

fn listening() -> (CudaPackage, Arc<Mutex<String>>) {
    listening_to(builder().worker(worker()))
}

/// A package, and all that it has written to stdout.
fn listening_to(builder: Builder) -> (CudaPackage, Arc<Mutex<String>>) {
    let printed = Arc::new(Mutex::new(String::new()));
    let sink = printed.clone();
    let keep = move |stream, text: &str| sink.lock().unwrap().push_str(if stream == Stream::Out { text } else { "" });
    (builder.on_output(keep).build(), printed)
}

#[test]
fn the_package_alone_leaves_the_language_as_it_is() {
    let (cuda, mut engine) = (listening().0, Engine::new());
    cuda.register_into_engine(&mut engine);
    let script = format!("{SET} let x = zeros(1, \"i32\"); launch(set, 1, 1, [x, 7]); `${{x + 1}} ${{1 == \"1\"}}`");
    assert_eq!(engine.eval::<String>(&script).unwrap(), "[8]  i32[1] false");
    assert!(engine.compile("k<<<1, 1>>>()").is_err());
}

#[test]
fn assigning_a_sum_leaves_the_old_array_alone() {
    let (cuda, mut plain, mut prefixed) = (listening().0, Engine::new(), Engine::new());
    cuda.register_into_engine(&mut plain).register_into_engine_as(&mut prefixed, "cuda");
    for engine in [plain, prefixed] {
        assert_eq!(engine.eval::<i64>("let a = gpu([1]); let b = a; b = b + 1; 10 * a[0] + b[0]").unwrap(), 12);
    }
}

#[test]
fn it_works_under_a_namespace() {
    let ((cuda, printed), mut engine) = (listening(), Engine::new());
    cuda.register_into_engine_as(&mut engine, "cuda").configure(&mut engine);
    let set = SET.replace("kernel(", "cuda::kernel(");
    let script =
        format!("{set} let x = cuda::arange(3); set<<<1, 1>>>(x, 5); for v in x * 2 {{ print(v) }} x.sum() + x.size");
    assert_eq!(engine.eval::<i64>(&script).unwrap(), 11);
    assert_eq!(*printed.lock().unwrap(), "set 5\n10\n2\n4\n");
}

#[test]
fn full_optimisation_runs_nothing_early_and_keeps_comparisons_exact() {
    let (cuda, printed) = listening();
    let mut engine = engine_with(&cuda);
    engine.set_optimization_level(rhai::OptimizationLevel::Full);
    let ast =
        engine.compile("help(\"zeros\"); let a = rand(1); [a[0] != rand(1)[0], 1e-20 != 0.0] == [true, true]").unwrap();
    assert_eq!(*printed.lock().unwrap(), "");
    assert!(engine.eval_ast::<bool>(&ast).unwrap());
}

#[test]
fn a_script_that_the_package_compiles_switches_on_arrays() {
    let cuda = builder().build();
    let engine = engine_with(&cuda);
    let switch_on = |value: &str| {
        engine.eval_ast::<bool>(&cuda.compile(&engine, &format!("switch {value} {{ 2 => true, _ => false }}")).unwrap())
    };
    assert!(switch_on("full([], 2, \"i32\")").unwrap());
    assert!(rhai_cuda::explain(&switch_on("arange(3)").unwrap_err()).contains("switch cannot match an array"));
}

#[test]
fn slices_go_in_and_out() {
    let cuda = builder().build();
    let mut scope = Scope::new();
    scope.push("m", cuda.upload(&[1u16, 2, 3, 4, 5, 6], &[2, 3]).unwrap());
    let transposed: Dynamic = engine_with(&cuda).eval_with_scope(&mut scope, "m.T").unwrap();
    assert_eq!(cuda.download::<u16>(&transposed).unwrap(), [1, 4, 2, 5, 3, 6]);
    assert_eq!(cuda.download::<f32>(&transposed).unwrap_err().kind, ErrorKind::DType);
    assert_eq!(cuda.download::<f32>(&Dynamic::TRUE).unwrap_err().kind, ErrorKind::Argument);
    assert_eq!(cuda.upload(&[1.0f32], &[2]).unwrap_err().kind, ErrorKind::Shape);
}

#[test]
fn file_access_can_be_turned_off() {
    let engine = engine_with(&builder().allow_files(false).build());
    let existing = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let include = format!("kernel({:?})", format!("#include \"{existing}\"\n__global__ void k() {{}}"));
    let calls =
        ["read_text(PATH)", "write_text(PATH + \".x\", \"\")", "load(PATH)", "glob(\"*\")", "kernel(PATH)", &include];
    for call in calls.into_iter().chain(["save(\"x.npy\", zeros(1))", "kernels(PATH)"]) {
        let error = engine.run(&call.replace("PATH", &format!("{existing:?}"))).unwrap_err();
        assert!(rhai_cuda::explain(&error).contains("file access"), "{call}: {error}");
    }
    assert!(engine.run("import \"Cargo\";").is_err());
}

#[test]
fn a_fault_reaches_the_host() {
    let cuda = listening().0;
    engine_with(&cuda).run(&format!("{SET} set<<<1, 2>>>(zeros(1, \"i32\"), 0);")).unwrap();
    assert_eq!(cuda.finish().unwrap_err().kind, ErrorKind::OutOfBounds);
    cuda.finish().unwrap();
}

#[test]
fn checks_can_be_turned_off() {
    let overrun =
        r#"let x = zeros(2, "i32"); kernel("__global__ void k(int* x) { x[1] = 5; }")<<<1, 1>>>(x[0..1]); x[1]"#;
    assert_eq!(engine_with(&builder().check_launches(false).build()).eval::<i64>(overrun).unwrap(), 5);
}

#[test]
fn a_host_can_stop_a_script() {
    let cuda = builder().build();
    let engine = engine_with(&cuda);
    let deadline = cuda.interrupt().limit(Duration::from_millis(50));
    assert!(rhai_cuda::explain(&engine.run("loop { }").unwrap_err()).contains("time limit"));
    drop(deadline);
    cuda.interrupt().raise();
    assert!(engine.run("loop { }").is_err());
    cuda.recover();
    assert_eq!(engine.eval::<i64>("sum(arange(4))").unwrap(), 6);
}

#[test]
fn two_engines_do_not_disturb_each_other() {
    let ((first, first_printed), (second, second_printed)) = (listening_to(builder()), listening_to(builder()));
    let (one, two) = (engine_with(&first), engine_with(&second));
    one.run("seed(1)").unwrap();
    two.run("seed(1)").unwrap();
    assert_eq!(one.eval::<f64>("rand(1)[0]").unwrap(), two.eval::<f64>("rand(1)[0]").unwrap());

    let mut scope = Scope::new();
    scope.push("foreign", first.upload(&[1i32], &[1]).unwrap());
    assert!(two.run_with_scope(&mut scope, "print(foreign + gpu([1]))").is_err());
    assert_eq!(two.eval::<i64>("mem_info().used").unwrap(), 0);

    one.run(&format!("{SET} set<<<1, 1>>>(zeros(0, \"i32\"), 1);")).unwrap();
    first.interrupt().raise();
    two.run(&format!("{SET} set<<<1, 1>>>(zeros(1, \"i32\"), 2);")).unwrap();
    second.finish().unwrap();
    assert_eq!((first_printed.lock().unwrap().as_str(), second_printed.lock().unwrap().as_str()), ("", "set 2\n"));
}

#[test]
fn a_worker_of_another_version_is_refused() {
    use std::os::unix::fs::PermissionsExt;
    let path = std::env::temp_dir().join(format!("rhai-cuda-old-worker-{}", std::process::id()));
    std::fs::write(&path, "#!/bin/sh\necho 'rhai-cuda 0.0.1' >&0\n").unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    let error = engine_with(&builder().worker(&path).build()).run("sum(arange(3))").unwrap_err();
    std::fs::remove_file(path).unwrap();
    assert!(rhai_cuda::explain(&error).contains("another version"), "{error}");
}

#[test]
fn a_panic_in_the_host_leaves_no_mode_behind() {
    let (cuda, printed) = listening();
    let mut engine = engine_with(&cuda);
    engine.register_fn("boom", || -> () { panic!("in the host") });
    for call in ["record", "bench", "sanitize", "capture"] {
        let run = std::panic::AssertUnwindSafe(|| engine.run(&format!("{call}(|| boom())")));
        assert!(std::panic::catch_unwind(run).is_err());
        engine.run(&format!("{SET} set<<<1, 2>>>(zeros(1, \"i32\"), 3);")).unwrap();
        assert_eq!(cuda.finish().unwrap_err().kind, ErrorKind::OutOfBounds, "after {call}");
        assert!(std::mem::take(&mut *printed.lock().unwrap()).contains("set 3"), "after {call}");
    }
}

#[test]
fn programs_run_only_where_the_host_allows_them() {
    let script = r#"run("int main() { return 7; }").status"#;
    let refusal = engine_with(&builder().worker(worker()).build()).eval::<i64>(script).unwrap_err();
    assert!(rhai_cuda::explain(&refusal).contains("allow_programs"), "{refusal}");
    assert_eq!(engine_with(&builder().worker(worker()).allow_programs(true).build()).eval::<i64>(script).unwrap(), 7);
}
