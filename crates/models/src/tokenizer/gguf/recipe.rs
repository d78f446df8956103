//! The two kinds of vocabulary that a GGUF may have.

use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, BpeBuilder, Merges};

use super::{NORMAL, Source, UNKNOWN};
use crate::checkpoint::printable;
use crate::{Error, Result};

/// Finding a token's merges takes time and memory by the square of its bytes. This bounds their sum.
const MAX_MERGE_WORK: u64 = 1 << 26;

/// All that differs between kinds of tokenizer. The stages are as `tokenizer.json` has them.
pub(super) struct Recipe {
    pub model: BpeBuilder,
    pub merges: Merges,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub decoder: Value,
    pub adds_bos: bool,
}

impl Source<'_> {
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
    pub(super) fn byte_level(&self) -> Result<Recipe> {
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
    pub(super) fn sentence_piece(&self) -> Result<Recipe> {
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
        let work = order.iter().map(|&id| (self.tokens[id].len() as u64).pow(2)).sum::<u64>();
        if work > MAX_MERGE_WORK {
            return Err(self.checkpoint.error("has too many long tokens to work out their merges"));
        }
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
}
