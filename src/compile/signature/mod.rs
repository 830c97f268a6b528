//! Signatures and symbols: names and types from the debug compile, layout from the real one.

pub mod dwarf;
pub mod mangling;
mod sections;
pub mod types;

use super::program::{CType, Field, Signature, SymbolInfo};
use crate::base::{Error, ErrorKind, Result, Space};
use crate::cpp::Template;
use crate::ptx::{Function, Module};
use dwarf::Dwarf;
use gimli::constants as dw;
use mangling::{qualified_name, stable_form};
use types::Types;

pub struct DebugInfo(Dwarf);

impl DebugInfo {
    pub fn read(debug_ptx: &str) -> Result<Self> {
        Dwarf::read(debug_ptx).map(Self).map_err(|cause| {
            Error::new(ErrorKind::Compile, format!("cannot read the kernels' signatures from NVRTC's output: {cause}"))
        })
    }

    pub fn signature(&self, name: String, kernel: &Function) -> Signature {
        let wanted = stable_form(&kernel.name);
        let function = self.0.globals(dw::DW_TAG_subprogram).find(|entry| stable_form(entry.symbol()) == wanted);
        let declared = function.into_iter().flat_map(|function| self.0.children(function, dw::DW_TAG_formal_parameter));
        let declared: Vec<_> = declared.collect();
        let mut end = 0u32;
        let mut params = Vec::new();
        for (index, slot) in kernel.params.iter().enumerate() {
            let (offset, bytes) = (end.next_multiple_of(slot.align.max(1)), slot.bytes.unwrap_or(0) as u32);
            end = offset + bytes;
            let mut field = match declared.get(index).filter(|_| declared.len() == kernel.params.len()) {
                Some(entry) => Types::new(&self.0).field(entry, offset),
                None => undescribed(offset, bytes),
            };
            if let CType::Struct { align, .. } = &mut field.ty {
                *align = slot.align;
            }
            params.push(field);
        }
        Signature { name, entry: kernel.name.clone(), params, params_bytes: end, defaults: Vec::new() }
    }

    /// The module's variables whose plain name `is_users`.
    pub fn symbols(&self, module: &Module, is_users: impl Fn(&str) -> bool) -> Vec<SymbolInfo> {
        let describe = |variable: &crate::ptx::Variable| {
            let name = Some(qualified_name(&variable.name)).filter(|name| is_users(mangling::last_name(name)))?;
            let entry = self.0.globals(dw::DW_TAG_variable).find(|entry| qualified_name(entry.symbol()) == name)?;
            let ty = Types::new(&self.0).field(entry, 0).ty;
            let is_empty = matches!(&ty, CType::Struct { fields, .. } if fields.is_empty());
            (!is_empty).then_some(SymbolInfo { name, ptx_name: variable.name.clone(), bytes: variable.bytes?, ty })
        };
        module.variables.iter().filter(|variable| variable.space != Space::Shared).filter_map(describe).collect()
    }

    pub fn dwarf(&self) -> &Dwarf {
        &self.0
    }
}

/// Code that makes the compiler describe the structs that kernels point to but never use, if there are any.
pub fn probe(kernels: &[Signature]) -> Option<String> {
    fn is_undescribed(ty: &CType) -> bool {
        matches!(ty, CType::Struct { bytes: 0, .. }) || matches!(ty, CType::Pointer { to, .. } if is_undescribed(to))
    }
    let is_overloaded =
        |kernel: &Signature| kernels.iter().any(|it| it.name == kernel.name && it.entry != kernel.entry);
    let wanting =
        kernels.iter().filter(|it| it.params.iter().any(|param| is_undescribed(&param.ty)) && !is_overloaded(it));
    probe_of(wanting.map(|kernel| kernel.name.as_str()))
}

/// The same for all that these kernels point to. None may be overloaded.
pub fn probe_of<'a>(kernels: impl Iterator<Item = &'a str>) -> Option<String> {
    let uses: String =
        kernels.map(|it| format!("__probe::use((decltype(&::{}))0);", Template::split_suffix(it).0)).collect();
    (!uses.is_empty()).then(|| format!("{}__global__ void __probe_all() {{ {uses} }}\n", include_str!("probe.h")))
}

fn undescribed(offset: u32, bytes: u32) -> Field {
    let ty = CType::Opaque { what: "of a type that the compiler does not describe".into(), bytes };
    Field { name: String::new(), type_name: "?".into(), offset, ty }
}
