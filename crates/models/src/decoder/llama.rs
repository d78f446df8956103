//! The network. For one token a layer is seven dispatches, and an eighth where attention splits its keys.

use lanefold::op::Precision;
use lanefold::{DType, Device, Tensor};

use super::Config;
use super::cache::Cache;
use super::parameters::{EMBEDDING, Name, OUTPUT, Parameters};
use crate::Result;
use crate::checkpoint::Matrix;

pub(super) struct Llama {
    pub config: Config,
    pub device: Device,
    /// Of the cache.
    pub dtype: DType,
    embedding: Matrix,
    layers: Vec<Layer>,
    norm: Tensor,
    output: Matrix,
}

struct Layer {
    attention_norm: Tensor,
    query_key_value: Vec<Matrix>,
    attention_output: Matrix,
    feed_forward_norm: Tensor,
    gate_up: Vec<Matrix>,
    down: Matrix,
}

impl Layer {
    fn build(config: &Config, index: usize, parameters: &mut impl Parameters) -> Result<Self> {
        let Config { width, inner, heads, kv_heads, head_size, .. } = *config;
        let name = |transformers: &str, gguf: &str| -> Name {
            [format!("model.layers.{index}.{transformers}"), format!("blk.{index}.{gguf}")]
        };
        let query_key_value = [
            (name("self_attn.q_proj", "attn_q"), heads * head_size),
            (name("self_attn.k_proj", "attn_k"), kv_heads * head_size),
            (name("self_attn.v_proj", "attn_v"), kv_heads * head_size),
        ];
        let gate_up =
            [(name("mlp.gate_proj", "ffn_gate"), inner), (name("mlp.up_proj", "ffn_up"), inner)];
        Ok(Self {
            attention_norm: parameters.norm(name("input_layernorm", "attn_norm"), width)?,
            query_key_value: parameters.matrices(&query_key_value, width)?,
            attention_output: parameters
                .matrix(name("self_attn.o_proj", "attn_output"), [width, heads * head_size])?,
            feed_forward_norm: parameters
                .norm(name("post_attention_layernorm", "ffn_norm"), width)?,
            gate_up: parameters.matrices(&gate_up, width)?,
            down: parameters.matrix(name("mlp.down_proj", "ffn_down"), [width, inner])?,
        })
    }
}

impl Llama {
    pub(super) fn build(
        config: Config,
        device: &Device,
        dtype: DType,
        parameters: &mut impl Parameters,
    ) -> Result<Self> {
        let table = [config.vocabulary, config.width];
        let embedding = parameters.matrix(EMBEDDING.map(Into::into), table)?;
        let layers = (0..config.layers).map(|index| Layer::build(&config, index, parameters));
        let layers = layers.collect::<Result<_>>()?;
        let norm = parameters.norm(["model.norm", "output_norm"].map(Into::into), config.width)?;
        let output = match config.is_tied {
            true => embedding.clone(),
            false => parameters.matrix(OUTPUT.map(Into::into), table)?,
        };
        Ok(Self { config, device: device.clone(), dtype, embedding, layers, norm, output })
    }

    /// Puts `tokens` in the cache, whose length counts them already, and gives the logits after the last `kept`.
    pub(super) fn forward(&self, tokens: &Tensor, cache: &Cache, kept: usize) -> Result<Tensor> {
        let Config { heads, kv_heads, head_size, ref rotary, .. } = self.config;
        let (Cache { length, tables: [cos, sin], .. }, count) = (cache, tokens.len());
        let mut x = self.embedding.index_select(tokens, DType::F32)?;
        for (index, (layer, [keys, values])) in self.layers.iter().zip(&cache.layers).enumerate() {
            let packed = self.project(&x, &layer.attention_norm, &layer.query_key_value)?;
            let packed = packed.reshape(&[1, count, heads + 2 * kv_heads, head_size])?;
            let mut query =
                packed.rope_append_into(cos, sin, length, rotary.pairing, [keys, values])?;
            if index + 1 == self.layers.len() {
                // Later tokens need nothing more of the others.
                (x, query) =
                    (x.narrow(0, count - kept, kept)?, query.narrow(1, count - kept, kept)?);
            }
            let attention = query.attention_builder(keys, values).lengths(length).causal();
            let mixed = attention.precision(self.precision()).run()?.squeeze(0)?.flatten(1, 2)?;
            self.add_projection(&x, &mixed, &layer.attention_output)?;

            let halves = self.project(&x, &layer.feed_forward_norm, &layer.gate_up)?;
            self.add_projection(&x, &halves.swiglu_halves(None)?, &layer.down)?;
        }
        self.project(&x, &self.norm, std::slice::from_ref(&self.output))
    }

    fn precision(&self) -> Precision {
        if self.dtype == DType::F32 { Precision::Exact } else { Precision::Fast }
    }

    /// The products of the norm of `x` with each of `weights`, side by side.
    fn project(&self, x: &Tensor, norm: &Tensor, weights: &[Matrix]) -> Result<Tensor> {
        let epsilon = self.config.epsilon;
        if let [weight] = weights {
            return x
                .linear_builder(weight, None)
                .rms_norm(norm, epsilon)
                .precision(self.precision())
                .run();
        }
        let input = &x.rms_norm(norm, epsilon)?;
        let widths: Vec<_> = weights.iter().map(Matrix::rows).collect();
        let shape = [input.dim(0)?, widths.iter().sum()];
        let output = Tensor::empty(input.device(), input.dtype(), &shape)?;
        for (weight, part) in weights.iter().zip(output.split(&widths, 1)?) {
            input.linear_builder(weight, None).precision(self.precision()).run_into(&part)?;
        }
        Ok(output)
    }

    fn add_projection(&self, residual: &Tensor, input: &Tensor, weight: &Matrix) -> Result<()> {
        let product = input.linear_builder(weight, None).precision(self.precision());
        product.fuse([residual], |product, [residual]| residual + product).run_into(residual)
    }
}
