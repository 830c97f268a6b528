//! Finding and installing NVRTC and its extras.

use crate::support::{Folder, run};
use std::os::unix::fs::PermissionsExt;

const PIP: &str = "#!/bin/sh
echo \"$@\" >> ../../calls
while [ \"$1\" != --target ]; do shift; done
/bin/mkdir -p \"$2/nvidia/cu13/bin\" && : > \"$2/nvidia/cu13/bin/nvdisasm\"";

/// A home with no CUDA in it, where `pip` is this script.
fn bare_home(pip: &str) -> Folder {
    let folder = Folder::new().on_emulator().file("bin/pip", pip);
    std::fs::set_permissions(folder.path().join("bin/pip"), PermissionsExt::from_mode(0o755)).unwrap();
    let nvrtc = Folder::new().on_emulator().call(&["setup"]);
    let nvrtc = nvrtc.succeeds().stdout.lines().find_map(|line| line.strip_prefix("nvrtc: ")).unwrap();
    let inside = |name: &str| folder.path().join(name).display().to_string();
    let (home, data, path) = (inside(""), inside("data"), inside("bin"));
    let folder = folder.env("RHAI_CUDA_SEARCH", "");
    folder.env("HOME", &home).env("XDG_DATA_HOME", &data).env("PATH", &path).env("RHAI_CUDA_NVRTC", nvrtc)
}

#[test]
fn two_installations_at_once_download_once() {
    let folder = bare_home(PIP);
    let runs = [(); 2].map(|()| folder.spawn(&["setup", "disassembler"]));
    for run in runs {
        run.finish().succeeds().stdout_has(&["disassembler-13.0"]);
    }
    let calls = std::fs::read_to_string(folder.path().join("calls")).unwrap();
    assert_eq!(calls.matches("nvidia-cuda-nvdisasm").count(), 1, "{calls}");
}

#[test]
fn an_installation_that_cannot_happen_says_what_to_do() {
    let folder = bare_home("#!/bin/sh\necho no network >&2; exit 1");
    folder.call(&["setup", "disassembler"]).fails_with(&["no network", "pip install 'nvidia-cuda-nvdisasm"]);
    let offline = folder.env("RHAI_CUDA_OFFLINE", "1").call(&["setup", "disassembler"]);
    assert!(!offline.fails_with(&["RHAI_CUDA_OFFLINE forbids"]).stderr.contains("installing"));
}

#[test]
fn a_source_that_needs_cutlass_says_how_to_get_it() {
    let folder = bare_home(PIP).env("RHAI_CUDA_OFFLINE", "1").env("CUTLASS_PATH", "");
    let script = "kernel(\"#include <cute/layout.hpp>\\n__global__ void k(int* o) { *o = VALUE; }\", #{define: #{VALUE: ARGS[0]}})";
    folder.write("k.rhai", script);
    folder.call(&["k.rhai", "1"]).succeeds();
    folder
        .call(&["k.rhai", "cute::Int<1>::value"])
        .fails_with(&["CUTLASS is not installed", "rhai-cuda setup cutlass"]);
}

#[test]
fn a_wrong_choice_of_nvrtc_is_explained() {
    let script = "kernel(\"__global__ void k() {}\")";
    Folder::new().env("RHAI_CUDA_NVRTC", "nowhere").run(script).fails_with(&["RHAI_CUDA_NVRTC is nowhere"]);
    let folder = Folder::new().file("lib/libnvrtc.so.12", "damaged").file("lib/libnvrtc-builtins.so.12.0", "damaged");
    folder.env("RHAI_CUDA_NVRTC", "lib").run(script).fails_with(&["cannot load the CUDA compiler", "libnvrtc.so.12"]);
}

#[test]
fn machine_code_and_its_resources_need_no_gpu() {
    let script = r#"
        let all = kernels(`__global__ void a(double* x) { *x += 1; }
            __global__ void b(float* x) { __shared__ volatile float s[8]; s[threadIdx.x] = *x; *x = s[1]; }`);
        print([all.a.sass.contains("DADD"), all.b.sass.contains("DADD"), all.b.info.static_smem, all.b.info.registers > 0]);"#;
    run(script).prints(&["[true, false, 32, true]"]);
}

#[test]
fn machine_code_shows_its_source_lines_and_those_that_spill() {
    let source = "#include <cuda_fp16.h>
        __global__ void widen(float* x, half* h) {
            *x = __half2float(*h);
        }
        __global__ void __launch_bounds__(1024, 2) crowded(float* x) {
            float a[48], table[16];
            for (int i = 0; i < x[0]; i++) table[i % 16] = i;
            for (int i = 0; i < 48; i++) a[i] = x[i * threadIdx.x];
            __syncthreads();
            for (int i = 0; i < 48; i++) x[i] = a[i];
            x[48] = table[3] + table[threadIdx.x % 16];
        }";
    let folder = Folder::new().on_emulator().file("k.cu", source);
    let widen = folder.run("print(kernel(\"k.cu\", \"widen\").sass)");
    let under_line =
        widen.succeeds().stdout.split("// ").filter(|part| part.starts_with("k.cu:3: *x = __half2float(*h);\n"));
    assert!(under_line.collect::<String>().contains("HADD2"), "{}", widen.stdout);
    assert!(!widen.stdout.contains("spill") && !widen.stdout.contains("##"));
    let crowded = folder.run("print(kernel(\"k.cu\", \"crowded\").sass)");
    let first = crowded.succeeds().stdout.lines().next().unwrap();
    let lines: Vec<&str> = first.strip_prefix("// registers spill at ").expect(first).split("; ").collect();
    // Line 7 uses local memory too, but for an array.
    assert!(lines.contains(&"k.cu:8") && lines.contains(&"k.cu:10") && !lines.contains(&"k.cu:7"), "{first}");
}
