//! C++ types from their debug entries: what they hold, and how they are spelled.

use super::dwarf::{Dwarf, Entry};
use super::mangling::{last_name, qualified_name};
use crate::base::DType;
use crate::compile::program::{CType, Field};
use gimli::constants as dw;

/// How deeply types are followed. It also ends the cycles that damaged input could have.
const MAX_DEPTH: usize = 64;

/// How many types one parameter or variable may be made of. Structs of structs can double that with each line.
const MAX_PARTS: usize = 100_000;

/// Structs behind more pointers than this have no fields, or a web of them would be copied exponentially often.
const MAX_POINTERS: usize = 3;

/// Types that are known by their name, whatever they are made of.
fn special(name: &str, bytes: u32) -> Option<CType> {
    let opaque = |what: &str| Some(CType::Opaque { what: what.into(), bytes });
    match name {
        "__half" => Some(CType::Number(DType::F16)),
        "__nv_bfloat16" => Some(CType::Number(DType::BF16)),
        "cudaTextureObject_t" | "CUtexObject" => Some(CType::Texture),
        "cudaSurfaceObject_t" | "CUsurfObject" => opaque("a surface object"),
        "CUtensorMap" | "CUtensorMap_st" => Some(CType::TensorMap),
        "cudaStream_t" => opaque("a stream"),
        "cudaGraphExec_t" | "cudaGraphConditionalHandle" => opaque("a handle of a CUDA graph"),
        _ => None,
    }
}

pub struct Types<'a> {
    dwarf: &'a Dwarf,
    /// The entries being described, outermost first.
    path: Vec<&'a Entry>,
    parts: usize,
}

impl<'a> Types<'a> {
    pub fn new(dwarf: &'a Dwarf) -> Self {
        Self { dwarf, path: Vec::new(), parts: 0 }
    }

    /// Of a parameter, a member or a variable.
    pub fn field(&mut self, entry: &'a Entry, offset: u32) -> Field {
        let declared = self.dwarf.type_of(entry);
        let ty = match self.describe(declared) {
            _ if entry.is_bit_field => CType::Opaque { what: "a bit-field".into(), bytes: 0 },
            _ if entry.name.starts_with("__vptr") => CType::Opaque { what: "a virtual table".into(), bytes: 8 },
            ty => ty,
        };
        Field { name: entry.name.clone(), type_name: self.spell(declared, 0), offset, ty }
    }

    fn describe(&mut self, entry: Option<&'a Entry>) -> CType {
        let Some(entry) = entry else { return CType::Void };
        self.parts += 1;
        if self.path.len() > MAX_DEPTH || self.parts > MAX_PARTS {
            let what = format!("of a type past the limit of {MAX_DEPTH} levels or {MAX_PARTS} parts");
            return CType::Opaque { what, bytes: 0 };
        }
        self.path.push(entry);
        let inner = self.dwarf.type_of(entry);
        let bytes = entry.bytes.unwrap_or(8) as u32;
        let ty = special(&entry.name, bytes);
        let ty = ty.unwrap_or_else(|| match entry.tag {
            dw::DW_TAG_base_type => number(entry),
            dw::DW_TAG_enumeration_type => self.enumeration(entry),
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                self.pointer(inner)
            }
            dw::DW_TAG_array_type => {
                let lengths: Vec<_> = self.lengths(entry).collect();
                let wrap = |of, length| CType::Array { of: Box::new(of), length };
                lengths.into_iter().rev().fold(self.describe(inner), wrap)
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => self.record(entry),
            dw::DW_TAG_ptr_to_member_type => CType::Opaque { what: "a pointer to a member".into(), bytes },
            _ => self.describe(inner),
        });
        self.path.pop();
        ty
    }

    /// An entry and those that it is a qualified, renamed or repeated form of.
    fn layers(&self, entry: Option<&'a Entry>) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let dwarf = self.dwarf;
        let wrappers = [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_array_type];
        let inner = move |entry: &&'a Entry| dwarf.type_of(entry).filter(|_| wrappers.contains(&entry.tag));
        std::iter::successors(entry, inner).take(MAX_DEPTH)
    }

    fn pointer(&mut self, to: Option<&'a Entry>) -> CType {
        if self.layers(to).any(|layer| layer.tag == dw::DW_TAG_subroutine_type) {
            return CType::Opaque { what: "a function pointer".into(), bytes: 8 };
        }
        let constant = self.layers(to).any(|layer| layer.tag == dw::DW_TAG_const_type);
        CType::Pointer { to: Box::new(self.describe(to)), constant }
    }

