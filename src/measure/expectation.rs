//! What a candidate must leave in one set of arrays. It is kept on the host, where no kernel can find or change it.

use crate::array::{Array, Comparand, HostArray, Reduction, Shape, Tolerance, compare};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result, Scalar};

/// So many values are not all small by chance.
const TELLING_SIZE: usize = 32;

pub struct Expectation {
    outputs: Vec<Output>,
    inputs: Vec<Input>,
    tolerance: Tolerance,
}

pub struct Output {
    name: String,
    array: Array,
    want: Wanted,
}

enum Wanted {
    Array(HostArray),
    Values(Shape, Vec<Scalar>),
}

struct Input {
    name: String,
    array: Array,
    was: HostArray,
}

/// How a candidate fell short.
pub enum Shortfall {
    Wrong(Error),
    ChangedInput(Error),
    Fault(Error),
}

impl From<Error> for Shortfall {
    fn from(error: Error) -> Self {
        if error.kind == ErrorKind::Assert { Self::Wrong(error) } else { Self::Fault(error) }
    }
}

impl Output {
    /// `want` is read back now. One value stands for an array of any shape with one element.
    pub fn new(name: String, array: Array, want: Comparand) -> Result<Self> {
        let mut want = match want {
            Comparand::Array(want) => Wanted::Array(want.to_host()?),
            Comparand::Values { shape, values } => Wanted::Values(shape, values),
        };
        let is_number = matches!(&want, Wanted::Values(shape, _) if shape.is_empty());
        let (Wanted::Array(HostArray { shape, .. }) | Wanted::Values(shape, _)) = &mut want;
        if array.size() == 1 && shape.iter().product::<usize>() == 1 {
            *shape = array.shape().into();
        } else if shape[..] != *array.shape() && !is_number {
            let (made, wanted) = (array.shape(), &shape[..]);
            crate::fail!(Argument, "make gives {name} the shape {made:?}, but want gives it {wanted:?}");
        }
        Ok(Self { name, array, want })
    }

    fn any_wanted(&self, test: impl Fn(f64) -> bool) -> bool {
        match &self.want {
            Wanted::Array(host) => host.scalars().any(|value| test(value.to_f64())),
            Wanted::Values(_, values) => values.iter().any(|value| test(value.to_f64())),
        }
    }

    fn accepts_zeros(&self, tolerance: Tolerance) -> bool {
        let Tolerance::Close { rtol, atol } = tolerance else { return !self.any_wanted(|value| value != 0.0) };
        let rtol = rtol.unwrap_or(0.0);
        // The default `atol` is `rtol` times a typical value.
        let is_near_zero = |size: f64| size <= atol.unwrap_or(rtol * size) + rtol * size;
        self.array.size() == 0 || !self.any_wanted(|value| !value.is_finite() || !is_near_zero(value.abs()))
    }

    fn check(&self, tolerance: Tolerance) -> Result<()> {
        let want = match &self.want {
            Wanted::Array(host) => Comparand::Array(host.upload(self.array.backend())?),
            Wanted::Values(shape, values) => Comparand::Values { shape: shape.clone(), values: values.clone() },
        };
        let agreement =
            compare(&Comparand::Array(self.array.clone()), &want, tolerance, &format!("{} is wrong", self.name));
        // On a GPU the poison of `empty` can be an integer's right value, and as a NaN it agrees with a wanted one.
        let may_have_holes = match &agreement {
            Ok(()) => self.array.dtype().is_float() && self.any_wanted(f64::is_nan),
            Err(error) => matches!(error.kind, ErrorKind::Assert | ErrorKind::Unwritten),
        };
        let Some(holes) = may_have_holes.then(|| self.array.to_partial()).transpose()?.and_then(|it| it.holes) else {
            return agreement;
        };
        let (name, first) = (&self.name, holes.iter().position(|is_hole| *is_hole).unwrap_or(0));
        let (missing, all) = (holes.iter().filter(|is_hole| **is_hole).count(), count(holes.len() as u64, "element"));
        let headline = format!(
            "nothing wrote {missing} of the {all} of {name}, the first at {}",
            index_text(first, self.array.shape())
        );
        // The emulator knows which launch left them out.
        let notes = agreement.err().filter(|error| error.kind == ErrorKind::Unwritten).map(|error| error.notes.clone());
        Err(Error::new(ErrorKind::Unwritten, headline).notes(notes.into_iter().flatten()))
    }
}

impl Input {
    /// Bit for bit, so that the tolerance hides nothing.
    fn check(&self) -> Result<(), Shortfall> {
        let is = self.array.to_partial()?.values;
        if is.bytes == self.was.bytes {
            return Ok(());
        }
        let [now, before] = [&is, &self.was].map(|host| host.bytes.chunks_exact(host.dtype.size()));
        let mut changed = now.zip(before).enumerate().filter(|(_, (now, before))| now != before).map(|(flat, _)| flat);
        let first = changed.next().unwrap_or(0);
        let (name, all) = (&self.name, count(self.array.size() as u64, "element"));
        let headline = format!(
            "the input {name} was changed in {} of its {all}, the first at {}",
            1 + changed.count(),
            index_text(first, self.array.shape())
        );
        Err(Shortfall::ChangedInput(Error::new(ErrorKind::Assert, headline)))
    }
}

impl Expectation {
    /// Of the `others`, those that nothing has written are scratch space, and the rest must stay as they are now.
    pub fn new(outputs: Vec<Output>, others: Vec<(String, Array)>, tolerance: Tolerance) -> Result<Self> {
        let mut inputs = vec![];
        for (name, array) in others {
            if !outputs.iter().any(|output| output.array.is_same_view(&array)) && !is_blank(&array)? {
                inputs.push(Input { was: array.to_partial()?.values, name, array });
            }
        }
        Ok(Self { outputs, inputs, tolerance })
    }

    pub fn check(&self) -> Result<(), Shortfall> {
        self.inputs.iter().try_for_each(Input::check)?;
        Ok(self.outputs.iter().try_for_each(|output| output.check(self.tolerance))?)
    }

    pub fn accepts_zeros(&self) -> bool {
        self.outputs.iter().all(|output| output.accepts_zeros(self.tolerance))
    }

    /// Whether the outputs are right as they are.
    pub fn accepts_idleness(&self) -> Result<bool> {
        for output in &self.outputs {
            match output.check(self.tolerance) {
                Err(error) if matches!(error.kind, ErrorKind::Assert | ErrorKind::Unwritten) => return Ok(false),
                checked => checked?,
            }
        }
        Ok(true)
    }

    /// The name of an output whose values all vanish in the tolerance.
    pub fn drowned_output(&self) -> Option<&str> {
        let is_drowned = |output: &&Output| {
            output.array.size() >= TELLING_SIZE
                && output.accepts_zeros(self.tolerance)
                && output.any_wanted(|value| value != 0.0)
        };
        self.outputs.iter().find(is_drowned).map(|output| output.name.as_str())
    }
}

fn is_blank(array: &Array) -> Result<bool> {
    Ok(array.size() == 0 || array.unwritten()?.reduce_all(Reduction::All)? == Scalar::Bool(true))
}

fn index_text(flat: usize, shape: &[usize]) -> String {
    format!("{:?}", &crate::array::unflatten(flat, shape)[..])
}
