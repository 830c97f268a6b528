//! Textures, for kernels that take a `cudaTextureObject_t`.

use super::argument::Options;
use super::arrays::convert::ArrayLike;
use super::{Call, Value};
use crate::array::Texture;
use crate::base::Result;
use crate::device::{Edge, Sampling};

impl Value for Texture {
    const NAME: &'static str = "Texture";

    fn text(&self) -> Result<String> {
        Ok(format!("{}, for {}", self.summary(), self.description.read()))
    }

    fn summary(&self) -> String {
        format!("a texture of {}", self.texels.summary())
    }
}

functions!(
    types(Texture);

    /// A copy of an array, for a `cudaTextureObject_t` parameter. A kernel reads a matrix with `tex2D`, and a vector
    /// with `tex1Dfetch`.
    ///
    /// The options are `filter` (`"point"` or `"linear"`), `address` (`"clamp"`, `"border"`, `"wrap"` or `"mirror"`),
    /// `normalized` (coordinates from 0 to 1), `as_float` (8-bit and 16-bit integers read as fractions of their largest
    /// value) and `channels` (2 or 4, as the last axis; a third axis always holds them).
    ///
    /// ```rhai
    /// let look = kernel("__global__ void look(cudaTextureObject_t t, float* x) { *x = tex2D<float>(t, 1.0, 0.5); }");
    /// let x = zeros(1);
    /// look<<<1, 1>>>(texture([[1.0, 2.0], [3.0, 4.0]], #{filter: "linear"}), x);
    /// assert_eq(x, [1.5]);
    /// ```
    fn texture(call: &Call, array: ArrayLike, options: Options) -> Result<Texture> {
        const EDGES: [(&str, Edge); 4] =
            [("clamp", Edge::Clamp), ("border", Edge::Border), ("wrap", Edge::Wrap), ("mirror", Edge::Mirror)];
        let sampling = Sampling {
            is_linear: options.choice("filter", &[("point", false), ("linear", true)])?,
            edge: options.choice("address", &EDGES)?,
            is_normalized: options.take("normalized")?.unwrap_or(false),
            as_float: options.take("as_float")?.unwrap_or(false),
        };
        let channels = options.take("channels")?;
        options.finish()?;
        Texture::of(array.into_array(call)?, channels, sampling)
    }
);
