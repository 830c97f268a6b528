//! Arrays on a device: views of shared storage, whose arithmetic waits until it is needed and then runs fused.
//!
//! An operation settles its result's shape and type at once, and leaves a `Recipe` in the result's `Storage`.
//! Whatever needs the values calls `Storage::compute`, and whatever changes them calls `Storage::prepare_write`.

mod arithmetic;
mod assign;
mod backend;
mod checked;
mod checks;
mod compare;
mod cpp;
mod create;
mod custom;
mod deviation;
mod devices;
pub mod files;
mod functions;
mod fuse;
mod graph;
mod handle;
mod histogram;
mod holes;
mod host;
mod index;
mod invocation;
mod join;
mod layout;
mod matmul;
mod op;
mod pattern;
mod pending;
mod pointer;
mod print;
mod promote;
mod random;
mod reduce;
mod reduction;
mod references;
mod scale;
mod shape;
mod sort;
mod standalone;
mod tensor_map;
mod texture;
mod views;

pub use arithmetic::Term;
pub use backend::Backend;
pub use compare::{Comparand, Tolerance, compare, compare_with_hint, unflatten};
pub use deviation::Deviation;
pub use devices::Devices;
pub use handle::Array;
pub use host::HostArray;
pub use index::Subscript;
pub use layout::Shape;
pub use pointer::Pointer;
pub use print::element_text;
pub use promote::list_type;
pub use random::{Distribution, Generator, State as GeneratorState};
pub use reduction::Reduction;
pub use references::Triangle;
pub use shape::MOST_AXES;
pub use tensor_map::{TensorMap, Tiling};
pub use texture::Texture;
