//! The sizes of well-known models, as their `config.json` gives them.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::bench::Shape;

type Catalogue = &'static [(&'static str, fn() -> Value)];

pub(super) const DECODERS: Catalogue = &[("smollm2-135m", smollm2), ("llama-3.2-1b", llama)];

pub(super) const ENCODERS: Catalogue = &[("minilm", minilm), ("modernbert-base", modernbert)];

/// The config of the one among `models` that the shape's options ask for.
pub(super) fn config(shape: &Shape, models: Catalogue) -> Result<Value> {
    let model = models.iter().find(|(name, _)| Some(*name) == shape.option("model"));
    let names: Vec<_> = models.iter().map(|(name, _)| *name).collect();
    let (_, config) =
        model.with_context(|| format!("`model=` must be one of {}", names.join(", ")))?;
    let mut config = config();
    if shape.option("miniature").is_some() {
        let sizes = [
            ("num_hidden_layers", 2),
            ("hidden_size", 256),
            ("intermediate_size", 256),
            ("num_attention_heads", 4),
            ("num_key_value_heads", 2),
            ("vocab_size", 512),
        ];
        for (key, size) in sizes {
            config.get_mut(key).into_iter().for_each(|value| *value = size.into());
        }
    }
    Ok(config)
}

fn smollm2() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 30, "hidden_size": 576, "intermediate_size": 1536,
        "num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152,
        "max_position_embeddings": 8192, "tie_word_embeddings": true,
    })
}

pub(crate) fn llama() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 16, "hidden_size": 2048, "intermediate_size": 8192,
        "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256,
        "max_position_embeddings": 131072, "tie_word_embeddings": true,
    })
}

pub(crate) fn minilm() -> Value {
    json!({
        "model_type": "bert", "num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536,
        "num_attention_heads": 12, "vocab_size": 30522,
    })
}

pub(crate) fn modernbert() -> Value {
    json!({
        "model_type": "modernbert", "num_hidden_layers": 22, "hidden_size": 768, "intermediate_size": 1152,
        "num_attention_heads": 12, "vocab_size": 50368,
    })
}
