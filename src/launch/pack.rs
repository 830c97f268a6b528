//! Filling in a launch's pointers: uploading lists, packing strided views and building tables of rows.

use super::convert::{Converted, Pointer, Target};
use super::copies::{Copies, Unwritable};
use crate::array::{self, Array, Backend};
use crate::base::{DType, Error, ErrorKind, Result};
use crate::kernel::{Compiled, Packed};
use crate::runtime::{Argument, Buffer, Effect, Passed, Use};
use std::{num::NonZeroU32, sync::Arc};

struct Packer<'a> {
    backend: &'a Arc<Backend>,
    packed: Packed,
    copies: Copies,
    written: smallvec::SmallVec<[&'a Array; 4]>,
}

/// What the kernel's code may write through one parameter, whatever its signature says.
#[derive(Clone, Copy)]
struct Writes {
    target: bool,
    /// Through pointers that it finds there.
    rows: bool,
}

pub fn pack<'a>(kernel: &Compiled, converted: Converted<'a>, backend: &'a Arc<Backend>) -> Result<(Packed, Copies)> {
    let arguments = Vec::with_capacity(converted.pointers.len());
    let packed = Packed { params: converted.bytes, arguments, textures: converted.textures, ..Packed::default() };
    let mut packer = Packer { backend, packed, copies: Copies::default(), written: Default::default() };
    let effects = kernel.effects();
    for (offset, pointer) in converted.pointers {
        let is_table = matches!(pointer.target, Target::Matrix(_) | Target::Table(_) | Target::Maps(_));
        let writes = effects.map_or(Writes { target: true, rows: true }, |effects| Writes {
            target: effects.param(offset).write,
            rows: is_table && effects.behind_param(offset).write,
        });
        let address = packer.place(pointer, Some(offset), writes)?;
        packer.packed.params[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
    }
    packer.copies.note_overlaps(&packer.written)?;
    Ok((packer.packed, packer.copies))
}

impl<'a> Packer<'a> {
    /// Gives the kernel what `pointer` points to, and returns its address.
    fn place(&mut self, pointer: Pointer<'a>, param_offset: Option<u32>, writes: Writes) -> Result<u64> {
        let Pointer { name, target, item_bytes, align, is_constant } = pointer;
        let mut argument = Argument::new(name, item_bytes);
        let mut skipped = 0;
        let usage = match target {
            Target::Null => Use::whole(&Buffer::null(), Effect::Read),
            Target::Array(array) => self.array(array, &mut argument, is_constant, writes.target)?,
            Target::Within(pointer) => {
                skipped = (pointer.position * pointer.whole.dtype().size()) as u64;
                let usage = self.array(&pointer.whole, &mut argument, is_constant, writes.target)?;
                argument.passed = Passed::Pointer { item: skipped / u64::from(item_bytes.max(1)) };
                usage
            }
            Target::Strided(view) => {
                let start = array::Pointer::to(view.clone())?;
                skipped = (start.position * view.dtype().size()) as u64;
                argument.passed = Passed::Pointer { item: start.position as u64 };
                argument.dtype = Some(view.dtype());
                self.written.extend(writes.target.then_some(view));
                if writes.target { start.whole.for_writing() } else { start.whole.for_reading() }?
            }
            Target::Texels { texels, number } => {
                argument.dtype = Some(texels.dtype());
                self.add(texels.for_reading()?, argument);
                return Ok(number as u64);
            }
            Target::Tensor(map) => {
                argument.dtype = Some(map.array.dtype());
                self.written.extend(writes.target.then_some(&map.array));
                if writes.target { map.for_writing(&argument.name) } else { map.array.for_reading() }?
            }
            Target::Maps(maps) => {
                let Converted { mut bytes, pointers, .. } = *maps;
                for (offset, pointer) in pointers {
                    let address = self.place(pointer, None, Writes { target: writes.rows, ..writes })?;
                    bytes[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
                }
                self.upload(&bytes, &argument.name, None)?
            }
            Target::Bytes(bytes, dtype) => {
                argument.dtype = dtype;
                self.upload(&bytes, &argument.name, writes.target.then_some(Unwritable::List))?
            }
            Target::Table(rows) => {
                let place = |row| self.place(row, None, Writes { target: writes.rows, ..writes });
                let addresses = rows.into_iter().map(place).collect::<Result<Vec<u64>>>()?;
                self.table(&addresses, &argument.name, writes)?
            }
            Target::Matrix(matrix) => {
                let mut of_rows = argument.clone();
                let elements = self.array(matrix, &mut of_rows, is_constant, writes.rows)?;
                check_alignment(&elements, 0, &argument.name, align)?;
                let rows = matrix.shape()[0] as u64;
                let row_bytes = elements.span.bytes / rows.max(1);
                let addresses: Vec<u64> = (0..rows).map(|row| elements.span.address + row * row_bytes).collect();
                let row_length = NonZeroU32::new((row_bytes / u64::from(item_bytes.max(1))) as u32);
                self.add(elements, Argument { row_length, passed: Passed::Whole, ..of_rows });
                argument.item_bytes = size_of::<u64>() as u32;
                self.table(&addresses, &argument.name, writes)?
            }
        };
        check_alignment(&usage, skipped, &argument.name, align)?;
        let address = usage.span.address + skipped;
        self.add(Use { param_offset, ..usage }, argument);
        Ok(address)
    }

    fn add(&mut self, usage: Use, argument: Argument) {
        self.packed.uses.push(usage);
        self.packed.arguments.push(argument);
    }

    fn table(&mut self, addresses: &[u64], name: &Arc<str>, writes: Writes) -> Result<Use> {
        self.upload(bytemuck::cast_slice(addresses), name, writes.target.then_some(Unwritable::RowPointers))
    }

    fn upload(&mut self, bytes: &[u8], name: &Arc<str>, watched_as: Option<Unwritable>) -> Result<Use> {
        let backend = self.backend;
        let copy = backend.runtime().untimed(|| Array::from_bytes(backend, DType::U8, &[bytes.len()], bytes))?;
        let Some(what) = watched_as else { return copy.for_reading() };
        self.copies.watch(&copy, name, what)?;
        copy.for_writing()
    }

    fn array(&mut self, array: &'a Array, argument: &mut Argument, is_constant: bool, is_written: bool) -> Result<Use> {
        if is_written {
            self.written.push(array);
        }
        argument.dtype = Some(array.dtype());
        if array.shape().len() > 1 {
            argument.shape = array.shape().iter().map(|length| *length as u64).collect();
        }
        let is_dense = array.is_dense();
        let dense = if is_dense { array } else { self.copies.pack(array, &argument.name, is_written)? };
        // An output counts as written even if it is not, so that a later report of its gaps can name this launch.
        let usage = if is_constant && !is_written { dense.for_reading() } else { dense.for_writing() }?;
        argument.passed = match is_dense {
            true if usage.span == usage.buffer.span() => Passed::Whole,
            true => Passed::Part,
            false => Passed::Packed,
        };
        Ok(usage)
    }
}

fn check_alignment(usage: &Use, skipped: u64, name: &str, align: u32) -> Result<()> {
    let address = usage.span.address + skipped;
    if address.is_multiple_of(align.max(1).into()) {
        return Ok(());
    }
    let offset = address - usage.buffer.address();
    let headline = format!("{name} must start at a multiple of {align} bytes, but this view starts at byte {offset}");
    Err(Error::new(ErrorKind::Argument, headline).note("start the view elsewhere, or pass a .copy()"))
}
