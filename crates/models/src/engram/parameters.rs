use lanefold::op::{CausalConv, EngramGate, GateZero};
use lanefold::{DType, Error, Result, Tensor};

use super::NEW;
use crate::checkpoint::Matrix;

/// What an [`Engram`](super::Engram) has learnt, beside its table. With G streams of width D:
///
/// | parameter | shape |
/// | --- | --- |
/// | `projection`, `bias` | `[(G + 1) · D, heads · row width]`, `[(G + 1) · D]`: each stream's key, and then the value |
/// | `key_norm_scale`, `query_norm_scale`, the conv's `norm_scale` | `[G, D]` |
/// | the conv's `weight` | `[G · D, 1, taps]` |
#[derive(Clone, Debug)]
#[must_use]
pub struct Parameters {
    projection: Matrix,
    bias: Option<Tensor>,
    pub(super) key_norm_scale: Tensor,
    query_norm_scale: Tensor,
    conv: Option<(Tensor, Tensor)>,
    epsilon: f32,
}

impl Parameters {
    /// Those of DeepSeek-V4.1's form, which has no conv, and gates by [`GateZero::Copysign`].
    pub fn new(
        projection: impl Into<Matrix>,
        key_norm_scale: &Tensor,
        query_norm_scale: &Tensor,
    ) -> Self {
        Self {
            projection: projection.into(),
            bias: None,
            key_norm_scale: key_norm_scale.clone(),
            query_norm_scale: query_norm_scale.clone(),
            conv: None,
            epsilon: EngramGate::new().epsilon(),
        }
    }

    /// Makes it the paper's form, which has this conv, and gates by [`GateZero::Sign`].
    pub fn conv(self, norm_scale: &Tensor, weight: &Tensor) -> Self {
        Self { conv: Some((norm_scale.clone(), weight.clone())), ..self }
    }

    /// Gives the projection a bias.
    pub fn bias(self, bias: &Tensor) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    /// That of every norm, which is 1e-5 by default.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    pub(super) fn projection_shape(&self) -> &[usize] {
        self.projection.shape()
    }

    /// Adds to `hidden` what follows from the joined `rows`, `[B, T, ..]`, and gives any conv's next state.
    pub(super) fn add_to(
        &self,
        hidden: &Tensor,
        rows: &Tensor,
        mask: Option<&Tensor>,
        dilation: usize,
        past: Option<&Tensor>,
    ) -> Result<Option<Tensor>> {
        let [batch, tokens, streams, width] = std::array::from_fn(|axis| hidden.shape()[axis]);
        let projected = rows.linear(&self.projection, self.bias.as_ref())?;
        let projected = projected.reshape(&[batch, tokens, streams + 1, width])?;
        let (key, value) = (projected.narrow(2, 0, streams)?, projected.i((.., .., streams))?);

        let zero = if self.conv.is_some() { GateZero::Sign } else { GateZero::Copysign };
        let gate = EngramGate::new().with_epsilon(self.epsilon)?.with_residual().with_zero(zero);
        let (key_scale, query_scale) = (&self.key_norm_scale, &self.query_norm_scale);
        let gate = key.engram_gate_builder(hidden, &value, key_scale, query_scale, gate).mask(mask);
        let Some((norm_scale, weight)) = &self.conv else {
            return gate.run_into(hidden).map(|()| None);
        };

        // `hidden` is stored last, so that an error leaves it as it was.
        let (gated, normed) = gate.run_normed(norm_scale)?;
        let conv = CausalConv::new().with_dilation(dilation).with_silu();
        let (mixed, present) = normed.flatten(2, 3)?.causal_conv(weight, None, past, conv)?;
        Tensor::fuse_into([&gated, &mixed.reshape(hidden.shape())?], |[a, b]| a + b, hidden)?;
        Ok(Some(present))
    }

    /// Runs no tokens through the ops, whose rules then check the shapes and dtypes.
    pub(super) fn check(&self, dtype: DType, dilation: usize) -> Result<()> {
        let empty = |shape: &[usize]| {
            Tensor::empty(self.key_norm_scale.device(), dtype, &[&[0, 0], shape].concat())
        };
        let (hidden, rows) =
            (empty(self.key_norm_scale.shape())?, empty(&self.projection.shape()[1..])?);
        self.add_to(&hidden, &rows, None, dilation, None).map(drop).map_err(blame_parameter)
    }
}

/// Words an op's error for a caller who named parameters, and never saw the empty operands beside them.
fn blame_parameter(error: Error) -> Error {
    let Error::Argument { op, name, problem, .. } = &error else { return error };
    let name = match (*op, name.as_str()) {
        ("linear", "weight") => "projection",
        ("linear", "input") => "the hidden state",
        (_, "weight") => "the conv's weight",
        (_, "conv_norm_scale") => "the conv's norm_scale",
        (_, name) => name,
    };
    Error::argument(NEW, name, problem.split(" to match ").next().unwrap_or(problem))
}
