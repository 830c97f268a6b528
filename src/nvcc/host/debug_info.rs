//! The shared object's DWARF. Addresses are offsets into the object, and files are named as the host compiler saw them.

use gimli::{
    AttributeValue, EndianArcSlice, LittleEndian, Operation, Reader as _, UnitOffset, UnitRef, constants as dw,
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::sync::Arc;

type Reader = EndianArcSlice<LittleEndian>;
type Entry = gimli::DebuggingInformationEntry<Reader>;

pub struct DebugInfo {
    dwarf: Arc<gimli::Dwarf<Reader>>,
    context: addr2line::Context<Reader>,
    /// Read on first need.
    statics: Option<Vec<Variable>>,
    /// Those in scope at each instruction that was asked about. They start at offsets from their frame's address.
    locals: FxHashMap<u64, Vec<Variable>>,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub start: u64,
    pub bytes: u64,
    /// The file and the line.
    pub declared: Option<(String, u32)>,
}

impl Variable {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

impl DebugInfo {
    pub fn read(object: &[u8]) -> Option<Self> {
        let file = object::File::parse(object).ok()?;
        let section = |id: gimli::SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            Ok::<_, gimli::Error>(Reader::new(bytes.unwrap_or_default().into(), LittleEndian))
        };
        let dwarf = Arc::new(gimli::Dwarf::load(section).ok()?);
        Some(Self {
            context: addr2line::Context::from_arc_dwarf(dwarf.clone()).ok()?,
            dwarf,
            statics: None,
            locals: FxHashMap::default(),
        })
    }

    /// The file and line of an instruction, and then those of the calls that were inlined on the way to it.
    pub fn lines(&self, address: u64) -> impl Iterator<Item = (&str, u32)> {
        let mut frames = self.context.find_frames(address).skip_all_loads().ok();
        let locations = std::iter::from_fn(move || frames.as_mut()?.next().ok()?).filter_map(|frame| frame.location);
        locations.filter_map(|location| Some((location.file?, location.line?)))
    }

    pub fn static_variable(&mut self, address: u64) -> Option<Variable> {
        let statics = self.statics.get_or_insert_with(|| read_statics(&self.dwarf).unwrap_or_default());
        statics.iter().find(|variable| variable.holds(address)).cloned()
    }

    /// The variable at `address` among those in scope at `instruction`, in a frame with this canonical frame address.
    pub fn stack_variable(&mut self, address: u64, instruction: u64, cfa: u64) -> Option<Variable> {
        if !self.locals.contains_key(&instruction) {
            self.locals.insert(instruction, self.read_locals(instruction).unwrap_or_default());
        }
        let variable = self.locals[&instruction].iter().find(|variable| variable.holds(address.wrapping_sub(cfa)))?;
        Some(Variable { start: cfa.wrapping_add(variable.start), ..variable.clone() })
    }

    fn read_locals(&self, instruction: u64) -> Option<Vec<Variable>> {
        let unit = self.context.find_dwarf_and_unit(instruction).skip_all_loads()?;
        let mut frames = self.context.find_frames(instruction).skip_all_loads().ok()?;
        let function = std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
        let base = operation(unit, &unit.entry(function).ok()?, dw::DW_AT_frame_base)?;
        if !matches!(base, Operation::CallFrameCFA) {
            return None;
        }
        let mut entries = unit.entries_at_offset(function).ok()?;
        entries.next_dfs().ok()?;
        // Blocks share their slots, so those that are not running are passed over.
        let (mut found, mut skipped_depth) = (Vec::new(), isize::MAX);
        while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > 0) {
            if entry.depth() > skipped_depth {
                continue;
            }
            skipped_depth = if excludes(unit, entry, instruction) { entry.depth() } else { isize::MAX };
            if let Some(Operation::FrameOffset { offset }) = operation(unit, entry, dw::DW_AT_location) {
                found.extend(describe(unit, entry, offset as u64));
            }
        }
        Some(found)
    }
}

fn read_statics(dwarf: &gimli::Dwarf<Reader>) -> gimli::Result<Vec<Variable>> {
    let (mut found, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (unit, mut entries) = (unit.unit_ref(dwarf), unit.entries());
        while let Some(entry) = entries.next_dfs()? {
            if let Some(Operation::Address { address }) = operation(unit, entry, dw::DW_AT_location) {
                found.extend(describe(unit, entry, address));
            }
        }
    }
    Ok(found)
}

/// Whether the entry has code, and the instruction is not part of it.
fn excludes(unit: UnitRef<Reader>, entry: &Entry, instruction: u64) -> bool {
    let Ok(mut ranges) = unit.die_ranges(entry) else { return false };
    let ranges: Vec<_> = std::iter::from_fn(|| ranges.next().ok()?).collect();
    !ranges.is_empty() && !ranges.iter().any(|range| (range.begin..range.end).contains(&instruction))
}

/// An expression that is a single operation. Longer ones describe what has no fixed place.
fn operation(unit: UnitRef<Reader>, entry: &Entry, name: gimli::DwAt) -> Option<Operation<Reader>> {
    let mut program = entry.attr_value(name)?.exprloc_value()?.0;
    Operation::parse(&mut program, unit.encoding()).ok().filter(|_| program.is_empty())
}

fn reference(value: AttributeValue<Reader>) -> Option<UnitOffset> {
    if let AttributeValue::UnitRef(offset) = value { Some(offset) } else { None }
}

/// An attribute of the entry, or of the declaration that it completes.
fn inherited(unit: UnitRef<Reader>, entry: &Entry, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
    entry.attr_value(name).or_else(|| {
        let origin = entry.attr_value(dw::DW_AT_abstract_origin).or(entry.attr_value(dw::DW_AT_specification))?;
        inherited(unit, &unit.entry(reference(origin)?).ok()?, name)
    })
}

fn describe(unit: UnitRef<Reader>, entry: &Entry, start: u64) -> Option<Variable> {
    let attribute = |name| inherited(unit, entry, name);
    let text = |value| Some(unit.attr_string(value).ok()?.to_string_lossy().ok()?.into_owned());
    let declared = || {
        let AttributeValue::FileIndex(index) = attribute(dw::DW_AT_decl_file)? else { return None };
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let path = std::path::Path::new(&text(file.directory(header)?)?).join(text(file.path_name())?);
        Some((path.to_str()?.to_owned(), attribute(dw::DW_AT_decl_line)?.udata_value()? as u32))
    };
    let bytes = size_of_type(unit, reference(attribute(dw::DW_AT_type)?)?)?;
    Some(Variable { name: text(attribute(dw::DW_AT_name)?)?, start, bytes, declared: declared() })
}

fn size_of_type(unit: UnitRef<Reader>, offset: UnitOffset) -> Option<u64> {
    let mut tree = unit.entries_tree(Some(offset)).ok()?;
    let root = tree.root().ok()?;
    if let Some(bytes) = root.entry().attr_value(dw::DW_AT_byte_size) {
        return bytes.udata_value();
    }
    // A typedef, a qualified type, or an array, whose children are its dimensions.
    let mut bytes = size_of_type(unit, reference(root.entry().attr_value(dw::DW_AT_type)?)?)?;
    let mut dimensions = root.children();
    while let Some(dimension) = dimensions.next().ok()? {
        let number = |name| dimension.entry().attr_value(name)?.udata_value();
        bytes =
            bytes.checked_mul(number(dw::DW_AT_count).or_else(|| number(dw::DW_AT_upper_bound)?.checked_add(1))?)?;
    }
    Some(bytes)
}
