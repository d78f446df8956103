//! What `config.json` says of the experts. A key that is absent has the default that transformers gives it.

use serde::Deserialize;

use crate::Result;
use crate::checkpoint::{CONFIG, Checkpoint};

/// Far above any real model, and low enough that no size overflows.
const MAX_AXIS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_local_experts: usize,
    pub num_experts_per_tok: usize,
    pub rms_norm_eps: f32,
    pub swiglu_alpha: f64,
    pub swiglu_limit: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden_size: 2880,
            intermediate_size: 2880,
            num_local_experts: 128,
            num_experts_per_tok: 4,
            rms_norm_eps: 1e-5,
            swiglu_alpha: 1.702,
            swiglu_limit: 7.0,
        }
    }
}

impl Config {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.architecture(&["gpt_oss"])?;
        let config: Self = checkpoint.json(CONFIG)?;
        for (key, value, most) in [
            ("hidden_size", config.hidden_size, MAX_AXIS),
            ("intermediate_size", config.intermediate_size, MAX_AXIS),
            ("num_local_experts", config.num_local_experts, MAX_AXIS),
            ("num_experts_per_tok", config.num_experts_per_tok, config.num_local_experts),
        ] {
            if !(1..=most).contains(&value) {
                return Err(checkpoint.error(format!("{key} is {value}, expected 1 to {most}")));
            }
        }
        Ok(config)
    }
}
