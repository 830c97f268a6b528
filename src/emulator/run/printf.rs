//! A kernel's `printf`. As on a GPU, the host's C library formats each conversion.

use crate::emulator::host::{CArgument, c_format};
use std::ffi::CString;

/// Longer strings and wider fields are cut to this, so that a wild argument cannot fill the host's memory.
const LONGEST: usize = 1 << 16;

/// CUDA's limit. The conversions past it are printed as they stand, where a GPU prints arbitrary values.
const MOST_ARGUMENTS: u64 = 32;

/// A thread's memory. Errors here are the address that could not be read.
pub trait Source {
    fn read(&mut self, address: u64, bytes: usize) -> Result<u64, u64>;
}

pub fn string(source: &mut impl Source, address: u64, longest: usize) -> Result<Vec<u8>, u64> {
    let bytes = (0..longest.min(LONGEST) as u64).map(|index| source.read(address.wrapping_add(index), 1));
    bytes.take_while(|byte| *byte != Ok(0)).map(|byte| Ok(byte? as u8)).collect()
}

/// Appends the text to `out`, and returns how many arguments it took.
pub fn format(source: &mut impl Source, format: u64, arguments: u64, out: &mut Vec<u8>) -> Result<u64, u64> {
    let format = string(source, format, LONGEST)?;
    let mut formatter = Formatter { source, rest: &format, next_argument: arguments, taken: 0 };
    loop {
        out.extend(formatter.take(|byte| byte != b'%'));
        let conversion = formatter.rest;
        if !formatter.skip(b'%') {
            return Ok(formatter.taken);
        }
        match formatter.convert()? {
            Some(text) => out.extend(text),
            None => out.extend(&conversion[..conversion.len() - formatter.rest.len()]),
        }
    }
}

struct Formatter<'a, S> {
    source: &'a mut S,
    rest: &'a [u8],
    next_argument: u64,
    taken: u64,
}

impl<'a, S: Source> Formatter<'a, S> {
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        self.rest.split_off(..length).unwrap_or_default()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    fn argument(&mut self, bytes: usize) -> Result<u64, u64> {
        let address = self.next_argument.checked_next_multiple_of(bytes as u64).ok_or(self.next_argument)?;
        let value = self.source.read(address, bytes)?;
        self.next_argument = address + bytes as u64;
        self.taken += 1;
        Ok(value)
    }

    /// A width or a precision.
    fn number(&mut self) -> Result<i32, u64> {
        let longest = LONGEST as i32;
        if self.skip(b'*') {
            return Ok((self.argument(4)? as i32).clamp(-longest, longest));
        }
        let digits = self.take(|byte| byte.is_ascii_digit());
        Ok(digits.iter().fold(0, |number, digit| (number * 10 + i32::from(digit - b'0')).min(longest)))
    }

    /// Formats what follows a `%`. `None` if that is no conversion.
    fn convert(&mut self) -> Result<Option<Vec<u8>>, u64> {
        if self.taken >= MOST_ARGUMENTS && !self.rest.starts_with(b"%") {
            return Ok(None);
        }
        let flags = self.take(|byte| b"-+ #0".contains(&byte));
        let width = self.number()?;
        let precision = if self.skip(b'.') { self.number()? } else { -1 };
        let length = self.take(|byte| b"hlzjt".contains(&byte));
        let Some(&letter) = self.rest.split_off_first() else { return Ok(None) };
        let text;
        let argument = match letter {
            b'%' => return Ok(Some(vec![letter])),
            b'c' => CArgument::Int(self.argument(4)? as i32),
            b'p' => CArgument::Long(self.argument(8)? as i64),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => self.integer(length, matches!(letter, b'd' | b'i'))?,
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                CArgument::Double(f64::from_bits(self.argument(8)?))
            }
            b's' => {
                let bytes = match self.argument(8)? {
                    0 => b"(null)".to_vec(),
                    address => string(self.source, address, usize::try_from(precision).unwrap_or(LONGEST))?,
                };
                text = CString::new(bytes).unwrap_or_default();
                CArgument::Text(&text)
            }
            _ => return Ok(None),
        };
        Ok(c_format(flags, width, precision, letter, argument))
    }

    fn integer(&mut self, length: &[u8], signed: bool) -> Result<CArgument<'static>, u64> {
        let unused = match length {
            b"" => 0,
            b"h" => 16,
            b"hh" => 24,
            _ => return Ok(CArgument::Long(self.argument(8)? as i64)),
        };
        let word = (self.argument(4)? as u32) << unused;
        Ok(CArgument::Int(if signed { word as i32 >> unused } else { (word >> unused) as i32 }))
    }
}
