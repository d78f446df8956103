use std::fmt::Display;
use std::ops::Deref;
use std::sync::LazyLock;

use super::Names;
use super::float::Float;
use crate::{DType, Desc, Error, Result};

/// The description that each op gives of itself.
pub(super) trait Rule {
    fn name(&self) -> &'static str;

    fn inputs(&self) -> Names {
        Names::from(&["input"])
    }

    fn outputs(&self) -> Names {
        Names::from(&["output"])
    }

    /// `inputs` has one entry for each of [`Rule::inputs`].
    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>>;

    /// A contiguous output, or an error that names the op.
    fn output(&self, dtype: DType, shape: &[usize]) -> Result<Desc> {
        let impossible =
            |error| Error::argument(self.name(), "output", format!("cannot exist: {error}"));
        Desc::contiguous(dtype, shape).map_err(impossible)
    }
}

/// The names whose flag is set.
pub(super) fn present<const N: usize>(operands: [(&'static str, bool); N]) -> Names {
    operands.into_iter().filter_map(|(name, present)| present.then_some(name)).collect()
}

pub(super) const MAX_NUMBERED_INPUTS: usize = 1024;

/// `x0`, `x1` and so on.
pub(super) fn numbered_inputs(op: &'static str, count: usize) -> Result<&'static [&'static str]> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        (0..MAX_NUMBERED_INPUTS).map(|index| &*format!("x{index}").leak()).collect()
    });
    let too_many =
        || Error::argument(op, "it", format!("takes at most {MAX_NUMBERED_INPUTS} inputs"));
    NAMES.get(..count).ok_or_else(too_many)
}

pub(super) fn expected_dtypes(allowed: &[DType]) -> String {
    let mut names: Vec<_> = allowed.iter().map(|dtype| dtype.name()).collect();
    names.dedup();
    names.join(" or ")
}

/// A finite f32 that is not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Epsilon(Float);

impl Epsilon {
    pub(super) const USUAL: Self = Self(Float::new(1e-5));

    pub(super) fn new(op: &'static str, epsilon: f32) -> Result<Self> {
        if epsilon.is_finite() && epsilon >= 0.0 {
            return Ok(Self(Float::new(epsilon)));
        }
        let problem = format!("is {epsilon}, expected a finite number that is not negative");
        Err(Error::argument(op, "epsilon", problem))
    }

    pub(super) fn get(self) -> f32 {
        self.0.get()
    }
}

/// An operand that knows its name, so that a failed check words its own error.
pub(super) struct Operand<'a> {
    pub op: &'static str,
    pub name: &'static str,
    pub desc: &'a Desc,
}

impl Deref for Operand<'_> {
    type Target = Desc;

    fn deref(&self) -> &Desc {
        self.desc
    }
}

impl Operand<'_> {
    pub(super) fn error(&self, problem: impl Display) -> Error {
        Error::argument(self.op, self.name, problem)
    }

    /// The lengths of exactly these axes.
    pub(super) fn axes<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| {
            let (shape, names) = (self.shape(), names.join(", "));
            self.error(format!("has shape {shape:?}, expected {N} axes: [{names}]"))
        })
    }

    /// `source` is the operand that the expected shape follows from, if there is just one.
    pub(super) fn expect_shape(&self, shape: &[usize], source: Option<&Self>) -> Result<()> {
        if self.shape() == shape {
            return Ok(());
        }
        let why = source.map(|source| format!(" to match {} {:?}", source.name, source.shape()));
        let why = why.unwrap_or_default();
        Err(self.error(format!("has shape {:?}, expected {shape:?}{why}", self.shape())))
    }

    pub(super) fn expect_dtype(&self, allowed: &[DType]) -> Result<()> {
        if allowed.contains(&self.dtype()) {
            return Ok(());
        }
        Err(self.error(format!(
            "has dtype {}, expected {}",
            self.dtype(),
            expected_dtypes(allowed)
        )))
    }

    pub(super) fn axis(&self, axis: isize) -> Result<usize> {
        let missing =
            |_| self.error(format!("has shape {:?}, so axis {axis} is out of range", self.shape()));
        self.layout().axis(axis).map_err(missing)
    }

    pub(super) fn expect_broadcast_to(&self, shape: &[usize]) -> Result<()> {
        if self.layout().broadcasts_to(shape) {
            return Ok(());
        }
        Err(self
            .error(format!("has shape {:?}, which does not broadcast to {shape:?}", self.shape())))
    }

    /// Its length on `axis`, where alone its shape may differ from that of `source`.
    pub(super) fn expect_shape_but_for(&self, axis: usize, source: &Self) -> Result<usize> {
        let mut shape = source.shape().to_vec();
        shape[axis] = self.shape().get(axis).copied().unwrap_or(shape[axis]);
        self.expect_shape(&shape, Some(source)).map(|()| shape[axis])
    }

    /// The dtype of `input`, or any float if that is f32.
    pub(super) fn expect_float_beside(&self, input: &Self) -> Result<()> {
        match input.dtype() {
            DType::F32 => self.expect_dtype(DType::FLOATS),
            _ => self.expect_dtype_of(input),
        }
    }

    pub(super) fn expect_dtype_of(&self, source: &Self) -> Result<()> {
        let (got, expected) = (self.dtype(), source.dtype());
        if got == expected {
            return Ok(());
        }
        Err(self.error(format!("has dtype {got}, expected {expected} to match {}", source.name)))
    }
}
