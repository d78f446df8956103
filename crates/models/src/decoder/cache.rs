use lanefold::op::Sample;
use lanefold::{DType, Expr, Program, Tensor};

use super::Config;
use super::llama::Llama;
use crate::Result;

/// All that a sequence keeps on the device. A step reads and updates nothing else, so steps need no host.
pub(super) struct Cache {
    /// The keys and values of each layer, as `[1, capacity, kv heads, size]`.
    pub layers: Vec<[Tensor; 2]>,
    /// The rope's cosines and sines, with a row for each slot.
    pub tables: [Tensor; 2],
    /// The slots in use. It also counts the draws, so a token's depends on its position alone.
    pub length: Tensor,
    /// The last token drawn, which the next step takes in.
    pub token: Tensor,
    /// The same for the host, or -1 if its logit was not finite.
    pub checked_token: Tensor,
}

impl Cache {
    pub(super) fn new(model: &Llama, capacity: usize) -> Result<Self> {
        let (Config { layers, kv_heads, head_size, .. }, device) = (&model.config, &model.device);
        // Head by head, so that however long it is, one head's slots are likely to fit a binding.
        let shape = [1, *kv_heads, capacity, *head_size];
        let storage = || Tensor::empty(device, model.dtype, &shape)?.transpose(1, 2);
        Ok(Self {
            layers: (0..*layers).map(|_| Ok([storage()?, storage()?])).collect::<Result<_>>()?,
            tables: model.config.rotary.tables(device, capacity)?,
            length: Tensor::scalar(device, 0_u32)?,
            token: Tensor::empty(device, DType::I64, &[1])?,
            checked_token: Tensor::empty(device, DType::I64, &[1])?,
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.tables[0].shape()[0]
    }

    /// A copy with more slots.
    pub(super) fn grown(&self, model: &Llama, capacity: usize) -> Result<Self> {
        let (length, token) = (self.length.clone(), self.token.clone());
        let grown = Self { length, token, ..Self::new(model, capacity)? };
        for (new, old) in grown.layers.iter().flatten().zip(self.layers.iter().flatten()) {
            new.narrow(1, 0, self.capacity())?.assign(old)?;
        }
        Ok(grown)
    }

    pub(super) fn draw(&self, logits: &Tensor, sample: Sample) -> Result<()> {
        logits.sample_into(sample, &self.length, &self.token)?;
        // Any NaN or +inf among the logits is drawn, so that one tells for them all.
        let logit = logits.squeeze(0)?.index_select(0, &self.token)?;
        let check = |[token, logit]: [Expr; 2]| {
            logit.clone().isnan().select(-1, logit.isinf().select(-1, token))
        };
        Tensor::fuse_into([&self.token, &logit], check, &self.checked_token)
    }

    /// The step that takes in the last token drawn, and draws the next.
    pub(super) fn record_step(&self, model: &Llama, sample: Sample) -> Result<Program> {
        let recording = model.device.record();
        let track = |tensor| recording.track(tensor);
        let layers = self.layers.iter().map(|[keys, values]| Ok([track(keys)?, track(values)?]));
        let cache = Self {
            layers: layers.collect::<Result<_>>()?,
            tables: self.tables.clone(),
            length: track(&self.length)?,
            token: track(&self.token)?,
            checked_token: track(&self.checked_token)?,
        };
        Tensor::fuse_into([&cache.length], |[length]| length + 1, &cache.length)?;
        cache.draw(&model.forward(&cache.token, &cache, 1)?, sample)?;
        recording.finish()
    }
}
