//! Filling in a launch's pointers: uploading lists, packing strided views and building tables of rows.

use super::convert::{Converted, Pointer, Target};
use crate::array::{Array, Backend, Term};
use crate::base::{DType, Error, ErrorKind, Result};
use crate::kernel::Packed;
use crate::runtime::{Argument, Buffer, Effect, Use};
use std::{num::NonZeroU32, sync::Arc};

/// The dense copies that stand in for strided views.
#[derive(Default)]
pub struct Copies(Vec<Copy>);

struct Copy {
    view: Array,
    dense: Array,
    is_written: bool,
    /// Its values before the launch, kept where another written argument shares its memory.
    before: Option<Array>,
}

struct Packer<'a> {
    backend: &'a Arc<Backend>,
    packed: Packed,
    copies: Copies,
    written: smallvec::SmallVec<[&'a Array; 4]>,
}

pub fn pack<'a>(converted: Converted<'a>, backend: &'a Arc<Backend>) -> Result<(Packed, Copies)> {
    let packed = Packed { params: converted.bytes, textures: converted.textures, ..Packed::default() };
    let mut packer = Packer { backend, packed, copies: Copies::default(), written: Default::default() };
    for (offset, pointer) in converted.pointers {
        let address = packer.place(pointer, Some(offset))?;
        packer.packed.params[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
    }
    for copy in packer.copies.0.iter_mut().filter(|copy| copy.is_written) {
        if packer.written.iter().any(|other| other.shares_storage(&copy.view) && !other.is_same_view(&copy.view)) {
            copy.before = Some(computed(copy.dense.clone().copy()?)?);
        }
    }
    Ok((packer.packed, packer.copies))
}

fn computed(array: Array) -> Result<Array> {
    array.backend().runtime().untimed(|| array.compute()).map(|()| array)
}

impl<'a> Packer<'a> {
    /// Gives the kernel what `pointer` points to, and returns its address.
    fn place(&mut self, pointer: Pointer<'a>, param_offset: Option<u32>) -> Result<u64> {
        let Pointer { name, target, mut item_bytes, align, is_constant } = pointer;
        let usage = match target {
            Target::Null => Use::whole(&Buffer::null(), Effect::Read),
            Target::Array(array) => self.array(array, is_constant, &name, align)?,
            Target::Texels { texels, number } => {
                self.add(texels.for_reading()?, Argument { name, item_bytes, row_length: None });
                return Ok(number as u64);
            }
            Target::Bytes(bytes) => self.upload(&bytes)?,
            Target::Table(rows) => {
                let addresses = rows.into_iter().map(|row| self.place(row, None)).collect::<Result<Vec<u64>>>()?;
                self.upload(bytemuck::cast_slice(&addresses))?
            }
            Target::Matrix(matrix) => {
                let (elements, rows) = (self.array(matrix, is_constant, &name, align)?, matrix.shape()[0] as u64);
                let row_start = |row| elements.span.address + row * (elements.span.bytes / rows);
                let addresses: Vec<u64> = (0..rows).map(row_start).collect();
                let row_length =
                    NonZeroU32::new((elements.span.bytes / rows.max(1) / u64::from(item_bytes.max(1))) as u32);
                self.add(elements, Argument { name: name.clone(), item_bytes, row_length });
                item_bytes = size_of::<u64>() as u32;
                self.upload(bytemuck::cast_slice(&addresses))?
            }
        };
        let address = usage.span.address;
        self.add(Use { param_offset, ..usage }, Argument { name, item_bytes, row_length: None });
        Ok(address)
    }

    fn add(&mut self, usage: Use, argument: Argument) {
        self.packed.uses.push(usage);
        self.packed.arguments.push(argument);
    }

    fn upload(&self, bytes: &[u8]) -> Result<Use> {
        let runtime = self.backend.runtime();
        let buffer = runtime.allocate(bytes.len() as u64)?;
        runtime.untimed(|| runtime.upload(&buffer, 0, bytes))?;
        Ok(Use::whole(&buffer, Effect::Read))
    }

    fn array(&mut self, array: &'a Array, is_constant: bool, name: &str, align: u32) -> Result<Use> {
        if !is_constant {
            self.written.push(array);
        }
        let dense = if array.is_dense() { array } else { self.copies.of(array, !is_constant)? };
        let usage = if is_constant { dense.for_reading() } else { dense.for_writing() }?;
        if !usage.span.address.is_multiple_of(align.into()) {
            let offset = usage.span.address - usage.buffer.address();
            let headline =
                format!("{name} must start at a multiple of {align} bytes, but this view starts at byte {offset}");
            return Err(Error::new(ErrorKind::Argument, headline).note("start the view elsewhere, or pass a .copy()"));
        }
        Ok(usage)
    }
}

impl Copies {
    /// A view that is passed twice is packed once, so that the kernel sees its own writes through both pointers.
    fn of(&mut self, view: &Array, is_written: bool) -> Result<&Array> {
        let index = self.0.iter().position(|copy| copy.view.is_same_view(view)).unwrap_or(self.0.len());
        if index == self.0.len() {
            view.compute()?;
            self.0.push(Copy { view: view.clone(), dense: computed(view.packed()?)?, is_written, before: None });
        }
        self.0[index].is_written |= is_written;
        Ok(&self.0[index].dense)
    }

    pub fn write_back(self, backend: &Backend) -> Result<()> {
        self.0.into_iter().filter(|copy| copy.is_written).try_for_each(|Copy { view, dense, before, .. }| {
            backend.runtime().untimed(|| match before {
                // Writing back all of it would undo what the kernel wrote through the other argument.
                Some(before) => assign_changes(&view, dense, before),
                None => view.assign(dense),
            })
        })
    }
}

fn assign_changes(view: &Array, after: Array, before: Array) -> Result<()> {
    // Bits are compared, since NaN equals nothing and -0 equals 0.
    let bits = DType::ALL.into_iter().find(|it| it.is_integer() && it.size() == view.dtype().size());
    let bits = |array: Array| array.view(bits.unwrap_or(DType::U8)).map(Term::from);
    let is_changed = view.backend().call("!=", [bits(after.clone())?, bits(before)?])?;
    view.assign(view.backend().select(is_changed.into(), after.into(), view.clone().into())?)
}
