use std::fmt;
use std::sync::Arc;

use lanefold::op::Sample;
use lanefold::{DType, Program, Readback, Tensor};

use super::Generation;
use super::cache::Cache;
use super::llama::Llama;
use crate::{Error, Result};

/// A prompt goes through the network this many tokens at a time, which fills a large GPU in bounded memory.
const CHUNK_TOKENS: usize = 512;

/// A generation starts with slots for at most this many new tokens, as it may end long before its limit.
const RESERVED_TOKENS: usize = 2304;

const CAPACITY_UNIT: usize = 64;

/// One sequence of a [`Decoder`](super::Decoder), with its cache of keys and values, which grows as needed.
///
/// Every method takes the whole sequence, from its first token. The session computes only what follows the
/// part that it holds already, so a conversation pays for each turn once.
pub struct Session {
    model: Arc<Llama>,
    /// Those whose keys and values are known to be in the cache. Later slots may hold anything.
    pub(super) tokens: Vec<u32>,
    cache: Option<Cache>,
    /// Recorded on that cache.
    step: Option<(Sample, Program)>,
}

impl Session {
    pub(super) fn new(model: Arc<Llama>) -> Self {
        Self { model, tokens: Vec::new(), cache: None, step: None }
    }

    /// The tokens that the cache holds.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Forgets the tokens, and keeps the memory.
    pub fn clear(&mut self) {
        self.tokens.clear();
    }

    /// Queues the work of putting `tokens` in the cache, with no logits.
    pub fn prefill(&mut self, tokens: &[u32]) -> Result<()> {
        self.run(tokens, 0).map(drop)
    }

    /// The f32 logits of the token that follows each of the last `count` of `tokens`, as `[count, vocabulary]`.
    pub fn logits(&mut self, tokens: &[u32], count: usize) -> Result<Tensor> {
        if !(1..=tokens.len()).contains(&count) {
            let problem = format!("is {count}, expected from 1 to the {} tokens", tokens.len());
            return Err(Error::argument("logits", "count", problem));
        }
        let mut chunks = self.run(tokens, count)?;
        if chunks.len() == 1 { Ok(chunks.swap_remove(0)) } else { Tensor::cat(&chunks, 0) }
    }

    /// Starts to continue `prompt`, by at most `max_tokens` and no further than the model's context.
    ///
    /// It stops at any of `end_tokens`, such as [the tokenizer's](crate::tokenizer::Tokenizer::end_tokens), and
    /// does not give that one out.
    pub fn generate(
        &mut self,
        prompt: &[u32],
        sample: Sample,
        max_tokens: usize,
        end_tokens: &[u32],
    ) -> Result<Generation<'_>> {
        sample.check()?;
        let count = max_tokens.min(self.model.config.room_after(prompt.len())?);
        if count == 0 {
            return Ok(Generation::new(self, sample, end_tokens, None, 0));
        }
        // The last token drawn is never taken in.
        self.reserve(prompt.len() + count.min(RESERVED_TOKENS) - 1)?;
        let logits = self.logits(prompt, 1)?;
        let cache = self.reserve(prompt.len())?;
        cache.draw(&logits, sample)?;
        let first = cache.checked_token.read_vec();
        if count > 1 {
            // While the device works on the prompt.
            self.step(prompt.len() + 1, sample)?;
        }
        Ok(Generation::new(self, sample, end_tokens, Some(first), count - 1))
    }

    /// Queues the step that makes the sequence `len` long, and the read of the token that it draws.
    pub(super) fn advance(&mut self, len: usize, sample: Sample) -> Result<Readback<Vec<i64>>> {
        self.step(len, sample)?.replay()?;
        Ok(self.reserve(len)?.checked_token.read_vec())
    }

    pub(super) fn not_finite(&self) -> Error {
        let cause = match self.model.dtype {
            DType::F16 => "a weight is not, or a value passed the range of f16, so try f32",
            _ => "a weight is not, or is far too large",
        };
        Error::Invalid(format!("the logits are not finite: {cause}"))
    }

    /// Gives the logits after the last `kept` tokens, a chunk at a time.
    fn run(&mut self, tokens: &[u32], kept: usize) -> Result<Vec<Tensor>> {
        self.check(tokens)?;
        let first_kept = tokens.len() - kept;
        let pairs = self.tokens.iter().zip(&tokens[..first_kept]);
        self.tokens.truncate(pairs.take_while(|(held, token)| held == token).count());

        let (model, mut logits) = (Arc::clone(&self.model), Vec::new());
        for chunk in tokens[self.tokens.len()..].chunks(CHUNK_TOKENS) {
            let end = self.tokens.len() + chunk.len();
            let kept = end.saturating_sub(first_kept).min(chunk.len());
            let cache = self.reserve(tokens.len())?;
            cache.length.assign(end as i64)?;
            let ids: Vec<_> = chunk.iter().copied().map(i64::from).collect();
            let ids = Tensor::from_slice(&model.device, &[ids.len()], &ids)?;
            logits.extend(Some(model.forward(&ids, cache, kept)?).filter(|_| kept > 0));
            self.tokens.extend(chunk);
        }
        Ok(logits)
    }

    fn check(&self, tokens: &[u32]) -> Result<()> {
        let (context, vocabulary) = (self.model.config.context, self.model.config.vocabulary);
        if tokens.len() > context {
            let len = tokens.len();
            return Err(Error::Invalid(format!(
                "{len} tokens are beyond the model's context of {context}"
            )));
        }
        match tokens.iter().find(|&&token| token as usize >= vocabulary) {
            Some(token) => Err(Error::Invalid(format!(
                "token {token} is beyond the model's vocabulary of {vocabulary}"
            ))),
            None => Ok(()),
        }
    }

    /// The cache, with at least this many slots.
    fn reserve(&mut self, slots: usize) -> Result<&Cache> {
        let capacity = self.cache.as_ref().map_or(0, Cache::capacity);
        if slots > capacity {
            let wanted = slots.max(2 * capacity).next_multiple_of(CAPACITY_UNIT);
            let wanted = wanted.min(self.model.config.context);
            self.step = None;
            self.cache = Some(match &self.cache {
                Some(cache) => cache.grown(&self.model, wanted)?,
                None => Cache::new(&self.model, wanted)?,
            });
        }
        Ok(self.cache.as_ref().expect("no caller asks for no slots"))
    }

    /// The recorded step, on a cache of at least this many slots.
    fn step(&mut self, slots: usize, sample: Sample) -> Result<&Program> {
        self.reserve(slots)?;
        let step = match self.step.take().filter(|(recorded, _)| *recorded == sample) {
            Some(step) => step,
            None => {
                let model = Arc::clone(&self.model);
                (sample, self.reserve(slots)?.record_step(&model, sample)?)
            }
        };
        Ok(&self.step.insert(step).1)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({} tokens on {})", self.tokens.len(), self.model.device)
    }
}
