//! The tokenizer of a transformers checkpoint.

use std::collections::BTreeMap;
use std::panic;

use serde_json::Value;

use super::{Parts, Template};
use crate::Result;
use crate::checkpoint::{CONFIG, Checkpoint, printable};

const TOKENIZER: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const SPECIAL_TOKENS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

pub(super) fn load(checkpoint: &Checkpoint) -> Result<Parts> {
    let text = checkpoint.optional_text(TOKENIZER)?;
    let text = text.ok_or_else(|| checkpoint.error_in(TOKENIZER, "is missing"))?;
    let pipeline = parse(&text).map_err(|error| {
        let problem = format!("is not a valid tokenizer: {}", printable(&error.to_string()));
        checkpoint.error_in(TOKENIZER, problem)
    })?;

    let json = |name| checkpoint.optional_json::<Value>(name).map(Option::unwrap_or_default);
    let settings = json(SETTINGS)?;
    let (file, source) = match checkpoint.optional_text(TEMPLATE)? {
        Some(source) => (TEMPLATE, Some(source)),
        None => (SETTINGS, default_template(&settings["chat_template"])),
    };
    // Older checkpoints name their special tokens here alone.
    let older = if source.is_some() { json("special_tokens_map.json")? } else { Value::Null };
    let spelled = |key| Some((key, spelling(&settings[key]).or_else(|| spelling(&older[key]))?));
    let tokens: BTreeMap<_, _> = SPECIAL_TOKENS.into_iter().filter_map(spelled).collect();

    let mut end_tokens =
        Vec::from_iter(tokens.get("eos_token").and_then(|it| pipeline.token_to_id(it)));
    for name in [CONFIG, "generation_config.json"] {
        let ids = &json(name)?["eos_token_id"];
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        end_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
    }
    let template = Template { path: checkpoint.path().join(file), source, tokens };
    Ok(Parts { path: checkpoint.path().join(TOKENIZER), pipeline, end_tokens, template })
}

fn parse(text: &str) -> tokenizers::Result<tokenizers::Tokenizer> {
    // The crate panics on some files that contradict themselves, as it loads them or first encodes.
    let attempt = panic::catch_unwind(|| {
        let mut pipeline: tokenizers::Tokenizer = text.parse()?;
        // These are left over from training, and would silently pad or cut every text.
        pipeline.with_padding(None).with_truncation(None)?;
        pipeline.encode_fast("", true)?;
        Ok(pipeline)
    });
    attempt.unwrap_or_else(|_| Err("its parts contradict each other".into()))
}

/// A template is a string, or one of a list with names.
fn default_template(entry: &Value) -> Option<String> {
    let entry = match entry.as_array() {
        Some(named) => &named.iter().find(|it| it["name"] == "default")?["template"],
        None => entry,
    };
    entry.as_str().map(Into::into)
}

/// A token is a string, or an object with its options.
fn spelling(token: &Value) -> Option<String> {
    token.as_str().or(token["content"].as_str()).map(Into::into)
}
