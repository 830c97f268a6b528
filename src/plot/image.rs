//! What `imshow` shows: a matrix on a colour scale, or the pixels of a colour picture.

use super::reduce::{Grid, Shrinking};
use crate::array::{Array, Subscript, Term};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};

pub type Rgb = (u8, u8, u8);

/// No colour scale has it.
pub const UNWRITTEN: Rgb = (255, 0, 200);

#[derive(Clone, Copy, PartialEq)]
pub enum Palette {
    Viridis,
    Grey,
}

impl Palette {
    /// For a level from 0 to 1. NaN gets a colour that is not on the scale.
    pub fn colour(self, level: f64) -> Rgb {
        match (self, level.is_nan()) {
            (Self::Viridis, true) => (200, 200, 200),
            (Self::Viridis, false) => colorous::VIRIDIS.eval_continuous(level).as_tuple(),
            (Self::Grey, true) => (90, 160, 255),
            (Self::Grey, false) => (byte(level), byte(level), byte(level)),
        }
    }
}

fn byte(level: f64) -> u8 {
    (level * 255.0).round() as u8
}

#[derive(Clone, Copy)]
pub struct Pixel {
    pub colour: Rgb,
    /// From 0 to 1, for showing it without colour. It is NaN where there is no finite value.
    pub level: f64,
}

pub struct Image {
    /// One for a matrix. A colour picture has red, green, blue and perhaps opacity.
    pub channels: Vec<Grid>,
    pub palette: Palette,
    /// It is 1 where an element is unwritten.
    holes: Option<Grid>,
}

impl Image {
    /// `range` has the values at the ends of the colour scale, or for none and all of a colour.
    pub fn of(array: Array, range: Option<(f64, f64)>, palette: Palette) -> Result<Self> {
        let count = match *array.shape() {
            [_, _] if array.size() > 0 => 1,
            [_, _, count @ (1 | 3 | 4)] if array.size() > 0 => count,
            _ => {
                let headline =
                    format!("imshow draws a matrix, or a picture of 3 or 4 channels, not {}", array.summary());
                return Err(Error::new(ErrorKind::Shape, headline)
                    .note("pick a slice with m[0], or put the channels last with .transpose([1, 2, 0])"));
            }
        };
        let full = match array.dtype() {
            DType::U16 => 65535.0,
            dtype if dtype.is_integer() => 255.0,
            _ => 1.0,
        };
        let (array, holes) = array.split_holes()?;
        let values = match &holes {
            Some(mask) => {
                let (backend, nan) = (mask.backend(), Term::Scalar(Scalar::Float(f64::NAN)));
                backend.select(mask.clone().into(), nan, array.into_type(DType::F64)?.into())?
            }
            None => array,
        };
        let holes =
            holes.map(|mask| Grid::of(channel(&mask, 0)?, Some((0.0, 1.0)), Shrinking::Extremes)).transpose()?;
        let channels = match count {
            1 => {
                let is_blank =
                    holes.as_ref().is_some_and(|holes| holes.cells.iter().flatten().all(|cell| *cell == 1.0));
                vec![Grid::of(channel(&values, 0)?, range.or(is_blank.then_some((0.0, full))), Shrinking::Extremes)?]
            }
            _ => {
                let grid = |number| Grid::of(channel(&values, number)?, range.or(Some((0.0, full))), Shrinking::Means);
                (0..count).map(grid).collect::<Result<_>>()?
            }
        };
        Ok(Self { channels, palette, holes })
    }

    /// That of the array's first two axes.
    pub fn shape(&self) -> [usize; 2] {
        self.channels[0].shape
    }

    pub fn is_colour(&self) -> bool {
        self.channels.len() > 1
    }

    pub fn has_holes(&self) -> bool {
        self.holes.is_some()
    }

    /// With exactly this many rows and columns.
    pub fn pixels(&self, rows: usize, columns: usize) -> Vec<Vec<Pixel>> {
        let planes: Vec<_> = self.channels.iter().map(|grid| grid.resized(rows, columns)).collect();
        let holes = self.holes.as_ref().map(|grid| grid.resized(rows, columns));
        let pixel = |row: usize, column: usize| {
            let level = |number: usize| self.channels[number].level(planes[number][row][column]);
            if holes.as_ref().is_some_and(|holes| holes[row][column] == 1.0) {
                return Pixel { colour: UNWRITTEN, level: f64::NAN };
            }
            if !self.is_colour() {
                return Pixel { colour: self.palette.colour(level(0)), level: level(0) };
            }
            // What shows through is white.
            let opacity = if planes.len() == 4 { level(3) } else { 1.0 };
            let [red, green, blue] = [0, 1, 2].map(|number| 1.0 - opacity * (1.0 - level(number)));
            let level = 0.299 * red + 0.587 * green + 0.114 * blue;
            let colour = if level.is_nan() { self.palette.colour(level) } else { (byte(red), byte(green), byte(blue)) };
            Pixel { colour, level }
        };
        (0..rows).map(|row| (0..columns).map(|column| pixel(row, column)).collect()).collect()
    }
}

fn channel(array: &Array, number: usize) -> Result<Array> {
    let all = Subscript::Range { start: 0, end: None };
    if array.rank() == 2 { Ok(array.clone()) } else { array.get(&[all.clone(), all, Subscript::At(number as i64)]) }
}
