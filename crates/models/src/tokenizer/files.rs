//! The tokenizer of a transformers checkpoint.

use std::collections::BTreeMap;
use std::panic;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Parts, Template};
use crate::Result;
use crate::checkpoint::{CONFIG, Checkpoint, printable};

const TOKENIZER: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const END_IDS: &str = "eos_token_id";
const SPECIAL_TOKENS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

/// An object whose values stay as text until asked for, as a tree of them can take a hundred times the memory.
#[derive(Default, Deserialize)]
struct Entries(BTreeMap<String, Box<RawValue>>);

impl Entries {
    /// The value of `key`, if it has this form.
    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }
}

pub(super) fn load(checkpoint: &Checkpoint) -> Result<Parts> {
    let text = checkpoint.optional_text(TOKENIZER)?;
    let text = text.ok_or_else(|| checkpoint.error_in(TOKENIZER, "is missing"))?;
    let pipeline = parse(&text).map_err(|error| {
        let problem = format!("is not a valid tokenizer: {}", printable(&error.to_string()));
        checkpoint.error_in(TOKENIZER, problem)
    })?;

    let json = |name| checkpoint.optional_json::<Entries>(name).map(Option::unwrap_or_default);
    let settings = json(SETTINGS)?;
    let (file, source) = match checkpoint.optional_text(TEMPLATE)? {
        Some(source) => (TEMPLATE, Some(source)),
        None => (SETTINGS, default_template(&settings)),
    };
    // Older checkpoints name their special tokens here alone.
    let older =
        if source.is_some() { json("special_tokens_map.json")? } else { Entries::default() };
    let spelled = |key| Some((key, spelling(&settings, key).or_else(|| spelling(&older, key))?));
    let tokens: BTreeMap<_, _> = SPECIAL_TOKENS.into_iter().filter_map(spelled).collect();

    let mut end_tokens =
        Vec::from_iter(tokens.get("eos_token").and_then(|it| pipeline.token_to_id(it)));
    for name in [CONFIG, "generation_config.json"] {
        let config = json(name)?;
        let ids = config.get::<Vec<i64>>(END_IDS).or_else(|| Some(vec![config.get(END_IDS)?]));
        end_tokens.extend(ids.into_iter().flatten().filter_map(|id| u32::try_from(id).ok()));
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
fn default_template(settings: &Entries) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
        template: String,
    }
    settings.get("chat_template").or_else(|| {
        let mut all = settings.get::<Vec<Named>>("chat_template")?.into_iter();
        Some(all.find(|it| it.name == "default")?.template)
    })
}

/// A token is a string, or an object with its options.
fn spelling(settings: &Entries, key: &str) -> Option<String> {
    settings.get(key).or_else(|| settings.get::<Entries>(key)?.get("content"))
}
