//! The tokenizer that a GGUF describes, rebuilt as the `tokenizer.json` that it was converted from.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, BpeBuilder, Merges, Vocab};
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::{Parts, Template};
use crate::checkpoint::{Checkpoint, Metadata, MetadataValue, printable};
use crate::{Error, Result};

/// Finding a token's merges takes time by the square of its length.
const MAX_TOKEN_BYTES: usize = 1 << 10;

// The values of `tokenizer.ggml.token_type`.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// A GGUF names one end token, and chat models may end a turn with another of these.
const ENDS_OF_TURN: &[&str] = &["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>"];

/// All that differs between kinds of tokenizer. The stages are as `tokenizer.json` has them.
struct Recipe {
    model: BpeBuilder,
    merges: Merges,
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    adds_bos: bool,
}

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

    let [bos_token, eos_token] =
        [bos, eos].map(|id| id.map(|id| source.tokens[id as usize].clone()));
    let (path, template) = (checkpoint.path(), metadata.get("tokenizer.chat_template")?);
    let template = Template { path: path.into(), source: template, bos_token, eos_token };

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
        let tokens: Vec<String> = metadata.require("tokenizer.ggml.tokens")?;
        if let Some(id) = tokens.iter().position(|token| token.len() > MAX_TOKEN_BYTES) {
            let problem = format!("token {id} is above the limit of {MAX_TOKEN_BYTES} bytes");
            return Err(checkpoint.error(problem));
        }
        let ids = tokens.iter().cloned().zip(0..).collect();
        let mut source = Self { checkpoint, metadata, tokens, kinds: Vec::new(), ids };
        source.kinds = source.for_each_token("token_type")?;
        Ok(source)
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

    fn listed_merges(&self) -> Result<Option<Merges>> {
        let Some(merges) = self.get::<Vec<String>>("merges")? else { return Ok(None) };
        let pair = |merge: &String| match merge.split_once(' ') {
            Some((left, right)) if self.ids.contains_key(&[left, right].concat()) => {
                Ok((left.into(), right.into()))
            }
            _ => Err(self
                .checkpoint
                .error(format!("the merge `{}` makes no token", printable(merge)))),
        };
        merges.iter().map(pair).collect::<Result<_>>().map(Some)
    }

    /// BPE over bytes. Only `tokenizer.ggml.pre` says how text is first split into words, and a guess
    /// would give plausible but wrong tokens.
    fn byte_level(&self) -> Result<Recipe> {
        const KNOWN: [&str; 4] = ["gpt-2", "llama-bpe", "qwen2", "smollm"];
        let bytes = |splits: bool| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits });
        let words = |digits: &str| {
            let pattern = [
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
                r"[^\r\n\p{L}\p{N}]?\p{L}+",
                digits,
                r" ?[^\s\p{L}\p{N}]+[\r\n]*",
                r"\s*[\r\n]+|\s+(?!\S)|\s+",
            ];
            json!({ "type": "Split", "pattern": { "Regex": pattern.join("|") }, "behavior": "Isolated", "invert": false })
        };

        let name: String = self.metadata.require("tokenizer.ggml.pre")?;
        let is_llama = matches!(name.as_str(), "llama-bpe" | "llama3" | "llama-v3");
        let steps = match name.as_str() {
            _ if is_llama => json!([words(r"\p{N}{1,3}"), bytes(false)]),
            "gpt-2" => json!([bytes(true)]),
            "qwen2" => json!([words(r"\p{N}"), bytes(false)]),
            "smollm" => json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]),
            _ => {
                let unknown = Error::unknown("pre-tokenizer", &printable(&name), KNOWN);
                return Err(self.checkpoint.error(unknown));
            }
        };
        let missing = || self.checkpoint.error("the key `tokenizer.ggml.merges` is missing");
        Ok(Recipe {
            model: BPE::builder().ignore_merges(is_llama),
            merges: self.listed_merges()?.ok_or_else(missing)?,
            normalizer: if name == "qwen2" { json!({ "type": "NFC" }) } else { Value::Null },
            pre_tokenizer: json!({ "type": "Sequence", "pretokenizers": steps }),
            decoder: bytes(true),
            adds_bos: is_llama,
        })
    }

    /// BPE over characters, with ▁ for a space and byte tokens for what the vocabulary lacks.
    fn sentence_piece(&self) -> Result<Recipe> {
        let replace =
            |old, new| json!({ "type": "Replace", "pattern": { "String": old }, "content": new });
        let mut normalizers = vec![replace(" ", "▁")];
        let mut decoders =
            vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
        if self.get("add_space_prefix")?.unwrap_or(true) {
            normalizers.push(json!({ "type": "Prepend", "prepend": "▁" }));
            decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
        }
        let mut model = BPE::builder().byte_fallback(true).fuse_unk(true);
        if let Some(id) = self.kinds.iter().position(|&kind| kind == UNKNOWN) {
            model = model.unk_token(self.tokens[id].clone());
        }
        Ok(Recipe {
            model,
            merges: self.listed_merges()?.map_or_else(|| self.scored_merges(), Ok)?,
            normalizer: json!({ "type": "Sequence", "normalizers": normalizers }),
            pre_tokenizer: Value::Null,
            decoder: json!({ "type": "Sequence", "decoders": decoders }),
            adds_bos: true,
        })
    }

    /// SentencePiece merges the pair that makes the token of the highest score.
    fn scored_merges(&self) -> Result<Merges> {
        let scores: Vec<f32> = self.for_each_token("scores")?;
        let mut order: Vec<_> = (0..scores.len()).filter(|&id| self.kinds[id] == NORMAL).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let splits = order.into_iter().flat_map(|id| {
            let token = &self.tokens[id];
            token.char_indices().skip(1).map(move |(at, _)| token.split_at(at))
        });
        let known = |&(left, right): &(&str, &str)| {
            self.ids.contains_key(left) && self.ids.contains_key(right)
        };
        Ok(splits.filter(known).map(|(left, right)| (left.into(), right.into())).collect())
    }

    fn assemble(self, recipe: Recipe, around: [Option<u32>; 2]) -> tokenizers::Result<Tokenizer> {
        let mut pipeline =
            Tokenizer::new(recipe.model.vocab_and_merges(self.ids, recipe.merges).build()?);
        pipeline.with_normalizer(stage::<NormalizerWrapper>(&recipe.normalizer)?)?;
        pipeline.with_pre_tokenizer(stage::<PreTokenizerWrapper>(&recipe.pre_tokenizer)?);
        pipeline.with_decoder(stage::<DecoderWrapper>(&recipe.decoder)?);

        let added = self.tokens.iter().zip(self.kinds).filter_map(|(token, kind)| {
            let added = AddedToken::from(token.as_str(), kind != USER_DEFINED).normalized(false);
            matches!(kind, UNKNOWN | CONTROL | USER_DEFINED).then_some(added)
        });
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
