//! ModernBERT: rotary positions, layers of global and of windowed attention, GeGLU, and a norm before each.

mod config;

use lanefold::op::Pairing;
use lanefold::{Device, Tensor};

use super::config::Activation;
use super::layers::{Linear, Norm};
use super::{Batch, Parameters, Sizes};
use crate::Result;
pub(super) use config::Config;
use config::Reach;

/// The residual stream is stored at this fraction of its value. Real ones come within a factor of two of
/// f16's largest. Only norms read it, and with their epsilon to match, a power of two changes no result.
const STREAM_SCALE: f32 = 1.0 / 16.0;

pub(super) struct ModernBert {
    sizes: Sizes,
    activation: Activation,
    words: Tensor,
    words_norm: Norm,
    layers: Vec<Layer>,
    final_norm: Norm,
    global: Attention,
    local: Attention,
}

struct Layer {
    reach: Reach,
    /// The first layer has none, as the embeddings have just been normalised.
    attention_norm: Option<Norm>,
    qkv: Linear,
    out: Linear,
    mlp_norm: Norm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

/// What the layers of one [`Reach`] share.
struct Attention {
    cos: Tensor,
    sin: Tensor,
    window: Option<usize>,
}

impl ModernBert {
    pub(super) fn load(config: &Config, parameters: &Parameters<'_>) -> Result<Self> {
        let (sizes, root) = (config.sizes(), parameters.root("model."));
        let Sizes { vocabulary, width, inner, .. } = sizes;
        let norm = |name: &str, scale: f32| {
            parameters.norm(name, width, config.norm_bias, config.norm_eps * scale * scale)
        };
        let layer = |index| {
            let name = |part| format!("{root}layers.{index}.{part}");
            let linear = |part, shape, has_bias| parameters.linear(&[name(part)], shape, has_bias);
            let gate_and_up = linear("mlp.Wi", [2 * inner, width], config.mlp_bias)?;
            Ok(Layer {
                reach: config.reach(index),
                attention_norm: (index > 0)
                    .then(|| norm(&name("attn_norm"), STREAM_SCALE))
                    .transpose()?,
                qkv: linear("attn.Wqkv", [3 * width, width], config.attention_bias)?,
                out: linear("attn.Wo", [width, width], config.attention_bias)?,
                mlp_norm: norm(&name("mlp_norm"), STREAM_SCALE)?,
                gate: gate_and_up.narrow(0, inner)?,
                up: gate_and_up.narrow(inner, inner)?,
                down: linear("mlp.Wo", [width, inner], config.mlp_bias)?,
            })
        };
        let attention =
            |reach, window| Attention::new(parameters.device, &sizes, config.theta(reach), window);
        let words = format!("{root}embeddings.tok_embeddings");
        Ok(Self {
            sizes,
            activation: config.hidden_activation,
            words: parameters.table(&words, [vocabulary, width], parameters.dtype)?,
            words_norm: norm(&format!("{root}embeddings.norm"), 1.0)?,
            layers: (0..sizes.layers).map(layer).collect::<Result<_>>()?,
            final_norm: norm(&format!("{root}final_norm"), STREAM_SCALE)?,
            global: attention(Reach::Global, None)?,
            local: attention(Reach::Local, Some(config.window()))?,
        })
    }

    pub(super) fn forward(&self, batch: &Batch) -> Result<Tensor> {
        let words = self.words_norm.of(&self.words.index_select(0, &batch.ids)?)?;
        let mut stream = (&words * STREAM_SCALE)?;
        let add = |layer: &Linear, x: &Tensor, stream: &Tensor| {
            layer.of(x).fuse([stream], |y, [stream]| stream + y * STREAM_SCALE).run()
        };
        for layer in &self.layers {
            let x = layer.attention_norm.as_ref().map_or(Ok(words.clone()), |it| it.of(&stream))?;
            let attention = match layer.reach {
                Reach::Global => &self.global,
                Reach::Local => &self.local,
            };
            let mixed = attention.of(&layer.qkv.of(&x).run()?, &self.sizes, batch)?;
            stream = add(&layer.out, &mixed, &stream)?;

            // As epilogues, GeGLU moves three fifths of the bytes that a pass of its own would.
            let x = layer.mlp_norm.of(&stream)?;
            let gate = layer.gate.of(&x).fuse([], |y, []| self.activation.of(y)).run()?;
            let inner = layer.up.of(&x).fuse([&gate], |y, [gate]| gate * y).run()?;
            stream = add(&layer.down, &inner, &stream)?;
        }
        self.final_norm.of(&stream)
    }
}

impl Attention {
    fn new(device: &Device, sizes: &Sizes, theta: f64, window: Option<usize>) -> Result<Self> {
        let shape @ [positions, pairs] = [sizes.positions, sizes.head_size() / 2];
        let rates =
            Vec::from_iter((0..pairs).map(|pair| theta.powf(-(pair as f64) / pairs as f64)));
        let angles = (0..positions).flat_map(|at| rates.iter().map(move |rate| at as f64 * rate));
        let (sin, cos): (Vec<_>, Vec<_>) =
            angles.map(f64::sin_cos).map(|(sin, cos)| (sin as f32, cos as f32)).unzip();
        let table = |values: &[f32]| Tensor::from_slice(device, &shape, values);
        Ok(Self { cos: table(&cos)?, sin: table(&sin)?, window })
    }

    /// From `[tokens, 3 · width]`, which it overwrites, to `[tokens, width]`.
    fn of(&self, qkv: &Tensor, sizes: &Sizes, batch: &Batch) -> Result<Tensor> {
        let qkv = qkv.reshape(&[batch.ids.len(), 3 * sizes.heads, sizes.head_size()])?;
        let both = qkv.narrow(1, 0, 2 * sizes.heads)?.unsqueeze(0)?;
        both.rope_into(&self.cos, &self.sin, &batch.positions, Pairing::HalfSplit, &both)?;

        let qkv = qkv.chunk(3, 1)?;
        let attention = qkv[0].attention_builder(&qkv[1], &qkv[2]).offsets(&batch.offsets);
        let attention = match self.window {
            Some(half) => attention.window(half),
            None => attention,
        };
        attention.run()?.flatten(1, 2)
    }
}
