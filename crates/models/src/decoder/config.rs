//! What `config.json` or a GGUF's metadata says of a decoder.

use lanefold::op::Pairing;
use serde::Deserialize;

use super::rotary::{Rotary, Settings};
use crate::checkpoint::{CONFIG, Checkpoint, Metadata, printable};
use crate::{Error, Result};

/// Far above any real model. They bound what is allocated before a weight has confirmed the config.
const MAX_LAYERS: usize = 1 << 10;
const MAX_HEADS: usize = 1 << 12;
const MAX_HEAD_SIZE: usize = 1 << 12;
const MAX_AXIS: usize = 1 << 24;

/// A decoder's sizes, which can be had without its weights.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) vocabulary: usize,
    pub(super) context: usize,
    pub(super) width: usize,
    pub(super) inner: usize,
    pub(super) layers: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_size: usize,
    pub(super) epsilon: f32,
    /// The embedding table also gives the logits.
    pub(super) is_tied: bool,
    pub(super) rotary: Rotary,
}

/// A key that is absent has the default that transformers gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Json {
    vocab_size: Option<usize>,
    max_position_embeddings: Option<usize>,
    hidden_size: Option<usize>,
    intermediate_size: Option<usize>,
    num_hidden_layers: Option<usize>,
    num_attention_heads: Option<usize>,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: Option<f32>,
    hidden_act: Option<String>,
    tie_word_embeddings: bool,
    attention_bias: bool,
    mlp_bias: bool,
    rope_theta: Option<f64>,
    /// What `rope_parameters` was called before transformers 5.
    rope_scaling: Option<Settings>,
    rope_parameters: Option<Settings>,
}

impl Config {
    /// Refuses another architecture, and any setting that would be computed wrongly.
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.architecture(&["llama"])?;
        let config = match checkpoint.gguf() {
            Some(metadata) => Self::from_gguf(checkpoint, metadata)?,
            None => Self::from_json(checkpoint.json(CONFIG)?).map_err(|it| checkpoint.error(it))?,
        };
        config.check().map(|()| config).map_err(|problem| checkpoint.error(problem))
    }

    /// The most tokens in a sequence.
    pub fn context_len(&self) -> usize {
        self.context
    }

    /// How many tokens can follow a prompt of `len`. It is an error if none can.
    pub fn room_after(&self, len: usize) -> Result<usize> {
        let context = self.context;
        match len {
            0 => Err(Error::Invalid("the prompt has no tokens".into())),
            _ if len < context => Ok(context - len),
            _ => Err(Error::Invalid(format!(
                "the prompt has {len} tokens, which leaves no room in the model's context of {context}"
            ))),
        }
    }

    fn from_json(json: Json) -> Result<Self, String> {
        if let Some(other) = json.hidden_act.filter(|it| !["silu", "swish"].contains(&&**it)) {
            return Err(Error::unknown("hidden_act", &printable(&other), ["silu"]).to_string());
        }
        if json.attention_bias || json.mlp_bias {
            return Err("sets attention_bias or mlp_bias, and biases are not supported".into());
        }
        let (width, heads) =
            (json.hidden_size.unwrap_or(4096), json.num_attention_heads.unwrap_or(32));
        let head_size = json.head_dim.unwrap_or(width / heads.max(1));
        let settings = json.rope_scaling.or(json.rope_parameters).unwrap_or_default();
        Ok(Self {
            vocabulary: json.vocab_size.unwrap_or(32_000),
            context: json.max_position_embeddings.unwrap_or(2048),
            width,
            inner: json.intermediate_size.unwrap_or(11_008),
            layers: json.num_hidden_layers.unwrap_or(32),
            heads,
            kv_heads: json.num_key_value_heads.unwrap_or(heads),
            head_size,
            epsilon: json.rms_norm_eps.unwrap_or(1e-6),
            is_tied: json.tie_word_embeddings,
            rotary: settings.rotary(json.rope_theta, head_size, Pairing::HalfSplit)?,
        })
    }

    /// A GGUF leaves the vocabulary, tying and Llama 3's scaling to its tensors.
    fn from_gguf(checkpoint: &Checkpoint, metadata: &Metadata) -> Result<Self> {
        let width: usize = metadata.require("llama.embedding_length")?;
        let heads: usize = metadata.require("llama.attention.head_count")?;
        let head_size = metadata.get("llama.attention.key_length")?.unwrap_or(width / heads.max(1));
        let rotated = metadata.get("llama.rope.dimension_count")?.unwrap_or(head_size);
        let base = metadata.get("llama.rope.freq_base")?;
        // Its rows of queries and keys are permuted, so that each pair lies side by side.
        let rotary = Settings::from_gguf(metadata)?.rotary(base, rotated, Pairing::Interleaved);
        Ok(Self {
            vocabulary: 1,
            context: metadata.require("llama.context_length")?,
            width,
            inner: metadata.require("llama.feed_forward_length")?,
            layers: metadata.require("llama.block_count")?,
            heads,
            kv_heads: metadata.get("llama.attention.head_count_kv")?.unwrap_or(heads),
            head_size,
            epsilon: metadata.require("llama.attention.layer_norm_rms_epsilon")?,
            is_tied: false,
            rotary: rotary.map_err(|problem| checkpoint.error(problem))?,
        })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let Self { heads, kv_heads, head_size, epsilon, .. } = *self;
        for (what, value, limit) in [
            ("vocabulary size", self.vocabulary, MAX_AXIS),
            ("context length", self.context, MAX_AXIS),
            ("hidden size", self.width, MAX_AXIS),
            ("intermediate size", self.inner, MAX_AXIS),
            ("number of layers", self.layers, MAX_LAYERS),
            ("number of heads", heads, MAX_HEADS),
            ("number of key-value heads", kv_heads, MAX_HEADS),
            ("head size", head_size, MAX_HEAD_SIZE),
        ] {
            if !(1..=limit).contains(&value) {
                return Err(format!("the {what} is {value}, expected from 1 to {limit}"));
            }
        }
        if !heads.is_multiple_of(kv_heads) {
            return Err(format!("{kv_heads} key-value heads do not divide {heads} heads"));
        }
        if !epsilon.is_finite() || epsilon < 0.0 {
            return Err(format!("the norms' epsilon is {epsilon}, expected 0 or more"));
        }
        self.rotary.check(head_size)
    }
}
