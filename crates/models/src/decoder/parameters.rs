//! Where a decoder's parameters come from.

use lanefold::{DType, Device, QTensor, Quant, Tensor, f16};

use super::Config;
use crate::checkpoint::{Checkpoint, Weight, Weights, printable};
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
    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Weight>>;

    fn matrix(&mut self, name: Name, [rows, width]: [usize; 2]) -> Result<Weight> {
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

    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Weight>> {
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
        self.weights.joined_weights(&parts, width, dtype)
    }
}

/// Random weights, of such a size that a product is about as large as its input.
pub(super) struct Generated<'a> {
    pub device: &'a Device,
    pub dtype: DType,
    pub format: Option<Quant>,
    /// Of the next matrix.
    pub seed: u64,
}

impl Parameters for Generated<'_> {
    fn norm(&mut self, _: Name, width: usize) -> Result<Tensor> {
        Tensor::ones(self.device, DType::F32, &[width])
    }

    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Weight>> {
        let shape = [parts.iter().map(|(_, rows)| rows).sum(), width];
        let size = (width as f32).sqrt().recip();
        self.seed = self.seed.wrapping_add(1);
        let weight = match self.format {
            Some(format) => self.blocks(format, shape, size)?.into(),
            None => {
                let values = Tensor::normal(self.device, self.dtype, &shape, self.seed)?;
                Tensor::fuse_into([&values], |[value]| value * size, &values)?;
                values.into()
            }
        };
        Ok(vec![weight])
    }
}

impl Generated<'_> {
    /// Random codes, with scales that make the values about `size`.
    fn blocks(&self, format: Quant, [rows, width]: [usize; 2], size: f32) -> Result<QTensor> {
        /// The blocks repeat after this many: a prime, so that no two rows near each other are alike.
        const PERIOD: usize = 65_521;
        // Where a block has its f16 scales, and how large its values are when those are 1.
        let (scales, unscaled): (&[usize], f32) = match format {
            Quant::Q8_0 => (&[0], 74.0),
            Quant::Q4_0 => (&[0], 4.6),
            Quant::Q5_0 => (&[0], 9.2),
            Quant::Q4_K => (&[0, 2], 320.0),
            Quant::Q6_K => (&[208], 1370.0),
            _ => return Err(Error::argument("decoder", "format", "is not one of GGUF's")),
        };
        if !width.is_multiple_of(format.block_len()) {
            let problem = format!("is {format}, whose blocks do not fill a row of {width}");
            return Err(Error::argument("decoder", "format", problem));
        }
        let (blocks, bytes) = (rows * width / format.block_len(), format.block_bytes());
        let shape = [PERIOD.min(blocks), bytes];
        let codes = Tensor::uniform(self.device, DType::F32, &shape, self.seed)?;
        let codes = Tensor::fuse([&codes], |[code]| (code * 256.0).cast(DType::U8))?;
        let scale =
            Tensor::from_slice(self.device, &[2], &f16::from_f32(size / unscaled).to_le_bytes())?;
        scales.iter().try_for_each(|&at| codes.narrow(1, at, 2)?.assign(&scale))?;

        let picks = (Tensor::arange(self.device, DType::U32, 0, blocks as i64)? % PERIOD as i64)?;
        let data = codes.index_select(0, &picks)?.reshape(&[rows, blocks / rows * bytes])?;
        QTensor::new(format, &data, None)
    }
}
