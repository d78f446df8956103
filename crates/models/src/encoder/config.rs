//! What `config.json` says of an encoder. A key that is absent has the default that transformers gives it.

use lanefold::Expr;
use serde::Deserialize;

use super::{bert, modernbert};
use crate::Result;
use crate::checkpoint::{CONFIG, Checkpoint};

/// Far above any real model. They bound what is allocated before a weight has confirmed the config.
const MAX_LAYERS: usize = 1 << 10;
const MAX_POSITIONS: usize = 1 << 17;
const MAX_AXIS: usize = 1 << 24;

pub(super) enum Config {
    Bert(bert::Config),
    ModernBert(Box<modernbert::Config>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub vocabulary: usize,
    pub positions: usize,
    pub width: usize,
    pub inner: usize,
    pub heads: usize,
    pub layers: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Activation {
    Gelu,
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_fast")]
    GeluNew,
    Relu,
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    pub(super) fn of(self, x: Expr) -> Expr {
        match self {
            Self::Gelu => x.gelu(),
            Self::GeluNew => x.gelu_tanh(),
            Self::Relu => x.relu(),
            Self::Silu => x.silu(),
        }
    }
}

impl Config {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let architecture = checkpoint.architecture(&["bert", "modernbert"])?;
        if checkpoint.gguf().is_some() {
            return Err(checkpoint.error("is a GGUF, and encoders are read only from safetensors"));
        }
        let config = match architecture {
            "bert" => Self::Bert(checkpoint.json(CONFIG)?),
            _ => Self::ModernBert(checkpoint.json(CONFIG)?),
        };
        let checked = config.sizes().check().and_then(|()| match &config {
            Self::Bert(config) => config.check(),
            Self::ModernBert(config) => config.check(),
        });
        checked.map(|()| config).map_err(|problem| checkpoint.error(problem))
    }

    pub(super) fn sizes(&self) -> Sizes {
        match self {
            Self::Bert(config) => config.sizes(),
            Self::ModernBert(config) => config.sizes(),
        }
    }
}

impl Sizes {
    pub(super) fn head_size(&self) -> usize {
        self.width / self.heads
    }

    fn check(&self) -> Result<(), String> {
        let Self { vocabulary, positions, width, inner, heads, layers } = *self;
        for (key, value, limit) in [
            ("vocab_size", vocabulary, MAX_AXIS),
            ("max_position_embeddings", positions, MAX_POSITIONS),
            ("hidden_size", width, MAX_AXIS),
            ("intermediate_size", inner, MAX_AXIS),
            ("num_attention_heads", heads, MAX_AXIS),
            ("num_hidden_layers", layers, MAX_LAYERS),
        ] {
            if !(1..=limit).contains(&value) {
                return Err(format!("{key} is {value}, expected from 1 to {limit}"));
            }
        }
        if !width.is_multiple_of(heads) {
            return Err(format!("hidden_size is {width}, which {heads} heads do not divide"));
        }
        Ok(())
    }
}

pub(super) fn check_positive(key: &str, value: f64) -> Result<(), String> {
    let is_valid = value.is_finite() && value > 0.0;
    if is_valid { Ok(()) } else { Err(format!("{key} is {value}, expected a positive number")) }
}
