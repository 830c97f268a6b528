//! NumPy's `.npy`, and `.npz`, which is a zip archive of those.

use super::disk::DataFile;
use super::stream::{self, Stored};
use crate::array::{Array, Backend};
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Progress, Result};
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// No header of a plain array is longer. NumPy draws the same line.
const LONGEST_HEADER: u64 = 10_000;
/// That of a plain array has two. The time that npyz takes grows exponentially with their depth.
const MOST_BRACKETS: usize = 8;
const MAGIC: &[u8] = b"\x93NUMPY";
const PLAIN_TYPES: &str = "arrays hold bools, integers, and floats of up to 64 bits: convert it with NumPy's astype";

pub fn load(backend: &Arc<Backend>, data_file: &DataFile) -> Result<Array> {
    let (file, length) = data_file.open()?;
    let header = Header::read(data_file, "it", &file, length)?;
    let header = header.map_err(|holds| data_file.error(format!("it holds {holds}")).note(PLAIN_TYPES))?;
    let array = header.stored.load_at(backend, data_file, &file, header.length, &data_file.progress(length))?;
    header.arrange(array)
}

pub fn load_archive(backend: &Arc<Backend>, data_file: &DataFile) -> Result<Vec<(String, Array)>> {
    let mut archive = ZipArchive::new(BufReader::new(data_file.open()?.0))
        .map_err(|cause| data_file.error(format!("it is cut off, or not an .npz archive ({cause})")))?;
    let bar = data_file.progress(archive.decompressed_size().unwrap_or(0) as u64);
    let (mut arrays, mut unreadable) = (Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let mut member = data_file.check(archive.by_index(index))?;
        if member.is_dir() {
            continue;
        }
        let (name, length) = (data_file.check(member.name())?.to_string(), member.size());
        let (key, mut member) = (name.strip_suffix(".npy").unwrap_or(&name).to_owned(), BufReader::new(&mut member));
        // An archive may have other files beside its arrays, such as those that macOS adds.
        let is_array =
            data_file.check(member.fill_buf())?.starts_with(MAGIC) || (key != name && !name.starts_with("__MACOSX/"));
        let header = if is_array {
            Header::read(data_file, &format!("its member {name}"), &mut member, length)?
        } else {
            Err("no array".into())
        };
        let Ok(header) = header.map_err(|holds| unreadable.push(format!("{key} holds {holds}"))) else { continue };
        let array = header.stored.load_from(backend, data_file, &mut member, &bar)?;
        // Only reading to the end compares the checksum.
        io::copy(&mut member, &mut io::sink())
            .map_err(|cause| data_file.error(format!("{name} is damaged ({cause})")))?;
        arrays.push((key, header.arrange(array)?));
    }
    data_file.pass_over(&unreadable, arrays.len(), PLAIN_TYPES).map(|()| arrays)
}

pub fn save(data_file: &DataFile, array: &Array) -> Result<()> {
    data_file.replace(|file| write(data_file, array, file, &data_file.progress(stream::bytes_of(array))))
}

pub fn save_archive(data_file: &DataFile, arrays: &[(String, Array)]) -> Result<()> {
    let bar = data_file.progress(arrays.iter().map(|(_, array)| stream::bytes_of(array)).sum());
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    data_file.replace(|file| {
        let mut archive = ZipWriter::new(file);
        for (name, array) in arrays {
            data_file.check(archive.start_file(format!("{name}.npy"), options))?;
            write(data_file, array, &mut archive, &bar)?;
        }
        data_file.check(archive.finish()).map(drop)
    })
}

fn write(data_file: &DataFile, array: &Array, writer: &mut impl Write, bar: &Progress) -> Result<()> {
    let Some(code) = type_code(array.dtype()) else {
        return Err(Error::new(ErrorKind::DType, format!("NumPy's files cannot hold {}", array.dtype()))
            .note("save it as .safetensors, or convert it with .astype(\"f32\")"));
    };
    let order = if array.dtype().size() == 1 { '|' } else { '<' };
    let dtype = npyz::DType::Plain(data_file.check(format!("{order}{code}").parse())?);
    let shape: Vec<u64> = array.shape().iter().map(|&length| length as u64).collect();
    data_file
        .check(WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut *writer).write_header_only())?;
    stream::write(data_file, array, writer, bar)
}

