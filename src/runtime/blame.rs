//! A faulty access, in terms of the array or the variable that it was meant for.

use super::caller::{Argument, Caller};
use super::work::Entry;
use crate::base::text::count;
use crate::base::{Access, ErrorKind, Owner, Space};
use crate::compile::{CType, Declaration, Field};
use crate::device::Span;

/// Memory as the kernel's source sees it.
pub struct Named {
    name: String,
    form: Form,
    /// Of a variable, where it is known.
    ty: Option<CType>,
}

enum Form {
    /// `inner` has the lengths of all axes but the first.
    Elements {
        item_bytes: u64,
        inner: Vec<u64>,
    },
    Scalar,
    /// A struct, or a variable whose type is not known.
    Bytes,
}

impl Named {
    pub fn of(argument: &Argument) -> Self {
        let inner = argument.row_length.iter().map(|length| length.get().into()).collect();
        let item_bytes = argument.item_bytes.into();
        Self {
            name: argument.name.to_string(),
            form: if item_bytes == 0 { Form::Bytes } else { Form::Elements { item_bytes, inner } },
            ty: None,
        }
    }

    fn list(name: &str, item_bytes: u64) -> Self {
        Self { name: name.into(), form: Form::Elements { item_bytes, inner: Vec::new() }, ty: None }
    }

    fn variable(symbol: &str, entry: Option<&Entry>) -> Self {
        let declaration = entry.and_then(|entry| Some(entry.caller.as_ref()?.kernel.code.declaration(symbol)));
        let Declaration { name, ty } = declaration.unwrap_or_else(|| Declaration { name: symbol.into(), ty: None });
        let form = match &ty {
            Some(CType::Array { of, .. }) => {
                let (mut item, mut inner) = (of, Vec::new());
                while let CType::Array { of, length } = &**item {
                    inner.push(u64::from(*length).max(1));
                    item = of;
                }
                Form::Elements { item_bytes: item.size().into(), inner }
            }
            None | Some(CType::Struct { .. } | CType::Opaque { .. }) => Form::Bytes,
            Some(_) => Form::Scalar,
        };
        Self { name, form, ty }
    }

    /// The item at `index` from its start, as the kernel would write it.
    pub fn spell(&self, index: i64) -> String {
        let name = &self.name;
        match &self.form {
            Form::Elements { inner, .. } if index < 0 => format!("{name}{}[{index}]", "[0]".repeat(inner.len())),
            Form::Elements { inner, .. } => {
                let (mut rest, mut subscripts) = (index as u64, String::new());
                for length in inner.iter().rev() {
                    subscripts.insert_str(0, &format!("[{}]", rest % length));
                    rest /= length;
                }
                format!("{name}[{rest}]{subscripts}")
            }
            Form::Scalar if index == 0 => name.clone(),
            Form::Scalar | Form::Bytes => format!("byte {index} of {name}"),
        }
    }
}

/// An access, with the memory that it is blamed on.
pub struct Blame {
    /// `None` for an address that belongs to nothing.
    owner: Option<Named>,
    pub access: Access,
    owner_bytes: u64,
    is_null: bool,
}

impl Blame {
    pub fn of(access: &Access, entry: Option<&Entry>) -> Self {
        let mut access = access.clone();
        if access.owner == Owner::Unknown
            && let Some((index, span)) = entry
                .and_then(|entry| Span::nearest(entry.touches.iter().map(|touch| touch.span), access.offset as u64))
        {
            access.owner = Owner::Region(index as u32);
            access.offset = access.offset.wrapping_sub(span.address as i64);
        }
        let (owner, owner_bytes, is_null) = match &access.owner {
            Owner::Region(index) => {
                let argument = entry.and_then(|entry| entry.caller.as_ref()?.arguments.get(*index as usize));
                let span = entry.and_then(|entry| entry.touches.get(*index as usize)).map(|touch| touch.span);
                (argument.map(Named::of), span.map_or(0, |span| span.bytes), span.is_some_and(|span| span.address == 0))
            }
            Owner::Variable { name, bytes } | Owner::DynamicShared { name, bytes } => {
                (Some(Named::variable(name, entry)), *bytes, false)
            }
            Owner::Pointer { name, item_bytes, start, bytes } => {
                (Some(Named::list(name, (*item_bytes).into())), bytes.saturating_sub(*start), false)
            }
            Owner::Part { name, length } => (Some(Named::list(name, 1)), *length, false),
            Owner::Frame { .. } | Owner::Unknown => (None, 0, false),
        };
        Self { owner, access, owner_bytes, is_null }
    }

