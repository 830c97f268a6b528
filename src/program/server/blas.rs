//! The commonest calls of cuBLAS, as array operations on views of the program's memory. Its matrices are column-major.

use super::copies::{self, ANY_DIRECTION, Copying, Rows};
use super::graphs::submit;
use super::order::Access;
use super::state::{Answer, Failure, Object, Server, bad_handle, refuse, unsupported};
use super::{mirrors, waits};
use crate::array::{Array, Reduction, Term};
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Scalar};
use crate::program::protocol::Status;

/// A stack of matrices as a call gives it.
#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub address: u64,
    pub dtype: DType,
    /// The elements from one column to the next, or for a vector from one element to the next.
    pub leading: i32,
    pub batch_stride: i64,
    pub is_transposed: bool,
}

/// `c = alpha × a × b + beta × c`. The two scalars are pointers.
pub struct Product {
    /// `m`, `n`, `k` and the count of batches.
    pub sizes: [i32; 4],
    pub operands: [Operand; 3],
    pub scalars: [u64; 2],
    pub scalar_type: DType,
}

impl Operand {
    pub fn new(name: &'static str, address: u64, dtype: DType, leading: i32) -> Self {
        Self { name, address, dtype, leading, batch_stride: 0, is_transposed: false }
    }

    /// `operation` is a `cublasOperation_t`.
    pub fn with(self, operation: i32, batch_stride: i64) -> Self {
        Self { is_transposed: operation != 0, batch_stride, ..self }
    }
}

/// Of a `cudaDataType`.
pub fn data_type(code: i32) -> Answer<DType> {
    match code {
        0 => Ok(DType::F32),
        1 => Ok(DType::F64),
        2 => Ok(DType::F16),
        3 => Ok(DType::I8),
        10 => Ok(DType::I32),
        14 => Ok(DType::BF16),
        _ => unsupported(format!("cuBLAS's data type {code} is not supplied"), "on a GPU, --no-check runs it"),
    }
}

/// The type of alpha and beta, for a `cublasComputeType_t`.
pub fn scalar_type(code: i32) -> DType {
    match code {
        64 | 65 => DType::F16,
        70 | 71 => DType::F64,
        72 | 73 => DType::I32,
        _ => DType::F32,
    }
}

pub fn create(server: &mut Server, out: u64) -> Answer {
    server.create(out, Object::Blas { stream: 0, has_device_scalars: false })
}

/// A handle's stream, and whether its scalars are on the device.
pub fn settings(server: &mut Server, handle: u64) -> Answer<(&mut u64, &mut bool)> {
    match server.objects.get_mut(&handle) {
        Some(Object::Blas { stream, has_device_scalars }) => Ok((stream, has_device_scalars)),
        _ => bad_handle(&server.site, "a cuBLAS handle"),
    }
}

fn lengths<const N: usize>(server: &Server, sizes: [i32; N]) -> Answer<[usize; N]> {
    if sizes.iter().any(|size| *size < 0) {
        return refuse(
            Status::INVALID_VALUE,
            format!("{} has a negative size", server.site.function),
            "check its arguments",
        );
    }
    Ok(sizes.map(|size| size as usize))
}

/// The views of one call, and what they touch.
struct Views<'a> {
    server: &'a mut Server,
    access: Access,
}

