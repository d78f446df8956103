use std::fmt::Display;
use std::ops::Deref;

use crate::{DType, Desc, Error, Result};

/// The description that each op gives of itself.
pub(super) trait Rule {
    fn name(&self) -> &'static str;
    fn inputs(&self) -> &[&'static str];
    fn outputs(&self) -> &[&'static str];
    /// `inputs` has one entry for each of [`Rule::inputs`].
    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>>;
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
        let mut names: Vec<_> = allowed.iter().map(|dtype| dtype.name()).collect();
        names.dedup();
        Err(self.error(format!("has dtype {}, expected {}", self.dtype(), names.join(" or "))))
    }

    pub(super) fn expect_dtype_of(&self, source: &Self) -> Result<()> {
        let (got, expected) = (self.dtype(), source.dtype());
        if got == expected {
            return Ok(());
        }
        Err(self.error(format!("has dtype {got}, expected {expected} to match {}", source.name)))
    }
}
