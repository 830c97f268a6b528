//! What programs written for an older CUDA or for Visual Studio expect to find.

use super::workspace::Workspace;
use crate::base::Result;

/// The fields that CUDA 13 took out of `cudaDeviceProp`, each with its `cudaDeviceAttr`. They are put back as the last
/// `int`s of the struct, in place of reserved ones.
pub const REMOVED_PROPERTIES: [(&str, i32); 8] = [
    ("clockRate", 13),
    ("memoryClockRate", 36),
    ("deviceOverlap", 15),
    ("kernelExecTimeoutEnabled", 17),
    ("computeMode", 20),
    ("singleToDoublePrecisionPerfRatio", 87),
    ("maxTexture1DLinear", 69),
    ("cooperativeMultiDeviceLaunch", 96),
];

/// Searched before the toolkit's headers, which they wrap.
pub const FIRST: &str = "__first";
/// Searched after all others, so that a real header of the same name wins.
pub const LAST: &str = "__last";
/// Searched first when g++ compiles what cudafe++ has written.
pub const TYPES: &str = "__types";

const WINDOWS: &str = include_str!("headers/windows.h");
const HEADERS: [(&str, &str, &str); 14] = [
    (FIRST, "cuda_runtime.h", "#include_next <cuda_runtime.h>\n#include \"removed.h\"\n"),
    (FIRST, "cuda_runtime_api.h", "#include_next <cuda_runtime_api.h>\n#include \"removed.h\"\n"),
    (FIRST, "removed.h", include_str!("headers/removed.h")),
    (LAST, "cuda_profiler_api.h", include_str!("headers/cuda_profiler_api.h")),
    (LAST, "nvToolsExt.h", "#include <nvtx3/nvToolsExt.h>\n"),
    (LAST, "conio.h", include_str!("headers/conio.h")),
    (LAST, "tchar.h", "typedef char TCHAR, _TCHAR;\n#define _T(text) text\n#define _tmain main\n"),
    (LAST, "stdafx.h", "#include <stdio.h>\n#include <tchar.h>\n"),
    (LAST, "StdAfx.h", "#include <stdafx.h>\n"),
    (LAST, "pch.h", ""),
    (LAST, "targetver.h", ""),
    (LAST, "SDKDDKVer.h", ""),
    (LAST, "windows.h", WINDOWS),
    (LAST, "Windows.h", WINDOWS),
];

pub fn write_headers(workspace: &Workspace) -> Result<()> {
    HEADERS.iter().try_for_each(|(folder, name, text)| workspace.write(&format!("{folder}/{name}"), text))
}

/// Text that defines `cudaDeviceProp`, with the removed fields. A macro for each would also rename the user's own `clockRate`.
pub fn with_removed_properties(source: &[u8]) -> Option<Vec<u8>> {
    // The struct comes before the user's own text, which need not be UTF-8.
    let text = source.utf8_chunks().next()?.valid();
    let start = text.find(" cudaDeviceProp\n{")?;
    let body = &text[start..start + text[start..].find('}')?];
    let (before, rest) = body.rsplit_once("reserved[").filter(|_| !body.contains("clockRate"))?;
    let (count, after) = rest.split_once(']')?;
    let left = count.parse::<usize>().ok()?.checked_sub(REMOVED_PROPERTIES.len())?;
    let fields = REMOVED_PROPERTIES.map(|(name, _)| name).join(", ");
    let restored = format!("{before}reserved[{left}], {fields}{after}");
    Some([&source[..start], restored.as_bytes(), &source[start + body.len()..]].concat())
}

/// g++ reads the struct from the toolkit's header again, which it reaches from beside `builtin_types.h`.
pub fn write_types(includes: &[String], workspace: &Workspace) -> Result<()> {
    let read = |name| includes.iter().find_map(|folder| std::fs::read(format!("{folder}/{name}")).ok());
    let restored = read("driver_types.h").and_then(|header| with_removed_properties(&header));
    let Some((types, includer)) = restored.zip(read("builtin_types.h")) else { return Ok(()) };
    workspace.write(&format!("{TYPES}/driver_types.h"), types)?;
    workspace.write(&format!("{TYPES}/builtin_types.h"), includer)
}

/// For the linker's `--wrap`: fills the removed fields in, since NVIDIA's runtime does not.
pub const WRAPPED: &str = "cudaGetDeviceProperties";

pub fn wrapper_source() -> String {
    let fill = |(name, attribute)| format!("fill(&properties->{name}, {attribute}, device);");
    let fills = REMOVED_PROPERTIES.map(fill).join(" ");
    include_str!("headers/properties.cpp").replace("/* each field */", &fills)
}
