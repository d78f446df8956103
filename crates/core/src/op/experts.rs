use super::quant::expanded_shape;
use super::{Attrs, Names, Op, Operand, Parser, Precision, Rule, present};
use crate::{DType, Desc, Quant, Result};

pub(super) const PARSERS: &[(&str, Parser)] =
    &[(ExpertMatmul::NAME, ExpertMatmul::parse), (Accumulate::NAME, |_| Ok(Accumulate.into()))];

/// A linear layer for each expert, of which `index` picks one for each row of the output.
///
/// ```text
/// output[i] = input[i] · transpose(weight[index[i]]) + bias[index[i]]
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input` | `[.., K]`, whose leading axes broadcast to the index | a float |
/// | `weight` | `[experts, N, K]`, or quantised, `[experts, N, bytes]` with any `scales` | the input's, any float beside f32, or u8 |
/// | `index` | `[..]` | an index |
/// | `bias` | `[experts, N]` | a float |
/// | `output` | `[.., N]` | the input's |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct ExpertMatmul {
    /// How the weight is quantised, if it is.
    pub format: Option<Quant>,
    /// Whether `bias` is an input.
    pub bias: bool,
    precision: Option<Precision>,
}

impl ExpertMatmul {
    const NAME: &str = "expert_matmul";

    /// With dense weights and no bias.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The precision for an `input` and a `weight` of these dtypes.
    pub fn precision(&self, input: DType, weight: DType) -> Precision {
        self.precision.unwrap_or(Precision::usual_for(&[input, weight]))
    }

    /// How many inputs come before `index`: `input`, `weight` and any `scales`.
    pub fn factors(&self) -> usize {
        2 + usize::from(self.format.is_some_and(Quant::has_scales))
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let (format, precision) = (attrs.get("format")?, attrs.get("precision")?);
        Ok(Self { format, bias: attrs.has_input("bias"), precision }.into())
    }
}

impl Rule for ExpertMatmul {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Names {
        let (scales, bias) = (("scales", self.factors() > 2), ("bias", self.bias));
        present([("input", true), ("weight", true), scales, ("index", true), bias])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (factors, rest) = inputs.split_at(self.factors());
        let (input, weight, index) = (&factors[0], &factors[1], &rest[0]);
        input.expect_dtype(DType::FLOATS)?;
        let depth = input.shape()[input.axis(-1)?];
        let [experts, columns, stored] = weight.axes(["experts", "outputs", "inputs"])?;
        let inner = match self.format {
            Some(format) => expanded_shape(format, weight, factors.get(2))?[2],
            None => weight.expect_float_beside(input).map(|()| stored)?,
        };
        if experts == 0 {
            return Err(weight.error(format!("has shape {:?}, with no experts", weight.shape())));
        }
        if inner != depth {
            return Err(weight.error(format!(
                "has rows of {inner} values, expected {depth} to match input {:?}",
                input.shape()
            )));
        }
        index.expect_dtype(DType::INDICES)?;
        let output = self.output(input.dtype(), &[index.shape(), &[columns]].concat())?;
        input.expect_broadcast_to(&[index.shape(), &[depth]].concat())?;
        if let Some(bias) = rest.get(1) {
            bias.expect_dtype(DType::FLOATS)?;
            bias.expect_shape(&[experts, columns], Some(weight))?;
        }
        Ok(vec![output])
    }
}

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
        terms.expect_float_beside(input)?;
        weights.expect_shape(&[&input.shape()[..last], &[slots]].concat(), Some(terms))?;
        weights.expect_dtype(&[terms.dtype(), DType::F32])?;
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}
