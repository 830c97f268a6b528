//! The entries of the debug information, with the attributes that signatures and variables need.

use super::sections;
use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, Reader as _, constants as dw};
use rustc_hash::FxHashMap;
use std::ops::Range;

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
    /// The number of a file and a line: of its declaration, and of the call if it is an inlined one.
    pub declared: (u32, u32),
    pub called: (u32, u32),
    /// Where its code stands in the PTX text.
    pub code: Range<usize>,
    /// Of a variable, each with the text that it holds for, unless that is all.
    pub locations: Vec<(Option<Range<usize>>, Location)>,
    type_offset: Option<usize>,
    /// The entry that this one completes.
    origin: Option<usize>,
    children: Vec<usize>,
}

pub enum Location {
    /// By its name in the PTX.
    Register(String),
    /// An offset in the function's local memory.
    Frame(u32),
}

/// The value of `DW_AT_address_class` for local memory.
const LOCAL_CLASS: u64 = 6;

const ENCODING: gimli::Encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 2 };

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

    /// The functions that have code of their own.
    pub fn functions(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| entry.tag == dw::DW_TAG_subprogram && !entry.code.is_empty())
    }

    /// As they stand, and not the entries that they complete.
    pub fn all_children<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        entry.children.iter().filter_map(|offset| self.entries.get(offset))
    }

    /// The entry that this one completes, or else itself.
    pub fn origin_of<'a>(&'a self, entry: &'a Entry) -> &'a Entry {
        entry.origin.and_then(|origin| self.entries.get(&origin)).unwrap_or(entry)
    }

    /// The variables of a function, those of its inner blocks included.
    pub fn variables<'a>(&'a self, function: &'a Entry) -> Vec<&'a Entry> {
        let (mut scopes, mut variables) = (vec![function], Vec::new());
        while let Some(scope) = scopes.pop() {
            variables.extend(self.children(scope, dw::DW_TAG_variable));
            scopes.extend(self.all_children(scope).filter(|entry| entry.tag == dw::DW_TAG_lexical_block));
        }
        variables
    }

    fn among<'a>(&'a self, offsets: &'a [usize], tag: DwTag) -> impl Iterator<Item = &'a Entry> {
        let entries = offsets.iter().filter_map(|offset| self.entries.get(offset));
        entries.map(|entry| self.origin_of(entry)).filter(move |entry| entry.tag == tag)
    }

    /// `None` is `void`.
    pub fn type_of(&self, entry: &Entry) -> Option<&Entry> {
        self.entries.get(&entry.type_offset?).filter(|entry| entry.tag != dw::DW_TAG_unspecified_type)
    }
}

impl Entry {
    /// Its name in the PTX.
    pub fn symbol(&self) -> &str {
        self.linkage_name.as_ref().unwrap_or(&self.name)
    }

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
        let place = |file, line| (size(file).unwrap_or(0) as u32, size(line).unwrap_or(0) as u32);
        let address = |name| if let Some(AttributeValue::Addr(at)) = raw.attr_value(name) { at as usize } else { 0 };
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
            declared: place(dw::DW_AT_decl_file, dw::DW_AT_decl_line),
            called: place(dw::DW_AT_call_file, dw::DW_AT_call_line),
            code: address(dw::DW_AT_low_pc)..address(dw::DW_AT_high_pc),
            locations: locations(raw, size(dw::DW_AT_address_class) == Some(LOCAL_CLASS), dwarf).unwrap_or_default(),
            type_offset: reference(dw::DW_AT_type),
            origin: reference(dw::DW_AT_abstract_origin),
            children: Vec::new(),
        }
    }
}

/// DWARF 2 gives it as a program of one addition.
fn member_offset(raw: &gimli::DebuggingInformationEntry<Reader>) -> Option<u64> {
    let mut program = raw.attr_value(dw::DW_AT_data_member_location)?.exprloc_value()?.0;
    match gimli::Operation::parse(&mut program, ENCODING).ok()? {
        gimli::Operation::PlusConstant { value } => Some(value),
        _ => None,
    }
}

fn locations(
    raw: &gimli::DebuggingInformationEntry<Reader>,
    is_local: bool,
    dwarf: &gimli::Dwarf<Reader>,
) -> Option<Vec<(Option<Range<usize>>, Location)>> {
    let value = raw.attr_value(dw::DW_AT_location)?;
    let AttributeValue::LocationListsRef(offset) = value else {
        return Some(vec![(None, location(value.exprloc_value()?.0, is_local)?)]);
    };
    let mut list = dwarf.locations.locations(offset, ENCODING, 0, &dwarf.debug_addr, gimli::DebugAddrBase(0)).ok()?;
    let mut found = Vec::new();
    while let Ok(Some(entry)) = list.next() {
        let code = entry.range.begin as usize..entry.range.end as usize;
        found.extend(location(entry.data.0, is_local).map(|location| (Some(code), location)));
    }
    Some(found)
}

/// A register's number spells its name, and is too large for gimli's own parser.
fn location(mut program: Reader, is_local: bool) -> Option<Location> {
    let found = match gimli::DwOp(program.read_u8().ok()?) {
        dw::DW_OP_regx => {
            let letters = program.read_uleb128().ok()?.to_be_bytes().into_iter().skip_while(|byte| *byte == 0);
            Location::Register(letters.map(char::from).collect())
        }
        dw::DW_OP_addr if is_local => {
            program.skip(8).ok()?;
            let gimli::Operation::PlusConstant { value } = gimli::Operation::parse(&mut program, ENCODING).ok()? else {
                return None;
            };
            Location::Frame(value.try_into().ok()?)
        }
        _ => return None,
    };
    program.is_empty().then_some(found)
}
