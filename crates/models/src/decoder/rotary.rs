//! The angles of rotary position embedding.

use std::f64::consts::TAU;

use lanefold::op::Pairing;
use lanefold::{Device, Tensor};
use serde::Deserialize;

use crate::checkpoint::{Metadata, printable};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Rotary {
    pub pairing: Pairing,
    /// The elements of a head that turn.
    pub size: usize,
    base: f64,
    scaling: Scaling,
    /// More for each frequency to be divided by, or nothing.
    pub divisors: Vec<f32>,
}

/// How frequencies are slowed, to stretch the context that a model was first trained on.
#[derive(Clone, Copy, Debug)]
enum Scaling {
    Linear {
        factor: f64,
    },
    /// A pair that makes under `low` turns in that `context` is slowed by the whole factor, and one that makes
    /// over `high` not at all.
    Llama3 {
        factor: f64,
        low: f64,
        high: f64,
        context: f64,
    },
}

/// `rope_parameters`, as `config.json` has them.
#[derive(Default, Deserialize)]
pub(super) struct Settings {
    rope_type: Option<String>,
    /// Its older name. Some files have both.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Settings {
    pub(super) fn from_gguf(metadata: &Metadata) -> Result<Self> {
        let factor = metadata.get("llama.rope.scaling.factor")?;
        let factor = factor.or(metadata.get("llama.rope.scale_linear")?).filter(|&it| it != 0.0);
        let kind = metadata.get("llama.rope.scaling.type")?;
        let rope_type = kind.or(factor.map(|_| "linear".into()));
        Ok(Self { rope_type, factor: factor.or(Some(1.0)), ..Self::default() })
    }

    pub(super) fn rotary(
        self,
        base: Option<f64>,
        size: usize,
        pairing: Pairing,
    ) -> Result<Rotary, String> {
        let positive = |key: &str, value: Option<f64>| match value {
            Some(value) if value.is_finite() && value > 0.0 => Ok(value),
            Some(value) => Err(format!("the rope's {key} is {value}, expected a positive number")),
            None => Err(format!("the rope's {key} is missing")),
        };
        let scaling = match self.rope_type.or(self.r#type).as_deref() {
            None | Some("default" | "none") => Scaling::Linear { factor: 1.0 },
            Some("linear") => Scaling::Linear { factor: positive("factor", self.factor)? },
            Some("llama3") => Scaling::Llama3 {
                factor: positive("factor", self.factor)?,
                low: positive("low_freq_factor", self.low_freq_factor)?,
                high: positive("high_freq_factor", self.high_freq_factor)?,
                context: positive(
                    "original_max_position_embeddings",
                    self.original_max_position_embeddings,
                )?,
            },
            Some(other) => {
                let known = ["default", "linear", "llama3"];
                return Err(Error::unknown("rope scaling", &printable(other), known).to_string());
            }
        };
        let base = positive("base", self.rope_theta.or(base).or(Some(10_000.0)))?;
        Ok(Rotary { pairing, size, base, scaling, divisors: Vec::new() })
    }
}

impl Rotary {
    pub(super) fn check(&self, head_size: usize) -> Result<(), String> {
        let size = self.size;
        if !(1..=head_size).contains(&size) || !(size | head_size).is_multiple_of(2) {
            return Err(format!("the rope cannot turn {size} elements of a head of {head_size}"));
        }
        match self.frequencies().find(|frequency| !frequency.is_finite()) {
            Some(frequency) => Err(format!("the rope has a frequency of {frequency}")),
            None => Ok(()),
        }
    }

    /// In radians a token.
    fn frequencies(&self) -> impl Iterator<Item = f32> {
        (0..self.size / 2).map(|pair| {
            let plain = self.base.powf(-2.0 * pair as f64 / self.size as f64);
            let scaled = match self.scaling {
                Scaling::Linear { factor } => plain / factor,
                Scaling::Llama3 { factor, low, high, context } => {
                    let turns = plain * context / TAU;
                    let kept =
                        if turns < low { 0.0 } else { ((turns - low) / (high - low)).min(1.0) };
                    plain * (kept + (1.0 - kept) / factor)
                }
            };
            scaled as f32 / self.divisors.get(pair).unwrap_or(&1.0)
        })
    }

    /// The cosines and the sines. Angles are rounded to f32, as they were in training.
    pub(super) fn tables(&self, device: &Device, positions: usize) -> Result<[Tensor; 2]> {
        let frequencies: &Vec<_> = &self.frequencies().collect();
        let table = |wave: fn(f32) -> f32| {
            let row = |position| frequencies.iter().map(move |it| wave(position as f32 * it));
            let values: Vec<_> = (0..positions).flat_map(row).collect();
            Tensor::from_slice(device, &[positions, frequencies.len()], &values)
        };
        Ok([table(f32::cos)?, table(f32::sin)?])
    }
}
