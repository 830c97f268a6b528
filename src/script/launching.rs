//! Launching kernels.
#![expect(clippy::too_many_arguments, reason = "Rhai has no variadic functions")]

use super::argument::{Exactly, Options, describe, expected, scalar};
use super::arrays::convert::to_scalar;
use super::kernels::BoundKernel;
use super::{Call, FromScript, chevrons};
use crate::array::{Array, Pointer, TensorMap, Texture};
use crate::base::{Result, Scalar};
use crate::fail;
use crate::kernel::Geometry;
use crate::launch::{self, Request, Value};
use rhai::Dynamic;
use smallvec::SmallVec;

/// Lists and maps in an argument nest at most this deep.
const DEEPEST: usize = 32;

/// An argument that may be left out, for which `()` is a value like any other.
struct Slot(Option<Value>);

impl FromScript for Slot {
    fn from_script(value: Dynamic) -> Result<Self> {
        Value::from_script(value).map(|value| Self(Some(value)))
    }

    fn missing() -> Option<Self> {
        Some(Self(None))
    }
}

impl FromScript for Value {
    fn from_script(value: Dynamic) -> Result<Self> {
        to_value(value, 0)
    }
}

fn to_value(value: Dynamic, depth: usize) -> Result<Value> {
    if depth > DEEPEST {
        fail!(Argument, "a kernel's argument cannot nest lists and maps more than {DEEPEST} deep");
    }
    let value = match value.try_cast_result::<Array>() {
        Ok(array) => return Ok(Value::Array(array)),
        Err(other) => other,
    };
    let inner = |item| to_value(item, depth + 1);
    Ok(match to_scalar(&value).or_else(|| value.as_char().ok().map(|c| Scalar::Int(u32::from(c).into()))) {
        Some(number) => Value::Number(number),
        None if value.is_unit() => Value::Null,
        None if value.is_string() => Value::Text(value.cast()),
        None if value.is_array() => {
            super::show::check_text_size(&value)?;
            Value::List(value.cast::<rhai::Array>().into_iter().map(inner).collect::<Result<_>>()?)
        }
        None if value.is_map() => {
            let fields =
                value.cast::<rhai::Map>().into_iter().map(|(name, field)| Ok((name.to_string(), inner(field)?)));
            Value::Map(fields.collect::<Result<_>>()?)
        }
        None if value.is::<Pointer>() => Value::Pointer(Box::new(value.cast())),
        None if value.is::<Texture>() => Value::Texture(Box::new(value.cast())),
        None if value.is::<TensorMap>() => Value::TensorMap(Box::new(value.cast())),
        None => Value::Other(describe(&value)),
    })
}

/// A grid, a block or a cluster.
pub struct Sides(pub [i64; 3]);

impl FromScript for Sides {
    fn from_script(value: Dynamic) -> Result<Self> {
        if let Ok(side) = value.as_int() {
            return Ok(Self([side, 1, 1]));
        }
        let side = |side: Dynamic| {
            let is_fraction = side.is_float();
            i64::from_script(side).map_err(|error| error.notes(is_fraction.then(|| "cdiv(n, block) rounds up".into())))
        };
        let mut sides = [1; 3];
        match value.as_array_ref() {
            Ok(list) if (1..=3).contains(&list.len()) => {
                for (place, given) in sides.iter_mut().zip(list.iter()) {
                    *place = side(given.clone())?;
                }
            }
            Err(_) if scalar(&value).is_some() => sides[0] = side(value.clone())?,
            _ => return Err(expected("a number, or a list of one to three", &value)),
        }
        Ok(Self(sides))
    }
}

impl super::Value for Pointer {
    const NAME: &'static str = "Pointer";

    fn text(&self) -> Result<String> {
        Ok(self.summary())
    }

    fn summary(&self) -> String {
        format!("a pointer to element {} of {}", self.position, self.whole.summary())
    }
}

