//! The layers that encoders share, and where their parameters come from.

use std::cell::Cell;

use lanefold::{DType, Device, MatmulBuilder, Tensor};

use crate::Result;
use crate::checkpoint::Weights;

/// The spread of generated biases and norms. Larger ones would drown the tokens, and make all texts alike.
const SMALL: f32 = 0.02;

pub(super) struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    pub(super) fn of<'a>(&'a self, x: &'a Tensor) -> MatmulBuilder<'a> {
        x.linear_builder(&self.weight, self.bias.as_ref())
    }

    /// The layer that has only `len` of the outputs, from `start`.
    pub(super) fn narrow(&self, start: usize, len: usize) -> Result<Self> {
        let bias = self.bias.as_ref().map(|bias| bias.narrow(0, start, len)).transpose()?;
        Ok(Self { weight: self.weight.narrow(0, start, len)?, bias })
    }
}

pub(super) struct Norm {
    weight: Tensor,
    bias: Option<Tensor>,
    epsilon: f32,
}

impl Norm {
    pub(super) fn of(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm(&self.weight, self.bias.as_ref(), self.epsilon)
    }

    pub(super) fn of_sum(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        Ok(x.add_layer_norm(y, &self.weight, self.bias.as_ref(), self.epsilon)?.0)
    }
}

pub(super) enum Source<'a> {
    Stored(&'a Weights),
    /// The seed of the next tensor.
    Generated(Cell<u64>),
}

/// Matrices are in `dtype`. Biases and norms are small, and stay in f32.
pub(super) struct Parameters<'a> {
    pub source: Source<'a>,
    pub device: &'a Device,
    pub dtype: DType,
}

impl Parameters<'_> {
    /// A checkpoint with a task's head has the encoder under `prefix`, and one without has it bare.
    pub(super) fn root(&self, prefix: &'static str) -> &'static str {
        match self.source {
            Source::Stored(weights) if weights.names().any(|it| it.starts_with(prefix)) => prefix,
            _ => "",
        }
    }

    pub(super) fn table(
        &self,
        name: &str,
        [rows, width]: [usize; 2],
        dtype: DType,
    ) -> Result<Tensor> {
        self.joined(&[name], "weight", rows, &[width], dtype)
    }

    /// One layer that gives the `outputs` of each of `names` in turn.
    pub(super) fn linear(
        &self,
        names: &[impl AsRef<str>],
        [outputs, inputs]: [usize; 2],
        has_bias: bool,
    ) -> Result<Linear> {
        let weight = self.joined(names, "weight", outputs, &[inputs], self.dtype)?;
        let bias = has_bias.then(|| self.joined(names, "bias", outputs, &[], DType::F32));
        Ok(Linear { weight, bias: bias.transpose()? })
    }

    pub(super) fn norm(
        &self,
        name: &str,
        width: usize,
        has_bias: bool,
        epsilon: f32,
    ) -> Result<Norm> {
        // The first BERT checkpoints keep TensorFlow's names.
        let [weight, bias] = match self.source {
            Source::Stored(weights) if weights.contains(&format!("{name}.gamma")) => {
                ["gamma", "beta"]
            }
            _ => ["weight", "bias"],
        };
        let row = |part| self.joined(&[name], part, width, &[], DType::F32);
        Ok(Norm { weight: row(weight)?, bias: has_bias.then(|| row(bias)).transpose()?, epsilon })
    }

    fn joined(
        &self,
        names: &[impl AsRef<str>],
        part: &str,
        rows: usize,
        row: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        match &self.source {
            Source::Stored(weights) => {
                let parts = names.iter().map(|name| (format!("{}.{part}", name.as_ref()), rows));
                weights.joined_tensor(&Vec::from_iter(parts), row, dtype)
            }
            Source::Generated(seed) => {
                let shape = [&[names.len() * rows], row].concat();
                let seed = seed.replace(seed.get().wrapping_add(1));
                let values = Tensor::normal(self.device, dtype, &shape, seed)?;
                // So that a product is about as large as its input.
                let scale = row.first().map_or(SMALL, |&inputs| (inputs as f32).sqrt().recip());
                let is_norms = row.is_empty() && part == "weight";
                let mean = if is_norms { 1.0 } else { 0.0 };
                Tensor::fuse_into([&values], |[value]| value * scale + mean, &values)
                    .map(|()| values)
            }
        }
    }
}
