//! An array's properties and values.

use super::convert::{ArrayLike, from_scalar, to_lists};
use crate::array::{Array, Subscript};
use crate::base::host_memory::check_size;
use crate::base::{Result, Table};
use crate::fail;
use crate::script::{Call, Registry, ScriptResult, Value};
use rhai::Dynamic;
use std::any::TypeId;

/// A Rhai list takes 16 bytes an item, so this is 4 GiB.
const MOST_LIST_ITEMS: usize = 1 << 28;

impl Value for Array {
    const NAME: &'static str = "Array";

    fn text(&self) -> Result<String> {
        self.to_text()
    }

    fn summary(&self) -> String {
        self.summary()
    }

    fn table(&self) -> Result<Option<Table>> {
        self.to_table()
    }
}

fn first_length(array: &Array) -> Result<usize> {
    let Some(length) = array.shape().first() else {
        fail!(Shape, "an array with no axes has no length: .item() gives its one element");
    };
    Ok(*length)
}

type Items = Box<dyn Iterator<Item = ScriptResult<Dynamic>>>;

/// The elements of a vector, read all at once, or else the views along the first axis.
fn items(array: Array) -> Result<Items> {
    let positions = 0..first_length(&array)?;
    if array.rank() == 1 {
        let host = array.to_host()?;
        return Ok(Box::new(positions.map(move |position| Ok(from_scalar(host.scalar(position))))));
    }
    Ok(Box::new(positions.map(move |position| Ok(Dynamic::from(array.get(&[Subscript::At(position as i64)])?)))))
}

fn register_iterator(registry: &mut Registry) {
    registry.module().set_iter_result(TypeId::of::<Array>(), |array| {
        items(array.cast()).unwrap_or_else(|error| Box::new(std::iter::once(Err(error.into()))))
    });
}

functions!(
    types(Array);
    also(register_iterator);

    /// The length of each axis, as a list.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3]).shape, [2, 3]);
    /// ```
    #[script(".shape", "shape")]
    fn shape(_: &Call, array: Array) -> Result<rhai::Array> {
        Ok(array.shape().iter().map(|length| (*length as i64).into()).collect())
    }

    /// For each axis, how many elements lie between neighbours. A kernel needs them beside `pointer(array)`.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3]).T.strides, [1, 3]);
    /// ```
    #[script(".strides", "strides")]
    fn strides(_: &Call, array: Array) -> Result<rhai::Array> {
        Ok(array.strides().iter().map(|stride| (*stride as i64).into()).collect())
    }

    /// The name of the elements' type.
    ///
    /// ```rhai
    /// assert_eq(arange(3).dtype, "i32");
    /// ```
    #[script(".dtype", "dtype")]
    fn dtype(_: &Call, array: Array) -> Result<&'static str> {
        Ok(array.dtype().name())
    }

    /// The number of elements.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3]).size, 6);
    /// ```
    #[script(".size", "size")]
    fn size(_: &Call, array: Array) -> Result<i64> {
        Ok(array.size() as i64)
    }

    /// The number of axes.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3]).ndim, 2);
    /// ```
    #[script(".ndim", "ndim")]
    fn ndim(_: &Call, array: Array) -> Result<i64> {
        Ok(array.rank() as i64)
    }

    /// The bytes of one element.
    ///
    /// ```rhai
    /// assert_eq(zeros(3, "f16").itemsize, 2);
    /// ```
    #[script(".itemsize", "itemsize")]
    fn itemsize(_: &Call, array: Array) -> Result<i64> {
        Ok(array.dtype().size() as i64)
    }

    /// The bytes of all elements.
    ///
    /// ```rhai
    /// assert_eq(zeros(3, "f16").nbytes, 6);
    /// ```
    #[script(".nbytes", "nbytes")]
    fn nbytes(_: &Call, array: Array) -> Result<i64> {
        Ok((array.size() * array.dtype().size()) as i64)
    }

    /// The length of the first axis, which `for item in array` runs along.
    ///
    /// ```rhai
    /// let m = zeros([2, 3]);
    /// assert_eq(m.len, 2);
    /// for row in m { assert_eq(row.len, 3); }
    /// ```
    #[script(".len", "len")]
    fn len(_: &Call, array: Array) -> Result<i64> {
        Ok(first_length(&array)? as i64)
    }

    /// The elements as nested Rhai lists. It waits for the device.
    ///
    /// ```rhai
    /// assert(eye(2, "i32").to_array() == [[1, 0], [0, 1]]);
    /// ```
    fn to_array(_: &Call, array: ArrayLike) -> Result<Dynamic> {
        let array = match array {
            ArrayLike::Array(array) => array,
            ArrayLike::Number(value) => return Ok(from_scalar(value)),
            ArrayLike::List(list) => return Ok(list),
        };
        if array.shape().iter().take_while(|length| **length > 0).product::<usize>() > MOST_LIST_ITEMS {
            let summary = array.summary();
            fail!(OutOfMemory, "{summary} is too large for lists, which can have {MOST_LIST_ITEMS} items in all");
        }
        check_size("a list", array.size() as u64, size_of::<Dynamic>())?;
        to_lists(&array.to_host()?)
    }

    /// A mask of the elements that nothing has written since `empty`. `print` shows them as `?`.
    ///
    /// The emulator knows them. On a GPU they are those that still hold the bytes that `empty` filled in.
    ///
    /// ```rhai
    /// let a = empty(3);
    /// a[0] = 1;
    /// assert_eq(unwritten(a), [false, true, true]);
    /// ```
    fn unwritten(_: &Call, array: Array) -> Result<Array> {
        array.unwritten()
    }

    /// The bytes of the elements in row order, as a Rhai blob. `.as_string()` reads those as text.
    ///
    /// ```rhai
    /// assert_eq((gpu("abc") - 32).to_blob().as_string(), "ABC");
    /// ```
    #[script("to_blob")]
    fn bytes(_: &Call, array: Array) -> Result<rhai::Blob> {
        check_size("a blob", array.size() as u64, array.dtype().size())?;
        Ok(array.to_host()?.bytes)
    }

    /// The only element of an array, as a Rhai value.
    ///
    /// ```rhai
    /// assert_eq(gpu([[5]]).item(), 5);
    /// ```
    fn item(_: &Call, array: Array) -> Result<Dynamic> {
        array.item().map(from_scalar)
    }

    /// Starts an array's pending arithmetic without waiting for it, and returns the array.
    ///
    /// No result depends on this. It decides when the work is done, which matters for timing.
    ///
    /// ```rhai
    /// let twice = (arange(3) * 2).compute();
    /// assert_eq(twice, [0, 2, 4]);
    /// ```
    fn compute(_: &Call, array: Array) -> Result<Array> {
        array.compute().map(|()| array)
    }
);
