//! Between a person's entries, kernels are compiled and loaded, so that the launch need not wait.

use super::driver::{Driver, Machine};
use crate::support::Running;
use crate::support::processes::eventually;

fn put(value: u32) -> String {
    format!("__device__ int calls; __global__ void put(int* x) {{ *x = {value} + calls++; }}")
}

/// How many of the modules that the driver has compiled hold this number.
fn loads(driver: &Driver, value: u32) -> usize {
    driver.card.images.lock().iter().filter(|ptx| ptx.contains(&format!(" {value};"))).count()
}

fn launch(prompt: &mut Running, value: u32) {
    prompt.send("put<<<1, 1>>>(x); print(`got ${x[0]}`);\n");
    prompt.stdout.expect(&format!("got {value}\n"));
}

#[test]
fn an_entrys_kernel_is_loaded_before_its_launch_and_only_once() {
    let driver = Machine::default().start();
    let folder = driver.folder();
    let mut prompt = folder.spawn(&["repl"]);
    prompt.send(&format!("let x = gpu([0]);\n{}\n", put(71000)));
    prompt.stdout.expect("put(int* x)");
    eventually("the kernel is loaded", || loads(&driver, 71000) == 1);
    launch(&mut prompt, 71000);
    assert_eq!(loads(&driver, 71000), 1);
}

#[test]
fn a_saved_file_is_loaded_before_the_next_entry_and_an_undone_edit_costs_nothing() {
    let driver = Machine::default().start();
    let folder = driver.folder().file("put.cu", put(72000));
    let mut prompt = folder.spawn(&["repl"]);
    prompt.send("let x = gpu([0]); let put = kernel(\"put.cu\");\n");
    launch(&mut prompt, 72000);

    folder.write("put.cu", put(73000));
    eventually("the edit is loaded", || loads(&driver, 73000) == 1);
    folder.write("put.cu", put(72000));
    launch(&mut prompt, 72001);

    folder.write("put.cu", "__global__ void put(int* x) { *x = ");
    folder.write("put.cu", put(74000));
    eventually("the next edit is loaded", || loads(&driver, 74000) == 1);
    launch(&mut prompt, 74000);
    assert_eq!(loads(&driver, 74000), 1);
    assert_eq!(prompt.finish().succeeds().stderr, "");
}
