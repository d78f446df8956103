use super::{Names, Operand, Parser, Rule};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("argsort", |attrs| {
        Ok(Sort::argsort(attrs.or("axis", -1)?, attrs.or("descending", false)?).into())
    }),
    ("topk", |attrs| {
        Ok(Sort::topk(attrs.required("k")?, attrs.or("axis", -1)?, attrs.or("largest", true)?)
            .into())
    }),
];

/// A stable sort of `input` along an axis. NaN counts as greater than everything, and -0 equals 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sort {
    /// The axis to sort along.
    pub axis: isize,
    /// Puts the greatest first.
    pub descending: bool,
    /// Keeps only this many, and outputs their `values` before their `indices`.
    pub k: Option<usize>,
}

impl Sort {
    /// `argsort`: the i64 `indices` that sort each line.
    pub fn argsort(axis: isize, descending: bool) -> Self {
        Self { axis, descending, k: None }
    }

    /// `topk`: the `values` and i64 `indices` of the `k` largest or smallest, in order.
    pub fn topk(k: usize, axis: isize, largest: bool) -> Self {
        Self { axis, descending: largest, k: Some(k) }
    }
}

impl Rule for Sort {
    fn name(&self) -> &'static str {
        if self.k.is_some() { "topk" } else { "argsort" }
    }

    fn outputs(&self) -> Names {
        if self.k.is_some() {
            Names::from(&["values", "indices"])
        } else {
            Names::from(&["indices"])
        }
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, mut shape) = (&inputs[0], inputs[0].shape().to_vec());
        let axis = input.axis(self.axis)?;
        let Some(k) = self.k else { return Ok(vec![self.output(DType::I64, &shape)?]) };
        if k > shape[axis] {
            return Err(
                input.error(format!("has {} along axis {axis}, fewer than k = {k}", shape[axis]))
            );
        }
        shape[axis] = k;
        Ok(vec![self.output(input.dtype(), &shape)?, self.output(DType::I64, &shape)?])
    }
}
