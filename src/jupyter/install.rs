//! `rhai-cuda jupyter install`.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// Writes the kernel's specification, which starts this executable with `options`. Returns its folder.
pub fn install(prefix: Option<&Path>, options: &[String]) -> Result<PathBuf> {
    let data = match (prefix, std::env::var_os("JUPYTER_DATA_DIR").filter(|folder| !folder.is_empty())) {
        (Some(prefix), _) => prefix.join("share/jupyter"),
        (None, Some(folder)) => folder.into(),
        (None, None) => jupyter_zmq_client::user_data_dir()?,
    };
    let program = std::env::current_exe()?;
    let program = program.to_str().context("the path of this executable is not UTF-8, as Jupyter needs")?;
    let arguments = [program, "jupyter", "kernel", "{connection_file}"];
    let specification = serde_json::json!({
        "argv": arguments.into_iter().chain(options.iter().map(String::as_str)).collect::<Vec<_>>(),
        "display_name": "Rhai CUDA",
        "language": "rhai",
        "interrupt_mode": "message",
    });
    let folder = data.join("kernels/rhai-cuda");
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(folder.join("kernel.json"), format!("{specification:#}\n")))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(folder)
}