    fn lengths(&self, array: &'a Entry) -> impl Iterator<Item = u32> + use<'a> {
        self.dwarf.children(array, dw::DW_TAG_subrange_type).map(|range| range.value.unwrap_or(0).max(0) as u32)
    }

    fn enumeration(&mut self, entry: &'a Entry) -> CType {
        let name = |value: &Entry| last_name(&qualified_name(&value.name)).to_string();
        let values = self.dwarf.children(entry, dw::DW_TAG_enumerator);
        let values: Vec<_> = values.map(|value| (name(value), value.value.unwrap_or(0))).collect();
        // The older debug information leaves out the underlying type.
        let holds_all = |dtype: &DType| {
            let fits = dtype.integer_range().is_some_and(|range| values.iter().all(|(_, value)| range.contains(value)));
            fits && Some(dtype.size() as u64) == entry.bytes
        };
        let dtype = match self.describe(self.dwarf.type_of(entry)) {
            CType::Number(dtype) => dtype,
            _ => DType::ALL.into_iter().filter(|dtype| dtype.is_integer()).find(holds_all).unwrap_or(DType::I32),
        };
        CType::Enum { dtype, values }
    }

    fn record(&mut self, entry: &'a Entry) -> CType {
        let outer = &self.path[..self.path.len() - 1];
        let pointers = outer.iter().filter(|outer| outer.tag == dw::DW_TAG_pointer_type).count();
        let is_repeated = outer.iter().any(|outer| std::ptr::eq(*outer, entry));
        let alias = outer.last().filter(|outer| outer.tag == dw::DW_TAG_typedef && is_unnamed(entry));
        let name = self.spell(Some(alias.unwrap_or(&entry)), 0);
        let fields = if is_repeated || pointers > MAX_POINTERS { Vec::new() } else { self.members(entry) };
        let bytes = entry.bytes.unwrap_or(0) as u32;
        let align = entry.align.map(|align| align as u32).or(vector_alignment(&name, bytes, fields.len()));
        let natural = fields.iter().map(|field| field.ty.align()).max().unwrap_or(1);
        // A packed struct is the only kind whose size is no multiple of its members' alignment.
        let align = align.unwrap_or(if bytes.is_multiple_of(natural) { natural } else { 1 });
        CType::Struct { name, bytes, align, fields }
    }

    /// Bases and unnamed members are listed in place, and the host's containers not at all. A union has its first
    /// member, as in a C initializer.
    fn members(&mut self, record: &'a Entry) -> Vec<Field> {
        let dwarf = self.dwarf;
        let members = dwarf.children(record, dw::DW_TAG_inheritance).chain(dwarf.children(record, dw::DW_TAG_member));
        let count = if record.tag == dw::DW_TAG_union_type { 1 } else { usize::MAX };
        let mut fields = Vec::new();
        for member in members.filter(|member| !member.is_declaration).take(count) {
            let field = self.field(member, member.offset as u32);
            match field.ty {
                CType::Struct { fields: inner, .. } if inner.first().is_some_and(|it| it.name == "__host_only") => {}
                CType::Struct { fields: inner, .. } if field.name.is_empty() || field.name.starts_with("__b_") => {
                    fields.extend(
                        inner.into_iter().map(|it| Field { offset: it.offset.saturating_add(field.offset), ..it }),
                    );
                }
                _ => fields.push(field),
            }
        }
        fields
    }

    fn spell(&self, entry: Option<&'a Entry>, depth: usize) -> String {
        let Some(entry) = entry.filter(|_| depth < MAX_DEPTH) else { return "void".into() };
        let inner = || self.spell(self.dwarf.type_of(entry), depth + 1);
        match entry.tag {
            dw::DW_TAG_pointer_type => point_to(&inner()),
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => format!("{}&", inner()),
            dw::DW_TAG_const_type => qualify("const", inner()),
            dw::DW_TAG_volatile_type => qualify("volatile", inner()),
            dw::DW_TAG_restrict_type => inner(),
            dw::DW_TAG_array_type => self.lengths(entry).fold(inner(), |text, length| format!("{text}[{length}]")),
            dw::DW_TAG_subroutine_type => format!("{}(…)", inner()),
            _ if is_unnamed(entry) => "struct {…}".into(),
            _ => qualified_name(&entry.name),
        }
    }
}

/// `float*`, but `float(*)[4]`.
fn point_to(name: &str) -> String {
    match name.find(['[', '(']).filter(|_| name.ends_with([']', ')'])) {
        Some(at) => format!("{}(*){}", &name[..at], &name[at..]),
        None => format!("{name}*"),
    }
}

fn qualify(qualifier: &str, name: String) -> String {
    if name.ends_with('*') { format!("{name} {qualifier}") } else { format!("{qualifier} {name}") }
}

/// The compiler makes up names such as `__C2`.
fn is_unnamed(entry: &Entry) -> bool {
    entry.name.is_empty()
        || (entry.name.starts_with("_Z") && entry.name.contains("Ut"))
        || entry.name.strip_prefix("__C").is_some_and(|number| number.parse::<u32>().is_ok())
}

fn number(entry: &Entry) -> CType {
    let bytes = entry.bytes.unwrap_or(0) as usize;
    let is_kind = |dtype: &DType| match gimli::DwAte(entry.value.unwrap_or(0) as u8) {
        dw::DW_ATE_boolean => *dtype == DType::Bool,
        dw::DW_ATE_float => dtype.is_float(),
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => dtype.is_signed_integer(),
        _ => dtype.is_integer() && !dtype.is_signed_integer(),
    };
    match DType::ALL.into_iter().filter(is_kind).find(|dtype| dtype.size() == bytes) {
        _ if entry.name == "char" => CType::Char,
        _ if entry.name == "bool" => CType::Number(DType::Bool),
        Some(dtype) => CType::Number(dtype),
        None => CType::Opaque { what: format!("a number of {} bits", 8 * bytes as u128), bytes: bytes as u32 },
    }
}

/// `float4` and its kin are aligned to their size, which DWARF 2 has no way to say.
fn vector_alignment(name: &str, bytes: u32, fields: usize) -> Option<u32> {
    const SCALARS: [&str; 9] =
        ["char", "short", "int", "long", "longlong", "float", "double", "__half", "__nv_bfloat16"];
    let (name, most) = name.strip_suffix("_32a").map_or((name.trim_end_matches("_16a"), 16), |name| (name, 32));
    let scalar = name.strip_suffix(['2', '4'])?.trim_start_matches('u');
    (SCALARS.contains(&scalar) && fields > 1).then_some(bytes.min(most))
}
