use super::{Epsilon, Names, Operand, Parser, Rule};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(EngramGate::NAME, |attrs| {
    Ok(EngramGate::new().with_epsilon(attrs.or("epsilon", Epsilon::USUAL.get())?)?.into())
})];

/// The Engram gate: scales a token's value by how well each stream's key agrees with its query.
///
/// With B sequences of T tokens, G streams of width D, and `rms(z) = z / sqrt(mean(z²) + epsilon)`:
///
/// ```text
/// d      = sum(rms(key) · key_norm_scale · rms(query) · query_norm_scale) / sqrt(D)
/// gate   = sigmoid(sign(d) · sqrt(max(|d|, 1e-6)))
/// output = gate · value
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `key`, `query`, `output` | `[B, T, G, D]` | f32, f16 or bf16, all alike |
/// | `value` | `[B, T, D]` | the key's |
/// | `key_norm_scale`, `query_norm_scale` | `[G, D]` | the key's, or f32 |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngramGate {
    epsilon: Epsilon,
}

impl EngramGate {
    const NAME: &str = "engram_gate";

    /// The gate with an epsilon of 1e-5.
    pub fn new() -> Self {
        Self { epsilon: Epsilon::USUAL }
    }

    /// Sets what is added to each mean square. It must be finite and not negative.
    pub fn with_epsilon(self, epsilon: f32) -> Result<Self> {
        Ok(Self { epsilon: Epsilon::new(Self::NAME, epsilon)? })
    }

    /// What is added to each mean square.
    pub fn epsilon(&self) -> f32 {
        self.epsilon.get()
    }
}

impl Default for EngramGate {
    fn default() -> Self {
        Self::new()
    }
}

impl Rule for EngramGate {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> Names {
        Names::from(&["key", "query", "value", "key_norm_scale", "query_norm_scale"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (key, query, value, scales) = (&inputs[0], &inputs[1], &inputs[2], &inputs[3..]);
        let [batch, tokens, streams, width] = key.axes(["batch", "tokens", "streams", "width"])?;
        key.expect_dtype(DType::FLOATS)?;
        query.expect_shape(key.shape(), Some(key))?;
        query.expect_dtype_of(key)?;
        value.expect_shape(&[batch, tokens, width], Some(key))?;
        value.expect_dtype_of(key)?;
        for scale in scales {
            scale.expect_shape(&[streams, width], Some(key))?;
            scale.expect_dtype(&[key.dtype(), DType::F32])?;
        }
        Ok(vec![self.output(key.dtype(), key.shape())?])
    }
}
