//! Benchmarks of whole models on generated weights, from tokens on the host to the answer on the host.

pub(crate) mod catalogue;
mod decoder;
mod encoder;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use lanefold::{Device, Quant};
use lanefold_models::decoder::Decoder;
use serde_json::Value;

use super::report::{Outcome, Row};
use super::{Shape, Timer};

pub(super) const TASKS: &[&str] = &["decode", "prefill", "encode"];

const SEED: u64 = 1;

/// Far more than any device can embed at once. It bounds what the host makes before the device refuses.
const MAX_TOKENS: usize = 1 << 24;

pub(super) fn names() -> Vec<String> {
    let models = ["smollm2-135m", "llama-3.2-1b", "llama-3.2-1b/weight=q4_0"];
    let decoders = models.into_iter().flat_map(|model| {
        ["prefill/512", "decode/128"].map(|task| format!("{task}/f16/model={model}"))
    });
    let encoders = ["encode/32x512/f16/model=modernbert-base", "encode/1x16/f16/model=minilm"];
    decoders.chain(encoders.map(String::from)).collect()
}

pub(super) fn shrink(shape: &mut Shape, cut: impl Fn(usize) -> usize) {
    let uncut = shape.sizes.clone();
    shape.sizes.iter_mut().for_each(|size| *size = cut(*size));
    if shape.sizes != uncut {
        shape.options.push(("miniature".into(), String::new()));
    }
}

/// One benchmark of a model.
pub(super) struct ModelRun {
    shape: Shape,
    config: Value,
    task: Task,
}

#[derive(Clone, Copy)]
enum Task {
    Decoder { prompt: usize, drawn: usize, format: Option<Quant> },
    Encoder { texts: usize, tokens: usize },
}

impl ModelRun {
    pub(super) fn new(shape: &Shape) -> Result<Self> {
        let parts = if shape.what == "encode" { encoding(shape) } else { decoding(shape) };
        let (config, task) = parts.with_context(|| format!("cannot make `{shape}`"))?;
        Ok(Self { shape: shape.clone(), config, task })
    }

    pub(super) fn measure(
        &self,
        device: &Device,
        timer: &mut Timer,
        progress: &ProgressBar,
    ) -> Row {
        progress.set_message(self.shape.to_string());
        let (config, dtype) = (&self.config.to_string(), self.shape.dtype);
        let seconds = match self.task {
            Task::Decoder { prompt, drawn, format } => {
                Decoder::generated(config, device, dtype, format, SEED)
                    .map_err(Into::into)
                    .and_then(|model| decoder::seconds(&model, prompt, drawn, timer))
            }
            Task::Encoder { texts, tokens } => {
                encoder::seconds(config, device, dtype, [texts, tokens], timer)
            }
        };
        let outcome = match seconds {
            Ok(seconds) => Outcome::of_tokens(self.shape.sizes.iter().product(), seconds),
            Err(error) => Outcome::failed(&error),
        };
        progress.inc(1);
        let (name, config) = (self.shape.to_string(), Some(self.config.clone()));
        Row { name, variant: None, precision: None, config, outcome }
    }
}

fn decoding(shape: &Shape) -> Result<(Value, Task)> {
    shape.allow(&["model=", "weight=", "miniature"])?;
    let [tokens] = shape.sizes(["tokens"])?;
    let (prompt, drawn) = if shape.what == "prefill" { (tokens, 1) } else { (1, tokens) };
    let format = shape.option("weight").map(str::parse).transpose()?;
    Ok((catalogue::config(shape, catalogue::DECODERS)?, Task::Decoder { prompt, drawn, format }))
}

fn encoding(shape: &Shape) -> Result<(Value, Task)> {
    shape.allow(&["model=", "miniature"])?;
    let [texts, tokens] = shape.sizes(["texts", "tokens"])?;
    ensure!(texts.saturating_mul(tokens) <= MAX_TOKENS, "a batch has at most {MAX_TOKENS} tokens");
    Ok((catalogue::config(shape, catalogue::ENCODERS)?, Task::Encoder { texts, tokens }))
}

/// Those from `start` on of an endless text that strides all over the vocabulary.
fn scattered_tokens(start: usize, count: usize, vocabulary: usize) -> Vec<u32> {
    (start..start + count).map(|at| ((at as u64 * 7919 + 1) % vocabulary as u64) as u32).collect()
}
