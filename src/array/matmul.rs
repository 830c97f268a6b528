//! Matrix products: by cuBLAS where it is installed, and by `matmul.cu` elsewhere and for integers.

use super::invocation::{Geometry, address_of};
use super::layout::Shape;
use super::promote::{for_arithmetic, promote, widened};
use super::standalone::Variant;
use super::{Array, Reduction, shape};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::device::{Gemm, GemmOperand};
use crate::fail;
use crate::runtime::{Effect, Use};

/// As in `matmul.cu`.
const SIDE: usize = 64;
const THREADS: usize = 256;

impl Array {
    /// As NumPy's: a vector counts as one row on the left and one column on the right, and leading axes broadcast.
    pub fn matmul(self, other: Self) -> Result<Self> {
        self.matmul_as(other, None)
    }

    /// The sums are rounded once, to `output`.
    pub fn matmul_as(self, other: Self, output: Option<DType>) -> Result<Self> {
        self.backend().check_owns(&other)?;
        let promoted = promote(self.dtype, other.dtype)?;
        let dtype = output.unwrap_or(for_arithmetic(promoted));
        let (factors, product) = working_types(promoted, dtype)?;
        if dtype == DType::Bool {
            fail!(DType, "matmul does not work on bool elements: convert them with .astype(\"i32\")");
        }
        let inner = |array: &Self, from_end: usize| array.shape().get(array.rank().saturating_sub(from_end)).copied();
        let Some(k) = inner(&self, 1).filter(|k| Some(*k) == inner(&other, 2)) else {
            let headline = format!("cannot multiply the shapes {:?} and {:?}", self.shape(), other.shape());
            return Err(Error::new(ErrorKind::Shape, headline)
                .note("the left one needs as many columns as the right one has rows; .T transposes"));
        };
        let outer = [
            (self.rank() > 1).then(|| inner(&self, 2)).flatten(),
            (other.rank() > 1).then(|| inner(&other, 1)).flatten(),
        ];
        let [m, n] = outer.map(|length| length.unwrap_or(1));
        let leading = |array: &Self| Shape::from_slice(&array.shape()[..array.rank().saturating_sub(2)]);
        let batch = shape::broadcast(&leading(&self), &leading(&other))?;
        let shape: Shape = batch.iter().copied().chain(outer.into_iter().flatten()).collect();
        if k == 0 || shape::checked_size(&shape)? == 0 {
            return self.backend().full(&shape, Scalar::Int(0), dtype);
        }
        let stacked = |matrices: Self, rows: usize, columns: usize| {
            let full: Shape = batch.iter().copied().chain([rows, columns]).collect();
            let matrices = matrices.into_type(factors)?;
            Self { layout: matrices.layout.broadcast_to(&full), ..matrices }.with_shape(&[
                batch.iter().product(),
                rows,
                columns,
            ])
        };
        let right = if other.rank() == 1 { other.expand_dims(1)? } else { other };
        multiply(stacked(self, m, k)?, stacked(right, k, n)?, product)?.into_type(dtype)?.with_shape(&shape)
    }

    /// How cuBLAS can read a stack of matrices as it lies.
    fn as_gemm_operand(&self) -> Result<Option<GemmOperand>> {
        let (shape, strides) = (self.shape(), &self.layout.strides);
        let address = address_of(self.storage.compute()?, self.dtype, &self.layout);
        let along = |dense: usize, other: usize| {
            let leading = if shape[other] == 1 { shape[dense] } else { usize::try_from(strides[other]).ok()? };
            let batch_stride = u64::try_from(strides[0]).ok()?;
            let fits = (strides[dense] == 1 || shape[dense] == 1) && (shape[dense]..1 << 31).contains(&leading);
            fits.then_some(GemmOperand {
                address,
                transposed: dense == 1,
                leading_stride: leading as u64,
                batch_stride,
            })
        };
        Ok(along(2, 1).or_else(|| along(1, 2)))
    }

    /// The operand, from a dense copy if need be, and the memory behind it.
    fn for_library(&self) -> Result<(GemmOperand, Use)> {
        match self.as_gemm_operand()? {
            Some(operand) => Ok((operand, self.for_reading()?)),
            None => self.clone().copy()?.for_library(),
        }
    }
}

/// The types of the factors and of the product in a multiplication that loses nothing before it is rounded to `output`.
fn working_types(given: DType, output: DType) -> Result<(DType, DType)> {
    let product = match promote(given, output)? {
        _ if given == output => for_arithmetic(given),
        // Sums of wide integers have more digits than f32.
        _ if given.is_integer() && given.size() > 2 && output.is_float() => DType::F64,
        holding => widened(holding),
    };
    let factors = match given {
        DType::F16 | DType::BF16 if product == DType::F32 => given,
        // f16 holds every 8-bit float, and cuBLAS takes it on every GPU.
        DType::F8E4M3 | DType::F8E5M2 if product == DType::F32 => DType::F16,
        _ => product,
    };
    Ok((factors, product))
}

/// `[batches, m, k]` times `[batches, k, n]`.
fn multiply(left: Array, right: Array, product: DType) -> Result<Array> {
    let (backend, dtype) = (left.backend().clone(), left.dtype);
    let [batches, m, k, n] = [left.shape()[0], left.shape()[1], left.shape()[2], right.shape()[2]];
    let has_library = dtype.is_float()
        && [batches, m, k, n].iter().all(|side| *side < 1 << 31)
        && backend.runtime().has_matmul(dtype);
    if !has_library && (m == 1 || n == 1) {
        // With a vector, nearly all of a tile would be wasted.
        let products = left.expand_dims(3)?.products(right.expand_dims(1)?, true)?;
        return products.reduce(Reduction::Sum, Some(&[2]), false)?.into_type(product);
    }
    let result = backend.uninitialized(product, &[batches, m, n])?;
    let output = result.storage.compute()?;
    if has_library {
        let ((a, reads_a), (b, reads_b)) = (left.for_library()?, right.for_library()?);
        let [batches, m, k, n] = [batches, m, k, n].map(|side| side as u64);
        let gemm = Gemm { dtype, product, m, n, k, batches, a, b, c: output.address() };
        backend.runtime().matmul(gemm, &[reads_a, reads_b, Use::whole(output, Effect::Fresh)])?;
    } else {
        let mut call = Variant::Matmul { factors: dtype, product }.invocation(&backend)?;
        for (factor, axes) in [(&left, [0, 1, 2]), (&right, [0, 2, 1])] {
            call.view(factor.storage.compute()?, dtype, &factor.layout, Effect::Read);
            axes.iter().for_each(|axis| call.u64(factor.layout.strides[*axis] as u64));
        }
        call.buffer(Some(output), Effect::Fresh);
        [m, n, k].iter().for_each(|side| call.u64(*side as u64));
        call.run(&backend, Geometry::flat(batches * m.div_ceil(SIDE) * n.div_ceil(SIDE), THREADS))?;
    }
    Ok(result.doubted_like(&[&left, &right]))
}
