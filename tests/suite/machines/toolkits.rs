//! Machines with several parts of CUDA, of which only some suit the GPU and its driver.

use super::driver::{Driver, Machine, located};
use crate::support::Folder;
use std::os::unix::fs::PermissionsExt;

const STUB_LIBRARY: u32 = 34;
const CUBLAS_NOT_INITIALIZED: u32 = 1;

fn with_program(folder: Folder, name: &str, script: &str) -> Folder {
    folder.write(name, format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

/// One whose `pip` says what it was asked for, and fails.
fn with_pip(driver: &Driver) -> Folder {
    let folder = with_program(driver.offline_folder(), "bin/pip", "echo \"$@\" >> ../../asked; exit 1");
    let [path, data] = ["bin", "data"].map(|name| folder.path().join(name).display().to_string());
    folder.env("RHAI_CUDA_OFFLINE", "0").env("PATH", &path).env("XDG_DATA_HOME", &data)
}

fn asked(folder: &Folder) -> String {
    std::fs::read_to_string(folder.path().join("asked")).unwrap_or_default()
}

/// The files by which a release of NVRTC is found. They cannot be loaded.
fn with_nvrtc(folder: Folder, root: &str, minor: u32) -> Folder {
    folder.file(&format!("{root}/libnvrtc.so.12"), "").file(&format!("{root}/libnvrtc-builtins.so.12.{minor}"), "")
}

#[test]
fn a_stub_ahead_on_the_library_path_does_not_hide_the_driver() {
    let driver = Machine::default().start();
    for (folder, names) in [("stubs", &["libcuda.so"][..]), ("linked/stubs", &["libcuda.so", "libcuda.so.1"])] {
        let path = format!("{}:{}", driver.install(folder, names, Some(STUB_LIBRARY)), driver.path("lib"));
        let folder = driver.offline_folder().env("LD_LIBRARY_PATH", &path);
        folder.run("print(device_name(), gpu([5])[0])").prints(&["Simulated GPU 5"]);
    }
}

#[test]
fn a_cuda_12_driver_gets_its_own_cublas_beside_a_toolkit_13() {
    let driver = Machine { driver_version: 12040, ..Machine::default() }.start();
    let newer = driver.install("cuda-13", &["libcublas.so.13", "libcublas.so"], Some(CUBLAS_NOT_INITIALIZED));
    let fitting = driver.install("cuda-12", &["libcublas.so.12"], None);
    let folder = driver.offline_folder().env("LD_LIBRARY_PATH", &format!("{newer}:{}", driver.path("lib")));
    let script = "let a = gpu([[1.0, 2.0], [3.0, 4.0]]); print(matmul(a.T, gpu([[1.0], [10.0]])).to_array());";
    folder.env("RHAI_CUDA_SEARCH", &format!("{newer}:{fitting}")).run(script).prints(&["[[31.0], [42.0]]"]);
}

#[test]
fn bf16_products_do_without_cublas_before_ampere() {
    let driver = Machine::default().start();
    let folder = driver.folder().env("RHAI_CUDA_SEARCH", &driver.install("lib", &["libcublas.so.13"], None));
    let script = r#"let a = gpu([[1, 2], [3, 4]], "bf16"); print(matmul(a, a).to_array());"#;
    folder.run(script).prints(&["[[7.0, 10.0], [15.0, 22.0]]"]);
}

#[test]
fn an_rtx_50_gets_an_nvrtc_that_knows_it_or_else_a_warning() {
    let driver = Machine { architecture: 120, ..Machine::default() }.start();
    let folder = with_nvrtc(with_nvrtc(with_pip(&driver), "old/lib", 6), "new/lib", 8);
    for header in ["cuda_fp16.h", "cuda/std/type_traits", "crt/mma.h"] {
        ["old", "new"].iter().for_each(|root| folder.write(&format!("{root}/include/{header}"), ""));
    }
    let [old, new] = ["old", "new"].map(|name| folder.path().join(name).display().to_string());
    let folder = folder.env("RHAI_CUDA_SEARCH", &format!("{old}:{new}"));
    assert!(located(&folder, "nvrtc").ends_with("new/lib/libnvrtc.so.12"));
    assert_eq!(asked(&folder), "");
    let folder = folder.env("RHAI_CUDA_SEARCH", &old);
    folder.call(&["setup"]).succeeds().stderr_has(&["warning: NVRTC 12.6 does not know sm_120", "12.8 or later"]);
    assert!(asked(&folder).contains("nvidia-cuda-nvrtc==13.0"));
}

#[test]
fn pascal_and_volta_get_a_disassembler_that_reads_their_code() {
    for architecture in [61, 70] {
        let driver = Machine { architecture, ..Machine::default() }.start();
        let folder = with_nvrtc(with_pip(&driver), "cuda-12/lib", 9);
        let folder = with_program(folder, "cuda-13/bin/nvdisasm", "echo Cuda compilation tools, release 13.0, V13");
        let [old, new] = ["cuda-12", "cuda-13"].map(|name| folder.path().join(name).display().to_string());
        let folder = folder.env("RHAI_CUDA_NVRTC", &old).env("RHAI_CUDA_SEARCH", &format!("{new}:{old}"));
        folder.call(&["setup", "disassembler"]).fails_with(&["nvdisasm of CUDA 12", "install a CUDA 12 toolkit"]);
        assert_eq!(asked(&folder), "");
        let folder = with_program(folder, "cuda-12/bin/nvdisasm", "echo Cuda compilation tools, release 12.9, V12");
        assert!(located(&folder, "disassembler").starts_with(old));
    }
}

#[test]
fn nvrtc_12_2_is_fetched_only_where_it_has_a_package() {
    let driver = Machine { driver_version: 12020, architecture: 87, ..Machine::default() }.start();
    let folder = with_pip(&driver);
    let is_packaged = cfg!(target_arch = "x86_64");
    folder.call(&["setup"]).fails_with(&[if is_packaged { "`pip` failed" } else { "JetPack" }]);
    assert_eq!(asked(&folder).contains("nvidia-cuda-nvrtc-cu12==12.2.*"), is_packaged);
}
