use super::{Attrs, Op, Operand, Rule};
use crate::{DType, Desc, Error, Result};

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
    /// Held as bits, so that an op can be a cache key.
    epsilon: u32,
}

impl EngramGate {
    pub(super) const NAME: &str = "engram_gate";

    /// The gate with an epsilon of 1e-5.
    pub fn new() -> Self {
        Self { epsilon: 1e-5_f32.to_bits() }
    }

    /// Sets what is added to each mean square. It must be finite and not negative.
    pub fn with_epsilon(self, epsilon: f32) -> Result<Self> {
        if !(epsilon.is_finite() && epsilon >= 0.0) {
            let problem = format!("is {epsilon}, expected a finite number that is not negative");
            return Err(Error::argument(Self::NAME, "epsilon", problem));
        }
        Ok(Self { epsilon: epsilon.to_bits() })
    }

    /// What is added to each mean square.
    pub fn epsilon(&self) -> f32 {
        f32::from_bits(self.epsilon)
    }

    pub(super) fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let gate = Self::new();
        Ok(gate.with_epsilon(attrs.get("epsilon")?.unwrap_or(gate.epsilon()))?.into())
    }
}

impl Default for EngramGate {
    fn default() -> Self {
        Self::new()
    }
}

impl From<EngramGate> for Op {
    fn from(gate: EngramGate) -> Self {
        Self::EngramGate(gate)
    }
}

impl Rule for EngramGate {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn inputs(&self) -> &[&'static str] {
        &["key", "query", "value", "key_norm_scale", "query_norm_scale"]
    }

    fn outputs(&self) -> &[&'static str] {
        &["output"]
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
        Ok(vec![Desc::contiguous(key.dtype(), key.shape())?])
    }
}
