use super::{Attrs, Op, Operand, Parser, Rule};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("sum", |attrs| Reduce::parse(Reduction::Sum, attrs)),
    ("mean", |attrs| Reduce::parse(Reduction::Mean, attrs)),
    ("prod", |attrs| Reduce::parse(Reduction::Prod, attrs)),
    ("min", |attrs| Reduce::parse(Reduction::Min, attrs)),
    ("max", |attrs| Reduce::parse(Reduction::Max, attrs)),
    ("argmin", |attrs| Reduce::parse(Reduction::ArgMin, attrs)),
    ("argmax", |attrs| Reduce::parse(Reduction::ArgMax, attrs)),
    ("cumsum", |attrs| Ok(Cumsum::new(attrs.or("axis", -1)?).into())),
];

/// What a [`Reduce`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, which is an i64 for integers and bools, and 0 of nothing.
    Sum,
    /// The mean of floats, which is NaN of nothing.
    Mean,
    /// The product, which is an i64 for integers and bools, and 1 of nothing.
    Prod,
    /// The least element, or NaN if there is one.
    Min,
    /// The greatest element, or NaN if there is one.
    Max,
    /// The first index of what `Min` finds, as an i64 that counts row-major over the reduced axes.
    ArgMin,
    /// The first index of what `Max` finds, likewise.
    ArgMax,
}

impl Reduction {
    /// The op's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Prod => "prod",
            Self::Min => "min",
            Self::Max => "max",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
        }
    }
}

/// Reduces `input` over some of its axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reduce {
    /// What to compute.
    pub reduction: Reduction,
    /// The axes to reduce, or `None` for all.
    pub axes: Option<Vec<isize>>,
    /// Keeps each reduced axis, with length 1.
    pub keepdim: bool,
}

impl Reduce {
    /// Reduces `axes`, or all of them, and drops them from the shape.
    pub fn new(reduction: Reduction, axes: Option<&[isize]>) -> Self {
        Self { reduction, axes: axes.map(Vec::from), keepdim: false }
    }

    /// Whether `axis` is reduced, in an input of this rank.
    pub fn reduces(&self, axis: usize, rank: usize) -> bool {
        let spellings = [axis as isize, axis as isize - rank as isize];
        self.axes.as_ref().is_none_or(|axes| axes.iter().any(|given| spellings.contains(given)))
    }

    fn parse(reduction: Reduction, attrs: &mut Attrs<'_>) -> Result<Op> {
        Ok(Self { reduction, axes: attrs.get("axes")?, keepdim: attrs.or("keepdim", false)? }
            .into())
    }
}

/// Sums of narrow integers would soon wrap, so all integers sum in i64, as in PyTorch.
fn total_dtype(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::I64 }
}

impl Rule for Reduce {
    fn name(&self) -> &'static str {
        self.reduction.name()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        use Reduction::{ArgMax, ArgMin, Max, Mean, Min, Prod, Sum};
        let (input, rank) = (&inputs[0], inputs[0].shape().len());
        let mut seen = Vec::new();
        for &given in self.axes.iter().flatten() {
            let axis = input.axis(given)?;
            if seen.contains(&axis) {
                return Err(input.error(format!("has axis {axis} reduced twice")));
            }
            seen.push(axis);
        }
        let mut shape = Vec::new();
        for (axis, &len) in input.shape().iter().enumerate() {
            if !self.reduces(axis, rank) {
                shape.push(len);
            } else if len == 0 && !matches!(self.reduction, Sum | Mean | Prod) {
                return Err(input.error(format!("has nothing along axis {axis} to choose from")));
            } else if self.keepdim {
                shape.push(1);
            }
        }
        let dtype = match self.reduction {
            Sum | Prod => total_dtype(input.dtype()),
            Mean => input.expect_dtype(DType::FLOATS).map(|()| input.dtype())?,
            Min | Max => input.dtype(),
            ArgMin | ArgMax => DType::I64,
        };
        Ok(vec![self.output(dtype, &shape)?])
    }
}

/// The running sum of `input` along an axis, which is an i64 for integers and bools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Cumsum {
    /// The axis to sum along.
    pub axis: isize,
}

impl Cumsum {
    /// Sums along `axis`.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }
}

impl Rule for Cumsum {
    fn name(&self) -> &'static str {
        "cumsum"
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        inputs[0].axis(self.axis)?;
        Ok(vec![self.output(total_dtype(inputs[0].dtype()), inputs[0].shape())?])
    }
}