impl Views<'_> {
    fn view(&mut self, operand: Operand, shape: &[usize], strides: &[isize], is_written: bool) -> Answer<Array> {
        let (server, Operand { name, address, dtype, .. }) = (&mut *self.server, operand);
        let function = server.site.function;
        let Some(found) = server.allocations.live_at(address) else {
            let is_freed = server.allocations.at(address).is_some();
            let (kind, what) = if is_freed { (ErrorKind::Freed, "freed") } else { (ErrorKind::HostPointer, "host") };
            let error = Error::new(kind, format!("{function} was given {what} memory as {name}"));
            return Err(Failure::Refused(Status::ILLEGAL_ADDRESS, error.note("it needs live memory from cudaMalloc")));
        };
        let reach = |sign: i128| {
            let steps =
                shape.iter().zip(strides).map(|(length, stride)| (*length as i128 - 1) * *stride as i128 * sign);
            steps.filter(|step| *step > 0).sum::<i128>()
        };
        let (size, start) = (dtype.size() as u64, found.span.address);
        let (needed, room) = (reach(1) + reach(-1) + 1, (found.span.end() - address) / size);
        if needed > room.into() || !address.is_multiple_of(size) {
            let headline =
                format!("{function} needs {} at {name}, but {} has {room}", count(needed, "element"), found.name);
            let error = Error::new(ErrorKind::OutOfBounds, headline).note(server.origin_of(found));
            let remedy = "its matrices are column-major, and a leading dimension is the distance between columns";
            return Err(Failure::Refused(Status::ILLEGAL_ADDRESS, error.note(remedy)));
        }
        // With a negative increment, the pointer is to the last element.
        let offset = (found.offset_of(address) / size) as usize + reach(-1) as usize;
        let array = Array::strided(&server.backend, found.buffer.clone(), dtype, offset, shape, strides);
        if needed == array.size() as i128 {
            let spans = if is_written { &mut self.access.writes } else { &mut self.access.reads };
            let span = crate::device::Span { address, bytes: needed as u64 * size };
            spans.insert(spans.partition_point(|other| other.address < address), span);
        }
        if found.mirror.is_some() {
            mirrors::lend(server, start, is_written)?;
            self.access.mirrors.push(start);
        }
        server.allocations.get(start).dtype.get_or_insert(dtype);
        Ok(array)
    }

    /// `[batches, rows, columns]`, after any transposing.
    fn matrix(&mut self, operand: Operand, shape: [usize; 3], is_written: bool) -> Answer<Array> {
        let (leading, least) = (operand.leading as isize, shape[1 + usize::from(operand.is_transposed)]);
        if leading < least.max(1) as isize {
            let (function, name) = (self.server.site.function, operand.name);
            let headline =
                format!("{function} has a leading dimension of {leading} for {name}, whose columns have {least}");
            return refuse(Status::INVALID_VALUE, headline, "its matrices are column-major");
        }
        let [down, across] = if operand.is_transposed { [leading, 1] } else { [1, leading] };
        self.view(operand, &shape, &[operand.batch_stride as isize, down, across], is_written)
    }

    fn vector(&mut self, operand: Operand, length: usize, is_written: bool) -> Answer<Array> {
        self.view(operand, &[length], &[operand.leading as isize], is_written)
    }
}

/// A scalar argument: its value, or where the device has it.
#[derive(Clone, Copy)]
enum Factor {
    Host(Scalar),
    Device(Operand),
}

fn factor(server: &mut Server, handle: u64, address: u64, dtype: DType) -> Answer<Factor> {
    if *settings(server, handle)?.1 {
        return Ok(Factor::Device(Operand::new("a scalar", address, dtype, 1)));
    }
    let mut bytes = vec![0; dtype.size()];
    server.read(address, &mut bytes).map(|()| Factor::Host(Scalar::from_bytes(&bytes, dtype)))
}

impl Views<'_> {
    fn value(&mut self, factor: Factor) -> Answer<Scalar> {
        match factor {
            Factor::Host(value) => Ok(value),
            Factor::Device(operand) => Ok(self.vector(operand, 1, false)?.item()?),
        }
    }

    /// `target = alpha × term + beta × target`. With a beta of 0, the target is not read.
    fn accumulate(&mut self, target: &Array, term: Array, [alpha, beta]: [Factor; 2]) -> Answer {
        let (alpha, beta, backend) = (self.value(alpha)?, self.value(beta)?, target.backend());
        let scaled = |array: Array, by: Scalar| match by.to_f64() {
            1.0 => Ok(array),
            _ => backend.call("*", [array.into(), Term::Scalar(by)]),
        };
        let mut result = scaled(term, alpha)?;
        if beta.to_f64() != 0.0 {
            result = backend.call("+", [result.into(), scaled(target.clone(), beta)?.into()])?;
        }
        // The views of one allocation do not know of each other, so all is read before anything is written.
        let result = result.astype(target.dtype())?;
        result.compute()?;
        Ok(target.assign(result)?)
    }
}

fn run(server: &mut Server, handle: u64, work: impl Fn(&mut Views) -> Answer + 'static) -> Answer {
    let stream = *settings(server, handle)?.0;
    submit(server, stream, move |server, stream| {
        let access = Access { what: server.site.function.into(), line: server.line(), ..Access::default() };
        let mut views = Views { server, access };
        work(&mut views)?;
        let Views { server, access } = views;
        server.has_launched = true;
        if server.runtime().is_emulated() {
            // Unwritten operands are this call's fault, and not the next wait's.
            waits::settle(server)?;
        }
        waits::add_work(server, stream, access);
        Ok(())
    })
}

