//! The entries of the debug information, with the attributes that signatures need.

use super::sections;
use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, constants as dw};
use rustc_hash::FxHashMap;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub struct Dwarf {
    /// By their offset.
    entries: FxHashMap<usize, Entry>,
    /// The functions and variables outside functions, in order.
    globals: Vec<usize>,
}

pub struct Entry {
    pub tag: DwTag,
    pub name: String,
    pub linkage_name: Option<String>,
    pub bytes: Option<u64>,
    pub align: Option<u64>,
    /// Of a member.
    pub offset: u64,
    /// An enumerator's value, an array's length or a number's encoding.
    pub value: Option<i128>,
    pub is_bit_field: bool,
    /// A static member, or a struct that is not defined.
    pub is_declaration: bool,
    type_offset: Option<usize>,
    /// The entry that this one completes.
    origin: Option<usize>,
    children: Vec<usize>,
}

impl Dwarf {
    pub fn read(ptx: &str) -> gimli::Result<Self> {
        let sections = sections::assemble(ptx);
        let section =
            |id: gimli::SectionId| Ok(Reader::new(sections.get(id.name()).map_or(&[], Vec::as_slice), LittleEndian));
        let raw = gimli::Dwarf::load::<_, gimli::Error>(section)?;
        let mut dwarf = Self::default();
        let mut headers = raw.units();
        while let Some(header) = headers.next()? {
            let abbreviations = raw.abbreviations(&header)?;
            let base = header.offset().0;
            let mut cursor = header.entries(&abbreviations);
            let mut parents: Vec<usize> = Vec::new();
            while let Some(entry) = cursor.next_dfs()? {
                let offset = base + entry.offset().0;
                parents.truncate(entry.depth().max(0) as usize);
                dwarf.attach(offset, parents.last());
                dwarf.entries.insert(offset, Entry::new(entry, base, &raw));
                parents.push(offset);
            }
        }
        Ok(dwarf)
    }

    fn attach(&mut self, offset: usize, parent: Option<&usize>) {
        match parent.and_then(|parent| self.entries.get_mut(parent)) {
            Some(parent) if !matches!(parent.tag, dw::DW_TAG_compile_unit | dw::DW_TAG_namespace) => {
                parent.children.push(offset)
            }
            _ => self.globals.push(offset),
        }
    }

    pub fn globals(&self, tag: DwTag) -> impl Iterator<Item = &Entry> {
        self.among(&self.globals, tag)
    }

    pub fn children<'a>(&'a self, entry: &'a Entry, tag: DwTag) -> impl Iterator<Item = &'a Entry> {
        self.among(&entry.children, tag)
    }

    /// The variables of a function, those of its inner blocks included.
    pub fn variables<'a>(&'a self, function: &'a Entry) -> Vec<&'a Entry> {
        let (mut scopes, mut variables) = (vec![function], Vec::new());
        while let Some(scope) = scopes.pop() {
            variables.extend(self.children(scope, dw::DW_TAG_variable));
            let blocks = scope.children.iter().filter_map(|offset| self.entries.get(offset));
            scopes.extend(blocks.filter(|entry| entry.tag == dw::DW_TAG_lexical_block));
        }
        variables
    }

    fn among<'a>(&'a self, offsets: &'a [usize], tag: DwTag) -> impl Iterator<Item = &'a Entry> {
        let entries = offsets.iter().filter_map(|offset| self.entries.get(offset));
        let resolved = entries.map(|entry| entry.origin.and_then(|origin| self.entries.get(&origin)).unwrap_or(entry));
        resolved.filter(move |entry| entry.tag == tag)
    }

    /// `None` is `void`.
    pub fn type_of(&self, entry: &Entry) -> Option<&Entry> {
        self.entries.get(&entry.type_offset?).filter(|entry| entry.tag != dw::DW_TAG_unspecified_type)
    }
}

impl Entry {
    fn new(raw: &gimli::DebuggingInformationEntry<Reader>, base: usize, dwarf: &gimli::Dwarf<Reader>) -> Self {
        let text = |name| match raw.attr_value(name)? {
            AttributeValue::String(text) => Some(text.to_string_lossy().into_owned()),
            AttributeValue::DebugStrRef(offset) => Some(dwarf.string(offset).ok()?.to_string_lossy().into_owned()),
            _ => None,
        };
        let reference = |name| match raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(base + offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        let number = |name| {
            let value = raw.attr(name)?.raw_value();
            value.udata_value().map(i128::from).or(value.sdata_value().map(i128::from))
        };
        let size = |name| u64::try_from(number(name)?).ok();
        let values = [dw::DW_AT_const_value, dw::DW_AT_count, dw::DW_AT_encoding];
        Self {
            tag: raw.tag(),
            name: text(dw::DW_AT_name).unwrap_or_default(),
            linkage_name: text(dw::DW_AT_MIPS_linkage_name).or_else(|| text(dw::DW_AT_linkage_name)),
            bytes: size(dw::DW_AT_byte_size),
            align: size(dw::DW_AT_alignment),
            offset: size(dw::DW_AT_data_member_location).or_else(|| member_offset(raw)).unwrap_or(0),
            value: values.into_iter().find_map(number).or_else(|| Some(number(dw::DW_AT_upper_bound)? + 1)),
            is_bit_field: raw.has_attr(dw::DW_AT_bit_size),
            is_declaration: raw.has_attr(dw::DW_AT_declaration),
            type_offset: reference(dw::DW_AT_type),
            origin: reference(dw::DW_AT_abstract_origin),
            children: Vec::new(),
        }
    }
}

/// DWARF 2 gives it as a program of one addition.
fn member_offset(raw: &gimli::DebuggingInformationEntry<Reader>) -> Option<u64> {
    let mut program = raw.attr_value(dw::DW_AT_data_member_location)?.exprloc_value()?.0;
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 2 };
    match gimli::Operation::parse(&mut program, encoding).ok()? {
        gimli::Operation::PlusConstant { value } => Some(value),
        _ => None,
    }
}
