//! The mixture of experts that follows attention in each layer of gpt-oss.
//!
//! With `t = rms(x) · weight`, a router scores every expert for each token, and the best few are chosen.
//! Their shares are the softmax of their scores alone. For each chosen expert:
//!
//! ```text
//! h      = W1 · t + b1, whose even entries are the gate and whose odd ones the linear part
//! a      = min(gate, 7)
//! output = W2 · (a · sigmoid(1.702 · a) · (clamp(linear, -7, 7) + 1)) + b2
//! x     += share · output, in order of rank
//! ```
//!
//! The choice stays on the device, so the block never waits for a read, and can be recorded.
//!
//! ```no_run
//! use lanefold::{DType, Device, Tensor};
//! use lanefold_models::{checkpoint::Checkpoint, experts::ExpertBlock};
//!
//! let (device, checkpoint) = (Device::gpu()?, Checkpoint::open("openai/gpt-oss-20b")?);
//! let block = ExpertBlock::load(&checkpoint, &checkpoint.weights(&device)?, 0, DType::F32)?;
//! let hidden = Tensor::normal(&device, DType::F32, &[7, block.width()], 1)?;
//! block.add_to(&hidden)?;
//! # Ok::<(), lanefold::Error>(())
//! ```

mod config;
mod projection;

use lanefold::op::Precision;
use lanefold::{DType, Error, Result, Tensor};

use crate::checkpoint::{Checkpoint, Weights};
use config::Config;
use projection::Projection;

/// One layer's norm, router and experts.
#[derive(Clone, Debug)]
pub struct ExpertBlock {
    config: Config,
    norm: Tensor,
    router: Tensor,
    router_bias: Tensor,
    gate_up: Projection,
    down: Projection,
    precision: Option<Precision>,
}

impl ExpertBlock {
    /// Loads the block of `layer` from a gpt-oss checkpoint and its `weights`, for hidden states of `dtype`.
    ///
    /// Experts in MXFP4 stay so, and those stored as floats become `dtype`.
    pub fn load(
        checkpoint: &Checkpoint,
        weights: &Weights,
        layer: usize,
        dtype: DType,
    ) -> Result<Self> {
        let config = Config::read(checkpoint)?;
        let (experts, width, inner) =
            (config.num_local_experts, config.hidden_size, config.intermediate_size);
        let path = |name: &str| format!("model.layers.{layer}.{name}");
        let projection = |name, shape| Projection::load(weights, &path(name), shape, dtype);
        Ok(Self {
            norm: weights.tensor(&path("post_attention_layernorm.weight"), &[width], DType::F32)?,
            router: weights.tensor(&path("mlp.router.weight"), &[experts, width], dtype)?,
            router_bias: weights.tensor(&path("mlp.router.bias"), &[experts], DType::F32)?,
            gate_up: projection("mlp.experts.gate_up_proj", [experts, 2 * inner, width])?,
            down: projection("mlp.experts.down_proj", [experts, width, inner])?,
            config,
            precision: None,
        })
    }

    /// Overrides the precision that the dtypes suggest for the experts' products.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The length of a hidden state.
    pub fn width(&self) -> usize {
        self.config.hidden_size
    }

    /// Adds the block's output to `hidden`, [.., width], in place.
    pub fn add_to(&self, hidden: &Tensor) -> Result<()> {
        let Config { num_experts_per_tok, rms_norm_eps, swiglu_alpha, swiglu_limit, .. } =
            self.config;
        let (dtype, width) = (self.router.dtype(), self.width());
        if (hidden.dtype(), hidden.shape().last()) != (dtype, Some(&width)) {
            let (got, shape) = (hidden.dtype(), hidden.shape());
            let problem = format!("is {got} {shape:?}, expected {dtype} [.., {width}]");
            return Err(Error::argument("ExpertBlock::add_to", "hidden", problem));
        }
        let normed = hidden.rms_norm(&self.norm, rms_norm_eps)?;
        let scores = normed.linear(&self.router, &self.router_bias)?;
        let (scores, chosen) = scores.topk(num_experts_per_tok, -1, true)?;
        let by_slot = chosen.unsqueeze(0)?.transpose(0, -1)?.squeeze(-1)?;

        let both = self.gate_up.apply(&normed, &by_slot, self.precision)?;
        let halves = [&both.slice(-1, 0.., 2)?, &both.slice(-1, 1.., 2)?];
        let activated = Tensor::fuse(halves, |[gate, linear]| {
            let gate = gate.minimum(swiglu_limit);
            (&gate * swiglu_alpha).sigmoid()
                * gate
                * (linear.clamp(-swiglu_limit, swiglu_limit) + 1)
        })?;
        let outputs = self.down.apply(&activated, &by_slot, self.precision)?;
        hidden.accumulate_into(&outputs, &scores.softmax(-1)?, hidden)
    }
}
