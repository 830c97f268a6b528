//! Host code in a form that an edit inside a kernel leaves as it is, so that its object can be used again.
//!
//! cudafe++ keeps device code between `#if 0` and `#endif`, which goes. An edit also moves the lines after it, so the
//! user's lines are numbered afresh, and a table leads back from those numbers.

use crate::cpp::SourceFile;
use crate::nvcc::markers::Marker;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// They would give the new numbers.
const ASKS_FOR_LINE: [&str; 3] = ["__builtin_LINE", "__builtin_FILE", "__builtin_source_location"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Renumbering {
    /// The file that the new lines are in.
    name: String,
    /// For each new line, the user's file, by its index, and the line.
    lines: Vec<(u32, u32)>,
}

impl Renumbering {
    /// Also returns the new text.
    pub fn new(host_code: &str, unit: usize, files: &[SourceFile]) -> (Self, String) {
        let mut table = Self { name: format!("/unit {unit}"), lines: Vec::new() };
        let keeps_numbers = ASKS_FOR_LINE.iter().any(|name| host_code.contains(name));
        let mut text = String::with_capacity(host_code.len());
        let (mut file, mut number, mut device_depth, mut is_marked) = (None, 0, 0, false);
        for line in host_code.lines() {
            let marker = Marker::parse(line);
            if let Some(name) = marker.as_ref().and_then(|marker| marker.file) {
                file = files.iter().position(|file| file.ptx_name == name);
            }
            if line == "#if 0" || device_depth > 0 {
                device_depth += i32::from(line == "#if 0") - i32::from(line == "#endif");
                // What follows a lambda's body has no marker, and belongs to the line before it.
                (number, is_marked) = (table.lines.last().map_or(number, |(_, line)| *line), false);
                continue;
            }
            number = marker.as_ref().map_or(number + 1, |marker| marker.line);
            let Some(file) = file else {
                text.extend([line, "\n"]);
                continue;
            };
            if marker.is_some() || line.trim().is_empty() {
                is_marked = false;
                continue;
            }
            // A kernel template's launch stub stands at the kernel's line, and must not hide the line of the launch.
            if line.contains("__wrapper__device_stub_") {
                text.push_str("# 1 \"stub\"\n");
                is_marked = false;
            } else {
                table.lines.push((file as u32, number - 1));
                let renumbered = (table.lines.len() as u32, &table.name);
                let (number, name) = if keeps_numbers { (number - 1, &files[file].ptx_name) } else { renumbered };
                if !is_marked {
                    let _ = writeln!(text, "# {number} \"{name}\"");
                }
                is_marked = true;
            }
            text.extend([line, "\n"]);
        }
        (table, text)
    }

    /// The user's file and line for those that the host compiler names, if they are the user's.
    pub fn original<'a>(&self, name: &str, line: u32, files: &'a [SourceFile]) -> Option<(&'a SourceFile, u32)> {
        if name != self.name {
            return Some((files.iter().find(|file| file.ptx_name == name)?, line));
        }
        let &(file, line) = self.lines.get(line.checked_sub(1)? as usize)?;
        Some((files.get(file as usize)?, line))
    }
}

/// The launch stubs, with no claim to be at the kernels' lines, no padding to the kernels' lengths, and without the
/// count of the kernels' temporaries that is in one name.
pub fn without_markers(stubs: &str) -> String {
    let code = stubs.lines().filter(|line| !line.trim().is_empty() && Marker::parse(line).is_none());
    let stubs = code.map(str::trim).collect::<Vec<_>>().join("\n").replace(";\n}", "; }") + "\n";
    let handle = stubs.split_once("__nv_dummy_param_ref(").and_then(|(_, rest)| rest.split_once(')'));
    let Some((handle, _)) = handle else { return stubs };
    stubs.replace(&format!("{handle})"), "__handle)").replace(&format!("({handle},"), "(__handle,")
}
