//! Values as the C++ types that they are given for. Nothing here touches the device, so a refusal costs nothing.

use super::Value;
use super::accessor::Accessor;
use super::pointee::{BITS_OF_FLOATS, accepts, cure, dtype_of, has_padding, holds_tensor_maps, wanted_dtype};
use super::small_floats::{Format, format_of, holds_other_floats};
use crate::array::{Array, list_type};
use crate::base::text::{count, listing};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::compile::{CType, Field};
use crate::device::TextureArgument;
use crate::kernel::{Compiled, describe};
use smallvec::SmallVec;
use std::{fmt, sync::Arc};

/// Bytes in C++'s layout, with the pointers among them still to be filled in.
#[derive(Default)]
pub struct Converted<'a> {
    pub bytes: SmallVec<[u8; 128]>,
    pub pointers: Vec<(u32, Pointer<'a>)>,
    pub textures: Vec<TextureArgument>,
    /// How far numbers are from the types that they would have in C++, for choosing among overloads.
    pub distance: u32,
}

pub struct Pointer<'a> {
    pub name: Arc<str>,
    pub target: Target<'a>,
    pub item_bytes: u32,
    pub align: u32,
    pub is_constant: bool,
}

pub enum Target<'a> {
    Null,
    Array(&'a Array),
    Within(&'a crate::array::Pointer),
    /// A view where it lies, for an accessor, which has its strides.
    Strided(&'a Array),
    /// From a list or a string, to be uploaded.
    Bytes(Vec<u8>, Option<DType>),
    /// A table of pointers to the rows of a matrix.
    Matrix(&'a Array),
    /// A table of these pointers.
    Table(Vec<Pointer<'a>>),
    /// What a tensor map describes, where it lies. The map starts with its address.
    Tensor(&'a crate::array::TensorMap),
    /// Values with tensor maps among them, to be uploaded.
    Maps(Box<Converted<'a>>),
    /// What a texture object reads. The parameter holds its number in the launch, and no address.
    Texels {
        texels: &'a Array,
        number: usize,
    },
}

/// What a value is given for: `p`, `p.out`, `rows[2]`.
#[derive(Clone, Copy)]
pub enum Path<'p> {
    Root(&'p Arc<str>),
    Member(&'p Path<'p>, &'p str),
    Item(&'p Path<'p>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root(name) => f.write_str(name),
            Self::Member(outer, name) => write!(f, "{outer}.{name}"),
            Self::Item(outer, index) => write!(f, "{outer}[{index}]"),
        }
    }
}

impl Path<'_> {
    fn shared(self) -> Arc<str> {
        if let Self::Root(name) = self { name.clone() } else { self.to_string().into() }
    }

    fn refuse(self, wanted: impl fmt::Display, got: &Value) -> Error {
        Error::new(ErrorKind::Argument, format!("{self} takes {wanted}, but got {}", got.describe()))
    }

    fn complain(self, complaint: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Argument, format!("{self} {complaint}"))
    }
}

pub fn arguments<'a>(kernel: &Compiled, values: &'a [Value]) -> Result<Converted<'a>> {
    let signature = &kernel.signature;
    let mut converted = Converted::of_size(signature.params_bytes as usize);
    converted.pointers.reserve_exact(values.len());
    let required = signature.params.len() - signature.defaults.len();
    let result = if (required..=signature.params.len()).contains(&values.len()) {
        let defaulted = signature.params.iter().zip(&kernel.param_names).skip(required).zip(&signature.defaults);
        for ((param, name), bytes) in defaulted.skip(values.len() - required) {
            converted.put_default(param, bytes, Path::Root(name))?;
        }
        signature
            .params
            .iter()
            .zip(&kernel.param_names)
            .zip(values)
            .try_for_each(|((param, name), value)| converted.put(&param.ty, value, param.offset, Path::Root(name)))
    } else {
        let wanted = count(signature.params.len() as u64, "argument");
        let wanted = if signature.defaults.is_empty() { wanted } else { format!("{required} to {wanted}") };
        let missing = kernel.param_names.get(values.len()..required).map(|names| format!("add {}", listing(names)));
        Err(Error::new(ErrorKind::Argument, format!("{} takes {wanted}, but got {}", signature.name, values.len()))
            .notes(missing))
    };
    result.map(|()| converted).map_err(|error| error.note(format!("the kernel is {}", describe(signature))))
}

impl<'a> Converted<'a> {
    pub fn of_size(bytes: usize) -> Self {
        Self { bytes: SmallVec::from_elem(0, bytes), ..Self::default() }
    }

    /// A pointer's default is always null.
    fn put_default(&mut self, param: &Field, bytes: &[u8], path: Path) -> Result<()> {
        if matches!(param.ty, CType::Pointer { .. }) {
            return self.put(&param.ty, const { &Value::Null }, param.offset, path);
        }
        self.bytes[param.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    pub fn put(&mut self, ty: &CType, value: &'a Value, at: u32, path: Path) -> Result<()> {
        match (ty, value) {
            (CType::Number(dtype) | CType::Enum { dtype, .. }, &Value::Number(number)) => {
                self.put_number(*dtype, number, at, path)
            }
            (CType::Char, &Value::Number(number)) => self.put_number(DType::I8, number, at, path),
            (CType::Enum { dtype, values }, _) => {
                let named = values.iter().find(|(name, _)| matches!(value, Value::Text(text) if text == name));
                let names = || listing(&values.iter().map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>());
                let (_, number) = named.ok_or_else(|| path.refuse(format!("a number or one of {}", names()), value))?;
                self.put_number(*dtype, Scalar::Int(*number), at, path)
            }
            (CType::Number(_) | CType::Char, Value::Array(_)) => {
                Err(path.refuse("a number", value).note("are the arguments in order? One element is a[0]"))
            }
            (CType::Number(_) | CType::Char, _) => Err(path.refuse("a number", value)),
            (CType::Pointer { to, constant }, _) => {
                self.pointers.push((at, pointer(to, *constant, value, path)?));
                Ok(())
            }
            (CType::Array { of, length }, Value::List(items)) if items.len() == *length as usize => {
                self.put_items(of, items, at, path)
            }
            (CType::Array { length, .. }, _) => {
                Err(path.refuse(format!("a list of {}", count(*length, "item")), value))
            }
            (CType::Struct { name, .. }, &Value::Number(number)) if let Some(format) = format_of(ty) => {
                let Format::One(dtype) = format else {
                    return Err(path
                        .complain(format!("is a {name}, which numbers are not converted to"))
                        .note(BITS_OF_FLOATS));
                };
                self.put_number(dtype, number, at, path)
            }
            (CType::Struct { .. }, _)
                if let Some(accessor) = Accessor::of(ty).filter(|_| !matches!(value, Value::Map(_))) =>
            {
                self.put_accessor(&accessor, value, at, path)
            }
            (CType::Struct { name, .. }, Value::List(_)) if format_of(ty).is_some() => {
                Err(path.refuse(format!("a number for its {name}"), value))
            }
            (CType::Struct { name, fields, .. }, _) => self.put_struct(name, fields, value, at, path),
            (CType::Texture, Value::Texture(texture)) => {
                self.textures.push(TextureArgument { param_offset: at, texture: texture.description });
                let target = Target::Texels { texels: &texture.texels, number: self.textures.len() };
                let item_bytes = texture.texels.dtype().size() as u32;
                self.pointers
                    .push((at, Pointer { name: path.shared(), target, item_bytes, align: 1, is_constant: true }));
                Ok(())
            }
            (CType::Texture, _) => {
                Err(path.refuse("a texture object", value).note("texture(a) makes one from an array"))
            }
            (CType::TensorMap, Value::TensorMap(map)) => {
                let bytes: &[u8] = bytemuck::cast_slice(&map.descriptor);
                self.bytes[at as usize..][..bytes.len()].copy_from_slice(bytes);
                let (target, item_bytes) = (Target::Tensor(map), map.array.dtype().size() as u32);
                self.pointers
                    .push((at, Pointer { name: path.shared(), target, item_bytes, align: 1, is_constant: true }));
                Ok(())
            }
            (CType::TensorMap, _) => {
                Err(path.refuse("a tensor map", value).note("tensor_map(a, box) makes one from an array"))
            }
            (CType::Opaque { what, .. }, _) => {
                Err(path.complain(format!("is {what}, which a script cannot supply yet")))
            }
            (CType::Void, _) => Err(path.complain("has no type that a script can supply")),
        }
    }

    pub fn put_items(&mut self, ty: &CType, items: &'a [Value], at: u32, path: Path) -> Result<()> {
        let place = |index: usize| at + index as u32 * ty.size();
        items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| self.put(ty, item, place(index), Path::Item(&path, index)))
    }

    fn put_number(&mut self, dtype: DType, number: Scalar, at: u32, path: Path) -> Result<()> {
        let bits = number.to_bits(dtype).ok_or_else(|| misfit(dtype, number, path))?;
        self.bytes[at as usize..][..dtype.size()].copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        let natural = list_type(&[number]);
        self.distance += u32::from(dtype != natural) + 2 * u32::from(dtype.is_float() != natural.is_float());
        Ok(())
    }

    fn put_accessor(&mut self, accessor: &Accessor, value: &'a Value, at: u32, path: Path) -> Result<()> {
        let Accessor { data, sizes, strides, rank, most_axes } = *accessor;
        let axes = if most_axes == 1 { "1 axis".into() } else { format!("{most_axes} axes") };
        let wanted = if rank.is_some() { format!("an array of up to {axes}") } else { format!("an array of {axes}") };
        let Value::Array(array) = value else { return Err(path.refuse(wanted, value)) };
        let shape = array.shape();
        if shape.len() > most_axes || (shape.len() < most_axes && rank.is_none()) {
            return Err(path.complain(format!("takes {wanted}, but got the shape {shape:?}")));
        }
        let (CType::Pointer { to, constant }, Some(index)) = (&data.ty, dtype_of(&sizes.ty)) else {
            return Err(path.complain("has no type that a script can supply"));
        };
        if to.size() as usize != array.dtype().size() && accepts(to, array.dtype()) {
            return Err(path.complain(format!(
                "is an accessor of {}, which is not one element of an array",
                data.type_name.trim_end_matches('*')
            )));
        }
        let pointer = pointer(to, *constant, value, path)?;
        let target = if array.is_dense() { Target::Array(array) } else { Target::Strided(array) };
        self.pointers.push((at + data.offset, Pointer { target, ..pointer }));
        for (axis, (&length, &stride)) in shape.iter().zip(array.strides()).enumerate() {
            // A subscript is multiplied by its stride in the index's type. Size_t wraps as it should.
            let farthest = Scalar::Int((length.max(1) as i128 - 1) * stride as i128);
            let signed = if index == DType::U64 { DType::I64 } else { index };
            if farthest.to_bits(signed).is_none() {
                let complaint =
                    format!("counts in {index}, and axis {axis} of this array reaches the offset {farthest}");
                return Err(path.complain(complaint).note("use a PackedTensorAccessor64"));
            }
            let place = at + (axis * index.size()) as u32;
            self.put_number(signed, Scalar::Int(length as i128), place + sizes.offset, path)?;
            self.put_number(signed, Scalar::Int(stride as i128), place + strides.offset, path)?;
        }
        rank.map_or(Ok(()), |rank| {
            self.put_number(DType::I32, Scalar::Int(shape.len() as i128), at + rank.offset, path)
        })
    }

    fn put_struct(&mut self, name: &str, fields: &[Field], value: &'a Value, at: u32, path: Path) -> Result<()> {
        static ONE: Value = Value::Number(Scalar::Int(1));
        let names = || listing(&fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>());
        // As in C++, the sides of a dim3 that are left out are 1.
        let default = (name == "dim3").then_some(&ONE);
        let given: SmallVec<[Option<&Value>; 8]> = match value {
            Value::Number(_) if default.is_some() => SmallVec::from_elem(Some(value), 1),
            Value::Null if fields.is_empty() => SmallVec::new(),
            Value::List(items) if items.len() <= fields.len() => items.iter().map(Some).collect(),
            Value::Map(members) => {
                if let Some((key, _)) = members.iter().find(|(key, _)| fields.iter().all(|field| field.name != *key)) {
                    return Err(path.complain(format!("has no field {key}")).note(format!("a {name} has {}", names())));
                }
                let member = |field: &Field| members.iter().find(|(key, _)| *key == field.name).map(|(_, value)| value);
                fields.iter().map(member).collect()
            }
            _ => return Err(path.refuse(format!("a {name}: a list or a map of {}", names()), value)),
        };
        fields.iter().enumerate().try_for_each(|(index, field)| {
            let path = Path::Member(&path, &field.name);
            let value = given.get(index).copied().flatten().or(default);
            let value = value.ok_or_else(|| path.complain("is missing").note(format!("a {name} has {}", names())))?;
            self.put(&field.ty, value, at + field.offset, path)
        })
    }
}

fn misfit(dtype: DType, number: Scalar, path: Path) -> Error {
    let error = path.complain(format!("is of type {dtype}, and {number} does not fit that"));
    match (dtype.integer_range(), number.whole()) {
        (Some(_), None) => error.note("round it first, as with to_int(x), or make the parameter a float"),
        (Some(range), _) => error.note(format!("{dtype} holds {} to {}", range.start(), range.end())),
        (None, _) if dtype == DType::F8E4M3 => error.note("f8e4m3 holds -448 to 448"),
        (None, _) => error.note("it would become infinite"),
    }
}

fn pointer<'a>(to: &CType, is_constant: bool, value: &'a Value, path: Path) -> Result<Pointer<'a>> {
    // The usual case, for which the tests below would take a twentieth of a launch.
    if let (&CType::Number(dtype), Value::Array(array)) = (to, value)
        && dtype == array.dtype()
    {
        let (target, item_bytes) = (Target::Array(array), dtype.size() as u32);
        return Ok(Pointer { name: path.shared(), target, item_bytes, align: item_bytes, is_constant });
    }
    let made = |target, to: &CType, is_constant| {
        let item_bytes = match (&target, to) {
            (Target::Array(array), CType::Void) => array.dtype().size() as u32,
            (Target::Within(pointer), CType::Void) => pointer.whole.dtype().size() as u32,
            _ => to.size(),
        };
        Ok(Pointer { name: path.shared(), target, item_bytes, align: to.align(), is_constant })
    };
    match (to, value) {
        (_, Value::Null) => made(Target::Null, to, is_constant),
        (CType::Void, Value::TensorMap(_)) => pointer(&CType::TensorMap, is_constant, value, path),
        // An array of bytes is room for the maps that a kernel makes itself.
        _ if holds_tensor_maps(to) && !matches!(value, Value::Array(array) if array.dtype() == DType::U8) => {
            let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
            let mut converted = Converted::of_size(items.len() * to.size() as usize);
            match value {
                Value::List(_) => converted.put_items(to, items, 0, path),
                _ => converted.put(to, value, 0, path),
            }?;
            converted.refuse_textures()?;
            made(Target::Maps(Box::new(converted)), to, true)
        }
        (CType::Texture, _) => {
            Err(path.complain("points to texture objects, and a script can pass those only by value"))
        }
        (CType::Opaque { what, .. }, _) => {
            Err(path.complain(format!("points to {what}, which a script cannot supply yet")))
        }
        (CType::Pointer { to, constant }, Value::Array(matrix)) if matrix.shape().len() >= 2 => {
            check_array(to, matrix, matrix.shape()[1..].iter().product(), path)?;
            made(Target::Matrix(matrix), to, *constant)
        }
        (CType::Pointer { to: inner, constant }, Value::List(rows)) => {
            let row = |(index, row)| pointer(inner, *constant, row, Path::Item(&path, index));
            made(Target::Table(rows.iter().enumerate().map(row).collect::<Result<_>>()?), to, true)
        }
        (CType::Pointer { .. }, _) => Err(path
            .refuse("a 2-D array or a list of arrays", value)
            .note("it points to row pointers, which are built for you: try a.reshape([rows, columns])")),
        (_, Value::Array(array)) => {
            check_array(to, array, array.size(), path)?;
            made(Target::Array(array), to, is_constant)
        }
        (_, Value::Pointer(pointer)) => {
            check_array(to, &pointer.whole, 0, path)?;
            made(Target::Within(pointer), to, is_constant)
        }
        (CType::Char, Value::Text(text)) if is_constant => {
            made(Target::Bytes([text.as_bytes(), &[0]].concat(), dtype_of(to)), to, true)
        }
        (CType::Void, Value::List(_)) => Err(path.refuse("an array", value).note("gpu(list) makes one")),
        (_, Value::List(_)) if is_constant => made(Target::Bytes(elements(to, value, path)?, dtype_of(to)), to, true),
        (_, Value::List(_)) if holds_other_floats(to) => {
            Err(path.refuse(format!("an array of {}", wanted_dtype(to)), value).note(BITS_OF_FLOATS))
        }
        (_, Value::List(_)) => Err(path.refuse(format!("an array of {}", wanted_dtype(to)), value).note(format!(
            "it is not const, and a list would not see what the kernel writes: pass gpu(list, \"{}\")",
            wanted_dtype(to)
        ))),
        _ => Err(path
            .refuse(format!("an array of {}", wanted_dtype(to)), value)
            .note("are the arguments in order? gpu([x]) puts a number into an array")),
    }
}

/// `row` is the number of elements behind each pointer.
fn check_array(to: &CType, array: &Array, row: usize, path: Path) -> Result<()> {
    let (dtype, wanted) = (array.dtype(), wanted_dtype(to));
    if !accepts(to, dtype) {
        return Err(path.refuse(format!("an array of {wanted}"), &Value::Array(array.clone())).note(cure(to, dtype)));
    }
    let size = (to.size() as usize).max(1);
    if !(row * dtype.size()).is_multiple_of(size) {
        let each = count((size / dtype.size()) as u64, "element");
        return Err(path.complain(format!("points to items of {each} each, and {row} is not a multiple of that")));
    }
    Ok(())
}

/// A list as consecutive values of `ty`: its numbers in order, or one struct for each item.
pub fn elements(ty: &CType, list: &Value, path: Path) -> Result<Vec<u8>> {
    // Numbers that are grouped by struct have none for its padding.
    let is_grouped = matches!(list, Value::List(items) if matches!(items.first(), Some(Value::List(_))));
    let numbers = list.numbers().filter(|_| !(is_grouped && has_padding(ty)));
    if let Some(numbers) = numbers.as_ref().filter(|_| is_grouped && format_of(ty).is_some()) {
        return elements(ty, &Value::List(numbers.iter().copied().map(Value::Number).collect()), path);
    }
    let converted = match (dtype_of(ty).zip(numbers).filter(|_| !holds_other_floats(ty)), list) {
        (Some((dtype, numbers)), _) if (numbers.len() * dtype.size()).is_multiple_of(ty.size() as usize) => {
            let mut converted = Converted::of_size(numbers.len() * dtype.size());
            for (index, number) in numbers.into_iter().enumerate() {
                converted.put_number(dtype, number, (index * dtype.size()) as u32, Path::Item(&path, index))?;
            }
            converted
        }
        (_, Value::List(items)) => {
            let mut converted = Converted::of_size(items.len() * ty.size() as usize);
            converted.put_items(ty, items, 0, path).map(|()| converted)?
        }
        _ => return Err(path.refuse("a list", list)),
    };
    converted.without_pointers()
}

impl Converted<'_> {
    fn refuse_textures(&self) -> Result<()> {
        let texture = self.pointers.iter().find(|(_, pointer)| matches!(pointer.target, Target::Texels { .. }));
        texture.map_or(Ok(()), |(_, Pointer { name, .. })| {
            Err(Path::Root(name).complain("is a texture object, which only a kernel's parameters can hold"))
        })
    }

    /// Only a launch's own parameters can hold arrays, since the launch must know all memory that its kernel reaches.
    pub fn without_pointers(self) -> Result<Vec<u8>> {
        self.refuse_textures()?;
        match self.pointers.iter().find(|(_, pointer)| !matches!(pointer.target, Target::Null)) {
            Some((_, Pointer { name, target: Target::Tensor(_), .. })) => Err(Path::Root(name)
                .complain("is a tensor map, which only a kernel's arguments can hold")
                .note("pass it as a const __grid_constant__ CUtensorMap, or as a const CUtensorMap*")),
            Some((_, pointer)) => Err(Path::Root(&pointer.name)
                .complain("is a pointer, and here a script can only make it null, with ()")
                .note("pass the array to the kernel as a parameter")),
            None => Ok(self.bytes.into_vec()),
        }
    }
}
