//! BERT: learnt positions, and a norm after each residual sum.

use lanefold::{DType, Tensor};
use serde::Deserialize;

use super::config::{Activation, check_positive};
use super::layers::{Linear, Norm};
use super::{Batch, Parameters, Sizes};
use crate::Result;
use crate::checkpoint::printable;

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    hidden_act: Activation,
    layer_norm_eps: f32,
    position_embedding_type: String,
    is_decoder: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 30522,
            max_position_embeddings: 512,
            hidden_size: 768,
            intermediate_size: 3072,
            num_attention_heads: 12,
            num_hidden_layers: 12,
            type_vocab_size: 2,
            hidden_act: Activation::Gelu,
            layer_norm_eps: 1e-12,
            position_embedding_type: "absolute".into(),
            is_decoder: false,
        }
    }
}

impl Config {
    pub(super) fn sizes(&self) -> Sizes {
        Sizes {
            vocabulary: self.vocab_size,
            positions: self.max_position_embeddings,
            width: self.hidden_size,
            inner: self.intermediate_size,
            heads: self.num_attention_heads,
            layers: self.num_hidden_layers,
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.position_embedding_type != "absolute" {
            let kind = printable(&self.position_embedding_type);
            return Err(format!("position_embedding_type is `{kind}`, expected `absolute`"));
        } else if self.is_decoder {
            return Err("is_decoder is true, and a causal BERT is not supported".into());
        }
        check_positive("type_vocab_size", self.type_vocab_size as f64)?;
        check_positive("layer_norm_eps", self.layer_norm_eps.into())
    }
}

pub(super) struct Bert {
    sizes: Sizes,
    activation: Activation,
    words: Tensor,
    /// With the row of token type 0 added, as a single text has no other.
    positions: Tensor,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Linear,
    out: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    mlp_norm: Norm,
}

impl Bert {
    pub(super) fn load(config: &Config, parameters: &Parameters<'_>) -> Result<Self> {
        let (sizes, root, dtype) = (config.sizes(), parameters.root("bert."), parameters.dtype);
        let Sizes { width, inner, .. } = sizes;
        let norm = |name: &str| {
            parameters.norm(&format!("{name}.LayerNorm"), width, true, config.layer_norm_eps)
        };
        let table = |name, rows, dtype| {
            parameters.table(&format!("{root}embeddings.{name}_embeddings"), [rows, width], dtype)
        };
        let layer = |index| {
            let name = |part: &str| format!("{root}encoder.layer.{index}.{part}");
            let dense = |part, shape| parameters.linear(&[name(part) + ".dense"], shape, true);
            let qkv = ["query", "key", "value"].map(|part| name("attention.self.") + part);
            Ok(Layer {
                qkv: parameters.linear(&qkv, [width, width], true)?,
                out: dense("attention.output", [width, width])?,
                attention_norm: norm(&name("attention.output"))?,
                up: dense("intermediate", [inner, width])?,
                down: dense("output", [width, inner])?,
                mlp_norm: norm(&name("output"))?,
            })
        };

        let words = table("word", sizes.vocabulary, dtype)?;
        let positions = table("position", sizes.positions, DType::F32)?;
        let first_type = table("token_type", config.type_vocab_size, DType::F32)?.i(0)?;
        Ok(Self {
            sizes,
            activation: config.hidden_act,
            words,
            positions: Tensor::fuse([&positions, &first_type], |[a, b]| (a + b).cast(dtype))?,
            norm: norm(&format!("{root}embeddings"))?,
            layers: (0..sizes.layers).map(layer).collect::<Result<_>>()?,
        })
    }

    pub(super) fn forward(&self, batch: &Batch) -> Result<Tensor> {
        let words = self.words.index_select(0, &batch.ids)?;
        let mut x = self.norm.of_sum(&words, &self.positions.index_select(0, &batch.positions)?)?;
        let by_head = [batch.ids.len(), 3 * self.sizes.heads, self.sizes.head_size()];
        for layer in &self.layers {
            let qkv = layer.qkv.of(&x).run()?.reshape(&by_head)?.chunk(3, 1)?;
            let attention = qkv[0].attention_builder(&qkv[1], &qkv[2]).offsets(&batch.offsets);
            let mixed = attention.run()?.flatten(1, 2)?;
            x = layer.attention_norm.of(&layer
                .out
                .of(&mixed)
                .fuse([&x], |y, [x]| x + y)
                .run()?)?;

            let inner = layer.up.of(&x).fuse([], |y, []| self.activation.of(y)).run()?;
            x = layer.mlp_norm.of(&layer.down.of(&inner).fuse([&x], |y, [x]| x + y).run()?)?;
        }
        Ok(x)
    }
}
