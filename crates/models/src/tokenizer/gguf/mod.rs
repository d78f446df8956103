//! The tokenizer that a GGUF describes, rebuilt as the `tokenizer.json` that it was converted from.

mod recipe;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::models::bpe::Vocab;
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::{Parts, Template};
use crate::checkpoint::{Checkpoint, Metadata, MetadataValue, printable};
use crate::{Error, Result};
use recipe::Recipe;

// The values of `tokenizer.ggml.token_type`.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// A tokenizer takes many times the memory of its lists. The largest known is under half of this.
const MAX_LIST_BYTES: usize = 16 << 20;

/// Special tokens are found by an automaton, which has a state for each of their bytes.
const MAX_SPECIAL_BYTES: usize = 1 << 20;

/// A GGUF names one end token, and chat models may end a turn with another of these.
const ENDS_OF_TURN: &[&str] = &[
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|end|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "<|EOT|>",
];

struct Source<'a> {
    checkpoint: &'a Checkpoint,
    metadata: &'a Metadata,
    tokens: Vec<String>,
    kinds: Vec<i32>,
    ids: Vocab,
}

pub(super) fn load(checkpoint: &Checkpoint, metadata: &Metadata) -> Result<Parts> {
    let model: String = metadata.require("tokenizer.ggml.model")?;
    let recipe = match model.as_str() {
        "gpt2" => Source::byte_level,
        "llama" => Source::sentence_piece,
        _ => {
            let unknown = Error::unknown("tokenizer", &printable(&model), ["gpt2", "llama"]);
            return Err(checkpoint.error(unknown));
        }
    };
    let source = Source::new(checkpoint, metadata)?;
    let recipe = recipe(&source)?;

    let (bos, eos) = (source.special("bos")?, source.special("eos")?);
    let mut end_tokens = Vec::from_iter(eos);
    end_tokens.extend(source.special("eot")?.into_iter().chain(source.special("eom")?));
    let turns = ENDS_OF_TURN.iter().filter_map(|&token| source.ids.get(token).copied());
    end_tokens.extend(turns.filter(|&id| source.kinds[id as usize] == CONTROL));

    // Some files say -1 for these, which only a template could want.
    let (unknown, padding) =
        (source.special("unknown").ok().flatten(), source.special("padding").ok().flatten());
    let named =
        [("bos_token", bos), ("eos_token", eos), ("unk_token", unknown), ("pad_token", padding)];
    let tokens = named
        .into_iter()
        .filter_map(|(name, id)| Some((name, source.tokens[id? as usize].clone())));
    let (path, template) = (checkpoint.path(), metadata.get("tokenizer.chat_template")?);
    let template = Template { path: path.into(), source: template, tokens: tokens.collect() };

    let adds_bos = source.get("add_bos_token")?.unwrap_or(recipe.adds_bos);
    let adds_eos = source.get("add_eos_token")?.unwrap_or(false);
    let around = [bos.filter(|_| adds_bos), eos.filter(|_| adds_eos)];
    let pipeline = source.assemble(recipe, around).map_err(|error| {
        checkpoint.error(format!("has an invalid tokenizer: {}", printable(&error.to_string())))
    })?;
    Ok(Parts { path: path.into(), pipeline, end_tokens, template })
}

impl<'a> Source<'a> {
    fn new(checkpoint: &'a Checkpoint, metadata: &'a Metadata) -> Result<Self> {
        for key in ["tokenizer.ggml.tokens", "tokenizer.ggml.merges"] {
            if metadata.stored_len(key) > MAX_LIST_BYTES {
                let problem = format!("`{key}` is above the limit of {MAX_LIST_BYTES} bytes");
                return Err(checkpoint.error(problem));
            }
        }
        let tokens: Vec<String> = metadata.require("tokenizer.ggml.tokens")?;
        let ids = tokens.iter().cloned().zip(0..).collect();
        let mut source = Self { checkpoint, metadata, tokens, kinds: Vec::new(), ids };
        source.kinds = source.for_each_token("token_type")?;
        if source.specials().map(|(token, _)| token.len()).sum::<usize>() > MAX_SPECIAL_BYTES {
            let problem =
                format!("has special tokens above the limit of {MAX_SPECIAL_BYTES} bytes");
            return Err(checkpoint.error(problem));
        }
        Ok(source)
    }

    fn specials(&self) -> impl Iterator<Item = (&str, i32)> {
        let all = self.tokens.iter().map(String::as_str).zip(self.kinds.iter().copied());
        all.filter(|(_, kind)| matches!(*kind, UNKNOWN | CONTROL | USER_DEFINED))
    }

    fn get<T: MetadataValue>(&self, key: &str) -> Result<Option<T>> {
        self.metadata.get(&format!("tokenizer.ggml.{key}"))
    }

    fn for_each_token<T: MetadataValue>(&self, key: &str) -> Result<Vec<T>> {
        let (key, tokens) = (format!("tokenizer.ggml.{key}"), self.tokens.len());
        let items: Vec<T> = self.metadata.require(&key)?;
        if items.len() != tokens {
            let problem = format!("`{key}` has {} items, for {tokens} tokens", items.len());
            return Err(self.checkpoint.error(problem));
        }
        Ok(items)
    }

    fn special(&self, role: &str) -> Result<Option<u32>> {
        match self.get::<u32>(&format!("{role}_token_id"))? {
            Some(id) if id as usize >= self.tokens.len() => {
                let problem = format!("its {role} token is {id}, of {} tokens", self.tokens.len());
                Err(self.checkpoint.error(problem))
            }
            id => Ok(id),
        }
    }

    fn assemble(self, recipe: Recipe, around: [Option<u32>; 2]) -> tokenizers::Result<Tokenizer> {
        let added =
            Vec::from_iter(self.specials().map(|(token, kind)| {
                AddedToken::from(token, kind != USER_DEFINED).normalized(false)
            }));
        let mut pipeline =
            Tokenizer::new(recipe.model.vocab_and_merges(self.ids, recipe.merges).build()?);
        pipeline.with_normalizer(stage::<NormalizerWrapper>(&recipe.normalizer)?)?;
        pipeline.with_pre_tokenizer(stage::<PreTokenizerWrapper>(&recipe.pre_tokenizer)?);
        pipeline.with_decoder(stage::<DecoderWrapper>(&recipe.decoder)?);
        pipeline.add_tokens(added)?;

        let (mut layout, mut specials) = (vec!["$A"], Vec::new());
        for ((id, name), place) in around.into_iter().zip(["bos", "eos"]).zip([0, usize::MAX]) {
            let Some(id) = id else { continue };
            layout.insert(place.min(layout.len()), name);
            specials.push(SpecialToken::new(
                name.into(),
                vec![id],
                vec![self.tokens[id as usize].clone()],
            )?);
        }
        let around =
            TemplateProcessing::builder().try_single(layout)?.special_tokens(specials).build()?;
        pipeline.with_post_processor(Some(around));
        Ok(pipeline)
    }
}

/// By way of text, as some stages can be read only from that.
fn stage<T: DeserializeOwned>(description: &Value) -> serde_json::Result<Option<T>> {
    serde_json::from_str(&description.to_string())
}
