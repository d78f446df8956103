use super::{Names, Operand, Parser, Rule};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(Accumulate::NAME, |_| Ok(Accumulate.into()))];

/// Adds weighted terms to `input`, one slot after another: the end of a mixture of experts.
///
/// ```text
/// output = input + weights[.., 0] · terms[0] + weights[.., 1] · terms[1] + ...
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input`, `output` | `[.., hidden]` | a float |
/// | `terms` | `[slots, .., hidden]` | the input's, or any float beside f32 |
/// | `weights` | `[.., slots]` | that of the terms, or f32 |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Accumulate;

impl Accumulate {
    const NAME: &str = "accumulate";
}

impl Rule for Accumulate {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Names {
        Names::from(&["input", "terms", "weights"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, terms, weights) = (&inputs[0], &inputs[1], &inputs[2]);
        input.expect_dtype(DType::FLOATS)?;
        let (last, slots) = (input.axis(-1)?, terms.shape()[terms.axis(0)?]);
        terms.expect_shape(&[&[slots], input.shape()].concat(), Some(input))?;
        expect_float_beside(terms, input)?;
        weights.expect_shape(&[&input.shape()[..last], &[slots]].concat(), Some(terms))?;
        weights.expect_dtype(&[terms.dtype(), DType::F32])?;
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}

/// The input's dtype, or any float if that is f32.
fn expect_float_beside(operand: &Operand<'_>, input: &Operand<'_>) -> Result<()> {
    match input.dtype() {
        DType::F32 => operand.expect_dtype(DType::FLOATS),
        _ => operand.expect_dtype_of(input),
    }
}