pub fn gemm(server: &mut Server, handle: u64, product: Product) -> Answer {
    let Product { sizes, operands: [a, b, c], scalars: [alpha, beta], scalar_type } = product;
    let [m, n, k, batches] = lengths(server, sizes)?;
    let factors = [factor(server, handle, alpha, scalar_type)?, factor(server, handle, beta, scalar_type)?];
    if m == 0 || n == 0 || batches == 0 {
        return Ok(());
    }
    run(server, handle, move |views| {
        let target = views.matrix(c, [batches, m, n], true)?;
        // Transposed, the product is row-major, as our arrays are.
        let flipped = |array: Array| array.transpose(&[0, 2, 1]);
        let term = if k == 0 {
            target.backend().full(&[], Scalar::Int(0), c.dtype)?
        } else {
            let (left, right) = (views.matrix(a, [batches, m, k], false)?, views.matrix(b, [batches, k, n], false)?);
            flipped(right)?.into_type(c.dtype)?.matmul(flipped(left)?.into_type(c.dtype)?)?
        };
        views.accumulate(&flipped(target)?, term, factors)
    })
}

/// `y = alpha × a × x + beta × y`, where `a` has `[rows, columns]` before any transposing.
pub fn gemv(
    server: &mut Server,
    handle: u64,
    sizes: [i32; 2],
    a: Operand,
    [x, y]: [Operand; 2],
    [alpha, beta]: [u64; 2],
) -> Answer {
    let [m, n] = lengths(server, if a.is_transposed { [sizes[1], sizes[0]] } else { sizes })?;
    let factors = [factor(server, handle, alpha, a.dtype)?, factor(server, handle, beta, a.dtype)?];
    if m == 0 || n == 0 {
        return Ok(());
    }
    run(server, handle, move |views| {
        let term = views.matrix(a, [1, m, n], false)?.matmul(views.vector(x, n, false)?)?.flatten()?;
        let target = views.vector(y, m, true)?;
        views.accumulate(&target, term, factors)
    })
}

/// `y = alpha × x + y` for two vectors, and `x = alpha × x` for one.
pub fn axpy(server: &mut Server, handle: u64, length: i32, alpha: u64, vectors: &[Operand]) -> Answer {
    let (x, y) = (vectors[0], vectors.get(1).copied());
    let factors = [factor(server, handle, alpha, x.dtype)?, Factor::Host(Scalar::Int(y.is_some().into()))];
    if length <= 0 {
        return Ok(());
    }
    run(server, handle, move |views| {
        let (term, target) =
            (views.vector(x, length as usize, false)?, views.vector(y.unwrap_or(x), length as usize, true)?);
        views.accumulate(&target, term, factors)
    })
}

pub fn dot(server: &mut Server, handle: u64, length: i32, [x, y]: [Operand; 2], out: u64) -> Answer {
    let (&mut stream, &mut is_on_device) = settings(server, handle)?;
    run(server, handle, move |views| {
        let backend = views.server.backend.clone();
        let sum = match usize::try_from(length) {
            Ok(length @ 1..) => {
                let factors = [views.vector(x, length, false)?, views.vector(y, length, false)?];
                backend.call("*", factors.map(Term::from))?.reduce(Reduction::Sum, None, false)?.into_type(x.dtype)?
            }
            _ => backend.full(&[], Scalar::Int(0), x.dtype)?,
        };
        match is_on_device {
            true => Ok(views.vector(Operand::new("result", out, x.dtype, 1), 1, true)?.assign(sum)?),
            false => views.server.write(out, &sum.to_host()?.bytes),
        }
    })?;
    if is_on_device { Ok(()) } else { super::streams::synchronize(server, stream) }
}

/// `cublasSetMatrix` and its kin. Each end has an address and a leading dimension.
pub fn transfer(server: &mut Server, sizes: [i32; 3], from: (u64, i32), to: (u64, i32), stream: Option<u64>) -> Answer {
    let [rows, columns, item, from_leading, to_leading] =
        lengths(server, [sizes[0], sizes[1], sizes[2], from.1, to.1])?;
    let end = |address, leading: usize| Rows::new(address, (leading * item) as u64, usize::MAX);
    let (to, from, width) = (end(to.0, to_leading), end(from.0, from_leading), (rows * item) as u64);
    copies::copy_rows(server, Copying { to, from, width, height: columns as u64, direction: ANY_DIRECTION }, stream)
}