    pub fn is_near_named_memory(&self) -> bool {
        self.owner.is_some() && !self.is_null
    }

    fn item_bytes(&self) -> u64 {
        match self.owner.as_ref().map(|owner| &owner.form) {
            Some(Form::Elements { item_bytes, .. }) => (*item_bytes).max(1),
            _ => 1,
        }
    }

    pub fn length(&self) -> u64 {
        self.owner_bytes / self.item_bytes()
    }

    pub fn index(&self) -> i64 {
        self.access.offset.div_euclid(self.item_bytes() as i64)
    }

    /// A wide access may start inside the array and end past it.
    pub fn first_index_outside(&self) -> i64 {
        if self.index() < 0 { self.index() } else { self.index().max(self.length() as i64) }
    }

    pub fn spelt(&self, index: i64) -> String {
        let offset = self.access.offset;
        match (&self.owner, &self.access.owner, self.access.space) {
            (Some(named), ..) => named.spell(index),
            (None, Owner::Frame { .. }, _) => format!("byte {offset} of its local arrays"),
            (None, Owner::Region(_), _) => format!("byte {offset} of an array"),
            (None, _, Space::Shared) => format!("shared memory at {offset:#x}"),
            (None, _, Space::Local) => format!("local memory at {offset:#x}"),
            (None, ..) => format!("address {offset:#x}"),
        }
    }

    /// As [`Self::spelt`], and on through a variable's structs.
    pub fn spelt_to_the_member(&self) -> String {
        let Some(Named { name, ty: Some(whole), .. }) = &self.owner else { return self.spelt(self.index()) };
        let (mut text, mut ty, mut offset) = (name.clone(), whole, self.access.offset);
        loop {
            match ty {
                CType::Array { of, .. } => {
                    let size = i64::from(of.size().max(1));
                    (text, ty, offset) = (format!("{text}[{}]", offset / size), of, offset % size);
                }
                CType::Struct { fields, .. } => {
                    let holds =
                        |field: &&Field| (0..field.ty.size().into()).contains(&(offset - i64::from(field.offset)));
                    let Some(field) = fields.iter().find(holds) else { return format!("a part of {text}") };
                    (text, ty, offset) =
                        (format!("{text}.{}", field.name), &field.ty, offset - i64::from(field.offset));
                }
                _ => return text,
            }
        }
    }

    /// The name that its subscripts follow in the source.
    pub fn last_name(&self) -> Option<&str> {
        self.owner.as_ref()?.name.rsplit('.').next()?.split('[').next()
    }

    /// The first subscript of the item at `index`, and how many values that may take.
    pub fn outer_subscript(&self, index: i64) -> (i64, u64) {
        let row = match self.owner.as_ref().map(|owner| &owner.form) {
            Some(Form::Elements { inner, .. }) => inner.iter().product(),
            _ => 1,
        };
        (index.div_euclid(row as i64), self.length() / row)
    }

    /// Where a kernel's flat index lies in an array of several axes.
    pub fn in_shape(&self, kind: ErrorKind, caller: &Caller) -> Option<String> {
        let Owner::Region(region) = self.access.owner else { return None };
        let argument = caller.arguments.get(region as usize).filter(|argument| argument.row_length.is_none())?;
        let index = if kind == ErrorKind::OutOfBounds { self.first_index_outside() } else { self.index() };
        let (element, lengths) =
            (argument.in_shape(index.try_into().ok()?)?, argument.shape.iter().map(u64::to_string));
        Some(format!("{} is {element} in its shape of {}", self.spelt(index), lengths.collect::<Vec<_>>().join(" × ")))
    }

    pub fn overrun(&self) -> String {
        let element = self.spelt(self.first_index_outside());
        match (&self.owner, &self.access.owner) {
            (Some(Named { name, .. }), _) if self.is_null => format!("{element}, but {name} is a null pointer"),
            (Some(Named { name, form, .. }), _) => format!("{element}, but {name} has {}", self.extent(form)),
            (None, Owner::Frame { bytes }) => format!("{element}, which have {}", count(*bytes, "byte")),
            (None, _) => format!("{element}, which is outside all memory that it was given"),
        }
    }

    fn extent(&self, form: &Form) -> String {
        match form {
            Form::Elements { inner, .. } if inner.is_empty() => count(self.length(), "element"),
            Form::Elements { inner, .. } => {
                let first = inner.iter().fold(self.length(), |rest, length| rest / length);
                format!("{} elements", inner.iter().fold(first.to_string(), |text, next| format!("{text} × {next}")))
            }
            Form::Scalar | Form::Bytes => count(self.owner_bytes, "byte"),
        }
    }
}
