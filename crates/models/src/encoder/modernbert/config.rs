use serde::Deserialize;

use crate::checkpoint::printable;
use crate::encoder::config::{Activation, Sizes, check_positive};

/// `position_embedding_type` is not read: checkpoints say `absolute`, and are rotary all the same.
#[derive(Deserialize)]
#[serde(default)]
pub(in crate::encoder) struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    pub(super) hidden_activation: Activation,
    pub(super) norm_eps: f32,
    pub(super) norm_bias: bool,
    pub(super) attention_bias: bool,
    pub(super) mlp_bias: bool,
    local_attention: usize,
    // From version 5, transformers writes these two in place of those that follow.
    layer_types: Option<Vec<Reach>>,
    rope_parameters: Option<Ropes>,
    global_attn_every_n_layers: usize,
    global_rope_theta: f64,
    local_rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
}

/// Which keys a layer's queries see.
#[derive(Clone, Copy, Deserialize)]
pub(super) enum Reach {
    #[serde(rename = "full_attention")]
    Global,
    #[serde(rename = "sliding_attention")]
    Local,
}

#[derive(Deserialize)]
struct Ropes {
    full_attention: Option<Rope>,
    sliding_attention: Option<Rope>,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50368,
            max_position_embeddings: 8192,
            hidden_size: 768,
            intermediate_size: 1152,
            num_attention_heads: 12,
            num_hidden_layers: 22,
            hidden_activation: Activation::Gelu,
            norm_eps: 1e-5,
            norm_bias: false,
            attention_bias: false,
            mlp_bias: false,
            local_attention: 128,
            layer_types: None,
            rope_parameters: None,
            global_attn_every_n_layers: 3,
            global_rope_theta: 160_000.0,
            local_rope_theta: Some(10_000.0),
            rope_scaling: None,
        }
    }
}

impl Config {
    pub(in crate::encoder) fn sizes(&self) -> Sizes {
        Sizes {
            vocabulary: self.vocab_size,
            positions: self.max_position_embeddings,
            width: self.hidden_size,
            inner: self.intermediate_size,
            heads: self.num_attention_heads,
            layers: self.num_hidden_layers,
        }
    }

    pub(super) fn reach(&self, layer: usize) -> Reach {
        match &self.layer_types {
            Some(types) => types[layer],
            None if layer.is_multiple_of(self.global_attn_every_n_layers) => Reach::Global,
            None => Reach::Local,
        }
    }

    /// How far a local layer sees on each side: the config gives the whole span.
    pub(super) fn window(&self) -> usize {
        self.local_attention / 2
    }

    pub(super) fn theta(&self, reach: Reach) -> f64 {
        let older = match reach {
            Reach::Global => self.global_rope_theta,
            Reach::Local => self.local_rope_theta.unwrap_or(self.global_rope_theta),
        };
        self.rope(reach).and_then(|rope| rope.rope_theta).unwrap_or(older)
    }

    fn rope(&self, reach: Reach) -> Option<&Rope> {
        let ropes = self.rope_parameters.as_ref()?;
        match reach {
            Reach::Global => ropes.full_attention.as_ref(),
            Reach::Local => ropes.sliding_attention.as_ref(),
        }
    }

    pub(in crate::encoder) fn check(&self) -> Result<(), String> {
        let (layers, head_size) = (self.num_hidden_layers, self.sizes().head_size());
        if let Some(types) = self.layer_types.as_ref().filter(|types| types.len() != layers) {
            return Err(format!("layer_types has {} entries, for {layers} layers", types.len()));
        } else if !head_size.is_multiple_of(2) {
            return Err(format!("a head has {head_size} elements, and rope needs pairs"));
        }
        for reach in [Reach::Global, Reach::Local] {
            check_positive("rope_theta", self.theta(reach))?;
            let ropes = self.rope(reach).into_iter().chain(&self.rope_scaling);
            let mut kinds = ropes.filter_map(|it| it.rope_type.as_ref().or(it.r#type.as_ref()));
            if let Some(kind) = kinds.find(|kind| *kind != "default") {
                return Err(format!("rope_type is `{}`, expected `default`", printable(kind)));
            }
        }
        check_positive("global_attn_every_n_layers", self.global_attn_every_n_layers as f64)?;
        check_positive("norm_eps", self.norm_eps.into())
    }
}
