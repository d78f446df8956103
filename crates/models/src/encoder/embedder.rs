use std::slice::ChunksExact;

use lanefold::{DType, Device, Readback, Tensor};
use tokenizers::parallelism::MaybeParallelRefIterator;

use super::sentence::Settings;
use super::{Config, Encoder, Pooling};
use crate::checkpoint::Checkpoint;
use crate::tokenizer::Tokenizer;
use crate::{Error, Result};

/// Enough to fill a large GPU. It bounds the device's memory however many texts come at once.
const BATCH_TOKENS: usize = 1 << 14;

/// How an [`Embedder`] is loaded.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbedderOptions {
    dtype: DType,
    pooling: Option<Pooling>,
}

impl Default for EmbedderOptions {
    fn default() -> Self {
        Self { dtype: DType::F32, pooling: None }
    }
}

impl EmbedderOptions {
    /// f32, and the pooling of the checkpoint's sentence-transformers files, or else the mean.
    pub fn new() -> Self {
        Self::default()
    }

    /// The float that weights and activations have. Embeddings are always f32.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Overrides the checkpoint's pooling.
    pub fn pooling(self, pooling: impl Into<Option<Pooling>>) -> Self {
        Self { pooling: pooling.into(), ..self }
    }

    /// [`Embedder::load`] with these options.
    pub fn load(self, checkpoint: &Checkpoint, device: &Device) -> Result<Embedder> {
        // All that can be refused is read before the weights are fetched.
        let positions = Config::read(checkpoint)?.sizes().positions;
        let Settings { pooling, max_tokens, lower_case } =
            Settings::read(checkpoint, self.pooling)?;
        let max_tokens = max_tokens.unwrap_or(positions).min(positions);
        let tokenizer = Tokenizer::load(checkpoint)?;
        if max_tokens <= tokenizer.encode("")?.len() {
            let problem =
                format!("has a limit of {max_tokens} tokens, which leaves none for a text");
            return Err(Error::file(checkpoint.path(), problem));
        }
        let encoder = Encoder::load(checkpoint, device, self.dtype)?;
        Ok(Embedder { tokenizer, encoder, pooling, max_tokens, lower_case })
    }
}

/// Turns texts into vectors of unit length.
#[derive(Debug)]
pub struct Embedder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooling: Pooling,
    max_tokens: usize,
    lower_case: bool,
}

impl Embedder {
    /// Loads a checkpoint's encoder and tokenizer. [`EmbedderOptions`] has other choices.
    pub fn load(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        EmbedderOptions::new().load(checkpoint, device)
    }

    /// The length of an embedding.
    pub fn width(&self) -> usize {
        self.encoder.width()
    }

    /// The number of tokens that a longer text is cut to, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// The pooling in use.
    pub fn pooling(&self) -> Pooling {
        self.pooling
    }

    /// Starts to embed any number of texts. The host is free, say to start more, until it awaits the result.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Readback<Embeddings> {
        let texts: Vec<_> = texts.iter().map(AsRef::as_ref).collect();
        self.start(texts).unwrap_or_else(|error| Readback::ready(Err(error)))
    }

    fn start(&self, texts: Vec<&str>) -> Result<Readback<Embeddings>> {
        let Self { ref tokenizer, max_tokens, lower_case, .. } = *self;
        let encode = |text: &&str| match lower_case {
            true => tokenizer.encode_at_most(&text.to_lowercase(), max_tokens),
            false => tokenizer.encode_at_most(text, max_tokens),
        };
        let encoded: Result<Vec<_>> =
            texts.maybe_par_iter_cond(texts.len() > 1).map(encode).collect();
        let (sequences, is_cut): (Vec<_>, Vec<_>) = encoded?.into_iter().unzip();

        let mut pending = Vec::new();
        for batch in batches(&sequences) {
            let members: Vec<_> = batch.iter().map(|&index| &sequences[index]).collect();
            pending.push((batch, self.encoder.embed(&members, self.pooling)?.read_vec::<f32>()));
        }
        let truncated = (0..is_cut.len()).filter(|&index| is_cut[index]).collect();
        let (width, mut values) = (self.width(), vec![0.0; texts.len() * self.width()]);
        Ok(Readback::new(async move {
            for (batch, rows) in pending {
                for (index, row) in batch.into_iter().zip(rows.await?.chunks_exact(width)) {
                    values[index * width..][..width].copy_from_slice(row);
                }
            }
            if !values.iter().all(|value| value.is_finite()) {
                let cause = "its activations overflow the dtype, or its weights are damaged";
                return Err(Error::Invalid(format!("the model gave no finite embedding: {cause}")));
            }
            Ok(Embeddings { values, width, truncated })
        }))
    }
}

/// The indices of the sequences in each batch. They are sorted by length, since pooling pads to the longest.
fn batches(sequences: &[Vec<u32>]) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..sequences.len());
    order.sort_by_key(|&index| sequences[index].len());
    let (mut batches, mut tokens) = (Vec::<Vec<_>>::new(), 0);
    for index in order {
        let len = sequences[index].len();
        tokens += len;
        match batches.last_mut() {
            Some(batch) if tokens <= BATCH_TOKENS && batch.len() * len < 2 * BATCH_TOKENS => {
                batch.push(index);
            }
            _ => {
                batches.push(vec![index]);
                tokens = len;
            }
        }
    }
    batches
}

/// A vector for each text, in the order of the texts.
#[derive(Clone, Debug, PartialEq)]
pub struct Embeddings {
    values: Vec<f32>,
    width: usize,
    truncated: Vec<usize>,
}

impl Embeddings {
    /// Uploads them as `[texts, width]`, which an [`Index`](crate::search::Index) takes.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        Tensor::from_slice(device, &[self.rows().len(), self.width], &self.values)
    }

    /// The vectors, end to end.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The vectors, one at a time.
    pub fn rows(&self) -> ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width)
    }

    /// The indices of the texts that were cut to [`Embedder::max_tokens`].
    pub fn truncated(&self) -> &[usize] {
        &self.truncated
    }
}
