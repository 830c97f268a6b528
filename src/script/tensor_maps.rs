//! Tensor maps, for kernels that take a `CUtensorMap`.

use super::argument::{Options, expected};
use super::arrays::convert::OneOrMore;
use super::{Call, FromScript, Value};
use crate::array::{Array, TensorMap, Tiling};
use crate::base::Result;
use rhai::Dynamic;

impl Value for TensorMap {
    const NAME: &'static str = "TensorMap";

    fn text(&self) -> Result<String> {
        let sides: Vec<u32> = self.description.axes.iter().rev().map(|axis| axis.box_length).collect();
        Ok(format!("{}, in boxes of {sides:?} that take {} bytes", self.summary(), self.description.box_bytes()))
    }

    fn summary(&self) -> String {
        format!("a tensor map of {}", self.array.summary())
    }
}

/// A number of bytes, which may be spelt as in CUDA's names: `"128B"`, `"none"`.
struct ByteCount(u32);

impl FromScript for ByteCount {
    fn from_script(value: Dynamic) -> Result<Self> {
        let Ok(text) = value.clone().into_string() else { return u32::from_script(value).map(Self) };
        let bytes = if text == "none" { Some(0) } else { text.trim_end_matches('B').parse().ok() };
        bytes.map(Self).ok_or_else(|| expected("a number of bytes, such as 128", &value))
    }
}

functions!(
    types(TensorMap);

    /// A `CUtensorMap` of an array or a view, through which a kernel copies boxes to and from shared memory.
    ///
    /// `box` is in the array's order of axes, while a kernel's coordinates start with the last axis. The options are
    /// `swizzle` (32, 64 or 128 bytes), `fill` (`"zero"` or `"nan"`, for loads outside the array), `steps` (one for each
    /// axis, to take every so many elements), `l2_promotion` (64, 128 or 256 bytes) and `tf32` (loads round `f32`).
    /// It needs compute capability 9.0.
    ///
    /// ```rhai
    /// if device_info().compute_capability.parse_float() >= 9.0 {
    ///     let map = tensor_map(zeros([256, 512], "bf16"), [128, 64], #{swizzle: 128});
    ///     assert_eq(map.box_bytes, 16384);
    /// }
    /// ```
    fn tensor_map(_: &Call, array: Array, box_shape: OneOrMore<u32>, options: Options) -> Result<TensorMap> {
        let tiling = Tiling {
            box_shape: box_shape.0,
            swizzle: options.take("swizzle")?.map_or(0, |ByteCount(bytes)| bytes),
            fills_with_nan: options.choice("fill", &[("zero", false), ("nan", true)])?,
            steps: options.take("steps")?.map(|OneOrMore(steps)| steps),
            l2_promotion: options.take("l2_promotion")?.map_or(0, |ByteCount(bytes)| bytes),
            rounds_to_tf32: options.take("tf32")?.unwrap_or(false),
        };
        options.finish()?;
        TensorMap::of(array, tiling)
    }

    /// The bytes that one copy through a tensor map moves, which is what its `mbarrier` must expect.
    #[script(".box_bytes")]
    fn box_bytes(_: &Call, map: TensorMap) -> Result<i64> {
        Ok(map.description.box_bytes() as i64)
    }
);
