//! What a checkpoint's sentence-transformers files say.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Pooling;
use crate::Result;
use crate::checkpoint::{Checkpoint, printable};

const MODULES: &str = "modules.json";

pub(super) struct Settings {
    pub pooling: Pooling,
    pub max_tokens: Option<usize>,
    pub lower_case: bool,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transformer {
    max_seq_length: Option<usize>,
    do_lower_case: bool,
}

#[derive(Deserialize)]
struct TokenizerConfig {
    /// A float, as 1e30 stands for no limit.
    model_max_length: Option<f64>,
}

impl Settings {
    /// With `pooling` given, the checkpoint's own is not read, and so may be one that is not supported.
    pub(super) fn read(checkpoint: &Checkpoint, mut pooling: Option<Pooling>) -> Result<Self> {
        let modules: Vec<Module> = checkpoint.optional_json(MODULES)?.unwrap_or_default();
        for Module { path, r#type } in &modules {
            match r#type.rsplit('.').next().unwrap_or_default() {
                "Pooling" if pooling.is_none() => pooling = Some(read_pooling(checkpoint, path)?),
                "Transformer" | "Pooling" | "Normalize" => {}
                // To leave one out would give vectors that are not the model's.
                other => {
                    let problem =
                        format!("has a `{}` module, which is not supported", printable(other));
                    return Err(checkpoint.error_in(MODULES, problem));
                }
            }
        }

        let Transformer { max_seq_length: mut max_tokens, do_lower_case } =
            checkpoint.optional_json("sentence_bert_config.json")?.unwrap_or_default();
        if max_tokens.is_none() && !modules.is_empty() {
            let config = checkpoint.optional_json::<TokenizerConfig>("tokenizer_config.json")?;
            max_tokens = config.and_then(|it| it.model_max_length).map(|limit| limit as usize);
        }
        Ok(Self {
            pooling: pooling.unwrap_or(Pooling::Mean),
            max_tokens,
            lower_case: do_lower_case,
        })
    }
}

/// Older files have a flag for each mode, and newer ones a name or a list of names.
fn read_pooling(checkpoint: &Checkpoint, folder: &str) -> Result<Pooling> {
    let name = format!("{folder}/config.json");
    let config: Map<String, Value> = checkpoint.json(&name)?;
    let modes: Vec<_> = match config.get("pooling_mode") {
        Some(Value::String(mode)) => vec![mode.as_str()],
        Some(Value::Array(modes)) => modes.iter().filter_map(Value::as_str).collect(),
        _ => (config.iter().filter(|(_, is_on)| **is_on == true))
            .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"))
            .collect(),
    };
    match modes[..] {
        ["cls" | "cls_token"] => Ok(Pooling::Cls),
        // The last differs only in length, which is normalised away.
        ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
        _ => {
            let modes = printable(&modes.join(" + "));
            Err(checkpoint.error_in(&name, format!("pools by `{modes}`, expected mean or cls")))
        }
    }
}
