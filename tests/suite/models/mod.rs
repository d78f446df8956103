//! Tests of real models are ignored unless `cargo xtask test --models` runs them.

mod checkpoints;
mod decoders;
mod encoders;
mod engram;
mod experts;
mod gguf;
mod search;

use std::path::{Path, PathBuf};

use serde_json::Value;

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const MODERNBERT: &str = "answerdotai/ModernBERT-base";
const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// A file or folder of the tiny models.
fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data/models").join(name)
}

/// What transformers gives for a real model.
fn reference(id: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../../data/models.json")).unwrap();
    all[id].as_array().unwrap().clone()
}

/// SmolLM2 as `f16`, `q8_0`, `q4_0` or `q4_k_m`.
fn smollm2_gguf(format: &str) -> PathBuf {
    let folder = std::env::var_os("LANEFOLD_TEST_GGUF_DIR");
    Path::new(&folder.expect("`cargo xtask test --models` makes the GGUF files"))
        .join(format!("smollm2-{format}.gguf"))
}
