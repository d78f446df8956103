use super::{Names, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[("rope", |attrs| {
    let pairing =
        if attrs.or("interleaved", false)? { Pairing::Interleaved } else { Pairing::HalfSplit };
    Ok(Rope { pairing, positions: attrs.has_input("positions") }.into())
})];

/// Which elements of a head a [`Rope`] rotates together, where R pairs are rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// Elements 2i and 2i + 1.
    Interleaved,
    /// Elements i and i + R.
    HalfSplit,
}

/// Rotary position embedding: each pair `(a, b)` becomes `(a·cos - b·sin, a·sin + b·cos)`.
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input`, `output` | `[B, T, heads, size]` | a float |
/// | `cos`, `sin` | `[P, R]`, where 2R ≤ size; the rest of a head is copied | the input's, or f32 |
/// | `positions` | broadcasts to `[B, T]`; without it, token t has position t | an index |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rope {
    /// Which elements pair up.
    pub pairing: Pairing,
    /// Whether `positions` is an input.
    pub positions: bool,
}

impl Rope {
    /// A rope with or without the `positions` input.
    pub fn new(pairing: Pairing, positions: bool) -> Self {
        Self { pairing, positions }
    }
}

impl Rule for Rope {
    fn name(&self) -> &'static str {
        "rope"
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("cos", true), ("sin", true), ("positions", self.positions)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, cos, sin) = (&inputs[0], &inputs[1], &inputs[2]);
        let [batch, tokens, _, size] = input.axes(["batch", "tokens", "heads", "size"])?;
        input.expect_dtype(DType::FLOATS)?;
        let [rows, pairs] = cos.axes(["positions", "pairs"])?;
        cos.expect_dtype(&[input.dtype(), DType::F32])?;
        sin.expect_shape(cos.shape(), Some(cos))?;
        sin.expect_dtype_of(cos)?;
        if 2 * pairs > size {
            return Err(
                cos.error(format!("has {pairs} pairs, but a head of input has {size} elements"))
            );
        }
        if let Some(positions) = inputs.get(3) {
            positions.expect_dtype(DType::INDICES)?;
            positions.expect_broadcast_to(&[batch, tokens])?;
        }
        if rows < if self.positions { tokens.min(1) } else { tokens } {
            return Err(cos.error(format!("has {rows} positions, too few for {tokens} tokens")));
        }
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}