/// NumPy's name for a type, without its byte order: `f4`.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => return None,
        _ => &dtype.name()[..1],
    };
    Some(format!("{kind}{}", dtype.size()))
}

struct Header {
    /// For Fortran order, with its axes reversed.
    stored: Stored,
    is_fortran: bool,
    length: u64,
}

impl Header {
    /// Reads the header of `subject`, which is `length` bytes long in all, and checks that the data is there.
    /// The inner error says what a sound file holds that an array cannot.
    fn read(data_file: &DataFile, subject: &str, reader: impl Read, length: u64) -> Result<Result<Self, String>> {
        let Some(bytes) = header_bytes(data_file, subject, reader)? else {
            return Ok(Err("structured elements".into()));
        };
        let header = NpyHeader::from_reader(&bytes[..]).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                data_file.error(format!("{subject} is cut off within its header, after {}", count(length, "byte")))
            }
            _ => {
                let cause = cause.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                data_file.error(format!("{subject} does not start as an .npy file does ({cause})"))
            }
        })?;
        let Some((dtype, big_endian)) = element_type(&header.dtype()) else {
            return Ok(Err(format!("elements of type {}", header.dtype().descr())));
        };
        let mut shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
        let described = format!("{dtype}{shape:?}");
        let is_fortran = header.order() == Order::Fortran;
        if is_fortran {
            shape.reverse();
        }
        let (stored, header_length) = (Stored { dtype, shape, big_endian }, bytes.len() as u64);
        let needed = stored.bytes(data_file)?;
        let present = length.saturating_sub(header_length);
        if present < needed {
            let needed = count(needed, "byte");
            return Err(
                data_file.error(format!("{subject} is cut off: {described} needs {needed}, but it has {present}"))
            );
        }
        Ok(Ok(Self { stored, is_fortran, length: header_length }))
    }

    /// Gives a Fortran array its shape. It is copied to row-major order, so that no launch has to pack it.
    fn arrange(&self, array: Array) -> Result<Array> {
        if self.is_fortran { array.transposed().copy() } else { Ok(array) }
    }
}

/// As much of the header as there is, unless npyz, which trusts it, would overflow, or run out of memory or time.
/// `None` for a header of structured elements.
fn header_bytes(data_file: &DataFile, subject: &str, mut reader: impl Read) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    data_file.check(reader.by_ref().take(12).read_to_end(&mut bytes))?;
    let length = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, _, _]) => 10 + u64::from(u16::from_le_bytes([a, b])),
        Some(&[_, _, a, b, c, d]) => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => return Ok(Some(bytes)),
    };
    if length > LONGEST_HEADER {
        return Err(data_file
            .error(format!("{subject} claims a header of {length} bytes, and at most {LONGEST_HEADER} are read")));
    }
    data_file.check(reader.take(length.saturating_sub(12)).read_to_end(&mut bytes))?;
    if bytes.iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(&bytes[10..]);
    let shape = text.split(['(', ')']).nth(1).unwrap_or_default();
    let mut lengths = shape.split(',').filter_map(|length| length.trim().parse::<u64>().ok());
    if lengths.try_fold(1u64, |size, length| size.checked_mul(length.max(1))).is_none() {
        return Err(data_file.error(format!("{subject} claims more elements than any memory holds")));
    }
    Ok(Some(bytes))
}

/// The type, and whether it is big-endian.
fn element_type(numpy: &npyz::DType) -> Option<(DType, bool)> {
    let npyz::DType::Plain(plain) = numpy else { return None };
    let code = format!("{}{}", plain.type_char().to_str(), plain.size_field());
    let dtype = DType::ALL.into_iter().find(|dtype| type_code(*dtype).as_ref() == Some(&code))?;
    Some((dtype, plain.endianness() == Endianness::Big))
}
