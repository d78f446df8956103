use super::{Names, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("pool_first", |_| Ok(SequencePool::First.into())),
    ("pool_mean", |attrs| {
        Ok(if attrs.has_input("mask") { SequencePool::MaskedMean } else { SequencePool::Mean }
            .into())
    }),
    ("pack", |attrs| Ok(Ragged::pack(attrs.required("total")?).into())),
    ("unpack", |attrs| Ok(Ragged::unpack(attrs.required("tokens")?).into())),
];

/// One vector for each sequence of `input`: from `[B, S, D]` to `[B, D]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SequencePool {
    /// The first token.
    First,
    /// The mean of the tokens, or 0 if there are none.
    Mean,
    /// The same, of the tokens where `mask`, a `[B, S]` of integers or bools, is not zero.
    MaskedMean,
}

impl Rule for SequencePool {
    fn name(&self) -> &'static str {
        if *self == Self::First { "pool_first" } else { "pool_mean" }
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("mask", *self == Self::MaskedMean)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let input = &inputs[0];
        let [batch, tokens, width] = input.axes(["batch", "tokens", "width"])?;
        match self {
            Self::First if tokens == 0 => return Err(input.error("has no first token")),
            Self::First => {}
            Self::Mean | Self::MaskedMean => input.expect_dtype(DType::FLOATS)?,
        }
        if let Some(mask) = inputs.get(1) {
            mask.expect_shape(&[batch, tokens], Some(input))?;
            mask.expect_dtype(&[DType::INDICES, &[DType::Bool]].concat())?;
        }
        Ok(vec![self.output(input.dtype(), &[batch, width])?])
    }
}

/// Between a zero-padded batch `[B, S, D]` and its tokens end to end, `[total, D]`.
///
/// The second input, `offsets`, holds the B + 1 cumulative lengths. They rise from 0 to `total`, by at
/// most S at a time; anything else counts as an index out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ragged {
    /// Drops the padding.
    #[non_exhaustive]
    Pack {
        /// The number of tokens in all.
        total: usize,
    },
    /// Pads with zeros.
    #[non_exhaustive]
    Unpack {
        /// S, the length to pad to.
        tokens: usize,
    },
}

impl Ragged {
    /// A [`Ragged::Pack`].
    pub fn pack(total: usize) -> Self {
        Self::Pack { total }
    }

    /// A [`Ragged::Unpack`].
    pub fn unpack(tokens: usize) -> Self {
        Self::Unpack { tokens }
    }
}

impl Rule for Ragged {
    fn name(&self) -> &'static str {
        if matches!(self, Self::Pack { .. }) { "pack" } else { "unpack" }
    }

    fn inputs(&self) -> Names {
        Names::from(&["input", "offsets"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, offsets) = (&inputs[0], &inputs[1]);
        offsets.expect_dtype(DType::INDICES)?;
        let (batch, tokens, total, shape) = match *self {
            Self::Pack { total } => {
                let [batch, tokens, width] = input.axes(["batch", "tokens", "width"])?;
                (batch, tokens, total, vec![total, width])
            }
            Self::Unpack { tokens } => {
                let [total, width] = input.axes(["total", "width"])?;
                let batch = offsets.axes(["batch + 1"])?[0].saturating_sub(1);
                (batch, tokens, total, vec![batch, tokens, width])
            }
        };
        offsets.expect_shape(&[batch + 1], Some(input))?;
        if total > batch.saturating_mul(tokens) {
            return Err(offsets
                .error(format!("cannot fit {total} tokens in {batch} sequences of {tokens}")));
        }
        Ok(vec![self.output(input.dtype(), &shape)?])
    }
}