functions!(
    types(Pointer);

    /// Starts a kernel, and returns without waiting for it. `k<<<grid, block, smem>>>(a, b)` is the same.
    ///
    /// `grid` and `block` are each a number or a list of up to three. `arguments` is a list, which follows any that are
    /// bound. The options are `smem`, the bytes of dynamic shared memory; `cluster`, the blocks in a cluster, given
    /// as `grid` is; and `check: false`, which runs the kernel exactly as compiled.
    ///
    /// ```rhai
    /// let bump = kernel("__global__ void bump(int* x, int by) { x[threadIdx.x] += by; }");
    /// let x = zeros(2, "i32");
    /// launch(bump, 1, 2, [x, 1]);
    /// bump<<<1, 2>>>(x, 10);
    /// assert_eq(x, [11, 11]);
    /// ```
    #[script("launch")]
    fn launch_kernel(
        call: &Call,
        kernel: BoundKernel,
        grid: Sides,
        block: Sides,
        arguments: Option<Dynamic>,
        options: Option<Options>,
    ) -> Result<()> {
        let (arguments, mut options) = match (arguments, options) {
            (Some(map), None) if map.is_map() => (vec![], Options::from_script(map)?),
            (None, options) => (vec![], options.unwrap_or_default()),
            (Some(list), options) => {
                let list =
                    list.try_cast_result().map_err(|other| expected("a list of arguments, such as [a, b, n]", &other));
                (list?, options.unwrap_or_default())
            }
        };
        let (smem, check) = (options.take("smem")?, options.take("check")?);
        let cluster = options.take("cluster")?.map(|Sides(sides)| sides);
        options.finish()?;
        start(
            call,
            &kernel,
            Geometry { grid: grid.0, block: block.0, cluster, dynamic_smem: smem.unwrap_or(0) },
            arguments,
            check,
        )
    }

    #[script("<<")]
    fn launch_with_chevrons(call: &Call, kernel: BoundKernel, written: Exactly<rhai::Array>) -> Result<()> {
        let chevrons::Launch { grid, block, smem, arguments } = chevrons::Launch::unpack(written.0)?;
        let sides = |sides, what| Sides::from_script(sides).map_err(|error| error.note(format!("that is the {what}")));
        let (grid, block) = (sides(grid, "grid")?.0, sides(block, "block")?.0);
        let smem =
            smem.map(u64::from_script).transpose().map_err(|error| error.note("that is the bytes of shared memory"));
        start(call, &kernel, Geometry { grid, block, cluster: None, dynamic_smem: smem?.unwrap_or(0) }, arguments, None)
    }

    /// The kernel with its first arguments filled in, for `launch(k.bind(c, a, b), grid, block)`. It takes up to 15 a call.
    ///
    /// ```rhai
    /// let put = kernel("__global__ void put(int* x, int value) { *x = value; }");
    /// let x = zeros(1, "i32");
    /// launch(put.bind(x, 5), 1, 1);
    /// assert_eq(x, [5]);
    /// ```
    fn bind(
        _: &Call,
        kernel: BoundKernel,
        a: Slot,
        b: Slot,
        c: Slot,
        d: Slot,
        e: Slot,
        f: Slot,
        g: Slot,
        h: Slot,
        i: Slot,
        j: Slot,
        k: Slot,
        l: Slot,
        m: Slot,
        n: Slot,
        o: Slot,
    ) -> Result<BoundKernel> {
        let more = [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o].into_iter().filter_map(|slot| slot.0);
        Ok(BoundKernel { arguments: kernel.arguments.iter().cloned().chain(more).collect(), ..kernel })
    }

    /// `array + offset` as in C, for a kernel's parameter. The offset counts elements, from a view's first.
    ///
    /// A view that is passed by itself is all that the kernel may reach, and a strided one is packed densely. A pointer
    /// is never packed, and the kernel may reach all of the array that the view is of.
    ///
    /// ```rhai
    /// let corner = kernel("__global__ void corner(int* o, const int* x, int row) { *o = x[-1] + x[row]; }");
    /// let inner = arange(12).reshape([3, 4])[[1.., 1..]];
    /// let o = empty(1, "i32");
    /// corner<<<1, 1>>>(o, pointer(inner), inner.strides[0]);
    /// assert_eq(o, [4 + 9]);
    /// ```
    fn pointer(_: &Call, array: Array, offset: Option<i64>) -> Result<Pointer> {
        Pointer::to(array)?.moved(offset.unwrap_or(0))
    }

    #[script("pointer")]
    fn move_pointer(_: &Call, pointer: Pointer, offset: i64) -> Result<Pointer> {
        pointer.moved(offset)
    }

    /// `n / by`, rounded up: how many blocks of `by` threads cover `n` elements.
    ///
    /// ```rhai
    /// assert_eq(cdiv(1000, 256), 4);
    /// ```
    fn cdiv(_: &Call, n: u64, by: u64) -> Result<i64> {
        if by == 0 {
            fail!(Argument, "cdiv({n}, 0) divides by zero");
        }
        Ok(n.div_ceil(by) as i64)
    }
);

fn start(call: &Call, bound: &BoundKernel, geometry: Geometry, more: rhai::Array, check: Option<bool>) -> Result<()> {
    let mut arguments: SmallVec<[Value; 6]> = bound.arguments.iter().cloned().collect();
    for argument in more {
        arguments.push(Value::from_script(argument)?);
    }
    let checked = check.unwrap_or_else(|| call.workspace.checks_launches());
    let request = Request { geometry, arguments: &arguments, checked, line: call.line() };
    launch::launch(&bound.kernel, request, || call.workspace.backend())
}
