use super::float::Float;
use super::{Attrs, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(NAME, Sample::parse)];

const NAME: &str = "sample";

/// Draws an i64 token from each row of logits, [.., vocabulary], by `softmax(input / temperature)`.
///
/// Tokens are ranked by logit, with ties to the lowest. Only the first `top_k` can be drawn, and of those
/// only the fewest whose share of the probability reaches `top_p`. A row whose greatest logit is NaN or
/// infinite gives what `argmax` does.
///
/// There is no hidden state: a draw depends on the seed, the row's place, and the low 32 bits of `counter`,
/// an integer input that broadcasts to the output. Without one, the counter is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Sample {
    /// How many tokens can be drawn, or 0 for all.
    pub top_k: usize,
    /// The key of the random numbers.
    pub seed: u64,
    /// Whether `counter` is an input.
    pub counter: bool,
    temperature: Float,
    top_p: Float,
}

impl Sample {
    /// Draws from all tokens at a temperature of 1, with a seed of 0.
    pub fn new() -> Self {
        let one = Float::new(1.0);
        Self { top_k: 0, seed: 0, counter: false, temperature: one, top_p: one }
    }

    /// Divides the logits first. At 0, the first token is always taken.
    pub fn with_temperature(self, temperature: f32) -> Self {
        Self { temperature: Float::new(temperature), ..self }
    }

    /// Keeps the first `top_k` tokens, or all of them if it is 0.
    pub fn with_top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Keeps the fewest tokens whose share reaches `top_p`, and at least one.
    pub fn with_top_p(self, top_p: f32) -> Self {
        Self { top_p: Float::new(top_p), ..self }
    }

    /// Sets the key of the random numbers.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// What the logits are divided by.
    pub fn temperature(&self) -> f32 {
        self.temperature.get()
    }

    /// The share of the probability that is kept.
    pub fn top_p(&self) -> f32 {
        self.top_p.get()
    }

    /// Whether only the first token can be drawn.
    pub fn is_greedy(&self) -> bool {
        self.temperature() == 0.0 || self.top_k == 1 || self.top_p() == 0.0
    }

    /// Refuses a temperature or a `top_p` that is out of range, as a call would.
    pub fn check(&self) -> Result<()> {
        let (temperature, top_p) = (self.temperature(), self.top_p());
        if !temperature.is_finite() || temperature < 0.0 {
            let problem =
                format!("is {temperature}, expected a finite number that is not negative");
            return Err(Error::argument(NAME, "temperature", problem));
        }
        if !(0.0..=1.0).contains(&top_p) {
            return Err(Error::argument(NAME, "top_p", format!("is {top_p}, expected 0 to 1")));
        }
        Ok(())
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let sample = Self { counter: attrs.has_input("counter"), ..Self::new() }
            .with_temperature(attrs.or("temperature", 1.0)?)
            .with_top_k(attrs.or("top_k", 0)?)
            .with_top_p(attrs.or("top_p", 1.0)?)
            .with_seed(attrs.or("seed", 0)?);
        Ok(sample.into())
    }
}

impl Default for Sample {
    fn default() -> Self {
        Self::new()
    }
}

impl Rule for Sample {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("counter", self.counter)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        self.check()?;
        let input = &inputs[0];
        input.expect_dtype(DType::FLOATS)?;
        let Some((1.., rows)) = input.shape().split_last() else {
            let shape = input.shape();
            return Err(input.error(format!("has shape {shape:?}, with no tokens to draw from")));
        };
        if let Some(counter) = inputs.get(1) {
            counter.expect_dtype(DType::INDICES)?;
            counter.expect_broadcast_to(rows)?;
        }
        Ok(vec![self.output(DType::I64, rows)?])
    }
}
