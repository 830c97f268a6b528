//! PNG, JPEG, PPM and PGM files, as `[height, width]` for grey and `[height, width, 3 or 4]` for colour.

use super::disk::DataFile;
use crate::array::{Array, Backend};
use crate::base::text::byte_size;
use crate::base::{DType, Error, ErrorKind, Result};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::pnm::{GraymapHeader, PixmapHeader, PnmEncoder, PnmHeader, SampleEncoding};
use image::{ColorType, DynamicImage, ImageDecoder, ImageEncoder, ImageError, ImageFormat, ImageReader, Limits};
use std::fmt::Display;
use std::io::{Cursor, Read};
use std::sync::Arc;

/// Of a file, and of its pixels.
const MOST_BYTES: u64 = 1 << 30;
const JPEG_QUALITY: u8 = 95;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Png,
    Jpeg,
    Ppm,
    Pgm,
}

/// The contents decide the format. Samples of 16 bits give `u16`.
pub fn load(backend: &Arc<Backend>, data_file: &DataFile) -> Result<Array> {
    let ((mut file, length), mut bytes) = (data_file.open()?, Vec::new());
    check_size(data_file, length)?;
    data_file.check(file.read_to_end(&mut bytes))?;
    // PowerShell's `>` saves what a program prints as UTF-16.
    if encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = encoding_rs::UTF_8.decode(&bytes).0.into_owned().into();
        if !bytes.starts_with(b"P2") && !bytes.starts_with(b"P3") {
            return Err(data_file.error("it was saved as text, which only a PPM or PGM of the kind P3 or P2 can be"));
        }
    }
    let picture = decode(data_file, &bytes)?;
    let picture = match picture.color() {
        ColorType::La8 => picture.to_rgba8().into(),
        ColorType::La16 => picture.to_rgba16().into(),
        _ => picture,
    };
    let (color, [height, width]) = (picture.color(), [picture.height(), picture.width()].map(|side| side as usize));
    let dtype = if color.bytes_per_pixel() == color.channel_count() { DType::U8 } else { DType::U16 };
    let shape = [height, width, color.channel_count().into()];
    Array::from_bytes(backend, dtype, &shape[..if color.has_color() { 3 } else { 2 }], picture.as_bytes())
}

fn too_large(data_file: &DataFile) -> Error {
    data_file.error(format!("a picture may have at most {}", byte_size(MOST_BYTES)))
}

fn check_size(data_file: &DataFile, bytes: u64) -> Result<()> {
    if bytes > MOST_BYTES { Err(too_large(data_file)) } else { data_file.check_room(bytes) }
}

