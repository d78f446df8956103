//! Where a decoder's parameters come from.

use lanefold::{DType, Device, Tensor};

use super::Config;
use crate::checkpoint::{Checkpoint, Matrix, Weights, printable};
use crate::{Error, Result};

/// What transformers calls a tensor, and what a GGUF does, each without its `.weight`.
pub(super) type Name = [String; 2];

pub(super) const EMBEDDING: [&str; 2] = ["model.embed_tokens", "token_embd"];
pub(super) const OUTPUT: [&str; 2] = ["lm_head", "output"];
const ROPE_DIVISORS: &str = "rope_freqs.weight";

pub(super) trait Parameters {
    /// The f32 weight of a norm.
    fn norm(&mut self, name: Name, width: usize) -> Result<Tensor>;

    /// Matrices with so many rows each, one below another, in as few pieces as their formats allow.
    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Matrix>>;

    fn matrix(&mut self, name: Name, [rows, width]: [usize; 2]) -> Result<Matrix> {
        Ok(self.matrices(&[(name, rows)], width)?.swap_remove(0))
    }
}

pub(super) struct Stored<'a> {
    checkpoint: &'a Checkpoint,
    weights: Weights,
    dtype: DType,
}

impl<'a> Stored<'a> {
    pub(super) fn new(checkpoint: &'a Checkpoint, device: &Device, dtype: DType) -> Result<Self> {
        let weights = checkpoint.weights(device)?;
        if let Some(bias) = weights.names().find(|name| name.ends_with(".bias")) {
            let problem = format!("has `{}`, and biases are not supported", printable(bias));
            return Err(Error::file(checkpoint.path(), problem));
        }
        Ok(Self { checkpoint, weights, dtype })
    }

    /// Adds what only the tensors say.
    pub(super) fn complete(&self, mut config: Config) -> Result<Config> {
        let has_output = self.weights.contains(&self.spell(&OUTPUT));
        if self.checkpoint.gguf().is_none() {
            // A fine-tune may have trained its output apart, and kept its base's config.
            config.is_tied &= !has_output;
            return Ok(config);
        }
        let embedding = self.weights.shape(&self.spell(&EMBEDDING))?;
        config.vocabulary = embedding.first().copied().unwrap_or(0);
        config.is_tied = !has_output;
        if self.weights.contains(ROPE_DIVISORS) {
            config.rotary.divisors =
                self.weights.values(ROPE_DIVISORS, &[config.rotary.size / 2])?;
        }
        config.check().map(|()| config).map_err(|problem| self.checkpoint.error(problem))
    }

    fn spell(&self, name: &[impl AsRef<str>; 2]) -> String {
        format!("{}.weight", name[usize::from(self.checkpoint.gguf().is_some())].as_ref())
    }
}

impl Parameters for Stored<'_> {
    fn norm(&mut self, name: Name, width: usize) -> Result<Tensor> {
        self.weights.tensor(&self.spell(&name), &[width], DType::F32)
    }

    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Matrix>> {
        let parts: Vec<_> = parts.iter().map(|(name, rows)| (self.spell(name), *rows)).collect();
        let stored = parts.iter().map(|(name, _)| self.weights.dtype(name));
        let stored = stored.collect::<Result<Vec<_>>>()?;
        let dtype = match (self.dtype, stored[0]) {
            // An f32 product takes 16-bit weights as they are, with the same result from half the memory.
            (DType::F32, Some(narrow @ (DType::F16 | DType::BF16)))
                if stored.iter().flatten().all(|&other| other == narrow) =>
            {
                narrow
            }
            _ => self.dtype,
        };
        self.weights.joined_matrices(&parts, width, dtype)
    }
}
