use super::attrs::Attr;
use super::{Attrs, Epsilon, Names, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    (EngramGate::NAME, |attrs| {
        let normed = attrs.has_input("conv_norm_scale");
        Ok(EngramGate { normed, ..EngramGate::parse(attrs)? }.into())
    }),
    (EngramGateBackward::NAME, |attrs| {
        Ok(EngramGateBackward::new(EngramGate::parse(attrs)?).into())
    }),
];

/// The Engram gate: scales a token's value by how well each stream's key agrees with its query.
///
/// With B sequences of T tokens, G streams of width D, and `rms(z) = z / sqrt(mean(z²) + epsilon)`:
///
/// ```text
/// d      = sum(rms(key) · key_norm_scale · rms(query) · query_norm_scale) / sqrt(D)
/// gate   = sigmoid(sign(d) · sqrt(max(|d|, 1e-6))), or 0 where mask is false
/// output = gate · value, plus query if there is a residual
/// gated_value_normed = rms(gate · value) · conv_norm_scale
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `key`, `query` and the outputs | `[B, T, G, D]` | f32, f16 or bf16, all alike |
/// | `value` | `[B, T, D]` | the key's |
/// | `key_norm_scale`, `query_norm_scale`, `conv_norm_scale` | `[G, D]` | the key's, or f32 |
/// | `mask` | `[B, T]` | bool |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct EngramGate {
    /// The query is added to the output.
    pub residual: bool,
    /// The sign of a `d` of zero.
    pub zero: GateZero,
    /// Whether `conv_norm_scale` is an input, and `gated_value_normed` an output.
    pub normed: bool,
    /// Whether `mask` is an input.
    pub mask: bool,
    epsilon: Epsilon,
}

/// The sign that an [`EngramGate`] gives to a `d` of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GateZero {
    /// 0, so that the gate is exactly one half, as in the paper.
    Sign,
    /// +1, so that the gate is 0.50025, as in DeepSeek-V4.1.
    Copysign,
}

impl Attr for GateZero {
    const EXPECTED: &str = "sign or copysign";
    fn read(text: &str) -> Option<Self> {
        match text {
            "sign" => Some(Self::Sign),
            "copysign" => Some(Self::Copysign),
            _ => None,
        }
    }
}

impl EngramGate {
    const NAME: &str = "engram_gate";

    /// The plain gate, with an epsilon of 1e-5.
    pub fn new() -> Self {
        let (zero, epsilon) = (GateZero::Sign, Epsilon::USUAL);
        Self { residual: false, zero, normed: false, mask: false, epsilon }
    }

    /// Sets what is added to each mean square. It must be finite and not negative.
    pub fn with_epsilon(self, epsilon: f32) -> Result<Self> {
        Ok(Self { epsilon: Epsilon::new(Self::NAME, epsilon)?, ..self })
    }

    /// Adds the query to the output.
    pub fn with_residual(self) -> Self {
        Self { residual: true, ..self }
    }

    /// Sets the sign of a `d` of zero.
    pub fn with_zero(self, zero: GateZero) -> Self {
        Self { zero, ..self }
    }

    /// What is added to each mean square.
    pub fn epsilon(&self) -> f32 {
        self.epsilon.get()
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Self> {
        Ok(Self {
            epsilon: Epsilon::new(attrs.op, attrs.or("epsilon", Epsilon::USUAL.get())?)?,
            residual: attrs.or("residual", false)?,
            zero: attrs.or("zero", GateZero::Sign)?,
            normed: false,
            mask: attrs.has_input("mask"),
        })
    }
}

impl Default for EngramGate {
    fn default() -> Self {
        Self::new()
    }
}

/// The inputs that the gate always has.
const GATE_INPUTS: [&str; 5] = ["key", "query", "value", "key_norm_scale", "query_norm_scale"];

fn check_gate_inputs(inputs: &[Operand<'_>]) -> Result<()> {
    let key = &inputs[0];
    let [batch, tokens, streams, width] = key.axes(["batch", "tokens", "streams", "width"])?;
    key.expect_dtype(DType::FLOATS)?;
    for input in &inputs[1..] {
        match input.name {
            "query" | "d_output" => {
                input.expect_shape(key.shape(), Some(key))?;
                input.expect_dtype_of(key)?;
            }
            "value" => {
                input.expect_shape(&[batch, tokens, width], Some(key))?;
                input.expect_dtype_of(key)?;
            }
            "mask" => {
                input.expect_shape(&[batch, tokens], Some(key))?;
                input.expect_dtype(&[DType::Bool])?;
            }
            _ => {
                input.expect_shape(&[streams, width], Some(key))?;
                input.expect_dtype(&[key.dtype(), DType::F32])?;
            }
        }
    }
    Ok(())
}

impl Rule for EngramGate {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Names {
        let optional = present([("conv_norm_scale", self.normed), ("mask", self.mask)]);
        if optional.is_empty() {
            return Names::from(&GATE_INPUTS);
        }
        [&GATE_INPUTS[..], &optional].concat().into()
    }

    fn outputs(&self) -> Names {
        Names::from(&["output", "gated_value_normed"][..1 + usize::from(self.normed)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        check_gate_inputs(inputs)?;
        Ok(vec![self.output(inputs[0].dtype(), inputs[0].shape())?; self.outputs().len()])
    }
}

/// The gradients of an [`EngramGate`]'s five float inputs, given `d_output`, that of its `output`.
///
/// Each has the shape and dtype of its input. The same inputs always give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngramGateBackward {
    gate: EngramGate,
}

impl EngramGateBackward {
    const NAME: &str = "engram_gate_backward";

    /// The backward pass of `gate`. A normed output takes no part in it.
    pub fn new(gate: EngramGate) -> Self {
        Self { gate: EngramGate { normed: false, ..gate } }
    }

    /// The forward pass.
    pub fn gate(&self) -> EngramGate {
        self.gate
    }
}

impl Rule for EngramGateBackward {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Names {
        [&GATE_INPUTS[..], &present([("d_output", true), ("mask", self.gate.mask)])].concat().into()
    }

    fn outputs(&self) -> Names {
        Names::from(&["d_key", "d_query", "d_value", "d_key_norm_scale", "d_query_norm_scale"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        check_gate_inputs(inputs)?;
        let like = |input: &Operand<'_>| self.output(input.dtype(), input.shape());
        inputs[..GATE_INPUTS.len()].iter().map(like).collect()
    }
}