/// Upright, as viewers show a photo.
fn decode(data_file: &DataFile, bytes: &[u8]) -> Result<DynamicImage> {
    let damaged = |cause: &dyn Display| data_file.error(format!("it is damaged or cut off ({cause})"));
    let explain = |cause| match cause {
        ImageError::Limits(_) => too_large(data_file),
        ImageError::Unsupported(cause) => {
            data_file.error(format!("it is no PNG, JPEG, PPM or PGM that can be read ({cause})"))
        }
        cause => damaged(&cause),
    };
    let mut cursor = Cursor::new(bytes);
    let reader = data_file.check(ImageReader::new(&mut cursor).with_guessed_format())?;
    let format = reader.format();
    if format == Some(ImageFormat::Jpeg) && !has_jpeg_end(bytes) {
        return Err(damaged(&"its pixels have no end mark"));
    }
    let (mut decoder, mut limits) = (reader.into_decoder().map_err(explain)?, Limits::default());
    check_size(data_file, decoder.total_bytes())?;
    limits.max_alloc = Some(MOST_BYTES);
    let orientation = decoder.set_limits(limits).and_then(|()| decoder.orientation()).map_err(explain)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(explain)?;
    if format == Some(ImageFormat::Pnm) {
        let (read, rest) = bytes.split_at(cursor.position() as usize);
        check_pnm_end(data_file, read, rest, picture.as_bytes().len())?;
    }
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// Programs write these files by hand, and the decoder stops after as many pixels as the header counts.
fn check_pnm_end(data_file: &DataFile, read: &[u8], rest: &[u8], pixel_bytes: usize) -> Result<()> {
    let is_binary = matches!(read, [b'P', b'5' | b'6', ..]);
    // The header ends at the `\r`, so the `\n` would be the first sample and shift all others.
    if is_binary && !rest.is_empty() && read[..=read.len() - pixel_bytes.max(1)].ends_with(b"\r\n") {
        return Err(data_file
            .error("it is binary, but has Windows line ends")
            .note("write it with fopen(name, \"wb\")"));
    }
    // Another picture may follow, or a comment.
    if !matches!(rest.trim_ascii_start(), [] | [b'P' | b'#', ..]) {
        data_file
            .warn("it has more pixels than its header says, and the rest are left out", "check its width and height");
    }
    Ok(())
}

/// The decoder would fill the rest of a file that was cut off with grey.
///
/// Segments are skipped up to the first scan, since one of them may hold a thumbnail with an end of its own.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    let mut rest = &bytes[2..];
    while let &[0xFF, marker, high, low, ..] = rest
        && marker != START_OF_SCAN
    {
        let length = if marker == 0xFF { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == END_OF_IMAGE)
}

pub fn save(data_file: &DataFile, encoding: Encoding, array: &Array) -> Result<()> {
    let (color, height, width) = describe(data_file, encoding, array)?;
    check_size(data_file, array.size().saturating_mul(array.dtype().size()) as u64)?;
    let (bytes, mut file) = (array.to_host()?.bytes, Vec::new());
    let (samples, maxval) = (SampleEncoding::Binary, (1 << (8 * array.dtype().size())) - 1);
    let pnm = |header: PnmHeader, file| PnmEncoder::new(file).with_header(header);
    data_file.check(match encoding {
        Encoding::Png => PngEncoder::new(&mut file).write_image(&bytes, width, height, color.into()),
        Encoding::Jpeg => {
            JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).write_image(&bytes, width, height, color.into())
        }
        Encoding::Ppm => pnm(PixmapHeader { encoding: samples, height, width, maxval }.into(), &mut file).write_image(
            &bytes,
            width,
            height,
            color.into(),
        ),
        Encoding::Pgm => pnm(GraymapHeader { encoding: samples, height, width, maxwhite: maxval }.into(), &mut file)
            .write_image(&bytes, width, height, color.into()),
    })?;
    data_file.write(&file)
}

/// The type of a pixel, the height and the width, if the encoding can hold the array.
fn describe(data_file: &DataFile, encoding: Encoding, array: &Array) -> Result<(ColorType, u32, u32)> {
    let (extension, summary) = (data_file.extension(), array.summary());
    let is_wide = array.dtype() == DType::U16;
    if array.dtype() != DType::U8 && (!is_wide || matches!(encoding, Encoding::Jpeg | Encoding::Ppm)) {
        return Err(Error::new(ErrorKind::DType, format!("a .{extension} file holds u8 elements, not {summary}"))
            .note("scale them to 0..255 and convert them, as in round(clip(a, 0, 1) * 255).astype(\"u8\")")
            .note("imshow(a).save(path) draws any numbers"));
    }
    let (channels, forms): (&[usize], _) = match encoding {
        Encoding::Png => (&[1, 3, 4], "[h, w], [h, w, 3] or [h, w, 4]"),
        Encoding::Jpeg => (&[1, 3], "[h, w] or [h, w, 3]"),
        Encoding::Ppm => (&[3], "[h, w, 3]"),
        Encoding::Pgm => (&[1], "[h, w]"),
    };
    let (sides, count) = match *array.shape() {
        [height, width] => ([height, width], 1),
        [height, width, count] => ([height, width], count),
        _ => ([0, 0], 0),
    };
    let ([Ok(height @ 1..), Ok(width @ 1..)], true) = (sides.map(u32::try_from), channels.contains(&count)) else {
        crate::fail!(Shape, "a .{extension} file holds the shape {forms}, not {summary}");
    };
    let [narrow, wide] = match count {
        1 => [ColorType::L8, ColorType::L16],
        3 => [ColorType::Rgb8, ColorType::Rgb16],
        _ => [ColorType::Rgba8, ColorType::Rgba16],
    };
    Ok((if is_wide { wide } else { narrow }, height, width))
}
