//! What compiling a user's source yields.

use super::nvrtc::Job;
use super::unoptimised::DebugBuild;
use crate::base::{DType, Error};
use crate::cpp::SourceFile;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub ptx: Arc<str>,
    /// `None` for a source with CUTLASS, or if our parser does not know its PTX.
    pub debug_build: Option<DebugBuild>,
    pub kernels: Vec<Signature>,
    pub symbols: Vec<SymbolInfo>,
    pub warnings: Vec<Error>,
    /// The kernels that were left out because they do not compile, by name. The others work without them.
    pub broken: Vec<(String, Error)>,
    /// The user's own files, with their host code, the main one first.
    pub files: Vec<SourceFile>,
    /// What made the PTX, to be run again for machine code.
    pub(super) job: Job,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    /// With its namespace and template arguments: `n::k<float, 4>`.
    pub name: String,
    /// Its name in the PTX.
    pub entry: String,
    pub params: Vec<Field>,
    pub params_bytes: u32,
    /// The bytes of the last parameters' default arguments.
    pub defaults: Vec<Vec<u8>>,
}

/// A parameter of a kernel, or a member of a struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// As C++ spells it: `const float*`.
    pub type_name: String,
    pub offset: u32,
    pub ty: CType,
}

/// A C++ type with its typedefs resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CType {
    Void,
    /// `half` and `__nv_bfloat16` too.
    Number(DType),
    /// Plain `char`, which takes either `i8` or `u8`.
    Char,
    Enum {
        dtype: DType,
        values: Vec<(String, i128)>,
    },
    /// References too.
    Pointer {
        to: Box<CType>,
        constant: bool,
    },
    Array {
        of: Box<CType>,
        length: u32,
    },
    /// Base classes' members are listed in place. A struct that points to itself has no fields the second time.
    Struct {
        name: String,
        bytes: u32,
        align: u32,
        fields: Vec<Field>,
    },
    Texture,
    TensorMap,
    /// What a script cannot supply, described for a message: `a surface object`.
    Opaque {
        what: String,
        bytes: u32,
    },
}

impl CType {
    /// In bytes.
    pub fn size(&self) -> u32 {
        match self {
            Self::Void | Self::Char => 1,
            Self::Number(dtype) | Self::Enum { dtype, .. } => dtype.size() as u32,
            Self::Pointer { .. } | Self::Texture => 8,
            Self::TensorMap => 128,
            Self::Array { of, length } => of.size().saturating_mul(*length),
            Self::Struct { bytes, .. } | Self::Opaque { bytes, .. } => *bytes,
        }
    }

    /// The lengths of nested arrays, and what the innermost holds.
    pub fn unnest(&self) -> (Vec<usize>, &Self) {
        let (mut lengths, mut item) = (vec![], self);
        while let Self::Array { of, length } = item {
            lengths.push(*length as usize);
            item = of;
        }
        (lengths, item)
    }

    pub fn align(&self) -> u32 {
        match self {
            Self::Array { of, .. } => of.align(),
            Self::Struct { align, .. } => (*align).max(1),
            Self::TensorMap => 64,
            _ => self.size().clamp(1, 8),
        }
    }
}

/// A `__device__` or `__constant__` variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SymbolInfo {
    pub name: String,
    pub ptx_name: String,
    pub bytes: u64,
    pub ty: CType,
}
