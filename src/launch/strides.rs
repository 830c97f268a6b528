//! The warning for a strided view that is passed together with its stride, which packing makes wrong.

use super::Value;
use super::convert::{Converted, Target};
use crate::base::{Console, Scalar};
use crate::kernel::Compiled;

/// A number that is one of a view's strides, and is no length or stride of the dense copy that the kernel gets.
pub fn warn_of_stale_stride(kernel: &Compiled, values: &[Value], converted: &Converted, console: &Console) {
    for (_, pointer) in &converted.pointers {
        let Target::Array(view) = pointer.target else { continue };
        if view.is_dense() {
            continue;
        }
        // Any array's lengths may be meant, or a product of those of its last axes.
        let fits_a_shape = |number: i128| {
            let shapes =
                values.iter().filter_map(|value| if let Value::Array(it) = value { Some(it.shape()) } else { None });
            let mut tails = shapes.flat_map(|shape| (0..shape.len()).map(move |axis| &shape[axis..]));
            tails.any(|tail| [tail[0], tail.iter().product()].iter().any(|size| *size as i128 == number))
        };
        let is_stale = |number: i128| {
            number.abs() > 1 && view.strides().iter().any(|stride| *stride as i128 == number) && !fits_a_shape(number)
        };
        let stale = values.iter().zip(&kernel.param_names).find_map(|(value, name)| match value {
            Value::Number(Scalar::Int(number)) if is_stale(*number) => Some((name, number)),
            _ => None,
        });
        if let Some((parameter, number)) = stale {
            let name = &pointer.name;
            kernel.stride_warning.call_once(|| {
                console.notice(format!(
                    "warning: {parameter} is {number}, a stride of the view given for {name}, but {} gets a dense copy \
                     of that view\n  = to pass it where it lies, write pointer(view), and take strides from view.strides",
                    kernel.signature.name
                ));
            });
        }
    }
}
