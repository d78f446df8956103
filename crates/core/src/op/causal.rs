use super::attrs::Attr;
use super::{Attrs, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(NAME, CausalConv::parse)];

const NAME: &str = "causal_conv";

/// A depthwise convolution over tokens, whose last tap is the current token.
///
/// ```text
/// output[t] = bias + sum over k of weight[k] · input[t - (taps - 1 - k) · dilation]
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input`, `output` | `[B, T, C]` | f32, f16 or bf16 |
/// | `weight`, `bias` | `[C, 1, taps]`, `[C]` | the input's, or f32 |
/// | `past_state`, `present_state` | `[B, (taps - 1) · dilation, C]` | the input's |
///
/// The states are the tokens before the call and at its end, newest last. With no `past_state`, they start as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct CausalConv {
    /// Tokens from one tap to the next.
    pub dilation: usize,
    /// SiLU is applied to the sum, before it is rounded.
    pub silu: bool,
    /// Whether `bias` is an input.
    pub bias: bool,
    /// Whether `past_state` is an input.
    pub past_state: bool,
}

impl CausalConv {
    /// A convolution over neighbouring tokens, with no activation and no optional inputs.
    pub fn new() -> Self {
        Self { dilation: 1, silu: false, bias: false, past_state: false }
    }

    /// Sets the tokens from one tap to the next.
    pub fn with_dilation(self, dilation: usize) -> Self {
        Self { dilation, ..self }
    }

    /// Applies SiLU to the sum.
    pub fn with_silu(self) -> Self {
        Self { silu: true, ..self }
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let (dilation, Silu(silu)) =
            (attrs.or("dilation", 1)?, attrs.or("activation", Silu(false))?);
        let [bias, past_state] = ["bias", "past_state"].map(|name| attrs.has_input(name));
        Ok(Self { dilation, silu, bias, past_state }.into())
    }
}

impl Default for CausalConv {
    fn default() -> Self {
        Self::new()
    }
}

struct Silu(bool);

impl Attr for Silu {
    const EXPECTED: &str = "none or silu";
    fn read(text: &str) -> Option<Self> {
        ["none", "silu"].contains(&text).then_some(Self(text == "silu"))
    }
}

impl Rule for CausalConv {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        present([
            ("input", true),
            ("weight", true),
            ("bias", self.bias),
            ("past_state", self.past_state),
        ])
    }

    fn outputs(&self) -> Names {
        Names::from(&["output", "present_state"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, weight, dilation) = (&inputs[0], &inputs[1], self.dilation);
        let [batch, _, channels] = input.axes(["batch", "tokens", "channels"])?;
        input.expect_dtype(DType::FLOATS)?;
        let [_, _, taps] = weight.axes(["channels", "1", "taps"])?;
        weight.expect_shape(&[channels, 1, taps.max(1)], Some(input))?;
        weight.expect_dtype(&[input.dtype(), DType::F32])?;
        if dilation == 0 {
            return Err(Error::argument(NAME, "dilation", "is 0, expected 1 or more"));
        }
        let state = [batch, (taps - 1).saturating_mul(dilation), channels];
        for other in &inputs[2..] {
            if other.name == "bias" {
                other.expect_shape(&[channels], Some(input))?;
                other.expect_dtype(&[input.dtype(), DType::F32])?;
            } else if other.shape() == state {
                other.expect_dtype_of(input)?;
            } else {
                let shape = other.shape();
                return Err(other.error(format!(
                    "has shape {shape:?}, expected {state:?} for {taps} taps with a dilation of {dilation}"
                )));
            }
        }
        Ok(vec![self.output(input.dtype(), input.shape())?, self.output(input.dtype(), &state)?])
    }
}
